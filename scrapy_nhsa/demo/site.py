"""The demo's pages, in the markup of the CMS."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from html import escape

from scrapy_nhsa.demo.documents import COLUMNS, DISCLAIMER, NAMES, DemoDocument

SIZES = {104: 60, 105: 12, 109: 10, 110: 8}
WINDOW = 45
UNIT = "2464"


@dataclass(frozen=True, slots=True)
class Reply:
    """An HTTP response of the demo site."""

    status: int = 200
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=lambda: {"Content-Type": "text/html"})
    states_length: bool = True
    """If not, the reply ends when its connection does."""


class DemoSite:
    """Columns of made-up documents, which can be published, revised and withdrawn."""

    def __init__(self, sizes: Mapping[int, int] = SIZES) -> None:
        self.plain_ids = False
        """Whether the list endpoint wants plain numbers in place of the page's tokens."""
        self.token_age = 0
        """Raise it, and the tokens of pages served before stop working."""
        self._numbers = itertools.count(1)
        self._visits = itertools.count(100)
        self._by_number: dict[int, DemoDocument] = {}
        self.lists: dict[int, list[DemoDocument]] = {column: [] for column in (*COLUMNS, *sizes)}
        """Each column's rows. A document may stand in several, and twice in one."""
        for column in self.lists:
            for age in reversed(range(sizes.get(column, 0))):
                self.publish(column, date(2026, 9, 18) - timedelta(days=9 * age))

    @property
    def documents(self) -> dict[str, DemoDocument]:
        return {document.id: document for document in self._by_number.values()}

    def publish(self, column: int, day: date, position: int = 0) -> DemoDocument:
        document = DemoDocument(column, next(self._numbers), day)
        if column == 105:
            document.explains = next((one for one in self.lists[104] if one.day == day), None)
        self.lists[column].insert(position, document)
        self._by_number[document.number] = document
        return document

    def withdraw(self, document: DemoDocument) -> None:
        for rows in self.lists.values():
            rows[:] = [row for row in rows if row is not document]
        del self._by_number[document.number]

    def reply(self, path: str, fields: Mapping[str, str]) -> Reply:
        """The answer to a request; `fields` are those of its query and its form."""
        if path == "/robots.txt":
            return Reply(body=b"User-agent: *\nAllow: /\n", headers={"Content-Type": "text/plain"})
        if path == "/":
            links = (f'<a href="/col/col{n}/index.html">{name}</a> ' for n, name in COLUMNS.items())
            return _page("首页", "", "".join(links))
        if path == "/module/web/jpage/dataproxy.jsp":
            return Reply(200, self._window(fields).encode(), {"Content-Type": "text/xml"})
        found = re.fullmatch(r"/col/col(\d+)/index\.html", path)
        if found and int(found[1]) in self.lists:
            return self._column(int(found[1]))
        if (found := re.search(r"(\d+)\.\w+$", fields.get("filename", path))) and (
            document := self._by_number.get(int(found[1]))
        ):
            if path == document.path:
                return self._article(document)
            if fields.get("filename") in document.files:
                kind = {"Content-Type": "application/octet-stream"}
                return Reply(200, document.attachment(), kind)
            if path.startswith("/picture/0/") and path.endswith(f"{document.file_stem}.png"):
                side = 16 if "/s_" in path else 128
                return Reply(200, document.picture(side), {"Content-Type": "image/png"})
        return Reply(404, _page("404", "", "<p>页面不存在</p>").body)

    def _tokens(self, column: int) -> tuple[str, str]:
        return f"col+{column}/{self.token_age}", f"unit/{column}+{self.token_age}"

    def _column(self, column: int) -> Reply:
        rows = self.lists[column]
        column_token, unit_token = self._tokens(column)
        pager = "$('#%s').jpage({totalRecord:%d,perPage:15,groupSize:3,ajaxParam:param_%s});"
        return _page(
            NAMES[column],
            f'<meta name="ColumnName" content="{NAMES[column]}">',
            f'<h1>{NAMES[column]}</h1><div id="{UNIT}"><script type="text/xml"><datastore>'
            f"<recordset>{_records(rows[:WINDOW])}</recordset></datastore></script></div>"
            f"<script>var param_{UNIT} = {{col:1,webid:1,path:'/',columnid:'{column_token}',"
            f"unitid:'{unit_token}',webname:'演示网站'}};"
            f"function search(){{{pager % (UNIT, 1000, UNIT)}}}"
            f"{pager % (UNIT, len(rows), UNIT)}</script>",
        )

    def _window(self, fields: Mapping[str, str]) -> str:
        sent = fields.get("columnid"), fields.get("unitid")
        first, last = fields.get("startrecord", ""), fields.get("endrecord", "")
        for column, rows in self.lists.items():
            wanted = (str(column), UNIT) if self.plain_ids else self._tokens(column)
            is_pagers = first.isdecimal() and last.isdecimal() and int(first) % WINDOW == 1
            if sent == wanted and is_pagers:
                records = _records(rows[int(first) - 1 : int(last) + 1])  # One too many.
                total = f"<totalrecord>{len(rows)}</totalrecord>"
                return f"<datastore>{total}<recordset>{records}</recordset></datastore>"
        return "<datastore><recordset></recordset></datastore>"

    def _article(self, document: DemoDocument) -> Reply:
        title = escape(document.title)
        facts = {
            "索引号": document.index,
            "发文字号": document.document_number,
            "发布日期": document.day,
        }
        table = "".join(
            f'<li><span class="mu-tit-hui">{label}：</span><span>{value}</span></li>'
            for label, value in facts.items()
        )
        return _page(
            title,
            f'<meta name="ColumnName" content="{NAMES[document.column_id]}">'
            f'<meta name="ArticleTitle" content="{title}">'
            f'<meta name="PubDate" content="{document.day} 09:00">',
            f'<div class="mu-table"><ul>{table}</ul></div><div class="atricle-title">{title}</div>'
            f'<span class="wzy-fwcs">访问次数：{next(self._visits)}</span>'
            f'<div id="zoom">{document.body()}</div>',
        )


def _records(documents: list[DemoDocument]) -> str:
    records = []
    for document in documents:
        title = document.title
        shown = title if len(title) <= 45 else f"{title[:45]}..."
        link = f'<a href="{escape(document.path)}" title="{escape(title)}">{escape(shown)}</a>'
        cells = (document.index, link, document.document_number or "-", document.day)
        spans = "".join(f"<span>{cell}</span>" for cell in cells)
        records.append(f"<record><![CDATA[<li>{spans}</li>]]></record>")
    return "\n".join(records)


def _page(title: str, head: str, body: str) -> Reply:
    html = (
        f'<!DOCTYPE html><html><head><meta charset="utf-8"><title>演示网站 {title}</title>'
        f'<meta name="WebId" content="1"><meta name="SiteName" content="演示网站">{head}</head>'
        f'<body>{body}<div class="footer">{DISCLAIMER}</div></body></html>'
    )
    return Reply(body=html.encode())
