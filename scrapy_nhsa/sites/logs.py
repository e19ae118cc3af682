"""Keeps tracebacks and whole documents out of the log, where one line says it all."""

import logging
from typing import Any

from scrapy import Spider, logformatter
from scrapy.http import Response
from twisted.python.failure import Failure

from scrapy_nhsa.core.errors import NhsaError


class LogFormatter(logformatter.LogFormatter):
    """Scrapy's log formatter, without the traceback of an archive's error."""

    def item_error(
        self,
        item: Any,
        exception: BaseException,
        response: Response | Failure | None,
        spider: Spider,
    ) -> logformatter.LogFormatterResult:
        result = super().item_error(item, exception, response, spider)
        if isinstance(exception, NhsaError):  # The RunRecorder tells of these.
            result["level"] = logging.DEBUG
        return result
