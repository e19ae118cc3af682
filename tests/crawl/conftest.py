import pytest
from scrapy.settings import Settings

from scrapy_nhsa.core.connection import connect
from scrapy_nhsa.core.options import Options


@pytest.fixture
def connection(redis_server):
    with connect(Options(Settings({"REDIS_URL": redis_server.url}))) as connection:
        yield connection
