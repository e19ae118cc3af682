"""Compares the backups of a folder, so that one with less never takes the place of a fuller one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from scrapy_nhsa.archive.pages import PAGES_FOLDER
from scrapy_nhsa.backup.bundle import backups_in, outline
from scrapy_nhsa.storage.files import FOLDER

_NAMED = 3
_ARCHIVED_FILES = (f"stored/{FOLDER}/", f"stored/{PAGES_FOLDER}/")


@dataclass(frozen=True)
class BackupCounts:
    """The counts by which backups are compared. Those of a damaged one are zero."""

    path: Path
    parts: frozenset[str]
    documents: int
    records: int
    files: int
    began: str
    """When its archive's history began, which tells one archive from another; may be unknown."""
    missing: frozenset[str]
    """What its archive names and it lacks."""
    whole: bool
    """Whether nothing was found lost when it was made, or the loss was accepted."""

    @classmethod
    def of(cls, path: Path, manifest: dict[str, Any], names: list[str]) -> Self:
        counts, archive = manifest.get("counts", {}), manifest.get("archive", {})
        return cls(
            path=path,
            parts=frozenset(counts),
            documents=counts.get("archive", 0),
            records=archive.get("records", 0),
            files=sum(name.startswith(_ARCHIVED_FILES) for name in names),
            began=archive.get("began", ""),
            missing=frozenset(manifest.get("missing", ())),
            whole=manifest.get("whole", bool(counts) and not archive.get("damaged")),
        )

    def beyond(self, other: "BackupCounts", skip: Collection[str] = ()) -> dict[str, str]:
        """In which respects this holds more than `other`, each with a phrase that says so."""
        sizes = [
            ("archive", "documents", self.documents, other.documents),
            ("archive", "records of history", self.records, other.records),
            ("files", "files", self.files, other.files),
        ]
        more = {
            unit: f"{own:,} {unit} against {theirs:,}"
            for part, unit, own, theirs in sizes
            if own > theirs and part not in skip
        }
        if "archive" not in skip and self.began and other.began not in ("", self.began):
            more["began"] = f"the history of another archive, begun on {self.began[:10]}"
        absent = self.parts.intersection(("tasks", "secrets")).difference(other.parts, skip)
        return more | {part: f"the {part}" for part in sorted(absent)}


def contents_in(folder: Path) -> list[BackupCounts]:
    """Newest first."""
    return [BackupCounts.of(path, *outline(path)) for path in reversed(backups_in(folder))]


def losses(new: BackupCounts, earlier: Sequence[BackupCounts]) -> list[str]:
    """A sentence for each loss that `new` shows, and no whole backup of `earlier` has accepted."""
    whole = [each for each in earlier if each.whole]
    found = []
    if missing := sorted(new.missing.difference(*(each.missing for each in whole))):
        rest = f" and {len(missing) - _NAMED:,} more" if len(missing) > _NAMED else ""
        found.append(
            f"It lacks what the archive names: {', '.join(missing[:_NAMED])}{rest}. "
            "`scrapy nhsa restore BACKUP --only files` brings files back, and `scrapy nhsa "
            "verify --repair` has the next crawl fetch what the site still has."
        )
    for part in sorted(new.parts & {"archive", "files"}):
        last = next((each for each in whole if part in each.parts), None)
        if last and (more := last.beyond(new, skip=last.parts - {part})):
            found.append(
                f"{last.path} has {', '.join(more.values())}. Restore that, or check that this "
                "runs with the service's settings."
            )
    return found


def fuller(
    others: Sequence[BackupCounts], kept: Sequence[BackupCounts], skip: Collection[str] = ()
) -> dict[Path, str]:
    """Those of `others` (newest first) that hold the last copy of something, with what it is."""
    found, holders = {}, list(kept)
    for each in others:
        first, *rest = (each.beyond(holder, skip) for holder in holders)
        if unique := [text for what, text in first.items() if all(what in more for more in rest)]:
            found[each.path] = ", ".join(unique)
            holders.append(each)
    return found
