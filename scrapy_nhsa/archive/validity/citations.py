"""Finds where a sentence cites other documents, by 《title》, by number or by both."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.validity.dates import DATE

MARK = "\0"
"""Stands for a citation in a masked sentence. Folded text never holds it."""

KINDS = (
    "通知|意见|办法|规定|规程|规则|公告|通告|方案|细则|批复|决定|条例|指引|指南|规范|目录|标准|的函"
)
"""How the titles of official documents end."""

_TITLE = r"《(?:[^《》]|《[^《》]{1,100}》){2,200}》"
_NUMBER = r"[\u4e00-\u9fff]{1,30}?(?:\(\d{4}\)|令)第?\d{1,6}号"
_REMARK = r"\((?:[^()《》]|\([^()]*\)|《[^《》]*》){1,100}\)"
_CITATION = re.compile(rf"({_TITLE})((?:{_REMARK})*)|{_NUMBER}")
_NUMBER_IN_REMARK = re.compile(_NUMBER)
_BEFORE_ISSUER = re.compile(
    rf".*(?:{KINDS}|废止|失效|执行|根据|依据|按照|同时|[原和及与的起将对除])(?=[^(]{{2}})"
)
_NAMES_A_PART = re.compile(r"附件|附表|除|部分|第[^号()]{1,8}[条章款项节]")
_PLAIN_REMARKS = re.compile(
    r"(?:[\W\da-z]|(?:以下简称|下称)[^)]*|[公发颁]布|印发|修[订正改]|[试暂施]行|根据|第.{1,2}[次批]|[年版第文件号起]"
    r"|[\u4e00-\u9fff]{1,15}?[局部委厅室院])*+"
)
_EDITION = re.compile(r"\((?:\d{4}年?版?|试行|暂行)\)(?!第?\d)")


class Citation(NamedTuple):
    """A cited document's folded title and number. One of the two may be empty."""

    title: str = ""
    number: str = ""


def mask(sentence: str) -> tuple[str, list[Citation]]:
    """The sentence folded, with MARK in place of each citation; and the citations in order.

    A citation of a part, such as 《某办法》（某发〔2020〕1号附件2）, is followed by 部分.
    """
    citations = []

    def replace(found: re.Match[str]) -> str:
        title, remarks = found.groups()
        if title:
            number = next(_numbers(remarks), "")
            citations.append(Citation(title[1:-1] + "".join(_EDITION.findall(remarks)), number))
            return MARK + "部分" * _may_name_a_part(remarks)
        # Only a bracket shows where the issuer's name begins, as in 原医保发〔2020〕1号.
        in_brackets = found.string.endswith("(", 0, found.start())
        words = None if in_brackets else _BEFORE_ISSUER.match(found[0])
        before = words[0] if words else ""
        citations.append(Citation(number=found[0][len(before) :]))
        return before + MARK

    return _CITATION.sub(replace, fold(sentence)), citations


def _may_name_a_part(remarks: str) -> bool:
    """Whether brackets hold more than a number, a date, an edition, an issuer or a short title."""
    rest = re.sub(_NUMBER, " ", re.sub(f"{_TITLE}|{DATE}", " ", remarks))
    return bool(_NAMES_A_PART.search(remarks) or not _PLAIN_REMARKS.fullmatch(rest))


def _numbers(remarks: str) -> Iterator[str]:
    return (
        found[0] for found in _NUMBER_IN_REMARK.finditer(re.sub(f"{_TITLE}|{DATE}", " ", remarks))
    )
