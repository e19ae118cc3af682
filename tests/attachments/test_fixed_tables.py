"""Tables in PDF and OFD: uneven rules, missing rules and page breaks."""

import pytest

from tests.support.fixed_pages import Rule, Text, ruled

HEADER = ["编号", "药品", "标准"]
LOW = 660  # A table of three rows that begins here fills its page.


def shifted(marks, column, by):
    """Move the upright rules that stand at one edge."""
    return [
        m._replace(x=m.x + by, to_x=m.x + by)
        if isinstance(m, Rule) and m.x == m.to_x == column
        else m
        for m in marks
    ]


def without_inner_floors(marks, *heights):
    return [m for m in marks if not (isinstance(m, Rule) and m.y == m.to_y in heights)]


@pytest.mark.parametrize("by", [3, -20])
def test_rows_that_are_ruled_out_of_line_make_no_further_column(draw, by):
    rows = [HEADER, ["1", "甲药", "5元"], ["2", "乙药", "6元"]]

    (table,) = draw([*ruled(rows[:2]), *shifted(ruled(rows[2:], top=230), 250, by)]).tables

    assert table.rows == rows


def test_a_table_goes_on_without_its_header_though_its_columns_move(draw):
    rows = [HEADER, ["A1", "甲药", "五元"], ["B7", "乙药", "六元"], ["C4", "丙药", "七元"]]

    (table,) = draw(ruled(rows[:3], LOW), shifted(ruled(rows[3:]), 250, -8)).tables

    assert (table.rows, table.places, table.unit) == (rows, [1, 1, 1, 2], "page")


@pytest.mark.parametrize(
    ("end", "start"),
    [
        (["B7", "阿司匹林", "6元"], ["", "肠溶片", ""]),
        (["", "阿司匹林", ""], ["B7", "肠溶片", "6元"]),
    ],
)
def test_a_coded_row_that_a_page_break_cuts_is_whole(draw, end, start):
    first, last = ["A1", "甲药", "5元"], ["C4", "丙药", "7元"]

    (table,) = draw(ruled([HEADER, first, end], LOW), ruled([start, last])).tables

    assert table.rows == [HEADER, first, ["B7", "阿司匹林肠溶片", "6元"], last]


def test_a_row_that_opens_a_page_with_its_own_amount_is_no_half(draw):
    rows = [HEADER, ["1", "甲药", "5"], ["2", "乙药", "6"]]

    (table,) = draw(ruled(rows, LOW), ruled([["", "合计", "11"]])).tables

    assert [row[1:] for row in table.rows[2:]] == [["乙药", "6"], ["合计", "11"]]


@pytest.mark.parametrize(("top", "code"), [(150, "A"), (LOW, "1")])
def test_a_table_after_a_short_page_or_with_new_numbers_is_another(draw, top, code):
    sexes = [["代码", "名称"], ["1", "男性"], ["2", "女性"]]
    states = [["代码", "名称"], [code, "未婚"], ["9", "其他"]]

    assert [table.rows for table in draw(ruled(sexes, top), ruled(states)).tables] == [
        sexes,
        states,
    ]


@pytest.mark.parametrize(
    "rows",
    [
        [["1", "甲药", "5元"], ["2", "阿司匹林\n肠溶片", ""], ["3", "丙药", "7元"]],
        [["甲省", "门诊", "是"], ["乙省", "住院", "否"], ["丙省", "门诊", "是"]],
    ],
)
def test_rows_with_no_rule_between_them_stay_apart(draw, rows):
    (table,) = draw(without_inner_floors(ruled([HEADER, *rows]), 230, 270)).tables

    assert table.rows == [HEADER, *([cell.replace("\n", "") for cell in row] for row in rows)]


def test_cells_of_several_lines_are_still_one_row(draw):
    rows = [["药品\n名称", "支付\n标准", "备注"], ["甲药", "5.00\n9.00", "限门\n诊"]]

    assert draw(ruled(rows)).tables[0].rows == [
        ["药品名称", "支付标准", "备注"],
        ["甲药", "5.00 9.00", "限门诊"],
    ]


def test_a_code_that_is_too_long_for_its_cell_stays_whole(draw):
    rows = [HEADER, ["XA01ABD075A0\n01010", "甲药", "5元"]]

    assert draw(ruled(rows, width=86)).tables[0].rows[1][0] == "XA01ABD075A001010"


@pytest.mark.parametrize("code_at", [220, 227])
def test_a_wrapped_cell_does_not_end_a_table_without_lines(draw, code_at):
    marks = [Text("甲药", 50, 200), Text("盐酸二甲双胍缓", 50, 220), Text("释片", 50, 234)]
    marks += [Text("丙药", 50, 254), *(Text(f"A{y}", 250, y) for y in (200, code_at, 254))]

    (table,) = draw(marks).tables

    assert [row[0] for row in table.rows] == ["甲药", "盐酸二甲双胍缓释片", "丙药"]
    assert table.rows[1][1] == f"A{code_at}"


def unruled(rows, heights):
    places = zip(rows, heights, strict=True)
    return [Text(x, 50 + 150 * at, y) for row, y in places for at, x in enumerate(row) if x]


FIRST, LAST = ["A1", "甲药", "5元"], ["C4", "丙药", "7元"]
LONG = ["盐酸二甲双胍缓", "某某制药有限公"]


@pytest.mark.parametrize(
    "marks",
    [
        without_inner_floors(ruled([HEADER, FIRST, ["B7", "乙药\n丁类", "6元"], LAST]), 230, 270),
        without_inner_floors(
            ruled([HEADER, FIRST, ["乙省", "门诊", "是"], ["丙省", "住院", "否"], LAST]), 270
        ),
        unruled([HEADER, FIRST, ["", "肠溶片", "6元"], LAST], [200, 220, 240, 260]),
        unruled([HEADER, FIRST, ["乙类", "肠溶片", ""], LAST], [200, 220, 240, 260]),
        unruled([["药品", "企业"], LONG, ["释片", "司"]], [200, 220, 240]),
        unruled([HEADER, FIRST, ["B7", "乙药", "6元"], LAST], [200, 226, 240, 266]),
        unruled([["阿司匹林"], ["肠溶片", "5元"], FIRST[1:], LAST[1:]], [200, 214, 240, 266]),
    ],
    ids=["stray line", "blank line", "no key", "no figure", "long cells", "close", "close above"],
)
def test_a_table_whose_rows_are_a_guess_is_not_ok(draw, marks):
    file = draw(marks)

    assert file.status == "partial" and "lack rules" in file.reason
