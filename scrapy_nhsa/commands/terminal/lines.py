"""Documents and their text as lines for the terminal."""

from rich.text import Text

from scrapy_nhsa.archive.rows import Row
from scrapy_nhsa.archive.search import Entry, SearchIndex, Snippet, Validity
from scrapy_nhsa.archive.search.snippets import Span

VALIDITIES = {
    "repealed": "Repealed",
    "expired": "Expired",
    "superseded": "Superseded",
    "unrepealed": "In force",
    "partly_repealed": "Partly repealed",
    "amended": "Amended",
}
COMING = {"repealed": "To be repealed", "expired": "To expire", "superseded": "To be superseded"}
HOWS = {
    "salt": "{}, apart from the salt",
    "form": "the form falls under {}",
    "other_name": "another name, in {}",
    "synonym": "another name, in {}",
    "class": "written as {}",
    "figure": "written as {}",
    "heading": "under the heading {}",
}


def validity_lines(index: SearchIndex, id: str, validity: Validity) -> list[Text]:
    """Say why a document is not in force, or not whole. Nothing if no such thing is known."""
    lines = []
    if validity.status != "unrepealed" or validity.by or validity.marked:
        lines.append(plain(_status(validity), "red" if validity.is_lapsed else "yellow"))
        if source := validity.by and index.store.get(validity.by):
            lines.append(plain(f"So says {source.id}, {source.document.url}", "dim"))
        if current := validity.current and index.store.get(validity.current):
            lines.append(plain(f"Current edition: {current.id}, {current.document.url}", "dim"))
        if later := validity.current or (validity.status != "expired" and validity.by):
            lines.append(plain(f"What differs: scrapy nhsa compare {id} {later}", "dim"))
    for each in () if validity.is_lapsed else validity.amendments:
        label = f"{VALIDITIES[each.kind]}{_day('since', each.since)} by {each.by}"
        lines.append(plain(f"{label}: {each.quote}", "yellow"))
    return lines


def _status(validity: Validity) -> str:
    if validity.status == "pending":
        label = f"Not in effect until {validity.since}" if validity.since else "Not yet in effect"
    elif validity.coming:
        label = COMING[validity.coming] + _day("on", validity.since)
    else:
        label = VALIDITIES[validity.status] + _day("since", validity.since)
    if validity.or_later:
        label += " or later"
    if mark := validity.marked:
        label += f" (marked by {mark.user or 'hand'} on {mark.day})"
    return f"{label}: {validity.quote}" if validity.quote else label


def _day(word: str, day: str | None) -> str:
    return f" {word} {day}" if day else ""


def heading(entry: Entry, highlights: tuple[Span, ...] = ()) -> list[Text]:
    title = marked(Snippet(entry.title, highlights), "bold")
    title.append(" (withdrawn)" * entry.withdrawn, "yellow")
    facts = (entry.id, entry.site, entry.category, entry.publish_date, entry.document_number)
    return [title, plain("  ".join(filter(None, facts)), "dim"), plain(entry.url, "dim")]


def marked(snippet: Snippet, style: str = "") -> Text:
    """A snippet with its matches in «», so that they show in a pipe or a file too."""
    line = plain(f"[{snippet.attachment}] " if snippet.attachment else "", "cyan")
    line.append("(OCR) " * snippet.ocr, "yellow")
    for piece, is_match in snippet.pieces():
        line.append(plain(f"«{piece}»", "bold red") if is_match else plain(piece, style))
    return line.append(plain(f" — {snippet.place}", "cyan")) if snippet.place else line


def plain(text: str, style: str) -> Text:
    """The text without control characters, so that a site cannot steer the terminal."""
    return Text.assemble(("".join(c if c.isprintable() else " " for c in text), style))


def place_of(row: Row) -> str:
    return f"[{row.attachment or 'the page'}] {row.sheet}".strip()


def row_line(row: Row) -> Text:
    """A row's filled cells, each after its heading, and then its place in the file."""
    cells = zip(row.header, row.cells, strict=True)
    return Text(" | ").join(
        plain(label and f"{label}: ", "dim") + plain(cell, "not dim")
        for label, cell in cells
        if cell
    ) + plain(f"  ({row.unit} {row.place})" if row.place else "", "dim")


def near_lines(row: Row) -> list[Text]:
    """How a row holds the words that it does not have as typed."""
    return [
        plain(f"  ≈ {each.word}: {HOWS[each.how].format(each.found)}", "yellow")
        for each in row.near
    ]
