"""Makes the private Redis start again after its append-only file (AOF) was damaged.

A power cut can leave zeros where the last writes should be. Redis's own tool cuts the file before
the damage, which gives the state of an earlier moment. Any other damage fails the command
once, so that nobody takes what the next start finds for all that there was.
"""

import logging
import os
import re
import shutil
import subprocess
from pathlib import Path

from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.redis.supervisor import try_lock

logger = logging.getLogger(__name__)

_DAMAGE = re.compile(
    "(Bad file format|Unexpected end of file|Unknown command .*) reading the append only file"
    "|AOF MANIFEST FILE ERROR|The AOF file .* doesn't exist|the truncated file is not the last"
    "|Wrong signature trying to load DB|Wrong RDB checksum|Internal error in RDB reading"
    "|Short read or OOM loading DB"
)
"""What Redis and Valkey log before they give up on damaged files."""


def recover(folder: Path, program: str) -> bool:
    """Mend the files on which `program` has just given up. Returns whether there were any."""
    log = folder / "server.log"
    with (folder / "server.lock").open("a") as lock:
        if not (try_lock(lock) and log.exists() and _DAMAGE.search(log.read_text("latin-1"))):
            return False
        aside = folder / f"damaged-{now():%Y%m%d-%H%M%S-%f}"
        shutil.copytree(folder, aside, ignore=shutil.ignore_patterns("damaged-*", "*.lock"))
        last = _last_written(folder)
        ends_whole = last is not None and last.read_bytes().endswith(b"\r\n")
        if not (is_cut := last is not None and _cut(last, program)):
            shutil.rmtree(folder / "appendonlydir", ignore_errors=True)
            (folder / "appendonly.aof").unlink(missing_ok=True)
        log.unlink()  # Last, so that a process that is killed meanwhile leaves the job to the next.
    damage = f"The private Redis's files were damaged; a copy is in {aside}."
    if ends_whole or not is_cut:  # More is lost than the last moments.
        raise NhsaError(
            f"{damage} They cannot be mended, so queues and proxies are lost; the archive and the "
            "tasks are not. Bring them back with `scrapy nhsa restore BACKUP --only redis --force`"
            ", or run this again to go on without them."
        )
    logger.warning("%s They are cut before the damage, and later work is done again.", damage)
    return True


def _last_written(folder: Path) -> Path | None:
    files = [*folder.glob("appendonlydir/*.incr.aof"), *folder.glob("appendonly.aof")]
    return max(files, key=os.path.getmtime, default=None)


def _cut(last: Path, program: str) -> bool:
    """Run `redis-check-aof --fix`, which is the server's own program under that name.

    It gets only the file that was written last: Valkey 9's misreads the others.
    """
    size, command = last.stat().st_size, ["redis-check-aof", "--fix", str(last)]
    subprocess.run(command, executable=program, input=b"y\n", capture_output=True)
    return last.stat().st_size < size
