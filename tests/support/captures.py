"""Compares the readings of captured pages with their labels; see `benchmarks.sites`."""

import json
import re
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
