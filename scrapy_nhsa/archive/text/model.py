"""What reading a file gives, and the limits that it keeps to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

MIB = 1024 * 1024

Status = Literal[
    "ok", "partial", "no_text", "unsupported", "encrypted", "damaged", "too_large", "missing"
]


@dataclass(frozen=True, slots=True)
class FileText:
    """The text of a file, or of one file inside a ZIP. Unless it is `ok`, `reason` says why."""

    name: str
    status: Status
    text: str = ""
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Limits:
    """Each holds for one attachment, with all that is packed inside it."""

    seconds: int = 60
    memory_bytes: int = 1536 * MIB
    file_bytes: int = 200 * MIB
    unpacked_bytes: int = 500 * MIB
    members: int = 2_000
    depth: int = 3
    characters: int = 10_000_000

    @property
    def out_of_memory(self) -> str:
        return f"it needs over {self.memory_bytes // MIB} MiB of memory"


class UnreadableError(Exception):
    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status: Status = status
