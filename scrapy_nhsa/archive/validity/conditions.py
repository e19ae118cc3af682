"""Tells a repeal that waits for something, or holds only somewhere, from a plain one."""

import re

from scrapy_nhsa.archive.validity.citations import MARK
from scrapy_nhsa.archive.validity.dates import DATE

_CONDITION = re.compile(
    r"拟|建议|是否|如果|(?:^|[,;])[如若待]|不得|[尚并]未|暂不|不予|除[^;]*外|但|\?|其中|适时|另行"
    rf"|(?:^|[,;])(?:[凡在]|对于?(?!{MARK}))[^,;]*,|的,|地区,|[至到]{DATE}[^;]*届时"
)
_EVENT = re.compile(
    r"(?:^|(?<=[,;]))[^,;]+(?:后|(?<![同届])时),|[自从于][^,;自从于]{2,30}?(?:之日|后)"
)
_KNOWN_EVENT = re.compile(
    rf"(?<![基成样文日版范])本|{DATE}|^[自从于](?:正式|文件|通知)?(?:印发|发布|公布|下发|发文|颁布|[施执]行|实施)"
)
_DECIDES = re.compile("决定|现[予将对宣]")
_PLAIN_LEAD = re.compile(
    rf"(?<![基成样文日版范])本(?![省市区县地])|{DATE}|{MARK}|日起|[施试]行|^有效期|决定|负责解释$|批准$"
    r"|^(?:第.{1,6}条|\W*\w{1,3}[.、)])?(?:经|根据|依据|按照|为|因|鉴于|由于|同时$)"
)
_TAKES_BACK = re.compile(
    rf"[,;。](?:但|其中)|[,;]除|(?:,(?!其[余他它])|;其?(?:第[^,;]{{1,6}}条|附件))"
    rf"[^;。{MARK}]*?(?:继续|保留|仍|恢复|暂[缓时定停]|期限为|为期)"
)
_SPARES = re.compile(
    r"(?:[,;。](?:但|其中)|[,;]除|[,;]其(?![余他])|;(?=第|附件))"
    rf"[^;。{MARK}]*?(?:继续(?:有效|执行|适用)|保留|仍然?(?:有效|执行|适用)|除?外$)"
)
_EXCEPT = re.compile(r"除(?:第|附|其)[^;]*外,")


def spares_a_part(masked: str, start: int, end: int) -> bool:
    """Whether the repeal at `masked[start:end]` is a plain one, but for a part that it keeps."""
    before = masked[masked.rfind(";", 0, start) + 1 : end]
    is_spared = _EXCEPT.search(before) or _SPARES.match(masked, end)
    return bool(is_spared) and not is_conditional(_EXCEPT.sub("", before))


def is_plain_repeal(masked: str, start: int, end: int) -> bool:
    """Whether the repeal at `masked[start:end]` holds as it stands, given the clauses around it.

    Unless it is announced as a decision, each clause before it must give a date, a ground or a
    purpose. Any other, such as 疫情防控期间, may narrow it.
    """
    first = masked.rfind(";", 0, start) + 1
    if is_conditional(masked[first:end]) or _TAKES_BACK.match(masked, end):
        return False
    *leads, _ = masked[first:start].split(",")
    return bool(_DECIDES.search(masked, first, end)) or all(map(_PLAIN_LEAD.search, leads))


def is_conditional(masked: str) -> bool:
    """Whether a masked sentence has a condition, or waits for an event."""
    return bool(_CONDITION.search(masked)) or waits_for_event(masked)


def waits_for_event(masked: str) -> bool:
    """An event is such as 新系统上线之日: not a date, nor the start of the document itself."""
    return not all(map(_KNOWN_EVENT.search, _EVENT.findall(masked)))
