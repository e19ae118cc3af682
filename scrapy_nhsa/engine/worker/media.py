"""Fails a page if Scrapy's `FilesPipeline` or `ImagesPipeline` could not get one of its files.

Scrapy only logs it, and lets the item go on without the file. The item still does, and its page
is kept as failed.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.pipelines import files, media
from twisted.internet.defer import maybeDeferred
from twisted.python.failure import Failure

from scrapy_nhsa.core.http import GONE
from scrapy_nhsa.engine.held.lease import parent_is_revoked, parent_lease
from scrapy_nhsa.engine.worker.ack import describe
from scrapy_nhsa.leases.ops import Problem

# Scrapy has moved it.
_FileException = getattr(media, "FileException", None) or files.FileException


def watch_media(pipelines: Iterable[object], report: Callable[[Problem], None]) -> None:
    def fail(request: Request, why: str) -> None:
        message = f"its file {request.url} is not saved: {why}"
        if lease := parent_lease():
            lease.fail("file_error", message)
        elif not parent_is_revoked():
            report(Problem("file_error", request.url, message, fault=True))

    def downloaded(
        method: Any, response: Response, request: Request, *rest: Any, **more: Any
    ) -> Any:
        if response.status >= 400 and response.status not in GONE:
            fail(request, f"HTTP {response.status}")
        return method(response, request, *rest, **more)

    def failed(method: Any, failure: Failure, request: Request, *rest: Any, **more: Any) -> Any:
        error = failure.value
        if isinstance(error, _FileException):  # A verdict on the file, unless the disk has failed.
            error = error.__cause__ if getattr(error.__cause__, "errno", None) else None
        if error and not isinstance(error, IgnoreRequest):
            fail(request, describe(error))
        return method(failure, request, *rest, **more)

    for pipeline in pipelines:
        if isinstance(pipeline, media.MediaPipeline):
            vars(pipeline)["media_downloaded"] = partial(downloaded, pipeline.media_downloaded)
            vars(pipeline)["media_failed"] = partial(failed, pipeline.media_failed)


def distrust_own_files(pipelines: Iterable[object], run: str) -> None:
    """Have a file that another worker of the `run` has written downloaded again.

    A kill may have cut it short. And its status would be `uptodate`, which later pipelines take to
    mean that an earlier run has stored its item.
    """
    began, asked = int(run) / 1000, set[str]()

    def stat_file(method: Any, path: str, info: Any) -> Any:
        def judge(found: Any) -> Any:
            return {} if found and (found.get("last_modified") or 0) >= began else found

        is_first = path not in asked
        asked.add(path)
        return maybeDeferred(method, path, info).addCallback(judge if is_first else lambda x: x)

    for pipeline in pipelines:
        if isinstance(pipeline, files.FilesPipeline):
            vars(pipeline.store)["stat_file"] = partial(stat_file, pipeline.store.stat_file)
