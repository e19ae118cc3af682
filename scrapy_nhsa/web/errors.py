"""How exceptions become replies: JSON with one field, `detail`, or a page for a browser."""

import logging
from collections.abc import Mapping
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from redis.exceptions import RedisClusterException, RedisError
from starlette.exceptions import HTTPException

from scrapy_nhsa.archive.filters import FilterError
from scrapy_nhsa.archive.rows.comparison import NotComparableError
from scrapy_nhsa.archive.search import QueryError
from scrapy_nhsa.archive.validity.marks import MarkError
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.profiles.drafting import ChangedFileError
from scrapy_nhsa.proxies.errors import AmbiguousNameError
from scrapy_nhsa.tasks.errors import ConflictError, CursorError, UnknownTaskError
from scrapy_nhsa.web.dashboard.library import NotArchivedError

logger = logging.getLogger(__name__)

_MISTAKES: dict[int, tuple[type[Exception], ...]] = {
    404: (NotArchivedError, NotComparableError, UnknownTaskError),
    409: (AmbiguousNameError, ChangedFileError, ConflictError),
    422: (CursorError, FilterError, MarkError, QueryError),
}
"""The errors that are the caller's doing, by their status. Any other `NhsaError` is an outage."""
_PAGE = Template(files(__package__).joinpath("error.html").read_text("utf-8"))
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
_HEADINGS = {
    403: "没有权限 Not allowed",
    404: "未找到 Not found",
    422: "地址有误 The address has a mistake",
    503: "暂时不可用 Unavailable for now",
}


def add_handlers(app: FastAPI) -> None:
    for kinds in _MISTAKES.values():
        for kind in kinds:
            app.add_exception_handler(kind, _mistaken)
    for kind in (NhsaError, RedisError, RedisClusterException):
        app.add_exception_handler(kind, _unavailable)
    app.exception_handler(HTTPException)(refused)
    app.exception_handler(RequestValidationError)(_invalid)
    app.add_exception_handler(Exception, _broken)


def is_browsing(request: Request) -> bool:
    """Whether a person has opened the address. Programs get JSON, even those that accept HTML."""
    return request.headers.get("upgrade-insecure-requests") == "1"


async def refused(request: Request, error: HTTPException) -> Response:
    return _reply(request, error.status_code, error.detail, error.headers)


async def _mistaken(request: Request, error: Exception) -> Response:
    status = next(status for status, kinds in _MISTAKES.items() if isinstance(error, kinds))
    return _reply(request, status, str(error))


async def _unavailable(request: Request, error: Exception) -> Response:
    detail = redact(str(error) if isinstance(error, NhsaError) else f"Redis failed: {error}")
    logger.warning("Answered 503", extra={"action": "request", "status": 503, "error": detail})
    return _reply(request, 503, detail, {"Retry-After": "5"})


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    # FastAPI's own reply repeats the input, which may be large, secret, or not text at all.
    detail = [
        {"loc": each["loc"], "msg": redact(each["msg"]), "type": each["type"]}
        for each in error.errors()[:100]
    ]
    if isinstance(error.body, bytes):  # It was not read as JSON, so no field is to blame.
        problem = "The body must be a JSON object, sent as Content-Type: application/json."
        detail = [{"loc": ["body"], "msg": problem, "type": "json_invalid"}]
    return _reply(request, 422, detail)


async def _broken(request: Request, error: Exception) -> Response:
    return _reply(request, 500, "Internal error. The service's log has the cause.")


def _reply(
    request: Request, status: int, detail: Any, headers: Mapping[str, str] | None = None
) -> Response:
    if not is_browsing(request):
        return JSONResponse({"detail": detail}, status, headers)
    if isinstance(detail, list):
        detail = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in detail)
    heading = _HEADINGS.get(status, "操作未成功 That did not work")
    page = _PAGE.substitute(heading=heading, detail=escape(detail)).encode(errors="replace")
    return HTMLResponse(page, status, {**(headers or {}), "Content-Security-Policy": _POLICY})
