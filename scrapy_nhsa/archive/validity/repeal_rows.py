"""Reads one row of a table that may list repealed documents. Rows and headers are folded."""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from scrapy_nhsa.archive.validity.citations import (
    KINDS,
    MARK,
    Citation,
    first_day,
    first_number,
    mask,
    unmarked,
)
from scrapy_nhsa.archive.validity.dates import DATE
from scrapy_nhsa.documents.model import Table

MAX_ENTRY = 600

NOT_REPEALED = re.compile("保留|有效|继续|现行|修改|修订|修正|拟|建议|[不未暂]予?废止")
A_PART = re.compile(
    "条[款文]|部分(?:废止|失效|内容)|除.*外|第.{1,8}(?:[条章款项点段节]|部分)|的附[件表]"
)
_BARE_TITLE = re.compile(rf"[^,。;:{MARK}]{{2,}}(?:{KINDS})(?:\([^(){MARK}]*\))?")
# After the citation, an entry has at most its date and its issuer.
ENTRY = re.compile(
    rf"(?P<title>{_BARE_TITLE.pattern})?\(?{MARK}\)?(?P<second>{MARK})?"
    rf"(?:{DATE}|[-\d./ ,()]|[\u4e00-\u9fff]{{1,15}}?[局部委厅室司院]|发布|印发|公布)*+[;。]?"
)

_COLUMN = re.compile("序号|(?:发文字|文)号|(?:文件)?(?:名称|标题)")
_REMARKS_COLUMN = re.compile("替代|代替|依据|理由|原因|备注|说明|新")
_REASON_COLUMN = re.compile("理由|原因")
_TITLE_COLUMN = re.compile("名称|标题")
_ISSUE_COLUMN = re.compile("(?:发文|发布|印发|公布|成文)(?:日期|时间)|文号")
_ISSUE = re.compile(rf"(?:{DATE})?(?:[^附第条款,;]{{0,25}}第?\d+号)?")
_OUTCOME_COLUMN = re.compile("范围|内容|条款|结果|结论|意见|处理|处置|状态|是否")
_OTHER_TABLE = re.compile("项目|药品|耗材|产品|企业|病种|事项名|建议|拟|现行|对原|附[件表]")
"""A heading of a table of proposals, or of other things that documents only gave rise to."""
_VERDICT = re.compile("(?:予以|全文|宣布|已|决定)?(?:废止|失效)")
_FREE_COLUMN = re.compile("名称|文件名|标题|单位|机关|部门|处室|司局|日期|时间|理由|原因|依据|替代")
_FACT = re.compile(rf"(?:{DATE}|[\W\d]|无)*+|\w{{1,30}}[局部委厅室司院处]")
_REASON = re.compile(
    "新规|新的|新文件|[替取]代|代替|届满|到期|过期|已过|已结束|已完成|不适应|起废止$"
)
_TICK = re.compile(r"[^\w×✗/\\-]|v")
_WHOLE = re.compile("全文|全部")
_RESERVATION = re.compile(
    "^(?:附件|部分$|保留$|继续有效$)|仅|其[中余他]|待(?!遇)|暂[缓不时]|(?:废止|停止执行)[^,;。]{2}"
)


def with_whole_rows(text: str, tables: Sequence[Table]) -> str:
    """The text with all of each row's cells; one that is merged downwards stands in each row.

    The text of a CSV file has no tabs, so its rows take its place.
    """
    if len(tables) == 1 and "\t" not in text and any(len({*r} - {""}) > 1 for r in tables[0].rows):
        return "\n".join(map("\t".join, tables[0].rows))
    rows = (pair for table in tables for pair in pairwise([[], *table.rows]))
    above, row = next(rows, ([], []))
    lines = text.split("\n")
    for at, line in enumerate(lines):
        places = [*zip_longest(line.split("\t"), row, above, fillvalue="")]
        if line.strip() and all(cell.strip() in ("", whole) for cell, whole, _ in places):
            if "\t" in line:
                lines[at] = "\t".join(cell or whole * (whole == up) for cell, whole, up in places)
            above, row = next(rows, ([], []))
    return "\n".join(lines)


def is_header(row: list[str]) -> bool:
    return any(map(_COLUMN.fullmatch, row))


def repealed_in_row(row: list[str], header: list[str], *, listed: bool) -> Citation | None:
    """The document that a row repeals whole, by its own verdict or as one `listed` as repealed."""
    if any(map(_OTHER_TABLE.search, header)):
        return None
    if any(map(_TICK.fullmatch, row)):  # A tick stands for its column's heading.
        if len(row) != len(header):
            return None
        pairs = zip(row, header, strict=True)
        row = [column.split("/")[-1] if _TICK.fullmatch(cell) else cell for cell, column in pairs]
    has_verdict = any(map(_VERDICT.fullmatch, row))
    cited: list[Citation] = []
    day = ""
    for cell, column in zip_longest(row, header, fillvalue=""):
        if not cell or _VERDICT.fullmatch(cell) or _WHOLE.fullmatch(cell):
            continue
        masked, citations = mask(cell[:MAX_ENTRY])
        is_remark = _REMARKS_COLUMN.search(column)
        if is_remark and _RESERVATION.search(masked):
            return None
        if is_remark and (citations or _BARE_TITLE.fullmatch(masked)):
            continue  # A document under 废止依据 or 替代文件 is not the repealed one.
        if _OUTCOME_COLUMN.search(column) and not is_remark:
            return None
        if _REASON_COLUMN.search(column):
            continue
        if _ISSUE_COLUMN.search(column) and _ISSUE.fullmatch(cell):
            day = day or first_day(cell)
            cited += [Citation(number=number)] if (number := first_number(cell)) else []
        elif found := ENTRY.fullmatch(masked):
            cited.append(citations[0]._replace(title=found["title"] or citations[0].title))
        elif _TITLE_COLUMN.search(column) and (citation := unmarked(cell)):
            cited.append(citation)
        elif A_PART.search(masked) or masked.startswith("附件"):
            return None
        elif _BARE_TITLE.fullmatch(masked):
            cited.append(Citation(cell))
        elif not _is_harmless(masked, column):
            return None
    # With no header, a lone number may be the source of a price or a drug that the row ends.
    is_document = header or any(each.title for each in cited)
    if not (cited and (listed or (has_verdict and is_document))):
        return None
    return (first := _first(cited))._replace(day=first.day or day)


def _is_harmless(cell: str, column: str) -> bool:
    """Whether a cell leaves the repeal whole, as a figure, an office, a title or a reason does."""
    if _FREE_COLUMN.search(column):
        return not _RESERVATION.search(cell)
    return bool(_FACT.fullmatch(cell) or _REASON.search(cell)) and not _RESERVATION.search(cell)


def _first(cited: list[Citation]) -> Citation:
    """The document that a row names first: a later one is the one that replaces it."""
    first, second = (*cited, Citation())[:2]
    if (first.title and second.title) or (first.number and second.number):
        return first
    return Citation(first.title or second.title, first.number or second.number, first.day)
