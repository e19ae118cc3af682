"""Finds the documents that a search matches, and puts them in order."""

from __future__ import annotations

import re
import sqlite3
from functools import partial
from typing import NamedTuple

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.fold import name_token
from scrapy_nhsa.archive.mentions import is_explainer
from scrapy_nhsa.archive.search.model import Match
from scrapy_nhsa.archive.search.partial import find_clues, partial_matches
from scrapy_nhsa.archive.search.query import Query
from scrapy_nhsa.archive.search.synonyms import Synonyms
from scrapy_nhsa.archive.search.validity import Validities
from scrapy_nhsa.storage.sqlite import Sqlite

NEWEST = "publish_date DESC, id DESC"

# CROSS JOIN makes SQLite start from the matches, whatever the filter.
_MATCHES = "FROM words CROSS JOIN documents ON key = words.rowid WHERE words MATCH ?"
_ALSO_MATCHES = "key IN (SELECT rowid FROM words WHERE words MATCH ?)"


class Found(NamedTuple):
    id: str
    match: Match
    phrases: list[str]
    """What to highlight."""
    anchors: list[str]
    """A snippet shows the surroundings of one of these."""


def parse_for(db: Sqlite, words: str) -> Query:
    """The query for these words. A comma divides them, unless a document has them as typed."""
    query, divided = Query.parse(words), Query.parse(words, divide=True)
    sql = "SELECT 1 FROM words WHERE words MATCH ? LIMIT 1"
    return query if query == divided or db.query(sql, [query.expression]) else divided


class Finder(NamedTuple):
    """Searches the documents that pass `where` and, with `in_force`, have not lapsed."""

    db: Sqlite
    validities: Validities
    where: Filter
    newest: bool
    in_force: bool

    def find(self, words: str, synonyms: Synonyms | None) -> list[Found]:
        """The exact matches. With `synonyms`, then those by other names and the partial ones."""
        query = parse_for(self.db, words)
        seen = set(self.validities.out_of_force if self.in_force else ())
        found: list[Found] = []

        def add(query: Query, match: Match) -> None:
            ids, phrases = [id for id in self._ids(query) if id not in seen], query.phrases
            found.extend(Found(id, match, phrases, phrases) for id in ids)
            seen.update(ids)

        add(query, "exact")
        if synonyms:
            if (widened := query.with_synonyms(synonyms)) != query:
                add(widened, "synonym")
            clues = find_clues(query, synonyms)
            demerits = partial(self._demerits, query)
            for id, held in partial_matches(self.db, clues, self.where, seen, demerits).items():
                phrases = [spelling for clue in held for spelling in clue.spellings]
                found.append(Found(id, "partial", phrases, [*held[0].spellings]))
        return found

    def _ids(self, query: Query) -> list[str]:
        """Best first means: the document that the search names, then matches in a title or number,
        then the rest. Within each group, `_demerits` and then BM25 decide.

        BM25 alone would sink a match in the title of a document that has a long annex.
        """
        condition, values = self.where.sql()
        if self.newest:
            sql = f"SELECT id {_MATCHES} AND {condition} ORDER BY {NEWEST}"
            return [id for (id,) in self.db.query(sql, [query.expression, *values])]
        named = " OR ".join(map(name_token, query.names or [""]))
        rows = self.db.query(
            "SELECT id, documents.title, category, publish_date,"
            f" 2 * ({_ALSO_MATCHES}) + ({_ALSO_MATCHES}) AS standing"
            f" {_MATCHES} AND {condition} ORDER BY bm25(words, 5, 20, 1, 0.5), {NEWEST}",
            [named, f"{{title number}}: ({query.expression})", query.expression, *values],
        )

        def place(row: sqlite3.Row) -> tuple[int, bool, bool, int]:
            if not row["standing"]:
                return 0, False, row["id"] in self.validities.out_of_force, 0
            is_explainer, is_out = self._demerits(query, row)
            newest_first = -int(re.sub(r"\D", "", row["publish_date"])[:8] or 0)
            return -row["standing"], is_explainer, is_out, newest_first * is_out

        return [row["id"] for row in sorted(rows, key=place)]

    def _demerits(self, query: Query, row: sqlite3.Row) -> tuple[bool, bool]:
        """Whether a document is a 政策解读, and whether it has lapsed, unless that is wanted."""
        return (
            is_explainer(row["category"], row["title"]) and not query.wants_explainer,
            row["id"] in self.validities.out_of_force and not query.names_a_year,
        )
