"""Raised, lowered and struck text in plain text, so that 10⁹ never reads as 109."""

import math
import re

_RAISED = str.maketrans("0123456789+-−－＋=()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁺⁼⁽⁾")
_LOWERED = str.maketrans("0123456789+-−－＋=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₊₌₍₎")
_WIDE_DIGITS = str.maketrans("０１２３４５６７８９", "0123456789")
_LINE = re.compile(r"\S(?:.*\S)?")
_POWER = re.compile(r"[-−－]?\d{1,2}")
_LEAST_SHIFT, _FULL_SIZE_SHIFT = 3, 6  # In half points.
_LONGEST_SCRIPT = 6


def raised(text: str) -> str:
    """Write `text` as a superscript. Letters, and signs with no raised form, stay as they are."""
    return text.translate(_WIDE_DIGITS).translate(_RAISED)


def lowered(text: str) -> str:
    """Write `text` as a subscript. Letters, and signs with no lowered form, stay as they are."""
    return text.translate(_WIDE_DIGITS).translate(_LOWERED)


def may_be_power(before: str, text: str) -> bool:
    """Whether `text` would join the figure `before` it. Raised, it is a power at any size."""
    return before[-1:].isdigit() and bool(_POWER.fullmatch(text.strip()))


def struck(text: str) -> str:
    """Mark `text` as struck through. Else a struck 500 and its successor 600 would read 500600."""
    return _LINE.sub(r"~~\g<0>~~", text)


def join_struck(text: str) -> str:
    """Make one stretch of struck runs that touch."""
    return re.sub("(?<!~)~~~~(?!~)", "", text)


def bracketed(term: str) -> str:
    """Put a term of a fraction or a root in brackets, unless it is one word or number."""
    return term if term.replace(".", "").isalnum() else f"({term})"


class Baseline:
    """Follows a paragraph's runs, to find scripts that are only shifted and made smaller."""

    def __init__(self) -> None:
        self._text, self._position, self._size = "", 0.0, 0.0

    def show(self, text: str, position: float, size: float) -> str:
        """The next run's text. Both measures are in half points; a size of 0 is the default one."""
        if not text.strip():
            return text
        shift, size = position - self._position, size or math.inf
        if size < self._size and abs(shift) >= _LEAST_SHIFT and len(text) <= _LONGEST_SCRIPT:
            return raised(text) if shift > 0 else lowered(text)
        if size <= self._size and shift >= _FULL_SIZE_SHIFT and may_be_power(self._text, text):
            return raised(text)
        self._text, self._position, self._size = text, position, size
        return text
