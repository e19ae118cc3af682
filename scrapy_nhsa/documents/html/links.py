"""Addresses that a page holds outside a plain `href`: in handlers, viewers and scripts.

No script is run. An address counts only where it is written out whole.
"""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

from lxml.html import HtmlElement

_LINK_ATTRIBUTES = ("data-href", "data-url", "data-link", "url")
# A quoted string that is not joined to another with `+`.
_STRING = re.compile(r"""(\+\s*)?(['"])((?:(?!\2).)*)\2(\s*\+)?""")
_ADDRESS = re.compile(
    r"(?i)(?:https?://|\.{0,2}/)[^\s<>]+|[\w/-]+\.(?:s?html?|jsp|php|aspx?|do|pdf|docx?|xlsx?)\b\S*"
)
_DOCUMENT = r"\.(?:pdf|ofd|docx?|wps|xlsx?|et|pptx?|zip|rar|7z)"
_FILE_IN_CODE = re.compile(
    rf"""(?i)(?<=['"])[^\s'"<>\\|,;(){{}}*]{{0,500}}\w{_DOCUMENT}(?:\?[^\s'"<>\\]*)?(?=\\?['"])"""
)
_SOURCE_NAME = re.compile("src|url|file|pdf|path")
_COMMENT = re.compile(r"(?ms)^\s*//.*?$|/\*.*?\*/|<!--|(?://\s*)?-->")
_VIEWER = re.compile(r"(?i)view|pdf|ofd|office|reader|/op/embed")
_VIEWER_FIELDS = ("file", "src", "url", "fileurl", "furl", "pdf", "pdfurl", "path", "filepath")
_PLACE = r"(?:(?:window|top|self|parent|document)\.)*location"
_GOING = re.compile(rf"{_PLACE}(?:\.href)?\s*=(?!=)|{_PLACE}\.(?:replace|assign)\s*\(")
# All that a script may say, besides its address, if it forwards every browser unasked.
_PLAIN_FORWARD = re.compile(
    rf"(?:{_GOING.pattern}|setTimeout|window\.onload|function\s*\(\s*\)|\$\(document\)\.ready"
    r"|\b\d{1,4}\b|[\s(){};,=>$'\"])*+"
)


def target_of(element: HtmlElement) -> str:
    """Where a click on the element leads, as it is written; nothing, if that is not plain."""
    href: str = element.get("href", "").strip()
    is_script = href.lower().startswith("javascript:")
    if href and not is_script and not href.startswith("#"):
        return href
    code = f"{unquote(href) if is_script else ''};{element.get('onclick', '')}"
    written = [found[3] for found in _STRING.finditer(code) if not (found[1] or found[4])]
    written += [element.get(name, "") for name in _LINK_ATTRIBUTES]
    addresses = {text.strip() for text in written if _ADDRESS.fullmatch(text.strip())}
    return addresses.pop() if len(addresses) == 1 else ""


def viewed_file(url: str) -> str:
    """The file that a viewer's absolute address shows, as in `viewer.html?file=/a.pdf`."""
    parts = urlsplit(url)
    if not (_VIEWER.search(parts.path) or parts.path.endswith(".html")):
        return ""
    for name, value in parse_qsl(parts.query):
        if name.lower() not in _VIEWER_FIELDS:
            continue
        if value.startswith("aHR0c"):  # `http` in Base64.
            with suppress(ValueError):
                value = b64decode(value.replace(" ", "+")).decode()
        is_file = re.search(rf"(?i){_DOCUMENT}\b", value)
        is_page = re.search(r"(?i)\.s?html?$|/$", parts.path)
        if parts.path.endswith("/viewer.html") or (is_file and (is_page or "://" in value)):
            with suppress(ValueError):
                return urljoin(url, value)
    return ""


def files_in_code(element: HtmlElement) -> Iterator[tuple[str, str]]:
    """The documents that a script or a widget's attributes name: each one's address and label."""
    if element.tag != "script":
        for name, value in element.items():
            is_source = _SOURCE_NAME.search(name) and element.tag != "img"
            if is_source and _ADDRESS.fullmatch(value) and _FILE_IN_CODE.search(f"'{value}'"):
                yield value, ""
        return
    code = _COMMENT.sub("", element.text or "").replace("\\/", "/")
    # A script that writes links also quotes their names, which are no addresses.
    files = [*_FILE_IN_CODE.finditer(code)]
    for found in [each for each in files if "/" in each[0]] or files:
        if not re.search(r"\+\s*.$", code[max(found.start() - 9, 0) : found.start()]):
            label = re.match(r"[^<>;\n]{0,200}>([^<>]{1,200})</a", code[found.end() :][:500])
            yield found[0], label[1] if label else ""


def forwarding_target(html: str) -> str:
    """Where a script sends every browser as soon as the page loads; nothing, if none does.

    A script with a condition or a cookie in it is none: it is for phones, or a firewall's test.
    """
    for script in re.finditer(r"(?i)<script\b[^<>]*>([^<]{1,2000}|<!--[^<]{1,2000})</script", html):
        code = _COMMENT.sub("", script[1])
        if variable := re.match(r"""\s*(?:var|let|const)\s+(\w+)\s*=\s*(['"][^'"]+['"])""", code):
            rest = re.split(rf"\b{variable[1]}\b", code[variable.end() :])
            code = variable[2].join(rest)
        going = re.search(rf"""(?:{_GOING.pattern})\s*['"]([^'"\s]+)['"]""", code)
        if going and _PLAIN_FORWARD.fullmatch(code.replace(going[1], "")):
            return going[1]
    return ""
