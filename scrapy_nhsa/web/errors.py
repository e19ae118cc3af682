"""How exceptions become replies. Every error is JSON with one field, `detail`."""

import logging
import sqlite3
import sys

import redis.exceptions
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.redact import redact

logger = logging.getLogger(__name__)


def outages() -> tuple[type[Exception], ...]:
    """What Redis or a store raises when it cannot serve: down, full, loading or wrongly set up."""
    kinds: list[type[Exception]] = [
        NhsaError,
        redis.exceptions.RedisError,
        redis.exceptions.RedisClusterException,
        sqlite3.OperationalError,
    ]
    if mongo := sys.modules.get("pymongo.errors"):  # Loaded if the store is MongoDB.
        kinds.append(mongo.ConnectionFailure)
    return tuple(kinds)


def add_handlers(app: FastAPI) -> None:
    for kind in outages():
        app.add_exception_handler(kind, _unavailable)
    app.exception_handler(RequestValidationError)(_invalid)
    app.add_exception_handler(Exception, _broken)


async def _unavailable(request: Request, error: Exception) -> JSONResponse:
    detail = redact(str(error))
    if not isinstance(error, NhsaError):
        part = "Redis" if type(error).__module__.startswith("redis") else "The store"
        detail = f"{part} is unavailable: {detail}"
    logger.warning("Answered 503", extra={"action": "request", "status": 503, "error": detail})
    return JSONResponse({"detail": detail}, 503, {"Retry-After": "5"})


async def _invalid(request: Request, error: RequestValidationError) -> JSONResponse:
    # FastAPI's own reply repeats the input, which may be large, secret, or not text at all.
    detail = [
        {"loc": each["loc"], "msg": redact(each["msg"]), "type": each["type"]}
        for each in error.errors()[:100]
    ]
    return JSONResponse({"detail": detail}, 422)


async def _broken(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": "Internal error. The service's log has the cause."}, 500)
