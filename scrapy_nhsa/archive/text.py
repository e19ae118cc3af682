"""Text from attachments, read in a child process with bounded time and memory."""

from scrapy_nhsa.documents.model import FileText, Limits, Status, Table
from scrapy_nhsa.documents.plain import decode
from scrapy_nhsa.documents.reader import TextReader

__all__ = ["FileText", "Limits", "Status", "Table", "TextReader", "decode"]
