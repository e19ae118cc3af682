"""Spares Python's garbage collector the walks that find no garbage.

A fast crawl sets off a collection every few pages. Nearly all that those visit either belongs to a
request in progress, or has been there since the process started.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options

_PYTHONS_THRESHOLDS = {(700, 10), (2000, 10)}
_FEWEST, _MOST = 700, 7000
"""How many new objects set off a collection."""
_are_imports_spared = False


def spare_imports(options: Options) -> None:
    """Leave the objects that exist now out of all collections, those of Python's exit too.

    Call it before a project's code is loaded: a file that one of them holds might never be closed.
    """
    global _are_imports_spared
    with suppress(SettingError):  # A crawl reports it as it opens.
        if options.flag("NHSA_SPEED_UPS", True):
            _are_imports_spared = True
            gc.freeze()


@contextmanager
def fewer_collections() -> Iterator[None]:
    """Collect less often in the block, and leave out older objects. A project's thresholds stay."""
    before = gc.get_threshold()
    if is_tuned := before[:2] in _PYTHONS_THRESHOLDS:
        gc.set_threshold(_MOST, 1)
        gc.callbacks.append(_wait_long_again)
    if not _are_imports_spared:
        gc.freeze()
    try:
        yield
    finally:
        if not _are_imports_spared:
            gc.unfreeze()
        if is_tuned:
            gc.callbacks.remove(_wait_long_again)
            if _is_ours():
                gc.set_threshold(*before)


def count_bytes(size: int) -> None:
    """Bring the next collection nearer, by an object for each KB: garbage may hold a page."""
    if _is_ours():
        gc.set_threshold(max(_FEWEST, gc.get_threshold()[0] - size // 1000))


def _wait_long_again(phase: str, info: object) -> None:
    if _is_ours():
        gc.set_threshold(_MOST)


def _is_ours() -> bool:
    young, middle, _ = gc.get_threshold()
    return middle == 1 and _FEWEST <= young <= _MOST
