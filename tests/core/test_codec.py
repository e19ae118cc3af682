import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.engine.codec import values as codec
from scrapy_nhsa.engine.codec.values import CodecError
from tests.support.values import REFUSED, Offer, anatomy, values


@given(values)
def test_a_value_comes_back_equal_and_of_its_type(value):
    back = codec.loads(codec.dumps(value).encode())

    assert anatomy(back) == anatomy(value)


@pytest.mark.parametrize("value", [*REFUSED, 10**5000], ids=lambda value: type(value).__name__)
def test_a_value_that_would_come_back_changed_is_refused(value):
    with pytest.raises(CodecError):
        codec.dumps([value])


def test_a_pydantic_model_of_format_1_is_read():
    stored = '{"$":"item","v":["tests.support.values:Offer",{"price":3}]}'

    assert codec.loads(stored) == Offer(price=3)


def test_plain_values_are_plain_readable_json():
    assert codec.dumps({"标题": [1, None]}) == '{"标题":[1,null]}'


@given(
    st.sampled_from(["bytes", "item", "enum", "dict", "set", "uuid", "nope"]), st.text(max_size=3)
)
def test_a_damaged_value_is_read_or_refused_as_a_codec_error(kind, value):
    try:
        read = codec.loads(json.dumps({"$": kind, "v": [value]}))
    except CodecError:
        return
    assert kind in ("set", "dict"), read


def test_what_cannot_be_stored_is_named():
    loop = []
    loop.append(loop)

    with pytest.raises(CodecError, match="type object"):
        codec.dumps({"a": object()})
    with pytest.raises(CodecError, match="nested more than 100"):
        codec.dumps(loop)
    with pytest.raises(CodecError, match="RecursionError"):
        codec.loads("[" * 1_000_000)


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("at redis://:p@ss@h:1/0 now", "at redis://:***@h:1/0 now"),
        ("http://u:p@h/a?x=1&access_token=t&y=2", "http://u:***@h/a?x=1&access_token=***&y=2"),
        ("http://h:80/a@b?filename=k.pdf", "http://h:80/a@b?filename=k.pdf"),
    ],
)
def test_secrets_in_urls_are_masked(text, safe):
    assert redact(text) == safe
