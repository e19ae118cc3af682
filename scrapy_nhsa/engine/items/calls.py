"""Finds the calls that a block of bytecode makes only for their effect."""

import dis
from collections.abc import Iterator
from types import CodeType

_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF")


def bare_calls(code: CodeType) -> Iterator[str]:
    """The name of each call that is a whole statement: `send` for `self.producer.send(item)`.

    One that is made on `self` or `cls` begins with a dot. One that is awaited is not bare.
    """
    depth, nones, previous = 0, 0, ""
    depths: dict[int, int] = {}  # Of the stack, at the targets of jumps.
    loads: list[tuple[int, str]] = []
    called = None
    for step in dis.get_instructions(code):
        if called and step.opname == "POP_TOP":
            yield called
        depth, called = depths.get(step.offset, depth), None
        if step.opcode in dis.hasjrel:
            depths[step.argval] = depth + dis.stack_effect(step.opcode, step.arg, jump=True)
        depth += dis.stack_effect(step.opcode, step.arg, jump=False)
        name = ""
        if step.opname.startswith(_LOADS):
            name = step.argval[-1] if isinstance(step.argval, tuple) else step.argval
            is_own = previous in ("self", "cls") and step.opname in _LOADS[:2]
            loads.append((depth, "." * is_own + name))
        elif step.opname == "LOAD_SPECIAL":  # Since Python 3.14, a `with` begins with a call.
            loads.append((depth, ""))
        elif step.opname in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            # What is called takes two places on the stack, below its arguments.
            called = next((each for at, each in reversed(loads) if at <= depth + 1), None)
            called = None if nones >= 3 else called  # So the end of a `with` calls `__exit__`.
        if step.opname != "PRECALL":
            nones = nones + 1 if (step.opname, step.argval) == ("LOAD_CONST", None) else 0
        previous = name
