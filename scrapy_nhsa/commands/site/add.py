"""`scrapy nhsa add URL`: works out a site's lists, shows what it found, and writes its spider."""

import argparse
import inspect
import json
import keyword
import re
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from scrapy import Spider
from scrapy.spiderloader import get_spider_loader

from scrapy_nhsa.commands.runs.steer import agrees, printable
from scrapy_nhsa.commands.site.client import visit
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.project import refuse_shadowed
from scrapy_nhsa.documents.html.text import decode_page
from scrapy_nhsa.profiles.drafting import draft, write_spider
from scrapy_nhsa.profiles.scouting import REFUSED, ScoutedSite, obstacle, scout, site_at
from scrapy_nhsa.profiles.survey import survey
from scrapy_nhsa.sites.cursor import Column, ListReply, ListRow
from scrapy_nhsa.sites.replies import is_challenge
from scrapy_nhsa.sites.spider import SiteSpider
from scrapy_nhsa.sites.urls import Site
from scrapy_nhsa.storage.errors import disk_errors

_ROWS_SHOWN = 3
_LINE_SHOWN = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("urls", metavar="URL", nargs="+", help="the first page of each list")
    parser.add_argument("--name", help="the site's, such as shanxi; by default from its host")
    parser.add_argument("--yes", action="store_true", help="write the spider without asking")
    parser.add_argument("--page", metavar="FILE", type=Path, help="only read this saved page")
    parser.add_argument("--json", action="store_true", help="print one JSON value")
    # For the dashboard, whose callers may reach only the addresses that a task may.
    parser.add_argument("--guarded", action="store_true", help=argparse.SUPPRESS)


def run(args: argparse.Namespace, options: Options) -> int:
    """Exits with 1 if no spider was written, or if it has lines to fill in."""
    urls = [_address(text) for text in args.urls]
    if args.page:
        return _read_saved_page(args, urls)
    folder, spiders = _project(options)
    name = (args.name or "").strip().lower()
    known = _spider_of(urls[0], name, spiders)
    name = known.name if known else name or _name_of(urls[0])
    path = Path(inspect.getfile(known)) if known else _new_file(name, folder, spiders)
    path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    existing = path.read_text(encoding="utf-8") if known else ""
    taken = [column.name for column in known.lists] if known else []
    guarded = args.guarded or bool(known and known.guarded)
    scouted, _ = visit(lambda visitor: scout(urls, visitor, taken), options, guarded=guarded)
    if known and not _is_at(known, scouted.site.home):
        raise NhsaError(f"{urls[0]} leads to {scouted.site.home}, which is not the site {name}")
    _refuse_followed(scouted, spiders, options)
    text, gaps = draft(name, scouted, existing, guarded=guarded)
    report = [printable(line) for line in _report(scouted)]
    problems = [printable(f"{path}, line {number}: {why}") for number, why in gaps.items()]
    if not args.json:
        print(*report, "", text, *problems, sep="\n", flush=True)
    if is_written := args.yes or (not args.json and agrees(f"Write {path}?")):
        write_spider(path, text, existing)
    if args.json:
        value = {"name": name, "title": scouted.title, "file": str(path), "written": is_written}
        value |= {"spider": text, "existing": existing, "report": report, "problems": problems}
        print(json.dumps(value, ensure_ascii=False))
    elif not is_written:
        print("Nothing is written. Answer y, or give --yes.")
    elif gaps:
        print(f"Wrote {path}. Fill in its marked lines, then try it: scrapy nhsa check {name}")
    else:
        print(f"Wrote {path}. The daily run takes it in; to crawl it now: scrapy crawl {name}")
    return int(bool(gaps) or not is_written)


def _address(text: str) -> str:
    """As it was pasted: perhaps with spaces around it, or without its scheme."""
    url = text.strip() if "://" in text else f"https://{text.strip()}"
    try:
        site_at(url)
    except ValueError as error:
        raise NhsaError(f"{text!r} is no web address: {error}") from None
    return url


def _name_of(url: str) -> str:
    """`shanxi` for ybj.shanxi.gov.cn."""
    host = urlsplit(url).hostname or ""
    return re.sub(r"(\.(gov|org|com|net|edu))?\.[a-z]+$", "", host).rpartition(".")[2]


def _project(options: Options) -> tuple[Path, list[type[Spider]]]:
    """The folder of the project's spiders, and those spiders."""
    if not (modules := options.settings.getlist("SPIDER_MODULES")):
        raise NhsaError("a site is added inside a project; write one with `scrapy nhsa init DIR`")
    try:
        folder = Path(next(iter(import_module(modules[0]).__path__)))
        loader = get_spider_loader(options.settings)
    except Exception as error:  # Importing runs the project's own code.
        raise SettingError(f"the project's spiders cannot be imported: {error}") from error
    refuse_shadowed(options)
    return folder, [*map(loader.load, loader.list())]


def _spider_of(url: str, name: str, spiders: list[type[Spider]]) -> type[SiteSpider] | None:
    """The spider that declares other lists of this site, and has this name if one is given."""
    sites = (x for x in spiders if issubclass(x, SiteSpider) and "lists" in vars(x))
    return next((x for x in sites if name in ("", x.name) and _is_at(x, url)), None)


def _is_at(spider: type[SiteSpider], url: str) -> bool:
    site = Site(home := getattr(spider, "home", "").rstrip("/"), home)
    return site.owns(site.resolve(urljoin(url, "/")) or "")


def _new_file(name: str, folder: Path, spiders: list[type[Spider]]) -> Path:
    if not re.fullmatch("[a-z][a-z0-9_]{0,29}", name) or keyword.iskeyword(name):
        raise SettingError(f"{name!r} cannot name a site; give --name a word such as shanxi")
    path = folder / f"{name}.py"
    if path.exists() or any(spider.name == name for spider in spiders):
        raise SettingError(f"{name!r} is taken; give another --name")
    return path


def _refuse_followed(scouted: ScoutedSite, spiders: list[type[Spider]], options: Options) -> None:
    """Under a second name, each document would be archived and announced twice."""
    for spider in (each for each in spiders if issubclass(each, SiteSpider)):
        with suppress(SettingError):  # A spider that is wrongly written follows nothing.
            site = spider.make_site(options)
            followed = {_list_key(site, column.url, column) for column in spider.lists}
            for column in (each.column for each in scouted.lists):
                url = site.resolve(scouted.site.base + column.url) or ""
                is_numbered = site.listed_column(url) in spider.choose_columns("")
                if is_numbered or _list_key(site, url, column) in followed:
                    raise NhsaError(f"{url}: the site {spider.name} follows this list already")


def _list_key(site: Site, url: str, column: Column) -> tuple[str, str]:
    return re.sub(r"/index\.s?html?$", "/", site.resolve(url) or ""), column.profile.part


def _read_saved_page(args: argparse.Namespace, urls: list[str]) -> int:
    if len(urls) > 1:
        raise SettingError("--page reads one page; give only its address")
    with disk_errors(args.page):
        text = decode_page(args.page.expanduser().read_bytes())
    if not text.strip():
        raise NhsaError(f"{args.page} is empty; save the page again")
    if is_challenge(text):
        raise NhsaError(f"{args.page} holds only scripts. {REFUSED}")
    found = survey(ListReply(text, urls[0].partition("#")[0], site_at(urls[0])), urls[0])
    if problem := obstacle(found):
        print(f"{args.page}: {problem}", file=sys.stderr)
    value = found.to_dict()
    if args.json:
        print(json.dumps(value, ensure_ascii=False))
    else:
        facts = [f"{name}: {value[name]}" for name in value if value[name] and name != "rows"]
        print(*map(printable, [*map(_row, found.rows), *facts]), sep="\n")
    return 0


def _row(row: ListRow) -> str:
    return f"{row.publish_date or '(no date)':10}  {row.title}  {row.url or '(no link)'}"


def _report(scouted: ScoutedSite) -> list[str]:
    lines = [f"{scouted.title} {scouted.site.home}".strip()]
    for each in scouted.lists:
        lines += ["", f"List {each.column.name}, paged by {type(each.column.profile).__name__}"]
        lines += [f"  {_row(row)}" for row in each.rows[:_ROWS_SHOWN]]
        lines.append(f"  {'; '.join([f'Page 1 has {len(each.rows)} rows', *each.confirmed])}.")
        if each.count:
            lines.append(f"  The site counts {each.count}, which every crawl must reach.")
        elif not each.problem:
            lines.append("  The site states no count, so nothing is ever withdrawn from this list.")
            if not each.confirmed:
                lines.append("  No pager was found. If it has one, use Numbered.")
    for row, article in scouted.articles:
        text = article.text.split("\n")
        files = f"{len(article.attachments)} attachment(s), {len(article.images)} picture(s)"
        lines += ["", f"Article {row.title} {article.document_number}".rstrip()]
        lines.append(f"  {len(article.text):,} characters, {files}")
        lines += [f"  Begins: {text[0][:_LINE_SHOWN]}", f"  Ends:   {text[-1][-_LINE_SHOWN:]}"]
    if not (scouted.articles or scouted.body_problem):
        lines += ["", "No row that was tried leads to an article on this site."]
    if scouted.other_hosts:
        hosts = ", ".join(sorted(scouted.other_hosts))
        lines += ["", f"Pages or files on {hosts} are only linked, unless you add it to `hosts`."]
    return lines
