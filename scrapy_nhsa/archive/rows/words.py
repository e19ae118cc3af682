"""One word of a search, and the ways in which a table's row can hold it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from scrapy_nhsa.archive.fold import fold, readings
from scrapy_nhsa.archive.rows import drug_names
from scrapy_nhsa.archive.rows.dosage_forms import FORMS, forms_in
from scrapy_nhsa.archive.rows.headers import Section
from scrapy_nhsa.archive.rows.model import How, Near
from scrapy_nhsa.archive.rows.values import plain_figures, value, wording
from scrapy_nhsa.archive.search.cells import bare
from scrapy_nhsa.archive.search.query import Term
from scrapy_nhsa.archive.search.synonyms import Synonyms

CELLS_KEPT = 20_000

_FIGURE = re.compile(r"¥?[\d,]+(?:\.\d+)?[元%]?")
_CLASS = re.compile("(?:医保)?([甲乙丙])类(?:药品?)?")


class Word:
    """One word of a row search. It caches its matches by cell, so it serves only one search."""

    def __init__(self, term: Term, synonyms: Synonyms | None) -> None:
        self._typed = typed = term.spellings[0]
        self._spellings = term.spellings
        self._synonyms = variants = synonyms.variants(typed) if synonyms else []
        self._drug = [name for each in (typed, *variants) for name in drug_names.typed_names(each)]
        self._figure = value(typed) if _FIGURE.fullmatch(typed) else ""
        self._class = found[1] if (found := _CLASS.fullmatch(typed)) else ""
        self._drug_needles = drug_names.needles(self._drug)
        self._in_cell = lru_cache(CELLS_KEPT)(self._read_cell)

        self.needles = [*term.spellings, *variants, *self._drug_needles]
        """A table that holds this word, in any way, holds one of these texts."""
        if self._figure:
            self.needles += [self._figure, plain_figures(typed).strip("¥元%").partition(".")[0]]
        self.needles += [self._class] * bool(self._class) + ["剂型"] * (typed in FORMS)

    def in_cells(self, cells: Sequence[str], section: Section | None = None) -> list[Near] | None:
        """How a row holds the word: empty if as typed, and None if not at all."""
        near = None
        for cell in cells:
            if cell and (how := self._in_cell(cell)):
                if how == "typed":
                    return []
                near = near or [Near(self._typed, how, cell)]
        return near or (self._as_drug(cells, section) if section else None)

    def in_headings(self, headings: Sequence[str]) -> list[Near] | None:
        found = (each for each in headings if each and self._in_cell(each))
        return next(([Near(self._typed, "heading", each)] for each in found), None)

    def _read_cell(self, cell: str) -> How | Literal["typed"] | None:
        texts = "\n".join(readings(fold(cell)))
        if any(each in texts for each in self._spellings):
            return "typed"
        if any(each in texts for each in self._synonyms):
            return "synonym"
        if self._class and texts == self._class:
            return "class"
        if self._figure and self._figure in map(value, _FIGURE.findall(texts)):
            return "figure"
        return None

    def _as_drug(self, cells: Sequence[str], section: Section) -> list[Near] | None:
        columns = section.columns
        name, form = ("" if at is None else cells[at] for at in (columns.name, columns.form))
        if self._typed in FORMS:
            is_covered = FORMS[self._typed] & forms_in(wording(form))
            return [Near(self._typed, "form", form)] if is_covered else None
        if not any(map(bare(name).__contains__, self._drug_needles)):
            return None
        found = drug_names.likeness(self._drug, drug_names.listed_names(name, form))
        return explain(self._typed, found, name, form) if found and found.is_same else None


def explain(word: str, likeness: drug_names.Likeness, name: str, form: str) -> list[Near]:
    """Say why a row lists a drug whose name it does not spell as typed."""
    hows = likeness.hows
    if not hows and bare(word) not in bare(name):
        hows = ("form" if form else "other_name",)
    return [Near(word, how, form if how == "form" and form else name) for how in hows]
