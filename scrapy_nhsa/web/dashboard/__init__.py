"""The dashboard: one page, and the routes that it reads."""

from fastapi import APIRouter

from scrapy_nhsa.web.dashboard import archive, daily, page, runs, sites, tasks
from scrapy_nhsa.web.services import Services


def router(services: Services) -> APIRouter:
    routes = APIRouter()
    for part in (page, archive, runs, daily, sites, tasks):
        routes.include_router(part.router(services))
    return routes
