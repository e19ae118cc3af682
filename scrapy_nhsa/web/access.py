"""The checks that every request passes before its route: credential, rate and body size."""

import re
import time

from fastapi import HTTPException, Request, Response
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scrapy_nhsa.web.audit import AuditLog
from scrapy_nhsa.web.auth import authorize, identify
from scrapy_nhsa.web.errors import refused
from scrapy_nhsa.web.limits import RateLimit, check_json, read_body
from scrapy_nhsa.web.pages import sign_in_page
from scrapy_nhsa.web.services import Services
from scrapy_nhsa.web.tokens import Role

OPEN_PATHS = ("/health", "/login", "/logout")
_OPEN_BODY_BYTES = 2**17  # Signing in carries the address that was asked for, escaped twice.
_LOGIN = re.compile("/[^/]*@")

# A route that sets one of these itself keeps its own value.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def role_for(method: str, path: str) -> Role | None:
    """The role that a route needs. A route that is not listed is protected by default."""
    if path in OPEN_PATHS:
        return None
    if path.startswith("/internal/"):
        return "worker"
    return "read" if method in ("GET", "HEAD") else "write"


class AccessMiddleware:
    """Checks each request's credential, rate and body, and writes it to the audit log."""

    def __init__(self, app: ASGIApp, services: Services) -> None:
        settings = services.settings
        self._app = app
        self._tokens = services.tokens
        self._rate = RateLimit(settings.rate_limit)
        self._max_body = settings.max_body_bytes
        self._audit = AuditLog(services.options.data_dir / "audit", keep_days=settings.audit_days)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        request.state.caller = None
        started = time.monotonic()

        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                self._record(request, message["status"], started)
            await send(message)

        try:
            body = await self._admit(request)
        except HTTPException as refusal:
            reply = await _refusal(request, refusal)
            return await reply(scope, receive, answer)
        except ClientDisconnect:
            return self._record(request, 499, started)
        await self._app(scope, _replay(body, receive), answer)

    async def _admit(self, request: Request) -> bytes:
        caller = request.state.caller = identify(request, self._tokens)
        self._rate.check(f"{caller.role} {caller.name}" if caller else _address(request))
        role = role_for(request.method, request.scope["path"])
        if role is None:
            return await read_body(request, _OPEN_BODY_BYTES)
        authorize(request, role)
        body = await read_body(request, self._max_body)
        if body and _is_json(request, body):
            await check_json(body)
            MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        return body

    def _record(self, request: Request, status: int, started: float) -> None:
        caller = request.state.caller
        self._audit.write(
            caller=caller and caller.name,
            role=caller and caller.role,
            address=_address(request),
            method=request.method,
            # No query, and nothing before an @: either may hold a proxy's password.
            path=_LOGIN.sub("/***@", request.scope["path"])[:500],
            status=status,
            duration=round(time.monotonic() - started, 4),
        )


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


def _is_json(request: Request, body: bytes) -> bool:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind in ("", "application/x-www-form-urlencoded"):  # What `curl -d` sends unless told.
        return body.lstrip().startswith((b"{", b"["))
    return kind.endswith(("/json", "+json"))


def _replay(body: bytes, receive: Receive) -> Receive:
    pending: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return pending.pop() if pending else await receive()

    return replay


async def _refusal(request: Request, refusal: HTTPException) -> Response:
    from_browser = request.method == "GET" and "text/html" in request.headers.get("accept", "")
    if refusal.status_code == 401 and from_browser:
        query = request.scope["query_string"].decode("latin-1")
        return sign_in_page(f"{request.scope['path']}?{query}".removesuffix("?"))
    return await refused(request, refusal)
