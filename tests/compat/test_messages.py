import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy_redis.spiders import RedisSpider as TheirSpider

from scrapy_nhsa.compat.messages import request_from

URL = "http://a.test/p?q=1"
words = st.text(st.characters(codec="utf-8"), max_size=8)
fields = st.dictionaries(words, words | st.lists(words, max_size=2), max_size=3)
extras = st.fixed_dictionaries(
    {}, optional={"method": st.sampled_from(["get", "POST", "Put"]), "meta": fields}
)
values = st.recursive(
    st.none() | st.integers() | words | st.just(URL),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["url", "meta", "method", "x"]), inner)
    ),
)


@given(fields, extras)
def test_a_message_gives_the_request_that_scrapy_redis_makes(fields, extras):
    message = json.dumps(fields | extras | {"url": URL})
    theirs = TheirSpider("name", redis_encoding="utf-8").make_request_from_data(message.encode())

    assert request_from(message).to_dict() == theirs.to_dict()


@given(values.map(json.dumps) | st.text())
def test_any_message_gives_a_request_or_a_value_error(message):
    with suppress(ValueError):
        assert request_from(message).dont_filter


@pytest.mark.parametrize("message", [f"{URL}\r\n", f"\ufeff{URL}", f' {{"url": " {URL}"}}\n'])
def test_what_editors_and_shells_add_is_dropped(message):
    assert request_from(message).url == URL


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("", "neither one URL"),
        ("a.test/p", "neither one URL"),
        (f"{URL}\n{URL}", "neither one URL"),
        (f'["{URL}"]', "neither one URL"),
        (f'{{"url": "{URL}"', "not valid JSON"),
        pytest.param('{"a":' * 100_000, "not valid JSON", id="deep"),
        ('{"link": "x"}', '"url" must be'),
        (f'{{"url": "{URL}", "method": "GET /\\r\\n"}}', '"method" must be'),
        (f'{{"url": "{URL}", "meta": [1]}}', '"meta" must be'),
        (f'{{"url": "{URL}", "priority": 5}}', "'priority' is a form field"),
    ],
)
def test_a_bad_message_is_refused_with_its_cause(message, cause):
    with pytest.raises(ValueError, match=cause):
        request_from(message)
