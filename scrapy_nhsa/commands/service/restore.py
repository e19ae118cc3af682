"""`scrapy nhsa restore`: put the contents of a backup back."""

import argparse
from pathlib import Path

from scrapy_nhsa.backup.bundle import read
from scrapy_nhsa.backup.files import (
    missing_spiders,
    missing_tokens,
    restore_settings,
    restore_tokens,
    settings_differ,
)
from scrapy_nhsa.backup.rotation import contents_in, fuller
from scrapy_nhsa.backup.steps import UNITS, describe, restore
from scrapy_nhsa.commands.service.backup import add_skip
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.project import refuse_shadowed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a backup, or a folder to take the newest from")
    parser.add_argument("--force", action="store_true", help="replace the data that is here")
    alone = parser.add_mutually_exclusive_group()
    alone.add_argument("--settings", action="store_true", help="restore only the settings file")
    alone.add_argument("--tokens", action="store_true", help="restore only the service's tokens")
    parser.add_argument("--only", action="append", choices=UNITS, help="only this part; repeatable")
    add_skip(parser)


def run(args: argparse.Namespace, options: Options) -> None:
    refuse_shadowed(options)
    path = args.path.expanduser()
    skip = {*args.skip, *(UNITS.keys() - (args.only or UNITS))}
    if path.is_dir():
        if not (found := contents_in(path)):
            raise NhsaError(f"there is no backup (nhsa-*.zip) in {path}")
        path = found[0].path
        is_data = not (args.settings or args.tokens)
        if is_data and (others := fuller(found[1:], found[:1], skip)):
            more = "; ".join(f"{other} has {what}" for other, what in others.items())
            raise NhsaError(
                f"the newest backup, {path.name}, is not the fullest: {more}. "
                "Nothing was changed; name the file to restore."
            )
    with read(path, options.data_dir) as bundle:
        if args.settings:
            return print(restore_settings(bundle))
        if args.tokens:
            return print(restore_tokens(bundle, options.data_dir))
        counts = restore(options, bundle, skip, force=args.force)
        print(f"Restored {path}, made at {bundle.manifest['created_at']}: {describe(counts)}.")
        if "secrets" in counts and missing_tokens(bundle, options.data_dir):
            print("Its tokens are left out, as some may be revoked. --tokens restores them.")
        if settings_differ(bundle):
            print("Its settings file differs from the one here. --settings restores that.")
        if names := missing_spiders(bundle):
            print(f"The project lacks its spiders {', '.join(names)}. --settings restores them.")
