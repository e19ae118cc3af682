"""`pause`, `resume` and `stop`, which each give one order to all workers of a run."""

import argparse

from scrapy_nhsa.commands.runs.steer import Target, add_spider, answer
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.admin import RunAdmin

_ANSWERS = {
    "pause": (
        "Pausing {workers} worker(s). To go on: scrapy nhsa resume {target}",
        "No worker is alive. Any that starts waits for: scrapy nhsa resume {target}",
    ),
    "resume": (
        "Resuming {workers} worker(s).",
        "Not paused now, but no worker is alive. Start one: {target.crawl_command}",
    ),
    "stop": (
        "Stopping {workers} worker(s). To resume the run: {target.crawl_command}",
        "No worker of {target} is alive.",
    ),
}
"""For each order, what to say if workers are alive to obey it, and if none is."""

add_arguments = add_spider


def run(args: argparse.Namespace, options: Options) -> None:
    target = Target.of(args, options)
    with target.open(RunAdmin) as crawl:
        workers = getattr(crawl, args.subcommand)()
    obeyed, unheard = _ANSWERS[args.subcommand]
    text = obeyed if workers else unheard
    answer(args, {"workers": workers}, text.format(workers=workers, target=target))
