"""Gives every worker the attributes that `start()` sets, although it runs on only one of them."""

import inspect
import logging
import types
from collections import deque
from collections.abc import AsyncIterator, Callable, Generator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import islice
from typing import Any, Protocol

from scrapy import Spider

from scrapy_nhsa.engine.codec import values
from scrapy_nhsa.engine.state.arguments import SCALARS, assigned_names
from scrapy_nhsa.engine.state.snapshot import is_framework

logger = logging.getLogger(__name__)

MAX_ATTRIBUTE = 2**20
_NOT_SHARED = "!"
"""Begins the text of an attribute that cannot be stored. The reason follows."""
_COLLECTIONS = (dict, list, set, deque)
_PARTS_COMPARED = 100


class Keeper(Protocol):
    """The interface of `StateWatcher`, which keeps a spider with state on one worker."""

    def sharing(self, names: set[str]) -> AbstractContextManager[None]: ...

    def keep(self, name: str, *, is_here: bool) -> None: ...


class StartAttributes:
    """Shares the attributes that `start()` assigns or changes, as one shared value each.

    Each worker gets a copy. One that cannot be copied is state, for `keeper` to keep in its worker.
    """

    def __init__(self, spider: Spider, keeper: Keeper | None = None) -> None:
        self._spider, self._keeper = spider, keeper
        classes = type(spider).__mro__
        framework = [cls for cls in classes if is_framework(cls)]
        members = {
            name: inspect.getattr_static(type(spider), name)
            for cls in classes
            for name in vars(cls)
        }
        self._excluded = {
            *assigned_names(framework),
            *(name for name, member in members.items() if _is_code(name, member)),
        }
        self._class_names = members.keys() - self._excluded
        self._changed: set[str] = set()
        self._texts: dict[str, str] = {}

    async def watch(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        """Yield the output of `start()`, and record what each of its steps does to the spider."""
        while True:
            try:
                value = await self._watched(anext(start).__await__())
            except StopAsyncIteration:
                return
            yield value

    @types.coroutine
    def _watched(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Await `steps`, and look only while they run: callbacks run whenever they wait."""
        resume: Callable[[], Any] = partial(steps.send, None)
        while True:
            before, changed = self._look(), set[str]()
            with self._sharing(changed):
                try:
                    awaited = resume()
                except StopIteration as end:
                    return end.value
                finally:
                    changed |= self._compare(before)
                    self._changed |= changed
            try:
                resume = partial(steps.send, (yield awaited))
            except BaseException as error:  # Such as a cancellation, which is for `start()`.
                resume = partial(steps.throw, error)

    def take_changes(self) -> dict[str, str]:
        changes = {}
        while self._changed:
            name = self._changed.pop()
            before = self._texts.get(name, "")
            if not before.startswith(_NOT_SHARED) and (text := self._write(name)) != before:
                changes[name] = self._texts[name] = text
        return changes

    def apply(self, name: str, text: str) -> None:
        if name in self._excluded or self._texts.get(name) == text:
            return
        self._texts[name] = text
        if text.startswith(_NOT_SHARED):
            self._cannot_share(name, text.removeprefix(_NOT_SHARED))
            return
        try:
            with self._sharing({name}):
                vars(self._spider)[name] = values.loads(text)
        except values.CodecError as error:
            self._cannot_share(name, str(error))

    def _look(self) -> dict[str, tuple[Any, list[Any]]]:
        """Each of the spider's own attributes, with its outline."""
        spider = self._spider
        found = {name: getattr(spider, name) for name in self._class_names} | vars(spider)
        return {
            name: (found[name], _outline(found[name])) for name in found.keys() - self._excluded
        }

    def _compare(self, before: Mapping[str, tuple[Any, list[Any]]]) -> set[str]:
        return {
            name
            for name, (value, outline) in self._look().items()
            if name not in before or before[name][0] is not value or before[name][1] != outline
        }

    def _write(self, name: str) -> str:
        try:
            text = values.dumps(getattr(self._spider, name, None))
            if len(text) > MAX_ATTRIBUTE:
                raise values.CodecError(f"it is larger than {MAX_ATTRIBUTE >> 20} MiB")
        except values.CodecError as error:
            self._cannot_share(name, str(error), is_here=True)
            return f"{_NOT_SHARED}{error}"
        return text

    def _sharing(self, names: set[str]) -> AbstractContextManager[None]:
        return self._keeper.sharing(names) if self._keeper else nullcontext()

    def _cannot_share(self, name: str, reason: str, *, is_here: bool = False) -> None:
        if self._keeper:
            self._keeper.keep(name, is_here=is_here)
            return
        logger.warning(
            "start() sets the attribute %r, which cannot be shared: %s. Only the worker that ran "
            "start() has it, and a resumed run has not. Set it in __init__, or on spider_opened.",
            name,
            reason,
        )


def _outline(value: Any) -> list[Any]:
    """The sizes and plain values of the first parts of `value`, to tell cheaply if it changes."""
    parts = [value]
    outline: list[Any] = []
    for part in parts:
        if isinstance(part, _COLLECTIONS):
            inner = part.values() if isinstance(part, dict) else part
            parts += islice(inner, _PARTS_COMPARED - len(parts))
            outline.append(len(part))
        else:
            outline.append(part if isinstance(part, SCALARS) else None)
    return outline


def _is_code(name: str, member: object) -> bool:
    """Whether a member of a class is a method, a property or Python's own, rather than data."""
    return name.startswith("__") or hasattr(type(member), "__get__")
