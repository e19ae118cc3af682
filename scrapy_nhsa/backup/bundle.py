"""The backup file: its name, its manifest, its parts, and writing it whole or not at all."""

import json
import shutil
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.errors import FormatError, NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.storage.atomic import atomic_write
from scrapy_nhsa.storage.errors import disk_error
from scrapy_nhsa.storage.files import checked

FORMAT_VERSION = 1
_MANIFEST = "manifest.json"
_SCRATCH = ".nhsa-backup-"
_ABANDONED_SECONDS = 2 * 86_400
_NAMES = "nhsa-????????-??????-???.zip"
_DAMAGE = (BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class Bundle:
    """An open backup file and its manifest."""

    zip: ZipFile
    scratch: Path
    """An empty folder on a real disk, for databases on their way in or out."""
    manifest: dict[str, Any] = field(default_factory=dict)
    named: dict[str, str] = field(default_factory=dict)
    """The checksum of each file that the saved archive names, by its path."""

    @property
    def path(self) -> Path:
        """The file of a backup that is being read."""
        return Path(str(self.zip.filename)).absolute()

    def below(self, folder: str) -> list[str]:
        """The members under `folder`, relative to it."""
        inside = (name for name in self.zip.namelist() if name.startswith(f"{folder}/"))
        return [name.partition("/")[2] for name in inside if not name.endswith("/")]

    def unpack(self, name: str) -> Path:
        return Path(self.zip.extract(name, self.scratch))


class BackupPart(ABC):
    """One kind of data that a backup saves and restores."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @abstractmethod
    def save(self, bundle: Bundle) -> int:
        """Add this part to the backup, and count what it holds. The service may be running."""

    @abstractmethod
    def would_overwrite(self, bundle: Bundle) -> bool:
        """Whether `restore` would replace something. Raises NhsaError if it could not work."""

    @abstractmethod
    def restore(self, bundle: Bundle) -> None:
        """Make this part what it was. After an interruption it can be run again."""


def new_name() -> str:
    """Names sort by age."""
    return f"nhsa-{now():%Y%m%d-%H%M%S-%f}"[:-3] + ".zip"


def backups_in(folder: Path) -> list[Path]:
    """Oldest first. Only files that `new_name` named."""
    return sorted(folder.glob(_NAMES))


def outline(path: Path) -> tuple[dict[str, Any], list[str]]:
    """A backup's manifest and member names, unchecked; both empty if the file is damaged."""
    try:
        with ZipFile(path) as archive:
            return dict(json.loads(archive.read(_MANIFEST))), archive.namelist()
    except OSError as error:
        raise disk_error(error, path) from None
    except _DAMAGE:
        return {}, []


@contextmanager
def create(path: Path) -> Iterator[Bundle]:
    """`path` appears only once it is complete and on disk, and only this user can read it."""
    if path.exists():
        raise NhsaError(f"{path} exists already; choose another name, or a folder")
    with (
        _scratch(path.parent, blame=path) as scratch,
        atomic_write(path, private=True, draft_dir=scratch) as file,
        ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        made = now().isoformat(timespec="seconds")
        facts = {"format": FORMAT_VERSION, "created_at": made, "missing": []}
        yield Bundle(archive, scratch, facts)
        archive.writestr(_MANIFEST, json.dumps(facts, ensure_ascii=False, indent=2))


@contextmanager
def read(path: Path, data_dir: Path) -> Iterator[Bundle]:
    """Every checksum and name is checked first, so that a bad file changes nothing."""
    try:
        with ZipFile(path) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] > FORMAT_VERSION:
                raise FormatError(f"{path} is from a newer release of scrapy-nhsa; upgrade")
            if damaged := archive.testzip():
                raise BadZipFile(f"{damaged} fails its checksum")
            for name in archive.namelist():
                checked(name.removesuffix("/"))
    except OSError as error:
        raise disk_error(error, path) from None
    except _DAMAGE as error:
        raise FormatError(f"{path} is not a backup, or is damaged: {error}") from None
    with _scratch(data_dir, blame=data_dir) as scratch, ZipFile(path) as archive:
        yield Bundle(archive, scratch, manifest)


@contextmanager
def _scratch(parent: Path, *, blame: Path) -> Iterator[Path]:
    try:
        parent.mkdir(parents=True, exist_ok=True)
        for left in parent.glob(f"{_SCRATCH}*"):  # By a command that was killed.
            if left.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(left, ignore_errors=True)
        with TemporaryDirectory(dir=parent, prefix=_SCRATCH) as folder:
            yield Path(folder)
    except OSError as error:
        raise disk_error(error, Path(error.filename or blame)) from None
