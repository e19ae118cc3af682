"""Files as other programs save them: odd names of parts, errors, notes and style sheets."""

from io import BytesIO
from zipfile import ZipFile

import pytest

from tests.support.annexes import docx, xlsx, zipped
from tests.support.fixed_pages import Text, ofd

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def parts_of(data):
    package = ZipFile(BytesIO(data))
    return {name: package.read(name) for name in package.namelist()}


@pytest.mark.parametrize("rename", [str.upper, str.lower, lambda name: name.replace("/", "\\")])
@pytest.mark.parametrize(
    "make", [lambda: xlsx([[0.1]], {"A1": "0%"}), docx, lambda: ofd([Text("医保", 50, 200)])]
)
def test_letter_case_and_backslashes_in_a_parts_name_change_nothing(read, make, rename):
    renamed = zipped({rename(name): part for name, part in parts_of(make()).items()})

    assert (file := read("a", renamed)) == read("a", make())
    assert file.status == "ok"


def test_an_error_shows_even_alone_in_its_row_or_column(read):
    (table,) = read("a.xlsx", xlsx([["#REF!"], ["", "甲药", 5, "#N/A"], ["", "#DIV/0!"]])).tables

    assert table.rows == [["#REF!", "", "", ""], ["", "甲药", "5", "#N/A"], ["", "#DIV/0!", "", ""]]
    assert (table.places, table.unit) == ([1, 2, 3], "row")


def test_a_notes_number_stands_in_the_text_and_before_the_note(read):
    marks = '<w:r><w:footnoteReference w:id="7"/></w:r><w:r><w:endnoteReference w:id="2"/></w:r>'
    parts = parts_of(docx(body_xml=f"<w:p {WORD}><w:r><w:t>限额500</w:t></w:r>{marks}</w:p>"))
    for kind, id, text in (("footnote", 7, "每年"), ("endnote", 2, "暂行")):
        runs = f"<w:r><w:{kind}Ref/></w:r><w:r><w:t>{text}</w:t></w:r>"
        note = f'<w:{kind} w:id="{id}"><w:p>{runs}</w:p></w:{kind}>'
        parts[f"word/{kind}s.xml"] = f"<w:{kind}s {WORD}>{note}</w:{kind}s>"

    assert {"限额500[1][i]", "[1]每年", "[i]暂行"} < set(read("a", zipped(parts)).text.split())


def test_a_style_sheet_strikes_and_hides_as_an_attribute_does(read):
    css = "<!-- .xl1 {text-decoration: line-through} td.x, #b {display: none} -->"
    css += "@media print { p {display: none} }"
    cells = '<td class="xl1">500<td>600<span id="b">9</span>'

    file = read("a.xls", f"<style>{css}</style><p>限额<table><tr>{cells}</table>".encode())

    assert file.text == "限额\n~~500~~\t600"


def test_a_table_within_one_cell_leaves_the_outer_table_its_rows(read):
    inner = "<table><tr><td>5mg<td>9元</table>"
    rows = f"<tr><td>编号<td>药品<td>标准<tr><td>1<td>甲药<td>{inner}"

    (table,) = read("a.html", f"<table>{rows}</table>".encode()).tables

    assert table.rows == [["编号", "药品", "标准"], ["1", "甲药", "5mg 9元"]]


def test_excels_xml_shows_its_numbers_in_their_formats(read):
    styles = '<Style ss:ID="a"><NumberFormat ss:Format="Percent"/></Style><Style ss:ID="n"/>'
    styles += '<Style ss:ID="b"><NumberFormat ss:Format="0.0&quot;万元&quot;"/></Style>'
    cell = '<Cell ss:StyleID="{}"><Data ss:Type="Number">0.5</Data></Cell>'
    sheet = f"<Worksheet><Table><Row>{''.join(map(cell.format, 'abn'))}</Row></Table></Worksheet>"

    file = read("a.xls", f"<Workbook><Styles>{styles}</Styles>{sheet}</Workbook>".encode())

    assert file.text == "50.00%\t0.5万元\t0.5"


def test_a_line_that_names_the_separator_is_no_row(read):
    (table,) = read("a.csv", "sep=|\r\n甲药|1,200\r\n".encode()).tables

    assert table.rows == [["甲药", "1,200"]]
