"""Keeps passwords and tokens out of logs, error entries and listings."""

import re

_LOGIN = re.compile(r"(://[^\s:/@]*):[^\s/]*@")
_PARAMETER = re.compile(
    r"([?&;][\w.-]{0,40}(?:password|passwd|pwd|secret|token|key|sign|signature)=)[^\s&;\"'>]+",
    re.IGNORECASE,
)


def redact(text: str) -> str:
    """Mask the password and the secret-looking parameters of every URL in `text`."""
    return _PARAMETER.sub(r"\1***", _LOGIN.sub(r"\1:***@", text))
