"""What an HTTP status or header means, for the engine, the site spiders and the task worker."""

from datetime import UTC
from email.utils import parsedate_to_datetime

from scrapy.http import Response

from scrapy_nhsa.core.clock import now

GONE = (404, 410)
"""The statuses of a page that the site does not have."""


def retry_after(response: Response) -> float:
    """The seconds that the header asks for, as a number or as a date; 0 if it asks for none."""

    def header(name: str) -> str:
        return (response.headers.get(name) or b"").decode("ascii", "ignore").strip()

    def moment(name: str) -> float | None:
        try:
            parsed = parsedate_to_datetime(header(name))
        except (ValueError, OverflowError):
            return None
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()

    if header("Retry-After").isdecimal():
        return float(header("Retry-After"))
    # Against the site's own clock, which may differ from this machine's.
    return max((moment("Retry-After") or 0) - (moment("Date") or now().timestamp()), 0)
