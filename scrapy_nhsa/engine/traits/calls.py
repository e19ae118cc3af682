"""Finds the calls that a block of bytecode makes: on what, with what, and for what use."""

import dis
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

Use: TypeAlias = Literal["ignored", "awaited", "kept"]

OWNERS = frozenset({"self", "cls", "spider"})
"""The arguments that outlive a call."""

_USES: dict[str, Use] = {"POP_TOP": "ignored", "GET_AWAITABLE": "awaited"}
_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME")
_STORES = ("STORE_FAST", "STORE_DEREF", "STORE_NAME")
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_COMBINES = ("BUILD_", "BINARY_", "LIST_", "SET_", "DICT_", "MAP_", "FORMAT_", "GET_", "MAKE_F")
_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACK")
_ALL_FIELDS = ("asdict", "copy", "deepcopy", "dict", "item", "items", "model_dump", "values")


@dataclass(frozen=True, slots=True)
class Value:
    """What is known of an expression."""

    path: tuple[str, ...] = ("",)
    """The names that lead to it, as `self`, `db`, `rows` do to `self.db[name].rows()`.

    A local variable stands for the path of its value, or else is named in angle brackets.
    """
    texts: frozenset[str] = frozenset()
    """The constant texts that went into it."""
    has_data: bool = False
    """Whether a local variable went into it."""
    has_item: bool = False
    """Whether a whole item went into it, and not only fields."""

    @property
    def holder(self) -> str:
        """The attribute or the variable at which its path begins."""
        return next((name for name in self.path if name not in OWNERS), "")


_NULL = Value(())
"""What Python puts beside a function on the stack."""


@dataclass(frozen=True, slots=True)
class Call:
    """One call. An assignment to a key is a call of `__setitem__`."""

    function: Value
    arguments: Sequence[Value]
    use: Use

    @property
    def name(self) -> str:
        return self.function.path[-1].strip("<>")

    @property
    def root(self) -> str:
        return self.function.path[0]

    @property
    def given(self) -> Value:
        return _joined(self.arguments)


class CallFinder:
    """Follows values over the stack, once through the instructions and in their order."""

    def __init__(self, items: Container[str], texts: Mapping[str, str]) -> None:
        """`items` are the variables that hold an item, and `texts` those whose text is known."""
        self.attributes: dict[str, Value] = {}
        """What was assigned to each attribute."""
        self._items, self._texts = items, texts
        self._variables: dict[str, Value] = {}
        self._stack: list[Value] = []

    def calls_in(self, steps: Sequence[dis.Instruction]) -> Iterator[Call]:
        at_jumps: dict[int, list[Value]] = {}
        previous, deferred = "", 0
        for number, step in enumerate(steps):
            op, effect = step.opname, dis.stack_effect(step.opcode, step.arg, jump=False)
            if (other := at_jumps.pop(step.offset, None)) is not None:
                meet = len(other) == len(self._stack) and not previous.startswith(_ENDS)
                self._stack = list(map(_either, other, self._stack)) if meet else other
            if step.opcode in dis.hasjrel:
                size = len(self._stack) + dis.stack_effect(step.opcode, step.arg, jump=True)
                at_jumps[step.argval] = [*self._stack, Value(), Value()][: max(size, 0)]
            if op == "PRECALL":
                deferred = effect
            elif op in _CALLS:
                first, second, *arguments = taken = self._pop(1 - effect - deferred)
                function, deferred = second if first is _NULL else first, 0
                self._stack.append(replace(_joined(taken), path=function.path or ("",)))
                following = "".join(each.opname for each in steps[number + 1 : number + 2])
                if function.path and function.path[-1]:  # Or Python calls it, as for a `with`.
                    yield Call(function, arguments, _USES.get(following, "kept"))
            elif op == "STORE_SUBSCR":
                value, owner, key = self._pop(3)
                function = replace(owner, path=(*owner.path, "__setitem__"))
                yield Call(function, [key, value], "ignored")
            else:
                self._follow(step, effect)
            previous = op

    def _follow(self, step: dis.Instruction, effect: int) -> None:
        op, stack, size = step.opname, self._stack, len(self._stack) + effect
        names = step.argval if isinstance(step.argval, tuple) else [step.argval]
        if op.startswith(_LOADS):
            stack += [_NULL] * (effect - len(names)) + [self._load(name, op) for name in names]
        elif op.startswith(_STORES):
            for name in names[: 1 if "LOAD" in op else 2]:
                self._store(name, *self._pop(1))
            stack += [self._load(names[1], "LOAD_FAST")] if "LOAD" in op else []
        elif op in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SPECIAL", "IMPORT_FROM"):
            [owner] = stack[-1:] if op == "IMPORT_FROM" else self._pop(1)
            name = "" if op == "LOAD_SPECIAL" else step.argval
            has_item = owner.has_item and name in _ALL_FIELDS
            stack.append(replace(owner, path=(*owner.path, name), has_item=has_item))
        elif op == "LOAD_SUPER_ATTR":
            self._pop(3)
            stack.append(Value(("super", step.argval)))
        elif op == "IMPORT_NAME":
            self._pop(2)
            stack.append(Value(tuple(step.argval.split("."))))
        elif op == "STORE_ATTR":
            self.attributes[step.argval] = self._pop(2)[0]
        elif op == "LOAD_CONST" and isinstance(step.argval, str):
            stack.append(Value(texts=frozenset(names)))
        elif is_a_subscript(step):
            owner, key = self._pop(2)
            stack.append(Value(owner.path, has_data=owner.has_data or key.has_data))
        elif op.startswith("BEFORE_"):  # A `with` is taken to give its object.
            stack += [Value(), *self._pop(1)]
        elif op == "COPY":
            stack += stack[-step.argval :][:1]
        elif op == "SWAP" and len(stack) >= step.argval:
            stack[-1], stack[-step.argval] = stack[-step.argval], stack[-1]
        elif op.startswith(_COMBINES) and effect <= 0:
            stack.append(_joined(self._pop(1 - effect)))
        elif op != "PUSH_NULL":
            is_part = op.startswith(("FOR_ITER", "UNPACK_"))
            self._pop(max(-effect, 0) + op.startswith("UNPACK_"))
            stack += [Value(has_data=is_part)] * (size - len(stack))
        stack += [_NULL] * (size - len(stack))

    def _pop(self, count: int) -> list[Value]:
        """The handler of an exception may take more than was seen to be put there."""
        return [self._stack.pop() if self._stack else Value() for _ in range(count)][::-1]

    def _load(self, name: str, op: str) -> Value:
        if name in self._variables and name not in OWNERS:
            return self._variables[name]
        is_local = op.startswith("LOAD_FAST") and name not in OWNERS
        texts = frozenset([self._texts[name]] if name in self._texts else [])
        has_data = is_local or (op == "LOAD_DEREF" and name not in OWNERS)
        return Value((f"<{name}>" if is_local else name,), texts, has_data, name in self._items)

    def _store(self, name: str, value: Value) -> None:
        path = value.path if value.path and value.path[0] else (f"<{name}>",)
        has_item = value.has_item or name in self._items
        self._variables[name] = Value(path, value.texts, has_data=True, has_item=has_item)


def is_a_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or (step.opname, step.argrepr) == ("BINARY_OP", "[]")


def _joined(values: Sequence[Value]) -> Value:
    return Value(
        texts=frozenset().union(*(each.texts for each in values)),
        has_data=any(each.has_data for each in values),
        has_item=any(each.has_item for each in values),
    )


def _either(one: Value, other: Value) -> Value:
    """The value where two branches meet."""
    path = max(one.path, other.path, key=lambda path: (path[:1] != ("",), len(path)))
    return one if one == other else replace(_joined([one, other]), path=path)
