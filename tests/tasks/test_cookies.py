import pytest
from scrapy import Request
from scrapy.http import Response

from scrapy_nhsa.tasks.cookies import Jar


def receive(jar, url, *cookies):
    jar.receive(Response(url, headers={"Set-Cookie": list(cookies)}), Request(url))
    return jar


def reloaded(jar):
    return Jar(filter(None, jar.changes().values()))


def sent(jar, url):
    jar.send(request := Request(url))
    return (request.headers.get("Cookie") or b"").decode()


@pytest.mark.parametrize("host", ["a.example.cn", "127.0.0.1:81", "intranet", "printer.lan.local"])
def test_a_stored_cookie_goes_back_to_its_own_host_only(host):
    jar = reloaded(receive(Jar(), f"http://{host}/", "id=1"))
    assert sent(jar, f"http://{host}/x") == "id=1"
    assert sent(jar, "http://b.example.cn/") == sent(jar, "http://x.a.example.cn/") == ""


def test_domain_path_and_secure_survive_the_store():
    cookies = ["wide=1; Domain=example.cn", "deep=1; Path=/in", "safe=1; Secure"]
    jar = reloaded(receive(Jar(), "https://a.example.cn/", *cookies))
    assert sent(jar, "http://b.example.cn/in") == "wide=1"
    assert sorted(sent(jar, "https://a.example.cn/in").split("; ")) == [
        "deep=1",
        "safe=1",
        "wide=1",
    ]


def test_no_site_sets_a_cookie_for_a_public_suffix():
    assert receive(Jar(), "http://a.gov.cn/", "id=1; Domain=gov.cn").changes() == {}


def test_only_what_changed_is_written_back():
    jar = reloaded(receive(Jar(), "http://a.example.cn/", "kept=1", "gone=1"))
    assert jar.changes() == {}
    assert receive(jar, "http://a.example.cn/", "gone=; Max-Age=0").changes() == {
        "a.example.cn / gone": None
    }
