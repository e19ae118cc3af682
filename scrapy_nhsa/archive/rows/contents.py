"""What is compared of a document: the sentences of its page and files, and their tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from scrapy_nhsa.archive.rows.headers import sections_of
from scrapy_nhsa.archive.rows.row_matching import SourcedSection
from scrapy_nhsa.archive.rows.sentence_changes import Sentence, sentences_of, unwrapped
from scrapy_nhsa.archive.rows.values import wording
from scrapy_nhsa.documents.model import FileText, Table

_UNNAMED_SHEET = re.compile(r"(?:Sheet|工作表) ?\d*")


@dataclass(slots=True)
class Contents:
    """The sentences and table sections of one document, gathered for a comparison."""

    id: str
    prose: list[list[Sentence]] = field(default_factory=list)
    """Of the page and of each file."""
    titles: dict[str, Sentence] = field(default_factory=dict)
    """The tables' titles and headers, by their wording."""
    parts: list[SourcedSection] = field(default_factory=list)

    def add_file(self, file: FileText) -> None:
        is_all_rows = file.tables and file.name.lower().endswith((".csv", ".tsv"))
        text = "" if is_all_rows else file.text
        self.add(file.name, text, file.tables, is_printed=is_printed(file))

    def add(
        self, attachment: str, text: str, tables: Sequence[Table], *, is_printed: bool = False
    ) -> None:
        """Add the page or a file. In a text that `is_printed`, lines end at the paper's edge."""
        tables = [table for table in tables if not _is_text_box(table)]
        for section in sections_of(tables):
            self.parts.append(SourcedSection(self.id, attachment, section))
            for row in section.top:
                words = "|".join(sorted(map(wording, row)))  # Columns may come in any order.
                self.titles.setdefault(words, Sentence(attachment, " | ".join(row), words))
        cells = {cell for table in tables for row in table.rows for cell in row} | {""}
        cells |= {table.name for table in tables if _UNNAMED_SHEET.fullmatch(table.name)}
        lines = [line for line in text.split("\n") if not cells.issuperset(line.split("\t"))]
        words_of_cells = {*map(wording, cells)} if lines else set()
        lines = [line for line in lines if {*map(wording, line.split("\t"))} - words_of_cells]
        self.prose.append([*sentences_of(attachment, unwrapped(lines) if is_printed else lines)])

    def sentences(self, other: "Contents") -> list[list[Sentence]]:
        """The prose, and then each title once: one format's title row is another's line of text."""
        titles, prose = dict(self.titles), []
        for part in self.prose:
            for each in part:
                if each.wording in other.titles:
                    titles.setdefault(each.wording, each)
            prose.append([each for each in part if each.wording not in titles])
        return [*prose, [titles[words] for words in sorted(titles)]]


def is_printed(file: FileText) -> bool:
    return file.ocr or file.name.lower().endswith((".pdf", ".ofd"))


def _is_text_box(table: Table) -> bool:
    """Whether a table is only a frame around prose."""
    return all(len(row) == 1 for row in table.rows) and any("。" in row[0] for row in table.rows)
