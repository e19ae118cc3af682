"""Scores the list and article readers on captured pages: `python -m benchmarks.sites FOLDER`.

The folder has the pages and a `labels.json`: an array with each page's `file`, `url` and `kind`.
A `list` has `rows`, `first`, `last`, `next`, `total_rows` and `total_pages`. An `article` has
`title`, `date`, `document_number`, `body_start`, `body_end`, `not_body` and `attachments`.
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path
from urllib.parse import urljoin

from scrapy_nhsa.documents.html.text import LayoutError, decode_page
from scrapy_nhsa.profiles.survey import survey
from scrapy_nhsa.sites.any_article import read_article
from scrapy_nhsa.sites.cursor import ListReply
from scrapy_nhsa.sites.urls import Site


def plain(text):
    """Without spacing, or the scheme of an address."""
    return re.sub(r"^https?:|\s", "", text or "")


def judge_list(label, text, site):
    """What was read and what is right, for each thing that is scored."""
    found = survey(ListReply(text, label["url"], site)).to_dict()
    pairs = {"rows": (len(found["rows"]), label["rows"])}
    for end, row in (("first", found["rows"][:1]), ("last", found["rows"][-1:])):
        read = [[plain(x[name]) for name in ("title", "date", "url")] for x in row]
        right = [[plain(x[name]) for name in ("title", "date", "link")] for x in [label[end]] if x]
        pairs[end] = read, right
    pairs["next"] = plain(found["next"]), plain(label["next"])
    return pairs | {name: (found[name], label[name]) for name in ("total_rows", "total_pages")}


def judge_article(label, text, site):
    """As in a crawl, the reader is told the title that a list would give."""
    article = read_article(text, url=label["url"], site=site, title=label["title"])
    body = plain(article.text)
    ends = [plain(label[name]) for name in ("body_start", "body_end")]
    return {
        "body": ([x for x in ends if x not in body], []),
        "nothing else": ([x for x in label["not_body"] if plain(x) in body], []),
        "number": (plain(article.document_number), plain(label["document_number"])),
        "attachments": (len(article.attachments), label["attachments"]),
        "own title": (plain(article.title), plain(label["title"])),
        "own date": (article.publish_date, label["date"] or ""),
    }


def score(folder):
    """For each labelled page: its label, and what was misread, as (read, right) by name."""
    for label in json.loads((folder / "labels.json").read_text(encoding="utf-8")):
        origin = urljoin(label["url"], "/").rstrip("/")
        text = decode_page((folder / label["file"]).read_bytes())
        judge = judge_list if label["kind"] == "list" else judge_article
        try:
            pairs = judge(label, text, Site(origin, origin, body=""))
        except LayoutError as error:
            pairs = {"body" if label["kind"] == "article" else "rows": (str(error), "")}
        yield label, {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    pages, misses = Counter(), Counter()
    for label, wrong in score(parser.parse_args().folder):
        kind = "empty list" if label.get("rows") == 0 else label["kind"]
        pages[kind] += 1
        misses.update((kind, name) for name in wrong)
        is_wrong = wrong.keys() & {"body", "nothing else"} if kind == "article" else wrong
        misses[kind, "right"] += bool(is_wrong)
        for name, (read, right) in wrong.items():
            print(f"{label['file']}: {name}: read {read!r}, not {right!r}")
    for (kind, name), count in sorted(misses.items()):
        print(f"{kind}, {name}: {pages[kind] - count} of {pages[kind]}")


if __name__ == "__main__":
    main()
