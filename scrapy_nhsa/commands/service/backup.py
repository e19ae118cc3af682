"""`scrapy nhsa backup`: write the stores and the settings into one file."""

import argparse
import sys
from pathlib import Path

from scrapy_nhsa.backup.bundle import backups_in, manifest_of, new_name
from scrapy_nhsa.backup.rotation import fuller
from scrapy_nhsa.backup.steps import UNITS, back_up, describe
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options

FOLDER = "backups"


def add_skip(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--skip", action="append", default=[], choices=UNITS, help="leave out this part; repeatable"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    where = f"a folder, or a file that ends in .zip (default: {FOLDER} in the data folder)"
    parser.add_argument("path", nargs="?", type=Path, help=where)
    parser.add_argument("--keep", type=int, metavar="N", help="then delete all but the newest N")
    add_skip(parser)


def run(args: argparse.Namespace, options: Options) -> None:
    place = (args.path or options.data_dir / FOLDER).expanduser()
    is_file = place.suffix.lower() == ".zip"
    if place.suffix.lower() in (".tar", ".gz", ".tgz") and not place.is_dir():
        raise SettingError(f"a backup is a ZIP file; name a folder or a .zip, not {place.name}")
    if args.keep is not None and (args.keep < 1 or is_file):
        raise SettingError("--keep needs a number, 1 or more, and a folder to keep them in")
    path = place if is_file else place / new_name()
    print(f"Wrote {path}: {describe(back_up(options, path, args.skip))}.")
    if args.keep:
        _rotate(path, args.keep)
    if damaged := manifest_of(path).get("archive", {}).get("damaged"):
        raise NhsaError(
            f"the backup lacks the text of {', '.join(damaged)}, which is damaged in the archive; "
            "`scrapy crawl nhsa` fetches it again"
        )


def _rotate(new: Path, keep: int) -> None:
    backups = [new, *(each for each in reversed(backups_in(new.parent)) if each != new)]
    spared = fuller(backups[keep:], backups[:keep])
    for old in backups[keep:]:
        if old in spared:
            print(
                f"Warning: kept {old} too: it has {spared[old]} in the newer backups. "
                "Restore it, or delete it if the archive was meant to shrink.",
                file=sys.stderr,
            )
        else:
            old.unlink(missing_ok=True)
            print(f"Deleted {old}.")
