"""How a crawler tells its run which archive it writes to."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, slots=True)
class ArchiveId:
    """An archive's identity. Two workers have the same one only if they share an archive."""

    identity: str
    """The document store's own, which a copy of it has too."""
    place: str
    """What tells it from such a copy, and names its file store."""
    address: str
    """Where it is, fit to show."""

    def declare(self, crawler: object) -> None:
        """Say, before the crawler joins a run, that it writes to this archive."""
        vars(crawler)["nhsa_archive_id"] = self

    @classmethod
    def of(cls, crawler: object) -> Self | None:
        return vars(crawler).get("nhsa_archive_id")
