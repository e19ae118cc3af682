"""Where a query's phrases stand in the original text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise, repeat
from typing import NamedTuple

from scrapy_nhsa.archive.fold import QUOTES, fold, origin, unquoted
from scrapy_nhsa.archive.search.places import place_of
from scrapy_nhsa.documents.model import FileText

BEFORE, AFTER = 30, 60
PASSAGE = 160
"""Characters within which words count as standing together."""
MAX_OCCURRENCES = 1_000
"""Of one word in one text, that are considered for the best passage."""
_WINDOW = 250
_CONTROLS = re.compile(r"(?!\s)[\x00-\x1f\x7f-\x9f]")

Span = tuple[int, int]
Weights = Mapping[tuple[str, ...], float]
"""What each word of a search counts for. A word is all its folded spellings."""


class Passage(NamedTuple):
    """The stretch of a text whose words weigh most."""

    start: int
    """Where its weightiest word stands."""
    weight: float
    counts: dict[tuple[str, ...], int]
    """How often the whole text has each word."""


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
    line: int = 0
    """The line of the page's or file's text that has the match, from 1."""
    place: str = ""
    """Such as 第九条, `西药 第12行` or 第3页; empty if the text has no such divisions."""

    def pieces(self) -> Iterator[tuple[str, bool]]:
        """The whole text in order, each piece with whether it is a match."""
        edges = [0, *(edge for span in self.highlights for edge in span), len(self.text)]
        for number, (start, end) in enumerate(pairwise(edges)):
            if start < end:
                yield self.text[start:end], bool(number % 2)


def best_passage(text: str, weights: Weights) -> Passage:
    """The passage of `text` in which the search's words weigh most.

    For speed, the text is not folded: a word that is written unusually goes unseen.
    """
    words, worth = [*weights], [*weights.values()]
    found: list[tuple[int, int]] = []  # Each position, with its word's place in `words`.
    counts = {}
    for word, spellings in enumerate(words):
        starts = [*map(re.Match.start, islice(_pattern(spellings).finditer(text), MAX_OCCURRENCES))]
        found += zip(starts, repeat(word))
        counts[spellings] = len(starts)
    found.sort()
    within = [0] * len(words)
    first, weight, best, stretch = 0, 0.0, 0.0, slice(0)
    for last, (at, word) in enumerate(found):
        within[word] += 1
        if within[word] == 1:
            weight += worth[word]
        while at - found[first][0] > PASSAGE:
            within[gone := found[first][1]] -= 1
            if not within[gone]:
                weight -= worth[gone]
            first += 1
        if weight > best + 1e-9:
            best, stretch = weight, slice(first, last + 1)
    last_of = {word: at for at, word in found[stretch]}
    start = last_of[max(last_of, key=lambda word: (worth[word], -last_of[word]))] if found else 0
    return Passage(start, best, counts)


@lru_cache(maxsize=1024)
def _pattern(spellings: tuple[str, ...]) -> re.Pattern[str]:
    pattern = "|".join(map(re.escape, spellings))
    return re.compile(pattern, re.IGNORECASE * (pattern != pattern.upper()))


def excerpt(file: FileText, phrases: Sequence[str], after: int = 0) -> Snippet | None:
    """The surroundings of the first match from the position `after`, if there is one."""
    # Folding by windows stops at the first match, however long the text is.
    text, overlap = file.text, 2 * max(map(len, phrases))
    for start in range(after, len(text), _WINDOW):
        window = text[start : _advance(text, start + _WINDOW, overlap)]
        for first, last in _matches(window, phrases)[:1]:
            at = start + origin(window, first)
            left, right = max(at - BEFORE, 0), start + origin(window, last - 1) + 1 + AFTER
            shown = "…" * (left > 0) + text[left:right].strip() + "…" * (right < len(text))
            shown = " ".join(_CONTROLS.sub("", shown).split())
            line = text.count("\n", 0, at) + 1
            highlights = spans(shown, phrases)
            return Snippet(shown, highlights, file.name, file.ocr, line, place_of(file, line))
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
