"""Finds the calls that a block of bytecode makes: on what, with what, and for what use."""

import dis
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from types import CodeType
from typing import Literal, TypeAlias

from scrapy_nhsa.engine.traits.names import COLLECTS, RUNS, RUNS_WITH_A_CURSOR, WHOLE_ITEM, WRAPS

Path: TypeAlias = tuple[str, ...]
"""The names that lead to a value."""
Use: TypeAlias = Literal["ignored", "awaited", "kept"]

OWNERS = frozenset({"self", "cls", "spider"})
"""The arguments that outlive a call."""
NESTED = "<def>"
"""What the path of a nested function begins with."""
IMPORTED = "<import>"
"""What the path of a module begins with, if a function imports it itself."""
UNTRACED = "?"
"""The library of an object of which nothing shows how it was made."""
INTO, OUT_OF = "<in>", "[]"
"""The steps of a path into a container, and out of one by a key or a loop."""

_MOST_PATHS = 100
"""A value with more counts as unknown. Each `node = node.left or node.right` doubles them."""
_AWAITING = (
    "GET_AWAITABLE",
    "LOAD_CONST",
    "SEND",
    "YIELD_VALUE",
    "RESUME",
    "JUMP_BACK",
    "END_SEND",
)
_USES: dict[str, Use] = {"POP_TOP": "ignored", "GET_AWAITABLE": "awaited"}
_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_CLOSURE", "LOAD_GLOBAL", "LOAD_NAME")
_STORES = ("STORE_FAST", "STORE_DEREF", "STORE_NAME")
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_ADDS = ("LIST_APPEND", "LIST_EXTEND", "SET_ADD", "SET_UPDATE", "DICT_", "MAP_ADD")
_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACK")


@dataclass(frozen=True, slots=True)
class Value:
    """What is known of an expression."""

    path: Path = ("",)
    """The names that lead to it, as `self`, `db`, `rows` do to `self.db.rows()`.

    A local variable stands for the path of its value. A parameter is named in angle brackets, and
    the path of a literal begins with "".
    """
    texts: frozenset[str] = frozenset()
    """The constant texts that went into it."""
    has_data: bool = False
    """Whether a local variable went into it."""
    others: frozenset[Path] = frozenset()
    """The paths of what it may be instead, or may contain."""
    wholes: frozenset[str] = frozenset()
    """The parameters that went into it whole, and not by a field. A new dict counts as `item`."""

    @property
    def paths(self) -> frozenset[Path]:
        return self.others | {self.path}

    def member(self, name: str) -> "Value":
        others = frozenset((*path, name) for path in self.others)
        wholes = self.wholes if WHOLE_ITEM.search(name) else frozenset()
        return replace(self, path=(*self.path, name), others=others, wholes=wholes)

    @property
    def holder(self) -> str:
        """The attribute or the variable at which its path begins."""
        return next((name for name in self.path if name not in OWNERS), "")


_NULL = Value(())
"""What Python puts beside a function on the stack."""
TRUE = Value(("", "True"))


@dataclass(frozen=True, slots=True)
class Call:
    """One call. An assignment to a key is a call of `__setitem__`."""

    function: Value
    arguments: Sequence[Value]
    use: Use
    keywords: Sequence[str] | None = ()
    """The names of the last arguments. None if they are unpacked, as by `**row`."""
    caller: str = ""
    """The name of the function that makes it."""
    branch: int = 0
    """Where the innermost block around it begins that a comparison may skip, if there is one."""
    flag: str = ""
    """The parameter that must be true for it to be made, as in `if commit:`."""
    is_used: bool = False
    """Whether its result is used, awaited or not."""
    precedes_commit: bool = True
    """Whether its function may come to a `commit` after it, or has none."""

    @property
    def name(self) -> str:
        return next((name for name in self.function.path[::-1] if name != OUT_OF), "").strip("<>")

    @property
    def given(self) -> Value:
        return _joined(self.arguments)

    def passed_on(self) -> Iterator["Call"]:
        """The call that it makes in turn, as `deferToThread(store, item)` does."""
        rest = list(self.arguments[self.name == "run_in_executor" :])
        if self.name in RUNS and rest and rest[0].path[-1:] not in ((), ("",)):
            first = [self.function] if self.name in RUNS_WITH_A_CURSOR else []
            first = [Value(has_data=True)] if self.name.startswith("add") else first
            is_used = self.is_used and self.name in ("map", "to_thread", "run_in_executor")
            arguments = first + rest[1:]
            yield replace(self, function=rest[0], arguments=arguments, use="kept", is_used=is_used)


class CallFinder:
    """Follows values over the stack, once through the instructions and in their order."""

    def __init__(self, body: CodeType, texts: Mapping[str, str]) -> None:
        """`texts` are the variables whose text is known."""
        self.origins: list[tuple[str, Value]] = []
        """What it gives to each attribute and shared variable, and returns under its name."""
        self._body, self._texts = body, texts
        self._variables: dict[str, Value] = {}
        self._stack: list[Value] = []

    def calls_in(self, steps: Sequence[dis.Instruction]) -> Iterator[Call]:
        at_jumps: dict[int, list[Value]] = {}
        previous, deferred = "", 0
        branches, flags = _branches(steps, self._body)
        before_commit = _leading_to("commit", steps)
        for number, step in enumerate(steps):
            op, effect = step.opname, dis.stack_effect(step.opcode, step.arg, jump=False)
            if (other := at_jumps.pop(step.offset, None)) is not None:
                meet = len(other) == len(self._stack) and not previous.startswith(_ENDS)
                meet |= previous == "JUMP_BACKWARD"  # A loop may have filled a container.
                shared = list(map(_either, other, self._stack)) if meet else []
                self._stack = shared + other[len(shared) :]
            if step.opcode in dis.hasjrel:
                size = len(self._stack) + dis.stack_effect(step.opcode, step.arg, jump=True)
                at_jumps[step.argval] = [*self._stack, Value(), Value()][: max(size, 0)]
            if op == "PRECALL":
                deferred = effect
            elif op in _CALLS:
                first, second, *arguments = self._pop(1 - effect - deferred)
                function, deferred = second if first is _NULL else first, 0
                if first is not _NULL and second is not _NULL:  # A comprehension or a decorator.
                    arguments.insert(0, second)
                following = "".join(each.opname for each in steps[number + 1 : number + 2])
                keywords = self._keywords(steps[max(number - 2, 0) : number + 1])
                arguments = arguments[: -1 if op == "CALL_KW" else None]
                after = (each.opname for each in steps[number + 1 : number + 10])
                call = Call(
                    function,
                    arguments,
                    _USES.get(following, "kept"),
                    keywords,
                    self._body.co_name,
                    branches.get(step.offset, 0),
                    flags.get(step.offset, ""),
                    next((x for x in after if not x.startswith(_AWAITING)), "") != "POP_TOP",
                    step.offset in before_commit or not before_commit,
                )
                self._stack.append(_result_of(call))
                if function.path and function.path[-1]:  # Or Python calls it, as for a `with`.
                    yield from (call, *call.passed_on())
            elif op == "STORE_SUBSCR":
                value, owner, key = self._pop(3)
                yield Call(owner.member("__setitem__"), [key, value], "ignored")
            else:
                self._follow(step, effect)
            previous = op

    def _keywords(self, steps: Sequence[dis.Instruction]) -> Sequence[str] | None:
        """Those of the call with which `steps` end."""
        if steps[-1].opname == "CALL_FUNCTION_EX":
            return None
        found = [self._body.co_consts[each.arg or 0] for each in steps if each.opname == "KW_NAMES"]
        return tuple(steps[-2].argval if steps[-1].opname == "CALL_KW" else sum(found, ()))

    def _follow(self, step: dis.Instruction, effect: int) -> None:
        op, stack, size = step.opname, self._stack, len(self._stack) + effect
        names = step.argval if isinstance(step.argval, tuple) else [step.argval]
        if op.startswith(_LOADS):
            stack += [_NULL] * (effect - len(names)) + [self._load(name, op) for name in names]
        elif op.startswith(_STORES):
            for name in names[: 1 if "LOAD" in op else 2]:
                self._store(name, self._pop(1)[0], op)
            stack += [self._load(names[1], "LOAD_FAST")] if "LOAD" in op else []
        elif op in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SPECIAL", "IMPORT_FROM"):
            [owner] = stack[-1:] if op == "IMPORT_FROM" else self._pop(1)
            stack.append(owner.member("" if op == "LOAD_SPECIAL" else step.argval))
        elif op == "LOAD_SUPER_ATTR":
            self._pop(3)
            stack.append(Value(("super", step.argval)))
        elif op == "IMPORT_NAME":
            self._pop(2)
            stack.append(Value((IMPORTED, step.argval)))
        elif op == "STORE_ATTR":
            self.origins.append((step.argval, self._pop(2)[0]))
        elif op == "STORE_GLOBAL":
            self.origins.append((step.argval, self._pop(1)[0]))
        elif op in ("RETURN_VALUE", "YIELD_VALUE"):
            self.origins.append((self._body.co_name, self._pop(1)[0]))
            stack += [Value(has_data=True)] * (size - len(stack))
        elif op == "LOAD_CONST" and step.argval is None:
            stack.append(Value(("None",)))
        elif op == "LOAD_CONST" and step.argval is True:
            stack.append(TRUE)
        elif op == "LOAD_CONST" and isinstance(step.argval, CodeType):
            stack.append(Value((NESTED, step.argval.co_name)))
        elif op in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"):
            parts = self._pop(1 - effect)
            stack.append(replace(_joined(parts), path=parts[-1].path))
        elif op == "LOAD_CONST" and isinstance(step.argval, str):
            stack.append(Value(texts=frozenset(names)))
        elif is_a_subscript(step):
            owner, key = self._pop(2)
            has_data = owner.has_data or key.has_data
            stack.append(replace(owner.member(OUT_OF), texts=frozenset(), has_data=has_data))
        elif op.startswith("BEFORE_"):  # A `with` is taken to give its object.
            stack += [Value(), *self._pop(1)]
        elif op == "COPY":
            stack += stack[-step.argval :][:1]
        elif op == "SWAP" and len(stack) >= step.argval:
            stack[-1], stack[-step.argval] = stack[-step.argval], stack[-1]
        elif op.startswith(("BINARY_", "FORMAT_", "BUILD_STRING")):
            stack.append(_joined(self._pop(1 - effect)))
        elif op.startswith("BUILD_"):
            stack.append(_container_of(self._pop(1 - effect), "MAP" in op))
        elif op.startswith(_ADDS) and size >= step.argval:
            parts = self._pop(-effect)
            stack[-step.argval] = _container_of([stack[-step.argval], *parts], "MAP" in op)
        elif op.startswith(("FOR_ITER", "GET_ANEXT", "UNPACK_")):
            [whole] = self._pop(1)
            stack += [] if op.startswith("UNPACK_") else [whole]
            part = replace(whole.member(OUT_OF), has_data=True)
            stack += [part] * (size - len(stack))
        elif op != "PUSH_NULL":
            self._pop(max(-effect, 0))
            stack += [Value()] * (size - len(stack))
        stack += [_NULL] * (size - len(stack))

    def _pop(self, count: int) -> list[Value]:
        """The handler of an exception may take more than was seen to be put there."""
        return [self._stack.pop() if self._stack else Value() for _ in range(count)][::-1]

    def _load(self, name: str, op: str) -> Value:
        if name in self._variables and name not in OWNERS:
            return self._variables[name]
        is_local = op.startswith("LOAD_FAST") and name not in OWNERS
        texts = frozenset([self._texts[name]] if name in self._texts else [])
        has_data = not op.startswith(("LOAD_GLOBAL", "LOAD_NAME")) and name not in OWNERS
        wholes = frozenset([name] if has_data else [])
        return Value((f"<{name}>" if is_local else name,), texts, has_data, wholes=wholes)

    def _store(self, name: str, value: Value, op: str) -> None:
        path = value.path if value.path and value.path[0] else ("", name)
        self._variables[name] = replace(value, path=path, has_data=True)
        self.origins += [(f"<{name}>", value)] if op == "STORE_DEREF" else []


def is_a_comparison(step: dis.Instruction) -> bool:
    """A remainder counts as one, as in `if not count % 100`."""
    return step.opname == "COMPARE_OP" or (step.opname, step.argrepr) == ("BINARY_OP", "%")


def _branches(
    steps: Sequence[dis.Instruction], body: CodeType
) -> tuple[dict[int, int], dict[int, str]]:
    """The `Call.branch` and the `Call.flag` of each offset that has one."""
    branches, flags = dict[int, int](), dict[int, str]()
    parameters = body.co_varnames[: body.co_argcount + body.co_kwonlyargcount]
    meaningful = (step for step in steps if step.opname not in ("TO_BOOL", "COPY", "EXTENDED_ARG"))
    for test, jump in pairwise(meaningful):
        if is_a_comparison(test) and "_IF_" in jump.opname:
            branches |= dict.fromkeys(range(jump.offset, jump.argval, 2), jump.offset)
        elif (
            jump.opname.endswith("IF_FALSE") and "FAST" in test.opname and test.argval in parameters
        ):
            flags |= dict.fromkeys(range(jump.offset, jump.argval, 2), test.argval)
    return branches, flags


def _leading_to(name: str, steps: Sequence[dis.Instruction]) -> set[int]:
    """The offsets from which a use of `name` can be reached, if nothing raises."""
    before = defaultdict(list)
    for step, following in pairwise([*steps, *steps[-1:]]):
        if not step.opname.startswith(_ENDS):
            before[following.offset].append(step.offset)
        if step.opcode in dis.hasjrel:
            before[step.argval].append(step.offset)
    found = [step.offset for step in steps if step.argval == name]
    for offset in found:
        found += before.pop(offset, [])
    return set(found)


def is_a_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or (step.opname, step.argrepr) == ("BINARY_OP", "[]")


def _joined(values: Sequence[Value]) -> Value:
    return Value(
        texts=frozenset().union(*(each.texts for each in values)),
        has_data=any(each.has_data for each in values),
        wholes=frozenset().union(*(each.wholes for each in values)),
    )


def _paths_of(values: Sequence[Value]) -> frozenset[Path]:
    paths = (path for each in values for path in each.paths)
    found = frozenset(path for path in paths if path and path[0] not in ("", "None"))
    return found if len(found) <= _MOST_PATHS else frozenset({(UNTRACED,)})


def _container_of(values: Sequence[Value], is_a_dict: bool = False) -> Value:
    """Nested containers count as one."""
    paths = (path if path[-1] == INTO else (*path, INTO) for path in _paths_of(values))
    joined = _joined(values)
    wholes = joined.wholes | ({"item"} if is_a_dict and joined.has_data else set())
    return replace(joined, others=frozenset(paths), wholes=wholes)


def _result_of(call: Call) -> Value:
    """It goes by the path of the function, as a cursor does by `self.db.cursor`."""
    others = call.function.others | _paths_of(call.arguments if call.name in WRAPS else [])
    others |= _container_of(call.arguments if call.name in COLLECTS else []).others
    joined = _joined([call.function, *call.arguments])
    return replace(joined, path=call.function.path or ("",), others=others)


def _either(one: Value, other: Value) -> Value:
    """The value where two branches meet."""
    both = [one, other]
    path = max(one.path, other.path, key=lambda path: (path in _paths_of(both), len(path)))
    return one if one == other else replace(_joined(both), path=path, others=_paths_of(both))
