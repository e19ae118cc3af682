"""`scrapy nhsa mcp`, through the SDK's own client."""

import json
import os
import sys
from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.storage.files import open_files
from scrapy_nhsa.web.mcp import PAGE_CHARACTERS
from tests.support.catalogues import add_provincial, edition
from tests.support.indexed import open_archive
from tests.support.storage import made_up_document, options_of
from tests.support.tasks import article

LONG = "".join(f"第{number}条。" for number in range(5000))


class Session:
    def __init__(self, portal, client):
        self.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}
        self._call = lambda name, arguments: portal.call(client.call_tool, name, arguments)

    def call(self, name, **arguments):
        reply = self._call(name, arguments)
        assert not reply.is_error, reply.content
        assert json.loads(reply.content[0].text) == reply.structured_content
        return reply.structured_content

    def refusal(self, name, **arguments):
        reply = self._call(name, arguments)
        assert reply.is_error
        return reply.content[0].text


@contextmanager
def session(folder, *arguments, mode="auto", **env):
    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", "scrapy", "nhsa", "mcp", *arguments],
        env={**os.environ, **{name: str(value) for name, value in env.items()}},
        cwd=folder,
    )
    with (folder / "mcp.log").open("w") as log, start_blocking_portal() as portal:
        client = Client(stdio_client(server, errlog=log), mode=mode, read_timeout_seconds=120)
        with portal.wrap_async_context_manager(client):
            yield Session(portal, client)


def test_a_task_is_submitted_and_its_result_read(tmp_path, scrapy, redis_server, pages):
    env = {"REDIS_URL": redis_server.url, "NHSA_TASK_ALLOW_HOSTS": "127.0.0.1"}
    with session(tmp_path, **env) as mcp:
        assert "exclusiveM" not in str(mcp.tools)  # Gemini refuses a schema that has one.
        task = mcp.call("submit_task", url=pages.add(article("门诊报销")))
        assert task["status"] == "queued" and "No worker" in task["note"]

        scrapy("nhsa", "worker", **env).wait_for_log("Waiting for tasks")
        done = mcp.call("get_task", id=task["id"], wait_seconds=50)
        assert (done["status"], done["result"]["title"]) == ("completed", "示例页面")
        assert "门诊报销" in done["result"]["text"]

        pdf = pages.add(b"%PDF-1.7\n\0", headers={"Content-Type": "application/pdf"})
        broken = mcp.call("submit_task", url=pdf)
        assert "no text" in mcp.call("get_task", id=broken["id"], wait_seconds=50)["error"]

        assert "no rendre" in mcp.refusal("submit_task", url=pages.add(), rendre=True)
        assert "No run has begun" in mcp.call("crawl_status", spider="misspelt")["note"]
        assert "url" in mcp.refusal("submit_task", url="no scheme")
        assert "NHSA_TASK_ALLOW_HOSTS" in mcp.refusal("submit_task", url="http://127.0.0.2/")
        assert "no task x" in mcp.refusal("get_task", id="x")
        assert "NHSA_DATA_DIR" in mcp.refusal("search_documents", words="医保")

        redis_server.client.hset("spider:nhsa:state", mapping={"status": "completed"})
        redis_server.client.sadd("spider:nhsa:crawled_urls", "a", "b")
        status = mcp.call("crawl_status")
        assert (status["status"], status["details_crawled"]) == ("completed", 2)
        redis_server.stop()
        assert "Redis" in mcp.refusal("crawl_status")


def test_a_drug_is_looked_up_in_the_sites_that_are_named(tmp_path):
    with open_archive(tmp_path / "data") as archive:
        archive.add(1, **edition(2025))
        add_provincial(archive)
    with session(tmp_path, "--read-only") as mcp:
        for sites, ids in ((None, {"104_1", "sheng_1"}), (["sheng"], {"sheng_1"})):
            [drug] = mcp.call("look_up_drugs", names=["示例替尼片"], sites=sites)["drugs"]
            assert {each["source"]["id"] for each in drug["listings"]} == ids


@pytest.fixture
def archive(tmp_path):
    options = options_of(NHSA_DATA_DIR=tmp_path / "data")
    with open_store(options) as store, open_files(options) as files:
        annex = files.save(
            "104_1", "阿司匹林列入目录".encode(), url="http://x.test/a.txt", name="目录"
        )
        number = "医保发〔2026〕1号"
        store.put(made_up_document(1, content=LONG, attachments=[annex], document_number=number))
        store.put(made_up_document(2, 105, content=f"解读{number}", publish_date="2026-03-01"))
        store.put(made_up_document(3, issuer="示例医保局", signed_date="2026-01-02"))
        store.put(made_up_document(4, document_number="医保发〔2020〕4号", content="飞行检查"))
        store.put(made_up_document(5, content="医保发〔2020〕4号同时废止。"))


@pytest.mark.slow
@pytest.mark.oldest
def test_an_older_client_searches_and_reads_but_cannot_submit(tmp_path, archive):
    with session(tmp_path, "--read-only", mode="legacy") as mcp:
        readers = {"search_documents", "read_document", "search_rows", "compare_documents"}
        assert {*mcp.tools} == readers | {"look_up_drugs", "crawl_status", "get_task"}
        assert mcp.call("look_up_drugs", names=["阿司匹林"])["drugs"][0]["is_known"] is False
        assert mcp.call("search_rows", words="阿司匹林")["elsewhere"] == 1
        assert mcp.call("compare_documents", old="104_4", new="104_5", change="added")["sentences"]
        assert "no document" in mcp.refusal("compare_documents", old="104_4", new="104_9")

        (hit,) = mcp.call("search_documents", words="阿司匹林")["documents"]
        assert (hit["id"], hit["snippets"][0]["attachment"]) == ("104_1", "目录.txt")
        later = mcp.call("search_documents", words="医保发[2026]1号", since="2026年2月1日")
        assert [hit["id"] for hit in later["documents"]] == ["105_2"]

        first = mcp.call("read_document", id="104_1")
        rest = mcp.call("read_document", id="104_1", offset=first["next_offset"])
        assert (len(first["text"]), rest["next_offset"]) == (PAGE_CHARACTERS, None)
        assert first["text"] + rest["text"] == LONG
        assert [other["id"] for other in first["related"]] == ["105_2"]
        assert mcp.call("read_document", id="104_1", attachment=1)["text"] == "阿司匹林列入目录"

        signed = mcp.call("read_document", id="104_3")
        assert (signed["issuer"], signed["signed_date"]) == ("示例医保局", "2026-01-02")
        assert signed["citation"].startswith(f"示例医保局. {signed['title']}")

        assert "near=true" in mcp.call("search_documents", words="飞检")["note"]
        (hit,) = mcp.call("search_documents", words="飞检", near=True)["documents"]
        assert (hit["match"], hit["validity"]["status"]) == ("synonym", "repealed")
        assert mcp.call("search_documents", words="飞行检查", in_force=True)["total"] == 0
        assert mcp.call("read_document", id="104_4")["validity"] == hit["validity"]
        assert [each["id"] for each in mcp.call("read_document", id="104_5")["repeals"]] == [
            "104_4"
        ]

        assert "has 1 attachments" in mcp.refusal("read_document", id="104_1", attachment=2)
        assert "no document" in mcp.refusal("read_document", id="104_9")
        assert "takes words, columns" in mcp.refusal("search_documents", words="医保", column="104")
        assert "not a date" in mcp.refusal("search_documents", words="医保", since="2026-13-45")
