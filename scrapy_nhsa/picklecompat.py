"""scrapy-redis's serializer. It reads only pickles of plain data, and runs nothing they name."""

import io
import pickle
import pickletools
from collections import OrderedDict
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

MAX_SIZE = 16 * 2**20
MAX_VALUES = 2**20

_PLAIN_CLASSES: dict[tuple[str, str], type] = {
    (cls.__module__, cls.__name__): cls
    for cls in (date, datetime, time, timedelta, timezone, Decimal, OrderedDict)
}
# Text that came from an XPath, as the `link_text` in every request of a CrawlSpider did.
_PLAIN_CLASSES["lxml.etree", "_ElementUnicodeResult"] = str


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if (module, name) not in _PLAIN_CLASSES:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}, which is not plain data")
        return _PLAIN_CLASSES[module, name]


def dumps(obj: Any) -> bytes:
    return pickle.dumps(obj, pickle.HIGHEST_PROTOCOL)


def loads(s: bytes) -> Any:
    """Load a pickle of plain data. Raises `pickle.UnpicklingError` for anything else."""
    if len(s) > MAX_SIZE:
        raise pickle.UnpicklingError(f"it is larger than {MAX_SIZE >> 20} MiB")
    try:
        # The unpickler allocates whatever a length or a memo index asks for. This pass does not.
        for code, argument, _ in pickletools.genops(s):
            if code.name.endswith(("PUT", "FRAME")) and int(argument or 0) > len(s):
                raise ValueError(f"{code.name} is out of range")
        value = _Unpickler(io.BytesIO(s)).load()
    except pickle.UnpicklingError:
        raise
    except Exception as error:
        raise pickle.UnpicklingError(f"it is not a whole pickle ({error})") from None
    _check_size(value)
    return value


def url_in(data: bytes) -> str:
    """The URL of a pickled request, found without loading it; empty if there is none."""
    texts = (arg for _, arg, _ in pickletools.genops(data) if isinstance(arg, str))
    with suppress(Exception):
        if next(texts) == "url":
            return next(texts)
    return ""


def _check_size(value: Any) -> None:
    """Refuse a value that is too large. A small pickle can stand for a vast or endless one."""
    unseen, values, characters = [value], 1, 0
    while unseen:
        match part := unseen.pop():
            case str() | bytes():
                characters += len(part)
            case dict():
                values += 2 * len(part)
                unseen += [*part, *part.values()]
            case list() | tuple() | set() | frozenset():
                values += len(part)
                unseen += part
        if values > MAX_VALUES or characters > MAX_SIZE:
            raise pickle.UnpicklingError("it unfolds to too many values, or holds itself")
