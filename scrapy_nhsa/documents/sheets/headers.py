"""The headers and footers that a workbook's sheets are printed with."""

import re
from collections.abc import Iterator
from struct import unpack_from

from lxml.etree import _Element as Element
from xlrd.book import encoding_from_codepage

from scrapy_nhsa.documents.package import attribute, local_name
from scrapy_nhsa.documents.page_numbers import without_page_number
from scrapy_nhsa.documents.pieces import Flaw
from scrapy_nhsa.documents.sheets.xls_records import RecordType, is_excel_95, records

_CODE = re.compile(r'&("[^"]*"|K[0-9A-Fa-f+-]{6}|\d{1,3}|P[-+]\d+|.)')
_PAGE = "\0"
_EVEN, _FIRST = 1, 2
_SHOWN = {"&": "&", **dict.fromkeys("LCR", "\n"), **dict.fromkeys("PN", _PAGE)}
_ODS_FIELDS = {
    **dict.fromkeys(("sheet-name", "file-name", "title", "date", "time"), ""),
    **dict.fromkeys(("page-number", "page-count"), _PAGE),
    **dict.fromkeys(("s", "tab", "line-break"), " "),
}


def xlsx_headers(sheet: Element) -> Iterator[str]:
    """Those of the first and the even pages count only if they are switched on."""
    switches = {"first": "differentFirst", "even": "differentOddEven"}
    for each in sheet.iterfind("{*}headerFooter/*"):
        switch = switches.get(local_name(each)[: -len("Header")])
        if not switch or each.getparent().get(switch) in ("1", "true"):
            yield from _lines(_decoded((each.text or "").replace("_x000a_", "\n")))


def xls_headers(data: bytes) -> Iterator[str | Flaw]:
    headers, is_old, encoding = [], is_excel_95(data), "cp1252"
    for kind, body, _ in records(data):
        if kind == RecordType.CODE_PAGE:
            page = int.from_bytes(body, "little")
            encoding = encoding_from_codepage.get(page, f"cp{page}")
        elif kind in (RecordType.HEADER, RecordType.FOOTER) and len(body) > 1 and is_old:
            headers.append(body[1:].decode(encoding, "replace"))
        elif kind in (RecordType.HEADER, RecordType.FOOTER) and len(body) > 3:
            headers.append(_string(body, 0)[0])
        elif kind == RecordType.OTHER_HEADERS and len(body) > 38:
            (switches, *lengths), at = unpack_from("<5H", body, 28), 38
            for switch, length in zip((_EVEN, _EVEN, _FIRST, _FIRST), lengths, strict=True):
                text, at = _string(body, at) if length else ("", at)
                headers += [text] * bool(switches & switch)
    for header in headers:
        yield from _lines(_decoded(header))
        yield from [Flaw.EMBEDDED] * _CODE.findall(header).count("G")  # A picture.


def ods_headers(content: Element, styles: Element) -> Iterator[str]:
    used = {attribute(each, "master-page-name") for each in content.iterfind("*/{*}style")}
    for part in styles.iterfind("{*}master-styles/{*}master-page/*"):
        is_used = attribute(part.getparent(), "name") in (used - {""} or {"Default"})
        if is_used and attribute(part, "display") != "false":
            yield from _lines("\n".join(map(_ods_text, part.iter("{*}p"))))


def _ods_text(element: Element) -> str:
    if (name := local_name(element)) in _ODS_FIELDS:
        return _ODS_FIELDS[name]
    return (element.text or "") + "".join(_ods_text(x) + (x.tail or "") for x in element)


def _string(body: bytes, at: int) -> tuple[str, int]:
    """A string of an XLS record, and where it ends."""
    length, is_wide = unpack_from("<H?", body, at)
    end = at + 3 + length * (1 + is_wide)
    return body[at + 3 : end].decode("utf-16-le" if is_wide else "latin-1", "replace"), end


def _decoded(header: str) -> str:
    """Without Excel's codes for fonts, the date and the like. Left, centre and right are lines."""
    return _CODE.sub(lambda code: _SHOWN.get(code[1][0], ""), header)


def _lines(text: str) -> Iterator[str]:
    for line in text.splitlines():
        words = without_page_number(line.replace(_PAGE, " 1 ")) if _PAGE in line else line
        if any(map(str.isalnum, words)):
            yield " ".join(words.split()) + "\n"
