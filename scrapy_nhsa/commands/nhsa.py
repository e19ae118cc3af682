"""`scrapy nhsa`: finds the subcommand's module, and runs it.

Scrapy imports this module on every run of any command, so it imports little itself. A
subcommand's module has `add_arguments(parser)` and `run(args, options)`, which returns the exit
code or None.
"""

import argparse
import io
import os
import sys
from importlib import import_module
from typing import Any, ClassVar

from scrapy.cmdline import ScrapyArgumentParser
from scrapy.commands import ScrapyCommand
from scrapy.exceptions import UsageError

from scrapy_nhsa.core.crawl_arguments import record_arguments
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.garbage import spare_imports
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.tls import provide_roots

record_arguments()  # For `scrapy crawl` in a project that sets our components without the add-on.

GROUPS = {
    "site": "Crawl a government site",
    "archive": "Read the archive",
    "runs": "Run and steer any spider",
    "service": "Services and backups",
}
"""The packages of subcommands, each with its heading in the help."""

SUBCOMMANDS = {
    "site": {
        "init": "Write a ready project into a folder",
        "demo": "Crawl a small made-up site, with no network",
        "add": "Add a site by the address of its list",
        "check": "Try the site in about ten requests, and say what holds",
        "daily": "Crawl every site, update the search index, and send the digest",
    },
    "archive": {
        "search": "Search the archive",
        "drug": "Show what each catalogue and price list says of a drug",
        "compare": "Show what differs between two documents and their tables",
        "cite": "Print a document's citation",
        "mark": "Correct by hand whether a document is in force",
        "import": "Archive your own files, folders and saved pages",
        "changes": "List new, revised and withdrawn documents",
        "export": "Write the archive to a file",
        "digest": "Send what is new to a chat group or by e-mail",
        "verify": "Compare Redis, the archive and its files",
        "reparse": "Read the archive's kept pages again, without the site",
        "copy": "Copy the archive to other stores",
    },
    "runs": {
        "run": "Crawl with a process for each core, and restart any that dies",
        "status": "Show a run: its state, workers, queues and time left",
        "errors": "List a run's latest errors, or its failed requests",
        "pause": "Pause all workers",
        "resume": "Let paused workers go on",
        "stop": "Stop all workers; the run can resume",
        "retry": "Queue failed requests again, or forget a URL",
        "flush": "Delete a crawl's Redis keys",
        "migrate": "Take over a stopped scrapy-redis crawl",
    },
    "service": {
        "proxies": "Fill, list and test the proxy pool",
        "serve": "Run the web service and the dashboard",
        "worker": "Run a worker for the web service's tasks",
        "token": "Manage the web service's tokens",
        "health": "Check Redis, the store, and with --worker this host's worker",
        "mcp": "Run the MCP server",
        "backup": "Back up the stores and settings",
        "restore": "Restore a backup",
    },
}

GROUP_OF = {name: group for group, names in SUBCOMMANDS.items() for name in names}
_SHARED_MODULES = dict.fromkeys(("pause", "resume", "stop"), "control")


class Command(ScrapyCommand):
    requires_crawler_process = False
    default_settings: ClassVar[dict[str, Any]] = {"LOG_LEVEL": "INFO"}

    def syntax(self) -> str:
        return "<subcommand> [options]"

    def short_desc(self) -> str:
        return "Watch and steer a crawl, read its archive, and run its services"

    def long_desc(self) -> str:
        return f"{self.short_desc()}."

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        # Scrapy's parser takes out its own options and leaves the rest, -h too, to `run`.
        parser.allow_abbrev = False
        parser.add_argument("-h", "--help", action="store_true")

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        if not args or args[0] not in GROUP_OF:
            print(f"Usage: scrapy nhsa {self.syntax()}")
            for key, heading in GROUPS.items():
                print(f"\n{heading}:")
                for name, text in SUBCOMMANDS[key].items():
                    print(f"  {name:9}{text}")
            print("\nEach takes -h for its options, and -s NAME=VALUE for a setting.")
            if args:
                raise UsageError(f"unknown subcommand {args[0]!r}")
            return
        assert self.settings is not None
        _print_chinese()
        provide_roots()
        name, rest = args[0], args[1:] + ["-h"] * opts.help
        spare_imports(Options(self.settings))
        try:
            self.exitcode = run_subcommand(name, rest, Options(self.settings))
            sys.stdout.flush()
        except NhsaError as error:
            print(f"Error: {error}", file=sys.stderr)
            self.exitcode = 1
        except KeyboardInterrupt:
            self.exitcode = 130
        except BrokenPipeError:  # As in `| head`. Python would complain again when it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def run_subcommand(name: str, words: list[str], options: Options) -> int:
    """Run a subcommand with the words that follow its name, and return its exit code."""
    group = GROUP_OF[name]
    module = import_module(f"{__package__}.{group}.{_SHARED_MODULES.get(name, name)}")
    parser = ScrapyArgumentParser(f"scrapy nhsa {name}", description=SUBCOMMANDS[group][name])
    module.add_arguments(parser)
    return module.run(parser.parse_args(words, argparse.Namespace(subcommand=name)), options) or 0


def _print_chinese() -> None:
    """Make standard output able to print Chinese. Under cron the locale is often ASCII."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        knows_chinese = "医".encode(sys.stdout.encoding, "ignore")
        sys.stdout.reconfigure(encoding=None if knows_chinese else "utf-8", errors="replace")
