"""Word's two formats of one XML file, which web systems serve as DOC. Each is repacked as DOCX."""

from base64 import b64decode
from collections.abc import Iterator
from io import BytesIO
from zipfile import ZipFile

from lxml import etree

from scrapy_nhsa.documents.package import attribute, local_name, parse_xml
from scrapy_nhsa.documents.word.doc_file import NUMBER_STYLES

# Word 2003's names. Its pictures are not read, so they count as embedded objects.
_ELEMENTS = {
    **{"listPr": "numPr", "ilfo": "numId", "list": "num", "ilst": "abstractNumId"},
    **{"listDef": "abstractNum", "nfc": "numFmt", "vmerge": "vMerge", "hmerge": "hMerge"},
    **{"binData": "OLEObject", "annotation": "del"},
}
_PARTS = {"body": "document", "styles": "styles", "lists": "numbering"}


def repack(data: bytes) -> ZipFile:
    root, packed = parse_xml(data.lstrip()), BytesIO()
    with ZipFile(packed, "w") as package:
        for name, content in _flat(root) if local_name(root) == "package" else _word_2003(root):
            package.writestr(name, content)
    return ZipFile(packed)


def _flat(root: etree._Element) -> Iterator[tuple[str, bytes]]:
    for part in root:
        xml, binary = part.find("{*}xmlData/*"), part.findtext("{*}binaryData", "")
        name = attribute(part, "name").lstrip("/")
        yield name, b64decode(binary) if xml is None else etree.tostring(xml)


def _word_2003(root: etree._Element) -> Iterator[tuple[str, bytes]]:
    for change in [*root.iter("{*}annotation")]:
        if attribute(change, "type") == "Word.Insertion":
            change.tag = "ins"
        elif attribute(change, "type") != "Word.Deletion":  # A comment, or an earlier format.
            change.clear()
    for element in root.iter("{*}*"):
        if (name := local_name(element)) == "nfc":
            style = NUMBER_STYLES.get(int(attribute(element, "val")), "decimal")
            element.clear()
            element.set("val", style)
        elif name in ("list", "listDef"):
            element.set("numId", attribute(element, "ilfo"))
            element.set("abstractNumId", attribute(element, "listDefId"))
        element.tag = _ELEMENTS.get(name, name)
    for number, header in enumerate([*root.iter("hdr", "ftr")]):
        yield f"word/header{number}.xml", etree.tostring(header)
        header.clear()
    for part in root.iterchildren(*_PARTS):
        yield f"word/{_PARTS[part.tag]}.xml", etree.tostring(part)
