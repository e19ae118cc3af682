import pytest
from scrapy.settings import Settings

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.redis.connection import connect


@pytest.fixture
def connection(redis_server):
    with connect(Options(Settings({"REDIS_URL": redis_server.url}))) as connection:
        yield connection
