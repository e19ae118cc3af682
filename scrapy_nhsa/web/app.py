"""Puts the web service together."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from scrapy_nhsa.web import health, metrics, pages, proxies, tasks
from scrapy_nhsa.web.access import AccessMiddleware
from scrapy_nhsa.web.dashboard import archive, daily, page, runs, sites, task_list
from scrapy_nhsa.web.errors import add_handlers
from scrapy_nhsa.web.openapi import describe_access
from scrapy_nhsa.web.services import Services


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if not self.openapi_schema:
            describe_access(super().openapi())
        return super().openapi()


def create_app(services: Services) -> AccessMiddleware:
    app = _App(
        title="scrapy-nhsa",
        summary="Crawl tasks, the proxy pool, and the archive of policy documents.",
        version=version("scrapy-nhsa"),
        docs_url=None,
        redoc_url=None,
    )
    dashboard = (page, archive, runs, daily, sites, task_list)
    for part in (*dashboard, tasks, proxies, health, metrics, pages):
        app.include_router(part.router(services))
    app.mount("/docs/static", StaticFiles(packages=[("fastapi_offline", "static")]))
    add_handlers(app)
    return AccessMiddleware(app, services)
