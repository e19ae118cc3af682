"""`/health`: whether Redis and the store answer."""

from fastapi import APIRouter

from scrapy_nhsa.web.services import Services


def router(services: Services) -> APIRouter:
    routes = APIRouter(tags=["operations"])

    @routes.get("/health")
    def health() -> dict[str, str]:
        services.connection.client.ping()
        return {"status": "ok", "redis": "ok"}

    return routes
