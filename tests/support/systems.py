"""A made-up bureau, whose one list is paged in any of the ways that a profile reads."""

import itertools
import json
import re
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from scrapy_nhsa.core.clock import BEIJING
from scrapy_nhsa.demo.server import serve
from scrapy_nhsa.demo.site import Reply
from tests.support.servers import free_port
from tests.support.sites import Demo

LIST = "/zcwj/index.html"
# For each system: the list's address, the profile that reads it, and its proof.
SYSTEMS = {
    "trs": (LIST, "Trs()", "pages"),
    "ucap": (LIST, "Ucap()", "rows"),
    "count_down": (LIST, "CountDown()", "pages"),
    "nanfang": (LIST, "NextLink()", "pages"),
    "links": (LIST, "NextLink()", "none"),
    "jcms": ("/col/col7/index.html", "Jcms()", "rows"),
    "xxgk": ("/col/col7/index.html?number=02", "JcmsXxgk()", "rows"),
    "jpaas": (LIST, "Jpaas()", "rows"),
    "ucap_search": (LIST, "UcapSearch()", "rows"),
    "ucap_query": ("/ybj/col/col7/index.html", "UcapQuery()", "rows"),
    "trs_search": (LIST, "TrsSearch()", "rows"),
    "gkmlpt": ("/gkmlpt/index#8", "Gkmlpt(category=8)", "rows"),
    "lonsun": ("/public/column/7071?type=4&catId=9", "Lonsun()", "pages"),
    "gov_cn": ("/search-gov/data?t=zhengcelibrary_gw&p=1&n=10", "JsonList()", "rows"),
}
MENU = "".join(f'<li><a href="/{n}/">栏目{n}</a></li>' for n in range(6))
HOT = "".join(f'<li><a href="/hot/2026{n}.html">虚构的热门文章第{n}篇</a></li>' for n in range(4))


@dataclass
class Notice:
    number: int
    day: date
    rate: int = 70

    @property
    def path(self):
        return f"/zcwj/{self.day:%Y%m}/t{self.day:%Y%m%d}_{self.number}.html"

    @property
    def title(self):
        return f"【虚构】关于调整门诊报销比例的通知（第{self.number}批）"

    @property
    def lines(self):
        return [
            "各市医疗保障局：",
            f"为做好第{self.number}批门诊保障工作，经研究，报销比例调整为{self.rate}%，请遵照执行。",
            "附件：药品目录",
            "示例省医疗保障局",
            f"{self.day.year}年{self.day.month}月{self.day.day}日",
        ]


def page(body, head=""):
    return (
        f'<!DOCTYPE html><html><head><meta charset="utf-8"><title>示例省医疗保障局</title>{head}'
        '<meta name="SiteName" content="示例省医疗保障局">'
        '<meta name="ColumnName" content="政策文件">'
        f'</head><body><div class="top"><ul>{MENU}</ul></div><div class="main">{body}</div>'
        f'<div class="right"><ul>{HOT}</ul></div>'
        '<div class="bottom">版权所有：虚构</div></body></html>'
    )


class Bureau:
    def __init__(self, system, count, size=10):
        self.system, self.size, self.cap = system, size, None
        self.address = SYSTEMS[system][0]
        self.rows, self.notices = [], {}
        self._visits = itertools.count(100)
        for _ in range(count):
            self.publish()

    def publish(self, position=0):
        number = len(self.notices) + 1
        notice = self.notices[number] = Notice(number, date(2025, 1, 1) + timedelta(number))
        self.rows.insert(position, notice)
        return notice

    def withdraw(self, notice):
        self.rows.remove(notice)
        self.notices[notice.number] = None

    def reply(self, path, fields):
        if found := re.fullmatch(r"/zcwj/\d+/t\d+_(\d+)\.html", path):
            notice = self.notices.get(int(found[1]))
            text = notice and self._article(notice)
        elif path.endswith(".csv"):
            return Reply(200, f"药品,文件\n虚构片,{path}\n".encode(), {"Content-Type": "text/csv"})
        else:
            is_own = path == re.split("[?#]", self.address)[0]
            text = getattr(self, f"_{self.system}")(path, fields, is_own)
        if not isinstance(text, str | None):
            return Reply(200, json.dumps(text).encode(), {"Content-Type": "application/json"})
        return Reply(200, text.encode()) if text else Reply(404, page("页面不存在").encode())

    def _article(self, notice):
        text = "".join(f"<p>{line}</p>" for line in notice.lines)
        text = text.replace("药品目录", f'<a href="./P0{notice.number}.csv">药品目录</a>')
        return page(
            f'<div class="where">当前位置：<a href="/">首页</a></div><div class="box">'
            f"<table><tr><td>发文字号：</td><td>示医保发〔2025〕{notice.number}号</td></tr></table>"
            f"<h1>{notice.title}</h1><div>来源：办公室 浏览次数：{next(self._visits)}</div>"
            f"{text}<div>【打印本页】【关闭窗口】</div></div>"
        )

    @property
    def _total(self):
        return len(self.rows[: self.cap])

    @property
    def _pages(self):
        return max(-(-self._total // self.size), 1)

    def _rows(self, number, size=None):
        size = int(size or self.size)
        return self.rows[: self.cap][(int(number) - 1) * size :][:size]

    def _list(self, number, size=None):
        rows = self._rows(number, size)
        return f'<ul class="list">{"".join(map(self._item, rows))}</ul>'

    def _item(self, x):
        link = f'<a href="{x.path}" title="{x.title}">{x.title[:15]}...</a>'
        return f"<li>{link}<span>{x.day}</span></li>"

    def _json(self, number, size, title="title", url="url", day="publishDate"):
        return [{title: x.title, url: x.path, day: str(x.day)} for x in self._rows(number, size)]

    def _static(self, path, is_own, pager, number_of=lambda n: n):
        found = re.fullmatch(r"/zcwj/index_(?:77_)?(\d+)\.html", path)
        number = 1 if is_own else number_of(int(found[1])) if found else 0
        if is_own or 1 < number <= self._pages:
            return page(f'{self._list(number)}<div class="pager">{pager(number)}</div>')
        return None

    def _trs(self, path, fields, is_own):
        call = '<script>createPageHTML({}, {}, "index", "html");</script>'
        return self._static(
            path, is_own, lambda n: call.format(self._pages, n - 1), lambda n: n + 1
        )

    def _ucap(self, path, fields, is_own):
        call = "<script>createPageHTML('page_div',{}, {},'index','html',{});</script>"
        return self._static(path, is_own, lambda n: call.format(self._pages, n, self._total))

    def _count_down(self, path, fields, is_own):
        if is_own:
            link = f'<a href="index_77_{self._pages - 1}.html"></a>'
            return page(f"{self._list(1)}{link}<script>maxPageNum = {self._pages};</script>")
        found = re.fullmatch(r"/zcwj/index_77_(\d+)\.html", path)
        return found and self._list(self._pages + 1 - int(found[1]))

    def _nanfang(self, path, fields, is_own):
        links = '<a href="index_{}.html">下一页</a><a href="index_{}.html">最后一页</a>'
        last = self._pages
        return self._static(
            path, is_own, lambda n: links.format(min(n + 1, last), last) * (last > 1)
        )

    def _links(self, path, fields, is_own):
        link = '<a href="index_{}.html">后页 &gt;</a>'
        return self._static(path, is_own, lambda n: link.format(n + 1) * (n < self._pages))

    def _jcms(self, path, fields, is_own):
        number = int(fields.get("startrecord", 1)) // self.size + 1
        records = "".join(
            f"<record><![CDATA[{self._item(x)}]]></record>" for x in self._rows(number)
        )
        store = (
            f"<datastore><totalrecord>{self._total}</totalrecord><recordset>{records}</recordset>"
        )
        if not is_own:
            return f"{store}</datastore>" if fields.get("columnid") == "7" else None
        pager = (
            f"var param_1={{columnid:7}};x({{totalRecord:{self._total},perPage:10,groupSize:1}})"
        )
        return page(f'<script type="text/xml">{store}</datastore></script><script>{pager}</script>')

    def _xxgk(self, path, fields, is_own):
        if is_own:
            call = "'/module/xxgk/search.jsp?infotypeId='+a+'&area=X1', 'div4', '0','0','950','31'"
            return page(f"<script>loadDynamic({call});</script>")
        wanted = {"infotypeId": "02", "jdid": "31", "area": "X1", "divid": "div4"}
        if path == "/module/xxgk/search.jsp" and wanted.items() <= fields.items():
            return f"{self._list(fields['currpage'])}共{self._total}条记录&nbsp;共{self._pages}页"
        return None

    def _jpaas(self, path, fields, is_own):
        url = "/api-gateway/jpaas-publish-server/front/page/build/unit"
        if is_own:
            unit = f"""<script url="{url}" queryData="{{'tagId':'%s'}}"></script>"""
            return page(unit % "导航" + unit % "当前栏目list")
        if path != url or fields["tagId"] != "当前栏目list":
            return None
        paging = json.loads(fields["paramJson"])
        rows = self._list(paging["pageNo"], paging["pageSize"])
        return {"data": {"html": f'{rows}<div class="pagination" count="{self._total}"></div>'}}

    def _ucap_search(self, path, fields, is_own):
        if is_own:
            return page("", f'<meta name="channelId" content="{"a" * 32}">')
        if path != f"/common/search/{'a' * 32}":
            return None
        rows = self._json(fields["page"], fields["_pageSize"], day="publishedTimeStr")
        return {"data": {"total": self._total, "results": rows}}

    def _ucap_query(self, path, fields, is_own):
        if is_own:
            data = {"articleCount": self._total, "articleList": self._json(1, 50)}
            return page(f"<script>var data = {json.dumps(data)}</script>")
        if (path, fields.get("channelCode[]")) != ("/queryList", "col7"):
            return None
        rows = self._json(fields["current"], fields["pageSize"])
        return {"data": {"total": self._total, "results": [{"source": row} for row in rows]}}

    def _trs_search(self, path, fields, is_own):
        if is_own:
            return page(f"{self._list(1)}<script>listModel({{classsql: 'chnlid=55'}})</script>")
        if (path, fields.get("classsql")) != ("/fjdzapp/search", "chnlid=55"):
            return None
        rows = self._json(fields["page"], fields["prepage"], "doctitle", "docpuburl", "docreltime")
        return {"count": self._total, "data": rows}

    def _gkmlpt(self, path, fields, is_own):
        if is_own:
            return page("<script>window._CONFIG = {SID: '5'}</script>")
        if (path, fields.get("sid")) != ("/gkmlpt/api/all/8", "5"):
            return None
        rows = self._json(fields["page"], None, day="first_publish_time")
        for row in rows:
            midnight = datetime.fromisoformat(row["first_publish_time"]).replace(tzinfo=BEIJING)
            row["first_publish_time"] = int(midnight.timestamp())
        return {"classify": {"post_count": 977}, "articles": rows, "total": self._total}

    def _lonsun(self, path, fields, is_own):
        if is_own:
            return page("<script>me.prefix = '/ybj'; x = {siteId: '6'}</script>")
        wanted = {"siteId": "6", "organId": "7071", "catId": "9"}
        if path == "/ybj/site/label/8888" and wanted.items() <= fields.items():
            return (
                f"{self._list(fields['pageIndex'])}<script>x({{pageCount: {self._pages}}})</script>"
            )
        return None

    def _gov_cn(self, path, fields, is_own):
        rows = is_own and self._json(fields["p"], fields["n"], day="pubtimeStr")
        return {"searchVO": {"totalCount": self._total, "listVO": rows}} if is_own else None


def bureau(system, count=47):
    """It has `answer`, `hits` and the other controls of `Demo`; its `site` is the `Bureau`."""
    controls = Demo({})
    controls.site = Bureau(system, count)
    return controls


@contextmanager
def serve_bureau(system, count=47):
    site = bureau(system, count)
    with serve(site.respond, free_port()) as site.url:
        yield site


def write_spider(project, name, site):
    address, profile, _ = SYSTEMS[site.site.system]
    (project.path / f"spiders/{name}.py").write_text(
        f"from scrapy_nhsa.profiles import Column, SiteSpider, {profile.partition('(')[0]}\n"
        f"class Spider(SiteSpider):\n    name, home = {name!r}, {site.url!r}\n"
        f"    lists = [Column('政策文件', {address!r}, {profile})]\n"
    )
