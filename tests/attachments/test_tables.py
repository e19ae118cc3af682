from collections import Counter

import pytest
import xlsxwriter
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.archive.text import Limits, Table, TextReader
from scrapy_nhsa.documents.tables import TableTooLargeError, unmerge
from tests.support.annexes import saved, xlsx

TEXT = "类别\t\t比例\n职工\t在职\t70%\n\t退休\t4×10⁹/L"
ROWS = [["类别", "类别", "比例"], ["职工", "在职", "70%"], ["职工", "退休", "4×10⁹/L"]]


def merged_xlsx(**options):
    def write(file):
        with xlsxwriter.Workbook(file, options) as book:
            sheet = book.add_worksheet("待遇")
            sheet.merge_range("C3:D3", "类别")
            sheet.write("E3", "比例")
            sheet.write("D4", "在职")
            sheet.write("E4", 0.7, book.add_format({"num_format": "0%"}))
            sheet.merge_range("C4:C5", "职工")
            sheet.write("D5", "退休")
            sheet.write_rich_string("E5", "4×10", book.add_format({"font_script": 1}), "9", "/L")

    return saved(write)


def merged_xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("待遇")
    sheet.write_merge(2, 2, 2, 3, "类别")
    sheet.write_merge(3, 4, 2, 2, "职工")
    for place, text in {(2, 4): "比例", (3, 3): "在职", (4, 3): "退休"}.items():
        sheet.write(*place, text)
    sheet.write(3, 4, 0.7, xlwt.easyxf(num_format_str="0%"))
    sheet.write_rich_text(4, 4, ["4×10", ("9", xlwt.easyfont("escapement superscript")), "/L"])
    return saved(book.save)


def merged_html():
    return """<p>待遇</p><table><tr><th colspan=2>类别<th>比例
        <tr><td rowspan=2>职工<td>在职<td>70%<tr><td>退休<td>4×10<sup>9</sup>/L</table>""".encode()


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.xlsx", merged_xlsx),
        ("inline-strings.xlsx", lambda: merged_xlsx(constant_memory=True)),
        ("a.xls", merged_xls),
        ("a.et", merged_xls),
        ("a.xls", merged_html),
    ],
)
def test_a_merged_cell_is_once_in_the_text_and_in_each_of_its_rows(read, name, make):
    file = read(name, make())

    assert file.text == f"待遇\n{TEXT}"
    assert file.tables == (Table("待遇", ROWS),)


@pytest.mark.parametrize("between", [",", ", ", ";", "\t"])
def test_a_csv_gives_its_rows_and_its_text_as_typed(read, between):
    text = '目录\n药品|标准|备注\n甲药|"2,000"|\n乙药||限门诊'.replace("|", between)

    file = read("a.csv", text.encode("gbk"))

    assert file.text == text
    assert file.tables[0].rows[2:] == [["甲药", "2,000", ""], ["乙药", "", "限门诊"]]


def test_a_failed_formula_shows_its_error(read):
    book = xlwt.Workbook()
    row = book.add_sheet("西药").row(0)
    row.write(0, "甲药")
    row.set_cell_error(1, 0x2A)

    for data in (xlsx([["甲药", "#N/A"]]), saved(book.save)):
        assert read("a", data).text == "西药\n甲药\t#N/A"


def test_a_first_row_that_begins_with_an_empty_cell_keeps_its_columns(read):
    assert read("a.tsv", "\n\t一级\n职工\t200".encode()).text == "\t一级\n职工\t200"


def test_tables_past_their_limit_are_marked_and_the_text_is_still_whole():
    rows = [["很长的分类" * 10, 0], *([None, number] for number in range(1, 20))]
    with TextReader(Limits(characters=200)) as reader:
        (file,) = reader.read("a.xlsx", xlsx(rows, merged=["A1:A20"]))

    assert (file.status, file.tables) == ("partial", ())
    assert file.text.endswith("\t19")


@given(st.lists(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=4), max_size=5))
def test_every_cell_keeps_one_place_in_its_own_row(spans):
    rows = [[((r, c), *span) for c, span in enumerate(row)] for r, row in enumerate(spans)]

    once, repeated = unmerge(rows, repeat=False), unmerge(rows, repeat=True)

    assert [[cell for cell in row if cell] for row in once] == [[c[0] for c in row] for row in rows]
    for plain, filled in zip(once, repeated, strict=True):
        assert all(cell in (None, other) for cell, other in zip(plain, filled, strict=True))
    covered = Counter(cell for row in repeated for cell in row)
    assert all(covered[c] <= max(down, 1) * max(wide, 1) for row in rows for c, down, wide in row)


def test_a_huge_span_is_refused_before_it_is_laid_out():
    with pytest.raises(TableTooLargeError):
        unmerge([[("a", 1, 10**12)]], repeat=True)


def test_a_web_page_is_read_on_after_a_stray_closing_tag(read):
    assert read("a.html", "<html><body><p>甲</body></html><p>乙".encode()).text == "甲\n乙"
