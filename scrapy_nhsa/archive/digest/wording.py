"""The words of a digest, in the language of the documents."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from scrapy_nhsa.archive.diffs import FileChange
from scrapy_nhsa.archive.digest.news import News
from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.model import CrawlRun, Record
from scrapy_nhsa.archive.rows.alignment import common_length
from scrapy_nhsa.archive.search import Repeal
from scrapy_nhsa.archive.search.coverage import cause_of
from scrapy_nhsa.archive.search.query import Query
from scrapy_nhsa.archive.search.synonyms import Synonyms

DEFAULT_TITLE = "医保政策动态"
LATE = "（补报：所据图片或附件此前未能读取）"
DIFF_LINES = 2
"""Of each sign."""
LINE_LENGTH = 120
LISTED_REPEALS = 3
CONTEXT = 30
"""Characters kept before the difference, when a line is too long to show from its start."""

_CHANGES = {"new": "新增", "revised": "修订", "withdrawn": "撤回"}
_STATUSES = {"error": "抓取失败", "stopped": "抓取中止"}
_UNFINISHED = "抓取未完成"
_FACTS = {
    "title": "标题",
    "index": "索引号",
    "document_number": "发文字号",
    "publish_date": "发布日期",
    "issuer": "发文机关",
    "signed_date": "成文日期",
}
_FACT = re.compile(rf"^([-+] )({'|'.join(_FACTS)}): ")
_FILE = re.compile(r"[-+] file: .* \([^()]*\)", re.DOTALL)
_FILE_CHANGES = {"replaced": "更换", "removed": "删除", "added": "新增"}
_CAUSES = {
    "needs_ocr": "等待 OCR",
    "to_retry": "将重试",
    "interrupted": "将重试",
    "missing": "未能下载",
    "partial": "只读到一部分",
    "unsupported": "格式不支持",
    "encrypted": "有密码",
    "damaged": "已损坏",
    "too_large": "过大",
}


def heading(title: str, changes: Counter[str], standing: Sequence[CrawlRun]) -> str:
    facts = list(dict.fromkeys(_STATUSES.get(run.status, _UNFINISHED) for run in standing))
    facts += [f"{word} {changes[change]}" for change, word in _CHANGES.items() if changes[change]]
    return f"{title}：{'，'.join(facts)}" if facts else title


def change(
    news: News,
    site: str,
    diff: Sequence[str],
    files: Sequence[FileChange],
    synonyms: Synonyms,
) -> str:
    record, document, words = news.record, news.record.document, news.words
    facts = (site, document.category, document.publish_date, document.document_number)
    text = [line for line in diff if not _FILE.fullmatch(line)]
    queries = (Query.parse(word).with_synonyms(synonyms) for word in words)
    shown = _excerpt(text, [phrase for query in queries for phrase in query.phrases])
    lines = [
        f"【{_CHANGES[record.change]}】{_line(document.title, 300)}",
        _line(" · ".join(filter(None, facts))),
        document.url,
        f"关注词：{'、'.join(words)}" if words else "",
        *_repeals(news.repeals),
        *map(_line, [*shown, *_files(files)]),
        f"另有 {len(text) - len(shown)} 行改动" if len(text) > len(shown) else "",
    ]
    return "\n".join(filter(None, lines))


def same_text(original: Record) -> str:
    return f"转载，与此文相同：{original.document.url or original.id}"


def unsearched(news: News) -> str:
    """For a change that has no watched word, as far as it could be read."""
    document = news.record.document
    files = (f"{file.name}（{_CAUSES.get(cause_of(file), '未读')}）" for file in news.unread)
    unread = _line(f"关注词可能在这 {len(news.unread)} 个未读文件中：{'、'.join(files)}")
    return f"【未能检索】{_line(document.title, 300)}\n{document.url}\n{unread}"


def _repeals(repeals: Sequence[Repeal]) -> Iterator[str]:
    """The first few repealed documents, and the sentence that repeals the first."""
    for each in repeals[:LISTED_REPEALS]:
        facts = "，".join(
            filter(None, [each.document_number, each.since and f"自 {each.since} 起"])
        )
        yield f"废止：{_line(each.title)}" + f"（{_line(facts)}）" * bool(facts)
    if len(repeals) > LISTED_REPEALS:
        yield f"另废止 {len(repeals) - LISTED_REPEALS} 份已归档文件"
    if repeals:
        yield f"原文：{_line(repeals[0].quote, 200)}"


def _excerpt(diff: Sequence[str], phrases: Sequence[str]) -> list[str]:
    """A few lines of each sign, those with a watched word first."""
    ranked = sorted(diff, key=lambda line: not any(phrase in fold(line) for phrase in phrases))
    removed, added = (
        [_in_chinese(line) for line in ranked if line.startswith(sign)][:DIFF_LINES]
        for sign in "-+"
    )
    return [_from_difference(line, added) for line in removed] + [
        _from_difference(line, removed) for line in added
    ]


def _in_chinese(line: str) -> str:
    return _FACT.sub(lambda fact: f"{fact[1]}{_FACTS[fact[2]]}：", line)


def _from_difference(line: str, others: Sequence[str]) -> str:
    """Cut at their ends, two forms of a long sentence could read the same."""
    sign, text = line[:2], line[2:]
    same = max((common_length(text, other[2:]) for other in others), default=0)
    return f"{sign}…{text[same - CONTEXT :]}" if same > LINE_LENGTH - CONTEXT else line


def _files(files: Sequence[FileChange]) -> Iterator[str]:
    """Attachments by name and pictures by number: those replaced, removed and added."""
    for kind, verb in _FILE_CHANGES.items():
        changed = [file for file in files if file.change == kind]
        if names := dict.fromkeys(file.name for file in changed if not file.picture):
            yield f"{verb}附件：{'、'.join(names)}"
        if pictures := sum(file.picture for file in changed):
            yield f"{verb}图片 {pictures} 张"


def only_counted(first_crawls: Counter[str], imported: int) -> str:
    each = "，".join(f"{name} {count}" for name, count in first_crawls.most_common())
    crawled = f"【首次抓取】已归档 {first_crawls.total()} 份已有文件（{each}），不逐条推送。"
    lines = (each and crawled, imported and f"【导入】已导入 {imported} 份文件，不逐条推送。")
    return "\n".join(line for line in lines if line)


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
