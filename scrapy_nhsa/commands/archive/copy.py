"""`scrapy nhsa copy`: between the data folder and the shared stores that the settings name.

The stores come from settings, not from arguments, to keep passwords out of the process list.
"""

import argparse

from scrapy_nhsa.archive.copying import copy_documents, copy_files
from scrapy_nhsa.archive.moved import note_move
from scrapy_nhsa.archive.store import open_local_store, open_store
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.storage.files import FolderFiles, open_files
from scrapy_nhsa.storage.mongo import mongo_url


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Copies from the data folder to NHSA_STORE_URL and NHSA_FILES_URL, or to either."
    )
    parser.add_argument(
        "--to-local", action="store_true", help="the other way: into the data folder"
    )


def run(args: argparse.Namespace, options: Options) -> None:
    if not (mongo_url(options) or options.text("NHSA_FILES_URL")):
        raise SettingError(
            "there is nowhere to copy to or from: "
            "set NHSA_STORE_URL to mongodb://..., NHSA_FILES_URL to s3://..., or both"
        )
    if not mongo_url(options):
        _copy_files(options, to_local=args.to_local)
        return
    with (
        open_local_store(options, create=args.to_local) as local,
        open_store(options) as shared,
    ):
        source, target = (shared, local) if args.to_local else (local, shared)
        # Files go first, so that no copied document names a file that is not there yet.
        until = source.last_seq()
        _copy_files(options, to_local=args.to_local)
        copied = copy_documents(source, target, until=until)
        note_move(options, "" if args.to_local else shared.address, until)
        print(
            f"Copied {copied.records:,} records of history from {source.address} to "
            f"{target.address}, which now has {target.count():,} documents."
        )
        if copied.left_out:
            print(
                f"Left out {copied.left_out:,} versions that are older than the target's own; "
                f"they are still in {source.address}."
            )


def _copy_files(options: Options, *, to_local: bool) -> None:
    with FolderFiles(options.data_dir) as local, open_files(options) as shared:
        if not shared.local:
            source, target = (shared, local) if to_local else (local, shared)
            count = copy_files(source, target)
            print(f"Copied {count:,} files from {source.address} to {target.address}.", flush=True)
