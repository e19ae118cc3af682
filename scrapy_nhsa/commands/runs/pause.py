"""Pauses all workers of a run."""

import argparse

from scrapy_nhsa.commands.runs.steer import Target, add_spider, answer
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.admin import RunAdmin

add_arguments = add_spider


def run(args: argparse.Namespace, options: Options) -> None:
    target = Target.of(args, options)
    with target.open(RunAdmin) as crawl:
        workers = crawl.pause()
    if workers:
        text = f"Pausing {workers} worker(s). To go on: scrapy nhsa resume {target}"
    else:
        text = f"No worker is alive. Any that starts waits for: scrapy nhsa resume {target}"
    answer(args, {"workers": workers}, text)
