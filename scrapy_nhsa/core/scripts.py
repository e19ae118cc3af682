"""Loads and runs the Lua scripts of a package's `lua` folder."""

import hashlib
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from redis import Redis
from redis.exceptions import NoScriptError

_INCLUDE = re.compile(r"^--! include (\S+)$", re.MULTILINE)


class Script:
    """`lua/<name>.lua` of `package`. A line `--! include other` stands for that file, once."""

    def __init__(self, package: str, name: str) -> None:
        folder, included = files(package) / "lua", set()

        def read(name: str) -> str:
            if name in included:
                return ""
            included.add(name)
            text = (folder / f"{name}.lua").read_text("utf-8")
            return _INCLUDE.sub(lambda line: read(line[1]), text)

        self.source = read(name)
        self._sha = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()

    def __call__(
        self, client: Redis, keys: Sequence[str], args: Sequence[str | bytes | float] = ()
    ) -> Any:
        call: list[Any] = [len(keys), *keys, *args]
        try:
            return client.evalsha(self._sha, *call)
        except NoScriptError:  # A restarted or promoted server has an empty script cache.
            return client.eval(self.source, *call)
