"""`scrapy nhsa init DIR`: writes the NHSA project, for use outside the checkout."""

import argparse
import shlex
from pathlib import Path

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options

TEMPLATE = Path(__file__).with_name("project")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="made if it does not exist")


def run(args: argparse.Namespace, options: Options) -> None:
    folder = args.folder.expanduser()
    write_project(folder)
    print(f"Wrote the project to {folder}. Next:\n")
    print(f"  cd {shlex.quote(str(folder))}")
    print("  scrapy crawl nhsa    # crawl the site")
    print("  scrapy nhsa demo     # or try a made-up site, with no network")


def write_project(folder: Path) -> None:
    """Write the project's files, or none if that would replace a file that differs."""
    files = {
        folder / source.relative_to(TEMPLATE).with_suffix(""): source.read_bytes()
        for source in sorted(TEMPLATE.rglob("*.tmpl"))
    }
    try:
        for path, content in files.items():
            if path.exists() and path.read_bytes() != content:
                raise NhsaError(f"{path} exists already; choose another folder, or move it away")
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise NhsaError(f"cannot write the project to {folder}: {error.strerror}") from error
