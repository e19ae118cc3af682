import pickle
from collections import OrderedDict
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy import FormRequest, Request, Spider
from scrapy.http import JsonRequest

from scrapy_nhsa import picklecompat
from scrapy_nhsa.compat.old_requests import push_of
from scrapy_nhsa.engine.codec.requests import RequestCodec

URL = "http://a.test/p"
REQUEST = picklecompat.dumps(Request(URL, meta={"a": [1, "b"]}).to_dict())
plain = st.recursive(
    st.none() | st.integers() | st.text() | st.binary() | st.dates() | st.frozensets(st.integers()),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


class Mine(Spider):
    name = "mine"

    def page(self, response):
        pass

    def failed(self, failure):
        pass


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@given(plain, st.sampled_from([4, 5]))
def test_plain_data_comes_back(value, protocol):
    assert picklecompat.loads(pickle.dumps(value, protocol)) == value


@given(st.integers(0, len(REQUEST) - 1), st.binary(max_size=5))
def test_a_damaged_pickle_gives_a_value_or_one_kind_of_error(place, noise):
    with pytest.raises(pickle.UnpicklingError):
        picklecompat.loads(REQUEST[:place])
    with suppress(pickle.UnpicklingError):
        picklecompat.loads(REQUEST[:place] + noise + REQUEST[place + len(noise) :])


@pytest.mark.parametrize("protocol", range(6))
def test_nothing_that_a_pickle_names_is_run(tmp_path, protocol):
    data = pickle.dumps({"url": URL, "meta": Touches(tmp_path / "ran")}, protocol)

    with pytest.raises(pickle.UnpicklingError, match="not plain data"):
        picklecompat.loads(data)

    assert picklecompat.url_in(data) == URL
    assert not (tmp_path / "ran").exists()


def test_a_small_pickle_of_something_vast_is_refused():
    doubled, endless = [], []
    endless.append(endless)
    for _ in range(60):
        doubled = [doubled, doubled]

    for data in (pickle.dumps(doubled), pickle.dumps(endless), b"\x80\x05Nr\xff\xff\xff\x7f."):
        with pytest.raises(pickle.UnpicklingError):
            picklecompat.loads(data)


def test_a_request_keeps_all_its_fields():
    spider = Mine()
    meta = {"at": datetime(2026, 1, 2, tzinfo=UTC), "n": Decimal("1.5"), "d": OrderedDict(a={1})}
    for request in (
        Request(URL, spider.page, errback=spider.failed, meta=meta, cb_kwargs={"a": (1,)}),
        FormRequest(URL, formdata={"a": "值"}, headers={"X": ["1", "2"]}, priority=-3),
        JsonRequest(URL, data={"a": 1}, cookies={"c": "d"}, dont_filter=True, flags=["f"]),
    ):
        fields = request.to_dict(spider=spider)
        push = push_of(picklecompat.loads(picklecompat.dumps(fields)), Mine)

        read = RequestCodec(spider).read(push.member.encode(), push.payload.encode())

        assert read.to_dict(spider=spider) == fields


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ([URL], "not a request"),
        ({"url": URL, "_class": "this.Request"}, "not one that this worker has imported"),
        ({"url": URL, "_class": "pathlib.Path"}, "not a kind of Request"),
        ({"url": URL, "callback": "renamed"}, "no callback named 'renamed'"),
        ({"url": URL, "callback": "close"}, "not a method of the spider"),
        ({"url": URL, "errback": "__init__"}, "not a method of the spider"),
    ],
)
def test_what_is_not_a_request_of_the_spider_is_refused(fields, cause):
    with pytest.raises(ValueError, match=cause):
        push_of(fields, Mine)
