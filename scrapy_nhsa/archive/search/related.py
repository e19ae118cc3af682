"""Which documents explain or cite which, from the names in the index."""

import sqlite3
from collections import defaultdict
from itertools import groupby
from typing import get_args

from scrapy_nhsa.archive.mentions import is_explainer
from scrapy_nhsa.archive.search.model import Related, Relation, Via
from scrapy_nhsa.archive.search.texts import days_between, repostings, text_of
from scrapy_nhsa.storage.sqlite import Sqlite

NEAR_DAYS = 31
"""A 政策解读 comes out within so many days of its policy."""

_INVERSE: dict[Relation, Relation] = {
    "same_text": "same_text",
    "explains": "explained_by",
    "explained_by": "explains",
    "cites": "cited_by",
    "cited_by": "cites",
}
_ORDER = list(_INVERSE)
_NAMED = """
    SELECT documents.*, said.name, said.role FROM names said
    JOIN names own ON own.name = said.name AND own.role = 'own' AND own.id != said.id
    JOIN documents ON documents.id = own.id
    WHERE said.id = ? AND said.role != 'own' ORDER BY said.name"""
_NAMING = """
    SELECT * FROM documents WHERE id IN (
        SELECT said.id FROM names own
        JOIN names said ON said.name = own.name AND said.role != 'own' AND said.id != own.id
        WHERE own.id = ? AND own.role = 'own')"""

Edge = tuple[sqlite3.Row, Relation, str]


def find_related(db: Sqlite, id: str) -> list[Related]:
    """Each related document once, under its closest relation; within a relation, newest first."""
    edges: defaultdict[str, list[Edge]] = defaultdict(list)
    for document in db.query("SELECT * FROM documents WHERE id = ?", [id]):
        for edge in _edges(db, document):
            edges[edge[0]["id"]].append(edge)
    for other in db.query(_NAMING, [id]):
        for target, relation, via in _edges(db, other):
            if target["id"] == id:
                edges[other["id"]].append((other, _INVERSE[relation], via))
    if text := text_of(db, id):
        for other in repostings(db, text):
            via = "number" if text["document_number"] and other["document_number"] else "title"
            edges[other["id"]].append((other, "same_text", via))
    related = [
        Related.from_row(
            found[0][0],
            relation=min((relation for _, relation, _ in found), key=_ORDER.index),
            via=tuple(via for via in get_args(Via) if any(edge[2] == via for edge in found)),
        )
        for found in edges.values()
    ]
    related.sort(key=lambda each: (each.publish_date, each.id), reverse=True)
    return sorted(related, key=lambda each: _ORDER.index(each.relation))


def _edges(db: Sqlite, document: sqlite3.Row) -> list[Edge]:
    """What a document is to each that it names."""

    def days(row: sqlite3.Row) -> int:
        return abs(days_between(document["publish_date"], row["publish_date"]))

    named: list[sqlite3.Row] = []
    for _, group in groupby(db.query(_NAMED, [document["id"]]), lambda row: row["name"]):
        rows = list(group)  # A title that comes back every year means that year's document.
        # Each province has its own text under a national title.
        rows = [row for row in rows if row["spider"] == document["spider"]] or rows
        nearest = min(map(days, rows))
        named += [row for row in rows if days(row) <= nearest + NEAR_DAYS]
    explainer = is_explainer(document["category"], document["title"])
    has_subject = any(row["role"] == "title" for row in named)

    def relation(row: sqlite3.Row) -> Relation:
        near = days(row) <= NEAR_DAYS
        if is_explainer(row["category"], row["title"]):
            return "explained_by" if near and not explainer else "cites"
        if explainer and (row["role"] == "title" or (near and not has_subject)):
            return "explains"
        return "cites"

    return [(row, relation(row), row["name"].partition(":")[0]) for row in named]
