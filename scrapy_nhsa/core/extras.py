"""Optional dependencies."""

from importlib import import_module
from types import ModuleType

from scrapy_nhsa.core.errors import NhsaError


def require(module: str, *, extra: str) -> ModuleType:
    """Import `module`, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise NhsaError(
            f"{error.name} is not installed. Install it with: pip install 'scrapy-nhsa[{extra}]'"
        ) from None
