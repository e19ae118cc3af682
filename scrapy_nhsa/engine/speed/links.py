"""Quicker forms of the slow steps of Scrapy's `LinkExtractor`."""

import operator
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any

from lxml import etree
from scrapy.link import Link
from scrapy.linkextractors import lxmlhtml
from scrapy.linkextractors.lxmlhtml import LxmlLinkExtractor, LxmlParserLinkExtractor
from w3lib.html import HTML5_WHITESPACE
from w3lib.url import canonicalize_url

from scrapy_nhsa.core.stock import is_stock
from scrapy_nhsa.engine.speed import Method, urls

_NAME = re.compile(r"\w[\w-]*")
_WHOLE = re.compile(r"https?://\w|(?!https?:)[a-z][a-z\d+.-]*:")
"""A URL that takes nothing from the page's: it has a host, or another scheme such as `mailto`."""
_RULES = ("allow_res", "deny_res", "allow_domains", "deny_domains", "deny_extensions")
_IS_ONE_OF = (operator.contains, getattr(lxmlhtml, "_name_matches", operator.contains))
_link_allowed: Any = LxmlLinkExtractor._link_allowed
_by_canonical_url = getattr(lxmlhtml, "_canonicalize_link_url", None)
_canonical = urls.remembering(partial(canonicalize_url, keep_fragments=True))


def extract_links(plain: Method) -> Method:
    """Finds the links of an HTML page in one loop, with each one's URL remembered."""
    home, text_type = vars(lxmlhtml), etree._ElementUnicodeResult
    needed = urls.base_needed

    def quick(self: Any, selector: Any, page_url: str, encoding: str, base_url: str) -> Any:
        tags, attributes = _names(self.scan_tag), _names(self.scan_attr)
        bases, page = urls.bases(base_url), urls.bases(page_url)
        if not (
            (tags and attributes and bases and page)
            and (selector.type == "html" and etree.iselement(selector.root))
            and (self.strip and self.process_attr is lxmlhtml._identity)
            and (home["urljoin"], home["safe_url_string"]) == (urls.urljoin, urls.safe_url_string)
            and is_stock(self._iter_links, home["strip_html5_whitespace"])
            and is_stock(home["_collect_string_content"])
        ):
            return plain(self, selector, page_url, encoding, base_url)
        links, make, root = [], home["Link"], page[0]
        for element in selector.root.iter(*tags):
            for name, value in element.items():
                if name not in attributes:
                    continue
                value = value.strip(HTML5_WHITESPACE)
                if len(value) <= urls.LONGEST:
                    url = _link_url(bases[needed(value)], value, encoding, root)
                else:
                    url = _link_url.__wrapped__(base_url, value, encoding, root)
                if url is None:
                    return plain(self, selector, page_url, encoding, base_url)
                text = home["_collect_string_content"](element) if len(element) else element.text
                rel = element.get("rel")
                nofollow = rel is not None and home["rel_has_nofollow"](rel)
                links.append(make(url, text_type(text) if text else "", "", nofollow))
        return self._deduplicate_if_needed(links)

    return quick


@lru_cache(urls.REMEMBERED)
def _link_url(base: str, link: str, encoding: str, page_root: str) -> str | None:
    """Where `link` leads. None for a link that is broken, or needs more of the page's URL."""
    try:
        url = urls.safe_url_string(urls.urljoin(base, link), encoding)
        return str(urls.urljoin(page_root, url)) if _WHOLE.match(url) else None
    except ValueError:
        return None


def _names(scan: Any) -> set[str] | None:
    """The names of tags or attributes that `scan` accepts, if it has a list of them, and no `*`."""
    if getattr(scan, "func", None) not in _IS_ONE_OF or set(map(type, scan.args)) != {set}:
        return None
    are_plain = all(isinstance(name, str) and _NAME.fullmatch(name) for name in scan.args[0])
    return set.difference(*scan.args) if are_plain else None


def iter_links(plain: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    """Has lxml find the tags that can be links, where Scrapy looks at every element."""

    def quick(self: LxmlParserLinkExtractor, document: Any) -> Iterator[Any]:
        if not (tags := _names(self.scan_tag)):
            return plain(self, document)
        wanted = [f"{{*}}{tag}" for tag in tags]
        return plain(self, SimpleNamespace(iter=lambda _: document.iter(*wanted)))

    return quick


def link_text(plain: Callable[[Any], str]) -> Callable[[Any], str]:
    """Most links hold only text, which takes no XPath to find."""
    result = etree._ElementUnicodeResult
    return lambda link: plain(link) if len(link) else result(link.text or "")


def unique(plain: Callable[..., list[Link]]) -> Callable[..., list[Link]]:
    """Scrapy removes a page's repeated links three times over."""

    def quick(links: list[Link], key: Any) -> list[Link]:
        is_usual = vars(lxmlhtml)["canonicalize_url"] is urls.canonicalize_url
        if not (is_usual and key is _by_canonical_url):
            return plain(links, key=key)
        first: dict[str, Link] = {}
        for link in links:
            first.setdefault(_canonical(link.url), link)
        return list(first.values())

    return quick


def process_links(plain: Callable[..., list[Link]]) -> Callable[..., list[Link]]:
    """Remembers which URLs an extractor's rules allow. A spider may change them between pages."""

    def quick(self: LxmlLinkExtractor, links: list[Link]) -> list[Link]:
        is_usual = getattr(self._link_allowed, "__func__", None) is _link_allowed
        if not is_usual or self.restrict_text or not is_stock(_link_allowed):
            return plain(self, links)
        try:
            rules = _rules(*(frozenset(getattr(self, name)) for name in _RULES))
        except TypeError:  # One has been set to something else, such as None.
            return plain(self, links)
        links = [link for link in links if _allows(link.url, rules)]
        if self.canonicalize:
            for link in links:
                link.url = lxmlhtml.canonicalize_url(link.url)  # type: ignore[attr-defined]
        return self.link_extractor._process_links(links)

    return quick


@lru_cache(100)
def _rules(*values: frozenset[Any]) -> LxmlLinkExtractor:
    """An extractor with these rules, which nothing changes."""
    extractor = LxmlLinkExtractor()
    vars(extractor).update(zip(_RULES, values, strict=True))
    return extractor


@urls.remembering
def _allows(url: str, rules: LxmlLinkExtractor) -> bool:
    return bool(_link_allowed(rules, Link(url)))
