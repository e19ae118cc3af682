"""Makes the private Redis start again after its append-only file (AOF) was damaged.

A power cut can leave zeros where the last writes should be. Redis's own tool cuts the file before
the damage, which gives the state of an earlier moment. If it cannot, the server starts empty.
"""

import logging
import os
import re
import shutil
import subprocess
from pathlib import Path

from scrapy_nhsa.core.clock import now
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
        outcome = "They are cut before the damage, and the work after that is done again"
        if not _fix(folder, program):
            outcome = "It starts empty: crawls begin anew, and the proxy pool is filled again"
            shutil.rmtree(folder / "appendonlydir", ignore_errors=True)
            (folder / "appendonly.aof").unlink(missing_ok=True)
        log.unlink()  # Last, so that a process that is killed meanwhile leaves the job to the next.
    logger.warning("The private Redis's files were damaged; a copy is in %s. %s.", aside, outcome)
    return True


def _fix(folder: Path, program: str) -> bool:
    """Run `redis-check-aof --fix`, which is the server's own program under that name.

    It gets only the file that was written last: Valkey 9's misreads the others.
    """
    files = [*folder.glob("appendonlydir/*.incr.aof"), *folder.glob("appendonly.aof")]
    if not (last := max(files, key=os.path.getmtime, default=None)):
        return False
    size, command = last.stat().st_size, ["redis-check-aof", "--fix", str(last)]
    subprocess.run(command, executable=program, input=b"y\n", capture_output=True)
    return last.stat().st_size < size
