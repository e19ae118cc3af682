"""Loads and runs the Lua scripts of a package's `lua` folder."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any

from redis import Redis
from redis.exceptions import NoScriptError, ResponseError

_INCLUDE = "--! include "
_EXTENSION = "--! extension"
_POSITION = re.compile(r"user_script: ?(\d+)")


class Script:
    """`lua/<name>.lua` of `package`, after the Lua text `header`.

    A line `--! include other` stands for that file, once. A line `--! extension` stands for the
    file that `extension` names by its package and name, if there is one.
    """

    def __init__(
        self, package: str, name: str, header: str = "", extension: tuple[str, str] | None = None
    ) -> None:
        included = set()

        def read(package: str, name: str) -> Iterator[tuple[str, str]]:
            text = (files(package) / "lua" / f"{name}.lua").read_text("utf-8")
            for number, line in enumerate(text.splitlines(), 1):
                if line.startswith(_INCLUDE) and line not in included:
                    included.add(line)
                    yield from read(package, line.removeprefix(_INCLUDE))
                elif line == _EXTENSION and extension:
                    yield from read(*extension)
                else:
                    yield line, f"{name}.lua:{number}"

        lines = [*((line, "header") for line in header.splitlines()), *read(package, name)]
        self.source = "".join(f"{line}\n" for line, _ in lines)
        self._places = [place for _, place in lines]
        self._sha = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()

    def __call__(
        self, client: Redis, keys: Sequence[str], args: Sequence[str | bytes | float] = ()
    ) -> Any:
        call: list[Any] = [len(keys), *keys, *args]
        try:
            try:
                return client.evalsha(self._sha, *call)
            except NoScriptError:  # A restarted or promoted server has an empty script cache.
                return client.eval(self.source, *call)
        except ResponseError as error:  # Redis counts the lines of the joined text.
            error.args = (_POSITION.sub(lambda line: self._places[int(line[1]) - 1], str(error)),)
            raise
