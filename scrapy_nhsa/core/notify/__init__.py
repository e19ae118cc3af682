"""Send text to people: a DingTalk, WeCom or Feishu group, a plain webhook, or e-mail.

A destination is one URL. Its path tells the kind of bot, or a prefix such as ``wecom+https://``
does; ``#secret=...`` adds a bot's signing secret, and ``#keyword=...`` the word that it demands.
Everything here blocks.
"""

import re
from collections.abc import Iterable
from itertools import chain
from urllib.parse import unquote, urlsplit

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.notify.channel import MAX_TITLE, Channel, DeliveryError
from scrapy_nhsa.core.notify.mail import SEPARATOR, mailboxes
from scrapy_nhsa.core.notify.webhooks import DingTalk, Feishu, Webhook, WeCom

__all__ = ["Channel", "DeliveryError", "open_channels"]

KINDS: dict[str, type[Webhook]] = {c.kind: c for c in (Webhook, DingTalk, WeCom, Feishu)}


def open_channels(urls: Iterable[str], setting: str, *, keyword: str = "") -> list[Channel]:
    """The distinct channels of these URLs. A bad one raises SettingError, naming `setting`.

    `keyword` is for the bots whose URL names none.
    """
    listed: list[str] = []
    pieces = (re.split(rf"{SEPARATOR}(?=[A-Za-z+]+://)", text.strip()) for text in urls)
    for piece in chain.from_iterable(pieces):
        if listed and listed[-1].startswith("smtp") and "://" not in piece:
            listed[-1] += f",{piece}"  # A setting is also cut at the commas between recipients.
        else:
            listed.append(piece)
    channels: dict[str, Channel] = {}
    for number, url in enumerate(listed, 1):
        try:
            channels |= {channel.key: channel for channel in _parse(url, keyword)}
        except ValueError as error:
            raise SettingError(f"{setting}: destination {number} {error}") from None
    return list(channels.values())


def _parse(text: str, keyword: str) -> list[Channel]:
    try:
        url = urlsplit(text)
        _ = url.port, (url.hostname or "").encode("idna")
    except ValueError:  # Its message may quote a part of the password.
        raise ValueError("is not a valid URL (percent-encode a password's / ? #)") from None
    kind, _plus, scheme = url.scheme.rpartition("+")
    if url.hostname and url.scheme in ("smtp", "smtps"):
        return mailboxes(url)
    if not url.hostname or scheme not in ("http", "https"):
        raise ValueError("must be an http://, https://, smtp:// or smtps:// URL")
    kind = kind or next(
        (b.kind for b in (DingTalk, WeCom, Feishu) if b.path in url.path), "webhook"
    )
    if kind not in KINDS:
        raise ValueError(f"has the unknown kind {kind!r}; use one of {', '.join(KINDS)}")
    parts = re.split("[&#](?=secret=|keyword=)", url.fragment) if url.fragment else []
    given = {name: unquote(value) for name, _, value in (part.partition("=") for part in parts)}
    signs = kind in ("dingtalk", "feishu")
    if given.keys() - ({"secret", "keyword"} if signs else set()):
        raise ValueError("has a # part; only DingTalk and Feishu take #secret=...&keyword=...")
    keyword = given.get("keyword", keyword)[:MAX_TITLE] if signs else ""
    return [KINDS[kind](url._replace(scheme=scheme), given.get("secret", ""), keyword)]
