"""Says which sentences of two documents were added, removed or changed."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.cells import cell_len

from scrapy_nhsa.archive.fold import fold_characters, pairs
from scrapy_nhsa.archive.revisions import visible
from scrapy_nhsa.archive.rows.alignment import best_pairs, replacements
from scrapy_nhsa.archive.rows.model import SentenceChange
from scrapy_nhsa.archive.rows.values import plain_figures

MIN_LIKENESS = 0.5
"""The share of character pairs that a changed sentence has in common with its earlier form."""
FULL_LINE = 0.85
"""The share of a page's usual width from which a line counts as broken by the page's edge."""
MIN_PAGE_WIDTH = 24
"""In Latin letters; a Chinese character is as wide as two."""

SENTENCE = re.compile(r"[^。；！？]+[。；！？]*[”’）)]*")
_NUMERAL = "[零〇一二三四五六七八九十百]+"
_NUMBERING = re.compile(
    rf"\s*(?:第(?:{_NUMERAL}|\d+)[章节条](?=\s)|[(（](?:{_NUMERAL}|\d{{1,3}})[)）]"
    rf"|{_NUMERAL}、|(?!(?:19|20)\d\d、)\d{{1,4}}[.．、](?!\d{{1,3}}(?!\d)))"
)


class Sentence(NamedTuple):
    """A sentence to compare, and the file that it stands in."""

    attachment: str
    text: str
    wording: str
    """Without the number of its article or list item, which one insertion above it changes."""


def sentences_of(attachment: str, lines: Iterable[str]) -> Iterator[Sentence]:
    for line in lines:
        for text in SENTENCE.findall(line):
            number = _NUMBERING.match(text)
            words = visible(fold_characters(text[number.end() :] if number else text))
            if words := plain_figures(words).rstrip("。;"):
                yield Sentence(attachment, text.strip(), words)


def unwrapped(lines: list[str]) -> list[str]:
    """Rejoin the lines that the edge of a printed page broke, so that a reflow is no change."""
    widths = sorted(cell_len(line.strip()) for line in lines)
    full = max(FULL_LINE * widths[len(widths) * 9 // 10], MIN_PAGE_WIDTH) if lines else 0
    paragraphs: list[str] = []
    goes_on = False
    for line in map(str.strip, lines):
        if goes_on and not _NUMBERING.match(line):
            paragraphs[-1] += line
        else:
            paragraphs.append(line)
        goes_on = cell_len(line) >= full
    return paragraphs


def compare_sentences(old: list[list[Sentence]], new: list[list[Sentence]]) -> list[SentenceChange]:
    """Compare two documents, each given as the sentences of its page and of each of its files.

    Order counts within a file, since `比例为70%` means something else under another heading.
    """
    a = [sentence for part in old for sentence in part]
    b = [sentence for part in _in_order_of(old, new) for sentence in part]
    replaced = replacements([each.wording for each in a], [each.wording for each in b])
    return [change for gone, come in replaced for change in _changes(a[gone], b[come])]


def _in_order_of(old: list[list[Sentence]], new: list[list[Sentence]]) -> list[list[Sentence]]:
    """Put each new file in the place of the old one with which it shares the most sentences."""
    a, b = ([{each.wording for each in part} for part in side] for side in (old, new))
    places = best_pairs(a, b, lambda before, after: len(before & after))
    return [new[at] for at in sorted(range(len(new)), key=lambda at: places.get(at, at))]


def _changes(old: list[Sentence], new: list[Sentence]) -> Iterator[SentenceChange]:
    """Describe one passage that was replaced by another."""
    a, b = ([{*pairs(f" {each.wording} ")} for each in side] for side in (old, new))
    earlier = best_pairs(a, b, _likeness)
    gone = sorted({*range(len(old))} - {*earlier.values()}, reverse=True)

    def removed(before: int) -> Iterator[SentenceChange]:
        while gone and gone[-1] < before:
            sentence = old[gone.pop()]
            yield SentenceChange("removed", sentence.attachment, sentence.text, "")

    yield from removed(min(earlier.values(), default=len(old)))
    for at, after in enumerate(new):
        if at not in earlier:
            yield SentenceChange("added", after.attachment, "", after.text)
            continue
        yield from removed(earlier[at])
        if (before := old[earlier[at]]).wording != after.wording:
            yield SentenceChange("changed", after.attachment, before.text, after.text)
    yield from removed(len(old))


def _likeness(old: set[str], new: set[str]) -> float:
    share = 2 * len(old & new) / (len(old) + len(new))
    return share if share >= MIN_LIKENESS else 0
