"""Reads when a document says that it takes effect, and when its term ends."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta

from scrapy_nhsa.archive.mentions import title_name
from scrapy_nhsa.archive.validity.citations import KINDS, MARK, mask
from scrapy_nhsa.archive.validity.dates import (
    DATE,
    TERM,
    add_term,
    day_after,
    read_date,
    read_number,
)
from scrapy_nhsa.archive.validity.origins import plain_gist
from scrapy_nhsa.archive.validity.sentences import MaskedSentence, Statement, quoted

# The patterns read masked sentences.
_THIS = (
    rf"(?:本(?![次批轮年期省市区县地人])|新版)[\u4e00-\u9fff]{{0,6}}?(?:{KINDS}|文件|措施|政策|法)"
    "|(?:上述|以上)(?:政策|规定|措施|标准|(?:医疗服务|新增|项目|试行)*(?P<topic>价格|收费|项目)(?:标准|项目)?)"
)
_SUBJECT = re.compile(rf"(?:(?<![基成样文日版范]){_THIS}|现予(?:以)?(?:公布|发布|印发)|{MARK})")
_APPLIES = "(?:施行|实施|执行|生效|试行)"
_START = re.compile(
    rf"[自从于]?(?:(?P<day>{DATE})(?:[零0]时)?|(?:正式)?(?:印发|发布|公布|下发|发文|颁布|通过)之?日)起?"
    r"(?:(?P<delay>[\d一二三四五六七八九十]{1,3})[日天]后)?(?:在全[国省市区县](?:范围内)?|开始|正式|统一)*"
    rf"{_APPLIES}(?!的)"
)
_SPAN = re.compile(  # 自……至……执行, or 执行时间为……至……
    rf"(?P<lead>{_APPLIES}(?:时间|期限?|日期)为?:?)?[自从]?(?P<day>{DATE})起?"
    rf"(?:[至到-](?P<last>{DATE})止?)?(?(lead)(?=$|[,;。])|(?:期间)?{_APPLIES}(?!的))"
)
_TERM = re.compile(
    rf"(?:(?:(?:有效|试行|暂行|执行|施行|实施)期限?|暂?试行|暂行|暂定|(?<=试行))(?:暂定)?为?"
    rf"(?:(?P<term>{TERM})(?![\d一二三四五六七八九十半后])"
    rf"|(?:[自从]?(?P<first>{DATE}|[^,;]{{2}}之日)起?)?(?:截?[至到]|截止[至到]?)(?P<last>{DATE}))"
    rf"|(?:(?:暂定?)?{_APPLIES}|(?<=执行|施行|实施|试行),?)[至到](?P<end>{DATE}))"
    r"(?![\d日]*的|.*(?:自动[延顺续]|继续有效))"
)
_GOES_ON = re.compile(  # 期满后未作调整的，继续执行
    rf"(?:期满|届满|到期)(?:(?!需|申请|重新|是否|决定|不[再得予])[^;。])*?"
    rf"(?:继续(?:有效|适用|{_APPLIES})|自动[延顺续转]|转为正式)"
)
_ABOUT_ANOTHER = re.compile("贯彻|落实|学习|宣传|转发|(?:执行|实施|适用)《")
_BETWEEN = re.compile(
    r"(?:由[^,;]{2,30}解释|现印发给?你们|请[^,;]{0,8}执行|均?为[^,;]{0,12}(?:限|指导|试行)价格?|[,;的将并])*"
)


def own_dates(
    sentences: Iterable[MaskedSentence], titles: list[str], issued: date | None
) -> Iterator[Statement]:
    """Dates whose subject is the document itself, not a contract or another document.

    上述价格 stands for the document if its title is about prices.
    `titles` are the folded titles of the document and of the texts that it issues.
    """
    begins: date | None = None
    ends: list[tuple[str, str | None, MaskedSentence]] = []  # Each has a last day, or else a term.
    for sentence in sentences:
        masked = sentence.masked
        for subject in _SUBJECT.finditer(masked):
            if subject[0] == MARK:
                cited = sentence.citations[masked.count(MARK, 0, subject.start())]
                if cited.number or not any(_is_short_for(cited.title, each) for each in titles):
                    continue
            if subject["topic"] and subject["topic"] not in titles[0]:
                continue
            at = _skip(masked, subject.end())
            if start := _START.match(masked, at) or _SPAN.match(masked, at):
                at = _skip(masked, start.end())
                if day := _start_day(start, issued):
                    begins = begins or day
                    yield Statement("begins", day, quoted(sentence.text))
                if last := start.groupdict().get("last"):
                    ends.append((last, None, sentence))
            if term := _TERM.match(masked, at):
                ends.append((term["last"] or term["end"], term["term"], sentence))
        if begins and (term := _TERM.match(masked)):  # 本办法自……起施行。有效期5年。
            ends.append((term["last"] or term["end"], term["term"], sentence))
    for last, length, sentence in ends[:1]:
        if _GOES_ON.search(sentence.masked) or _GOES_ON.search(mask(sentence.after[:100])[0]):
            return
        first = begins or issued
        day = day_after(last) if last else add_term(first, length) if first and length else None
        if day:
            yield Statement("expires", day, quoted(sentence.text))


def _is_short_for(cited: str, title: str) -> bool:
    """Whether `cited` is the title or short for it, as 《办法》 and 《2024年药品目录》 are."""
    if (name := title_name(cited)) and name == title_name(title):
        return True
    if _ABOUT_ANOTHER.search(title):
        return False
    words = plain_gist(cited) or cited
    letters = iter(gist := plain_gist(title))
    return (
        gist.endswith(words[-2:])
        and all(number in title for number in re.findall(r"\d+", cited))
        and all(letter in letters for letter in re.sub(r"\d+年?版?", "", words))
    )


def _skip(masked: str, at: int) -> int:
    between = _BETWEEN.match(masked, at)
    return between.end() if between else at


def _start_day(start: re.Match[str], issued: date | None) -> date | None:
    day = read_date(start["day"]) if start["day"] else issued
    with suppress(ValueError, OverflowError):
        return day and day + timedelta(read_number(start.groupdict().get("delay") or "0"))
    return None
