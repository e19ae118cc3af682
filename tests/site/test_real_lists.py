"""Lists with the live site's habits: repeats, links elsewhere, and pages in two columns."""

import json
from dataclasses import replace

from scrapy_nhsa.archive.model import Document, File
from tests.support import needs_shared
from tests.support.checks import articles, assert_matches, errors, failure, last_changes, pass_days
from tests.support.sites import serve_demo, serve_replay

ELSEWHERE = "https://news.example.test/s/1.html"


def test_repeats_links_and_pages_in_two_columns(nhsa_project, redis):
    with serve_demo({104: 3, 14: 46, 900: 2}) as site:
        lists, columns = site.site.lists, ("-a", "columns=14,104,900")
        shared, moved, repeated = lists[104][0], lists[104][1], lists[14][44]
        lists[14].insert(45, repeated)
        lists[14].insert(0, shared)
        [link] = site.publish(14, path=ELSEWHERE)
        lists[900].append(lists[14][0])

        crawl = nhsa_project.crawl(site, *columns, cold=True).succeed()  # Imports may warn too.
        assert "WARNING" not in crawl.log and not errors(redis)
        assert set(articles(site.hits()).values()) == {1}
        documents = nhsa_project.documents()
        [linked] = [id for id, each in documents.items() if each["url"] == ELSEWHERE]
        only_link = documents.pop(linked)
        assert (only_link["title"], only_link["attachments"]) == (link["title"], [])
        assert documents.keys() == site.site.documents.keys() - {link["id"]}
        assert [documents[shared.id][name] for name in ("column_id", "category")] == [
            104,
            "政策法规",
        ]
        assert documents["900_50"]["category"] == "演示专栏"

        # One list still has each: that which was not read today, or one that it has moved to.
        lists[104].remove(shared)
        lists[104].remove(moved)
        lists[900].append(moved)
        nhsa_project.crawl(site, "-a", "columns=104,900", "-a", "refresh=all").succeed()
        assert last_changes(nhsa_project) == {}

        lists[14].remove(shared)
        site.withdraw(link["id"])
        site.hits()
        nhsa_project.crawl(site, *columns).succeed()
        assert last_changes(nhsa_project) == {}  # A cache may have served an old list.
        assert articles(site.hits()) == {shared.path: 1}

        pass_days(nhsa_project, 1)
        nhsa_project.crawl(site, *columns).succeed()
        assert last_changes(nhsa_project) == dict.fromkeys((shared.id, linked), "withdrawn")


def test_a_column_that_the_site_lacks_is_named(nhsa_project, small_site):
    line = failure(nhsa_project.crawl(small_site, "-a", "columns=105,999"))
    assert "the site has no column 999" in line
    assert nhsa_project.documents().keys() == {"105_7"}


def test_a_link_that_was_kept_as_a_missing_attachment_is_not_revised(nhsa_project):
    missing = File(url=ELSEWHERE, name="虚构", path="", sha256="", size=0, error="elsewhere")
    old = Document(id="14_1", url=ELSEWHERE, column_id=14, title="虚构", attachments=[missing])
    with nhsa_project.store() as store:
        store.put(old)
        assert store.put(replace(old, attachments=[], markdown=f"<{ELSEWHERE}>")) == "amended"


@needs_shared
def test_the_replay_site_with_its_quirks_is_archived_whole(nhsa_project, redis):
    with serve_replay("--quirks", rows=102) as site:  # The last quirk is at row 101.
        columns = "columns=104,105,109,110,113,173,14"
        nhsa_project.crawl(site, "-a", columns).succeed(timeout=600)
        nhsa_project.scrapy("nhsa", "export", "all.jsonl").succeed()
        lines = (nhsa_project.path / "all.jsonl").read_text(encoding="utf-8").splitlines()
        exported = [json.loads(line) for line in lines]
        own = {each["id"]: each for each in exported if each["url"].startswith(site.url)}
        assert_matches(own, site, lambda path: (nhsa_project.data / path).read_bytes())
        assert len(exported) == len(own) + 2 and not errors(redis)
        assert set(articles(site.hits()).values()) == {1}
