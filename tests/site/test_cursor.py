from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.jcms.cursor import JcmsCursor
from scrapy_nhsa.jcms.lists import ColumnPage, Window
from scrapy_nhsa.sites.cursor import MAX_RECORDS, ListReadError


def page(total, token="token"):
    return ColumnPage([], total, "/list", {"columnid": token, "unitid": token, "col": "1"}, "2464")


def rows(count):
    return [f"104_{number}" for number in range(count)]


def read(listed, *, on_page=45, size=46, between=lambda: None):
    """The rows at each position of `listed`, which `between` may change after each reply."""
    cursor, seen = JcmsCursor(104), []
    while cursor.step != "complete":
        if cursor.step == "page":
            ids = listed[:on_page]
            part = cursor.take_page(page(len(listed)), ids)
        else:
            first = cursor.query["startrecord"] - 1
            assert first % 45 == 0 and cursor.query["endrecord"] == first + 45
            ids = listed[first : first + size]
            part = cursor.take_window(Window([], len(listed)), ids)
        if part:
            seen[part.start :] = ids[: part.end - part.start]
        assert len(repr(cursor)) < 600
        between()
    return seen


@given(st.integers(0, 400), st.sampled_from([15, 45, 46]), st.integers(45, 100))
def test_a_list_is_read_whole_by_the_pagers_windows(count, on_page, size):
    assert read(rows(count), on_page=on_page, size=size) == rows(count)


@given(st.integers(1, 200), st.integers(0, 200), st.integers(0, 200))
def test_a_list_may_name_a_page_twice(count, original, position):
    listed = rows(count)
    listed.insert(position, listed[original % count])
    assert read(listed) == listed


@given(
    st.integers(50, 200), st.lists(st.tuples(st.integers(-1, 1), st.integers(0, 40)), max_size=8)
)
def test_a_complete_reading_misses_no_row_that_stayed_listed(count, edits):
    listed = rows(count)

    def edit():
        change, position = edits.pop() if edits else (0, 0)
        if change > 0:
            listed.insert(position, f"new_{len(edits)}")
        elif change < 0:
            del listed[position]

    with suppress(ListReadError):
        seen = read(listed, between=edit)
        assert set(rows(count)) & set(listed) <= set(seen)


@pytest.mark.parametrize("added", [[], ["new"]], ids=["the total falls", "the total stays"])
def test_a_row_withdrawn_from_the_part_already_read_does_not_hide_another(added):
    listed, replies = rows(200), []

    def edit():
        replies.append(1)
        if len(replies) == 2:
            listed[:] = listed[1:] + added

    assert read(listed, between=edit) == listed


def test_an_empty_reply_leads_to_the_page_then_to_plain_numbers_then_to_an_error():
    cursor, empty = JcmsCursor(104), Window([], None)
    cursor.take_page(page(100), rows(45))
    assert cursor.query == {"startrecord": 46, "endrecord": 90, "perpage": 15}
    cursor.take_window(empty, [])
    assert cursor.step == "page"
    cursor.take_page(page(100, "fresh"), rows(45))
    assert (cursor.step, cursor.form["columnid"]) == ("window", "fresh")
    cursor.take_window(empty, [])
    assert cursor.step == "window"
    assert cursor.form == {"columnid": "104", "unitid": "2464", "col": "1"}
    with pytest.raises(ListReadError, match="column 104 stops at 45 of its 100 records"):
        cursor.take_window(empty, [])


def test_the_endpoint_is_believed_over_a_stale_page():
    cursor = JcmsCursor(104)
    cursor.take_page(page(50), rows(45))
    cursor.take_window(Window([], 46), rows(46)[45:])
    assert (cursor.step, cursor.query["startrecord"]) == ("window", 1)
    cursor.take_window(Window([], 46), rows(46))
    assert cursor.step == "complete"


def test_the_window_is_the_pagers():
    cursor = JcmsCursor(104)
    cursor.take_page(replace(page(70), per_page=20, window=60), rows(60))
    assert cursor.query == {"startrecord": 61, "endrecord": 120, "perpage": 20}


def test_a_window_that_is_not_filled_is_never_passed():
    with pytest.raises(
        ListReadError, match="stops at 45 of its 100 records: the site sends too few"
    ):
        read(rows(100), size=44)


def test_an_endpoint_that_ignores_the_position_does_not_complete_the_list():
    with pytest.raises(ListReadError, match="the same rows again"):
        read(rows(45) * 3)


def test_a_list_that_never_settles_is_an_error():
    listed = rows(100)
    with pytest.raises(ListReadError, match="keeps changing"):
        read(listed, between=lambda: listed.append(f"new_{len(listed)}"))


def test_a_total_past_the_limit_is_refused():
    with pytest.raises(ListReadError, match="the limit is 100,000"):
        JcmsCursor(104).take_page(page(MAX_RECORDS + 1), [])
