"""A catalogue's entries for a whole group of drugs, such as 抗艾滋病用药.

Their members are named in the 凡例, or in another ministry's plan, so the table cannot say that
one is not listed. The stems of generic names tell which drugs may be members.
"""

import re

MARK = "◇"
"""Stands in such an entry's row."""

_STEMS = {
    "艾滋": re.compile("夫定|福韦|卡韦|那韦|拉韦|韦拉平|韦[伦林]|羟肌苷|曲他滨"),
    "青蒿": re.compile("蒿|芴醇|喹"),
    "感冒": re.compile("[氨愈]酚|酚[咖麻]|[伪氨]麻|[那麻愈]敏|愈[创美]|美沙|喷托|锌布|感冒"),
    "消化": re.compile("颠茄|乳杆菌|乳酸菌|消化酶|胰酶|铝"),
}


def may_cover(entry: str, name: str) -> bool:
    """Whether a drug may belong to the group. Any may belong to a group that is not known."""
    known = [stems for word, stems in _STEMS.items() if word in entry]
    return not known or any(stems.search(name) for stems in known)
