"""A folder of Markdown: one file a document, by column, with its facts as YAML front matter."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from markdown_it import MarkdownIt

from scrapy_nhsa.archive.exports.findings import Exported
from scrapy_nhsa.archive.exports.plain import as_item, one_line
from scrapy_nhsa.archive.exports.values import is_web_address, printable
from scrapy_nhsa.archive.model import DEFAULT_SPIDER, EMBEDDED, Document, File, Record
from scrapy_nhsa.archive.pages import load_intact
from scrapy_nhsa.documents.html.markdown import escape, fenced, text_to_markdown
from scrapy_nhsa.storage.atomic import atomic_write
from scrapy_nhsa.storage.filenames import safe_name
from scrapy_nhsa.storage.files import FileStore

_BODY = ("content", "markdown", "tables", "attachments", "images", "page")
_RENDERER = MarkdownIt("commonmark").enable("table")


def write_markdown(records: Iterable[Record], folder: Path, files: FileStore | None = None) -> None:
    """Write each document's file, in place of the one that it had under another title or column.

    Embedded files, which no site serves, are copied from `files` to where its links lead.
    """
    folder.mkdir(parents=True, exist_ok=True)
    earlier: dict[str, list[Path]] = {}
    for first_fact, path in _exported(folder):
        earlier.setdefault(first_fact, []).append(path)
    for record in records:
        document = record.document
        site = f"{record.site} " * (record.site != DEFAULT_SPIDER)
        column = folder / safe_name(site + (document.category or str(document.column_id)))
        label = safe_name(f"{document.publish_date} {document.title}")
        path = column / f"{label} {safe_name(record.id)}.md"
        column.mkdir(exist_ok=True)
        with atomic_write(path) as stream:
            stream.write(printable(_page(record)).encode())
        if files:
            _copy_embedded(document, files, column / EMBEDDED)
        for old in earlier.get(f"id: {one_line(record.id)}", ()):
            # A user's copy has another ending, and some disks ignore a name's case.
            if old.name.endswith(f" {safe_name(record.id)}.md") and not old.samefile(path):
                old.unlink()


def _copy_embedded(document: Document, files: FileStore, folder: Path) -> None:
    for file in document.files:
        place, _, name = file["url"].partition("/")
        if place == EMBEDDED and file["path"] and (data := load_intact(files, file)):
            folder.mkdir(exist_ok=True)
            with atomic_write(folder / safe_name(name)) as stream:
                stream.write(data)


def _exported(folder: Path) -> Iterator[tuple[str, Path]]:
    """The files that may be from an earlier export, each after the first line of its facts."""
    for path in folder.glob("*/*.md"):
        with suppress(OSError), path.open(encoding="utf-8", errors="replace") as page:
            if page.readline(5) == "---\n":
                yield page.readline(2_000).rstrip(), path


def _body(document: Document) -> str:
    """Its Markdown; or its plain text, if an older parser or a user's spider left HTML in that."""
    blocks = _RENDERER.parse(document.markdown) if "<" in document.markdown else []
    tokens = (token for block in blocks for token in (block, *(block.children or ())))
    if document.markdown and not any(token.type.startswith("html_") for token in tokens):
        return document.markdown.strip()
    return text_to_markdown(document.content)


def _page(record: Record) -> str:
    document = record.document
    item = as_item(record)
    facts = [f"{name}: {_value(value)}" for name, value in item.items() if name not in _BODY]
    parts = [
        "\n".join(["---", *facts, "---"]),
        f"# {escape(document.title)}",
        f"> {escape(notice)}" if (notice := Exported.of(record).notice) else "",
        _body(document),
    ]
    if document.attachments:
        parts += ["## 附件", "\n".join(map(_bullet, document.attachments))]
    for file in item["attachments"]:
        if text := file.get("text", "").strip("\n"):
            parts += [f"### {escape(file['name'] or file['url'])}", fenced(printable(text))]
    return "\n\n".join(filter(None, parts)) + "\n"


def _bullet(file: File) -> str:
    label = escape(file["name"] or file["url"])
    if is_web_address(file["url"]):
        label = f"[{label}]({quote(file['url'], safe='%/:?&=#+,;@')})"
    note = "，由 OCR 识别" * file.get("ocr", False)
    return f"- {label}（{escape(file['path']) or '未能下载'}{note}）"


def _value(fact: object) -> str:
    """As YAML. A renderer that knows no front matter must find no tag or picture in it either."""
    return one_line(fact).replace("<", r"\u003c").replace("![", r"\u0021[")
