"""Stops all workers of a run, which can then resume."""

import argparse

from scrapy_nhsa.commands.runs.steer import Target, add_spider, answer
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.admin import RunAdmin

add_arguments = add_spider


def run(args: argparse.Namespace, options: Options) -> None:
    target = Target.of(args, options)
    with target.open(RunAdmin) as crawl:
        workers = crawl.stop()
    if workers:
        text = f"Stopping {workers} worker(s). To resume the run: {target.crawl_command}"
    else:
        text = f"No worker of {target} is alive."
    answer(args, {"workers": workers}, text)
