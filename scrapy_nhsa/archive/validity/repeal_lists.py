"""Reads lists and tables of repealed documents, such as an annexed 废止的规范性文件目录."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.validity.citations import Citation, mask, unmarked
from scrapy_nhsa.archive.validity.conditions import is_conditional
from scrapy_nhsa.archive.validity.repeal_rows import (
    A_PART,
    ENTRY,
    MAX_ENTRY,
    NOT_REPEALED,
    is_header,
    repealed_in_row,
)
from scrapy_nhsa.archive.validity.sentences import StatementKind

MAX_HEADING = 200

# All but _ENTRY_START read folded text.
_ENTRY_START = re.compile(
    r"\s*(?:《|\d{1,3}(?:[.．、)）\s]|$)|[(（][\d一二三四五六七八九十]+[)）]|[一二三四五六七八九十]+、)"
)
_SERIAL = re.compile(r"\(?(\d{1,3}(?!\d)|[一二三四五六七八九十]+(?=[、)]))[.、) ]?")
_HEADING = re.compile(
    r"(?:目录|清单|名单|一览表|[文规][件章]|法规|如下|:)(?:\([^()]*\))?:?$|(?:下列|以下).*[。:]$"
)
_REPEALED = re.compile("废止|失效|停止执行")
_DOCUMENTS = (
    r"(?:(?!中[的有关]|涉及|抵触|配套|依据|[条价]|项目|药品)[\w、]){0,40}?"
    "(?:文件|规章|法规|法律|解释|问题的决定)"
)
_ENDED = "(?:废止|失效|停止执行)"
_LIST = "(?:目录|清单|名单|一览表|如下)"
# The name of a list, or either order of the sentence that introduces one.
_LIST_OF_REPEALS = re.compile(
    rf"(?:{_ENDED}的?(?:{_DOCUMENTS}的?{_LIST}?|{_LIST})"
    rf"|^(?:[一二三]、)?(?:全文|宣布)?{_ENDED}"
    rf"|{_ENDED}(?:下列|以下|如下){_DOCUMENTS}"
    rf"|(?:下列|以下|如下){_DOCUMENTS},?(?:自[^,]{{2,20}}起)?(?:同时|一并|予以|宣布|即行|全文|均)*{_ENDED})"
    r"(?:\([^()]*\))?(?:,?(?:具体|目录)?如下|,自[^,]{2,20}起(?:生效|施行|执行))?[:。]?$"
)
_ANOTHER_SECTION = re.compile(
    r"[一二三四五六七八九十]+、|\([一二三四五六七八九十]+\)|第.{1,6}[章条]"
)
_COUNTED_SECTION = re.compile(r"(?:不再适用|失效|废止)的\d+件$")
_GROUND = re.compile("(?:^|(?<=,))(?:根据|依据|按照|为了?)[^,]*,")
_NOT_FINAL = re.compile("暂[缓时]|即将|[需应待]|不[再宜]废止|[不未]失效|地区|试点|试验区")
_PROPOSAL = re.compile("拟|建议|征求|草案|送审|[提报]请|样[表式]|模板")
_RESERVING_NOTE = re.compile(r"(?m)^[^\S\n]*(?:备?注|说明)[:：].*(?:继续|保留|除|仍|仅)")
_PARTLY = re.compile("^部分(?:条款)?(?=(?:废止|失效)$)")
_KIND = re.compile("的(?:通知|决定|公告|通告)$")
_WORDS = re.compile(r"(?![第共页])[\u4e00-\u9fff]")


def listed_repeals(
    text: str, file_name: str = "", title: str = ""
) -> Iterator[tuple[StatementKind, Citation, str, str]]:
    """Each document that the text lists as repealed, whole or in part, with its heading and entry.

    Until an attachment has a heading of its own, its name or its document's `title` serves as one.
    """
    if _RESERVING_NOTE.search(text):  # It may concern any entry.
        return
    name = fold(PurePosixPath(file_name).stem)
    heading = file_name if _lists_repeals(name) else ""
    if name and not NOT_REPEALED.search(name) and _lists_repeals(_KIND.sub("", fold(title))):
        heading = heading or title
    is_first, is_proposal = True, bool(_PROPOSAL.search(name))
    header: list[str] = []
    header_line, row = "", header
    lead = ""  # The lines above, which may be the start of a heading that is broken over several.
    for entry in _entries(text):
        if "\t" in entry:
            above, row = row, [*map(fold, entry.split("\t"))]
            if is_header(row):
                is_second = is_header(above) and len(above) == len(row)
                header = [*map("/".join, zip(above, row, strict=True))] if is_second else row
                header_line = entry
            if not is_first and row[0] == "1":  # Another list begins.
                heading = ""
            whole = [_PARTLY.sub("", cell) for cell in row]
            citation = repealed_in_row(whole, header, listed=bool(heading))
            if citation and not is_proposal:
                kind: StatementKind = "repeals" if whole == row else "repeals_part"
                yield kind, citation, heading or header_line, entry
                is_first = False
            if citation or len({*filter(None, row)}) != 1:
                continue
        masked, citations = mask(entry[:MAX_ENTRY])
        serial = _SERIAL.match(masked)
        found = ENTRY.fullmatch(masked, serial.end() if serial else 0)
        plain = unmarked(fold(entry)[serial.end() :]) if serial and heading and not found else None
        above_lines, lead = lead, ""
        if found or plain:
            # A list that begins at 2 is the rest of another list, such as that of the annexes.
            if serial and is_first != (serial[1] in ("1", "一")):
                heading = ""
            if heading and found:
                number = citations[0].number or (citations[1].number if found["second"] else "")
                title = found["title"] or citations[0].title
                yield "repeals", Citation(title, number, citations[0].day), heading, entry
            elif heading and plain:
                yield "repeals", plain, heading, entry
            is_first = False
        elif above_lines and not serial and _continues(fold(above_lines), masked):
            heading, is_first = above_lines + entry.strip(), True
            lead = heading
        elif heading and serial and _COUNTED_SECTION.search(masked):
            is_first = True
        elif len(masked) <= MAX_HEADING and (_HEADING.search(masked) or _lists_repeals(masked)):
            last_sentence = masked.rstrip("。").rpartition("。")[2]
            heading, is_first = entry.strip() if _lists_repeals(last_sentence) else "", True
            is_proposal = bool(_PROPOSAL.search(f"{name} {last_sentence}"))
        elif masked.endswith("。") or (not citations and _ends_list(masked, is_first)):
            heading = ""
        elif serial:
            is_first = False
        if not (lead or serial or citations) and re.fullmatch(r"[\w、]{2,40}", masked):
            lead = above_lines[-80:] * bool(_REPEALED.search(above_lines)) + entry.strip()


def _lists_repeals(heading: str) -> bool:
    if not _LIST_OF_REPEALS.search(heading):
        return False
    heading = _GROUND.sub("", heading)
    last_clause = heading.removesuffix(":").rpartition(",")[2]
    in_doubt = NOT_REPEALED.search(heading) or A_PART.search(heading) or _PROPOSAL.search(heading)
    return not (in_doubt or _NOT_FINAL.search(last_clause) or is_conditional(heading))


def _continues(above: str, line: str) -> bool:
    """Whether a line is the rest of the name of a list of repeals."""
    return not _REPEALED.search(line) and _lists_repeals(above + line)


def _ends_list(line: str, is_first: bool) -> bool:
    """Whether a line that cites nothing ends a list. Once it has begun, any unnumbered words do."""
    interrupts = not is_first and _WORDS.search(line) and not _SERIAL.match(line)
    return bool(interrupts or NOT_REPEALED.search(line) or _ANOTHER_SECTION.match(line))


def _entries(text: str) -> Iterator[str]:
    """The lines of a text, with an entry that a PDF wraps over several lines joined again."""
    entry = ""
    for line in filter(str.strip, text.splitlines()):
        is_open = entry.count("《") > entry.count("》") or not re.search(r"[号》。;；:：]", entry)
        is_open = is_open or bool(re.search(r"[(（][^号)）]*$", entry))
        is_open = is_open or line.lstrip().startswith(("(", "（"))
        is_number = re.match(r"\s*[(（]?\w{1,12}[〔\[(（【]\d{4}", line)
        begins = _ENTRY_START.match(line) and not re.match(r"\s*\d+\s*号", line)
        if (
            _ENTRY_START.match(entry)
            and len(entry) < MAX_ENTRY
            and "\t" not in entry + line
            and not begins
            and not (_HEADING.search(fold(entry)) and _REPEALED.search(entry))
            and (is_open or (is_number and "号" not in entry))
        ):
            entry += line
            continue
        if entry:
            yield entry
        entry = line
    if entry:
        yield entry
