"""Tells the error messages that a site sends with status 200, as an article's text or as a file."""

import re

from scrapy_nhsa.archive.model import Document, DocumentError, File
from scrapy_nhsa.archive.revisions import visible
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.documents.plain import decode
from scrapy_nhsa.storage.files import FileStore, MissingFileError

MAX_CHARACTERS = 100
MAX_BARE_CHARACTERS = 30
MAX_FILE_BYTES = 300

_WHEN = re.compile("[0-9一二三四五六七八九十今明即][年月日时点:：]")
_ERROR = re.compile(
    "(?:页面|网页|文章|信息|内容|稿件|资源|文件).{0,4}(?:不存在|未找到|找不到|无法显示)"
    "|(?:系统|网站|服务器?|数据库|页面|访问|请求|加载|下载).{0,3}(?:繁忙|异常|出错|错误|失败|超时|频繁)"
    "|正在(?:维护|升级)|(?:维护|升级)中|稍[后候](?:再|重)试|出错[了啦]|无权访问|拒绝访问"
    "|notfound|badgateway|servererror|serviceunavailable|accessdenied|exception",
    re.IGNORECASE,
)


def refuse_error_message(document: Document, store: DocumentStore, files: FileStore) -> None:
    """Raise DocumentError if a reading would put an error message in place of a good copy.

    A real notice may use the same words, so a reading passes if its archived copy had them too,
    and a first one unless it is the bare message.
    """
    small = [file for file in document.files if file["path"] and file["size"] <= MAX_FILE_BYTES]
    if not (small or _is_error(document.content)):
        return
    if not (last := store.get(document.id)):
        if _is_bare_message(document):
            raise DocumentError(_complaint(document, document.content))
        return
    saved = {file["url"]: file for file in last.document.files if file["path"]}
    texts = [(last.document.content, document.content)] + [
        (_text(saved[file["url"]], files), _text(file, files))
        for file in small
        if file["url"] in saved and file["sha256"] != saved[file["url"]]["sha256"]
    ]
    for old, new in texts:
        if _is_error(new) and not _is_error(old):
            raise DocumentError(f"{_complaint(document, new)}; the archived copy stays")


def _complaint(document: Document, message: str) -> str:
    return f"{document.url} gives an error message, {' '.join(message.split())!r}"


def _is_bare_message(document: Document) -> bool:
    """A notice of an outage says when, and a page with files may only be naming one."""
    shown = visible(document.content)
    if len(shown) > MAX_BARE_CHARACTERS or _WHEN.search(shown):
        return False
    return _is_error(shown) and (document.text_source == "attachment" or not document.files)


def _is_error(text: str) -> bool:
    if len(visible(text[: 2 * MAX_CHARACTERS])) > MAX_CHARACTERS:  # Spares a long text.
        return False
    shown = visible(text)
    return len(shown) <= MAX_CHARACTERS and bool(_ERROR.search(shown))


def _text(file: File, files: FileStore) -> str:
    """Of a file that is small enough to be a message."""
    try:
        return decode(files.get(file["path"])) if file["size"] <= MAX_FILE_BYTES else ""
    except (MissingFileError, ValueError):
        return ""
