"""Puts the real character for a look-alike, such as 长 for the radical ⻓.

A PDF's font gives these when two codes share one shape, and copying spreads them to other files.
"""

import re
import unicodedata

# Unicode's property Equivalent_Unified_Ideograph, for the radicals that NFKC leaves alone.
_RADICALS = (
    "⺁⺂⺃⺄⺅⺆⺈⺉⺊⺌⺍⺎⺏⺐⺒⺓⺔⺕⺖⺗⺘⺙⺛⺜⺝⺞⺟⺠⺡⺢⺣⺤⺥⺦⺧⺨⺩⺫⺬⺭"
    "⺯⺰⺱⺲⺴⺶⺹⺺⺻⺼⺾⺿⻀⻁⻂⻃⻄⻅⻆⻈⻉⻋⻌⻍⻎⻏⻐⻑⻒⻓⻔⻖⻗⻘⻙⻚⻛⻜⻝⻟"
    "⻠⻢⻣⻤⻥⻦⻧⻨⻩⻪⻫⻬⻭⻮⻯⻰⻱⻲⻳"
)
_CHARACTERS = (
    "厂乛乚乙亻冂刀刂卜小小兀尣尢巳幺彑彐忄心扌攵旡日月歺母民氵氺灬爫爫丬牛犭王目示礻"
    "糹纟罓罒冗羊耂肀聿肉艹艹艹虎衤覀西见角讠贝车辶辶辶邑钅長镸长门阝雨青韦页风飞食飠"
    "饣马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙龜亀龟"
)
_FOR_RADICAL = dict(zip(_RADICALS, _CHARACTERS, strict=True)) | {"⼾": "户"}  # NFKC gives 戶.
_LOOKALIKE = re.compile("[\u2e80-\u2fdf\u3038-\u303a\uf900-\ufb06\U0002f800-\U0002fa1f]")


def without_lookalikes(text: str) -> str:
    """Replace radicals, compatibility ideographs and ligatures such as ﬁ."""
    return _LOOKALIKE.sub(_real, text)


def _real(match: re.Match[str]) -> str:
    return _FOR_RADICAL.get(match[0]) or unicodedata.normalize("NFKC", match[0])
