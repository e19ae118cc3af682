"""The limits on body size, nesting and rate."""

import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.web.limits import MAX_NESTING, json_problem
from tests.support import wait_until

TASKS = "/api/v1/crawl/tasks"

plain = st.none() | st.booleans() | st.text() | st.integers(-(2**63), 2**63 - 1)
values = st.recursive(
    plain | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=15,
)


@given(values, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.booleans())
def test_ordinary_json_passes(value, encoding, escaped):
    assert json_problem(json.dumps(value, ensure_ascii=escaped).encode(encoding)) is None


@given(st.binary() | st.text('[]{}",:\\ud801e9N').map(str.encode))
def test_any_bytes_pass_only_if_they_can_be_written_again(body):
    problem = json_problem(body)
    if problem is None:
        assert json.dumps(json.loads(body), allow_nan=False, ensure_ascii=False).encode()
    else:
        assert problem.encode().startswith(b"body")


def test_the_nesting_limit_is_exact():
    assert json_problem(b"[" * MAX_NESTING + b"]" * MAX_NESTING) is None
    assert "nested" in json_problem(b"[" * (MAX_NESTING + 1) + b"]" * (MAX_NESTING + 1))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"url":\n oops}', "line 2, column 2"),
        ('{"url": "医保"}'.encode("gbk"), "not UTF-8"),
        (b'{"metadata": ' + b"[" * 40 + b"]" * 40 + b"}", "body.metadata is nested"),
        (b"[" * 500_000, "nested more than 32"),
        (b'{"metadata": {"a": NaN}}', "body.metadata.a is not a finite"),
        (b'{"priority": 1' + b"0" * 30 + b"}", "body.priority does not fit"),
        (b"[1" + b"0" * 9000 + b"]", "64 bits"),
        (b'{"metadata": {"\\ud800": 1}}', "body.metadata holds half of a surrogate"),
    ],
    ids=["broken", "gbk", "deep", "very deep", "nan", "large", "very large", "surrogate"],
)
def test_unusable_json_is_refused_with_its_place(api, body, cause):
    reply = api.client.post(TASKS, content=body, headers={"Content-Type": "application/json"})
    assert reply.status_code == 400
    assert cause in reply.json()["detail"]


def test_json_sent_as_curl_sends_it_by_default_is_read_and_never_echoed(api):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = api.client.post(TASKS, content='{"uri": "http://u:hunter2@127.0.0.1"}', headers=form)
    assert {tuple(e["loc"]) for e in reply.json()["detail"]} == {("body", "url"), ("body", "uri")}
    assert "hunter2" not in reply.text


def test_a_body_announced_as_too_large_is_refused_before_it_is_sent(api):
    with socket.create_connection(("127.0.0.1", api.port), timeout=50) as connection:
        head = f"POST {TASKS} HTTP/1.1\r\nHost: x\r\nAPI-KEY: {api.token}\r\n"
        connection.sendall(f"{head}Content-Length: {10 * 2**20 + 1}\r\n\r\n".encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


def test_size_and_rate_limits_follow_their_settings(serve):
    api = serve(NHSA_API_RATE_LIMIT=2, NHSA_API_MAX_BODY_BYTES=100, NHSA_API_READ_TOKEN="other")
    assert api.client.post(TASKS, content=b"{}".ljust(100)).status_code == 422
    unannounced = api.client.post(TASKS, content=iter([b"{}".ljust(60), b" " * 41]))
    assert unannounced.status_code == 413
    assert "NHSA_API_MAX_BODY_BYTES" in unannounced.text

    refusal = next(r for _ in range(200) if (r := api.client.get(TASKS)).status_code != 200)

    assert (refusal.status_code, refusal.headers["Retry-After"]) == (429, "1")
    assert api.anonymous.get(TASKS, headers={"API-KEY": "other"}).status_code == 200
    wait_until(lambda: api.client.get(TASKS).status_code == 200)
