"""Ranks the documents that hold much of a search, but not all of its words.

The search is cut into clues: pairs of Chinese characters, and whole Latin words and numbers. A rare
clue weighs more. The documents that hold the greatest weight are the candidates; their titles and
BM25 then decide the order.
"""

from __future__ import annotations

import json
import math
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from heapq import nlargest
from itertools import accumulate

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.fold import fold, phrase
from scrapy_nhsa.archive.search.query import Query
from scrapy_nhsa.archive.search.synonyms import Synonyms
from scrapy_nhsa.storage.sqlite import Sqlite

MAX_MATCHES = 10
MAX_CANDIDATES = 60
MAX_WEIGHED = 2_000
"""Only the holders of the rarest clues are weighed, up to about so many. This bounds the time."""
ENOUGH_CHARACTERS = 4
"""A match holds so many of the search's characters; but half is enough, and a quarter is needed."""
LEAST_OF_BEST = 0.5
"""The share of the best match's score that another must reach."""
SECOND_CHOICE = 0.85
"""Multiplies a document's score for each of its demerits, such as being repealed."""

_QUESTION_WORDS = re.compile(
    "请问|怎么样|怎么办|怎么|怎样|如何|为什么|是什么|有什么|什么时候|什么|有哪些|哪些|哪里|哪个"
    "|多久|多少钱|多少|多长时间|能不能|要不要|会不会|可不可以|是不是|有没有|是否|可以|能否|关于|[的了吗呢]"
)
_RUN = re.compile(r"[a-z]+|\d+(?:\.\d+)?|[^\W\da-z_]+")
_WANTED = """
    SELECT json_group_array(key) FROM documents
    WHERE key IN (SELECT value FROM json_each(?))
    AND id NOT IN (SELECT value FROM json_each(?)) AND {}"""
# The plus keeps SQLite from running the MATCH again for each key.
_CANDIDATES = """
    SELECT key, id, documents.title, category, bm25(words, 5, 20, 1, 0.5) AS bm25
    FROM words CROSS JOIN documents ON key = words.rowid
    WHERE words MATCH ? AND +words.rowid IN (SELECT value FROM json_each(?))
    ORDER BY bm25 LIMIT ?"""


@dataclass(frozen=True, slots=True, eq=False)
class Clue:
    spellings: tuple[str, ...]
    """A piece of the search, then the other names of the term that it is a part of."""
    places: range
    """The characters of the search that it stands for."""


def find_clues(query: Query, synonyms: Synonyms) -> list[Clue]:
    """None for a search by number: a similar number is no near match."""
    if any(name.startswith(("number:", "index:")) for name in query.names):
        return []
    text = "/".join(term.spellings[0] for term in query.terms)
    text = _QUESTION_WORDS.sub("/", text)
    known = list(synonyms.find(text))
    clues = []
    for run in _RUN.finditer(text):
        start, end = run.span()
        spans = (
            [(start, end)] if run[0].isascii() else [(at, at + 2) for at in range(start, end - 1)]
        )
        for first, last in spans:
            others = next((k.others for k in known if k.start <= first and last <= k.end), ())
            if last - first > 1:
                clues.append(Clue((text[first:last], *others), range(first, last)))
    return clues


def partial_matches(
    db: Sqlite,
    clues: list[Clue],
    where: Filter,
    without: set[str],
    demerits: Callable[[sqlite3.Row], Iterable[bool]],
) -> dict[str, list[Clue]]:
    """The best matches outside `without`, best first: each id with its clues, rarest first."""
    size = db.query("SELECT count(*) FROM documents")[0][0]
    keys = _holders(db, clues, size)
    held = sorted(keys, key=lambda clue: len(keys[clue]))
    if not held:
        return {}
    weights = {clue: math.log(1 + size / len(keys[clue])) for clue in held}
    totals = accumulate(len(keys[clue]) for clue in held)
    rare = held[: max(sum(total <= MAX_WEIGHED for total in totals), 1)]
    condition, values = where.sql()
    of_rare = json.dumps([key for clue in rare for key in keys[clue]])
    wanted = db.query(_WANTED.format(condition), [of_rare, json.dumps([*without]), *values])
    pool = {*json.loads(wanted[0][0])}
    holders = {clue: pool.intersection(keys[clue]) for clue in held}
    spellings = dict.fromkeys(each for clue in rare for each in clue.spellings)
    expression, heaviest = " OR ".join(map(phrase, spellings)), _heaviest(holders, weights)
    candidates = db.query(_CANDIDATES, [expression, json.dumps(heaviest), MAX_CANDIDATES])

    length = _characters(clues)
    least = max(min(ENOUGH_CHARACTERS, length / 2), length / 4)
    scores, matches = {}, {}
    for row in candidates:
        found = [clue for clue in held if row["key"] in holders[clue]]
        if _characters(found) < least:
            continue
        title = fold(row["title"])
        in_title = [clue for clue in found if any(each in title for each in clue.spellings)]
        score = sum(weights[clue] for clue in found + in_title) / sum(weights.values())
        score += row["bm25"] / candidates[0]["bm25"] / 4
        matches[row["id"]] = found
        scores[row["id"]] = score * SECOND_CHOICE ** sum(demerits(row))
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:MAX_MATCHES]
    return {id: matches[id] for id in best if scores[id] >= LEAST_OF_BEST * scores[best[0]]}


def _holders(db: Sqlite, clues: list[Clue], size: int) -> dict[Clue, list[int]]:
    """For each clue that any of the `size` documents holds, the keys of those that do."""

    @cache
    def keys(*spellings: str) -> list[int]:
        sql = "SELECT json_group_array(rowid) FROM words WHERE words MATCH ?"
        found: list[int] = json.loads(db.query(sql, [" OR ".join(map(phrase, spellings))])[0][0])
        return found

    def under_any_name(piece: str, *others: str) -> list[int]:
        """Other names add little to a piece that most documents hold, such as 医保."""
        if not others or len(keys(piece)) > max(size / 2, MAX_WEIGHED):
            return keys(piece)
        return [*{*keys(piece), *keys(*others)}]

    return {clue: found for clue in clues if (found := under_any_name(*clue.spellings))}


def _heaviest(holders: dict[Clue, set[int]], weights: dict[Clue, float]) -> list[int]:
    """The MAX_CANDIDATES keys whose clues weigh most, and all that tie with the last of them."""
    totals: defaultdict[int, float] = defaultdict(float)
    for clue, weight in weights.items():
        for key in holders[clue]:
            totals[key] += weight
    least = min(nlargest(MAX_CANDIDATES, totals.values()), default=0)
    return [key for key, total in totals.items() if total >= least]


def _characters(clues: list[Clue]) -> int:
    return len({place for clue in clues for place in clue.places})
