"""`scrapy nhsa import`: archives the user's own files and saved pages, one document each."""

import argparse
import sys
from pathlib import Path

from scrapy_nhsa.archive.filters import parse_date
from scrapy_nhsa.archive.model import DocumentError
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.archive.text_store import StoredTexts
from scrapy_nhsa.commands.runs.steer import answer, printable
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.sites.importing import Importer, files_in
from scrapy_nhsa.sites.urls import Site
from scrapy_nhsa.storage.files import open_files

_FACTS = ("id", "title", "publish_date", "document_number", "url")
_OUTCOMES = {"new": "Imported", "amended": "Corrected", "unchanged": "Already there"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="FILE", help="a file, saved page or folder")
    parser.add_argument("--title", help="in place of the file's own, or its name")
    parser.add_argument("--date", help="of publication: 2026-1-5")
    parser.add_argument("--number", help="its document number")
    parser.add_argument("--url", help="where it was published")
    parser.add_argument("--remove", action="store_true", help="take these ids out of the archive")
    parser.add_argument("--json", action="store_true", help="print one JSON value")


def run(args: argparse.Namespace, options: Options) -> int:
    """Exits with 1 if any was refused. The others are archived all the same."""
    given = _given(args)
    names = args.names if args.remove else _paths(args.names)
    if len(names) > 1 and given.keys() - {"publish_date"}:
        raise SettingError(f"--title, --number and --url are for one file, not {len(names)}")
    results, lines = [], []
    with (
        open_store(options, create=not args.remove) as store,
        open_files(options) as files,
        StoredTexts(files) as texts,
    ):
        importer = Importer(store, files, texts)
        for name in names:
            try:
                if args.remove:
                    document, outcome = importer.remove(name), "removed"
                else:
                    document, outcome = importer.add(Path(name), given)
            except (DocumentError, OSError) as error:
                cause = getattr(error, "strerror", None) or str(error)
                results.append({"file": name, "outcome": "refused", "error": cause})
                print(printable(f"Error: {name}: {cause}"), file=sys.stderr)
                continue
            facts = {fact: getattr(document, fact) for fact in _FACTS}
            results.append({"file": name, "outcome": outcome, **facts})
            shown = "  ".join(filter(None, facts.values()))
            lines.append(printable(f"{_OUTCOMES.get(outcome, 'Removed')}: {shown}"))
            if not (args.remove or document.publish_date):
                lines.append("  It states no date. To give it one, import it again with --date.")
    if lines or args.json:
        answer(args, results, "\n".join(lines))
    return int(any(each["outcome"] == "refused" for each in results))


def _given(args: argparse.Namespace) -> dict[str, str]:
    day = args.date and parse_date(args.date).isoformat()
    typed = {"title": args.title, "document_number": args.number, "url": args.url}
    given = {name: text.strip() for name, text in {**typed, "publish_date": day}.items() if text}
    if "url" in given and not Site("", "").resolve(given["url"]):
        raise SettingError(f"--url must begin with http:// or https://, unlike {args.url!r}")
    return given


def _paths(names: list[str]) -> list[str]:
    try:
        paths = [str(path) for name in names for path in files_in(Path(name).expanduser())]
    except OSError as error:
        raise SettingError(f"cannot read {error.filename}: {error.strerror}") from error
    if not paths:
        raise SettingError(f"there is no file in {', '.join(names)}")
    return paths
