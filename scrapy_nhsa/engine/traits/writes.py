"""Weighs the calls that code makes for each item: which store it, and which may only hold it."""

from functools import cached_property

from scrapy_nhsa.engine.traits import names
from scrapy_nhsa.engine.traits.calls import UNTRACED, Call
from scrapy_nhsa.engine.traits.sources import DATA, OWN, TOO_FAR, Source, Tracer
from scrapy_nhsa.engine.traits.usage import Usage

_FILLS = names.CHANGES | {"__setitem__"}


class Writes:
    """The writes of the code `working`, in the light of the code that opens and closes it.

    A call is trusted for the library that it belongs to, not for its name or for being awaited.
    """

    def __init__(
        self, working: Usage, opening: Usage, closing: Usage, spider: object = None
    ) -> None:
        self._code, self._closing = working, closing
        self._tracer = Tracer([working, opening, closing], spider)
        self._sources = self._tracer.sources_of
        self._containers = opening.emptied | working.emptied

    def stores(self, code: Usage) -> set[str]:
        """The calls of `code` that are known to put an item into a database or a service."""
        return {
            "commit" if source.name == "begin" else source.name
            for call in code.calls
            for source in self._sources(call)
            if self._is_a_store(call, source)
        }

    @cached_property
    def for_each_item(self) -> set[str]:
        """The `stores` of the code that runs for each item."""
        return self.stores(self._code)

    @property
    def commits(self) -> bool:
        return bool(self.for_each_item & (names.COMMITS | {"post"}))

    @property
    def commits_now_and_then(self) -> bool:
        """Whether closing commits a connection on which an item's rows may be left open."""
        calls, holders = self._code.calls, self._tracer.holders_of
        commits = [call for call in calls if call.name == "commit"]
        last = [call for call in self._closing.calls if call.name == "commit"]
        if not (commits and last):
            return False
        logs = names.ONLY_READS_OR_LOGS | {"print"}
        given = [call for call in calls if call.given.has_data and call.name not in logs]
        if len(callers := {call.caller for call in commits}) == 1:
            missed = [c for c in given if c.caller in callers and not c.precedes_commit]
            if any(call.name in names.EXECUTES and self._changes_rows(call) for call in missed):
                return True
        writing = {None, *self._conditions(given)}
        written = set().union(
            *(holders(call.function) for call in given if self._changes_rows(call))
        )
        connections = {call.function.path[-2:][0] for call in last if not self._tracer.is_own(call)}
        groups = [[c for c in commits if x in holders(c.function)] for x in connections & written]
        return any(self._conditions(group).isdisjoint(writing) for group in (commits, *groups))

    @property
    def sessions(self) -> set[str]:
        """What it adds items to and then commits. Unlike a list, such a client is no state."""
        adding = [call for call in self._code.calls if call.name in names.CHANGES]
        found = {
            (call.function.path[-2:][0], each.library in names.STORAGE - names.DOCUMENTS)
            for call in adding
            for each in self._sources(call)
        }
        clients = {name for name, _ in found if (name, False) not in found}
        return clients - self._code.assigned - self._containers if self.commits else set()

    @property
    def flushes(self) -> bool:
        return "flush" in self._code.members

    @property
    def are_lasting(self) -> bool:
        """Whether each item is seen to be stored for good, and to go nowhere else."""
        code = self._code
        is_stored = self.commits or code.opens_file("a")
        return is_stored and not ((code.compares and code.changed) or self.doubtful)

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
        """The calls that may leave an item in the buffer of a file that stays open."""
        code, calls = self._code, set()
        for call in code.calls:
            if call.name not in names.FILE_WRITES or self.only_computes(call):
                continue
            is_given_it = call.name == "dump" or (call.name == "print" and "file" in code.keywords)
            for file in call.arguments[1:] if is_given_it else [call.function]:
                if code.holds(file) and not {"open", "stdout", "stderr"} & {*file.path}:
                    calls.add(call.name)
        return set() if self.flushes else calls

    @cached_property
    def doubtful(self) -> set[str]:
        """The calls that may keep an item in a way that nothing here tells of."""
        return {call.name for call in self._code.calls if self._is_doubtful(call)}

    def fillers(self) -> set[str]:
        """The attributes and variables whose objects it may fill, by any call."""
        code, known = self._code, _FILLS | names.FILE_WRITES
        calls = [c for c in code.calls if c.name in known or self._is_doubtful(c)]
        given = [c.function for c in calls if c.use == "ignored" and c.given.has_data]
        return {function.holder for function in given if code.holds(function)}

    def only_computes(self, call: Call) -> bool:
        """Whether it calls code that was read, or a plain function for its result."""
        acts = _FILLS | names.FILE_WRITES | names.STARTS | {"setattr"}
        return all(
            each.library == OWN or (call.use == "kept" and each.is_plain and each.name not in acts)
            for each in self._sources(call)
        )

    def _conditions(self, calls: list[Call]) -> set[tuple[str, int | str] | None]:
        """The blocks that may be skipped around those calls or their callers. None is no block."""
        found: set[tuple[str, int | str] | None] = set()
        unread, seen = list(calls), set()
        for call in unread:
            if call.flag and not self._tracer.is_set(call.flag) and call.name == "commit":
                found.add((call.caller, call.flag))
            elif call.branch:
                found.add((call.caller, call.branch))
            elif call.caller not in seen:
                seen.add(call.caller)
                unread += (callers := [c for c in self._code.calls if c.name == call.caller])
                found |= {None} if call.caller == "process_item" or not callers else set()
        return found

    def _changes_rows(self, call: Call) -> bool:
        reads = any(text.lstrip().lower().startswith("select") for text in call.given.texts)
        return call.name in names.STORES | {"add", "merge"} and not reads

    def _is_doubtful(self, call: Call) -> bool:
        is_of_data = call.function.has_data and call.use != "kept"
        return (
            (is_of_data and call.name not in names.ONLY_TIDIES) or self._is_given_data(call)
        ) and any(self._may_keep(call, source) for source in self._sources(call))

    def _is_given_data(self, call: Call) -> bool:
        return call.given.has_data or self._is_given_state(call)

    def _is_given_state(self, call: Call) -> bool:
        named = {name for each in call.arguments for path in each.paths for name in path}
        return bool(named & (self._code.changed | self._containers))

    def _cleans(self, call: Call, source: Source) -> bool:
        """Whether an unknown call is given only fields, for its result.

        An object that outlives the call could be the store. So the items must be seen to go
        elsewhere, and closing must not need the object.
        """
        is_given_more = self._tracer.may_be_an_item(call.given) or self._is_given_state(call)
        if is_given_more or not call.is_used or source.name in names.HANDS_OVER:
            return False
        if not source.held and source.library != UNTRACED:
            return True
        return bool(self.for_each_item) and call.function.holder not in self._closing.names

    def _may_keep(self, call: Call, source: Source) -> bool:
        code, library, name = self._code, source.library, source.name
        if library == OWN or library in names.PURE:
            return False
        if library == TOO_FAR:
            return True
        if library in names.DOCUMENTS:
            return bool(source.held)
        if library in names.STORAGE:
            if library in names.EAGER and name in names.STORES and call.use == "ignored":
                return True
            return not (names.BATCHES.isdisjoint(source.held) or self._is_settled(call, "execute"))
        if self._is_a_store(call, source):
            return False
        if not source.is_plain:
            may_log = library == UNTRACED or any(map(names.LOGGER.search, call.function.path))
            is_known = name in names.ONLY_CHECKS or (may_log and name in names.ONLY_READS_OR_LOGS)
            return not (
                is_known or self._cleans(call, source) or self._is_settled(call, "flush", "commit")
            )
        if name in _FILLS and library == DATA:
            is_state = (self._containers | code.changed).intersection(call.function.path)
            return code.holds(call.function) and not is_state
        if name in _FILLS:
            return bool(source.held) and self._containers.isdisjoint(call.function.path)
        if name in names.LEAVES_NOTHING:
            return False
        if library == DATA:
            return name not in names.OF_DATA and (call.use != "kept" or bool(source.held))
        return call.use == "ignored"

    def _is_a_store(self, call: Call, source: Source) -> bool:
        library, name = source.library, source.name
        if library in names.STORAGE:
            is_a_block = (library, name) == ("sqlalchemy", "begin") and call.is_used
            return name in names.STORES or is_a_block
        if name in names.EXECUTES and library != OWN:
            return library in self._committed or (library == DATA and not source.held)
        if library == UNTRACED or source.is_plain:
            is_a_model = call.function.path == ("<item>", "save")
            return is_a_model or name in names.ONLY_IN_DATABASES
        return f"{library}.{name}" in names.CONFIRMED or (name == "commit" and library != OWN)

    @cached_property
    def _committed(self) -> set[str]:
        """The libraries in which it ends transactions, so that they are those of databases."""
        calls = [c for c in (*self._code.calls, *self._closing.calls) if c.name in names.COMMITS]
        return {source.library for call in calls for source in self._sources(call)}

    def _is_settled(self, call: Call, *ends: str) -> bool:
        """Whether the same object is then told to write what it holds, and for every item."""
        return not self._code.compares and any(
            other.name in ends and other.function.path[:-1] == call.function.path[:-1] != ()
            for other in self._code.calls
        )
