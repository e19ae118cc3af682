"""Beijing time, whatever the machine's zone."""

from datetime import datetime, timedelta, timezone

BEIJING = timezone(timedelta(hours=8))


def now() -> datetime:
    return datetime.now(BEIJING)


def stamp(moment: datetime | None = None) -> str:
    """A time as the Redis keys hold it: `2026-01-20T21:05:00`, in Beijing."""
    return (moment or now()).astimezone(BEIJING).strftime("%Y-%m-%dT%H:%M:%S")
