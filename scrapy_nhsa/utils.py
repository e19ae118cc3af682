"""scrapy-redis's helpers for text."""

import json
from typing import Any


def bytes_to_str(s: bytes | str, encoding: str = "utf-8") -> str:
    return s.decode(encoding) if isinstance(s, bytes) else s


def convert_bytes_to_str(data: Any, encoding: str = "utf-8") -> Any:
    """`data` with text in place of bytes, inside dicts and tuples too."""
    if isinstance(data, dict):
        return dict(convert_bytes_to_str(pair, encoding) for pair in data.items())
    if isinstance(data, tuple):
        return tuple(convert_bytes_to_str(part, encoding) for part in data)
    return bytes_to_str(data, encoding)


def is_dict(string_content: bytes | str) -> bool:
    """Whether the text is a JSON object."""
    try:
        return isinstance(json.loads(string_content), dict)
    except (ValueError, RecursionError):
        return False
