"""Weighs the calls that code makes for each item: which store it, and which may only hold it."""

import builtins
from itertools import filterfalse

from scrapy_nhsa.engine.traits import names
from scrapy_nhsa.engine.traits.calls import Call, Value
from scrapy_nhsa.engine.traits.reading import package_of
from scrapy_nhsa.engine.traits.usage import Usage

_FILLS = names.CHANGES | {"__setitem__"}
_ALSO_BUILT_IN = names.words("index set")


class Writes:
    """The writes of the code `working`, in the light of the code that opens and closes it."""

    def __init__(self, working: Usage, opening: Usage, closing: Usage) -> None:
        self._code, self._closing = working, closing
        self._packages = opening.packages | working.packages | closing.packages
        self._origins = working.origins | opening.origins
        self._containers = opening.emptied | working.emptied

    def stores(self, code: Usage) -> set[str]:
        """The calls of `code` that are known to put an item into a database or a service."""
        return code.names & names.STORES | {c.name for c in code.calls if self._is_a_store(c)}

    @property
    def commits(self) -> bool:
        return bool(self.stores(self._code) & (names.COMMITS | {"post"}))

    @property
    def flushes(self) -> bool:
        return "flush" in self._code.members

    @property
    def are_lasting(self) -> bool:
        """Whether each item is seen to be stored for good, and to go nowhere else."""
        code = self._code
        is_stored = self.commits or code.opens_file("a")
        return is_stored and not ((code.compares and code.changed) or self.beside_the_store())

    @property
    def unawaited(self) -> set[str]:
        """The calls that start work for which it may not wait."""
        code, starts = self._code, names.STARTS | {"run_in_executor"}
        lets_go = code.called("ignored") & (starts | {"start", "add_done_callback"})
        if "TaskGroup" in code.names or (
            code.names & names.WAITS and not (lets_go or code.changed)
        ):
            return set()
        return code.names & (names.STARTS if code.called("awaited") and not lets_go else starts)

    @property
    def buffered(self) -> set[str]:
        """The calls that may leave an item in the buffer of a file or a client."""
        code = self._code
        awaited = code.called("awaited") - code.called("ignored") - code.called("kept")
        calls = (code.members - awaited - code.own) & names.HANDS_OVER
        for call in filterfalse(code.is_own, code.calls):
            to_a_file = call.name == "dump" or (call.name == "print" and "file" in code.keywords)
            targets = call.arguments[1:] if to_a_file else []
            if call.name in names.HANDS_OVER and call.use != "awaited":
                targets = [] if {"stdout", "stderr"} & {*call.function.path} else [call.function]
            if any(code.holds(each) and "open" not in each.path for each in targets):
                calls.add(call.name)
        return set() if self.flushes else calls

    def unknown(self) -> set[str]:
        """The calls that may keep an item in a way that nothing here tells of."""
        return {call.name for call in self._doubts() if call.use != "awaited"}

    def beside_the_store(self) -> set[str]:
        """Those of the unknown calls that hand an item to a further client, which may wait."""
        code, known = self._code, names.STORES | {"flush"}
        calls = [*code.calls, *self._closing.calls]
        storing = {self._client(c) for c in calls if c.name in known or self._is_a_store(c)}
        closed = {self._client(c) for c in self._closing.calls if c.name in names.DISCONNECTS}
        found = set()
        for call in self._doubts():
            is_a_write = call.use == "ignored" and call.name not in _FILLS and call.given.has_data
            is_given = call.given.has_item or (is_a_write and code.holds(call.function))
            may_wait = is_given and call.use != "awaited" and not self._is_plain(call)
            if (client := self._client(call)) not in storing and (may_wait or client in closed):
                found.add(call.name)
        return found

    def fillers(self) -> set[str]:
        """The attributes and variables whose objects it may fill, by any call."""
        code = self._code
        calls = [c for c in code.calls if c.name in _FILLS | names.HANDS_OVER] + self._doubts()
        given = [c.function for c in calls if c.use == "ignored" and c.given.has_data]
        return {function.holder for function in given if code.holds(function)}

    def _doubts(self) -> list[Call]:
        judged = names.LEAVES_NOTHING | names.STARTS | names.WAITS
        return [
            call
            for call in self._code.calls
            if not (call.name in judged or names.CHECKS.fullmatch(call.name))
            and not (self._code.is_own(call) or self._is_a_store(call))
            and self._may_keep(call)
        ]

    def _may_keep(self, call: Call) -> bool:
        name, is_held = call.name, self._code.holds(call.function)
        if name in _FILLS:
            return is_held and not self._containers.intersection(call.function.path)
        if call.use == "ignored":
            return ".".join(call.function.path) not in names.DONE_AT_ONCE
        if name in names.STORES_ONLY_IN.keys() - _ALSO_BUILT_IN:
            return True
        if is_held and call.given.has_data:
            return name not in names.READS
        if is_held:
            return not (name in names.COMPUTES | names.READS or names.LIKE_A_READ.match(name))
        is_harmless = name in names.COMPUTES - _ALSO_BUILT_IN or name in names.READS
        return call.given.has_item and not (
            is_harmless or name[0].isupper() or self._is_plain(call)
        )

    def _is_a_store(self, call: Call) -> bool:
        """Whether it has a common name, but in a library where that stores at once."""
        if self._is_plain(call) or self._containers.intersection(call.function.path):
            return call.function.path == ("<item>", "save")
        if call.name in _ALSO_BUILT_IN and call.use == "kept" and not call.given.has_item:
            return False
        return bool(names.STORES_ONLY_IN.get(call.name, frozenset()) & self._packages)

    def _is_plain(self, call: Call) -> bool:
        """Whether it calls the item, or a function of Python or of a library without clients."""
        root, code = call.root, self._code
        package = package_of(code.values[root]) if root in code.values else root
        is_known = package in names.PLAIN_PACKAGES or hasattr(builtins, package)
        return root == "<item>" or (is_known and not code.holds(call.function))

    def _client(self, call: Call) -> str:
        """What the object of a call was made from: the same for a connection and its cursor."""
        holder, seen = call.function.holder, set()
        while holder not in seen:
            seen.add(holder)
            holder = self._origins.get(holder, Value()).holder or holder
        return holder
