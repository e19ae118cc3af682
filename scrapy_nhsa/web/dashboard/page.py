"""The page, its scripts and styles, and who is looking at it."""

from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel

from scrapy_nhsa.web.auth import Authorized
from scrapy_nhsa.web.services import Services
from scrapy_nhsa.web.tokens import Role

# With Trusted Types required and no policy allowed, the browser refuses every way of turning a
# string into markup or code, so a slip in a script cannot make crawled text run.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


class Session(BaseModel):
    """The signed-in user."""

    name: str
    role: Role


def router(services: Services) -> APIRouter:
    routes = APIRouter(tags=["dashboard"])
    assets = {
        file.name: (file.read_bytes(), kind)
        for file in files(__package__).joinpath("static").iterdir()
        if (kind := _TYPES.get(PurePath(file.name).suffix))
    }

    @routes.get("/", include_in_schema=False)
    async def page() -> Response:
        return await asset("index.html")

    @routes.get("/dashboard/{name}", include_in_schema=False)
    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        content, kind = assets[name]
        return Response(content, media_type=kind, headers={"Content-Security-Policy": _POLICY})

    @routes.get("/api/v1/dashboard/session")
    async def session(caller: Authorized) -> Session:
        """The name and the role of the credential."""
        return Session(name=caller.name, role=caller.role)

    return routes
