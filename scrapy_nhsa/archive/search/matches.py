"""Finds the documents that a search matches, and puts them in order."""

import re
import sqlite3
from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import NamedTuple

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.fold import name_token
from scrapy_nhsa.archive.mentions import is_explainer
from scrapy_nhsa.archive.search.model import NEWEST, Match
from scrapy_nhsa.archive.search.partial import find_clues, partial_matches
from scrapy_nhsa.archive.search.query import Query
from scrapy_nhsa.archive.search.snippets import Weights
from scrapy_nhsa.archive.search.synonyms import Synonyms
from scrapy_nhsa.archive.search.validity import Validities
from scrapy_nhsa.storage.sqlite import Sqlite

MAX_LIFTED = 20

# CROSS JOIN makes SQLite start from the matches, whatever the filter.
_MATCHES = "FROM words CROSS JOIN documents ON key = words.rowid WHERE words MATCH ?"
_EXPLAINED = """
    SELECT own.id, category, title FROM documents JOIN names said USING (id)
    JOIN names own ON own.name = said.name AND own.role = 'own' AND own.id != said.id
    WHERE documents.id = ? AND said.role = 'title'"""
_ALSO_MATCHES = "key IN (SELECT rowid FROM words WHERE words MATCH ?)"


class DocumentMatch(NamedTuple):
    """A document that a search matches, before its `Hit` is built."""

    id: str
    match: Match
    weights: Weights
    """The words to show."""

    @property
    def phrases(self) -> list[str]:
        return [spelling for word in self.weights for spelling in word]


def parse_for(db: Sqlite, words: str) -> Query:
    """The query for these words. A comma divides them, unless a document has them as typed."""
    query, divided = Query.parse(words), Query.parse(words, divide=True)
    sql = "SELECT 1 FROM words WHERE words MATCH ? LIMIT 1"
    return query if query == divided or db.query(sql, [query.expression]) else divided


class Finder(NamedTuple):
    """Searches the documents that pass `where` and, with `in_force`, are in force."""

    db: Sqlite
    validities: Validities
    where: Filter
    newest: bool
    in_force: bool

    def find(
        self, words: str, synonyms: Synonyms | None, in_part: bool = True
    ) -> list[DocumentMatch]:
        """The exact matches. With `synonyms`, then those by other names and the partial ones."""
        query = parse_for(self.db, words)
        seen = set(self.validities.out_of_force if self.in_force else ())
        widened = query.with_synonyms(synonyms) if synonyms else query
        found: list[DocumentMatch] = []

        def add(query: Query, match: Match) -> None:
            ids = [id for id in self._ids(query) if id not in seen]
            shown = widened if len(query.terms) > 1 else query
            weights = {term.spellings: 1.0 for term in shown.terms}
            ids = ids if self.newest else self._lifted(query, ids)
            found.extend(DocumentMatch(id, match, weights) for id in ids)
            seen.update(ids)

        add(query, "exact")
        if widened != query:
            add(widened, "synonym")
        if synonyms and in_part:
            clues, demerits = find_clues(query, synonyms), partial(self._demerits, query)
            held = partial_matches(self.db, clues, self.where, seen, demerits)
            for id in self._lifted(query, held):
                found.append(
                    DocumentMatch(id, "partial", {c.spellings: w for c, w in held[id].items()})
                )
        return found

    def _lifted(self, query: Query, ranked: Iterable[str]) -> list[str]:
        """The ids, with a policy before its 政策解读, and a text before one that it ended.

        Of the first results only. Those that the search names by number or year stay in place.
        """
        ids = dict.fromkeys(ranked)
        if query.names_a_year or any(not name.startswith("title:") for name in query.names):
            return [*ids]
        lifted: dict[str, None] = {}
        for id in islice(ids, MAX_LIFTED):
            validity = self.validities.of(id)
            is_named = validity.is_lapsed and not validity.current and self._is_named(query, id)
            better = [validity.current or validity.by] * (validity.is_lapsed and not is_named)
            if not query.wants_explainer:
                rows = self.db.query(_EXPLAINED, [id])
                better += [row["id"] for row in rows if is_explainer(row["category"], row["title"])]
            lifted.update(dict.fromkeys(each for each in [*better, id] if each and each in ids))
        return [*lifted | ids]

    def _is_named(self, query: Query, id: str) -> bool:
        sql = "SELECT name FROM names WHERE id = ? AND role = 'own'"
        return any(name in query.names for (name,) in self.db.query(sql, [id]))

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
