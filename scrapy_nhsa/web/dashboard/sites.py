"""The routes that add a site: `scrapy nhsa add` looks at it, and the operator confirms."""

import json
import subprocess
import sys
import threading
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException
from pydantic import BaseModel, Field

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.project import typed_settings
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.profiles.drafting import write_spider
from scrapy_nhsa.tasks.guard import Guard
from scrapy_nhsa.web.services import Services

LOOK_SECONDS = 300
DRAFTS_KEPT = 20


class NewSite(BaseModel, extra="forbid", str_strip_whitespace=True):
    url: str = Field(min_length=1, max_length=2000, description="The first page of its list.")
    name: str = Field("", pattern=r"^[\w .-]{0,100}$", description="By default from its host.")


class Draft(BaseModel):
    """The spider that would be written for a site, for the operator to confirm."""

    name: str
    title: str
    file: str
    spider: str = Field(description="What the file will hold.")
    existing: str = Field(description="What it holds now, if the site has other lists.")
    report: list[str]
    problems: list[str] = Field(description="Lines to fill in by hand. It cannot be added here.")


def router(services: Services) -> APIRouter:
    routes = APIRouter(prefix="/api/v1/sites", tags=["crawls"])
    drafts: dict[str, Draft] = {}
    looking = threading.Lock()

    @routes.post("/drafts", responses={409: {"description": "Another site is being looked at."}})
    def look_at_site(site: NewSite) -> Draft:
        """Read a list in about ten requests, and say what was found. Nothing is written."""
        url = site.url if "://" in site.url else f"https://{site.url}"
        _check_host(url, services.options)
        if not looking.acquire(blocking=False):
            raise HTTPException(409, "another site is being looked at; try again in a minute")
        try:
            draft = _draft(url, site.name, services.options)
            drafts[draft.name] = draft
            for name in [*drafts][:-DRAFTS_KEPT]:
                del drafts[name]
        finally:
            looking.release()
        return draft

    @routes.post("", status_code=201, responses={409: {"description": "It has no whole draft."}})
    def add_site(name: Annotated[str, Body(embed=True, max_length=100)]) -> Draft:
        """Write the spider of the last draft of this name. The daily run then takes it in."""
        if not (draft := drafts.get(name)) or draft.problems:
            raise HTTPException(409, f"there is no whole draft of {name!r}; look at it again")
        write_spider(Path(draft.file), draft.spider, draft.existing)
        return draft

    return routes


def _check_host(url: str, options: Options) -> None:
    """A caller may name the same hosts as for a task. `add` judges each connection."""
    try:
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError("the address must begin with http:// or https://")
        Guard.from_options(options).check(url)
    except ValueError as error:
        raise HTTPException(422, redact(f"{url}: {error}")) from None


def _draft(url: str, name: str, options: Options) -> Draft:
    words = ["nhsa", "add", url, f"--name={name}", "--json", "--guarded"]
    words += typed_settings(options.settings)
    try:
        done = subprocess.run(
            [sys.executable, "-m", "scrapy", *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=LOOK_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise HTTPException(422, f"the site was not read in {LOOK_SECONDS} seconds") from None
    try:
        return Draft(**json.loads(done.stdout))
    except ValueError:
        last = done.stderr.decode(errors="replace").rstrip().rpartition("\n")[2]
        raise HTTPException(422, redact(last.removeprefix("Error: "))) from None
