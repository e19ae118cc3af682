"""Pairs the most alike rows, or sentences, of two documents."""

from collections.abc import Callable, Sequence
from typing import TypeVar

MAX_TRIES = 100
"""With how many neighbours an item is compared, so that the time grows only with the length."""

Item = TypeVar("Item")


def best_pairs(
    old: Sequence[Item], new: Sequence[Item], likeness: Callable[[Item, Item], float]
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
