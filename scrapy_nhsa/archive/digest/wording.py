"""The words of a digest, in the language of the documents."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from scrapy_nhsa.archive.model import CrawlRun, Record

DEFAULT_TITLE = "医保政策动态"
DIFF_LINES = 2
"""Of each sign."""
LINE_LENGTH = 120

_CHANGES = {"new": "新增", "revised": "修订", "withdrawn": "撤回"}
_STATUSES = {"error": "抓取失败", "stopped": "抓取中止"}
_UNFINISHED = "抓取未完成"
_FACTS = {
    "title": "标题",
    "index": "索引号",
    "document_number": "发文字号",
    "publish_date": "发布日期",
}
_FACT = re.compile(rf"^([-+] )({'|'.join(_FACTS)}): ")
_FILE = re.compile(r"^([-+] )file: (.*) \([^()]*\)$")


def heading(title: str, changes: Counter[str], standing: Sequence[CrawlRun]) -> str:
    facts = list(dict.fromkeys(_STATUSES.get(run.status, _UNFINISHED) for run in standing))
    facts += [f"{word} {changes[change]}" for change, word in _CHANGES.items() if changes[change]]
    return f"{title}：{'，'.join(facts)}" if facts else title


def change(record: Record, diff: Sequence[str], words: Sequence[str]) -> str:
    document = record.document
    facts = (document.category, document.publish_date, document.document_number)
    shown = [
        _in_chinese(line)
        for sign in "-+"
        for line in [each for each in diff if each.startswith(sign)][:DIFF_LINES]
    ]
    lines = [
        f"【{_CHANGES[record.change]}】{_line(document.title, 300)}",
        _line(" · ".join(filter(None, facts))),
        document.url,
        f"关注词：{'、'.join(words)}" if words else "",
        *map(_line, shown),
        f"另有 {len(diff) - len(shown)} 行改动" if len(diff) > len(shown) else "",
    ]
    return "\n".join(filter(None, lines))


def _in_chinese(line: str) -> str:
    """A diff's line, with its label translated, and a file's without its size and checksum."""
    return _FILE.sub(r"\1附件：\2", _FACT.sub(lambda fact: f"{fact[1]}{_FACTS[fact[2]]}：", line))


def first_crawl(columns: Counter[str]) -> str:
    each = "，".join(f"{name} {count}" for name, count in columns.most_common())
    return f"【首次抓取】已归档 {columns.total()} 份已有文件（{each}），不逐条推送。"


def trouble(run: CrawlRun, *, standing: bool) -> str:
    cause = run.message or ("仍在运行，或已被强行终止" if run.status == "running" else "")
    lines = [
        f"【{_STATUSES.get(run.status, _UNFINISHED)}】{run.spider}，{_minute(run.started_at)} 开始",
        _line(cause, 300),
        "网站上可能有尚未抓到的更新。" if standing else "此后已再次抓取。",
    ]
    return "\n".join(filter(None, lines))


def nothing_new(run: CrawlRun | None) -> str:
    return (
        f"没有新的变化。最近一次抓取完成于 {_minute(run.ended_at)}。" if run else "尚无抓取记录。"
    )


def _minute(moment: str) -> str:
    return moment[:16].replace("T", " ")


def _line(text: str, length: int = LINE_LENGTH) -> str:
    text = "".join(filter(str.isprintable, " ".join(text.split())))
    return text if len(text) <= length else text[: length - 1] + "…"
