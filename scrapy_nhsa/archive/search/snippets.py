"""Where a query's phrases stand in the original text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from scrapy_nhsa.archive.fold import QUOTES, fold, origin, unquoted

BEFORE, AFTER = 30, 60
_WINDOW = 250
_CONTROLS = re.compile(r"(?!\s)[\x00-\x1f\x7f-\x9f]")

Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Snippet:
    """Plain text on one line. Escape it before it goes into a page."""

    text: str
    highlights: tuple[Span, ...]
    """Start and end of each match in `text`, counted in code points, in order and apart."""
    attachment: str = ""
    """The file that it comes from, such as `附件.zip/目录.xlsx`; empty for the page itself."""
    ocr: bool = False
    """Whether OCR read that file, in whole or in part: check figures against the original."""

    def pieces(self) -> Iterator[tuple[str, bool]]:
        """The whole text in order, each piece with whether it is a match."""
        edges = [0, *(edge for span in self.highlights for edge in span), len(self.text)]
        for number, (start, end) in enumerate(pairwise(edges)):
            if start < end:
                yield self.text[start:end], bool(number % 2)


def excerpt(text: str, phrases: Sequence[str], attachment: str = "") -> Snippet | None:
    """The surroundings of the first match, if there is one."""
    # Folding by windows stops at the first match, however long the text is.
    overlap = 2 * max(map(len, phrases))
    for start in range(0, len(text), _WINDOW):
        window = text[start : _advance(text, start + _WINDOW, overlap)]
        for first, last in _matches(window, phrases)[:1]:
            left = max(start + origin(window, first) - BEFORE, 0)
            right = start + origin(window, last - 1) + 1 + AFTER
            shown = "…" * (left > 0) + text[left:right].strip() + "…" * (right < len(text))
            shown = " ".join(_CONTROLS.sub("", shown).split())
            return Snippet(shown, spans(shown, phrases), attachment)
    return None


def _advance(text: str, start: int, count: int) -> int:
    """A position that is at least `count` folded characters after `start`, or past the end."""
    step = count
    while start + step < len(text) and len(fold(text[start : start + step])) < count:
        step *= 2
    return start + step


def spans(text: str, phrases: Sequence[str]) -> tuple[Span, ...]:
    """Where the folded phrases stand in a short text."""
    in_folded = _merged(_matches(text, phrases))  # First, since `origin` is slow.
    return tuple(_merged((origin(text, a), origin(text, b - 1) + 1) for a, b in in_folded))


def _merged(ordered: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in ordered:
        if merged and start <= merged[-1][1]:
            start, previous_end = merged.pop()
            end = max(end, previous_end)
        merged.append((start, end))
    return merged


def _matches(text: str, phrases: Sequence[str]) -> list[Span]:
    """In order, as positions in the folded text."""
    folded = fold(text)
    patterns = [re.escape(phrase) for phrase in phrases if phrase in folded]
    if len(bare := unquoted(folded)) < len(folded):
        quoted = (phrase for phrase in phrases if phrase in bare and phrase not in folded)
        patterns += [f"[{QUOTES}]*".join(map(re.escape, phrase)) for phrase in quoted]
    return sorted(match.span() for pattern in patterns for match in re.finditer(pattern, folded))
