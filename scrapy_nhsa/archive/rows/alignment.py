"""Aligns two sequences, or pairs their most alike items, in a time that grows with the length."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import TypeVar

MAX_EXACT = 10_000
"""The product of two passages' lengths up to which difflib, which is quadratic, aligns them."""
MAX_DEPTH = 8
MAX_TRIES = 100
"""With how many neighbours `best_pairs` compares an item."""

T = TypeVar("T")
Pair = tuple[int, int]


def replacements(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[slice, slice]]:
    """Each part of `old` that `new` lacks, with the part in its place. One of them may be empty."""
    a = b = 0
    for x, y in [*_matches(old, new, MAX_DEPTH), (len(old), len(new))]:
        if (a, b) != (x, y):
            yield slice(a, x), slice(b, y)
        a, b = x + 1, y + 1


def common_length(a: Sequence[str], b: Sequence[str]) -> int:
    """The length of the start that two sequences share."""
    unequal = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(unequal, min(len(a), len(b)))


def _matches(old: Sequence[str], new: Sequence[str], depth: int) -> Iterator[Pair]:
    """The positions of equal items, rising on both sides, by patience diff."""
    head = common_length(old, new)
    tail = common_length(old[head:][::-1], new[head:][::-1])
    yield from ((at, at) for at in range(head))
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(a) * len(b) <= MAX_EXACT:
        blocks = SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks()
        yield from ((head + x + n, head + y + n) for x, y, size in blocks for n in range(size))
    elif depth and (anchors := _longest_rising(_candidates(a, b))):
        i = j = 0
        for x, y in [*anchors, (len(a), len(b))]:
            if i < x and j < y:
                between = _matches(a[i:x], b[j:y], depth - 1)
                yield from ((head + i + p, head + j + q) for p, q in between)
            if x < len(a):
                yield head + x, head + y
            i, j = x + 1, y + 1
    yield from ((len(old) - back, len(new) - back) for back in range(tail, 0, -1))


def _candidates(old: Sequence[str], new: Sequence[str]) -> list[Pair]:
    """Pair the items that each side has once; if there is none, each repeat with the same one."""
    once = {item for item, count in Counter(old).items() if count == 1}
    once &= {item for item, count in Counter(new).items() if count == 1}
    places: dict[str, list[int]] = {}
    for y in reversed(range(len(new))):
        if new[y] in once or not once:
            places.setdefault(new[y], []).append(y)
    return [(x, places[item].pop()) for x, item in enumerate(old) if places.get(item)]


def _longest_rising(pairs: list[Pair]) -> list[Pair]:
    """The longest subsequence in which the second positions rise too."""
    ends: list[int] = []
    lengths = []
    for _, y in pairs:
        lengths.append(length := bisect(ends, y))
        ends[length : length + 1] = [y]
    chosen: list[Pair] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(chosen) - 1:
            chosen.append(pair)
    return chosen[::-1]


def best_pairs(
    old: Sequence[T], new: Sequence[T], likeness: Callable[[T, T], float]
) -> dict[int, int]:
    """Pair positions in `new` with positions in `old`, the most alike first.

    Two items whose likeness is 0 are never paired.
    """
    scored = []
    for b, item in enumerate(new):
        first = max(min(b * len(old) // len(new) - MAX_TRIES // 2, len(old) - MAX_TRIES), 0)
        for a, other in enumerate(old[first : first + MAX_TRIES], first):
            if score := likeness(other, item):
                scored.append((-score, abs(a - b), a, b))
    pairs: dict[int, int] = {}
    taken = set()
    for *_, a, b in sorted(scored):
        if a not in taken and b not in pairs:
            pairs[b] = a
            taken.add(a)
    return pairs
