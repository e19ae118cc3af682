from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.archive.filters import Filter, FilterError, parse_date
from scrapy_nhsa.core.clock import now

FULL_WIDTH = str.maketrans("0123456789-/.", "０１２３４５６７８９－／．")
FORMS = [
    "{}-{}-{}",
    "{}/{:02}/{:02}",
    "{}{:02}{:02}",
    "{}年{}月{}日",
    " {} 年 {} 月 {} 号",
    "{}.{}.{}",
]


@given(st.dates(date(1000, 1, 1)), st.sampled_from(FORMS), st.booleans())
def test_a_date_is_read_however_it_is_typed(day, form, wide):
    text = form.format(day.year, day.month, day.day)
    assert parse_date(text.translate(FULL_WIDTH) if wide else text) == day


@pytest.mark.parametrize(
    "text", ["01/02/2026", "2026-2-30", "2026115", "2026", "2026-02-00024", "26-1-5", "0000-1-1"]
)
def test_a_doubtful_date_is_refused_by_name(text):
    with pytest.raises(FilterError, match=f"'{text}' is not a date"):
        parse_date(text)


def test_yesterday_is_beijings():
    before = now().date()
    assert before <= parse_date("昨天") + timedelta(1) <= parse_date("Today") <= now().date()


def test_columns_are_numbers_or_names_with_any_separator():
    where = Filter.parse(columns=["１０４，105、 政策解读", "110"], current=True)
    assert where == Filter(columns=(104, 105, "政策解读", 110), withdrawn=False)


def test_dates_in_the_wrong_order_are_an_error():
    with pytest.raises(FilterError, match="is after the last"):
        Filter.parse(since="2026-2-1", until="2026-1-1")
