"""Writes a scouted site as a spider's file. What the site said stands in it only as strings."""

import json
from dataclasses import MISSING, asdict, fields, is_dataclass

from scrapy_nhsa.profiles.scouting import ScoutedSite
from scrapy_nhsa.sites.cursor import Profile

_PAGING_HELP = "  # FILL IN: how this list is paged."
_BODY_HELP = '  # FILL IN: a CSS selector of an article\'s text, such as "div.content".'


def draft(name: str, scouted: ScoutedSite) -> tuple[str, dict[int, str]]:
    """The file's text, and what is wrong with each line that is left to fill in, by its number."""
    site = scouted.site
    used = {"Column", "SiteSpider", *(type(x.column.profile).__name__ for x in scouted.lists)}
    lines = [
        (f"from scrapy_nhsa.profiles import {', '.join(sorted(used))}", ""),
        ("", ""),
        ("", ""),
        (f"class {name.title().replace('_', '')}Site(SiteSpider):", ""),
        (f"    name = {_string(name)}", ""),
        (f"    title = {_string(scouted.title or name)}", ""),
        (f"    home = {_string(site.home)}", ""),
    ]
    if site.hosts:
        lines.append((f"    hosts = [{', '.join(map(_string, site.hosts))}]", ""))
    if scouted.body_problem:
        lines.append((f'    body = ""{_BODY_HELP}', scouted.body_problem))
    lines.append(("    lists = [", ""))
    for each in scouted.lists:
        column = each.column
        call = f"Column({_string(column.name)}, {_string(column.url)}, {_call(column.profile)}),"
        lines.append((f"        {call}{_PAGING_HELP * bool(each.problem)}", each.problem))
    lines.append(("    ]", ""))
    gaps = {number: problem for number, (_, problem) in enumerate(lines, 1) if problem}
    return "".join(f"{line}\n" for line, _ in lines), gaps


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
