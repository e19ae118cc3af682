"""The answer for a drug. `dataclasses.asdict` makes JSON of it."""

from dataclasses import dataclass
from typing import Literal

from scrapy_nhsa.archive.rows.model import Caveat, CellChange, Row, Source

ListKind = Literal["catalogue", "procurement", "other"]
ListingStatus = Literal["listed", "other_forms", "not_listed", "unknown"]

FACTS = ("drug_class", "form", "strength", "restriction", "payment", "period", "price", "maker")
"""The fields of `Facts` that come from the row's other cells, in the order to show them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Facts:
    """What one table row says of a drug. A fact that its table does not give is empty."""

    name: str
    drug_class: str
    """甲 or 乙."""
    form: str
    strength: str
    restriction: str
    """限定支付范围."""
    payment: str
    """医保支付标准."""
    period: str
    has_ended: bool
    """Whether the period is over. The row does not say whether it was renewed."""
    price: str
    maker: str
    row: Row


@dataclass(frozen=True, slots=True, kw_only=True)
class DrugListing:
    """What one catalogue or list says of the drug."""

    source: Source
    kind: ListKind
    status: ListingStatus
    """`not_listed` and `other_forms` are said only where there is no caveat; else `unknown`."""
    in_force: bool
    """Whether it is the edition of its catalogue that applies today. False for other lists."""
    scope: str
    """Whose catalogue it is, such as 山西省. Empty for the national one, and for other lists."""
    absent_parts: list[str]
    """The parts of the national catalogue, such as 中药饮片, that this copy has no table of."""
    rows: list[Facts]
    other_forms: list[Facts]
    """The same substance in another form or formulation, which does not cover this one."""
    caveats: list[Caveat]


@dataclass(frozen=True, slots=True)
class CatalogueEvent:
    """A step in the drug's history in a catalogue."""

    change: Literal["first", "entered", "changed", "left"]
    """`first`: the earliest edition that could be read lists it already."""
    id: str
    """Of the edition."""
    before: str | None
    """The id of the edition that it is compared with."""
    facts: list[CellChange]
    """What `changed`. Each `column` is `name`, or one of `FACTS`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Drug:
    """The result of looking up one drug."""

    name: str
    """As typed."""
    generic_names: list[str]
    """What it stands for, by a 商品名 column or by the user's synonyms."""
    brand_rows: list[Row]
    """For each of those from a table, the newest row that says so."""
    is_known: bool
    """Whether any table has the substance. If none does, the name may be a brand or a slip."""
    listings: list[DrugListing]
    """Every catalogue, and the other lists that have it; newest first."""
    history: list[CatalogueEvent]
    """Newest first."""
    similar: list[str]
    """Listed names that hold this one or that it holds, such as its compounds and parts."""
    behind: int
    """Records of the archive that are not indexed yet."""
