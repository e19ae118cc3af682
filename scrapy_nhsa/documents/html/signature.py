"""Finds a document's signature (落款): who issued it, and the date of signing (成文日期)."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import groupby

from scrapy_nhsa.core.text import INVISIBLE
from scrapy_nhsa.documents.html.text import find_date

DOCUMENT_NUMBER = re.compile(
    r"[\u4e00-\u9fff]{1,16} ?[〔\[［【(（﹝]\d{4}[〕\]］】)）﹞] ?第? ?\d{1,5} ?号"
)
"""发文字号, such as 医保发〔2026〕12号."""

_MAX_LINE = 200
_DIGITS = str.maketrans("〇○◯零OoΟО一二三四五六七八九", "00000000123456789")
_NUMBER = "[0-9〇○◯零OoΟО一二三四五六七八九十]"
_DATE_LINE = re.compile(
    rf"(?P<before>.*?)(?P<date>{_NUMBER}{{4}} *年 *{_NUMBER}{{1,2}} *月 *{_NUMBER}{{1,3}} *日)"
    r" *(?:\([^()]{1,20}\))?"  # Such as (主动公开).
)
_LABELLED = re.compile(r"成文(?:日期|时间)[:\s]*(.+)")
_ENDING = "[局部委厅室院会署司处府组办联所]|中心|中央|银行"
_OFFICE = re.compile(rf"[\u4e00-\u9fff()]{{2,40}}?(?:{_ENDING})(?:办公[厅室])?")
_SEAL = re.compile(r"\((?:代章|盖章|公章|章)\)")
_SIGNER = re.compile(r"(?:局 *长|部 *长|主 *任|总 *理)[: ]+[\u4e00-\u9fff ]{2,8}")


@dataclass(frozen=True, slots=True)
class Signature:
    """A document's issuer and date of signing."""

    issuer: str = ""
    """Several issuers have a space between them, as in a joint document's title."""
    signed_date: str = ""


def find_signature(text: str) -> Signature:
    """Find the first date that stands alone below, or after, the names of offices.

    Later ones belong to annexes. A date in a sentence or in a table's row is no signature.
    """
    lines = [_plain(line) for line in text.split("\n") if line.strip()]
    for number, line in enumerate(lines):
        may_be_date = len(line) <= _MAX_LINE and "日" in line and "\t" not in line
        if not (may_be_date and (found := _DATE_LINE.fullmatch(line))):
            continue
        before = found["before"].strip()
        above = [*lines[max(number - 40, 0) : number], *filter(None, [before])]
        offices: list[str] = []
        while above and (names := _offices(above[-1])):
            offices[:0] = names
            above.pop()
        is_signed = offices or (above and _SIGNER.fullmatch(above[-1]))
        if is_signed and (day := read_date(found["date"])):
            return Signature(" ".join(offices), day)
    labelled = (read_date(found[1]) for line in lines if (found := _LABELLED.match(line)))
    return Signature("", next(labelled, ""))


def read_date(text: str) -> str:
    """As `find_date`, and also for Chinese numerals: 二〇二一年十月二十五日."""
    text = re.sub("(?<![二三])十", "一十", _plain(text))
    return find_date(
        re.sub("十(?![一二三四五六七八九])", "〇", text).replace("十", "").translate(_DIGITS)
    )


def _plain(line: str) -> str:
    return unicodedata.normalize("NFKD", INVISIBLE.sub("", line)).strip()


def _offices(line: str) -> list[str]:
    """The offices that a line names, if it holds nothing else."""
    if len(line) > _MAX_LINE:
        return []
    names: list[str] = []
    words = _SEAL.sub(" ", line).replace("、", " ").split()
    for is_spread, group in groupby(words, key=lambda word: len(word) == 1):
        if is_spread:  # Short names are spread to the width of long ones: 财 政 部.
            spread = "".join(group)
            names += [*_OFFICE.findall(spread), *filter(None, [_OFFICE.sub("", spread)])]
        else:
            names += group
    if not all(map(_OFFICE.fullmatch, names)):
        return []
    joined = re.sub(" (?=办公[厅室])", "", " ".join(names))
    return joined.replace("(", "（").replace(")", "）").split()
