"""Finds where a sentence cites other documents, by 《title》, by number or by both."""

import re
from typing import NamedTuple

from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.validity.dates import DATE, read_date

MARK = "\0"
"""Stands for a citation in a masked sentence. Folded text never holds it."""

KINDS = (
    "通知|意见|办法|规定|规程|规则|公告|通告|方案|细则|批复|决定|条例|指引|指南|规范|目录|标准|的函"
    "|解释|复函|答复|解答|决议|纪要"
)
"""How the titles of official documents end."""

TITLE = r"《(?:[^《》]|《[^《》]{1,100}》){2,200}》"
_NUMBER = r"[\u4e00-\u9fff]{1,30}?(?:\(\d{4}\)|令)第?\d{1,6}号"
_REMARK = r"\((?:[^()《》]|\([^()]*\)|《[^《》]*》){1,100}\)"
_NEXT_NUMBER = r"[、和及](\(\d{4}\))?(第?\d{1,6}号)"
"""It shares the issuer, and perhaps the year, of the one before: 某发〔2020〕11号、12号."""
_CITATION = re.compile(rf"({TITLE})((?:{_REMARK})*)|({_NUMBER})(?:{_NEXT_NUMBER})*")
_NUMBER_IN_REMARK = re.compile(_NUMBER)
_BEFORE_ISSUER = re.compile(
    rf".*(?:{KINDS}|废止|失效|执行|根据|依据|按照|同时|[原和及与的起将对除])(?=[^(]{{2}})"
)
_NAMES_A_PART = re.compile(r"附件|附表|除|部分|第[^号()]{1,8}[条章款项节]")
_PLAIN_REMARKS = re.compile(
    r"(?:[\W\da-z]|(?:以下简称|下称)[^)]*|[公发颁]布|印发|通过|批准|修[订正改]|[试暂施]行|根据|第.{1,2}[次批]|[年版第文件号起]"
    r"|[\u4e00-\u9fff]{1,15}?[局部委厅室院]|会议)*+"
)
_EDITION = re.compile(r"\((?:\d{4}年?版?|试行|暂行)\)(?!第?\d)")
_DATED = re.compile(rf"(?<![自从于至到\d]){DATE}(?!起)(?:[^,;。《》]*[布发过准转行定]的)?$")
_LISTED = re.compile(
    rf"(?P<title>.+?)(?P<remarks>\((?=[^()]*(?:{DATE}|\(\d{{4}}\)|令第)).*\))?[;。]?"
)
_ENDS_AS_A_TITLE = re.compile(rf"(?:{KINDS}|法|则)(?:\([^()]{{1,8}}\))*$")
_PART_OF_A_TITLE = re.compile(
    r"^[^关]*》(?:\([^《]*\))?的?(?:[中第附]|部分|[有相]关|关于)|^[^关]*中[有关的]"
)


class Citation(NamedTuple):
    """A cited document's folded title and number, of which one may be empty."""

    title: str = ""
    number: str = ""
    day: str = ""
    """When it was issued, if the citation says so: `1997-01-02`."""


def mask(sentence: str) -> tuple[str, list[Citation]]:
    """The sentence folded, with MARK in place of each citation; and the citations in order.

    A citation of a part, such as 《某办法》（某发〔2020〕1号附件2）, is followed by 部分.
    """
    citations = []

    def replace(found: re.Match[str]) -> str:
        title, remarks, first = found.group(1, 2, 3)
        if title:
            number = first_number(remarks)
            lead = _DATED.search(found.string, max(found.start() - 80, 0), found.start())
            day = first_day(lead[0] if lead else remarks)
            citations.append(
                Citation(title[1:-1] + "".join(_EDITION.findall(remarks)), number, day)
            )
            return MARK + "部分" * _may_name_a_part(remarks)
        # Only a bracket shows where the issuer's name begins, as in 原医保发〔2020〕1号.
        in_brackets = found.string.endswith("(", 0, found.start())
        words = None if in_brackets else _BEFORE_ISSUER.match(first)
        before = words[0] if words else ""
        citations.append(Citation(number=first[len(before) :]))
        more = re.findall(_NEXT_NUMBER, found[0][len(first) :])
        for year, serial in more:
            shared = re.sub(r"(?:\(\d{4}\))?" * bool(year) + r"第?\d+号$", "", citations[-1].number)
            citations.append(Citation(number=shared + year + serial))
        return before + "、".join(MARK * (1 + len(more)))

    return _CITATION.sub(replace, fold(sentence)), citations


def unmarked(entry: str) -> Citation | None:
    """The document that a folded entry of a list names without 《》: 某办法（2002年8月2日公布）."""
    found = _LISTED.fullmatch(re.sub("(?<=通知|复函|批复)附.?:.*", "", entry))
    if not found or not _ENDS_AS_A_TITLE.search(title := found["title"]):
        return None
    remarks = re.sub(TITLE, " ", found["remarks"] or "")
    is_doubtful = _NAMES_A_PART.search(remarks) or re.search("保留|有效|继续|仅|涉及|一致", remarks)
    if is_doubtful or _PART_OF_A_TITLE.search(title) or re.search("[。;:]", title):
        return None
    return Citation(title, first_number(remarks), first_day(remarks))


def first_number(text: str) -> str:
    found = _NUMBER_IN_REMARK.search(re.sub(f"{TITLE}|{DATE}", " ", text))
    return found[0] if found else ""


def first_day(text: str) -> str:
    """The first date in a text on where a document comes from; empty if it has none."""
    found = re.search(rf"(?<![自从于至到\d]){DATE}(?![\d日]*起)", re.sub(TITLE, " ", text))
    return str((found and read_date(found[0])) or "")


def _may_name_a_part(remarks: str) -> bool:
    """Whether brackets hold more than a number, a date, an edition, an issuer or a short title."""
    rest = re.sub(_NUMBER, " ", re.sub(f"{TITLE}|{DATE}", " ", remarks))
    return bool(_NAMES_A_PART.search(remarks) or not _PLAIN_REMARKS.fullmatch(rest))
