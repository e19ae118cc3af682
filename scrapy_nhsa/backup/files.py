"""The file store, the secrets that were made in the data folder, the settings and the spiders."""

import hashlib
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from scrapy_nhsa.archive.pages import PAGES_FOLDER
from scrapy_nhsa.backup.bundle import BackupPart, Bundle
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.storage.atomic import atomic_write
from scrapy_nhsa.storage.files import FOLDER, TEXT_FOLDER, MissingFileError, open_files

_FOLDERS = (FOLDER, TEXT_FOLDER, PAGES_FOLDER, "pages")
_KEY = "secret_key"
_TOKENS = ("api_token", "tokens.json")
_SETTINGS = "settings.py"
_SPIDERS = "spiders"


class StoredFiles(BackupPart):
    """Backs up attachments, pictures and fetched pages, from a folder or S3 into either."""

    def save(self, bundle: Bundle) -> int:
        with open_files(self.options) as files:
            for path in (path for folder in _FOLDERS for path in files.paths(folder)):
                with suppress(MissingFileError):  # As when its task has just expired.
                    data = files.get(path)
                    # A restore would put a damaged file in the place of a sound one.
                    if bundle.named.get(path) in (None, hashlib.sha256(data).hexdigest()):
                        bundle.zip.writestr(f"stored/{path}", data)
        bundle.manifest["missing"] += sorted(bundle.named.keys() - bundle.below("stored"))
        return len(bundle.below("stored"))

    def would_overwrite(self, bundle: Bundle) -> bool:
        """Never: a path belongs to one content, and files that came later are left."""
        with open_files(self.options) as files:
            files.ping()
        return False

    def restore(self, bundle: Bundle) -> None:
        with open_files(self.options) as files:
            for path in bundle.below("stored"):
                files.put(path, bundle.zip.read(f"stored/{path}"))


class Secrets(BackupPart):
    """Saves the key and the tokens, and restores only the key: see `restore_tokens`."""

    def save(self, bundle: Bundle) -> int:
        for name in (*_TOKENS, _KEY):
            with suppress(FileNotFoundError):
                bundle.zip.write(self.options.data_dir / name, f"secrets/{name}")
        return len(bundle.below("secrets"))

    def would_overwrite(self, bundle: Bundle) -> bool:
        return _KEY in bundle.below("secrets") and _differs(bundle, self.options.data_dir / _KEY)

    def restore(self, bundle: Bundle) -> None:
        if _KEY in bundle.below("secrets"):
            _restore_secret(bundle, self.options.data_dir / _KEY)


def missing_tokens(bundle: Bundle, folder: Path) -> list[str]:
    """The backup's files of tokens that the data folder lacks."""
    return [x for x in _TOKENS if x in bundle.below("secrets") and not (folder / x).exists()]


def restore_tokens(bundle: Bundle, folder: Path) -> str:
    """A step of its own: a backup cannot know which of its tokens were revoked after it."""
    if not (names := [name for name in _TOKENS if name in bundle.below("secrets")]):
        raise NhsaError("this backup holds no tokens")
    for name in names:
        _restore_secret(bundle, folder / name)
    return (
        f"Restored {' and '.join(names)}, as of {bundle.manifest['created_at']}. "
        "Look at `scrapy nhsa token list`, and revoke again any that was revoked since."
    )


def _differs(bundle: Bundle, path: Path) -> bool:
    return path.exists() and path.read_bytes() != bundle.zip.read(f"secrets/{path.name}")


def _restore_secret(bundle: Bundle, path: Path) -> None:
    if _differs(bundle, path):
        _keep_aside(path)  # Tasks that a restore leaves may be sealed with the old key.
    with atomic_write(path, private=True) as new:
        new.write(bundle.zip.read(f"secrets/{path.name}"))


def save_settings(bundle: Bundle) -> None:
    """With the spiders, since they are all that says which sites are crawled, and how."""
    if path := _settings_file():
        bundle.zip.writestr(_SETTINGS, path.read_bytes())
        for spider in sorted((path.parent / _SPIDERS).glob("*.py")):
            bundle.zip.writestr(f"{_SPIDERS}/{spider.name}", spider.read_bytes())


def settings_differ(bundle: Bundle) -> bool:
    if _SETTINGS not in bundle.zip.namelist():
        return False
    path = _settings_file()
    return not path or path.read_bytes() != bundle.zip.read(_SETTINGS)


def missing_spiders(bundle: Bundle) -> list[str]:
    """The names of the backup's spider files that the project lacks."""
    path = _settings_file()
    names = (name for name in bundle.below(_SPIDERS) if re.fullmatch(r"\w+\.py", name))
    return sorted(name for name in names if path and not (path.parent / _SPIDERS / name).exists())


def restore_settings(bundle: Bundle) -> str:
    """A step of its own, since the settings say where everything else is to go."""
    if _SETTINGS not in bundle.zip.namelist():
        raise NhsaError("this backup was made outside a project, so it has no settings file")
    if not (path := _settings_file()):
        raise NhsaError("there is no project here; make one with `scrapy nhsa init DIR`")
    said = ""
    for name in missing_spiders(bundle):
        with atomic_write(spider := path.parent / _SPIDERS / name) as new:
            new.write(bundle.zip.read(f"{_SPIDERS}/{name}"))
        said += f"Restored {spider}.\n"
    if not settings_differ(bundle):
        return f"{said}{path} is already as it was."
    kept = _keep_aside(path)
    path.write_bytes(bundle.zip.read(_SETTINGS))
    return f"{said}Restored {path}. The file that was there is now {kept.name}."


def _keep_aside(path: Path) -> Path:
    kept = path.with_name(f"{path.name}.{path.stat().st_mtime:.0f}.old")
    kept.touch(0o600)
    kept.write_bytes(path.read_bytes())
    return kept


def _settings_file() -> Path | None:
    module = sys.modules.get(os.environ.get("SCRAPY_SETTINGS_MODULE", ""))
    return Path(module.__file__) if module and module.__file__ else None
