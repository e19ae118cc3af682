"""The pages for people: signing in, and the OpenAPI page. Neither loads anything from outside."""

import re
from html import escape
from importlib.resources import files
from string import Template
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse, RedirectResponse

from scrapy_nhsa.web.auth import COOKIE, require_same_origin
from scrapy_nhsa.web.services import Services
from scrapy_nhsa.web.tokens import SESSION_SECONDS

_SIGN_IN = Template(files(__package__).joinpath("login.html").read_text("utf-8"))
_LOCAL_PATH = re.compile(r"/(?!/)[^\\\x00-\x20]*")
_SIGN_IN_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'"
)
_SWAGGER_POLICY = "default-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"


def sign_in_page(next_path: str, *, problem: str = "", status: int = 401) -> HTMLResponse:
    page = _SIGN_IN.substitute(next=escape(next_path), problem=escape(problem))
    headers = {"Content-Security-Policy": _SIGN_IN_POLICY, "WWW-Authenticate": "Bearer"}
    return HTMLResponse(page, status, headers)


def router(services: Services) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    @routes.get("/login")
    async def sign_in_form() -> Response:
        return sign_in_page("/", status=200)

    @routes.post("/login")
    async def sign_in(request: Request) -> Response:
        require_same_origin(request)
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        next_path = form["next"] if _LOCAL_PATH.fullmatch(form.get("next", "")) else "/"
        caller = services.tokens.caller(form.get("token", "").strip())
        if caller is None or caller.role == "worker":
            return sign_in_page(next_path, problem="令牌不正确。That is not a valid token.")
        request.state.caller = caller
        response = RedirectResponse(next_path, 303)
        response.set_cookie(
            COOKIE,
            services.tokens.session(caller),
            max_age=SESSION_SECONDS,
            secure=request.scope["scheme"] == "https",
            httponly=True,
            # Lax, so that a link in webmail opens signed in. `authorize` guards every change.
            samesite="lax",
        )
        return response

    @routes.post("/logout")
    async def sign_out(request: Request) -> Response:
        require_same_origin(request)
        services.tokens.end_session(request.cookies.get(COOKIE, ""))
        response = RedirectResponse("/login", 303)
        response.delete_cookie(COOKIE)
        return response

    @routes.get("/docs")
    async def docs() -> Response:
        page = get_swagger_ui_html(
            openapi_url="/openapi.json",
            title="scrapy-nhsa API",
            swagger_js_url="/docs/static/swagger-ui-bundle.js",
            swagger_css_url="/docs/static/swagger-ui.css",
            swagger_favicon_url="data:,",
            swagger_ui_parameters={"validatorUrl": None},  # Its default is a public service.
        )
        page.headers["Content-Security-Policy"] = _SWAGGER_POLICY
        return page

    return routes
