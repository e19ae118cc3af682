"""`scrapy nhsa restore`: put the contents of a backup back."""

import argparse
import sys
from pathlib import Path

from scrapy_nhsa.backup.bundle import backups_in, read
from scrapy_nhsa.backup.files import restore_settings, settings_differ
from scrapy_nhsa.backup.rotation import fuller
from scrapy_nhsa.backup.steps import describe, restore
from scrapy_nhsa.commands.service.backup import add_skip
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a backup, or a folder to take the newest from")
    parser.add_argument("--force", action="store_true", help="replace the data that is here")
    parser.add_argument("--settings", action="store_true", help="restore only the settings file")
    add_skip(parser)


def run(args: argparse.Namespace, options: Options) -> None:
    path = args.path.expanduser()
    if path.is_dir():
        if not (found := backups_in(path)):
            raise NhsaError(f"there is no backup (nhsa-*.zip) in {path}")
        path, *older = reversed(found)
        for other, more in fuller(older, [path]).items():
            print(f"Warning: {other} has {more} in the newest backup.", file=sys.stderr)
    with read(path, options.data_dir) as bundle:
        if args.settings:
            return print(restore_settings(bundle))
        counts = restore(options, bundle, args.skip, force=args.force)
        print(f"Restored {path}, made at {bundle.manifest['created_at']}: {describe(counts)}.")
        if settings_differ(bundle):
            print("Its settings file differs from the one here. --settings restores that.")
