"""The routes that find table rows, look drugs up and compare two documents."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from scrapy_nhsa.archive.drugs import Drug, look_up, split_names
from scrapy_nhsa.archive.exports.drugs import write_drugs
from scrapy_nhsa.archive.exports.rows import write_comparison, write_rows
from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.rows import Comparer, Comparison, FoundRows, find_rows
from scrapy_nhsa.archive.rows.model import Edit
from scrapy_nhsa.web import downloads
from scrapy_nhsa.web.dashboard.model import DocumentSelection, Paging
from scrapy_nhsa.web.limits import at_once
from scrapy_nhsa.web.services import Services


class RowSelection(DocumentSelection):
    q: str = Field(description="Words that a row must all hold.")
    near: bool = Field(False, description="Also try other names for the words.")
    document: str = Field("", max_length=1000, description="The id of the only one to search.")


class RowQuery(RowSelection, Paging):
    pass


class DrugNames(BaseModel, extra="forbid"):
    q: str = Field(max_length=1500, description="Drugs' names, with commas between them.")
    site: str = Field("", max_length=1000, description="Only these sites, such as `nhsa,shanxi`.")

    @property
    def sites(self) -> tuple[str, ...]:
        return Filter.parse(sites=[self.site]).sites


class DocumentPair(BaseModel, extra="forbid"):
    old: str = Field(max_length=1000, description="A document's id, or `id@version`.")
    new: str = Field(max_length=1000, description="The later document, named in the same way.")


class ComparisonQuery(DocumentPair, Paging):
    change: Edit | None = None


def router(services: Services, excel: dict[str, Any]) -> APIRouter:
    """`excel` holds the route options of a workbook."""
    routes = APIRouter()
    comparer, heavy_work = Comparer(services.index), at_once(1)

    def rows_of(selection: RowSelection, enough: int | None = None) -> FoundRows:
        where = selection.filter(current=selection.current)
        return find_rows(
            services.index.on(selection.day),
            selection.words,
            where,
            near=selection.near,
            in_force=selection.in_force,
            document=selection.document,
            enough=enough,
        )

    @routes.get("/rows")
    def search_rows(query: Annotated[RowQuery, Query()]) -> FoundRows:
        """The table rows that hold all the words, each whole and with its header."""
        return rows_of(query, query.part.stop).page(query.part)

    @routes.get("/rows.xlsx", **excel)
    def export_rows(selection: Annotated[RowSelection, Query()]) -> Response:
        """All that `/rows` finds. It waits for the index, as a file cannot say "so far"."""
        services.index.update()
        return downloads.spreadsheet(partial(write_rows, rows_of(selection)), selection.words)

    @routes.get("/drugs", dependencies=[heavy_work])
    def look_up_drugs(names: Annotated[DrugNames, Query()]) -> list[Drug]:
        """For each name, what every catalogue and price list says of the drug, newest first."""
        return look_up(services.index, split_names(names.q), names.sites)

    @routes.get("/drugs.xlsx", **excel)
    def export_drugs(names: Annotated[DrugNames, Query()]) -> Response:
        """All that `/drugs` finds. It waits for the index."""
        services.index.update()
        drugs = look_up(services.index, split_names(names.q), names.sites)
        name = drugs[0].name if len(drugs) == 1 else "drugs"
        return downloads.spreadsheet(partial(write_drugs, drugs), name)

    @routes.get(
        "/comparison",
        dependencies=[heavy_work],
        responses={404: {"description": "No such document or version."}},
    )
    def compare_documents(query: Annotated[ComparisonQuery, Query()]) -> Comparison:
        """What was added, removed and changed. `limit` and `offset` apply to both lists."""
        return comparer.compare(query.old, query.new).page(query.part, query.change)

    @routes.get("/comparison.xlsx", **excel)
    def export_comparison(pair: Annotated[DocumentPair, Query()]) -> Response:
        """All that `/comparison` finds."""
        comparison = comparer.compare(pair.old, pair.new)
        return downloads.spreadsheet(
            partial(write_comparison, comparison), f"{pair.old}-{pair.new}"
        )

    return routes
