"""Log-ins: the run's cookies, a worker's own, and pages that bounce to the log-in page."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import urljoin

import pytest
import pytest_twisted
from scrapy import Request
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import JsonRequest, Response

from scrapy_nhsa.engine.codec.identity import url_identity
from scrapy_nhsa.engine.state.cookies import SharedCookies
from scrapy_nhsa.engine.state.shared import SharedValues
from scrapy_nhsa.engine.state.tokens import Tokens
from scrapy_nhsa.engine.worker.redirects import logs_in, redirect_of
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import Ack, EndStart, Fail, LeaseRequest, Leave, Problem, Push, Sharing
from tests.support import wait_until
from tests.support.tree import Crawl

KEYS = Keys("spider:members")
WANT = LeaseRequest(9, 0, default_room=9, start=True)
PAGES = {f"/{number}" for number in range(40)}

FROM_START = """
    async def start(self):
        self.greeting = "/hello"
        yield scrapy.Request(f"{self.site}/login", self.log_in)

    def log_in(self, response):
        yield scrapy.Request(f"{self.site}/session", method="POST")

    def parse(self, response):
        yield from response.follow_all(response.json())
        if (path := response.url.removeprefix(self.site))[1:].isdigit():
            assert self.greeting == "/hello"
            yield {"path": path}
"""
ON_EACH_WORKER = """
    @classmethod
    def from_crawler(cls, crawler):
        spider = super().from_crawler(crawler)
        crawler.signals.connect(spider.log_in, scrapy.signals.spider_opened)
        return spider

    async def log_in(self):
        request = scrapy.Request(f"{self.site}/session", method="POST")
        await self.crawler.engine.download_async(request)

    async def start(self):
        yield scrapy.Request(f"{self.site}/home")
"""


class Members(ThreadingHTTPServer):
    """`POST /session` logs in, `/home` lists the pages, and strangers go to `/login`."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sessions, self.numbers, self.asked = {}, count(), []
        self.open = threading.Event()
        """Pages wait for it."""

    def handle_error(self, *_):
        pass  # Killed workers drop their connections.


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        cookie = f"sid={next(self.server.numbers)}"
        self.server.sessions[cookie] = self.headers["User-Agent"]
        self.answer(302, [], {"Set-Cookie": cookie, "Location": "/home"})

    def do_GET(self):
        site = self.server
        if self.path in PAGES:
            site.asked.append((self.headers["User-Agent"], self.headers["Cookie"]))
            site.open.wait(120)
        if not self.path.startswith("/login") and self.headers["Cookie"] not in site.sessions:
            self.answer(302, [], {"Location": f"/login?next={self.path}"})
        else:
            self.answer(200, sorted(PAGES) if self.path == "/home" else [], {})

    def answer(self, status, links, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(links).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def members(scrapy, redis_server, tmp_path):
    with Members() as site:
        threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
        yield Crawl(scrapy, site, redis_server.url, tmp_path)
        site.open.set()
        site.shutdown()


def wait_for_pages_of(site, *workers):
    names = {worker.name for worker in workers}
    wait_until(lambda: names <= {name for name, _ in list(site.asked)}, "pages of each worker")


def test_a_resumed_run_logs_in_again_once_for_all_its_workers(members, redis):
    first = members.start(FROM_START, CONCURRENT_REQUESTS=2)
    wait_for_pages_of(members.site, first)
    first.kill()
    members.site.sessions.clear()
    others = [members.start(FROM_START, CONCURRENT_REQUESTS=2) for _ in range(2)]
    wait_for_pages_of(members.site, *others)
    members.site.open.set()

    for worker in others:
        assert "WARNING" not in worker.succeed().log

    assert set(members.items) == PAGES
    assert list(members.site.sessions) == ["sid=1"]
    assert redis.hget("spider:tree:state", "status") == "completed"


@pytest.mark.parametrize(
    "start",
    [
        "yield request",
        "yield self.begin(await self.crawler.engine.download_async(request))",
    ],
    ids=["by a callback", "by start"],
)
def test_a_resumed_run_renews_the_token_in_its_requests_headers(crawl, tree, start):
    body = f"""
        async def start(self):
            request = scrapy.Request(self.site + "/token", self.begin)
            {start}

        def begin(self, response):
            token = "Bearer " + response.json()[0]
            return scrapy.Request(self.site + "/0", headers={{"Authorization": token}})

        def parse(self, response):
            headers = {{"Authorization": response.request.headers["Authorization"]}}
            yield from response.follow_all(response.json(), headers=headers)
            yield {{"path": response.url.removeprefix(self.site)}}
    """
    tree.pages, tree.answers, held = 30, {"/token": ["made-up-token-1"]}, tree.hold("/2")
    first = crawl.start(body, COOKIES_ENABLED=False)
    wait_until(lambda: len(crawl.items) == 20, "all but the held branch")
    first.kill()
    tree.answers["/token"] = ["made-up-token-2"]
    held.set()

    second = crawl.run(body, COOKIES_ENABLED=False)

    crawl.assert_whole()
    sent = {hit.headers["Authorization"] for hit in tree.hits if hit.worker == second.name}
    assert sent == {None, "Bearer made-up-token-2"} and tree.counts["/0"] == 1


def test_a_resumed_run_renews_the_token_in_its_urls_and_repeats_no_page(crawl, tree, redis):
    body = """
        async def start(self):
            yield scrapy.Request(self.site + "/token", self.begin)

        def begin(self, response):
            token = response.json()[0]
            return response.follow(f"/0?access_token={token}", cb_kwargs={"token": token})

        def parse(self, response, token):
            for path in response.json():
                yield response.follow(f"{path}?access_token={token}", cb_kwargs={"token": token})
            yield {"path": response.url.removeprefix(self.site).partition("?")[0]}
    """
    old, new = (f"?access_token=made-up-token-{number}" for number in (1, 2))
    tree.pages, held = 3, tree.hold("/1" + old)
    tree.answers = {"/token": ["made-up-token-1"], "/0" + old: ["/1"], "/1" + new: ["/0", "/2"]}
    first = crawl.start(body)
    wait_until(lambda: redis.scard("spider:tree:crawled_urls") == 2, "the pages before it")
    first.kill()
    tree.answers["/token"] = ["made-up-token-2"]
    held.set()

    second = crawl.run(body)

    crawl.assert_whole()
    asked = [hit.path for hit in tree.hits if hit.worker == second.name]
    assert asked == ["/token", "/1" + new, "/2" + new]


async def sent_after_a_new_log_in(make, old, new):
    """The URL and body with which the request for the first of the tokens `old` is sent."""
    tokens, answers, sent = Tokens(), [" ".join(old).encode()], []
    for token in old:
        tokens.find(make(token), answers)
    for token in new:
        tokens.renew(make(token))

    async def send(request):
        sent.append(request.url + request.body.decode())
        return Response(request.url)

    request, before = make(old[0]), make(old[0])
    response = await tokens.send_renewed(send, request)
    assert response.url == request.url == before.url and request.body == before.body
    return sent[0]


@pytest.mark.parametrize(
    ("make", "is_renewed"),
    [
        (lambda token: Request(f"http://site.test/?a=1&api_key={token}"), True),
        (lambda token: Request("http://site.test/", method="POST", body=f"sid={token}"), True),
        (lambda token: JsonRequest("http://site.test/", data={"accessToken": token}), True),
        (lambda token: Request(f"http://site.test/?pageToken={token}"), False),
        (lambda token: Request(f"http://site.test/?newsid={token}&author={token}"), False),
    ],
)
@pytest_twisted.ensureDeferred
async def test_only_a_field_that_is_named_as_a_token_is_renewed(make, is_renewed):
    sent = await sent_after_a_new_log_in(make, ["made-up-token-1"], ["made-up-token-2"])

    assert ("made-up-token-2" in sent) == is_renewed


@pytest_twisted.ensureDeferred
async def test_links_that_differ_only_in_their_tokens_are_not_mixed_up():
    tokens = ["made-up-token-1", "made-up-token-2"]

    sent = await sent_after_a_new_log_in(
        lambda t: Request(f"http://site.test/?token={t}"), tokens, tokens
    )

    assert sent.endswith("made-up-token-1")


def test_a_spider_that_logs_in_on_each_worker_keeps_each_session(members, redis):
    workers = [members.start(ON_EACH_WORKER, CONCURRENT_REQUESTS=2) for _ in range(2)]
    wait_for_pages_of(members.site, *workers)
    members.site.open.set()

    for worker in workers:
        worker.succeed()

    assert set(members.items) >= PAGES
    assert all(members.site.sessions[cookie] == name for name, cookie in members.site.asked)
    assert not [name for name in redis.hkeys("spider:tree:shared") if name.startswith("cookie:")]


def test_pages_that_bounce_are_reported_and_retry_logs_in_and_fetches_them(members, redis):
    worker = members.start(FROM_START)
    wait_for_pages_of(members.site, worker)
    members.site.sessions.clear()
    members.site.open.set()
    assert f"Pages redirect to {members.site.url}/login" in worker.fail().log
    assert not members.items
    assert redis.hget("spider:tree:state", "status") == "error"

    assert members.command("retry", "--json").json() == {"queued": len(PAGES)}
    members.run(FROM_START)

    assert members.items == dict.fromkeys(PAGES, 1)
    assert not redis.exists("spider:tree:failed", "spider:tree:after_start")
    assert redis.hget("spider:tree:state", "status") == "completed"


def redirects(source, target, depth=1):
    """Two pages' redirects, with `{}` standing for the page's number."""
    for number in (1, 2):
        request = Request(f"http://site.test{source.format(number)}", meta={"depth": depth})
        url = urljoin(request.url, target.format(number))
        result = request.replace(url=url, meta={"redirect_urls": [request.url]})
        yield redirect_of(request, result, url_identity)


@pytest.mark.parametrize(
    "target",
    [
        "/login",
        "/accounts/login/?next=/p/{}",
        "/Account/LogOn.aspx?ReturnUrl=%2Fp%2F{}",
        "/users/sign_in;jsessionid={}",
        "/wp-login.php?redirect_to={}",
        "/oauth2/authorize?state={}",
        "//passport.site.test/?back={}",
    ],
)
def test_redirects_to_a_log_in_page_have_one_target_and_are_faults(target):
    one, other = redirects("/p/{}", target)

    assert one.target == other.target and one.problem.fault


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("/p/{}", "/view?id={}"),
        ("/p/{}", "/author?id={}"),
        ("/p/{}", "/how-to-login?part={}"),
        ("/login?user={}", "/login/done?user={}"),
    ],
)
def test_other_redirects_keep_their_own_targets(source, target):
    one, other = redirects(source, target)

    assert one.target != other.target and not one.problem.fault


@pytest.mark.parametrize(
    ("method", "source", "depth", "faults"),
    [
        ("POST", "/list", 1, 1),
        ("GET", "/list", 1, 0),
        ("POST", "/", 0, 0),
        ("POST", "/logout", 1, 0),
    ],
)
def test_after_a_log_in_one_bounce_is_a_fault(connection, method, source, depth, faults):
    client = Browser(connection).client
    pushes = [Push("http://site.test/login"), Push(f"http://site.test{source}")]
    form, page = client.exchange(pushes, want=WANT).leases
    logged_in = logs_in(Request("http://site.test/login", method=method))
    bounce = next(redirects(source, "/login?next={}", depth))

    reply = client.exchange([Ack(form.id, logged_in=logged_in), Ack(page.id, redirect=bounce)])

    assert reply.snapshot.faults == reply.snapshot.failed == faults


class Browser:
    """A worker's cookies, without Scrapy's engine."""

    def __init__(self, connection):
        self.opening = False
        self.middleware, self.shared = CookiesMiddleware(), SharedValues()
        self.shared.parts["cookie"] = SharedCookies(self.middleware, lambda: self.opening)
        self.client = QueueClient(connection, KEYS, 60)
        self.client.join()

    def receives(self, cookie, url="http://127.0.0.1/", jar=None):
        response = Response(url, headers={"Set-Cookie": cookie})
        self.middleware.process_response(Request(url, meta={"cookiejar": jar}), response)

    def sends(self, url="http://127.0.0.1/", jar=None):
        self.middleware.process_request(request := Request(url, meta={"cookiejar": jar}))
        return request.headers.get("Cookie")

    def sync(self, meanwhile=lambda: None):
        reply = self.client.exchange(sharing=self.shared.outgoing(read=True))
        meanwhile()
        self.shared.receive(reply.shared)
        return self


def test_jars_paths_and_removals_travel(connection):
    one, other = Browser(connection), Browser(connection)
    one.receives("a=1; HttpOnly")
    one.receives("b=医保; Path=/deep")
    one.receives("a=2", jar=("account", 2))
    one.sync(), other.sync()
    assert other.sends() == b"a=1"
    assert other.sends("http://127.0.0.1/deep") == "b=医保; a=1".encode()
    assert other.sends(jar=("account", 2)) == b"a=2"

    other.receives("a=; Max-Age=0")
    other.middleware.jars["account", 2].clear()
    other.sync(), one.sync()

    assert (one.sends(), one.sends(jar=("account", 2))) == (None, None)


def test_a_cookie_set_during_a_round_trip_is_not_undone_by_its_reply(connection):
    one = Browser(connection)
    one.receives("sid=old")

    one.sync(meanwhile=lambda: one.receives("sid=new"))

    assert one.sends() == b"sid=new"
    one.sync()
    assert Browser(connection).sync().sends() == b"sid=new"


def test_an_unchanged_cookie_is_not_sent_again(connection):
    one = Browser(connection)
    one.receives("sid=1")
    one.sync().receives("sid=1")

    assert one.shared.outgoing(read=True).changes == {}


def test_only_the_site_of_a_workers_own_log_in_is_kept_apart(connection):
    one, other = Browser(connection), Browser(connection)
    one.opening = True
    one.receives("sid=own")
    one.opening = False
    one.receives("token=own")
    other.receives("sid=other")
    other.receives("sid=shared", "http://127.0.0.2/")

    other.sync(), one.sync(), other.sync()

    assert (one.sends(), other.sends()) == (b"sid=own; token=own", b"sid=other")
    assert one.sends("http://127.0.0.2/") == b"sid=shared"


def test_nothing_is_leased_to_a_worker_that_has_not_read_all_cookies(connection):
    client = Browser(connection).client
    client.exchange([Push("http://site.test/")], sharing=Sharing({f"{n}": "" for n in range(2500)}))

    first = client.exchange(want=WANT, sharing=Sharing({}, 0))
    second = client.exchange(want=WANT, sharing=Sharing({}, first.shared.version))

    assert (len(first.leases), len(second.leases)) == (0, 1)
    assert len(first.shared.changes | second.shared.changes) == 2500


def test_a_new_run_begins_without_cookies(connection):
    one = Browser(connection)
    one.receives("sid=1")
    one.sync().client.exchange(want=WANT)
    one.client.exchange([EndStart(one.client.id)], leave=Leave(finished=True))

    assert Browser(connection).sync().sends() is None


def test_the_last_runs_failures_wait_until_the_new_run_has_logged_in(connection):
    one = Browser(connection)
    one.receives("sid=1")
    [lease] = one.sync().client.exchange([Push("http://site.test/failed")], want=WANT).leases
    failure = Fail(lease.id, Problem("test", "", "no", fault=True))
    one.client.exchange([failure, EndStart(one.client.id)], leave=Leave(finished=True))
    client = Browser(connection).client
    assert not client.exchange(want=WANT).leases

    ops = [Push("http://site.test/login"), EndStart(client.id)]
    [login] = client.exchange(ops, want=WANT).leases
    assert not client.exchange(want=WANT).leases

    [retried] = client.exchange([Ack(login.id)], want=WANT).leases
    assert retried.member == b"http://site.test/failed"
