"""Reads all that a document says about being in force: its dates, and what it does to others."""

import re
from collections.abc import Iterable, Iterator
from datetime import date

from scrapy_nhsa.archive.body_tables import tables_of
from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.mentions import LAPSED_LABEL
from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.archive.validity.citations import Citation
from scrapy_nhsa.archive.validity.dates import days_in, latest
from scrapy_nhsa.archive.validity.origins import (
    NOT_BINDING,
    Enactment,
    is_binding,
    issued_on,
    issued_texts,
    read_history,
)
from scrapy_nhsa.archive.validity.own_dates import own_dates
from scrapy_nhsa.archive.validity.renamings import renamed_in, renamings
from scrapy_nhsa.archive.validity.repeal_lists import listed_repeals
from scrapy_nhsa.archive.validity.repeal_rows import with_whole_rows
from scrapy_nhsa.archive.validity.repeals import about_others, date_in, in_title
from scrapy_nhsa.archive.validity.sentences import (
    MAX_QUOTE,
    Statement,
    StatementKind,
    quoted,
    sentences_of,
)
from scrapy_nhsa.documents.model import FileText

_LISTS = re.compile(r"废\s*止|失\s*效|停止执行")


def read_statements(document: Document, files: Iterable[FileText]) -> list[Statement]:
    """The statements in a document and in its `files`."""
    if not is_binding(document):
        return []
    texts = [FileText("", "ok", document.content, tables=tuple(tables_of(document)))]
    texts += [file for file in files if not NOT_BINDING.search(file.name)]
    sentences = [[*sentences_of(file.text)] for file in texts]
    history, title = read_history(document, [file.text for file in texts[1:]]), fold(document.title)
    issued = history.enacted if history else issued_on(document)
    own = [[*own_dates(each, [title, *issued_texts(title)], issued)] for each in sentences]
    start, expiry = _agreed(own, "begins"), _agreed(own, "expires")
    if history and history.begins and not (start or history.is_amended):
        start = Statement("begins", history.begins, quoted(history.quote))
    begins = start.day if start else issued

    found = [*filter(None, [expiry]), *_start_of_edition(start, history)]
    found += renamed_in(history, title)
    if LAPSED_LABEL.search(title):
        found.append(Statement("lapsed", None, document.title))
    for file, its_sentences, its_dates in zip(texts, sentences, own, strict=True):
        day = latest(begins, *(each.day for each in its_dates if each.kind == "begins"))
        found += [statement for each in its_sentences for statement in about_others(each, day)]
        found += [statement for each in its_sentences for statement in renamings(each)]
        found += _listed(file, document.title, day)
    return [*found, *in_title(document.title, sentences[0], begins)]


def _start_of_edition(start: Statement | None, history: Enactment | None) -> Iterator[Statement]:
    """An amended text keeps the sentence that gave its first edition a date, but has its own."""
    if history and history.is_amended and not (start and start.day and start.day >= history.last):
        yield Statement("begins", latest(history.begins, history.last), quoted(history.quote))
        if not (history.begins and history.begins >= history.last):
            yield Statement("begins_with", history.last, "", Citation(history.decision))
    elif start:
        yield start


def _listed(file: FileText, title: str, begins: date | None) -> Iterator[Statement]:
    if any(map(_LISTS.search, (title, file.name, file.text))):
        text = with_whole_rows(file.text, file.tables)
        for kind, cited, heading, entry in listed_repeals(text, file.name, title):
            days = (day for cell in entry.split("\t") for day in days_in(fold(cell)))
            quote = quoted(f"{heading[-MAX_QUOTE // 2 :]} … {entry}" if heading else entry)
            yield Statement(kind, latest(date_in(fold(heading)) or begins, *days), quote, cited)


def _agreed(texts: list[list[Statement]], kind: StatementKind) -> Statement | None:
    """The statement of the page, or else that of the attachments; none if they differ."""
    page, *files = ([each for each in text if each.kind == kind] for text in texts)
    found = page or [each for file in files for each in file]
    return found[0] if len({each.day for each in found}) == 1 else None
