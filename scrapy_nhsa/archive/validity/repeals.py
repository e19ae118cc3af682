"""Reads the sentences by which a document repeals, amends or extends others.

A wrong repeal does more harm than a missed one. So only the set forms of official documents count,
and a sentence that sets a condition or makes a proposal does not.
"""

import re
from collections.abc import Iterator
from datetime import date

from scrapy_nhsa.archive.validity.citations import MARK, Citation, mask
from scrapy_nhsa.archive.validity.conditions import (
    is_conditional,
    is_plain_repeal,
    spares_a_part,
    waits_for_event,
)
from scrapy_nhsa.archive.validity.dates import DATE, day_after, days_in, latest, read_date
from scrapy_nhsa.archive.validity.sentences import MaskedSentence, Statement, StatementKind, quoted

# The patterns read masked sentences.
_SERIAL = r"(?:第[^,;]{1,8}条|\(?[\d一二三四五六七八九十]{1,3}[.、)])"
_TAKES_EFFECT = re.compile(
    "起[^,;]{0,8}(?:[施执试]行|实施|生效)|(?:[施执]行|实施|生效)(?:时间|日期)"
)
_A_PART = "的?(?:中|第|所?附|部分|[有相]关|关于|规定)"
_ISSUED = "(?:印发|发布|公布|制定|颁[布发行]|下发|出台|[施执试]行|实施|修订|通过|批[准转]|发出)的"
_ORGAN = r"(?!根据|依据|按照)[^\W\d被由经省市县区]{1,30}[局部委厅院室会]"
_ISSUER = rf"{_ORGAN}(?:、{_ORGAN}){{0,5}}"
_AND = rf"(?:、|,?(?:以及|[和及与]))(?:[^,;{MARK}]{{0,60}}{_ISSUED}|{DATE}|{_ISSUER})?"
_CITED = (
    rf"(?P<cited>{MARK}(?:(?:文件?)?(?:{_AND})?原?{MARK})*+)"
    r"(?:等[^\W中]{0,10}?(?:相关|有关|配套)(?:政策|规定|文件)"
    r"|等?[\d一二三四五六七八九十两]{0,3}[个件份部项]?(?:规范性|政策)?(?:文件?|规章))?"
)
_FROM = rf"[自从于][^,;{MARK}]{{2,30}}?(?:起|之日|日|后|时)"
_ADVERBS = (
    rf"(?:{_FROM},?|同时|同步|一并|即行|即日起|即|相应|予以|现予|[均都也将已现]|全文|正式|自[行动]"
    "|届时|宣[布告]){0,6}"
)
_VERB = "(?:废止|失效|作废|(?:停止|不再)(?:执行|施行|实施|适用))"
_ENDS = rf"{_VERB}(?:(?:并|并且|、){_ADVERBS}{_VERB})?(?=$|[,;。)])"
_REASON = rf"(?:已不|有效期已|因|由于)[^,;{MARK}]{{2,30}},(?:经研究,?)?(?=现|决定|予以)(?:决定)?"
_ENDING = (
    rf"(?:^|[,;:]|^{_SERIAL}|决定|并){_ADVERBS}(?:废止|宣布失效|停止执行):?"
    rf"(?:[^,;{MARK}]{{0,40}}{_ISSUED})?原?"
)
_IS_REPEALED = re.compile(rf"{_CITED},?(?:{_REASON})?{_ADVERBS}{_ENDS}")
_REPEALS = re.compile(rf"{_ENDING}{_CITED}(?=$|[,;。])")
_REPLACES = re.compile(rf"(?:取代|代替|替代)原?{_CITED},(?:后者|该文件?|原文件){_ADVERBS}{_ENDS}")
_PART_IS_REPEALED = re.compile(rf"{_CITED}{_A_PART}[^,;。]{{0,120}}?{_ENDS}")
_REPEALS_A_PART = re.compile(rf"{_ENDING}{_CITED}{_A_PART}")
_AMENDS = re.compile(
    rf"(?:^{_SERIAL}?|[,;:]|决定)现?(?:(?:删去|删除)(?={MARK}{_A_PART})"
    rf"|[将对在]?(?={MARK}[^;。]*?(?:修改为|[作做]出?(?:如下|以下)?修改|予以修改|修改如下|增加一[条款项])))"
    rf"{_CITED}(?={_A_PART}|[作做予修]|进行)"
)
_TITLE_ACTS = re.compile(
    rf"关于(?:宣布)?(?P<verb>废止|停止执行|修改){_CITED}的(?:通知|决定|公告|通告)"
)
_BEFORE_CITED = re.compile(
    rf"(?:^{_SERIAL}?|[,;:(]|{_ISSUED}|现行的?|此前的?|起|之日|同时|届时|[现定][对将]|[,;]对|^对"
    rf"|配套文件|(?:^|[,;。]|以及)(?:{_ISSUER}|{DATE}))原?$"
)
_LOCAL = "(?:省|市(?!场)|县|自治区)"
_LOCAL_ISSUER = re.compile(rf"{_LOCAL}[^,;{MARK}]{{0,30}}{_ISSUED}")
_EXTENDS = re.compile(
    rf"{_CITED}的?,?(?:有效期限?(?:延长|延续|顺延|延期)(?:[至到](?P<last>{DATE}))?|继续(?:有效|执行|实施))"
)
_LIMITS = re.compile(
    rf"(?:^{_SERIAL}?|[,;:])原?{_CITED}(?:执行|施行|实施)(?:截止?)?[至到](?P<last>{DATE})止?(?=$|[;。])"
)
_THE_REST = re.compile(r"其[余他它][^。;]*?(?:继续|仍)[^。;]*")


def about_others(sentence: MaskedSentence, begins: date | None) -> Iterator[Statement]:
    """What a sentence does to other documents, if its own document takes effect on `begins`."""
    masked, quote = sentence.masked, quoted(sentence.text)
    if not sentence.citations:
        return
    after, cited_after = mask(sentence.after[:300])
    rest = MaskedSentence("", masked + after, sentence.citations + cited_after)
    for found, kind in _acts(masked):
        start, end = found.start("cited"), found.end()
        if kind != "repeals":
            if is_conditional(masked[masked.rfind(";", 0, start) + 1 : start + 1]):
                continue
        elif spares_a_part(rest.masked, start, end):
            kind = "repeals_part"
        elif not is_plain_repeal(rest.masked, start, end):
            continue
        if not (day := date_in(masked[:end])):
            # 同时 means the start that was last spoken of, in whatever words.
            passage = [*(mask(each[-200:])[0] for each in sentence.before), masked[:start]]
            last_start = next(filter(_TAKES_EFFECT.search, reversed(passage)), "")
            if waits_for_event(last_start):
                continue
            later = days_in(masked) if kind != "amends" else ()
            day = latest(begins, *days_in(last_start), *later)
        is_local = _LOCAL_ISSUER.search(masked, masked.rfind(";", 0, start) + 1, end)
        for cited in sentence.cited(found):
            if is_local and not re.match(f".{{2,8}}{_LOCAL}", cited.title):
                continue  # A province may have its own text under a national title.
            if kind == "repeals" and _is_still_used(cited, rest, end):
                whole = (
                    quote if _THE_REST.search(masked) else quoted(sentence.text + sentence.after)
                )
                yield Statement("repeals_part", day, whole, cited)
            else:
                yield Statement(kind, day, quote, cited)
    for found in _LIMITS.finditer(masked):
        day = day_after(found["last"])
        if day and is_plain_repeal(rest.masked, found.start("cited"), found.end()):
            yield from (Statement("limits", day, quote, each) for each in sentence.cited(found))
    for found in _EXTENDS.finditer(masked):
        day = day_after(found["last"]) if found["last"] else None
        for cited in sentence.cited(found):
            yield Statement("extends", day, quote, cited)


def in_title(
    title: str, sentences: list[MaskedSentence], begins: date | None
) -> Iterator[Statement]:
    """What a title such as 关于废止《某办法》的通知 does, unless the text speaks only of a part."""
    own = MaskedSentence(title, *mask(title))
    if not (found := _TITLE_ACTS.search(own.masked)):
        return
    if found["verb"] == "修改":
        yield from (Statement("amends", begins, title, each) for each in own.cited(found))
    elif not any(re.search(MARK + _A_PART, each.masked) for each in sentences):
        day = latest(begins, *(day for each in sentences for day in days_in(each.masked)))
        yield from (Statement("repeals", day, title, each) for each in own.cited(found))


def date_in(masked: str) -> date | None:
    """The last date from which a text says that something holds."""
    days = re.findall(
        rf"(?:[自从于]({DATE})|({DATE})(?:起|[之以]?后))(?!起?[^,;{MARK}]{{0,30}}{_ISSUED})", masked
    )
    return read_date("".join(days[-1])) if days else None


def _acts(masked: str) -> Iterator[tuple[re.Match[str], StatementKind]]:
    forms: list[tuple[re.Pattern[str], StatementKind]] = [
        (_IS_REPEALED, "repeals"),
        (_REPEALS, "repeals"),
        (_REPLACES, "repeals"),
        (_PART_IS_REPEALED, "repeals_part"),
        (_REPEALS_A_PART, "repeals_part"),
        (_AMENDS, "amends"),
    ]
    for form, kind in forms:
        for found in form.finditer(masked):
            start = found.start("cited")
            is_quoted = masked.count('"', 0, start) % 2
            is_subject = start > found.start() or form is _AMENDS
            if not is_quoted and (is_subject or _BEFORE_CITED.search(masked, 0, start)):
                yield found, kind


def _is_still_used(cited: Citation, passage: MaskedSentence, after: int) -> bool:
    """Whether the repeal is followed by 其余……继续沿用 and the same document."""
    if not (rest := _THE_REST.search(passage.masked, after)):
        return False
    first = passage.masked.count(MARK, 0, rest.start())
    others = passage.citations[first : first + rest[0].count(MARK)]
    return any(
        (other.number and other.number == cited.number)
        or (other.title and cited.title.endswith(other.title))
        for other in others
    ) or (not others and bool(re.search("[原该上]", rest[0])))
