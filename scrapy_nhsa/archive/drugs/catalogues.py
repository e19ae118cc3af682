"""Tells drug catalogues from other documents, and follows a drug through their editions."""

import re
from collections.abc import Iterator, Sequence

from scrapy_nhsa.archive.drugs.model import FACTS, CatalogueEvent, DrugListing, Facts
from scrapy_nhsa.archive.drugs.tables import DrugTable
from scrapy_nhsa.archive.mentions import is_explainer
from scrapy_nhsa.archive.model import DEFAULT_SPIDER, IMPORTED
from scrapy_nhsa.archive.rows.model import CellChange, Source
from scrapy_nhsa.archive.rows.values import value, wording
from scrapy_nhsa.archive.search import Entry

TITLE_WORD = "药品目录"
CODE_HEADING = "药品分类代码"
MIN_ROWS = 1_000
"""Under `CODE_HEADING`, from which a document is the catalogue whatever its title."""

_YEAR = r"\(?(?:19|20)\d\d[年版]*\)?"
_TITLE = re.compile(
    rf"(?:^(?!.*关于)|印发|发布|公布)(?:[^《》]{{0,8}}《)?([^《》]*{TITLE_WORD})(?:{_YEAR}|\([^()]*\))?》?"
    rf"(?:(?:以?及|和|、)?《[^《》]*》)*(?:{_YEAR})?(?:的(?:通知|通告|公告)|\.[a-z]+)?$"
)
_NATIONAL = re.compile(rf"{_YEAR}|国家|基本|医疗|医保|工伤|生育|保险|[和及、]|{TITLE_WORD}")
_DRAFT = re.compile("征求意见|草案")
_ASIDE = re.compile("调出|删除|移出|不得纳入|不予支付")
_COMMERCIAL = re.compile("商业|商保")

HERBS, _NEGOTIATED = "中药饮片", "协议期内谈判药品"
_NEGOTIATED_SINCE = "2019"
_PARTS = {
    "西药": re.compile(r"(?<!协议)西药|^X[A-Z]", re.MULTILINE),
    "中成药": re.compile(r"(?<!协议)中成药|^Z[A-Z]", re.MULTILINE),
    _NEGOTIATED: re.compile("协议|谈判"),
    HERBS: re.compile("饮片"),
}
"""The national catalogue's parts, each by its name or by its 药品分类代码."""


def series_of(entry: Entry, tables: Sequence[DrugTable] = ()) -> str | None:
    """What the editions of one catalogue share, such as 山西省; None if it is no catalogue."""
    title = wording(entry.title)
    if is_explainer(entry.category, entry.title) or _DRAFT.search(title):
        return None
    # On a province's site, a catalogue that does not say whose it is, is that province's.
    unnamed = "" if entry.site in (DEFAULT_SPIDER, IMPORTED) or "国家" in title else entry.site
    if found := _TITLE.search(title):
        return _NATIONAL.sub("", found[1]) or unnamed
    coded = (each.section for each in tables if CODE_HEADING in each.section.columns.headings)
    return unnamed if sum(len(each.rows) for each in coded) >= MIN_ROWS else None


def is_aside(table: DrugTable, series: str) -> bool:
    """Whether a catalogue's table lists what it does not cover, such as the drugs struck off."""
    titles = [row[0] for row in table.section.top if len(row) == 1]
    labels = [table.attachment.rpartition("/")[2], table.section.sheet, *titles]
    is_commercial = any(_COMMERCIAL.search(each) and "基本医疗" not in each for each in labels)
    return any(map(_ASIDE.search, labels)) or (is_commercial and not _COMMERCIAL.search(series))


def absent_parts(source: Source, tables: Sequence[DrugTable]) -> list[str]:
    """The parts that an edition of the national catalogue has, and these tables do not."""
    found = set[str]()
    for table in tables:
        section = table.section
        labels = [table.attachment.rpartition("/")[2], section.sheet, *section.header]
        labels += [cell for row in section.top for cell in row] + [row[0] for row in section.rows]
        text = "\n".join(labels).replace(" ", "")
        parts = {part for part, pattern in _PARTS.items() if pattern.search(text)}
        is_negotiated = any("协议" in heading for heading in section.columns.headings)
        found |= {_NEGOTIATED} if is_negotiated else parts
    if edition_order(source)[0] < _NEGOTIATED_SINCE:
        found.add(_NEGOTIATED)
    return [part for part in _PARTS if part not in found]


def edition_order(source: Source) -> tuple[str, str, str]:
    """By the year in the title, since an old edition may be posted or imported late."""
    years = re.findall(r"(?:19|20)\d\d", wording(source.title))
    return max(years, default=source.publish_date[:4]), source.publish_date, source.id


def in_force(editions: Sequence[Source]) -> str | None:
    """The id of the one that applies today, of a catalogue's editions from old to new."""
    begun = [each for each in editions if not each.withdrawn and each.validity.status != "pending"]
    return begun[-1].id if begun and not begun[-1].validity.is_lapsed else None


def history(editions: Sequence[DrugListing]) -> Iterator[CatalogueEvent]:
    """From old to new. An edition that could not be read tells nothing, and is passed over."""
    before: DrugListing | None = None
    for now in editions:
        if now.status == "unknown" or now.source.withdrawn:
            continue
        ids = now.source.id, before.source.id if before else None
        if now.rows and not (before and before.rows):
            yield CatalogueEvent("entered" if before else "first", *ids, [])
        elif before and before.rows and not now.rows:
            yield CatalogueEvent("left", *ids, [])
        elif before and (changes := [*_changes(before, now)]):
            yield CatalogueEvent("changed", *ids, changes)
        before = now


def _changes(earlier: DrugListing, later: DrugListing) -> Iterator[CellChange]:
    """Unless both editions were read whole, a row that one lacks may only be unread."""
    old, new, is_whole = earlier.rows, later.rows, not (earlier.caveats or later.caveats)

    def label(facts: Facts) -> str:
        return " ".join(filter(None, [facts.name, facts.form]))

    def key(facts: Facts) -> tuple[str, ...]:
        return tuple(value(getattr(facts, field)) for field in ("name", *FACTS))

    gone, come = (
        [x for x in a if key(x) not in {*map(key, b)}] for a, b in ((old, new), (new, old))
    )
    pairs = []
    for after in [*come]:
        alike = [each for each in gone if wording(label(each)) == wording(label(after))]
        if alike := alike or gone * (is_whole and len(gone) == len(come) == 1):
            pairs.append((alike[0], after))
            gone.remove(alike[0])
            come.remove(after)
    for before, after in pairs:
        prefix = f"{label(after)}：" * (len(new) > 1)
        for field in ("name", *FACTS):
            if value(a := getattr(before, field)) != value(b := getattr(after, field)):
                yield CellChange(field, a and prefix + a, b and prefix + b)
    if is_whole:
        yield from (CellChange("name", label(each), "") for each in gone)
        yield from (CellChange("name", "", label(each)) for each in come)
