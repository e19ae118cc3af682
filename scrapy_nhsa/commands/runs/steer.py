"""What the commands that watch and steer a run have in common."""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.project import default_spider
from scrapy_nhsa.leases.admin import RunAdmin, jobs_of
from scrapy_nhsa.leases.keys import AUTO_JOB, JOB_LABEL, JOB_LABEL_IN_WORDS, read_job

_Admin = TypeVar("_Admin", bound=RunAdmin)
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True, slots=True)
class Target:
    """The crawl that a command is about. As text, it is the words that name it in a command."""

    spider: str
    job: str
    options: Options

    @classmethod
    def of(cls, args: argparse.Namespace, options: Options) -> Self:
        if (job := args.job) and not JOB_LABEL.fullmatch(job):
            raise SettingError(f"--job must be {JOB_LABEL_IN_WORDS}, not {job!r}")
        spider = args.spider or default_spider(options)
        return cls(spider, read_job(options) if job is None else job, options)

    def __str__(self) -> str:
        return self.spider + (f" --job {self._label}" if self._label else "")

    @property
    def crawl_command(self) -> str:
        return f"scrapy crawl {self.spider}" + (f" -s NHSA_JOB={self.job}" if self._label else "")

    @contextmanager
    def open(self, admin: type[_Admin]) -> Iterator[_Admin]:
        with admin.open(self.spider, self.options, self._label) as crawl:
            if self.job == AUTO_JOB and (jobs := self.jobs(crawl)):
                raise SettingError(
                    f"NHSA_JOB is auto, so say which job of {self.spider} with --job: "
                    f"{', '.join(jobs)}; or --job '' for the one without arguments"
                )
            yield crawl

    def jobs(self, crawl: RunAdmin) -> list[str]:
        return jobs_of(self.spider, self.options, crawl.connection)

    @property
    def _label(self) -> str:
        return "" if self.job == AUTO_JOB else self.job


def add_spider(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "spider", nargs="?", help="the spider's name (the project's only one, or else nhsa)"
    )
    parser.add_argument("--job", metavar="LABEL", help="the job that NHSA_JOB has named so")
    parser.add_argument("--json", action="store_true", help="print one JSON value")


def answer(args: argparse.Namespace, value: Any, text: str) -> None:
    print(json.dumps(value, ensure_ascii=False, default=str) if args.json else text, flush=True)


def agrees(question: str) -> bool:
    """Ask on standard error, so that the command's own output stays clean."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if not (typed := sys.stdin.readline()):
        print(file=sys.stderr)
    return typed.strip().lower() in ("y", "yes", "是")


def printable(text: object) -> str:
    """Stored text on one line, without what a terminal would obey."""
    return _CONTROLS.sub(" ", str(text))
