"""Puts the documents of a rendered page's frames into its own HTML."""

from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from lxml import etree
from lxml.html import HtmlElement, tostring

from scrapy_nhsa.documents.html.passages import FRAME_MARK
from scrapy_nhsa.documents.html.text import parse_html

if TYPE_CHECKING:
    from playwright.async_api import Frame

_NUMBER = "data-frame-number"
_BASE_IF_TEXT = "/html|^text\\//.test(document.contentType) && document.baseURI"


async def with_frames(frame: "Frame", failed: Collection["Frame"]) -> str:
    """The HTML of `frame`, with the content of each frame inside it in that frame's place.

    A frame that `failed`, or holds no text document, stays as it is. The joining is done here and
    not in the browser, where it would run one origin's markup in another's page.
    """
    from playwright.async_api import Error

    contents: dict[str, HtmlElement] = {}
    for number, child in enumerate(frame.child_frames):
        if child in failed or not child.url or child.url.startswith("chrome-error:"):
            continue
        with suppress(Error):  # The page may remove a frame at any moment.
            element = await child.frame_element()
            if not await element.is_visible():
                await element.evaluate("element => { element.hidden = true }")
            elif base := await child.evaluate(_BASE_IF_TEXT):
                contents[str(number)] = _content(await with_frames(child, failed), base)
                await element.evaluate(f"element => element.setAttribute('{_NUMBER}', {number})")
    html = await frame.content()
    if not contents:
        return html
    page = parse_html(html)
    for place in page.xpath(f"//*[@{_NUMBER}]"):
        if (content := contents.pop(place.get(_NUMBER), None)) is not None:
            content.tail = place.tail
            place.getparent().replace(place, content)
    for frameset in page.xpath("//frameset"):
        frameset.tag = "body" if frameset.getparent() is page else "div"
    return str(tostring(page, encoding="unicode", doctype="<!DOCTYPE html>"))


def _content(html: str, base: str) -> HtmlElement:
    """A frame's body as a `div`, with its links made absolute."""
    page = parse_html(html)
    etree.strip_elements(page, "head", "script", "style", with_tail=False)
    page.make_links_absolute(base, resolve_base_href=False, handle_failures="discard")
    etree.strip_tags(page, "body")
    page.tag = "div"
    page.attrib.clear()
    page.set(FRAME_MARK, base.partition("?")[0])
    return page
