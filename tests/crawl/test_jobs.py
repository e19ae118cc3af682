"""A run belongs to its arguments, and `NHSA_JOB` gives each job keys of its own."""

import json
from datetime import date
from types import SimpleNamespace

import pytest
from scrapy import Spider
from scrapy.crawler import CrawlerRunner
from scrapy.settings import Settings

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.engine.state.arguments import Arguments
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import EndStart, Fail, JoinOptions, LeaseRequest, Leave, Problem, Push
from tests.support.installations import Installation

KEYS = Keys("spider:shop")
WANT = LeaseRequest(9, 0, default_room=9, start=True)


class Shop(Spider):
    name = "shop"

    def __init__(self, *args, **kwargs):
        """Stores none of its arguments."""


def arguments(*args, **kwargs):
    settings = {"ADDONS": {"scrapy_nhsa.Addon": 500}, "NHSA_JOB": "auto"}
    crawler = CrawlerRunner(settings).create_crawler(Shop)
    crawler.crawl_async(*args, **kwargs).close()
    crawler.spider = Shop()
    return Arguments(crawler)


def join(connection, city, *, binds=True, keys=KEYS):
    client = QueueClient(connection, keys, 60)
    return client, client.join(JoinOptions(arguments=city, binds_arguments=binds))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["a", "b"], ["a", "c"]),
        ({"city": ["a"]}, {"city": ["b"]}),
        ({1, 2}, {1, 3}),
        (date(2026, 1, 1), date(2026, 1, 2)),
        ("1", 1),
    ],
)
def test_other_values_are_other_arguments_and_another_job(one, other):
    assert arguments(x=one).public != arguments(x=other).public
    assert arguments(one).public != arguments(other).public
    assert arguments(x=one).job != arguments(x=other).job


def test_order_live_objects_and_scrapyds_job_make_no_difference():
    one = arguments(x={"a": 1, "b": {"c", "d"}}, db=object(), _job="1")
    other = arguments(db=SimpleNamespace(), x={"b": {"d", "c"}, "a": 1}, _job="2")

    assert (one.public, one.job) == (other.public, other.job)
    assert (arguments(_job="7f3a").job, arguments().job) == ("7f3a", "")


def test_a_job_is_not_guessed_from_arguments_that_are_unknown():
    crawler = CrawlerRunner({"NHSA_JOB": "auto"}).create_crawler(Shop)

    with pytest.raises(SettingError, match="needs the spider's arguments"):
        _ = Arguments(crawler).job


def test_arguments_on_the_command_line_are_known_without_the_add_on(crawl, tree, redis):
    tree.pages = 1
    body = "custom_settings = tree_spider.TreeSpider.custom_settings | {'ADDONS': {}}"
    settings = {"SCHEDULER": "scrapy_nhsa.scheduler.Scheduler", "NHSA_JOB": "auto"}

    for city in "ab":
        crawl.run(body, arguments=[f"city={city}"], **settings)

    assert len(redis.keys("spider:tree@*:state")) == 2


def test_a_label_that_would_bend_the_keys_is_refused():
    with pytest.raises(SettingError, match="NHSA_JOB must be auto, or a label"):
        _ = Arguments(CrawlerRunner({"NHSA_JOB": "a:b"}).create_crawler(Shop)).job


@pytest.mark.parametrize(
    ("pattern", "prefix"), [(None, "spider:shop@north"), ("mine", "mine@north")]
)
def test_a_job_has_its_own_prefix(connection, pattern, prefix):
    options = Options(Settings({"NHSA_JOB": "north", "NHSA_KEY_PREFIX": pattern}))

    assert Keys.of("shop", options, connection).prefix == prefix


def test_an_unfinished_run_resumes_only_with_its_arguments(connection):
    first, _ = join(connection, "north")
    first.exchange([Push("http://site.test/")], leave=Leave())

    with pytest.raises(SettingError, match=r"unfinished.*north.*south.*flush.*NHSA_JOB=auto"):
        join(connection, "south")
    assert join(connection, "north")[1].how == "resumed"


@pytest.mark.parametrize(("then", "now"), [(False, True), (True, False)])
def test_a_run_that_binds_no_arguments_resumes_with_others(connection, then, now):
    first, _ = join(connection, "north", binds=then)
    first.exchange([Push("http://site.test/")], leave=Leave())

    assert join(connection, "south", binds=now)[1].how == "resumed"


def test_a_failure_waits_for_a_run_with_its_own_arguments(connection):
    def run(city, *pushes):
        client, _ = join(connection, city)
        leases = client.exchange(pushes, want=WANT).leases
        failures = [Fail(each.id, Problem("test", "", "no", fault=True)) for each in leases]
        client.exchange([*failures, EndStart(client.id)])
        return len(leases), client.exchange(leave=Leave(finished=True)).snapshot.status

    assert run("north", Push("http://site.test/")) == (1, "error")
    assert run("south") == (0, "completed")
    assert "until a run with its own" in RunAdmin(connection, KEYS).errors()[0]["message"]
    assert run("north") == (1, "error")


def test_commands_take_a_job_and_list_the_jobs(connection, redis_server, redis, tmp_path, capsys):
    for job in ("north", "south"):
        join(connection, job, keys=Keys(f"spider:shop@{job}"))
    here = Installation(tmp_path, REDIS_URL=redis_server.url)

    here.command("status", "shop")
    here.command("pause", "shop", "--job", "north")

    printed = capsys.readouterr().out
    assert "north, south" in printed and "scrapy nhsa resume shop --job north" in printed
    assert redis.hget("spider:shop@north:state", "paused") == "1"
    assert redis.hget("spider:shop@south:state", "paused") is None
    with pytest.raises(SettingError, match="--job: north, south"):
        Installation(tmp_path, REDIS_URL=redis_server.url, NHSA_JOB="auto").command("stop", "shop")


def test_a_command_means_the_projects_only_spider(redis_server, tmp_path, monkeypatch, capsys):
    (tmp_path / "only_spider.py").write_text(
        "import scrapy\nclass S(scrapy.Spider):\n name = 'shop'"
    )
    monkeypatch.syspath_prepend(tmp_path)
    here = Installation(tmp_path, REDIS_URL=redis_server.url, SPIDER_MODULES="only_spider")

    here.command("status", "--json")

    assert json.loads(capsys.readouterr().out)["prefix"] == "spider:shop"


def test_two_jobs_run_at_once(crawl, tree, redis):
    tree.pages = 5
    page = tree.hold("/0")
    workers = [crawl.start(arguments=[f"city={city}"], NHSA_JOB="auto") for city in "ab"]
    tree.wait_for(2)
    page.set()

    for worker in workers:
        worker.succeed()

    assert crawl.items == dict.fromkeys(tree.paths, 2)
    assert len(redis.keys("spider:tree@*:state")) == 2
