"""Sums up what some bytecode names, changes and calls."""

import dis
import re
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from scrapy_nhsa.engine.traits import names
from scrapy_nhsa.engine.traits.calls import (
    OWNERS,
    Call,
    Use,
    Value,
    is_a_comparison,
    is_a_subscript,
)

_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")


@dataclass(slots=True)
class Usage:
    """What some functions, and those of the project that they name, make use of."""

    functions: set[FunctionType] = field(default_factory=set)
    calls: list[Call] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    """Those of the names that it reads as an attribute."""
    members: set[str] = field(default_factory=set)
    """What it uses of the objects that it keeps, such as `write` of `self.file`."""
    variables: set[str] = field(default_factory=set)
    keywords: set[object] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)
    emptied: set[str] = field(default_factory=set)
    """The attributes and variables that are given, or have, an empty container."""
    changed: set[str] = field(default_factory=set)
    origins: set[tuple[str, Value]] = field(default_factory=set)
    """What it gives to each attribute and shared variable, and what each function returns."""
    classes: list[type] = field(default_factory=list)
    """Its class, and then the project's classes that this names."""
    values: dict[str, Any] = field(default_factory=dict)
    """The variables that it has from its module, or from an enclosing function."""
    objects: set[str] = field(default_factory=set)
    """Those of them that could hold items."""
    handled: set[str] = field(default_factory=set)
    """The variables in which it does more than look something up."""
    of_response: set[str] = field(default_factory=set)
    """What it uses of a variable named `response`."""
    is_partial: bool = False
    """Whether it leads to more code than is read."""
    fills: bool = False
    """Whether it may put something into a container."""
    sets_keys: bool = False
    assigns: bool = False
    """Whether it sets what outlives the call to something that a local variable gives."""
    compares: bool = False
    """Whether it may count up to the size of a batch."""

    @property
    def words(self) -> set[Any]:
        return self.names | self.variables | self.keywords

    @property
    def begins_afresh(self) -> bool:
        return self.opens_file("wx") or self.erases or ":memory:" in self.texts

    @property
    def erases(self) -> bool:
        has_sql = any(map(names.ERASING_SQL.search, self.texts))
        return has_sql or bool(self.names & (names.REMOVES | names.DROPS))

    def called(self, use: Use) -> set[str]:
        return {call.name for call in self.calls if call.use == use}

    def opens_file(self, modes: str) -> bool:
        return has_mode(self.texts, modes) and bool(self.names & names.OPENS_A_FILE)

    def holds(self, value: Value) -> bool:
        """Whether `value` is, or belongs to, an object that outlives the call."""
        return bool(value.path) and (value.path[0] in OWNERS or value.path[0] in self.objects)


def has_mode(texts: set[str] | frozenset[str], modes: str) -> bool:
    """Whether one of `texts` is a file's mode that begins with a letter of `modes`."""
    return any(re.fullmatch(f"[{modes}][bt+]{{0,2}}", text) for text in texts)


def scan(steps: list[dis.Instruction], code: Usage, outer: set[str]) -> None:
    """Add to `code` what one block of bytecode names and changes.

    `outer` has the variables of enclosing functions, which outlive a call as global ones do.
    """
    chain: list[str] = []  # Such as `self.seen.add`, while it begins at `self` or a global name.
    is_empty, has_local, previous, variable = False, False, "", ""
    for number, step in enumerate(steps):
        op, value = step.opname, step.argval
        is_attribute, rest = op in _ATTRIBUTES, steps[number + 1 : number + 30]
        if op in ("LOAD_GLOBAL", "LOAD_DEREF") and not (rest and _is_a_lookup(rest)):
            code.handled.add(value)
        code.names |= {value} if step.opcode in dis.hasname else set()
        code.attributes |= {value} if is_attribute else set()
        fills = is_attribute and value in names.CHANGES
        fills = fills and not (value == "update" and _is_a_count(steps[number + 1 : number + 3]))
        code.fills |= fills
        if step.starts_line and previous.startswith(("STORE_", "POP_TOP")):  # A new statement.
            is_empty = has_local = False
        if op.startswith(("LOAD_FAST", "LOAD_DEREF")):
            variable = value[-1] if isinstance(value, tuple) else value
            chain = [variable] if variable in {*OWNERS, *outer} else []
        elif op == "LOAD_GLOBAL":
            chain, is_empty = [value], is_empty or value in names.CONTAINERS
        elif is_attribute and chain:
            is_empty |= value in names.CONTAINERS
            if chain[-1] not in ("self", "cls", "stdout", "stderr"):
                code.members.add(value)
                code.changed |= {chain[-1]} if fills else set()
            chain.append(value)
        elif is_attribute and variable == "response":
            code.of_response.add(value)
        elif op in ("STORE_ATTR", "STORE_GLOBAL") or (op == "STORE_DEREF" and value in outer):
            if chain or previous == "SWAP" or op != "STORE_ATTR":  # `SWAP` ends a `+=`.
                code.assigns |= has_local
                code.changed.add(value)
                code.assigned.add(value)
                code.emptied |= {value} if is_empty else set()
            else:
                code.sets_keys = True
        elif op == "LOAD_CONST" and isinstance(value, str):
            code.texts.add(value)
        if op in ("BUILD_LIST", "BUILD_MAP", "BUILD_SET"):
            is_empty |= not value
        elif op.endswith(("_EXTEND", "_UPDATE")):  # It fills the one just built.
            is_empty = False
        code.compares |= is_a_comparison(step)
        code.fills |= (previous, op) == ("BUILD_LIST", "BINARY_OP")  # As in `into += [item]`.
        if "LOAD_FAST" in op or op in ("LOAD_DEREF", "LOAD_CLOSURE"):
            code.variables.update(loaded := value if isinstance(value, tuple) else [value])
            has_local |= not {*OWNERS, *outer}.issuperset(loaded)
        code.sets_keys |= op in ("STORE_SUBSCR", "DELETE_SUBSCR")
        if not op.startswith(
            ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD")
        ):
            chain = []
        previous = op


def _is_a_count(steps: list[dis.Instruction]) -> bool:
    """Whether they begin a call with nothing or one whole number, as on a progress bar."""
    is_number = steps[0].opname in ("LOAD_CONST", "LOAD_SMALL_INT") and type(steps[0].argval) is int
    return steps[is_number].opname in ("PRECALL", "CALL")


def _is_a_lookup(steps: list[dis.Instruction]) -> bool:
    """Whether `steps` begin by looking a key up in the value just loaded."""
    if steps[0].opname == "CONTAINS_OP" or steps[0].argval in ("get", "items", "keys", "values"):
        return True
    depth = 0
    for step in steps:
        if depth == 1 and is_a_subscript(step):
            return True
        depth += dis.stack_effect(step.opcode, step.arg, jump=False)
        if depth < 1 or steps[0].opname in _ATTRIBUTES:
            break
    return False
