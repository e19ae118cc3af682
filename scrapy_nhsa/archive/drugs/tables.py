"""Finds a drug's rows in a table of drugs, and reads their facts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import combinations
from typing import NamedTuple, Self

from scrapy_nhsa.archive.drugs import groups
from scrapy_nhsa.archive.drugs.model import Facts
from scrapy_nhsa.archive.rows import drug_names
from scrapy_nhsa.archive.rows.headers import Section
from scrapy_nhsa.archive.rows.model import Row
from scrapy_nhsa.archive.rows.values import wording
from scrapy_nhsa.archive.rows.words import explain
from scrapy_nhsa.archive.search.cells import bare
from scrapy_nhsa.core.clock import now

MARKS = ("通用名", "药品名", "药物名", "药名", "品名", "品种", "饮片名称", "剂型", "药品分类")
"""A table of drugs has one of these in a heading."""
BRAND = "商品名"

_NAME = re.compile("通用名|药[品物]?名|(?<!商)品名|品种(?![序编代])|饮片名称|注册名称")
_HEADINGS = {
    "strength": re.compile("规格|包装(?!企业)"),
    "restriction": re.compile("限定支付|支付范围|限制|备注"),
    "payment": re.compile("支付标准(?!有效期)"),
    "period": re.compile("有效期|协议期|周期|执行[时日]"),
    "price": re.compile("价格?(?:$|[(/])"),
    "maker": re.compile("企业(?![编代])|厂家|持有人"),
}
_CLASS = re.compile("([甲乙丙])类?")
_END = re.compile(
    r"(?:至|到|截止|(?<=[\d日月])[~〜—–-]+)(20\d\d)(?:年[底末]|[年./-](\d\d?)(?:[月./-](\d\d?))?)"
)
_LINE_BREAK = re.compile(r" (?=[^\x00-\x7f])|(?<=[^\x00-\x7f]) ")


class DrugQuery(NamedTuple):
    """A drug's name as typed, with its possible readings and the names that it stands for."""

    text: str
    names: list[drug_names.DrugName]
    needles: list[str]
    cores: set[str]
    """The substance, with and without its salt."""

    @classmethod
    def of(cls, text: str, *others: str) -> Self:
        names = [name for each in (text, *others) for name in drug_names.typed_names(each)]
        cores = {core for name in names for core in drug_names.cores(name.stem)}
        return cls(text, names, drug_names.needles(names), cores)


class DrugMatch(NamedTuple):
    """A row that matches a `DrugQuery`: how closely, and what it says."""

    likeness: drug_names.Likeness
    facts: Facts


@dataclass(frozen=True, slots=True, eq=False)
class DrugTable:
    """A section of a table that lists drugs, ready to be searched by name."""

    id: str
    attachment: str
    section: Section
    name_columns: list[int]
    names: list[str]
    """For each row, the `bare` text of those columns."""
    group_entries: list[str]
    """The names that stand for a whole group of drugs."""

    @classmethod
    def of(cls, id: str, attachment: str, section: Section) -> Self | None:
        """None if the section does not list drugs."""
        columns = section.columns
        named = [at for at, heading in enumerate(columns.headings) if _NAME.search(heading)]
        is_marked = any(mark in heading for heading in columns.headings for mark in MARKS)
        if not named and is_marked and columns.name is not None and not columns.is_name_guessed:
            named = [columns.name]
        if not named:
            return None
        named.sort(key=lambda at: at != columns.name)
        names = [bare("|".join(row[at] for at in named)) for row in section.rows]
        entries = [_tidy(row[named[0]]) for row in section.rows if groups.MARK in row]
        return cls(id, attachment, section, named, names, entries)

    def find(self, wanted: DrugQuery) -> Iterator[DrugMatch]:
        section = self.section
        holding = {at for each in wanted.needles for at, x in enumerate(self.names) if each in x}
        for at in sorted(holding):
            cells = section.rows[at]
            form = "" if section.columns.form is None else cells[section.columns.form]
            listed = [drug_names.listed_names(cells[each], form) for each in self.name_columns]
            # Beside 阿莫西林胶囊, a 品种 of 阿莫西林口服常释剂型 says nothing of its tablets.
            names = min(filter(None, listed), key=_vagueness, default=())
            name = cells[self.name_columns[listed.index(names)]] if names else ""
            if not (likeness := drug_names.likeness(wanted.names, names)):
                continue
            near = explain(wanted.text, likeness, name, form) if likeness.is_same else []
            row = Row.of(self.id, self.attachment, section, at, *near)
            yield DrugMatch(likeness, self._facts(row, name, form))

    def similar(self, wanted: DrugQuery) -> Iterator[str]:
        """The listed names that hold the wanted one, or that it holds."""
        typed = bare(wanted.text)
        parts = {typed[a:b] for a, b in combinations(range(len(typed) + 1), 2) if b - a > 2}
        shortest = min(wanted.cores, key=len)
        holding = (at for at, name in enumerate(self.names) if shortest in name)
        held = (at for at, name in enumerate(self.names) if name in parts)
        for at in (*held, *holding):
            yield from drug_names.several(self.section.rows[at][self.name_columns[0]])

    def generic_names(self, wanted: DrugQuery) -> Iterator[tuple[str, Row]]:
        """The names of the rows that give the wanted one as their brand."""
        section, stems = self.section, {name.stem for name in wanted.names}
        for column, heading in enumerate(section.columns.headings):
            for at, cells in enumerate(section.rows if BRAND in heading else ()):
                if not any(map(bare(cells[column]).__contains__, stems)):
                    continue
                is_shared = column in self.name_columns  # As in 阿卡波糖片(拜唐苹).
                brands = drug_names.listed_names(cells[column])
                name = _tidy(cells[self.name_columns[0]])
                if name and any(x.stem in stems and x.is_alias >= is_shared for x in brands):
                    yield name, Row.of(self.id, self.attachment, section, at)

    def _facts(self, row: Row, name: str, form: str) -> Facts:
        filled = [
            each
            for each in zip(self.section.columns.headings, row.header, row.cells, strict=True)
            if each[2]
        ]

        def fact(field: str) -> str:
            found = [
                (label, _tidy(cell))
                for words, label, cell in filled
                if _HEADINGS[field].search(words)
            ]
            if field == "restriction":  # A 备注 may be any note.
                found = [each for each in found if "备注" not in each[0] or "限" in each[1]]
            if len(found) > 1 or field == "price":  # Only its heading tells what a price is for.
                return "；".join(f"{label} {cell}" for label, cell in found)
            return found[0][1] if found else ""

        classes = (match[1] for cell in row.cells if (match := _CLASS.fullmatch(cell)))
        facts = {field: fact(field) for field in _HEADINGS}
        return Facts(
            name="、".join(drug_names.several(name)),
            drug_class=next(classes, ""),
            form=_tidy(form),
            has_ended=has_ended(facts["period"], now().date()),
            row=row,
            **facts,
        )


def _vagueness(names: tuple[drug_names.DrugName, ...]) -> int:
    return min(len(name.forms) or 100 for name in names)


def _tidy(cell: str) -> str:
    """A cell without the spaces that its line breaks left."""
    return _LINE_BREAK.sub("", cell)


def has_ended(period: str, today: date) -> bool:
    """Whether a period such as 2024年1月1日至2025年12月31日 is over. False if it names no end."""
    ends = [(int(y), int(m or 12), int(d or 31)) for y, m, d in _END.findall(wording(period))]
    return bool(ends) and max(ends) < (today.year, today.month, today.day)
