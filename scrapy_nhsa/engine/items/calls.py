"""Finds the calls that a block of bytecode makes, and what becomes of their results."""

import dis
from collections.abc import Iterator
from types import CodeType
from typing import Literal, TypeAlias

Use: TypeAlias = Literal["ignored", "awaited", "kept"]

_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF")
_IMPLICIT = ("MAKE_FUNCTION", "LOAD_ASSERTION_ERROR", "LOAD_COMMON_CONSTANT")
"""Python itself calls what these give: a comprehension, or the error of an `assert`."""
_USES: dict[str, Use] = {"POP_TOP": "ignored", "GET_AWAITABLE": "awaited"}


def calls_in(code: CodeType) -> Iterator[tuple[str, Use]]:
    """Each call's name and use: `("send", "ignored")` for the statement `self.out.send(item)`.

    The name of one that is made on `self` or `cls` begins with a dot.
    """
    depth, nones, previous = 0, 0, ""
    depths: dict[int, int] = {}  # Of the stack, at the targets of jumps.
    loads: list[tuple[int, str]] = []
    implicit: set[int] = set()
    called = None
    for step in dis.get_instructions(code):
        if called:
            yield called, _USES.get(step.opname, "kept")
        depth, called = depths.get(step.offset, depth), None
        if step.opcode in dis.hasjrel:
            depths[step.argval] = depth + dis.stack_effect(step.opcode, step.arg, jump=True)
        depth += dis.stack_effect(step.opcode, step.arg, jump=False)
        implicit = {at for at in implicit if at <= depth}
        name = ""
        if step.opname.startswith(_LOADS):
            name = step.argval[-1] if isinstance(step.argval, tuple) else step.argval
            is_own = previous in ("self", "cls") and step.opname in _LOADS[:2]
            loads.append((depth, "." * is_own + name))
        elif step.opname == "LOAD_SPECIAL":  # Since Python 3.14, a `with` begins with a call.
            loads.append((depth, ""))
        elif step.opname in _IMPLICIT:
            implicit.add(depth)
        elif step.opname == "CALL" and depth in implicit:
            implicit.remove(depth)
        elif step.opname in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            # What is called takes two places on the stack, below its arguments.
            called = next((each for at, each in reversed(loads) if at <= depth + 1), None)
            called = None if nones >= 3 else called  # So the end of a `with` calls `__exit__`.
        if step.opname != "PRECALL":
            nones = nones + 1 if (step.opname, step.argval) == ("LOAD_CONST", None) else 0
        previous = name
