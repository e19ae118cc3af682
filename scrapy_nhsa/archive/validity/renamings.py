"""Reads the sentences that make a text the next edition of one with another title."""

import re
from collections.abc import Iterator

from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.validity.citations import TITLE, Citation, mask
from scrapy_nhsa.archive.validity.conditions import is_conditional
from scrapy_nhsa.archive.validity.origins import Enactment
from scrapy_nhsa.archive.validity.sentences import MaskedSentence, Statement, quoted

# The patterns read folded text.
_OLD = rf"(?P<old>(?P<title>{TITLE})(?:\((?:[^()]|\([^()]*\)){{1,100}}\))*)"
_NEW = rf':?(?:"(?={TITLE}[。"]))?(?P<new>{TITLE}|"[^"]{{4,200}}")'
_REVISED = "(?:的?基础上)?(?:进行|予以|作)?了?(?:全面)?修订[,后]*[并现]?"
_FIRST_CHANGE = r"(?:[作做]出?[如以]下修改:)?(?:[1一][.、]|\(一\))将?(?:法规|规章|文件)?"
_RENAMES = re.compile(
    rf"{_OLD}(?:{_REVISED}(?:形成了?|为)|(?:{_REVISED}|[已现])?[更改]名为"
    rf"|(?:的|{_FIRST_CHANGE})?(?:名称|标题)(?:修?改|变更|调整)为"
    rf"|{_FIRST_CHANGE}(?P=title)修改为){_NEW}"
)
_AMENDS_ONE = re.compile("[^〈《]*关于修改[〈《]((?:(?![〉》][和及、〈《]).)+)[〉》]的决定")


def renamings(sentence: MaskedSentence) -> Iterator[Statement]:
    """As in 将《甲办法》的名称修改为《乙办法》, or 对《甲办法》进行了修订，形成《乙办法》."""
    lead = fold("".join(sentence.before[-1:])[-300:])  # It may end with 对《甲办法》作如下修改：
    folded = lead + fold(sentence.text)
    for found in _RENAMES.finditer(folded):
        before = mask(re.split("[。;]", folded[: found.start()])[-1])[0]
        if found.end() > len(lead) and not is_conditional(before.rpartition(",")[2]):
            old = mask(found["old"])[1][0]
            yield Statement("renames", None, quoted(sentence.text), old, found["new"][1:-1])


def renamed_in(history: Enactment | None, title: str) -> Iterator[Statement]:
    """A text that 《关于修改〈甲办法〉的决定》 last amended was called 甲办法 until then."""
    if history and (found := _AMENDS_ONE.fullmatch(history.decision)):
        old = Citation(found[1], day=str(history.first))
        yield Statement("renames", None, quoted(history.quote), old, title)
