"""Cuts a text into the sentences that may speak of being in force, and what they may state."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Literal, NamedTuple

from scrapy_nhsa.archive.validity.citations import KINDS, MARK, Citation, mask

MAX_SENTENCE = 5_000
MAX_QUOTE = 500

StatementKind = Literal[
    "begins",
    "begins_with",
    "expires",
    "lapsed",
    "repeals",
    "repeals_part",
    "amends",
    "renames",
    "limits",
    "extends",
]


class Statement(NamedTuple):
    """A sentence about a document's own dates, or by which it acts on the `cited` one.

    An edition that gives no date of effect `begins_with` the decision that made it. `lapsed` is a
    site's label in a title.
    """

    kind: StatementKind
    day: date | None
    """When that happens. For `limits` and `extends`, when the other document now expires."""
    quote: str
    cited: Citation = Citation()
    new_title: str = ""
    """For `renames`, the folded title of the edition that follows the cited one."""


class MaskedSentence(NamedTuple):
    """A sentence and its citations. `masked` is it folded, with `MARK` for each citation."""

    text: str
    masked: str
    citations: list[Citation]
    before: Sequence[str] = ()
    """The few sentences before it, as they are written."""
    after: str = ""

    def cited(self, found: re.Match[str]) -> list[Citation]:
        first = self.masked.count(MARK, 0, found.start("cited"))
        return self.citations[first : first + found["cited"].count(MARK)]


# A line break ends a sentence only where the next line looks like the start of one, or this one
# like a heading: a PDF breaks its lines anywhere.
_SENTENCE_END = re.compile(
    r"(?<=。)|\t|(?<![、，,和及与的据照原除对将《（(\s])[^\S\n]*+\n\s*+(?=(?:[《本]|原《|第\S{1,6}条"
    r"|[一二三四五六七八九十]+、|[(（][一二三四五六七八九十]+[)）]))"
)
_HEADINGS = re.compile(
    r"(?:\A|(?<=[。：])[^\S\n]*+\n)(?:\s*+(?![本自原]|第\S{1,6}条)"
    r"(?:[(（]\w{1,3}[)）])?[\w、. \u3000]{2,24}(?<![、和及与的据照原除对将])\n)+"
)
_KEYWORD = re.compile(
    r"废\s*止|失\s*效|作\s*废|[止再起日]\s*\w{0,4}\s*[执施实适试生]|有\s*效\s*期|[执试施]行[至到期时]"
    r"|[试暂]行\w{1,2}[年个]|修\s*改|删[去除]|增加一[条款项]"
    r"|修\s*订.{0,5}(?:形成|为)|[更改]名为|(?:名称|标题)\w{1,2}为"
)
_FORMER = re.compile(rf"原\w{{0,20}}?(?:{KINDS}|文件)\({MARK}\)")  # 原办法（某发〔2020〕1号）
_PRECEDENCE = re.compile(  # A set phrase, and no condition of a repeal that follows it.
    rf"(?<=[,;])[^,;{MARK}]{{0,30}}与本\w{{2,4}}不一致的,(?:以本\w{{2,4}}为准|按照?本\w{{2,4}}执行),"
)


def sentences_of(text: str) -> Iterator[MaskedSentence]:
    """The sentences that may hold a statement."""
    if _KEYWORD.search(text):
        split = [*filter(str.strip, _SENTENCE_END.split(_HEADINGS.sub("\\g<0>\t", text)))]
        for at, sentence in enumerate(split):
            if len(sentence) <= MAX_SENTENCE and _KEYWORD.search(sentence):
                masked, citations = mask(sentence)
                masked = _PRECEDENCE.sub("", _FORMER.sub(f"原{MARK}", masked))
                before, after = split[max(at - 3, 0) : at], "".join(split[at + 1 : at + 2])
                yield MaskedSentence(sentence, masked, citations, before, after)


def quoted(text: str) -> str:
    """A sentence on one line. Of a very long one, the beginning and the end."""
    line = " ".join(re.sub(r"\s*\n\s*", "", text).split())
    half = MAX_QUOTE // 2
    return line if len(line) <= MAX_QUOTE else f"{line[:half]}…{line[-half:]}"
