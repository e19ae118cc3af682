"""Tells documents of one title apart: which a citation means, and which are editions or copies."""

import re
import sqlite3
from collections.abc import Iterator
from datetime import date
from itertools import groupby

from scrapy_nhsa.archive.fold import fold, pairs
from scrapy_nhsa.archive.mentions import is_explainer, issuer_in, number_name, title_name
from scrapy_nhsa.archive.model import DEFAULT_SPIDER, IMPORTED
from scrapy_nhsa.archive.validity.citations import KINDS, Citation
from scrapy_nhsa.archive.validity.origins import PUBLISHED_WITHIN_DAYS, issued_texts
from scrapy_nhsa.storage.sqlite import Sqlite

SAME_DOCUMENT_DAYS = 31
"""Documents with one title that come out within so many days are copies of one another."""
LEAST_LIKENESS = 0.3
"""How much of a cited title must be in the title of the document that has the cited number."""
LEAST_SHARED = 0.8
"""The share of their sentences that two undated postings of one text have in common."""

IndexedText = sqlite3.Row
"""A document's row of the index, with its origin and its own statement of when it begins."""

_TEXTS = """
    SELECT documents.*, origins.*, day AS begins, quote, {} FROM documents JOIN origins USING (id)
    LEFT JOIN statements ON statements.id = documents.id AND kind = 'begins' {}"""
_BY_NAME = _TEXTS.format("name, role", "JOIN names ON names.id = documents.id WHERE {}")
_LOCAL = re.compile("[^关]{0,12}?(?:省|市(?!场)|自治区|自治州|县|兵团)")
_ORGAN = re.compile(".+?(?:[局部委厅院]|政府|$)")
_NATIONAL = re.compile("国|医保|人社|财|卫|发改|民发|法|高检|中华人民|主席")
_NATIONAL_ORGAN = re.compile("国家|国务院|中共中央|中华人民|全国|最高|[^省市区县]{2,10}部")
_ANY_PLACE = re.compile("(?:中共)?[全本我各]?(?:[省市区县州]|自治[区州])")
_SHORT_PLACE = re.compile("[^第]{1,3}?(?=医保|医疗|医药|人社|政|府|卫|财)")
NATIONWIDE = frozenset({"全国"})


def text_of(db: Sqlite, id: str) -> IndexedText | None:
    return next(iter(db.query(_TEXTS.format("0", "WHERE documents.id = ?"), [id])), None)


def named(db: Sqlite, name: str) -> list[IndexedText]:
    """The documents that go by a name, but for explanations."""
    rows = db.query(_BY_NAME.format("name = ? AND role = 'own'"), [name])
    return [row for row in rows if not is_explainer(row["category"], row["title"])]


def cited_texts(
    db: Sqlite, source: IndexedText, cited: Citation, day: str | None
) -> list[IndexedText]:
    """The archived documents that a statement of `source`, in effect from `day`, surely means."""
    title, number = title_name(cited.title), number_name(cited.number)
    numbered = [each for each in named(db, number) if each["id"] != source["id"]]
    numbered = [each for each in numbered if _is_like(title, each["title"])]
    # An amended text repeats the repeals of its first edition, which knew of no later text.
    made = min(source["issued"], day or "9") if source["amended"] else source["issued"]
    titled = [
        each
        for each in named(db, title)
        # A notice that issues two texts goes by the title of each, but does not end with one.
        if title_name(fold(each["title"])) == title
        and _may_be_cited(each, cited, source)
        and days_between(each["first"], made) > SAME_DOCUMENT_DAYS
        and days_between(each["issued"], source["issued"]) > SAME_DOCUMENT_DAYS
    ]
    numbered, titled = ([x for x in xs if shares_region(x, source)] for xs in (numbered, titled))
    found = [each for each in numbered or titled if not _is_same_text(each, source, title)]
    # A title or number that comes back in a later edition means the last before this document.
    last = max(found, key=lambda each: each["issued"], default=None)
    found = [each for each in found if last and (each is last or is_copy(each, last))]
    found += [copy for each in found for copy in repostings(db, each)]
    return [*{each["id"]: each for each in found if each["id"] != source["id"]}.values()]


def repostings(db: Sqlite, text: IndexedText) -> list[IndexedText]:
    """The documents of other sites that are the same text."""
    own = "SELECT name FROM names WHERE id = ? AND role = 'own'"
    sql = _BY_NAME.format(f"role = 'own' AND name IN ({own}) AND spider != ?")
    found = {each["id"]: each for each in db.query(sql, [text["id"], text["spider"]])}
    return [each for each in found.values() if _is_reposting(text, each)]


def original_of(db: Sqlite, id: str) -> str | None:
    """The id of the first posting of a text, unless this is it. NHSA's counts as the first."""
    if not (text := text_of(db, id)):
        return None

    def order(each: IndexedText) -> tuple[bool, bool, str, int]:
        site = each["spider"]
        return site != DEFAULT_SPIDER, site == IMPORTED, each["publish_date"] or "9", each["key"]

    first = min([text, *repostings(db, text)], key=order)
    return None if first is text else str(first["id"])


def _is_reposting(one: IndexedText, other: IndexedText) -> bool:
    """Provinces word their own rules alike, so the wording counts only for a national text."""
    pair = one, other
    if len({is_explainer(each["category"], each["title"]) for each in pair}) > 1:
        return False
    if all(numbers := [fold(each["document_number"]) for each in pair]):
        is_alike = _is_like(title_name(fold(one["title"])), other["title"])
        return numbers[0] == numbers[1] and is_alike and shares_region(one, other)
    if len({title_name(fold(each["title"])) for each in pair}) > 1:
        return False
    ours, theirs = ({*each["sketch"].split()} - {"0"} for each in pair)  # 0 is no text's sum.
    is_alike = len(ours & theirs) >= max(LEAST_SHARED * min(len(ours), len(theirs)), 1)
    is_shared = any(_regions(each) == NATIONWIDE or each["spider"] == IMPORTED for each in pair)
    is_dated_apart = abs(days_between(one["issued"], other["issued"])) > PUBLISHED_WITHIN_DAYS
    return is_alike and is_shared and (ours == theirs or not is_dated_apart)


def shares_region(one: IndexedText, other: IndexedText) -> bool:
    """Whether either could repeal the other: both are national, or both are one province's."""
    if one["spider"] == other["spider"] == DEFAULT_SPIDER:
        return True
    ours, theirs = _regions(one), _regions(other)
    return ours == theirs or bool(ours & theirs)


def _regions(text: IndexedText) -> frozenset[str]:
    """What tells where a text holds: its site, its issuer's place and the first of its number.

    Every province has a 省医保局 and a 市医保发〔2025〕1号, so such names tell nothing.
    """
    issuer, site, number = text["issuer"], text["spider"], fold(text["document_number"])
    is_national = _NATIONAL.match(number)
    short = None if is_national else _SHORT_PLACE.match(number)
    places = {_place(issuer), _place(fold(text["title"])), short[0] if short else ""} - {""}
    if _NATIONAL_ORGAN.match(issuer) and not short:
        return NATIONWIDE
    if (is_national and not _place(fold(text["title"]))) or (site == DEFAULT_SPIDER and not places):
        return NATIONWIDE
    named = {place for place in places if not _ANY_PLACE.fullmatch(place)}
    return frozenset(named | ({site} - {IMPORTED}))


def chains(db: Sqlite) -> Iterator[list[list[IndexedText]]]:
    """Each series of editions, oldest first. An edition is the list of its postings."""
    repeated = "SELECT name FROM names WHERE role IN ('series', 'rules') GROUP BY name"
    rows = db.query(
        _BY_NAME.format(f"name IN ({repeated} HAVING count(*) > 1) ORDER BY name, issued, key")
    )
    for _, series in groupby(rows, lambda row: row["name"]):
        texts = [text for text in series if text["issued"]]
        if not any(text["amended"] or text["role"] == "rules" for text in texts):
            continue
        found: list[list[list[IndexedText]]] = []
        for text in sorted(texts, key=lambda text: year_of(text) or text["issued"][:4]):
            chain = next((each for each in found if _is_same_issuer(each[-1][0], text)), [])
            if copies := next((each for each in chain if is_copy(each[0], text)), None):
                copies.append(text)
            elif chain and _succeeds(text, chain[-1][0]):
                chain.append([text])
            else:
                found.insert(0, [[text]])
        yield from (chain for chain in found if len(chain) > 1)


def is_copy(one: IndexedText, other: IndexedText) -> bool:
    """Whether two documents of one title are postings of the same edition."""
    is_near = abs(days_between(one["issued"], other["issued"])) <= SAME_DOCUMENT_DAYS
    if one["edition"] and other["edition"]:
        digits = (re.sub("[()年度版]", "", each["edition"]) for each in (one, other))
        if len({*digits}) > 1:
            return False
    if one["amended"] or other["amended"]:
        return one["amended"] == other["amended"] and (is_near or one["quote"] == other["quote"])
    if one["document_number"] and other["document_number"]:
        return fold(one["document_number"]) == fold(other["document_number"])
    if is_near or (one["begins"] and one["begins"] == other["begins"]):
        return True
    if one["begins"] and other["begins"] and one["quote"] != other["quote"]:
        return False
    ours, theirs = ({*each["sketch"].split()} for each in (one, other))
    return len(ours & theirs) >= LEAST_SHARED * min(len(ours), len(theirs))


def year_of(text: IndexedText) -> str:
    """The year by which its title names the edition, if any."""
    return "".join(re.findall(r"\d{4}", text["edition"])[:1])


def days_between(first: str, last: str) -> int:
    try:
        return (date.fromisoformat(last) - date.fromisoformat(first)).days
    except ValueError:  # One of them has no date.
        return 0


def _succeeds(text: IndexedText, former: IndexedText) -> bool:
    if text["withdrawn"]:
        return False
    if text["role"] == "rules":
        return True
    return text["amended"] and days_between(text["first"], former["issued"]) >= -SAME_DOCUMENT_DAYS


def _is_same_text(text: IndexedText, source: IndexedText, cited_name: str) -> bool:
    """Whether `text` is `source` posted again, or an earlier edition that it amends."""
    if title_name(fold(source["title"])) != (cited_name or title_name(fold(text["title"]))):
        return False
    is_own_past = source["amended"] and days_between(source["first"], text["issued"]) >= 0
    return is_own_past or is_copy(text, source)


def _is_same_issuer(one: IndexedText, other: IndexedText) -> bool:
    if not shares_region(one, other):
        return False
    if one["issuer"] and other["issuer"]:
        return _overlap(one["issuer"], other["issuer"])
    if one["document_number"] and other["document_number"]:
        numbers = one["document_number"], other["document_number"]
        if not all(map(_NATIONAL.match, numbers)):
            return bool(numbers[0][0] == numbers[1][0])
    places = {_place(fold(each["title"])) or _place(each["issuer"]) for each in (one, other)}
    return len(places) == 1 and (one["spider"] == other["spider"] or places != {""})


def _overlap(issuers: str, others: str) -> bool:
    """Whether the first organ of either is among the other's."""
    pair = (issuers, others), (others, issuers)
    return any(_ORGAN.findall(ours)[0] in theirs for ours, theirs in pair)


def _may_be_cited(text: IndexedText, cited: Citation, source: IndexedText) -> bool:
    """Whether all else that a citation says fits a document that has its title."""
    issuer, place = issuer_in(cited.title), _place(cited.title)
    if issuer and text["issuer"] and not _overlap(issuer, text["issuer"]):
        return False
    is_ours = _is_same_issuer(text, source)
    if place != _place(fold(text["title"])) and not (is_ours and _place(source["issuer"])):
        return False
    if cited.day and not (
        days_between(cited.day, text["first"]) <= PUBLISHED_WITHIN_DAYS
        and days_between(text["issued"], cited.day) <= 366
    ):
        return False
    if not number_name(cited.number):
        return True
    year = re.search(r"\((\d{4})\)", cited.number)
    first, last = (int(text[name][:4] or 0) for name in ("first", "issued"))
    is_fitting = (
        place
        or _NATIONAL.match(cited.number)
        or source["document_number"][:1] == cited.number[0]
        or (cited.day and abs(days_between(cited.day, text["first"])) <= 7)
    )
    in_its_years = not year or first - 1 <= int(year[1]) <= last + (text["first"][5:] > "10")
    return not text["document_number"] and in_its_years and bool(is_fitting)


def _is_like(cited_name: str, title: str) -> bool:
    """Guards against a misprinted number, and an annex that is cited by its notice's number."""
    gist, folded = cited_name.partition(":")[2], re.sub(r"\W+", "", fold(title))
    texts = [*map(title_name, issued_texts(fold(title)))]
    if len(texts) > 1 and cited_name in texts and cited_name != title_name(fold(title)):
        return False
    if (kinds := re.findall(KINDS, gist)) and kinds[-1] not in folded:
        return False
    cited = pairs(gist)
    return sum(pair in folded for pair in cited) >= LEAST_LIKENESS * len(cited)


def _place(title: str) -> str:
    """The province, city or county with which a title begins, if any."""
    found = _LOCAL.match(title)
    return found[0] if found and not re.search("国家|国务院|最高|全国|共和国", found[0]) else ""
