"""Reads settings: `-s` wins over the environment, and that over `settings.py`."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, overload

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.conf import closest_scrapy_cfg

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.redact import redact

_FLAGS = {"1": True, "true": True, "yes": True, "on": True}
_FLAGS |= {"0": False, "false": False, "no": False, "off": False}


class Options:
    """Typed access to settings. An empty value counts as unset; a bad one is named."""

    def __init__(self, settings: BaseSettings) -> None:
        self.settings = settings

    def get(self, name: str, default: Any = None) -> Any:
        value = self.settings.get(name)
        if (self.settings.getpriority(name) or 0) < SETTINGS_PRIORITIES["cmdline"]:
            value = os.environ.get(name) or value
        return default if value is None or value == "" else value

    @overload
    def text(self, name: str) -> str | None: ...
    @overload
    def text(self, name: str, default: str) -> str: ...
    def text(self, name: str, default: str | None = None) -> str | None:
        value = self.get(name, default)
        return None if value is None else str(value).strip()

    def flag(self, name: str, default: bool = False) -> bool:
        try:
            return _FLAGS[self.text(name, str(default)).lower()]
        except KeyError:
            raise self.invalid(name, "true or false") from None

    def integer(self, name: str, default: int, *, minimum: int = 0) -> int:
        try:
            if (value := int(self.text(name, str(default)))) >= minimum:
                return value
        except ValueError:
            pass
        raise self.invalid(name, f"a whole number, {minimum} or more")

    def number(self, name: str, default: float, *, minimum: float = 0) -> float:
        try:
            if minimum <= (value := float(self.text(name, str(default)))) < math.inf:
                return value
        except ValueError:
            pass
        raise self.invalid(name, f"a number, {minimum:g} or more")

    def choice(self, name: str, default: str, choices: Sequence[str]) -> str:
        if (value := self.text(name, default).lower()) not in choices:
            raise self.invalid(name, f"one of {', '.join(choices)}")
        return value

    def strings(self, name: str) -> list[str]:
        """Read a setting that is a list, or text with commas between its values."""
        value = self.get(name, ())
        parts = value if isinstance(value, list | tuple | set) else str(value).split(",")
        return [text for part in parts if (text := str(part).strip())]

    @property
    def data_dir(self) -> Path:
        """`NHSA_DATA_DIR`; a relative one lies beside `scrapy.cfg`. It may not exist yet."""
        project = Path(closest_scrapy_cfg() or "scrapy.cfg").parent
        return (project / Path(self.text("NHSA_DATA_DIR", "data")).expanduser()).resolve()

    def invalid(self, name: str, wanted: str) -> SettingError:
        return SettingError(f"{name} must be {wanted}, not {redact(repr(self.get(name)))}")
