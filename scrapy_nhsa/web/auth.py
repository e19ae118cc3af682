"""Who is calling, and what they may do."""

from typing import Annotated, cast
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request

from scrapy_nhsa.web.tokens import Caller, Credentials, Role

COOKIE = "nhsa_session"

_GRANTS: dict[Role, set[Role]] = {
    "read": {"read"},
    "write": {"read", "write"},
    "worker": {"worker"},
}


def identify(request: Request, tokens: Credentials) -> Caller | None:
    """Find the caller of a request, by its header or else its session cookie.

    A wrong token in the header is never rescued by the cookie.
    """
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return tokens.caller(bearer.strip())
    if key := request.headers.get("api-key"):
        return tokens.caller(key)
    if session := request.cookies.get(COOKIE):
        return tokens.session_caller(session)
    return None


def authorize(request: Request, role: Role) -> None:
    """Raise a 401 or a 403 unless the caller whom `AccessMiddleware` identified has this role."""
    caller: Caller | None = request.state.caller
    if caller is None:
        wanted = (
            "a worker's JWT (`scrapy nhsa token worker NAME`) as `Authorization: Bearer JWT`"
            if role == "worker"
            else "the token as `Authorization: Bearer TOKEN` or `API-KEY: TOKEN`"
        )
        problem = f"The credential is missing, wrong or expired. Send {wanted}."
        raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
    if role not in _GRANTS[caller.role]:
        raise HTTPException(403, f"This needs the role `{role}`; yours is `{caller.role}`.")
    if role != "read" and caller.by_cookie:
        require_same_origin(request)


def require_same_origin(request: Request) -> None:
    """Refuse a request from another origin.

    SameSite cookies do not tell ports or sibling hosts apart.
    """
    if site := request.headers.get("sec-fetch-site"):
        same = site == "same-origin"
    else:  # Browsers leave that header out on plain HTTP, except to loopback.
        try:
            same = urlsplit(request.headers.get("origin", "")).netloc == request.headers.get("host")
        except ValueError:
            same = False
    if not same:
        raise HTTPException(403, "A browser may change things only from this service's own pages.")


async def needs_write(request: Request) -> None:
    """The dependency of a GET that changes something. `AccessMiddleware` asks only for `read`."""
    authorize(request, "write")


async def _caller(request: Request) -> Caller:
    return cast("Caller", request.state.caller)


Authorized = Annotated[Caller, Depends(_caller)]
"""A route's parameter for its caller, whom `AccessMiddleware` has admitted."""
