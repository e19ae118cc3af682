"""Making a backup, and restoring one."""

from collections.abc import Collection
from pathlib import Path

from scrapy_nhsa.archive.moved import moved_to
from scrapy_nhsa.backup.bundle import BackupPart, Bundle, create
from scrapy_nhsa.backup.databases import ArchivePart, MongoTasksPart, SqliteTasksPart
from scrapy_nhsa.backup.files import Secrets, StoredFiles, save_settings
from scrapy_nhsa.backup.redis_keys import RedisKeys
from scrapy_nhsa.backup.rotation import BackupCounts, contents_in, losses
from scrapy_nhsa.core.errors import FormatError, NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.storage.atomic import atomic_write
from scrapy_nhsa.storage.errors import StorageError
from scrapy_nhsa.storage.mongo import mongo_url
from scrapy_nhsa.storage.restoring import refuse_unfinished_restore, restore_marker

UNITS = {
    "redis": "Redis keys",
    "archive": "documents",
    "tasks": "tasks",
    "files": "files",
    "secrets": "secrets",
}
"""The parts, and what each counts."""

Counts = dict[str, int]


def _parts(options: Options, skip: Collection[str]) -> dict[str, BackupPart]:
    """In this order, whatever a part of a running service refers to is saved after it."""
    tasks = MongoTasksPart if mongo_url(options) else SqliteTasksPart
    kinds = zip(UNITS, (RedisKeys, ArchivePart, tasks, StoredFiles, Secrets), strict=True)
    return {name: kind(options) for name, kind in kinds if name not in skip}


def back_up(
    options: Options, path: Path, skip: Collection[str] = (), *, accept_loss: bool = False
) -> tuple[Counts, list[str]]:
    """Save all that is there. Returns its counts, and a sentence for each loss that it shows."""
    refuse_unfinished_restore(options.data_dir)
    with create(path) as bundle:
        counts = {name: part.save(bundle) for name, part in _parts(options, skip).items()}
        # Else a timer in the wrong folder would push out the good backups with empty ones.
        if not any(count for name, count in counts.items() if name != "secrets"):
            raise NhsaError(
                f"there is nothing to back up in {options.data_dir} or the stores; "
                "run this in the project's folder, with the service's settings"
            )
        bundle.manifest["counts"] = counts
        new = BackupCounts.of(path, bundle.manifest, bundle.zip.namelist())
        try:
            lost = losses(new, contents_in(path.parent))
        except StorageError as error:  # The new backup is worth having all the same.
            lost = [f"It could not be compared with the older ones: {error}."]
        if "archive" in counts and (address := moved_to(options, new.records)):
            lost.append(
                f"The archive in {options.data_dir} is as it was when it was copied to {address}. "
                "Set NHSA_STORE_URL, to back up the one in use."
            )
        bundle.manifest["whole"] = accept_loss or not lost
        save_settings(bundle)
    return counts, lost


def restore(options: Options, bundle: Bundle, skip: Collection[str], *, force: bool) -> Counts:
    """Every part is checked before the first is changed."""
    counts = {name: count for name, count in bundle.manifest["counts"].items() if name not in skip}
    parts = _parts(options, UNITS.keys() - counts)
    if parts.keys() - {"files"}:
        RedisKeys(options).refuse_live_workers()
    taken = [UNITS[name] for name, part in parts.items() if part.would_overwrite(bundle)]
    if taken and not force:
        raise NhsaError(
            f"there are {', '.join(taken)} here already, and nothing was changed; "
            "add --force to replace them with the backup's"
        )
    marker = restore_marker(options.data_dir)
    was_whole = not marker.exists()
    with atomic_write(marker) as file:
        file.write(bytes(bundle.path))
    # Redis goes first, as only trying tells whether it can read the keys. The files go before the
    # documents that name them.
    for name in sorted(parts, key=lambda name: (name != "redis", name != "files")):
        try:
            parts[name].restore(bundle)
        except FormatError:
            if name == "redis" and was_whole:
                marker.unlink()
            raise
    marker.unlink()
    return counts


def describe(counts: Counts) -> str:
    return ", ".join(f"{UNITS[name]} {count:,}" for name, count in counts.items())
