"""Lets paused workers go on."""

import argparse

from scrapy_nhsa.commands.runs.steer import Target, add_spider, answer
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.admin import RunAdmin

add_arguments = add_spider


def run(args: argparse.Namespace, options: Options) -> None:
    target = Target.of(args, options)
    with target.open(RunAdmin) as crawl:
        workers = crawl.resume()
    if workers:
        text = f"Resuming {workers} worker(s)."
    else:
        text = f"Not paused now, but no worker is alive. Start one: {target.crawl_command}"
    answer(args, {"workers": workers}, text)
