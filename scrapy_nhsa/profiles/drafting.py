"""Writes a scouted site into a spider's file. What the site said stands in it only as strings."""

import json
import re
from dataclasses import MISSING, asdict, fields, is_dataclass
from pathlib import Path

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.profiles.scouting import ScoutedSite
from scrapy_nhsa.sites.cursor import Profile
from scrapy_nhsa.storage.errors import disk_errors

_PAGING_HELP = "  # FILL IN: how this list is paged."
_BODY = '    body = ""  # FILL IN: a CSS selector of an article\'s text, such as "div.content".'
_GUARDED = "    guarded = True  # It reaches a private address only as a task may."
_IMPORT = "from scrapy_nhsa.profiles import "
_LISTS, _END = "    lists = [", "    ]"


class ChangedFileError(NhsaError):
    """A spider's file is not as it was when the draft was made."""


def draft(
    name: str, scouted: ScoutedSite, existing: str = "", *, guarded: bool = False
) -> tuple[str, dict[int, str]]:
    """The file's text, and what is wrong with each line that is left to fill in, by its number.

    `existing` is the file that the site has already. Raises NhsaError if it cannot be added to.
    """
    calls, problems = [], {_BODY: scouted.body_problem}
    for each in scouted.lists:
        column = each.column
        call = f"Column({_string(column.name)}, {_string(column.url)}, {_call(column.profile)}),"
        calls.append(f"        {call}{_PAGING_HELP * bool(each.problem)}")
        problems[calls[-1]] = each.problem
    lines = existing.removesuffix("\n").split("\n") if existing else _blank(name, scouted)
    imports = [at for at, line in enumerate(lines) if re.fullmatch(rf"{_IMPORT}[\w, ]+", line)]
    if not (imports and lines.count(_LISTS) == 1 and _END in lines[lines.index(_LISTS) :]):
        by_hand = "".join(f"\n{call}" for call in calls)
        raise NhsaError(f"the file of {name} is laid out by hand; add to its `lists`:{by_hand}")
    used = {type(each.column.profile).__name__ for each in scouted.lists}
    used |= {each.strip() for each in lines[imports[0]].removeprefix(_IMPORT).split(",")}
    lines[imports[0]] = _IMPORT + ", ".join(sorted(used))
    start = lines.index(_LISTS)
    end = lines.index(_END, start)
    lines[end - 1] = re.sub(r"^([^#]*\))$", r"\1,", lines[end - 1])
    lines[end:end] = calls
    for host in (_string(host) for host in scouted.site.hosts if _string(host) not in existing):
        lines = [line.replace("    hosts = [", f"    hosts = [{host}, ") for line in lines]
    lines[start:start] = _settings(scouted, existing, guarded)
    gaps = {number: problems[line] for number, line in enumerate(lines, 1) if problems.get(line)}
    return "".join(f"{line}\n" for line in lines), gaps


def write_spider(path: Path, text: str, existing: str) -> None:
    """Write a draft, unless its file no longer holds the `existing` text that it was made from."""
    with disk_errors(path):
        if (path.read_text(encoding="utf-8") if path.exists() else "") != existing:
            raise ChangedFileError(f"{path} has changed meanwhile; look at the site again")
        path.write_text(text, encoding="utf-8")


def _blank(name: str, scouted: ScoutedSite) -> list[str]:
    return [
        f"{_IMPORT}Column, SiteSpider",
        "",
        "",
        f"class {name.title().replace('_', '')}Site(SiteSpider):",
        f"    name = {_string(name)}",
        f"    title = {_string(scouted.title or name)}",
        f"    home = {_string(scouted.site.home)}",
        _LISTS,
        _END,
    ]


def _settings(scouted: ScoutedSite, existing: str, guarded: bool) -> list[str]:
    """The lines above `lists` that the site needs, and that its file lacks."""
    given, lines = re.findall(r"(?m)^    (\w+) =", existing), []
    if scouted.site.hosts and "hosts" not in given:
        lines.append(f"    hosts = [{', '.join(map(_string, scouted.site.hosts))}]")
    if scouted.body_problem and "body" not in given:
        lines.append(_BODY)
    if guarded and "guarded" not in given:
        lines.append(_GUARDED)
    return lines


def _string(text: str) -> str:
    return json.dumps("".join(filter(str.isprintable, text)), ensure_ascii=False)


def _call(profile: Profile) -> str:
    assert is_dataclass(profile)
    values = asdict(profile)
    arguments = [
        json.dumps(values[x.name]) if x.default is MISSING else f"{x.name}={values[x.name]!r}"
        for x in fields(profile)
        if values[x.name] != x.default
    ]
    return f"{type(profile).__name__}({', '.join(arguments)})"
