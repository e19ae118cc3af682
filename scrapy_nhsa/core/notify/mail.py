"""E-mail, by SMTP."""

import re
import smtplib
from collections.abc import Mapping
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote

from scrapy_nhsa.core.notify.channel import TIMEOUT_SECONDS, Channel
from scrapy_nhsa.core.text import decode_text
from scrapy_nhsa.core.tls import client_context

SEPARATOR = r"[\s,;，；、]+"
_ADDRESS = re.compile(r"[\w.+'=%&-]+@[\w.-]+")


class Email(Channel):
    """Mail to one recipient, so that one refusal neither hides nor repeats the others' mail."""

    limit = 500_000

    def __init__(self, url: SplitResult, sender: str, recipient: str) -> None:
        super().__init__(f"e-mail to {recipient}", f"mailto:{recipient}")
        self._url, self._sender, self._recipient = url, sender, recipient

    def _transmit(self, title: str, text: str, data: Mapping[str, Any]) -> None:
        mail = EmailMessage()
        mail["Subject"], mail["From"], mail["To"] = title, self._sender, self._recipient
        mail["Date"] = formatdate(localtime=True)
        mail["Message-ID"] = make_msgid(domain=self._sender.rpartition("@")[2])
        mail.set_content(text, cte="base64")
        host, tls = self._url.hostname or "", client_context()
        # Tencent's and Aliyun's servers may offer only ciphers without forward secrecy, which
        # Python leaves out. The certificate and TLS 1.2 are still demanded.
        tls.set_ciphers("@SECLEVEL=2:HIGH:!aNULL:!eNULL:!MD5:!PSK:!SRP")
        if self._url.scheme == "smtps":
            port = self._url.port or 465
            server: smtplib.SMTP = smtplib.SMTP_SSL(
                host, port, timeout=TIMEOUT_SECONDS, context=tls
            )
        else:
            server = smtplib.SMTP(host, self._url.port or 25, timeout=TIMEOUT_SECONDS)
        with closing(server):
            if self._url.username:
                if self._url.scheme == "smtp":
                    server.starttls(context=tls)  # A password never travels in the clear.
                server.login(unquote(self._url.username), unquote(self._url.password or ""))
            server.send_message(mail)
            # The mail is accepted, whatever follows. QQ Mail answers QUIT with NUL bytes.
            with suppress(OSError):
                server.quit()

    def _reason(self, error: Exception) -> str:
        """A mail server's refusal is in its own words, which may be GBK."""
        if isinstance(error, smtplib.SMTPRecipientsRefused):
            error = smtplib.SMTPResponseException(*next(iter(error.recipients.values())))
        if not isinstance(error, smtplib.SMTPResponseException):
            return super()._reason(error)
        words = error.smtp_error
        with suppress(ValueError):
            words = words if isinstance(words, str) else decode_text(words)
        return f"{error.smtp_code} {' '.join(str(words).split())}"


def mailboxes(url: SplitResult) -> list[Channel]:
    query = re.sub(rf"{SEPARATOR}(?=to=|from=)", "&", url.query).replace("+", "%2B")
    fields = parse_qsl(query, keep_blank_values=True)
    listed = ",".join(value for name, value in fields if name == "to")
    recipients = [each for each in re.split(SEPARATOR, listed) if each]
    sender = dict(fields).get("from") or unquote(url.username or "")
    if not recipients or url.fragment or any(name not in ("to", "from") for name, _ in fields):
        raise ValueError("must end in ?to=ADDRESS,ADDRESS, and may add one &from=")
    if not all(map(_ADDRESS.fullmatch, (sender, *recipients))):
        raise ValueError("needs bare e-mail addresses in to= and in from= (or as the user name)")
    if not unquote(f"{url.username}{url.password}").isascii():
        raise ValueError("has a login that is not ASCII, which SMTP cannot send")
    return [Email(url, sender, recipient) for recipient in recipients]
