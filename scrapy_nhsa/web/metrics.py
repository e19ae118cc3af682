"""`/metrics`, for Prometheus. The figures come from Redis, so every API process gives the same."""

import asyncio
import math

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from scrapy_nhsa.tasks.queue import TaskFigures
from scrapy_nhsa.web.services import Services


def router(services: Services) -> APIRouter:
    routes = APIRouter(tags=["operations"])
    seconds = services.settings.metrics_window

    @routes.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """The task service's figures, in Prometheus's text format."""
        # Not on the routes' own threads, which a slow store may all hold.
        seen = await asyncio.to_thread(services.tasks.queue.figures, seconds)
        registry = CollectorRegistry()
        for name, (value, meaning) in _gauges(seen).items():
            Gauge(f"nhsa_{name}", f"{meaning}.", registry=registry).set(value)
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return routes


def _gauges(seen: TaskFigures) -> dict[str, tuple[float, str]]:
    workers, mean_seconds = len(seen.workers), _share(seen.seconds_spent, seen.tries)
    return {
        "tasks_per_minute": (seen.ended * 60 / seen.seconds, "Tasks completed or failed"),
        "task_success_ratio": (_share(seen.completed, seen.ended), "Share of those completed"),
        "task_mean_execution_seconds": (mean_seconds, "Mean time of a try"),
        "task_queue_length": (seen.waiting, "Tasks on the three priority lists"),
        "busy_workers_ratio": (_share(seen.busy_workers, workers), "Workers with no free slot"),
        "task_retry_ratio": (_share(seen.retried, seen.tries), "Tries that led to a retry"),
        "workers": (workers, "Live workers"),
        "retrying_tasks": (seen.retrying, "Tasks waiting out their delay"),
        "dead_letter_tasks": (seen.dead_letters, "Failed tasks kept for a person"),
    }


def _share(part: float, whole: int) -> float:
    return part / whole if whole else math.nan
