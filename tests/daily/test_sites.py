"""The daily run of a project that has several sites."""

import json

from tests.support.systems import serve_bureau, write_spider


def test_all_sites_are_crawled_and_those_that_fail_are_named(nhsa_project, small_site, tmp_path):
    project = nhsa_project
    project.env |= {"NHSA_BASE_URL": small_site.url}

    def nhsa(*words):
        return project.scrapy("nhsa", *words, "-s", "RETRY_TIMES=0")

    with serve_bureau("trs", 3) as jin:
        with serve_bureau("ucap", 2) as lu:
            write_spider(project, "jin", jin)
            write_spider(project, "lu", lu)
            first = nhsa("daily").succeed().stdout
        assert "已归档 14 份" in first and "jin 政策文件 3" in first and "【新增】" not in first

        notice, (national,) = jin.site.publish(), small_site.publish(109)
        (project.path / "spiders/typo.py").write_text("class Spider(:\n")
        second = nhsa("daily")
        assert second.wait() == 1
    error = second.log.rpartition("Error: the crawl")[2]
    assert "of lu failed" in error and "spiders.typo cannot be imported" in error
    assert "of jin" not in error and "of nhsa" not in error
    for told in (notice.title, national["title"], "【抓取失败】lu", "jin · 政策文件"):
        assert told in second.stdout

    changes = json.loads(nhsa("changes", "--json").succeed().stdout)
    assert sorted(each["site"] for each in changes) == ["jin", "nhsa"]
    digest = nhsa("digest", "--site", "jin").succeed().stdout
    assert notice.title in digest and national["title"] not in digest and "失败" not in digest

    nhsa("backup", str(tmp_path / "all.zip")).succeed()
    spider = project.path / "spiders/jin.py"
    text = spider.read_text()
    spider.unlink()
    nhsa("restore", str(tmp_path / "all.zip"), "--settings").succeed()
    assert spider.read_text() == text

    next((project.data / "files").glob("jin_*/*")).unlink()
    sites = json.loads((verified := nhsa("verify", "--json")).wait() and verified.stdout)["sites"]
    assert {site: sites[site]["ok"] for site in sites} == {"nhsa": True, "jin": False, "lu": True}
