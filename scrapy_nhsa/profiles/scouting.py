"""Works out a site from the addresses of its lists, and tries what it found."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from scrapy import Request

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.documents.html.text import clean, meta, page_text
from scrapy_nhsa.profiles.endpoints import Gkmlpt, JsonList
from scrapy_nhsa.profiles.linked import NextLink, Numbered, earlier_link
from scrapy_nhsa.profiles.survey import Survey, survey
from scrapy_nhsa.sites.any_article import read_article
from scrapy_nhsa.sites.arguments import origin_of
from scrapy_nhsa.sites.articles import Article
from scrapy_nhsa.sites.cursor import Column, ListCursor, ListReply, ListRow
from scrapy_nhsa.sites.paging import UnknownPaging
from scrapy_nhsa.sites.urls import Site, is_file, is_governments
from scrapy_nhsa.sites.visitor import LeadsAway, RefusedVisit, VisitError, Visitor

ARTICLES = 2
_MOST_OPENED = 4
_MOST_LINKS_SHOWN = 12
_PAGE_SIZES = (10, 12, 15, 16, 18, 20, 24, 25, 30, 40, 50)
REFUSED = (
    "The site does not serve crawlers, and a challenge is never answered. Save its pages from"
    " a browser, and archive them with `scrapy nhsa import`"
)


@dataclass
class ScoutedList:
    """What `add` found out about one list."""

    column: Column
    rows: list[ListRow] = field(default_factory=list)
    """Those of the first page."""
    count: str = ""
    """What the site says of the list's length, in words."""
    confirmed: list[str] = field(default_factory=list)
    """What was tried and held."""
    problem: str = ""


@dataclass
class ScoutedSite:
    """What `add` found out about a site: its lists, and some sample articles."""

    site: Site
    title: str = ""
    lists: list[ScoutedList] = field(default_factory=list)
    articles: list[tuple[ListRow, Article]] = field(default_factory=list)
    body_problem: str = ""
    other_hosts: set[str] = field(default_factory=set)
    """Hosts with its pages or files that are not taken into `hosts` unasked."""
    taken: Sequence[str] = ()


def site_at(url: str) -> Site:
    parts = urlsplit(url)
    if not (home := origin_of(f"{parts.scheme}://{parts.netloc}")):
        raise NhsaError("give the list's address as the browser shows it, with no login in it")
    return Site(home, home, body="")


def obstacle(found: Survey) -> str:
    """Why a page cannot be followed as a list, if it cannot."""
    if found.hub_links:
        links = "".join(f"\n  {url}" for url in found.hub_links[:_MOST_LINKS_SHOWN])
        return f"it shows only the first rows of several lists. Add those lists instead:{links}"
    if isinstance(found.profile, NextLink) and not found.rows:
        return (
            "it holds no rows, so a script that no profile knows may fill the list. If the"
            " browser's developer tools show a request that gives the rows, add that address"
        )
    if found.profile == Gkmlpt():
        return "it names no category. Click one in the browser, and add the address with its #"
    return ""


async def scout(addresses: list[str], visitor: Visitor, taken: Sequence[str] = ()) -> ScoutedSite:
    """`taken` are the names of the lists that the site has already.

    Raises NhsaError, with the address, for what no line of a spider could mend.
    """
    scouted = None
    for address in addresses:
        try:
            response = await visitor.fetch(Request(address.partition("#")[0]))
            scouted = scouted or ScoutedSite(site_at(response.url), taken=taken)
            if not scouted.site.owns(scouted.site.resolve(response.url) or ""):
                raise NhsaError(f"it is not on {scouted.site.home}; add each site by itself")
            reply = ListReply(page_text(response), response.url, scouted.site)
            scouted.lists.append(await _scout_list(address, reply, scouted, visitor))
        except RefusedVisit as error:
            raise NhsaError(f"{address}: {error}. {REFUSED}") from None
        except NhsaError as error:
            raise NhsaError(f"{address}: {error}") from None
    assert scouted
    rows = [row for each in scouted.lists for row in each.rows if row.url]
    hosts = [urlsplit(row.url).netloc for row in rows]
    _add_hosts(scouted, {host for host in hosts if hosts.count(host) * 2 >= len(hosts)})
    await _scout_articles(rows, scouted, visitor)
    files = [file for _, x in scouted.articles for file in (*x.attachments, *x.images)]
    _add_hosts(scouted, {urlsplit(file.url).netloc for file in files if not file.embedded})
    return scouted


async def _scout_list(
    address: str, reply: ListReply, scouted: ScoutedSite, visitor: Visitor
) -> ScoutedList:
    site = scouted.site
    url = (site.resolve(reply.url) or "").removeprefix(site.base)
    found = survey(reply, address)
    if problem := obstacle(found):
        raise NhsaError(problem)
    if found.pager.is_later_page(reply.url) or await _has_earlier_page(reply, found, visitor):
        raise NhsaError(
            "it is a later page of its list, so the newest rows would never be read."
            " Add the address of the first page"
        )
    if any((x.column.url, x.column.profile) == (url, found.profile) for x in scouted.lists):
        raise NhsaError("this list is given twice")
    scouted.title = scouted.title or meta(reply.root, "SiteName")[:60]
    result = ScoutedList(Column(_name(reply, found, scouted), url, found.profile), found.rows)
    cursor = result.column.cursor(0, site)
    try:
        rows, part = cursor.advance(reply)
        result.rows = rows if part else await visitor.next_rows(cursor, site)
        result.count = cursor.stated_length
        await _confirm(result, cursor, site, visitor)
    except UnknownPaging as error:
        result.column = replace(result.column, profile=Numbered(""))
        result.problem = (
            f'{error}. Give that address, as in Numbered("index_{{page}}.html"),'
            " or import and write OnePage() if there is no page 2"
        )
    except RefusedVisit:
        raise
    except NhsaError as error:
        result.problem = str(error)
    return result


async def _has_earlier_page(reply: ListReply, found: Survey, visitor: Visitor) -> bool:
    """Whether a plain link leads back to a page of other rows, which are no older."""
    if not (isinstance(found.profile, NextLink) and (url := earlier_link(reply))):
        return False
    try:
        earlier = survey(await visitor.page(Request(url), reply.site))
    except NhsaError:  # A first page may link to a page 0 that is not there.
        return False
    if not (earlier.rows and earlier.next) or earlier.rows == found.rows:
        return False
    return earlier.rows[-1].publish_date >= found.rows[-1].publish_date


async def _confirm(result: ScoutedList, cursor: ListCursor, site: Site, visitor: Visitor) -> None:
    if unlinked := [row.title for row in result.rows if not row.url]:
        result.problem = f"{len(unlinked)} row(s) have no link that can be read: {unlinked[0]!r}"
    is_alone = cursor.step == "complete" and cursor.proof == "none"
    if is_alone and not any(row.publish_date for row in result.rows):
        result.problem = (
            "its rows have no dates and no pager, so they may be a menu beside a list that a script"
            ' fills. If the list is elsewhere in the page, select it: NextLink(rows="ul.x li")'
        )
    elif (
        is_alone and isinstance(result.column.profile, NextLink) and len(result.rows) in _PAGE_SIZES
    ):
        raise UnknownPaging(
            f"it has no pager, but just {len(result.rows)} rows, as a full page has"
        )
    if cursor.step != "complete":
        rows = await visitor.next_rows(cursor, site)
        result.confirmed.append(f"page 2 has {len(rows)} more")
    if cursor.step != "complete" and (request := cursor.last_request()):
        try:
            rows = cursor.rows_of(await visitor.page(request, site))
        except VisitError as error:
            raise type(error)(f"the last page cannot be read: {error}") from None
        if not rows or rows == result.rows:
            raise NhsaError(f"the last page {'repeats page 1' if rows else 'holds no rows'}")
        result.confirmed.append(
            f"the last page has {len(rows)}, back to {rows[-1].publish_date or '?'}"
        )


async def _scout_articles(rows: list[ListRow], scouted: ScoutedSite, visitor: Visitor) -> None:
    site = scouted.site
    own = [row for row in rows if site.has_content(row.url) and not is_file(row.url)]
    for row in own[:_MOST_OPENED]:
        try:
            page = await visitor.page(Request(row.url), site)
            article = read_article(page.text, url=page.url, site=site, title=row.title)
        except LeadsAway:
            continue
        except RefusedVisit as error:
            raise NhsaError(f"{row.url}: {error}. {REFUSED}") from None
        except NhsaError as error:
            scouted.body_problem = f"{row.url}: {error}"
            continue
        if any(article.text and article.text == x.text for _, x in scouted.articles):
            scouted.body_problem = f"{row.url} has the same body as another article"
            return
        scouted.articles.append((row, article))
        if len(scouted.articles) == ARTICLES:
            return


def _add_hosts(scouted: ScoutedSite, hosts: set[str]) -> None:
    """Only a government's host is taken unasked: a page could name any, even one of our network."""
    site = scouted.site
    others = {host for host in hosts if not site.owns(site.resolve(f"//{host}/") or "")}
    trusted = {host for host in others if is_governments(f"//{host}")}
    scouted.site = replace(site, hosts=(*site.hosts, *sorted(trusted)))
    scouted.other_hosts |= others - trusted


def _name(reply: ListReply, found: Survey, scouted: ScoutedSite) -> str:
    """The list's name on the site, as one word that no other of its lists has."""
    titles = [] if isinstance(found.profile, JsonList) else reply.root.xpath("//title/text()")
    pieces = [x for title in titles for x in re.split(r"[\s_|｜－-]+", clean(title))]
    names = (meta(reply.root, "ColumnName"), *(x for x in pieces if x != scouted.title), "文件")
    name = re.sub(r"[\s,;、，；]+", "", next(filter(None, names)))[:30]
    taken = [*scouted.taken, *(each.column.name for each in scouted.lists)]
    return f"{name}{len(taken) + 1}" if name in taken else name
