"""Reads what a document says about being in force: its dates, and the documents it repeals.

A wrong repeal does more harm than a missed one. So only the set forms of official documents count,
and a sentence that repeals a part, sets a condition or makes a proposal does not.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import Literal, NamedTuple

from scrapy_nhsa.archive.body_tables import tables_of
from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.mentions import is_explainer, own_names, title_name
from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.archive.validity.citations import KINDS, MARK, Citation, mask
from scrapy_nhsa.archive.validity.conditions import is_plain_repeal, waits_for_event
from scrapy_nhsa.archive.validity.dates import DATE, TERM, add_term, days_in, read_date, read_number
from scrapy_nhsa.archive.validity.repeal_lists import listed_repeals
from scrapy_nhsa.archive.validity.repeal_rows import with_whole_rows
from scrapy_nhsa.documents.model import FileText

MAX_SENTENCE = 5_000
MAX_QUOTE = 500

Kind = Literal["begins", "expires", "repeals", "extends"]


class Statement(NamedTuple):
    """A sentence by which a document `begins` or `expires`, or `repeals` or `extends` another."""

    kind: Kind
    day: date | None
    """When that happens. For `extends`, when the other document now expires, if that is said."""
    quote: str
    cited: Citation = Citation()


# A line break ends a sentence only where the next line looks like the start of one: a PDF breaks
# its lines anywhere.
_SENTENCE_END = re.compile(
    r"(?<=。)|\t|(?<![、，,和及与的据照原除对将《（(\s])[^\S\n]*+\n\s*+(?=(?:[《本]|原《|第\S{1,6}条"
    r"|[一二三四五六七八九十]+、|[(（][一二三四五六七八九十]+[)）]))"
)
_KEYWORD = re.compile(
    r"废\s*止|失\s*效|作\s*废|[止再起日]\s*\w{0,4}\s*[执施实适试生]|有\s*效\s*期|执行至"
)
_LISTS = re.compile(r"废\s*止|失\s*效|停止执行")
_NOT_BINDING = re.compile("征求.{0,8}意见|意见稿|草案|送审稿|说明(?!书)|答复|解读")

# The patterns below read masked sentences.
_SERIAL = r"(?:第[^,;]{1,6}条|\(?[\d一二三四五六七八九十]{1,3}[.、)])"
_FORMER = re.compile(rf"原\w{{0,20}}?(?:{KINDS}|文件)\({MARK}\)")  # 原办法（某发〔2020〕1号）
_PRECEDENCE = re.compile(  # A set phrase, and no condition of a repeal that follows it.
    rf"(?<=[,;])[^,;{MARK}]{{0,30}}与本\w{{2,4}}不一致的,(?:以本\w{{2,4}}为准|按照?本\w{{2,4}}执行),"
)
_TAKES_EFFECT = re.compile(
    "起[^,;]{0,8}(?:[施执试]行|实施|生效)|(?:[施执]行|实施|生效)(?:时间|日期)"
)
_OF_A_PART = re.compile(rf"{MARK}的?(?:中|第|所?附|部分|[有相]关|关于|规定)")
_ISSUED = r"(?:印发|发布|公布|制定|颁布|下发|出台|施行|实施|执行|修订)的"
_ISSUER = r"(?!根据|依据|按照)[^\W\d被由经省市县区]{1,30}[局部委厅院室]"
_AND = rf"(?:、|,?(?:以及|[和及与]))(?:[^,;{MARK}]{{0,40}}{_ISSUED}|{_ISSUER})?"
_CITED = (
    rf"(?P<cited>{MARK}(?:(?:文件?)?(?:{_AND})?原?{MARK})*+)"
    r"(?:等?[\d一二三四五六七八九十两]{0,3}[个件份部项]?(?:规范性|政策)?(?:文件?|规章))?"
)
_FROM = rf"[自从于][^,;{MARK}]{{2,30}}?(?:起|之日|日|后|时)"
_ADVERBS = (
    rf"(?:{_FROM},?|同时|同步|一并|即行|即日起|即|相应|予以|现予|[均也将已现]|全文|正式|自[行动]"
    "|届时|宣布){0,6}"
)
_ENDS = "(?P<verb>废止|失效|作废|(?:停止|不再)(?:执行|施行|实施|适用))"
_REASON = rf"(?:已不|有效期已|因|由于)[^,;{MARK}]{{2,30}},(?:经研究,?)?(?=现|决定|予以)(?:决定)?"
_IS_REPEALED = re.compile(rf"{_CITED},?(?:{_REASON})?{_ADVERBS}{_ENDS}(?=$|[,;。)])")
_REPEALS = re.compile(
    rf"(?:^|[,;:]|^{_SERIAL}|决定|并){_ADVERBS}(?P<verb>废止|宣布失效|停止执行):?"
    rf"(?:[^,;{MARK}]{{0,40}}{_ISSUED})?原?{_CITED}(?=$|[,;。])"
)
_REPLACES = re.compile(
    rf"(?:取代|代替|替代)原?{_CITED},(?:后者|该文件?|原文件){_ADVERBS}{_ENDS}(?=$|[,;。])"
)
_TITLE_REPEALS = re.compile(rf"关于(?:宣布)?(?:废止|停止执行){_CITED}的(?:通知|决定|公告|通告)")
_BEFORE_CITED = re.compile(
    rf"(?:^{_SERIAL}?|[,;:(]|{_ISSUED}|现行的?|此前的?|起|之日|同时|届时|[现定][对将]|[,;]对|^对"
    rf"|配套文件|(?:^|[,;]){_ISSUER})原?$"
)
_LOCAL_ISSUER = re.compile(rf"(?:省|市(?!场)|县|自治区)[^,;{MARK}]{{0,20}}{_ISSUED}")
_EXTENDS = re.compile(
    rf"{_CITED}的?,?(?:有效期限?(?:延长|延续|顺延|延期)(?:[至到](?P<last>{DATE}))?|继续(?:有效|执行|实施))"
)

_THIS = (
    rf"(?:本(?![次批轮年期省市区县地人])|新版)[\u4e00-\u9fff]{{0,6}}?(?:{KINDS}|文件|措施|政策|法)"
)
_SUBJECT = re.compile(rf"(?:(?<![基成样文日版范]){_THIS}|现予(?:以)?(?:公布|发布|印发)|{MARK})")
_START = re.compile(
    rf"[自从于]?(?:(?P<day>{DATE})|(?:正式)?(?:印发|发布|公布|下发|发文|颁布)之?日)起?"
    r"(?:(?P<delay>[\d一二三四五六七八九十]{1,3})[日天]后)?(?:开始|正式)*(?:施行|实施|执行|生效|试行)(?!的)"
)
_TERM = re.compile(
    rf"(?:有效期限?(?:暂定)?为?(?:(?P<term>{TERM})(?![\d一二三四五六七八九十半])"
    rf"|(?:[自从]?(?P<first>{DATE}|[^,;]{{2}}之日)起?)?(?:截?[至到]|截止[至到]?)(?P<last>{DATE}))"
    rf"|(?:执行|施行|实施)[至到](?P<end>{DATE}))"
    r"(?![\d日]*的|.*(?:自动[延顺续]|继续有效))"
)
_BETWEEN = re.compile(r"(?:由[^,;]{2,30}解释|[,;的]|将)*")


def read_statements(document: Document, files: Iterable[FileText]) -> list[Statement]:
    """The statements in a document and in its `files`."""
    outside_titles = mask(document.title)[0]
    if (
        is_explainer(document.category, document.title)
        or _NOT_BINDING.search(outside_titles)
        or re.search("意见稿|草案", document.title)
    ):
        return []
    texts = [FileText("", "ok", document.content, tables=tuple(tables_of(document)))]
    texts += [file for file in files if not _NOT_BINDING.search(file.name)]
    sentences = [[*_sentences(file.text)] for file in texts]
    issued = _issued(document)
    own = [[*_own_dates(each, own_names(document), issued)] for each in sentences]
    dates = [found for kind in ("begins", "expires") if (found := _agreed(own, kind))]
    begins = next((each.day for each in dates if each.kind == "begins"), issued)

    others: list[Statement] = []
    for file, its_sentences, its_dates in zip(texts, sentences, own, strict=True):
        start = _latest(begins, *(each.day for each in its_dates if each.kind == "begins"))
        others += [found for each in its_sentences for found in _about_others(each, start)]
        if any(map(_LISTS.search, (document.title, file.name, file.text))):
            text = with_whole_rows(file.text, file.tables)
            for cited, heading, entry in listed_repeals(text, file.name, document.title):
                day = _date_in(fold(heading)) or start
                day = _latest(day, *(d for cell in entry.split("\t") for d in days_in(fold(cell))))
                quote = _quote(f"{heading[-MAX_QUOTE // 2 :]} … {entry}" if heading else entry)
                others.append(Statement("repeals", day, quote, cited))
    title = _Sentence(document.title, *mask(document.title))
    in_title = _TITLE_REPEALS.search(title.masked)
    if in_title and not any(_OF_A_PART.search(each.masked) for each in sentences[0]):
        day = _latest(begins, *(day for each in sentences[0] for day in days_in(each.masked)))
        others += [Statement("repeals", day, title.text, each) for each in title.cited(in_title)]
    return dates + others


class _Sentence(NamedTuple):
    text: str
    masked: str
    citations: list[Citation]
    before: Sequence[str] = ()
    """The few sentences before it, as they are written."""
    after: str = ""

    def cited(self, found: re.Match[str]) -> list[Citation]:
        first = self.masked.count(MARK, 0, found.start("cited"))
        return self.citations[first : first + found["cited"].count(MARK)]


def _sentences(text: str) -> Iterator[_Sentence]:
    """The sentences that may hold a statement."""
    if _KEYWORD.search(text):
        split = [*filter(str.strip, _SENTENCE_END.split(text))]
        for at, sentence in enumerate(split):
            if len(sentence) <= MAX_SENTENCE and _KEYWORD.search(sentence):
                masked, citations = mask(sentence)
                masked = _PRECEDENCE.sub("", _FORMER.sub(f"原{MARK}", masked))
                before, after = split[max(at - 3, 0) : at], "".join(split[at + 1 : at + 2])
                yield _Sentence(sentence, masked, citations, before, after)


def _about_others(sentence: _Sentence, begins: date | None) -> Iterator[Statement]:
    masked = sentence.masked
    repeals = [
        found
        for found in _IS_REPEALED.finditer(masked)
        if _BEFORE_CITED.search(masked, 0, found.start())
    ]
    for found in [*repeals, *_REPEALS.finditer(masked), *_REPLACES.finditer(masked)]:
        start, end = found.start("cited"), found.end()
        is_local = _LOCAL_ISSUER.search(masked, masked.rfind(";", 0, start) + 1, end)
        if is_local or not is_plain_repeal(masked + mask(sentence.after[:200])[0], start, end):
            continue
        if not (day := _date_in(masked[:end])):
            # 同时 means the start that was last spoken of, in whatever words.
            passage = [*(mask(each[-200:])[0] for each in sentence.before), masked[:start]]
            last_start = next(filter(_TAKES_EFFECT.search, reversed(passage)), "")
            if waits_for_event(last_start):
                continue
            day = _latest(begins, *days_in(last_start), *days_in(masked))
        for cited in sentence.cited(found):
            yield Statement("repeals", day, _quote(sentence.text), cited)
    for found in _EXTENDS.finditer(masked):
        day = _day_after(found["last"]) if found["last"] else None
        for cited in sentence.cited(found):
            yield Statement("extends", day, _quote(sentence.text), cited)


def _latest(*days: date | None) -> date | None:
    """Of the days on which a repeal may take effect, only the last is sure."""
    return max(filter(None, days), default=None)


def _date_in(masked: str) -> date | None:
    """The last date from which a text says that something holds."""
    days = re.findall(
        rf"(?:[自从于]({DATE})|({DATE})(?:起|[之以]?后))(?!起?[^,;{MARK}]{{0,30}}{_ISSUED})", masked
    )
    return read_date("".join(days[-1])) if days else None


def _own_dates(
    sentences: Iterable[_Sentence], names: set[str], issued: date | None
) -> Iterator[Statement]:
    """Dates whose subject is the document itself, not a contract, a price or another document."""
    begins, expiry = None, None
    for sentence in sentences:
        masked = sentence.masked
        for subject in _SUBJECT.finditer(masked):
            if subject[0] == MARK:
                cited = sentence.citations[masked.count(MARK, 0, subject.start())]
                if cited.number or not _is_own(cited.title, names):
                    continue
            at = _skip(masked, subject.end())
            if start := _START.match(masked, at):
                at = _skip(masked, start.end())
                if day := _start_day(start, issued):
                    begins = begins or day
                    yield Statement("begins", day, _quote(sentence.text))
            if term := _TERM.match(masked, at):
                expiry = expiry or (term, sentence.text)
        if begins and (term := _TERM.match(masked)):  # 本办法自……起施行。有效期5年。
            expiry = expiry or (term, sentence.text)
    if expiry:
        term, text = expiry
        last, first = term["last"] or term["end"], begins or issued
        if day := _day_after(last) if last else first and add_term(first, term["term"]):
            yield Statement("expires", day, _quote(text))


def _is_own(title: str, names: set[str]) -> bool:
    """Whether a title is the document's own, or a short form such as 《办法》."""
    return title_name(title) in names or any(name.endswith(title) for name in names)


def _skip(masked: str, at: int) -> int:
    between = _BETWEEN.match(masked, at)
    return between.end() if between else at


def _start_day(start: re.Match[str], issued: date | None) -> date | None:
    day = read_date(start["day"]) if start["day"] else issued
    with suppress(ValueError, OverflowError):
        return day and day + timedelta(read_number(start["delay"] or "0"))
    return None


def _agreed(texts: list[list[Statement]], kind: Kind) -> Statement | None:
    """The statement of the page, or else that of the attachments; none if they differ."""
    page, *files = ([each for each in text if each.kind == kind] for text in texts)
    found = page or [each for file in files for each in file]
    return found[0] if len({each.day for each in found}) == 1 else None


def _day_after(last: str) -> date | None:
    day = read_date(last, end_of_month=True)
    return day + timedelta(1) if day and day < date.max else None


def _issued(document: Document) -> date | None:
    """The day that 印发之日 means: the date under the text, or else that of its page."""
    with suppress(ValueError):
        return date.fromisoformat(document.signed_date or document.publish_date)
    return None


def _quote(text: str) -> str:
    """A sentence on one line. Of a very long one, the beginning and the end."""
    line = " ".join(re.sub(r"\s*\n\s*", "", text).split())
    half = MAX_QUOTE // 2
    return line if len(line) <= MAX_QUOTE else f"{line[:half]}…{line[-half:]}"
