"""Quicker forms of the selector methods that cost something for each result of a query."""

from time import monotonic_ns
from typing import Any
from weakref import WeakKeyDictionary, ref

import parsel
from lxml import etree
from scrapy import Selector
from scrapy.utils.trackref import live_refs

from scrapy_nhsa.core.stock import is_stock
from scrapy_nhsa.engine.speed import Method

KNOWN_PARSEL = "1.12.1"


def live_table(cls: type) -> tuple[dict[Any, int], Any]:
    """Where Scrapy lists the live objects of `cls`, and the callback for weak references in it.

    The telnet console's `prefs()` shows that list.
    """
    table: Any = live_refs.setdefault(cls, WeakKeyDictionary())
    return table.data, table._remove


def is_known() -> bool:
    """Whether selectors are made as they are in the parsel that this was compared with."""
    constructors = Selector.__new__, Selector.__init__, parsel.Selector.__init__
    return parsel.__version__ == KNOWN_PARSEL and is_stock(*constructors)


def nodes(selector: Any, query: Any) -> list[Any] | None:
    """What lxml finds for an XPath query. None if parsel should deal with it."""
    if type(selector) is not Selector or selector.type not in ("html", "xml"):
        return None
    if not etree.iselement(selector.root):
        return None
    compiled = parsel.selector._get_xpath_evaluator
    try:
        found = compiled(query, selector.namespaces, selector._lxml_smart_strings)(selector.root)
    except etree.XPathError:
        return None
    return found if isinstance(found, list) else [found]


def xpath(plain: Method) -> Method:
    """parsel passes each result of a query through constructors that are meant for whole pages."""
    if not is_known():
        return plain
    new = object.__new__
    live, forget = live_table(Selector)

    def quick(self: Any, query: Any, namespaces: Any = None, **variables: Any) -> Any:
        found = nodes(self, query) if namespaces is None and not variables else None
        if found is None:
            return plain(self, query, namespaces, **variables)
        kind, namespaces = self.type, self._default_namespaces | self.namespaces
        results, now = [], monotonic_ns()
        for node in found:
            each: Any = new(Selector)
            each.root, each.type, each._expr = node, kind, query
            each.response, each._text, each._huge_tree = None, None, True
            each.namespaces, live[ref(each, forget)] = namespaces.copy(), now
            results.append(each)
        return self.selectorlist_cls(results)

    return quick


def get(plain: Method) -> Method:
    """parsel tries to serialise a text or an attribute as an element first."""

    def quick(self: Selector) -> Any:
        root = self.root
        return root if type(root) is str else plain(self)

    return quick
