"""Quicker forms of the slow steps of Scrapy's `LinkExtractor`."""

import operator
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any

from lxml import etree
from scrapy.link import Link
from scrapy.linkextractors import lxmlhtml
from scrapy.linkextractors.lxmlhtml import LxmlLinkExtractor, LxmlParserLinkExtractor
from w3lib.url import canonicalize_url

from scrapy_nhsa.engine.speed import urls

_RULES = ("allow_res", "deny_res", "allow_domains", "deny_domains", "deny_extensions")
_IS_ONE_OF = (operator.contains, getattr(lxmlhtml, "_name_matches", operator.contains))
_link_allowed: Any = LxmlLinkExtractor._link_allowed
_by_canonical_url = getattr(lxmlhtml, "_canonicalize_link_url", None)
_canonical = urls.remembering(partial(canonicalize_url, keep_fragments=True))


def iter_links(plain: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    """Has lxml find the tags that can be links, where Scrapy looks at every element."""

    def quick(self: LxmlParserLinkExtractor, document: Any) -> Iterator[Any]:
        scan: Any = self.scan_tag
        tags = scan.args[0] if getattr(scan, "func", None) in _IS_ONE_OF else None
        if not (type(tags) is set and tags and all(map(_is_name, tags))):
            return plain(self, document)
        wanted = [f"{{*}}{tag}" for tag in tags]
        return plain(self, SimpleNamespace(iter=lambda _: document.iter(*wanted)))

    return quick


def _is_name(tag: object) -> bool:
    return isinstance(tag, str) and tag.isalnum()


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
        if not is_usual or self.restrict_text or not _link_allowed.__module__.startswith("scrapy."):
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
