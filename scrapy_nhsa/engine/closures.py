"""Reads the variables that a function has from the functions around it."""

from collections.abc import Iterator
from types import CellType, FunctionType

_UNSET = CellType()


def cells_of(function: FunctionType) -> Iterator[tuple[str, CellType]]:
    """The name and the cell of each such variable that is set."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if cell != _UNSET:  # An empty cell is compared without a look at the other's content.
            yield name, cell
