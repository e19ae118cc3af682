"""Characters of the Symbol and Wingdings fonts, which store μ as `m` and ≥ as `³`."""

from scrapy_nhsa.documents.garble import UNKNOWN

_SYMBOL = {
    **dict(enumerate(" !∀#∃%&∋()*+,−./0123456789:;<=>?", 0x20)),
    **dict(enumerate("≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_", 0x40)),
    **dict(enumerate("‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}~", 0x60)),
    **dict(enumerate("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵", 0xA0)),
    **dict(enumerate("ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓", 0xC0)),
    **dict(enumerate("◊〈®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪", 0xE0)),
    **dict(enumerate("〉∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭", 0xF1)),
}
# Of the picture fonts, only what forms and lists use: boxes, ticks, bullets, arrows and numbers.
_WINGDINGS = {
    **dict(enumerate("●❍■□□❑❒⬧⧫◆❖⬥", 0x6C)),
    **dict(enumerate("⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿", 0x80)),
    **dict(enumerate("·•▪○", 0x9E)),
    **dict(enumerate("←→↑↓↖↗↙↘←→↑↓", 0xDF)),
    **dict(enumerate("✗✓☒☑", 0xFB)),
    **{0x20: " ", 0xA7: "▪", 0xA8: "□", 0xAB: "★", 0xB2: "✧", 0xD8: "➢"},
}
_WINGDINGS_2 = {
    **dict(enumerate("✗✓☒☑☒☒", 0x4F)),
    **dict(enumerate("⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿", 0x69)),
    **{0x20: " ", 0x97: "●", 0x99: "○", 0xA2: "■", 0xA3: "□"},
}
_FONTS = {"symbol": _SYMBOL, "symbolmt": _SYMBOL, "wingdings": _WINGDINGS}
_FONTS |= {"wingdings-regular": _WINGDINGS, "wingdings2": _WINGDINGS_2}


def is_symbol_font(font: str) -> bool:
    return font.lower().replace(" ", "") in _FONTS


def in_font(text: str, font: str) -> str:
    """What `text` shows in `font`. A picture with no known character becomes U+FFFD."""
    table = _FONTS.get(font.lower().replace(" ", ""))
    if table is None:
        return text
    return "".join(
        table.get(ord(each) & 0xFF, UNKNOWN) if _is_font_code(each) else each for each in text
    )


def inserted(code: int, font: str) -> str:
    """The character that Word's Insert Symbol stored as `code`, with or without U+F000 added."""
    character = in_font(chr(code), font)
    return UNKNOWN if "\ud800" <= character <= "\uf8ff" or character < " " else character


def _is_font_code(character: str) -> bool:
    return " " <= character <= "\xff" or "\uf020" <= character <= "\uf0ff"
