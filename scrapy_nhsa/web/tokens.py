"""The service's credentials: the main token, named tokens, workers' JWTs and browser sessions."""

import hashlib
import hmac
import json
import logging
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypedDict

from filelock import FileLock

from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.errors import FormatError, NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.storage.atomic import atomic_write
from scrapy_nhsa.storage.secret import kept_secret

logger = logging.getLogger(__name__)

Role = Literal["read", "write", "worker"]

FORMAT = 1
SESSION_SECONDS = 12 * 3600
_NAME = re.compile(r"[\w.@-]{1,64}")
_SESSION = re.compile(r"([0-9]{1,12})\.([0-9a-f]{32})([0-9a-f]{64})")
"""A cookie: its expiry, its session's id, and their signature."""
_TOKEN = re.compile(r"[!-~]+")


@dataclass(frozen=True, slots=True)
class Caller:
    """The holder of a credential."""

    name: str
    role: Role
    by_cookie: bool = False


_MAIN, _READER = Caller("main", "write"), Caller("read-only", "read")


def main_token(options: Options) -> str:
    return kept_secret(options, "NHSA_API_TOKEN", "api_token")


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise SettingError("A token's name is 1 to 64 letters, digits, and any of _ . @ -")


class StoredToken(TypedDict):
    """What `tokens.json` keeps of one named token."""

    role: Role
    sha256: str
    created_at: str


class TokenFile:
    """`tokens.json`: the named tokens. It holds their digests, so it cannot be used to sign in."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "tokens.json"

    def read(self) -> dict[str, StoredToken]:
        try:
            content = json.loads(self.path.read_bytes())
            if content["format"] > FORMAT:
                raise FormatError(f"{self.path} is from a newer release of scrapy-nhsa; upgrade.")
            return {
                name: StoredToken(role=t["role"], sha256=t["sha256"], created_at=t["created_at"])
                for name, t in content["tokens"].items()
                if t["role"] in ("read", "write")
            }
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise FormatError(f"Cannot read {self.path}: {error!r}") from None

    def add(self, name: str, role: Role) -> str:
        """Make a named token and return it.

        Only its digest is stored, so it cannot be shown again.
        """
        check_name(name)
        token = secrets.token_hex(32)
        with self._edit() as records:
            if name in (*records, _MAIN.name, _READER.name):
                raise SettingError(f"The name {name!r} is taken.")
            created = now().isoformat(timespec="seconds")
            records[name] = StoredToken(role=role, sha256=_digest(token), created_at=created)
        return token

    def revoke(self, name: str) -> None:
        with self._edit() as records:
            if not records.pop(name, None):
                raise SettingError(f"No token that `token add` made is named {name!r}.")

    @contextmanager
    def _edit(self) -> Iterator[dict[str, StoredToken]]:
        try:
            with FileLock(self.path.with_suffix(".lock")):
                records = self.read()
                yield records
                text = json.dumps({"format": FORMAT, "tokens": records}, indent=2)
                with atomic_write(self.path, private=True) as new:
                    new.write(text.encode())
        except OSError as error:
            raise NhsaError(f"Cannot write {self.path}: {error}") from None


class Credentials:
    """Tells who holds a credential. A token added or revoked counts from the next request on."""

    def __init__(self, options: Options, verify_jwt: Callable[[str], str | None]) -> None:
        self._main = main_token(options)
        self._verify_jwt = verify_jwt
        read_only = options.text("NHSA_API_READ_TOKEN")
        for setting, token in (("NHSA_API_TOKEN", self._main), ("NHSA_API_READ_TOKEN", read_only)):
            if token and not _TOKEN.fullmatch(token):
                raise SettingError(f"{setting} must be ASCII with no spaces, to fit in a header.")
        if read_only == self._main:
            raise SettingError("NHSA_API_READ_TOKEN must differ from NHSA_API_TOKEN.")
        self._from_settings = {_digest(self._main): _MAIN}
        if read_only:
            self._from_settings[_digest(read_only)] = _READER
        self._file = TokenFile(options.data_dir)
        self._ended = options.data_dir / "signed-out"
        """Holds an empty file for each ended session, until its cookie would have expired."""
        self._version = self._file_version()
        self._known = self._read()

    def caller(self, token: str) -> Caller | None:
        # Looking up a digest takes a time that says nothing about the token.
        if known := self._callers().get(_digest(token)):
            return known
        worker = self._verify_jwt(token)
        return Caller(worker, "worker") if worker else None

    def session(self, caller: Caller) -> str:
        """The value of a caller's session cookie.

        It is not the token itself, because browsers send cookies to every port of a host.
        """
        digest = next(digest for digest, known in self._known.items() if known == caller)
        expiry, id = str(int(time.time()) + SESSION_SECONDS), secrets.token_hex(16)
        return f"{expiry}.{id}{self._sign(digest, expiry, id)}"

    def session_caller(self, session: str) -> Caller | None:
        """The caller whom a session cookie stands for, or None.

        A session holds on any process with the same tokens, and ends with its token.
        """
        if not (match := _SESSION.fullmatch(session)):
            return None
        expiry, id, signature = match.groups()
        if int(expiry) > time.time() and not (self._ended / f"{expiry}-{id}").exists():
            for digest, caller in self._callers().items():
                if hmac.compare_digest(signature, self._sign(digest, expiry, id)):
                    return replace(caller, by_cookie=True)
        return None

    def end_session(self, session: str) -> None:
        """Refuse this cookie and its copies, in every process that shares the data folder."""
        if not ((match := _SESSION.fullmatch(session)) and self.session_caller(session)):
            return
        try:
            self._ended.mkdir(exist_ok=True)
            (self._ended / f"{match[1]}-{match[2]}").touch()
            for file in self._ended.iterdir():
                if (end := file.name.partition("-")[0]).isdecimal() and int(end) < time.time():
                    file.unlink(missing_ok=True)
        except OSError as error:
            raise NhsaError(f"Cannot record the sign-out in {self._ended}: {error}") from None

    def _sign(self, *parts: str) -> str:
        return hmac.digest(self._main.encode(), " ".join(parts).encode(), "sha256").hex()

    def _callers(self) -> dict[str, Caller]:
        if (version := self._file_version()) != self._version:
            self._version = version
            try:
                self._known = self._read()
            except FormatError as error:
                logger.error("Named tokens are refused until this is mended: %s", error)
                self._known = self._from_settings
        return self._known

    def _read(self) -> dict[str, Caller]:
        named = {r["sha256"]: Caller(name, r["role"]) for name, r in self._file.read().items()}
        return named | self._from_settings

    def _file_version(self) -> tuple[int, ...]:
        try:
            facts = self._file.path.stat()
        except OSError:
            return ()
        return facts.st_ino, facts.st_mtime_ns, facts.st_size


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
