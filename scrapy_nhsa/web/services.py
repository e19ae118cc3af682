"""What the routes share: the settings, Redis, the credentials, and the stores."""

from contextlib import ExitStack
from typing import Self

from scrapy_nhsa.core.connection import connect
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.tasks.vault import Vault
from scrapy_nhsa.web.tokens import Tokens


class Services:
    """Opens everything at once, so that a bad setting or a missing server stops the start.

    All of it blocks, and threads may share it.
    """

    def __init__(self, options: Options) -> None:
        self.options = options
        self.tokens = Tokens(options, Vault.from_options(options).verify_jwt)
        with ExitStack() as stack:
            self.connection = stack.enter_context(connect(options))
            self._opened = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()
