"""A crawl collects garbage less often, but holds no more of it, and leaves Python as it was."""

import gc
import weakref

import pytest
from scrapy.settings import Settings

from scrapy_nhsa.core import garbage
from scrapy_nhsa.core.options import Options


class Page:
    """Like a response and its selector, it is in a cycle."""

    def __init__(self):
        self.itself, self.parts = self, [[] for _ in range(30)]


@pytest.fixture(autouse=True)
def python_defaults(monkeypatch):
    monkeypatch.setattr(garbage, "_are_imports_spared", False)
    before = gc.get_threshold()
    gc.set_threshold(700, 10, 10)
    yield
    gc.set_threshold(*before)


def test_garbage_from_before_a_crawl_is_collected_after_it():
    page, callbacks = Page(), list(gc.callbacks)
    alive = weakref.ref(page)
    with garbage.fewer_collections():
        del page
        gc.collect()
        assert alive()

    gc.collect()

    assert not alive()
    assert (gc.get_threshold()[:2], gc.callbacks) == ((700, 10), callbacks)


def most_pages_held(size):
    pages, most = weakref.WeakSet(), 0
    gc.collect()
    for _ in range(600):
        pages.add(Page())
        garbage.count_bytes(size)
        most = max(most, len(pages))
    return most


def test_large_pages_are_freed_as_soon_as_ever_and_only_small_ones_wait():
    plain = most_pages_held(5_000_000)

    with garbage.fewer_collections():
        large, small = most_pages_held(5_000_000), most_pages_held(1000)

    assert large <= plain < small / 3


def test_the_thresholds_of_a_project_stay():
    gc.set_threshold(50_000, 20)
    with garbage.fewer_collections():
        garbage.count_bytes(10**6)
        assert gc.get_threshold()[:2] == (50_000, 20)
    gc.set_threshold(700, 10)
    with garbage.fewer_collections():
        gc.set_threshold(900, 5)
        garbage.count_bytes(10**6)
        gc.collect()
    assert gc.get_threshold()[:2] == (900, 5)


@pytest.mark.parametrize(("value", "freezes"), [(None, 1), ("False", 0), ("perhaps", 0)])
def test_a_command_spares_its_imports_only_with_the_speed_ups(monkeypatch, value, freezes):
    calls = []
    monkeypatch.setattr(gc, "freeze", lambda: calls.append(1))

    garbage.spare_imports(Options(Settings({"NHSA_SPEED_UPS": value})))

    assert len(calls) == freezes
