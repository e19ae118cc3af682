"""`scrapy nhsa backup`: write the stores and the settings into one file."""

import argparse
from pathlib import Path

from scrapy_nhsa.backup.bundle import new_name
from scrapy_nhsa.backup.rotation import contents_in, fuller
from scrapy_nhsa.backup.steps import UNITS, back_up, describe
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.project import refuse_shadowed

FOLDER = "backups"


def add_skip(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--skip", action="append", default=[], choices=UNITS, help="leave out this part; repeatable"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    where = f"a folder, or a file that ends in .zip (default: {FOLDER} in the data folder)"
    parser.add_argument("path", nargs="?", type=Path, help=where)
    parser.add_argument("--keep", type=int, metavar="N", help="then delete all but the newest N")
    parser.add_argument(
        "--accept-loss", action="store_true", help="what is lacking now is gone for good"
    )
    add_skip(parser)


def run(args: argparse.Namespace, options: Options) -> None:
    refuse_shadowed(options)
    place = (args.path or options.data_dir / FOLDER).expanduser()
    is_file = place.suffix.lower() == ".zip"
    if place.suffix.lower() in (".tar", ".gz", ".tgz") and not place.is_dir():
        raise SettingError(f"a backup is a ZIP file; name a folder or a .zip, not {place.name}")
    if args.keep is not None and (args.keep < 1 or is_file):
        raise SettingError("--keep needs a number, 1 or more, and a folder to keep them in")
    path = place if is_file else place / new_name()
    counts, lost = back_up(options, path, args.skip, accept_loss=args.accept_loss)
    print(f"Wrote {path}: {describe(counts)}.")
    if lost and not args.accept_loss:
        raise NhsaError(
            f"the backup is incomplete, so no older one was deleted. {' '.join(lost)} "
            "If the loss is for good, back up once with --accept-loss."
        )
    if args.keep:
        _rotate(path, args.keep)


def _rotate(new: Path, keep: int) -> None:
    backups = sorted(contents_in(new.parent), key=lambda each: each.path != new)
    spared = fuller(backups[keep:], backups[:keep])
    for old in (each.path for each in backups[keep:]):
        if old in spared:
            print(f"Kept {old} too: it has {spared[old]}. Delete it if that is not needed.")
        else:
            old.unlink(missing_ok=True)
            print(f"Deleted {old}.")
