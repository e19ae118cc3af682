"""The names that a document goes by, and the names of others that it mentions.

A name is `link:PATH`, `number:NUMBER`, `index:索引号` or `title:GIST`. Two names that mean the same
are equal.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import urljoin, urlsplit

from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.model import Document

# All but _LINK read folded text, where every bracket is round.
_LINK = re.compile(r"\]\(<?([^\s)>]+)|<(https?://[^\s>]+)>|(https?://[!-'*-;=?-Z_-~]+)")
_SERIAL = re.compile(r"(\(\d{4}\)|令)第?0*(\d{1,6})号")
_ISSUER = re.compile(r"[\u4e00-\u9fff]+\Z")
_PROVINCES = frozenset("京津冀晋蒙辽吉黑沪苏浙皖闽赣鲁豫鄂湘粤桂琼渝川黔云滇藏陕甘青宁新省市区县州")
_QUOTED = re.compile(r"《((?:[^《》]|《[^《》]{1,100}》){2,200})》")
_ISSUES = re.compile("印发|发布|公布")
_OPENING = re.compile(r"^(?:[^《]{2,40}印发《)?(?:[^《]{0,120}?关于(?:印发|发布|公布)?《?)*")
_SIGNED = re.compile(r"([^《关]{2,60}?(?:[局部委厅院室会]|政府))《?(?:关于|印发)")
LAPSED_LABEL = re.compile(r"^\((?:已|宣[告布])?(?:废止|失效)\)|\((?:已|宣[告布])?(?:废止|失效)\)$")
"""What a site adds to the folded title of a document that has lapsed."""
_SHORT_NAMES = {
    "中华人民共和国": "",
    "医疗保障局": "医保局",
    "卫生健康委(?:员会)?": "卫健委",
    "人力资源和?社会保障": "人社",
    "药品监督管理局": "药监局",
    "市场监督管理": "市场监管",
    "发展和?改革委(?:员会)?": "发改委",
    "中医药管理局": "中医药局",
    "疾病预防控制局": "疾控局",
    "人民代表大会常务委员会": "人大常委会",
}
_INNER_MARKS = str.maketrans("〈〉<>", "《》《》")
_LONG_NAME = re.compile("|".join(f"({name})" for name in _SHORT_NAMES))
_A_LAW = re.compile(r"(?![本该办方])\w{1,2}(?<![办方做])法|\w法典")
_CLOSING = re.compile(r"的(?:通知|公告|通告|函)(?:\([^()]*号\))?$")
_EXPLAINS = "(?:政策)?(?:解读|问答|图解)|答记者问|一图读懂"
_EXPLAINER = re.compile(_EXPLAINS)
_EXPLAINER_TRIM = re.compile(rf"^(?:{_EXPLAINS})\W*|\W*的?(?:{_EXPLAINS})$")
_INDEX = re.compile(r"[0-9a-z]{4,}(?:[-/][0-9a-z]+){2,}")
_MAX_ISSUER = 24
_MIN_GIST = 4


def is_explainer(category: str, title: str) -> bool:
    """Whether a document is a 政策解读, in that column or outside it."""
    return bool(_EXPLAINER.search(f"{category} {title}"))


def short_names(folded: str) -> str:
    """The text with each organ under its usual short name, and each law without its country."""
    names = [*_SHORT_NAMES.values()]
    return _LONG_NAME.sub(lambda found: names[(found.lastindex or 1) - 1], folded)


def issuer_in(folded: str) -> str:
    """The organs with which a title begins, by their short names; empty if it names none."""
    return short_names(found[1]) if (found := _SIGNED.match(folded)) else ""


def own_names(document: Document) -> set[str]:
    title = fold(document.title)
    titles = [title]
    if is_explainer(document.category, title):
        titles = [title] if _EXPLAINER.search(title) else []  # Else it may be the policy's title.
    elif _ISSUES.search(title):  # 关于印发《A》和《B》的通知 is where A and B are found.
        titles += _QUOTED.findall(title)
    numbers = [names[0] for names in _numbers(fold(document.document_number))]
    index = index_name(fold(document.index))
    return {*_links([document.url], document.url), *numbers, *_gists(titles), index} - {""}


def title_name(folded: str) -> str:
    """The name of the document that has this title; empty if the title is too short to tell."""
    return next(_gists([folded]), "")


def number_name(folded: str) -> str:
    """The name of the document that has this number; empty if the text is not just a number."""
    serial = _SERIAL.search(folded)
    if serial and serial.end() == len(folded) and _ISSUER.match(folded, 0, serial.start()):
        return next(_numbers(folded))[0]
    return ""


def index_name(folded: str) -> str:
    """The name of the document that has this 索引号; empty if the text does not look like one."""
    return f"index:{folded}" if _INDEX.fullmatch(folded) else ""


def subjects(document: Document) -> set[str]:
    """The names in its title."""
    title = fold(document.title)
    names = _names(title)
    if is_explainer(document.category, title):
        names.update(_gists([_EXPLAINER_TRIM.sub("", title)]))
    return names


def mentions(document: Document, folded_texts: Iterable[str]) -> set[str]:
    """The names in its body and its attachments."""
    targets = ("".join(groups) for groups in _LINK.findall(document.markdown))
    return set(_links(targets, document.url)).union(*map(_names, folded_texts))


def _names(text: str) -> set[str]:
    titles = _QUOTED.findall(text)
    inner = [name for title in titles for name in _QUOTED.findall(title)]
    return set(_gists(titles + inner)).union(*_numbers(text))


def _links(targets: Iterable[str], base: str) -> Iterator[str]:
    """Without scheme and host, which vary among a site's links to itself."""
    for target in targets:
        with suppress(ValueError):
            url = urlsplit(urljoin(base, target))
            yield f"link:{url.path}?{url.query}"


def _numbers(text: str) -> Iterator[list[str]]:
    """Each number's readings, longest first: 根据医保发 does not show where the issuer begins."""
    for serial in _SERIAL.finditer(text):
        if run := _ISSUER.search(text, max(serial.start() - _MAX_ISSUER, 0), serial.start()):
            words = short_names(run[0]) or run[0]
            yield [
                f"number:{words[at:]}{serial[1]}{serial[2]}"
                for at in range(len(words))
                if at == 0 or words[at - 1] not in _PROVINCES  # 京医保发 is not 医保发.
            ]


def _gists(titles: Iterable[str]) -> Iterator[str]:
    """Without the issuer, 关于印发 and 的通知, which a citation leaves out or shortens."""
    for title in titles:
        title = short_names(LAPSED_LABEL.sub("", title[:300])).translate(_INNER_MARKS)
        gist = re.sub(r"\W+", "", _CLOSING.sub("", _OPENING.sub("", title)))
        if len(gist) >= _MIN_GIST or _A_LAW.fullmatch(gist):
            yield f"title:{gist}"
