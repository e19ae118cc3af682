"""Ranks the documents that hold much of a search, but not all of its words.

The search is cut into clues: the names that the lists of synonyms know, whole Latin words and
numbers, and pairs of the other characters. A rare clue weighs more. A document scores by the clues
that it holds at all, in its title, and together in one passage; its length does not count.
"""

import json
import math
import re
import sqlite3
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.fold import fold, phrase
from scrapy_nhsa.archive.search.query import ORDINAL, Query, numerals
from scrapy_nhsa.archive.search.snippets import best_passage
from scrapy_nhsa.archive.search.synonyms import Synonyms
from scrapy_nhsa.storage.sqlite import Sqlite

MAX_MATCHES = 10
USUALLY_READ, MAX_READ = 25, 200
"""Texts that are read for their best passage; more only if they have as much as the first."""
MAX_WEIGHED = 2_000
"""Only the holders of the rarest clues are weighed, up to about so many. This bounds the time."""
REMEMBERED_CLUES = 512
"""Common clues take longest to look up, and come again. Their holders are kept until a write."""
ENOUGH_CHARACTERS = 4
"""A match holds so many of the search's characters; but half is enough, and a quarter is needed."""
LEAST_OF_BEST = 0.5
"""The share of the best match's score that another must reach."""
SECOND_CHOICE = 0.85
"""Multiplies a document's score for each of its demerits, such as being repealed."""
ANYWHERE, IN_TITLE, TOGETHER, OFTEN = 0.5, 1.0, 1.0, 0.5
"""What a clue's weight counts for, by where it stands."""
OF_A_NAME, OF_A_FILLER = 1.5, 0.3
"""Multiply the weight of a known name, and of a pair that is likely to span two words."""

_QUESTION_WORDS = re.compile(
    "请问|怎么样|怎么办|怎么|怎样|如何|为什么|是什么|有什么|什么时候|什么|有哪些|哪些|哪里|哪儿|哪个"
    r"|多久|多少钱|多少|多长时间|(\w)[不没]\1|可不可以|是否|可以|能否|应该|关于|[的了吗呢啊吧呀]"
)
_FILLER = re.compile("[被把给能会要在去想让就也都还才和跟是有不没我你他她们这那个几谁]")
_RUN = re.compile(r"[a-z]+|\d+(?:\.\d+)?|[^\W\da-z_]+")
_WANTED = """
    SELECT json_group_array(key) FROM documents
    WHERE key IN (SELECT value FROM json_each(?))
    AND id NOT IN (SELECT value FROM json_each(?)) AND {}"""
_TEXTS = "SELECT text FROM bodies WHERE id = :id UNION ALL SELECT text FROM files WHERE id = :id"


@dataclass(frozen=True, slots=True, eq=False)
class Clue:
    """A piece of a search that counts toward a partial match."""

    spellings: tuple[str, ...]
    """A piece of the search, then its other names."""
    places: range
    """The characters of the search that it stands for."""
    factor: float = 1


def find_clues(query: Query, synonyms: Synonyms) -> list[Clue]:
    """Cut a search into clues. One by number has none, as a similar number is no near match."""
    if any(name.startswith(("number:", "index:")) for name in query.names):
        return []
    text = "/".join(term.spellings[0] for term in query.terms)
    names = [(*each.span(), numerals(each[0])[1:]) for each in ORDINAL.finditer(text)]
    names += synonyms.find(text)
    clues = [Clue((text[a:b], *others), range(a, b), OF_A_NAME) for a, b, others in names]
    for start, end, _ in names:
        text = text[:start] + "/" * (end - start) + text[end:]
    text = _QUESTION_WORDS.sub(lambda word: "/" * len(word[0]), text)
    for run in _RUN.finditer(text):
        start, end = run.span()
        pairs = [(at, at + 2) for at in range(start, end - 1)]
        for first, last in [(start, end)] if run[0].isascii() and pairs else pairs:
            factor = OF_A_FILLER if _FILLER.search(text, first, last) else 1
            clues.append(Clue((text[first:last],), range(first, last), factor))
    return clues


def partial_matches(
    db: Sqlite,
    clues: list[Clue],
    where: Filter,
    without: set[str],
    demerits: Callable[[sqlite3.Row], Iterable[bool]],
) -> dict[str, dict[Clue, float]]:
    """The best matches outside `without`, best first: each id with its clues and their weights."""
    size = db.query("SELECT count(*) FROM documents")[0][0]
    keys = _holders(db, clues, size)
    weights = {clue: clue.factor * math.log(1 + size / len(keys[clue])) for clue in keys}
    length = _characters(clue for clue in clues if clue.factor >= 1) or _characters(clues)
    least = max(min(ENOUGH_CHARACTERS, length / 2), length / 4)
    scores: dict[str, float] = {}
    matches, days = {}, {}
    first = 0.0
    for most, key, found in _candidates(db, keys, weights, where, without):
        first = first or most
        if len(scores) >= (MAX_READ if most >= 0.9 * first else USUALLY_READ):
            break
        if most < LEAST_OF_BEST * max(scores.values(), default=0):
            break
        is_one_name = len(found) == 1 and found[0].factor > 1 and len(keys) <= 2
        if _characters(found) >= least or is_one_name:
            sql = "SELECT id, title, category, publish_date FROM documents WHERE key = ?"
            for row in db.query(sql, [key]):
                matches[row["id"]] = held = {clue: weights[clue] for clue in found}
                days[row["id"]] = row["publish_date"]
                scores[row["id"]] = _score(db, row, held) * SECOND_CHOICE ** sum(demerits(row))
    ids = sorted(scores, key=lambda id: (round(scores[id], 6), days[id]), reverse=True)
    good = [id for id in ids if scores[id] >= LEAST_OF_BEST * scores[ids[0]]]
    return {id: matches[id] for id in good[:MAX_MATCHES]}


def _candidates(
    db: Sqlite,
    keys: dict[Clue, Sequence[int]],
    weights: dict[Clue, float],
    where: Filter,
    without: set[str],
) -> Iterator[tuple[float, int, list[Clue]]]:
    """Each document's key and clues, after the most that it could score; highest first."""
    held = sorted(keys, key=lambda clue: len(keys[clue]))
    totals = accumulate(len(keys[clue]) for clue in held)
    rare = held[: max(sum(total <= MAX_WEIGHED for total in totals), 1)]
    condition, values = where.sql()
    of_rare = json.dumps([key for clue in rare for key in keys[clue]])
    wanted = db.query(_WANTED.format(condition), [of_rare, json.dumps([*without]), *values])
    pool = {*json.loads(wanted[0][0])}
    holders = {clue: pool.intersection(keys[clue]) for clue in held}
    most = dict.fromkeys(sorted(pool, reverse=True), 0.0)
    for clue in held:
        in_text, in_title = (ANYWHERE + TOGETHER + OFTEN) * weights[clue], IN_TITLE * weights[clue]
        for key in holders[clue]:
            most[key] += in_text
        for key in pool.intersection(_keys(db, clue.spellings, "titles")):
            most[key] += in_title
    for key in sorted(most, key=most.__getitem__, reverse=True):
        yield most[key], key, [clue for clue in held if key in holders[clue]]


def _score(db: Sqlite, row: sqlite3.Row, weights: dict[Clue, float]) -> float:
    title = fold(row["title"])
    in_title = {clue for clue in weights if any(each in title for each in clue.spellings)}
    rest = {clue.spellings: weight for clue, weight in weights.items()}
    counts: Counter[tuple[str, ...]] = Counter()
    together = sum(weights[clue] for clue in in_title)
    for (text,) in db.query(_TEXTS, {"id": row["id"]}):
        passage = best_passage(text, rest)
        counts.update(passage.counts)
        together = max(together, passage.weight)
    often = sum(
        weight * (1 if clue in in_title else (n := counts[clue.spellings]) / (n + 3))
        for clue, weight in weights.items()
    )
    return (
        ANYWHERE * sum(weights.values())
        + IN_TITLE * sum(weights[clue] for clue in in_title)
        + TOGETHER * together
        + OFTEN * often
    )


def _keys(db: Sqlite, spellings: tuple[str, ...], table: str = "words") -> Sequence[int]:
    """The keys of the documents that hold any of the spellings."""
    return _remembered_keys(db, db.state(), spellings, table)


@lru_cache(maxsize=REMEMBERED_CLUES)
def _remembered_keys(
    db: Sqlite, _state: object, spellings: tuple[str, ...], table: str
) -> Sequence[int]:
    sql = f"SELECT json_group_array(rowid) FROM {table} WHERE {table} MATCH ?"
    return array("I", json.loads(db.query(sql, [" OR ".join(map(phrase, spellings))])[0][0]))


def _holders(db: Sqlite, clues: list[Clue], size: int) -> dict[Clue, Sequence[int]]:
    """For each clue that any of the `size` documents holds, the keys of those that do."""

    def under_any_name(spellings: tuple[str, ...]) -> Sequence[int]:
        """Other names add little to a piece that most documents hold, such as 医保."""
        keys = _keys(db, spellings[:1])
        return keys if len(keys) > max(size / 2, MAX_WEIGHED) else _keys(db, spellings)

    return {clue: found for clue in clues if (found := under_any_name(clue.spellings))}


def _characters(clues: Iterable[Clue]) -> int:
    return len({place for clue in clues for place in clue.places})
