"""Lists whose pages a script asks an endpoint for."""

import json
import re
from dataclasses import dataclass, replace
from typing import ClassVar
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

from scrapy_nhsa.documents.html.text import LayoutError, meta
from scrapy_nhsa.sites.cursor import ListReply
from scrapy_nhsa.sites.json_rows import json_count, json_rows, load
from scrapy_nhsa.sites.paging import PAGE, Paged, Pager, stated_counts
from scrapy_nhsa.sites.rows import PageRows

PAGE_SIZE = "20"


def _encode(fields: dict[str, str]) -> str:
    return urlencode(fields).replace("%7Bpage%7D", PAGE)


def _endpoint(reply: ListReply, path: str, query: dict[str, str]) -> Pager:
    return Pager(url=f"{urljoin(reply.url, path)}?{_encode(query)}", has_first=False)


def _query(url: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(url).query))


def _in_script(name: str, text: str) -> str:
    """The first plain value that a script, or an address in it, gives this name."""
    found = re.search(rf"""\b{name}['"]?\s*[:=]\s*(?:['"]([\w-]+)['"]|(\d\w*))""", text)
    return (found[1] or found[2]) if found else ""


@dataclass(frozen=True)
class _Json(Paged):
    total: ClassVar[tuple[str, ...]] = ("total",)
    """The names under which a reply counts the list's rows."""

    def later(self, reply: ListReply, page: int) -> Pager:
        return Pager(rows=json_count(load(reply), *self.total))

    def read(self, reply: ListReply, place: str) -> PageRows:
        return PageRows(json_rows(load(reply), reply))


@dataclass(frozen=True)
class Jpaas(Paged):
    """Hanweb's JPaaS: `unitbuild.js` fetches each page as HTML inside JSON."""

    def pager(self, reply: ListReply) -> Pager | None:
        units = [
            (script.get("url"), dict(re.findall(r"""(\w+)['"]\s*:\s*['"]([^'"]*)""", written)))
            for script in reply.root.xpath("//script[@url and @querydata]")
            if "tagId" in (written := script.get("querydata"))
        ]
        if not units:
            return None
        # The menu may be such a unit too.
        path, query = max(units, key=lambda x: bool(re.search("(?i)list|列表", x[1]["tagId"])))
        paging = f'{{"pageNo":{PAGE},"pageSize":{PAGE_SIZE}}}'
        return _endpoint(reply, path, query | {"paramJson": paging})

    def later(self, reply: ListReply, page: int) -> Pager:
        count = self._html(reply).root.xpath("string(//*[@count]/@count)")
        return Pager(rows=int(count) if re.fullmatch("[0-9]{1,9}", count) else None)

    def read(self, reply: ListReply, place: str) -> PageRows:
        return super().read(self._html(reply), place)

    def _html(self, reply: ListReply) -> ListReply:
        match load(reply):
            case {"data": {"html": str(html)}}:
                return replace(reply, text=html)
        raise LayoutError(f"the list's reply has no `data.html`: {reply.text[:60]!r}")


@dataclass(frozen=True)
class JcmsXxgk(Paged):
    """The 信息公开 module of JCMS. The category is `?number=` in the list's address."""

    def pager(self, reply: ListReply) -> Pager | None:
        if "/module/xxgk/" not in reply.text:
            return None
        text, query = reply.text.replace("&amp;", "&"), _query(reply.url)
        call = re.search(r"search\.jsp.*?,\s*'(div\d+)'((?:\s*,\s*'[^']*')+)", text, re.S)
        arguments = re.findall("'([^']*)'", call[2]) if call else []
        area, holder = re.search(r"\barea=(\w*)", text), re.search(r"\bdivid=(div\d+)", text)
        form = {
            "infotypeId": query.get("number") or _in_script("infotypeId", text),
            "jdid": _in_script("jdid", text)
            or "".join(arguments[3:4])
            or meta(reply.root, "WebId"),
            "area": query.get("vc_xxgkarea") or (area[1] if area else ""),
            "divid": call[1] if call else holder[1] if holder else _in_script("divid", text),
            "currpage": PAGE,
        }
        url = urljoin(reply.url, "/module/xxgk/search.jsp")
        return Pager(url=url, form=_encode(form), has_first=False) if form["divid"] else None

    def later(self, reply: ListReply, page: int) -> Pager:
        return stated_counts(reply)


@dataclass(frozen=True)
class UcapSearch(_Json):
    """UCAP's JSON search, by the page's `channelId`."""

    def pager(self, reply: ListReply) -> Pager | None:
        if not re.fullmatch("[0-9a-f]{32}", channel := meta(reply.root, "channelId")):
            return None
        query = {"page": PAGE, "_pageSize": PAGE_SIZE, "_isAgg": "true", "_isJson": "true"}
        return _endpoint(reply, f"/common/search/{channel}", query | {"_template": "index"})


@dataclass(frozen=True)
class UcapQuery(_Json):
    """UCAP as 江西 runs it: the newest rows are JSON in the page, and `/queryList` has all."""

    def pager(self, reply: ListReply) -> Pager | None:
        if not re.search(r"\barticleList\W{1,4}\[", reply.text):
            return None
        site, channel = (_in_script(name, reply.text) for name in ("webSiteCode", "channelCode"))
        in_url = re.search(r"/(\w+)/col/(col\d+)/", reply.url)
        site, channel = in_url.groups() if in_url else (site, channel)
        form = {"current": PAGE, "pageSize": PAGE_SIZE, "webSiteCode[]": site}
        count = _in_script("articleCount", reply.text)
        return Pager(
            rows=int(count) if count.isdecimal() else None,
            url=urljoin(reply.url, "/queryList"),
            form=_encode(form | {"channelCode[]": channel}),
            has_first=False,
        )

    def read(self, reply: ListReply, place: str) -> PageRows:
        if not (found := re.search(r"\barticleList\W{1,4}(?=\[)", reply.text)):
            return super().read(reply, place)
        try:
            data, _ = json.JSONDecoder(strict=False).raw_decode(reply.text, found.end())
        except (ValueError, RecursionError):
            return PageRows()
        return PageRows(json_rows(data, reply))


@dataclass(frozen=True)
class TrsSearch(_Json):
    """TRS as 福建 runs it: `listModel` asks `/fjdzapp/search`."""

    total = ("count", "recordcount", "total")

    def pager(self, reply: ListReply) -> Pager | None:
        column = re.search(r"chnlid\s*=\s*(\d+)", reply.text)
        if not (column and "listModel" in reply.text):
            return None
        query = {"channelid": _in_script("channelid", reply.text) or "229105", "page": PAGE}
        query |= {"classsql": f"chnlid={column[1]}", "prepage": PAGE_SIZE}
        return _endpoint(reply, "/fjdzapp/search", query | {"sortfield": "-docreltime"})


@dataclass(frozen=True)
class Gkmlpt(_Json):
    """广东's 政府信息公开平台. `category` is the number after `#` in the browser's address."""

    category: int = 0

    @property
    def part(self) -> str:
        return str(self.category)

    def pager(self, reply: ListReply) -> Pager | None:
        root, is_ours, _ = reply.url.partition("/gkmlpt/")
        if not (is_ours and (site := _in_script("SID", reply.text))):
            return None
        return _endpoint(
            reply, f"{root}/gkmlpt/api/all/{self.category}", {"page": PAGE, "sid": site}
        )


@dataclass(frozen=True)
class Lonsun(_Json):
    """龙讯, which 安徽 runs: `/public/column/<organId>?type=4&catId=`."""

    def pager(self, reply: ListReply) -> Pager | None:
        organ, query = re.search(r"/public/column/(\d+)", reply.url), _query(reply.url)
        if not (organ and (site := _in_script("siteId", reply.text))):
            return None
        prefix = re.search(
            r"""(?:\bprefix\s*=\s*['"]([\w/]+)['"]|['"]([\w/]+)/site/label/8888)""", reply.text
        )
        fields = {"labelName": "publicInfoList", "siteId": site, "organId": organ[1]}
        fields |= {
            "catId": query.get("catId", ""),
            "type": query.get("type", "4"),
            "action": "list",
        }
        fields |= {"pageSize": PAGE_SIZE, "pageIndex": PAGE, "isJson": "true", "length": "200"}
        return _endpoint(
            reply, f"{(prefix[1] or prefix[2]) if prefix else ''}/site/label/8888", fields
        )

    def later(self, reply: ListReply, page: int) -> Pager:
        if reply.text.lstrip().startswith(("{", "[")):
            return Pager(json_count(data := load(reply), "total"), json_count(data, "pagecount"))
        pages = _in_script("pageCount", reply.text)
        return Pager(pages=int(pages) if pages.isdecimal() else None)

    def read(self, reply: ListReply, place: str) -> PageRows:
        is_json = reply.text.lstrip().startswith(("{", "["))
        return super().read(reply, place) if is_json else Paged.read(self, reply, place)


@dataclass(frozen=True)
class JsonList(_Json):
    """An address that itself gives JSON, as gov.cn's do. A page number in its query is raised."""

    total = ("totalcount", "total")

    def pager(self, reply: ListReply) -> Pager | None:
        if not reply.text.lstrip().startswith(("{", "[")):
            return None
        query, counts = _query(reply.url), self.later(reply, 1)
        name = next((x for x in query if x.lower() in ("p", "page", "pageno", "pageindex")), "")
        if not (name and query[name] in ("0", "1")):
            return counts
        url = f"{reply.url.partition('?')[0]}?{_encode(query | {name: PAGE})}"
        return replace(counts, url=url, second=int(query[name]) + 1)
