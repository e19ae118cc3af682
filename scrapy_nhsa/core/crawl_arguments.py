"""Records what a crawl was given. Scrapy hands the arguments to the spider, and keeps none."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from scrapy.crawler import Crawler


@cache
def record_arguments() -> None:
    """Have every later crawl of this process leave its arguments for `arguments_of`."""
    for name in ("crawl", "crawl_async"):
        setattr(Crawler, name, _recording(getattr(Crawler, name)))


def arguments_of(crawler: Crawler) -> dict[str, Any] | None:
    """Those given by position are named by their number. None if the call was not recorded."""
    return vars(crawler).get("nhsa_arguments")


def _recording(crawl: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(crawl)
    def record(crawler: Crawler, /, *args: Any, **kwargs: Any) -> Any:
        numbered = {str(number): value for number, value in enumerate(args, start=1)}
        vars(crawler)["nhsa_arguments"] = numbered | kwargs
        return crawl(crawler, *args, **kwargs)

    return record
