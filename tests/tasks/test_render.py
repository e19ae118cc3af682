"""Rendering in a real Chromium. Every address that a page here names is on loopback."""

import os
import re
from contextlib import suppress
from importlib.util import find_spec

import psutil
import pytest

from tests.support import wait_until
from tests.support.servers import program
from tests.support.tasks import TASKS, Deployment, article

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    program("chromium")
    if not os.environ.get("CI") and not find_spec("crawl4ai"):
        pytest.skip("the extra `render` is not installed")
    folder = tmp_path_factory.mktemp("render")
    with Deployment(folder) as deployment:
        worker = deployment.worker(
            CRAWL4_AI_BASE_DIRECTORY=folder, NHSA_RENDER_TIMEOUT=120, NHSA_RENDER_WAIT_TIMEOUT=15
        )
        deployment.process = worker
        yield deployment
        worker.signal()
        worker.succeed()


def scripted(script, charset="utf-8"):
    return f"""<html><head><meta charset="{charset}"><title>示例页面</title></head><body><script>
        const show = text =>
            document.body.insertAdjacentHTML('beforeend', `<p id="text">${{text}}</p>`);
        (async () => {{ {script} }})();</script></body></html>""".encode(charset)


def rendered(shared, url, **fields):
    task = shared.run(url, render=True, max_retries=0, **fields)
    assert task["error"] is None
    return task["result"]


@pytest.mark.parametrize("wait_for", ["#text", None])
def test_text_that_a_script_fetches_and_builds(shared, pages, wait_for):
    data = pages.add('{"text": "脚本写入的示例正文"}', headers=JSON)
    url = pages.add(scripted(f"show((await (await fetch('{data}')).json()).text)", "gbk"))
    assert "render: true" in shared.run(url, max_retries=0)["error"]
    result = rendered(shared, url, wait_for=wait_for)
    assert (result["title"], result["content"]) == ("示例页面", "脚本写入的示例正文")
    assert len(pages.asked(url)) == 2


@pytest.mark.parametrize("charset", ["utf-8", "gbk"])
def test_a_page_that_names_no_charset(shared, pages, charset):
    page = re.sub(b"<meta.*?>", b"", scripted("show('脚本写入的示例正文')", charset))
    result = rendered(shared, pages.add(page, headers={"Content-Type": "text/html"}))
    assert (result["title"], result["content"]) == ("示例页面", "脚本写入的示例正文")


def test_the_browser_has_its_sandbox_even_under_root(shared, pages):
    rendered(shared, pages.add())
    started = psutil.Process(shared.process.process.pid).children(recursive=True)
    browsers = []
    for each in started:
        with suppress(psutil.NoSuchProcess):  # The page's own process ends with the page.
            if "chrom" in each.name():
                browsers.append((each.uids().real, " ".join(each.cmdline())))
    assert browsers and all(user != 0 for user, _ in browsers)
    assert not any("--no-sandbox" in command for _, command in browsers)


def test_a_selector_is_never_run_as_a_script(shared, pages):
    beacon = pages.add()
    task = shared.run(
        pages.add(), render=True, wait_for=f"js:() => fetch('{beacon}')", max_retries=0
    )
    assert "Invalid CSS selector" in task["error"]
    assert not pages.asked(beacon)


def test_a_selector_that_never_appears_fails_the_try(shared, pages):
    task = shared.run(pages.add(), render=True, wait_for="#never", max_retries=0)
    assert "15000ms waiting for selector '#never'" in task["error"]


def test_a_script_may_go_on_to_a_page_that_redirects(shared, pages):
    final = pages.add(scripted("show(location.pathname)"), path="/final")
    hop = pages.add("", 302, {"Location": final})
    result = rendered(shared, pages.add(scripted(f"location = '{hop}'")), wait_for="#text")
    assert (result["url"], result["content"]) == (final, "/final")
    assert len(pages.asked(final)) == 1


def test_the_browser_shares_its_sessions_cookies_and_no_others(shared, pages):
    shared.run(pages.add(headers={"Set-Cookie": "plain=1"}), session_id="s")
    echo = pages.add(scripted("show('has:' + document.cookie); document.cookie = 'script=2'"))
    assert rendered(shared, echo, session_id="s", wait_for="#text")["content"] == "has:plain=1"
    assert rendered(shared, echo, wait_for="#text")["content"] == "has:"
    shared.run(after := pages.add(), session_id="s")
    assert sorted(pages.asked(after)[0]["Cookie"].split("; ")) == ["plain=1", "script=2"]


def test_no_way_out_of_the_page_reaches_a_private_address(shared, pages, private_pages):
    secret = private_pages.add(article("机密"), headers={"Access-Control-Allow-Origin": "*"})
    hop = pages.add("", 302, {"Location": secret})
    script = f"""
        const ended = (target, ...events) =>
            new Promise(done => events.forEach(name => target.addEventListener(name, done)));
        const add = tag => document.body.appendChild(
            Object.assign(document.createElement(tag), {{src: '{secret}'}}));
        const code = `fetch('{secret}').finally(() => postMessage(1))`;
        await Promise.allSettled([
            fetch('{secret}'), fetch('{hop}'),
            ended(new WebSocket('{secret.replace("http", "ws")}'), 'open', 'close'),
            ended(new Worker(URL.createObjectURL(new Blob([code]))), 'message', 'error'),
            ...['script', 'img', 'iframe'].map(tag => ended(add(tag), 'load', 'error')),
        ]);
        show('tried');"""
    assert rendered(shared, pages.add(scripted(script)), wait_for="#text")["content"] == "tried"
    task = shared.run(pages.add(scripted(f"location = '{hop}'")), render=True)
    assert "NHSA_TASK_ALLOW_HOSTS" in task["error"]
    assert pages.asked(hop) and private_pages.connections == 0


def test_a_page_reads_another_origin_only_if_that_allows_it(shared, pages):
    with type(pages)() as other:
        closed = other.add("closed")
        opened = other.add("open", headers={"Access-Control-Allow-Origin": "*"})
        urls = [closed, pages.add("", 302, {"Location": closed}), opened]
        script = f"""const read = url => fetch(url).then(reply => reply.text(), () => 'no');
            show((await Promise.all({urls}.map(read))).join())"""
        result = rendered(shared, pages.add(scripted(script)), wait_for="#text")
    assert result["content"] == "no,no,open"


def test_pages_render_side_by_side_and_a_cancelled_page_asks_for_no_more(shared, pages, gate):
    held, onward = pages.add("{}", headers=JSON, gate=gate), [pages.add() for _ in range(4)]
    urls = [
        pages.add(scripted(f"await fetch('{held}'); await fetch('{url}'); show('done')"))
        for url in onward
    ]
    first = shared.submit(urls[0], render=True, wait_for="#text")
    wait_until(lambda: pages.asked(held), "the first page's script")
    shared.client.delete(f"{TASKS}/{first}")
    ids = [shared.submit(url, render=True, wait_for="#text") for url in urls[1:]]
    wait_until(lambda: len(pages.asked(held)) >= 3 and all(map(pages.asked, urls)), "three pages")
    gate.set()
    assert [shared.wait(task_id)["status"] for task_id in ids] == ["completed"] * 3
    assert [len(pages.asked(url)) for url in onward] == [0, 1, 1, 1]


def test_frames_are_read_in_place_and_a_failure_is_named(shared, pages):
    utf8 = {"Content-Type": "text/html; charset=utf-8"}
    with type(pages)() as other:
        inner = other.add("<p>内层〔3〕</p>", headers=utf8)
        annex = other.add(
            f"<p>附表〔2〕<a href='a.pdf'>附件</a></p><iframe src='{inner}'></iframe>", headers=utf8
        )
        hop, gone = pages.add("", 302, {"Location": annex}), pages.add(article("〔错〕"), 404)
        data = pages.add("", 500)
        frames = f"""<iframe src="{hop}"></iframe><iframe srcdoc="<p>自带〔4〕</p>"></iframe>
            <iframe src="{gone}"></iframe><script>fetch('{data}')</script></article>"""
        url = pages.add(article("正文〔1〕").replace("</article>", frames))
        result = rendered(shared, url)
        late = "<script>setTimeout(() => document.title = 'late', 29_000)</script>"
        frameset = rendered(shared, pages.add(f"{late}<frameset><frame src='{annex}'></frameset>"))
    assert re.findall("〔(.)〕", result["content"]) == ["1", "2", "3", "4"]
    assert f"{other.url}/a.pdf" in result["links"]
    assert result["extra"]["unread"] == [
        f"the text of the frame {gone} is missing",
        f"the page's request for {data} failed (HTTP 500), so text may be missing",
    ]
    assert re.findall("〔(.)〕", frameset["content"]) == ["2", "3"]
    assert frameset["title"] != "late"  # By default, the task would have timed out.
