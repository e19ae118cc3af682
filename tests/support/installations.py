"""An installation whose `scrapy nhsa` subcommands run in the test's own process."""

from scrapy_nhsa.commands.nhsa import run_subcommand
from tests.support.storage import options_of


class Installation:
    def __init__(self, folder, **settings):
        self.data = folder / "data"
        self.options = options_of(NHSA_DATA_DIR=self.data, **settings)

    def command(self, name, *arguments):
        """Returns the exit code. An error that the command would print is raised."""
        return run_subcommand(name, [*map(str, arguments)], self.options)
