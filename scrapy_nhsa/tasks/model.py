"""A task as callers submit and read it, and as it is stored."""

import math
import re
from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    field_validator,
    model_validator,
)

from scrapy_nhsa.core.clock import BEIJING
from scrapy_nhsa.tasks.urls import MAX_URL_LENGTH, clean_url

Status = Literal["pending", "queued", "processing", "retrying", "completed", "failed", "cancelled"]
FINAL: tuple[Status, ...] = ("completed", "failed", "cancelled")
UNFINISHED: tuple[Status, ...] = tuple(each for each in get_args(Status) if each not in FINAL)

MAX_METADATA_BYTES = 2**16
MAX_RESULT_BYTES = 12 * 2**20  # A MongoDB document has 16 MiB.
MAX_DEPTH = 32


def instant(moment: datetime) -> str:
    """A time as ISO 8601 in one width and zone, so that the texts sort as the times do."""
    return moment.astimezone(BEIJING).isoformat(timespec="microseconds")


def _weigh(value: Any, depth: int = 0) -> int:
    """About the bytes of `value` as JSON. Raises ValueError if it is not JSON."""
    if depth > MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} deep")
    if isinstance(value, str):
        return len(value.encode()) + 3
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return 2 + sum(_weigh(key) + _weigh(part, depth + 1) for key, part in value.items())
    if isinstance(value, list):
        return 2 + sum(_weigh(part, depth + 1) for part in value)
    if value is None or isinstance(value, int) or (type(value) is float and math.isfinite(value)):
        return len(str(value)) + 1
    raise ValueError(f"holds {value!r:.50}, which is not JSON")


def _within(value: Any, limit: int) -> None:
    if (size := _weigh(value)) > limit:
        raise ValueError(f"has {size} bytes; the limit is {limit}")


Instant = Annotated[datetime, PlainSerializer(instant, when_used="json")]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
TaskId = Annotated[str, Field(max_length=200, pattern=r"^\w[\w.:@-]*$")]


class Input(BaseModel):
    """The base of callers' models: an unknown field or a wrong type is an error."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _unset(cls, given: Any) -> Any:
        """Treat null and empty text as unset, as many languages send a field that was never set."""
        if not isinstance(given, dict):
            return given
        optional = {name for name, field in cls.model_fields.items() if not field.is_required()}
        return {k: v for k, v in given.items() if k not in optional or v not in (None, "")}


class Submission(Input):
    """A page to fetch."""

    url: Annotated[
        str,
        Field(max_length=MAX_URL_LENGTH, examples=["https://example.com/news/1.html"]),
        AfterValidator(clean_url),
    ]
    platform: Name = Field(default="generic", description="Picks the extractor.")
    session_id: Name | None = Field(default=None, description="Tasks of one session share cookies.")
    priority: int = Field(
        default=2, gt=-(2**31), lt=2**31, description="1 high, 2 normal, any other low."
    )
    max_retries: int = Field(default=3, ge=0, le=100)
    metadata: dict[str, Any] = Field(default_factory=dict, description="The caller's own data.")
    render: bool = Field(default=False, description="Load the page in a browser.")
    wait_for: str | None = Field(
        default=None,
        min_length=1,
        max_length=1000,
        description="A CSS selector. It needs `render`.",
    )

    @field_validator("priority", "max_retries", mode="before")
    @classmethod
    def _whole(cls, number: Any) -> Any:
        """Accept 1.0 and "1" for 1, as forms, spreadsheets and many languages send them."""
        if isinstance(number, str) and re.fullmatch(r"\s*-?\d{1,10}\s*", number):
            return int(number)
        return int(number) if isinstance(number, float) and number.is_integer() else number

    @field_validator("render", mode="before")
    @classmethod
    def _flag(cls, flag: Any) -> Any:
        return {"true": True, "false": False}.get(flag.lower(), flag) if type(flag) is str else flag

    @field_validator("metadata")
    @classmethod
    def _fits(cls, metadata: dict[str, Any]) -> dict[str, Any]:
        if metadata.get("retry_reasons"):
            raise ValueError("retry_reasons is written by the service; use another name")
        _within(metadata, MAX_METADATA_BYTES)
        return metadata

    @field_validator("wait_for")
    @classmethod
    def _rendered(cls, selector: str, info: ValidationInfo) -> str:
        if info.data.get("render") is False:
            raise ValueError("wait_for needs render: true")
        return selector


class Result(Input):
    """What was read from a page."""

    title: str = ""
    content: str = Field(default="", description="The main text.")
    author: str | None = None
    publish_time: str | None = Field(
        default=None, description="ISO 8601, as exact as the page gives it."
    )
    tags: list[str] = Field(default_factory=list)
    images: list[str] = Field(default_factory=list)
    links: list[str] = Field(default_factory=list)
    markdown: str = ""
    page: str | None = Field(default=None, description="The address of the stored page.")
    url: str | None = Field(default=None, description="Where the page was found, after redirects.")
    extra: dict[str, Any] = Field(
        default_factory=dict,
        description="An extractor's own fields. `unread` lists what the text lacks, if anything.",
    )

    def checked(self) -> "Result":
        """Return the value, or raise ValueError if some store could not keep it."""
        try:
            _within(dict(self), MAX_RESULT_BYTES)
        except ValueError as error:
            raise ValueError(f"the result {error}") from None
        return self


class Task(BaseModel):
    """A submitted page, and what became of it."""

    id: str
    url: str
    platform: str
    session_id: str | None
    priority: int
    max_retries: int
    render: bool
    wait_for: str | None
    status: Status = "pending"
    retry_count: Count = 0
    created_at: Instant
    updated_at: Instant
    started_at: Instant | None = None
    completed_at: Instant | None = None
    worker_id: str | None = None
    execution_time: float | None = Field(
        default=None, description="Seconds that the last try took."
    )
    error: str | None = None
    metadata: dict[str, Any]
    result: Result | None = None


class StoredTask(Task):
    """A task as the store holds it: its secrets are sealed."""

    revision: Count = 0
    """Rises with every change, so that a stale write or cache entry can be told."""
    lease: str | None = None
    """The lease of the try in progress. Only its holder may end the try."""
    login: str | None = None
    """The `user:password` of the submitted URL."""
    fingerprint: str = ""
    """Of the whole request, to tell a repeat from another use of the same idempotency key."""
    page_key: str | None = None
    """The stored page's name in the file store."""

    def shown(self, metadata: dict[str, Any]) -> Task:
        """The task's public fields, with the decrypted `metadata`."""
        fields = {name: getattr(self, name) for name in Task.model_fields}
        return Task.model_validate(fields | {"metadata": metadata})


class TaskPage(BaseModel):
    """Tasks, newest first."""

    tasks: list[Task]
    next: str | None = Field(description="The `cursor` of the following page, if there is one.")
