"""Outgoing TLS where OpenSSL has no roots, and the advice for a certificate that is not trusted."""

import os
import ssl
from types import SimpleNamespace

import certifi
import pytest
import trustme

from scrapy_nhsa.commands.service import health
from scrapy_nhsa.core import tls
from scrapy_nhsa.core.errors import UnavailableError
from scrapy_nhsa.core.notify import DeliveryError, open_channels
from scrapy_nhsa.demo.server import _Server
from scrapy_nhsa.storage.files import open_files
from tests.support.sites import serve_demo
from tests.support.storage import options_of

# Stands in for a machine with no roots, on which certifi's bundle has the site's.
NO_ROOTS = """
import certifi, ssl
ssl.get_default_verify_paths = lambda: ssl.DefaultVerifyPaths(*[None] * 6)
certifi.where = lambda: {!r}
"""
UNSET = {"SSL_CERT_FILE": "", "SSL_CERT_DIR": ""}


@pytest.fixture
def https_site(tmp_path, monkeypatch):
    """The demo site over HTTPS. `roots` is the file of the made-up authority that signed it."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "roots.pem")
    accept = _Server.get_request

    def get_request(server):
        connection, address = accept(server)
        return context.wrap_socket(connection, server_side=True), address

    monkeypatch.setattr(_Server, "get_request", get_request)
    with serve_demo({104: 2}) as site:
        site.url, site.roots = site.url.replace("http:", "https:"), str(tmp_path / "roots.pem")
        yield site


@pytest.mark.parametrize(
    ("platform", "cafile", "given", "chosen"),
    [
        ("linux", "/system.pem", "", ""),
        ("linux", None, "", certifi.where()),
        ("darwin", None, "", certifi.where()),
        ("darwin", "/system.pem", "", "/system.pem"),
        ("darwin", None, "/mine.pem", "/mine.pem"),
    ],
)
def test_which_roots_are_used(monkeypatch, tmp_path, platform, cafile, given, chosen):
    paths = SimpleNamespace(cafile=cafile, capath=str(tmp_path))
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    monkeypatch.setattr(tls, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setenv("SSL_CERT_FILE", given)
    monkeypatch.setenv("SSL_CERT_DIR", "")
    tls.provide_roots()
    assert os.environ["SSL_CERT_FILE"] == chosen


def test_an_untrusted_site_names_the_variable_and_bundled_roots_verify(nhsa_project, https_site):
    def run(*words):
        return nhsa_project.scrapy(*words, NHSA_BASE_URL=https_site.url, **UNSET)

    crawl, check = run("crawl", "nhsa"), run("nhsa", "check")
    proxies = run("nhsa", "proxies", "add", f"{https_site.url}/proxies.txt")
    assert crawl.wait() == check.wait() == proxies.wait() == 1
    assert "set SSL_CERT_FILE" in proxies.log
    assert "set SSL_CERT_FILE" in crawl.log.splitlines()[-1] and "set SSL_CERT_FILE" in check.stdout
    assert https_site.requests == []

    with (nhsa_project.path / "settings.py").open("a") as settings:
        settings.write(NO_ROOTS.format(https_site.roots))
    https_site.answer("/proxies.txt", 200, "127.0.0.1:9")
    crawl, check = run("crawl", "nhsa"), run("nhsa", "check")
    assert "is valid" in check.succeed().stdout
    assert crawl.succeed() and len(nhsa_project.documents()) == 2
    assert (
        "1 added" in run("nhsa", "proxies", "add", f"{https_site.url}/proxies.txt").succeed().stdout
    )


def test_a_webhook_names_the_variable_and_obeys_it(https_site, monkeypatch):
    https_site.answer("/hook")
    (channel,) = open_channels([f"{https_site.url}/hook"], "--to")
    with pytest.raises(DeliveryError, match="set SSL_CERT_FILE"):
        channel.send("made up")
    monkeypatch.setenv("SSL_CERT_FILE", "/no/such.pem")
    with pytest.raises(DeliveryError, match=r"SSL_CERT_FILE names /no/such\.pem"):
        channel.send("made up")
    monkeypatch.setenv("SSL_CERT_FILE", https_site.roots)
    channel.send("made up")
    assert https_site.requests == ["/hook"]


def test_mail_s3_and_health_name_their_variable(https_site):
    address = https_site.url.removeprefix("https://")
    (mail,) = open_channels([f"smtps://{address}?from=a@example.com&to=b@example.com"], "--to")
    with pytest.raises(DeliveryError, match="set SSL_CERT_FILE"):
        mail.send("made up")
    with pytest.raises(UnavailableError, match="set SSL_CERT_FILE"):
        health.run(SimpleNamespace(url=https_site.url), options_of())
    options = options_of(NHSA_FILES_URL=f"s3://key:secret@bucket?endpoint={https_site.url}")
    with pytest.raises(UnavailableError, match="set AWS_CA_BUNDLE"), open_files(options) as files:
        files.get("made-up")
