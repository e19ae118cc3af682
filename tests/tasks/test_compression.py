import gzip
import zlib

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.tasks.compression import unpack, zstd
from scrapy_nhsa.tasks.errors import UnfitError

PACKERS = [
    (b"gzip", gzip.compress),
    (b"deflate", zlib.compress),
    (b"deflate", lambda data: zlib.compress(data, wbits=-15)),
    (b"br", brotli.compress),
    (b"zstd", zstd.compress),
]


@given(st.binary(min_size=1), st.lists(st.sampled_from(PACKERS), min_size=1, max_size=3), st.data())
def test_a_whole_stream_unpacks_and_any_part_of_it_is_refused(page, packers, data):
    body, header = page, b", ".join(name for name, _ in packers)
    for _, pack in packers:
        body = pack(body)
    assert unpack(body, header, 2**20) == page
    with pytest.raises(NhsaError, match="cut short"):
        unpack(body[: data.draw(st.integers(1, len(body) - 1))], header, 2**20)


@pytest.mark.parametrize(("name", "pack"), PACKERS)
def test_the_size_is_limited(name, pack):
    assert len(unpack(pack(bytes(2**20)), name, 2**20)) == 2**20
    with pytest.raises(UnfitError, match="DOWNLOAD_MAXSIZE"):
        unpack(pack(bytes(2**22)), name, 2**20)


def test_a_long_chain_is_refused_before_any_work():
    with pytest.raises(UnfitError, match="compressed 6 times"):
        unpack(b"anything", b"gzip," * 6, 100)


def test_what_browsers_forgive():
    assert unpack(gzip.compress(b"a") + gzip.compress(b"b") + b"\r\n", b"GZIP", 100) == b"ab"
    assert unpack(b"page", b"utf-8", 100) == b"page"
    assert unpack(b"", b"gzip", 100) == b""
