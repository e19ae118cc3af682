import pytest

from scrapy_nhsa.archive.text import TextReader
from tests.support.fixed_pages import ofd, placed_pdf


@pytest.fixture(scope="package")
def reader():
    with TextReader() as reader:
        yield reader


@pytest.fixture
def read(reader):
    """Read a file that is no archive."""

    def read(name, data):
        (file,) = reader.read(name, data)
        return file

    return read


@pytest.fixture(params=["pdf", "sideways pdf", "ofd"])
def draw(request, read):
    """Read pages of `Text` and `Rule` in each fixed format."""

    def draw(*pages):
        if request.param == "ofd":
            return read("a.ofd", ofd(*pages))
        return read("a.pdf", placed_pdf(*pages, sideways=request.param != "pdf"))

    return draw
