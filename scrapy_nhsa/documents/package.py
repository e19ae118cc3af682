"""The XML parts of a ZIP package, as DOCX, XLSX and OFD files are."""

import posixpath
from io import BytesIO
from typing import Any
from zipfile import ZipFile, ZipInfo

from lxml import etree

XML_OPTIONS = {"resolve_entities": False, "huge_tree": True}


class _Parts(dict[str, ZipInfo]):
    """Finds a part by its name in any letter case."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


def open_package(data: bytes) -> ZipFile:
    """Open a ZIP as Office and OFD readers do, to whom letter case and `\\` for `/` are all one."""
    package = ZipFile(BytesIO(data))
    for member in package.infolist():
        member.filename = member.filename.replace("\\", "/").lstrip("/")
    package.NameToInfo = _Parts({each.filename.lower(): each for each in package.infolist()})
    return package


def parse(package: ZipFile, part: str) -> etree._Element:
    """Parse a part, without its comments. Raises KeyError if the package lacks it."""
    return parse_xml(package.read(part))


def optional_part(package: ZipFile, part: str) -> etree._Element:
    """Parse a part, or give an empty element if the package lacks it."""
    return parse(package, part) if part in package.NameToInfo else etree.Element("absent")


def parse_xml(data: bytes) -> etree._Element:
    parser = etree.XMLParser(remove_comments=True, remove_pis=True, **XML_OPTIONS)
    return etree.fromstring(data, parser)


def resolve(part: str, target: str) -> str:
    """The name of the part that `part` refers to as `target`."""
    path = posixpath.join("/", posixpath.dirname(part), target.strip().replace("\\", "/"))
    return posixpath.normpath(path).lstrip("/")


def relationships(package: ZipFile, part: str) -> dict[str, str]:
    """The parts that an Office part links to, by the links' ids."""
    name = resolve(part, f"_rels/{posixpath.basename(part)}.rels")
    links = optional_part(package, name).iterfind("{*}Relationship")
    return {link.get("Id"): resolve(part, link.get("Target", "")) for link in links}


def attribute(element: etree._Element | None, name: str, default: str = "") -> str:
    """An attribute's value, whatever its namespace."""
    if element is not None:
        for key, value in element.items():
            if key.rpartition("}")[2] == name:
                return str(value)
    return default


def local_name(element: etree._Element) -> str:
    return str(element.tag).rpartition("}")[2]
