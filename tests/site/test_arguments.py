from datetime import date

import pytest
from scrapy.http import Response
from scrapy.settings import Settings

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.http import retry_after
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.sites.arguments import read_base, read_columns, read_refresh

CATEGORIES = {104: "政策法规", 105: "政策解读", 109: "通知公告"}
TODAY = date(2026, 1, 5)


def base(text):
    options = Options(Settings({"NHSA_BASE_URL": text}, "cmdline"))
    return read_base(options, "https://home.test")


@pytest.mark.parametrize("text", ["104,105", "105, 104,104", "１０４，政策解读", "104、105,"])
def test_columns_as_people_type_them(text):
    assert read_columns(text, CATEGORIES) == [104, 105]


@pytest.mark.parametrize(
    ("text", "columns"),
    [("", [104, 105, 109]), ("All", [14, 104, 105, 109]), ("医保动态 900", [14, 900])],
)
def test_further_columns_are_read_only_when_asked_for(text, columns):
    assert read_columns(text, CATEGORIES, {14: "医保动态"}) == columns


@pytest.mark.parametrize(
    ("text", "since"), [("", None), ("ALL", ""), ("0", "2026-01-05"), ("３０", "2025-12-06")]
)
def test_refresh(text, since):
    assert read_refresh(text, TODAY) == since


@pytest.mark.parametrize("text", ["yes", "-1", "1.5", "9" * 20])
def test_a_bad_refresh(text):
    with pytest.raises(SettingError, match="`all` or a number of days"):
        read_refresh(text, TODAY)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("", "https://home.test"),
        ("HTTP://Mirror.test:80/", "http://mirror.test"),
        ("http://[::1]:8900", "http://[::1]:8900"),
    ],
)
def test_a_base_url_has_one_form(text, wanted):
    assert base(text) == wanted


@pytest.mark.parametrize(
    "text",
    [
        "a.test",
        "ftp://a.test",
        "http://",
        "http://a.test/x",
        "http://a:b",
        "http://u:secret@a.test",
    ],
)
def test_a_bad_base_url(text):
    with pytest.raises(SettingError, match="NHSA_BASE_URL must be") as caught:
        base(text)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        ("Mon, 05 Jan 2026 00:01:30 GMT", 90),
        ("Sun, 04 Jan 2026 00:00:00 GMT", 0),
        ("soon", 0),
        ("-5", 0),
    ],
)
def test_retry_after_is_seconds_or_a_date_on_the_sites_clock(value, seconds):
    headers = {"Retry-After": value, "Date": "Mon, 05 Jan 2026 00:00:00 GMT"}
    assert retry_after(Response("http://a.test", status=503, headers=headers)) == seconds
