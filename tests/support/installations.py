"""An installation whose `scrapy nhsa` subcommands run in the test's own process."""

import argparse
from importlib import import_module

from scrapy_nhsa.commands.nhsa import GROUP_OF
from tests.support.storage import options_of


class Installation:
    def __init__(self, folder, **settings):
        self.data = folder / "data"
        self.options = options_of(NHSA_DATA_DIR=self.data, **settings)

    def command(self, name, *arguments):
        """Returns the exit code. An error that the command would print is raised."""
        module = import_module(f"scrapy_nhsa.commands.{GROUP_OF[name]}.{name}")
        parser = argparse.ArgumentParser()
        module.add_arguments(parser)
        return module.run(parser.parse_args(map(str, arguments)), self.options) or 0
