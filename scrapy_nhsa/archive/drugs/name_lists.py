"""Reads the list of names that a user pastes, or keeps in a file."""

import re
from collections.abc import Iterator
from pathlib import Path

from scrapy_nhsa.archive.drugs.tables import BRAND, DrugTable
from scrapy_nhsa.archive.rows.drug_names import typed_names
from scrapy_nhsa.archive.rows.headers import Section, sections_of
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.text import INVISIBLE
from scrapy_nhsa.documents.reader import TextReader

_NAME = re.compile(r"(?:[(（][^()（）\n]*[)）]|(?<=\d),(?=\d)|[^\r\n\t,，;；、])+")
_NUMBERING = re.compile(r"""^[\s"'•·*-]*(?:[(（]?\d+[.．)）](?!\d))?\s*|[\s"'。]+$""")
_NO_NAME = re.compile(r"[\d\W]*|序号|(?:药[品物]?|通用|商品)*(?:名称?|清单|名单)?[:：]?|[合总]计")


def split_names(text: str) -> list[str]:
    """The names in a text: one to a line, or with commas between them. Headings are left out."""
    names = (_NUMBERING.sub("", each) for each in _NAME.findall(INVISIBLE.sub("", text)))
    return [name for name in names if not _NO_NAME.fullmatch(name)]


def read_names(path: Path) -> list[str]:
    """The names in a text file, or in the column of names of a sheet or another table."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise NhsaError(f"cannot read {path}: {error.strerror}") from error
    names: list[str] = []
    with TextReader() as reader:
        for file in reader.read(path.name, data):
            if file.status != "ok":
                raise NhsaError(f"cannot read {file.name} in full: {file.reason}")
            listed = (name for each in sections_of(file.tables) for name in _in_table(each, path))
            names += listed if file.tables else split_names(file.text)
    return names


def _in_table(section: Section, path: Path) -> Iterator[str]:
    """With a 剂型 column, a name that has no form gets that one."""
    columns, table = section.columns, DrugTable.of("", "", section)
    brands = [at for at, heading in enumerate(columns.headings) if BRAND in heading]
    places = [*(table.name_columns if table else ()), *brands]
    if not places and columns.name is not None and not columns.is_name_guessed:
        places = [columns.name]
    if not places:
        rows = [split_names("\t".join(row)) for row in section.top + section.rows]
        if len(rows) > 1 and any(len(row) > 1 for row in rows):
            raise NhsaError(f"{path} has several columns; head the one with the names 药品名称")
        yield from (name for row in rows for name in row)
        return
    for row in section.rows:
        name = next((row[at] for at in places if row[at]), "")
        if not _NO_NAME.fullmatch(name):
            has_form = any(each.forms for each in typed_names(name))
            yield name if has_form or columns.form is None else name + row[columns.form]
