"""Makes the private Redis start again after its append-only file (AOF) was damaged.

A power cut can leave zeros where the last writes should be. Cutting them off gives the state of
a moment earlier. Files with any other damage are set aside, and the server starts empty.
"""

import logging
import os
import re
from pathlib import Path

from scrapy_nhsa.core.clock import now
from scrapy_nhsa.redis.supervisor import try_lock

logger = logging.getLogger(__name__)

_BLOCK = 2**20
_DAMAGE = re.compile(
    "(Bad file format|Unexpected end of file|Unknown command .*) reading the append only file"
    "|AOF MANIFEST FILE ERROR|The AOF file .* doesn't exist|the truncated file is not the last"
    "|Wrong signature trying to load DB|Wrong RDB checksum|Internal error in RDB reading"
    "|Short read or OOM loading DB"
)
"""What Redis and Valkey log before they give up on damaged files."""


def recover(folder: Path) -> bool:
    """Mend the files of a server that is not running. Returns whether anything was changed."""
    log = folder / "server.log"
    with (folder / "server.lock").open("a") as lock:
        if not try_lock(lock):
            return False
        files = [*folder.glob("appendonlydir/*.incr.aof"), *folder.glob("appendonly.aof")]
        if sum(map(_cut_zeros, files)):
            logger.warning(
                "The private Redis's file in %s ended in zeros, as after a power cut. They are "
                "cut off, and the work of its last moments is done again.",
                folder,
            )
            log.unlink(missing_ok=True)
            return True
        if log.exists() and _DAMAGE.search(log.read_text(errors="replace")):
            logger.warning(
                "The private Redis's files were damaged, and are now in %s. It starts empty: "
                "crawls begin anew, and the proxy pool must be filled again. The archive and the "
                "tasks are not affected.",
                _set_aside(folder, log),
            )
            return True
    return False


def _cut_zeros(path: Path) -> int:
    """Truncate a file before its trailing zero bytes, and count them."""
    with path.open("r+b") as file:
        size = end = file.seek(0, os.SEEK_END)
        while end:
            start = file.seek(max(0, end - _BLOCK))
            end = start + len(file.read(end - start).rstrip(b"\0"))
            if end > start:
                break
        if end < size:
            file.truncate(end)
    return size - end


def _set_aside(folder: Path, log: Path) -> Path:
    """The log goes last, so that a process that is killed meanwhile leaves the job to the next."""
    aside = folder / f"damaged-{now():%Y%m%d-%H%M%S-%f}"
    aside.mkdir()
    for path in (*folder.glob("appendonly*"), log):
        path.rename(aside / path.name)
    return aside
