"""Adds what OCR has read to the documents of an export, marked as such."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from textwrap import indent

from scrapy_nhsa.archive.model import Document, File, Record
from scrapy_nhsa.archive.page_pictures import news_in
from scrapy_nhsa.archive.text_store import StoredTexts
from scrapy_nhsa.storage.files import FileStore

NOTICE = "【以下文字由 OCR 从图片识别，可能有误，请核对原图】"


def with_ocr(records: Iterable[Record], files: FileStore) -> Iterator[Record]:
    """Each record, with `ocr` set on the files that OCR has read, and its pictures' text appended.

    No OCR runs here.
    """
    with StoredTexts(files) as texts:
        for record in records:
            yield replace(record, document=_with_ocr(record.document, texts))


def _with_ocr(document: Document, texts: StoredTexts) -> Document:
    def text_of(file: File) -> str:
        found = texts.recognized(file)
        new = news_in(found, document) if file in document.images else found
        return "\n".join(each.text for each in new if each.ocr).strip()

    read = {file["path"]: text_of(file) for file in document.files}

    def marked(files: list[File]) -> list[File]:
        return [{**file, "ocr": True} if read[file["path"]] else file for file in files]

    document = replace(
        document, attachments=marked(document.attachments), images=marked(document.images)
    )
    paths = dict.fromkeys(file["path"] for file in document.images)
    if not (text := "\n".join(filter(None, map(read.get, paths)))):
        return document
    code_block = indent(text, "    ", bool)  # Markdown leaves it as text.
    return replace(
        document,
        content=f"{document.content}\n\n{NOTICE}\n{text}".lstrip(),
        markdown=f"{document.markdown}\n\n{NOTICE}\n\n{code_block}".lstrip(),
        text_source=document.text_source if document.content else "ocr",
    )
