"""Logs as one JSON object a line, for the web service and the task workers."""

import json
import logging
from datetime import datetime

from scrapy_nhsa.core.clock import BEIJING
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.redact import redact

# Given as `logger.info(message, extra={...})`. Each line has them all, null where not given.
FIELDS = ("task_id", "worker_id", "action", "status", "duration", "error")


class JsonFormatter(logging.Formatter):
    """Formats a log record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, BEIJING)
        entry: dict[str, object] = {
            "timestamp": moment.isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            **{name: getattr(record, name, None) for name in FIELDS},
        }
        if record.exc_info and record.exc_info[1]:
            entry["error"] = entry["error"] or repr(record.exc_info[1])
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(
            {name: _plain(value) for name, value in entry.items()}, ensure_ascii=False
        )


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        given = ((name, getattr(record, name, None)) for name in FIELDS)
        fields = "".join(f" {name}={value}" for name, value in given if value is not None)
        return redact(super().format(record) + fields)


def _plain(value: object) -> object:
    return value if value is None or isinstance(value, int | float) else redact(str(value))


def configure(options: Options) -> None:
    """Make the JSON or text handler the only root handler. Scrapy's must not be added after it."""
    style = options.choice("NHSA_LOG_FORMAT", "json", ("json", "text"))
    settings = options.settings
    path = settings.get("LOG_FILE")
    handler = logging.FileHandler(path, encoding="utf-8") if path else logging.StreamHandler()
    handler.setFormatter(
        JsonFormatter()
        if style == "json"
        else _TextFormatter(settings["LOG_FORMAT"], settings["LOG_DATEFORMAT"])
    )
    level = settings["LOG_LEVEL"]
    handler.setLevel(level)  # Scrapy sets its own logger to DEBUG and filters at the handler.
    handlers = [handler if settings.getbool("LOG_ENABLED") else logging.NullHandler()]
    logging.basicConfig(level=level, handlers=handlers, force=True)
    logging.captureWarnings(True)
