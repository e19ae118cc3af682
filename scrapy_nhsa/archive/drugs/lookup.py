"""Looks drugs up in every table of drugs that the archive has, one document at a time."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from scrapy_nhsa.archive.drugs import catalogues, groups
from scrapy_nhsa.archive.drugs.model import Drug, DrugListing, Facts, ListingStatus, ListKind
from scrapy_nhsa.archive.drugs.tables import BRAND, MARKS, DrugMatch, DrugQuery, DrugTable
from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.model import Record
from scrapy_nhsa.archive.rows.comparison import caveats_of
from scrapy_nhsa.archive.rows.model import Caveat, Row, Source
from scrapy_nhsa.archive.rows.search import sections_in
from scrapy_nhsa.archive.search import Entry, QueryError, SearchIndex
from scrapy_nhsa.archive.search.cells import bare

MAX_NAMES = 2_000
MAX_LENGTH = 100
MAX_SIMILAR = 20
MAX_ROWS = 200_000
FEW_NEEDLES = 40
"""Up to so many, the index picks the documents that hold one. With more, all are opened."""

_PROCUREMENT = re.compile("集采|带量|集中采购|中选")


@dataclass(slots=True)
class _Answer:
    wanted: DrugQuery
    generic_names: dict[str, Row | None]
    listings: list[DrugListing] = field(default_factory=list)
    similar: dict[str, None] = field(default_factory=dict)
    own: set[str] = field(default_factory=set)
    """The names under which it was found."""


def look_up(index: SearchIndex, names: Sequence[str], sites: Sequence[str] = ()) -> list[Drug]:
    """Answer for each generic name, name on a box or brand, in order. Raises QueryError.

    With `sites`, only their catalogues and lists answer.
    """
    _check(names)
    if sites and (unknown := {*sites} - {*(known := index.store.sites())}):
        raise QueryError(
            f"the archive has no site {min(unknown)}; it has {', '.join(known) or 'none'}"
        )
    validities = index.validities()
    answers = _with_generic_names(index, [*dict.fromkeys(names)])
    series: dict[str, list[Source]] = defaultdict(list)
    size = 0
    candidates = [*_candidates(index, answers, sites)]
    originals = (id for id in candidates if index.original(id) not in candidates)
    for record in filter(None, map(index.store.get, originals)):
        reading = _DrugDocument(index, record, Source.of(record, validities.of(record.id)))
        if reading.series is not None:
            series[reading.series].append(reading.source)
        for answer in answers:
            answer.listings += (found := [*reading.listings(answer)])
            size += sum(len(each.rows) + len(each.other_forms) for each in found)
        if size > MAX_ROWS:
            raise QueryError(f"over {MAX_ROWS:,} rows match; give fewer names")
    editions = [sorted(each, key=catalogues.edition_order) for each in series.values()]
    drugs = {each.wanted.text: _drug(each, editions, index.behind()) for each in answers}
    return [drugs[name] for name in names]


def _check(names: Sequence[str]) -> None:
    if not names:
        raise QueryError("give a drug's name, such as 二甲双胍")
    if len(names) > MAX_NAMES:
        raise QueryError(f"a list may have {MAX_NAMES:,} names; this has {len(names):,}")
    for name in names:
        if len(name) > MAX_LENGTH:
            raise QueryError(f"a drug's name may have {MAX_LENGTH} characters: {name[:30]}…")


def _with_generic_names(index: SearchIndex, names: list[str]) -> list[_Answer]:
    answers = [
        _Answer(DrugQuery.of(name), dict.fromkeys(index.synonyms.variants(fold(name))))
        for name in names
    ]
    ids = [each.id for each in _holding(index, [BRAND], answers)]
    for record in filter(None, map(index.store.get, ids)):
        files = index.file_texts(record.document)
        for attachment, section in sections_in(record.document, files):
            table = DrugTable.of(record.id, attachment, section)
            for answer in answers:
                for name, row in table.generic_names(answer.wanted) if table else ():
                    answer.generic_names.setdefault(name, row)
    for answer in answers:
        answer.wanted = DrugQuery.of(answer.wanted.text, *answer.generic_names)
    return answers


def _holding(index: SearchIndex, marks: Sequence[str], answers: list[_Answer]) -> list[Entry]:
    needles = [needle for each in answers for needle in each.wanted.needles]
    return index.with_cells([needles, marks] if 0 < len(needles) <= FEW_NEEDLES else [marks])


def _candidates(index: SearchIndex, answers: list[_Answer], sites: Sequence[str]) -> list[str]:
    """The ids of the catalogues, and of the lists that may have a drug; newest first."""
    titled = index.titled(catalogues.TITLE_WORD)
    entries = {
        *(each for each in titled if catalogues.series_of(each) is not None),
        *index.with_cells([[catalogues.CODE_HEADING]]),
        *_holding(index, MARKS, answers),
    }
    chosen = ((each.publish_date, each.id) for each in entries if not sites or each.site in sites)
    return [id for _, id in sorted(chosen, reverse=True)]


def _drug(answer: _Answer, series: list[list[Source]], behind: int) -> Drug:
    current = {*map(catalogues.in_force, series)}
    listings = [
        replace(each, in_force=each.kind == "catalogue" and each.source.id in current)
        for each in answer.listings
    ]
    by_id = {each.source.id: each for each in listings if each.kind == "catalogue"}
    events = [
        event
        for editions in series
        for event in catalogues.history([by_id[each.id] for each in editions])
    ]
    events.sort(key=lambda event: catalogues.edition_order(by_id[event.id].source))
    return Drug(
        name=answer.wanted.text,
        generic_names=[*answer.generic_names],
        brand_rows=[*filter(None, answer.generic_names.values())],
        is_known=any(each.rows or each.other_forms for each in listings),
        listings=listings,
        history=events[::-1],
        similar=[each for each in answer.similar if each not in answer.own][:MAX_SIMILAR],
        behind=behind,
    )


class _DrugDocument:
    """The tables of drugs in one document."""

    def __init__(self, index: SearchIndex, record: Record, source: Source) -> None:
        files = index.file_texts(record.document)
        self._tables: list[DrugTable] = []
        rest = []
        for attachment, section in sections_in(record.document, files):
            if table := DrugTable.of(record.id, attachment, section):
                self._tables.append(table)
                rest += [(attachment, "|".join(row)) for row in section.top]
            else:
                rest += [(attachment, "|".join(row)) for row in section.top + section.rows]
        self.source = source
        self.series = catalogues.series_of(source, self._tables)
        self._caveats = caveats_of(record.document, files)
        self._asides: list[DrugTable] = []
        self._absent: list[str] = []
        self._rest: dict[str, str] = {}
        """By file, the `bare` text of a catalogue that stands outside its tables of drugs."""
        if self.series is None:
            return
        self._asides = [each for each in self._tables if catalogues.is_aside(each, self.series)]
        self._tables = [each for each in self._tables if each not in self._asides]
        if not self._tables:
            self._caveats.append(Caveat(record.id, "", "no table of drugs was found in it"))
        elif not self.series:
            self._absent = catalogues.absent_parts(source, self._tables)
        for file in files:
            cells = {cell for table in file.tables for row in table.rows for cell in row} | {""}
            lines = (each for each in file.text.split("\n") if not cells >= {*each.split("\t")})
            rest.append((file.name, "".join(lines)))
        texts: dict[str, list[str]] = defaultdict(list)
        for attachment, text in rest:
            texts[attachment].append(text)
        self._rest = {attachment: bare("|".join(each)) for attachment, each in texts.items()}

    def listings(self, answer: _Answer) -> Iterator[DrugListing]:
        """A catalogue always has one. What it lists as not covered is another."""
        rows, others = self._find(self._tables, answer)
        if self.series is not None:
            doubts = [] if rows else [*self._doubts(answer.wanted, others)]
            other_forms = [each.facts for each in others]
            yield self._listing("catalogue", rows, other_forms, self._caveats + doubts)
            rows, others = self._find(self._asides, answer)
        if rows:
            labels = [self.source.title, rows[0].row.attachment, *rows[0].row.header]
            is_tender = self.series is None and any(map(_PROCUREMENT.search, labels))
            yield self._listing("procurement" if is_tender else "other", rows, [], self._caveats)

    def _find(
        self, tables: list[DrugTable], answer: _Answer
    ) -> tuple[list[Facts], list[DrugMatch]]:
        """The drug's rows, and those of its other forms."""
        found = [each for table in tables for each in table.find(answer.wanted)]
        same = [each for each in found if each.likeness.is_same]
        if self.series is not None and any(name.forms for name in answer.wanted.names):
            # Where a catalogue lists this very salt, its row for another is another product's.
            own = [each for each in same if "salt" not in each.likeness.hows]
            forms = {each.facts.form for each in own}
            same = [each for each in same if each in own or each.facts.form not in forms]
        answer.own |= {name for each in found for name in each.facts.name.split("、")}
        answer.similar |= {name: None for each in tables for name in each.similar(answer.wanted)}
        return [each.facts for each in same], [each for each in found if each not in same]

    def _doubts(self, wanted: DrugQuery, others: list[DrugMatch]) -> Iterator[Caveat]:
        """Why the catalogue may cover a drug that has no row."""
        id = self.source.id
        has_form = any(name.forms for name in wanted.names)
        for part in self._absent:
            if not (has_form and part == catalogues.HERBS):
                yield Caveat(id, "", f"it may be in the absent part {part}")
        for name, text in () if others else self._rest.items():
            if any(map(text.__contains__, wanted.cores)):  # It may be a row that was misread.
                yield Caveat(id, name, "it has the name outside its tables of drugs")
        for facts in (each.facts for each in others if each.likeness.lacks_variant):
            reason = f"it lists {facts.name}: add the mark that follows the name on the box"
            yield Caveat(id, facts.row.attachment, reason)
        for table in self._tables:
            for entry in table.group_entries:
                if any(groups.may_cover(entry, core) for core in wanted.cores):
                    yield Caveat(id, table.attachment, f"it may belong to the group {entry}")

    def _listing(
        self, kind: ListKind, rows: list[Facts], others: list[Facts], caveats: list[Caveat]
    ) -> DrugListing:
        absence: ListingStatus = "unknown" if caveats else "other_forms" if others else "not_listed"
        return DrugListing(
            source=self.source,
            kind=kind,
            status="listed" if rows else absence,
            in_force=False,
            scope=(self.series or "") if kind == "catalogue" else "",
            absent_parts=self._absent if kind == "catalogue" else [],
            rows=rows,
            other_forms=others,
            caveats=caveats,
        )
