"""Spares Scrapy work that it repeats for every page. No result changes."""

from collections.abc import Callable
from typing import Any, TypeAlias

Method: TypeAlias = Callable[..., Any]
