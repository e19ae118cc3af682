import json
import logging

from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.commands.service.logs import FIELDS, JsonFormatter


def line(message, **facts):
    return JsonFormatter().format(logging.makeLogRecord({"msg": message, **facts}))


@given(st.text())
def test_any_message_stays_one_json_line(message):
    text = line(message)
    assert "\n" not in text
    assert {"timestamp", "message", *FIELDS} <= json.loads(text).keys()


def test_fields_keep_their_types_and_chinese_stays_readable():
    text = line("医保", task_id="t1", duration=0.25, created=0)
    assert "医保" in text
    entry = json.loads(text)
    assert (entry["task_id"], entry["duration"], entry["error"]) == ("t1", 0.25, None)
    assert entry["timestamp"] == "1970-01-01T08:00:00.000+08:00"


def test_a_password_is_masked_in_the_message_the_error_and_the_traceback():
    url = "redis://user:hunter2@127.0.0.1"
    text = line(url, exc_info=(OSError, OSError(url), None))
    assert text.count("user:***@") == 3 and "hunter2" not in text


def test_the_service_logs_nothing_but_json(api):
    entries = [json.loads(text) for text in api.log.splitlines()]
    assert any(api.url in entry["message"] for entry in entries)
