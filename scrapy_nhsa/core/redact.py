"""Keeps passwords and tokens out of logs, error entries and listings."""

import logging
import re

_LOGIN = re.compile(r"(://[^\s:/@]*):[^\s/]*@")
_PARAMETER = re.compile(
    r"([?&;][\w.-]{0,40}(?:password|passwd|pwd|secret|token|key|sign|signature)=)[^\s&;\"'>]+",
    re.IGNORECASE,
)
_SETTING = re.compile(  # Its value is a number, or text that `pprint` may have cut into lines.
    r"""('\w*(?:PASS|PASSWORD|SECRET|TOKEN|_KEY|_KEY_ID)': )"""
    r"""(?:\d+|(?:\s*b?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"))+)"""
)


def redact(text: str) -> str:
    """Mask the password and the secret-looking parameters of every URL in `text`."""
    return _PARAMETER.sub(r"\1***", _LOGIN.sub(r"\1:***@", text))


def redact_logged_settings() -> None:
    """Mask the secrets in the "Overridden settings" that Scrapy logs at each start."""
    logging.getLogger("scrapy.crawler").addFilter(_mask_settings)


def _mask_settings(record: logging.LogRecord) -> bool:
    if isinstance(record.args, dict) and "settings" in record.args:
        masked = _SETTING.sub(r"\1'***'", str(record.args["settings"]))
        record.args = {**record.args, "settings": redact(masked)}
    return True
