"""`scrapy nhsa check`: the findings in this process, and the command as a real one."""

import zipfile
from urllib.parse import parse_qsl, urlsplit

import pytest
from scrapy.http import Response

from scrapy_nhsa.demo.site import SIZES
from scrapy_nhsa.jcms.articles import parse_article
from scrapy_nhsa.jcms.cursor import JcmsCursor
from scrapy_nhsa.jcms.urls import JcmsSite
from scrapy_nhsa.sites.check import SiteCheck
from scrapy_nhsa.sites.visitor import Visitor
from tests.support import needs_shared
from tests.support.servers import free_port
from tests.support.sites import Demo, serve_replay

BASE = "http://127.0.0.1"


def findings(site):
    """Run the check with no network. Nothing in it waits, so one step of the coroutine ends it."""
    found = []

    async def download(request):
        fields = parse_qsl(urlsplit(request.url).query) + parse_qsl(request.body.decode())
        reply = site.respond(request.url.removeprefix(BASE), dict(fields))
        return Response(request.url, reply.status, reply.headers, reply.body)

    check = SiteCheck(
        JcmsSite(BASE, BASE),
        parse_article,
        Visitor(download, "test"),
        found.append,
        verifies=True,
    )
    with pytest.raises(StopIteration):
        check.run([JcmsCursor(104, f"{BASE}/col/col104/index.html", "104")]).send(None)
    return found


def test_all_holds_on_the_demo_site():
    verdicts = {finding.subject: finding.verdict for finding in findings(Demo(SIZES))}
    held = ("robots.txt", "Column 104", "Older rows", "Article", "Attachment")
    assert verdicts == {"TLS": "skipped"} | dict.fromkeys(held, "ok")


@pytest.mark.parametrize(
    ("match", "status", "body", "subject", "cause"),
    [
        ("/col/", 200, "<html><p>改版了", "Column 104", "unknown layout"),
        ("/col/", 412, "", "Column 104", "refused access (HTTP 412)"),
        ("/col/", 200, "<html><script>prove()</script>", "Column 104", "scripts only"),
        ("dataproxy", 404, "", "Older rows", "HTTP 404"),
        ("dataproxy", 200, "<datastore></datastore>", "Older rows", "no further rows"),
        ("/robots.txt", 503, "", "robots.txt", "forbids every page"),
        ("/art/", 200, "<html><p>改版了", "Article", "unknown layout"),
        ("downfile", 200, "<html><p>请登录", "Attachment", "a web page in its place"),
        ("downfile", 200, "", "Attachment", "sent nothing"),
    ],
)
def test_a_fault_fails_its_own_line_with_the_cause(match, status, body, subject, cause):
    site = Demo(SIZES)
    site.answer(match, status, body)
    failed = [finding for finding in findings(site) if finding.verdict == "FAILED"]
    assert {finding.subject for finding in failed} == {subject}
    assert cause in failed[0].detail


def test_an_endpoint_that_ignores_the_window_fails():
    site = Demo(SIZES)
    site.answer("dataproxy", 200, site.respond("/col/col104/index.html", {}).body)
    assert "the same rows again" in "".join(map(str, findings(site)))


def test_what_robots_txt_forbids_is_named_and_not_asked_for():
    site = Demo(SIZES)
    site.answer("/robots.txt", 200, "User-agent: *\nDisallow: /module/")
    forbidden = [each.subject for each in findings(site) if "robots.txt forbids" in each.detail]
    assert forbidden == ["Older rows", "Attachment"]
    assert not any(target.startswith("/module/") for target in site.requests)


def test_the_command_needs_no_redis_and_saves_the_raw_replies(nhsa_project, demo_site):
    demo_site.answer("dataproxy", 503, b"\xff made up", headers={"Set-Cookie": "id=hunter2"})
    env = {"NHSA_BASE_URL": demo_site.url, "REDIS_URL": f"redis://127.0.0.1:{free_port()}"}
    check = nhsa_project.scrapy("nhsa", "check", "--save", "报告.zip", **env)
    assert check.wait() == 1 and not check.log
    (line,) = [line for line in check.stdout.splitlines() if line.startswith("FAILED")]
    assert "dataproxy.jsp" in line and "HTTP 503" in line
    assert len(demo_site.requests) <= 12 and not nhsa_project.data.exists()
    with zipfile.ZipFile(nhsa_project.path / "报告.zip") as saved:
        assert len(saved.namelist()) == 1 + 2 * len(demo_site.requests)
        assert line in saved.read("report.txt").decode()
        assert saved.read("06.body") == b"\xff made up"
        headers = saved.read("06.headers.txt").decode()
    assert "startrecord=46&" in headers and "Set-Cookie" in headers and "hunter2" not in headers


@needs_shared
@pytest.mark.parametrize("options", [(), ("--quirks",)])
def test_it_passes_on_the_captured_pages(nhsa_project, options):
    with serve_replay(*options) as site:
        report = nhsa_project.scrapy("nhsa", "check", NHSA_BASE_URL=site.url).succeed().stdout
    assert [line.split()[1] for line in report.splitlines() if "skipped" in line] == ["TLS:"]
