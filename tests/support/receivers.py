"""Loopback stand-ins for the group bots, with their documented checks, and a real SMTP server."""

import base64
import email
import email.policy
import hmac
import json
import socket
import ssl
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

SECRET = "SECexample0123456789"
TOKEN = "made-up-token"
PATHS = {
    "dingtalk": f"/robot/send?access_token={TOKEN}#secret={SECRET}",
    "wecom": f"/cgi-bin/webhook/send?key={TOKEN}",
    "feishu": f"/open-apis/bot/v2/hook/{TOKEN}#secret={SECRET}",
    "webhook": f"/plain/{TOKEN}",
}


def signature(key, message):
    return base64.b64encode(hmac.new(key.encode(), message.encode(), "sha256").digest()).decode()


class BotServer(ThreadingHTTPServer):
    """`url(kind)` is a destination; `texts[kind]` and `bodies[kind]` hold what it accepted.

    `script` holds the next answers as (status, body); None stands for the usual answer.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.texts = {kind: [] for kind in PATHS}
        self.bodies = {kind: [] for kind in PATHS}
        self.script = []

    def url(self, kind):
        return f"http://127.0.0.1:{self.server_port}{PATHS[kind]}"

    def answer(self, target, raw):
        if self.script and (scripted := self.script.pop(0)):
            return scripted
        url, body = urlsplit(target), json.loads(raw)
        query = dict(parse_qsl(url.query))
        kind = next(kind for kind, path in PATHS.items() if path.startswith(url.path))
        if kind == "dingtalk":
            text, reply = body["text"]["content"], {"errcode": 0}
            signed = signature(SECRET, f"{query.get('timestamp')}\n{SECRET}")
            if query.get("sign") != signed or len(raw) > 20_000:
                return 200, {"errcode": 310000, "errmsg": "bad sign, or too long"}
        elif kind == "wecom":
            text, reply = body["text"]["content"], {"errcode": 0}
            if len(text.encode()) > 2048:
                return 200, {"errcode": 40058, "errmsg": "too long"}
        elif kind == "feishu":
            text, reply = body["content"]["text"], {"code": 0}
            signed = signature(f"{body.get('timestamp')}\n{SECRET}", "")
            if body.get("sign") != signed or len(raw) > 20_000:
                return 200, {"code": 19021, "msg": "bad sign, or too long"}
        else:
            text, reply = f"{body['title']}\n\n{body['text']}", {}
        self.texts[kind].append(text)
        self.bodies[kind].append({**body, "query": query})
        return 200, reply


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.headers = self.headers
        status, reply = self.server.answer(self.path, raw)
        body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", "/moved")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def bot_server():
    with BotServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Mailbox:
    def __init__(self):
        self.mails = []
        self.port = 0
        self.goodbye = "221 Bye"

    async def handle_QUIT(self, server, session, envelope):
        return self.goodbye

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def mail_server(tmp_path, monkeypatch):
    """`mail_server(tls)` starts one: None, "starttls" or "implicit". The password is `p@ss`."""
    import trustme
    from aiosmtpd.controller import Controller
    from aiosmtpd.smtp import AuthResult

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def start(tls=None, ciphers=None):
        if tls:
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        box = Mailbox()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            box.port = probe.getsockname()[1]
        controller = Controller(
            box,
            hostname="127.0.0.1",
            port=box.port,
            ready_timeout=60,
            ssl_context=context if tls == "implicit" else None,
            tls_context=context if tls == "starttls" else None,
            auth_require_tls=False,
            authenticator=lambda *a: AuthResult(success=a[-1].password == b"p@ss", handled=False),
        )
        controller.start()
        stack.callback(controller.stop)
        if ciphers:  # Of a server that predates TLS 1.3, with an RSA key.
            authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA).configure_cert(context)
            context.maximum_version = ssl.TLSVersion.TLSv1_2
            context.set_ciphers(ciphers)
        return box

    with ExitStack() as stack:
        yield start
