"""The routes that show the daily run's schedule, and start a run at once."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException
from pydantic import BaseModel, Field

from scrapy_nhsa.archive.model import DEFAULT_SPIDER
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.daily.pauses import end_idle_pauses
from scrapy_nhsa.daily.run import DailyRun
from scrapy_nhsa.daily.state import AlreadyRunningError, DailyResult
from scrapy_nhsa.sites.arguments import WITHDRAW
from scrapy_nhsa.web.services import Services


class Daily(BaseModel):
    """The daily run's schedule and state."""

    available: bool = Field(description="Whether the service runs in a project that it can crawl.")
    sites: list[str] = Field(description="The names of the project's sites.")
    columns: list[str] = Field(description="What a daily run crawls: columns, or several sites.")
    running: bool
    other_crawl: bool = Field(description="Whether a crawl that was started elsewhere is running.")
    due: bool = Field(description="Whether the next starts as soon as it can.")
    at: str | None = Field(description="The time of day in Beijing, if there is a schedule.")
    next_at: datetime | None
    last: DailyResult | None


class Finish(BaseModel, extra="forbid"):
    """Crawl what a site's last crawl did, in place of the daily run's own columns."""

    site: str = Field(DEFAULT_SPIDER, max_length=200, pattern=r"^[^\x00-\x1f{}]+$")
    withdraw: str = Field(
        "", pattern=WITHDRAW, description="The `confirmation` of `/archive/runs`."
    )


def router(services: Services) -> APIRouter:
    routes = APIRouter(prefix="/api/v1/daily", tags=["crawls"])
    schedule = services.daily

    @routes.get("")
    def read_daily() -> Daily:
        """When the next daily run starts, and how the last one went."""
        running = schedule.state.is_running()
        try:
            planned = DailyRun(services.options)
        except SettingError:
            planned = None
        return Daily(
            available=bool(planned),
            sites=planned.sites if planned else [],
            columns=planned.columns if planned else [],
            running=running,
            other_crawl=bool(planned and not running and planned.must_wait()),
            due=schedule.is_due(),
            at=schedule.at.strftime("%H:%M") if schedule.at else None,
            next_at=schedule.next_time(),
            last=schedule.state.last(),
        )

    @routes.post(
        "",
        status_code=202,
        responses={409: {"description": "A crawl is running, or the project has no such spider."}},
    )
    def start_daily(
        finish: Annotated[Finish | None, Body()] = None,
        site: Annotated[str, Body(max_length=200, description="Crawl only this one.")] = "",
    ) -> Daily:
        """Start a daily run now: the crawl, the index and the digest."""
        arguments = []
        if finish:
            site = finish.site
            last = services.run(finish.site).status()["arguments"]
            arguments = [f"{name}={last[name]}" for name in ("columns", "refresh") if name in last]
            arguments.append(f"withdraw={finish.withdraw}")
        try:
            schedule.start(arguments, [site] if site else [])
        except (AlreadyRunningError, SettingError) as error:
            raise HTTPException(409, str(error)) from None
        daily = read_daily()
        end_idle_pauses([site] if site else daily.sites, services.options)
        return daily

    return routes
