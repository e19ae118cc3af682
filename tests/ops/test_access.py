"""Credentials, roles, browser sessions, HTTPS and the audit log, on a real service."""

import json
import re
import ssl
import stat

import httpx
import pytest
import trustme

from tests.support.servers import free_port

TASKS = "/api/v1/crawl/tasks"
CLAIM = "/internal/tasks/claim"
CANCEL = f"{TASKS}/unknown"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def operations(api):
    paths = api.client.get("/openapi.json").json()["paths"]
    return [(m.upper(), re.sub(r"\{.*?\}", "x", path)) for path in paths for m in paths[path]]


@pytest.fixture
def token(api, scrapy):
    return lambda *arguments: scrapy("nhsa", "token", *arguments, **api.env)


@pytest.mark.oldest
def test_every_route_but_health_needs_a_credential(api):
    routes = [*operations(api), ("GET", "/docs"), ("GET", "/openapi.json"), ("GET", "/")]
    assert {("POST", TASKS), ("GET", "/metrics"), ("GET", "/proxies/random")} <= {*routes}
    for method, path in routes:
        for headers in ({}, bearer("wrong"), {"API-KEY": "wrong"}, {"Cookie": "nhsa_session=1.a"}):
            reply = api.anonymous.request(method, path, headers=headers, content="{broken")
            assert reply.status_code == (200 if path == "/health" else 401), (method, path)


@pytest.mark.parametrize(
    ("path", "status", "heading", "detail"),
    [
        ("/nowhere", 404, "Not found", "Not Found"),
        (f"{TASKS}/<b>", 404, "Not found", "There is no task &lt;b&gt;."),
        (f"{TASKS}?limit=0", 422, "The address has a mistake", "limit: Input should be"),
        ("/api/v1/archive/documents?since=x", 422, "The address has a mistake", "is not a date"),
        ("/internal/tasks/x/status", 403, "Not allowed", "This needs the role `worker`"),
    ],
)
def test_an_error_is_a_page_only_for_a_browser(api, path, status, heading, detail):
    page = api.client.get(path, headers={"Upgrade-Insecure-Requests": "1"})
    assert page.status_code == status and heading in page.text and detail in page.text
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
    reply = api.client.get(path, headers={"Accept": "text/html"})
    assert (reply.status_code, [*reply.json()]) == (status, ["detail"])


def test_a_read_only_token_cannot_write(api, read_only):
    writes = [(method, path) for method, path in operations(api) if method != "GET"]
    writes += [("GET", "/proxies/json/pop/"), ("GET", "/proxies/json/delete/?proxy=127.0.0.1:1")]
    for method, path in writes:
        assert api.anonymous.request(method, path, headers=read_only).status_code == 403, path
    assert api.anonymous.get(TASKS, headers=read_only).status_code == 200


def test_the_main_token_is_made_once_kept_private_and_fits_either_header(api, token):
    assert token("show").succeed().stdout == f"{api.token}\n"
    assert stat.S_IMODE((api.data_dir / "api_token").stat().st_mode) == 0o600
    assert api.anonymous.get(TASKS, headers={"API-KEY": api.token}).status_code == 200
    assert api.anonymous.get(TASKS, headers={"API-KEY": "令牌".encode()}).status_code == 401
    assert api.token not in api.log


def test_a_named_token_and_its_session_work_until_it_is_revoked(api, token):
    secret = token("add", "报表", "--role", "write").succeed().stdout.strip()
    assert api.anonymous.delete(CANCEL, headers=bearer(secret)).status_code == 404
    assert api.audit()[-1]["caller"] == "报表"
    assert [(row["name"], row["role"]) for row in token("list", "--json").json()] == [
        ("报表", "write")
    ]
    assert secret not in (api.data_dir / "tokens.json").read_text()
    with httpx.Client(base_url=api.url, headers={"Origin": api.url}, timeout=90) as browser:
        browser.post("/login", data={"token": secret})
        assert browser.get(TASKS).status_code == 200

        token("revoke", "报表").succeed()

        assert browser.get(TASKS).status_code == 401
    assert api.anonymous.get(TASKS, headers=bearer(secret)).status_code == 401


def test_a_workers_jwt_opens_the_internal_routes_and_no_others(api, token):
    jwt = bearer(token("worker", "go-1").succeed().stdout.strip())
    assert api.anonymous.post(CLAIM, headers=jwt, json={"worker_id": "go-1"}).is_success
    assert (api.audit()[-1]["caller"], api.audit()[-1]["role"]) == ("go-1", "worker")
    assert api.anonymous.get(TASKS, headers=jwt).status_code == 403
    assert api.client.post(CLAIM, json={"worker_id": "go-1"}).status_code == 403
    nameless = token("worker", "")
    assert nameless.wait() == 1 and "name is 1 to 64" in nameless.log


def test_a_browser_writes_only_from_the_services_own_pages(api):
    own = {"Origin": api.url}
    with httpx.Client(base_url=api.url, timeout=90) as browser:
        form = {"token": api.token}
        assert browser.post("/login", data=form).status_code == 403
        assert browser.post("/login", data={"token": "wrong"}, headers=own).status_code == 401
        cookie = browser.post("/login", data=form, headers=own).headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie and api.token not in cookie

        assert browser.delete(CANCEL, headers=own).status_code == 404
        assert browser.delete(CANCEL, headers={"Sec-Fetch-Site": "same-origin"}).status_code == 404
        for other in ({}, {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}):
            assert browser.delete(CANCEL, headers=other).status_code == 403
            assert browser.get("/proxies/json/pop/", headers=other).status_code == 403

        copy = {"Cookie": cookie.partition(";")[0]}
        colleague = httpx.post(f"{api.url}/login", data=form, headers=own, timeout=90).cookies
        assert api.anonymous.get(TASKS, headers=copy).status_code == 200
        assert browser.post("/logout", headers=own).status_code == 303
        assert browser.get(TASKS).status_code == 401
        assert api.anonymous.get(TASKS, headers=copy).status_code == 401
        assert httpx.get(f"{api.url}{TASKS}", cookies=colleague, timeout=90).status_code == 200
        assert browser.post("/logout", headers=own).status_code == 303


@pytest.mark.parametrize("target", ["//a.test", "/\\a.test", "https://a.test", "/\t/a.test", ""])
def test_signing_in_never_leads_to_another_site(api, target):
    form = {"token": api.token, "next": target}
    reply = httpx.post(f"{api.url}/login", data=form, headers={"Origin": api.url}, timeout=90)
    assert (reply.status_code, reply.headers["location"]) == (303, "/")


def test_the_sign_in_page_keeps_the_address_as_text(api):
    page = api.anonymous.get("/%22%3E%3Cscript%3E", headers={"Accept": "text/html"})
    assert page.status_code == 401
    assert "&lt;script&gt;" in page.text and "<script" not in page.text


def test_each_access_is_audited_without_its_secrets(api, read_only):
    before = len(api.audit())
    api.anonymous.get("/health")
    api.anonymous.get(TASKS, headers=bearer("wrong"))
    api.anonymous.delete(CANCEL, headers=read_only)
    api.client.get("/proxies/json/delete/?proxy=u:hunter2@127.0.0.1:1")
    api.client.get("/nowhere/u:hunter2@127.0.0.1:1", headers={"X-Forwarded-For": "127.9.9.9"})

    entries = api.audit()[before:]
    assert [(e["caller"], e["method"], e["path"], e["status"]) for e in entries] == [
        (None, "GET", "/health", 200),
        (None, "GET", TASKS, 401),
        ("read-only", "DELETE", CANCEL, 403),
        ("main", "GET", "/proxies/json/delete/", 200),
        ("main", "GET", "/nowhere/***@127.0.0.1:1", 404),
    ]
    assert {entry["address"] for entry in entries} == {"127.0.0.1"}
    assert "hunter2" not in api.log


def write_certificate(folder):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    return trust


@pytest.mark.oldest
def test_https_with_a_certificate(serve, scrapy, tmp_path):
    trust = write_certificate(tmp_path)
    api = serve("--cert", "cert.pem", "--key", "key.pem", verify=trust)

    assert api.client.get(TASKS).status_code == 200
    reply = api.anonymous.post("/login", data={"token": api.token}, headers={"Origin": api.url})
    assert "Secure" in reply.headers["set-cookie"]
    with pytest.raises(httpx.TransportError):
        httpx.get(f"http://127.0.0.1:{api.port}/health", timeout=90)
    scrapy("nhsa", "health", "--url", api.url, SSL_CERT_FILE="ca.pem").succeed()
    doubter = scrapy("nhsa", "health", "--url", api.url)
    assert doubter.wait() == 1 and api.url in doubter.log and "certificate" in doubter.log

    api.client.get(TASKS)  # Its connection stays open, and idle.
    api.signal()
    assert api.wait() == 0 and '"ERROR"' not in api.log


def test_a_stop_sends_the_rest_of_a_reply_to_a_slow_reader(serve, tmp_path):
    trust = write_certificate(tmp_path)
    api = serve("--cert", "cert.pem", "--key", "key.pem", verify=trust)
    batch = [{"url": "http://x.test/", "metadata": {"note": "x" * 60_000}}] * 150
    api.client.post(f"{TASKS}/batch", json={"tasks": batch}).raise_for_status()
    with api.client.stream("GET", TASKS, params={"limit": 150}) as reply:
        api.signal()
        api.wait_for_log("Waiting for connections to close")
        assert len(json.loads(reply.read())["tasks"]) == 150
    assert api.wait() == 0 and '"ERROR"' not in api.log


def test_a_trusted_proxy_names_the_caller(serve):
    api = serve(NHSA_API_TRUSTED_PROXIES="127.0.0.1/24")
    api.client.get(TASKS, headers={"X-Forwarded-For": "127.9.9.9"})
    assert api.audit()[-1]["address"] == "127.9.9.9"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"NHSA_API_TLS_CERT": "absent.pem"}, "Cannot load the certificate absent.pem"),
        ({"NHSA_API_RATE_LIMIT": "fast"}, "NHSA_API_RATE_LIMIT must be a number"),
        ({"NHSA_API_TRUSTED_PROXIES": "nginx"}, "NHSA_API_TRUSTED_PROXIES must be addresses"),
        ({"REDIS_URL": f"redis://:hunter2@127.0.0.1:{free_port()}"}, "is unavailable"),
    ],
    ids=["certificate", "setting", "proxies", "redis"],
)
def test_a_bad_start_is_one_line_that_names_the_cause(scrapy, settings, cause):
    process = scrapy("nhsa", "serve", "--port", 0, **settings)
    assert process.wait() == 1
    assert cause in process.log
    assert "Traceback" not in process.log and "hunter2" not in process.log


def test_a_port_in_use_is_named(api, scrapy):
    second = scrapy("nhsa", "serve", "--port", api.port)
    assert second.wait() == 1
    assert f"Cannot listen on 127.0.0.1 port {api.port}" in second.log
