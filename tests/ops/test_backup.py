"""Backups, made and restored on real stores."""

import json
import os
import shutil
import stat
import threading
from contextlib import contextmanager
from zipfile import ZipFile

import pytest
from scrapy import Spider

from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.archive.validity.marks import set_mark
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.proxies.address import Proxy
from scrapy_nhsa.proxies.pool import ProxyPool
from scrapy_nhsa.storage.files import open_files
from scrapy_nhsa.tasks.model import Result, Submission
from scrapy_nhsa.tasks.states import TryResult
from scrapy_nhsa.web.services import Services
from scrapy_nhsa.web.tokens import TokenFile
from tests.support import wait_until
from tests.support.checks import assert_complete
from tests.support.installations import Installation
from tests.support.servers import RedisServer
from tests.support.sites import Project
from tests.support.storage import made_up_document

PROXY = Proxy.parse("user:pass@127.0.0.1:1")


class Site(Installation):
    def add(self, number):
        """Something for every part of a backup."""
        with Services(self.options) as services:
            file = services.files.save(
                "x", b"annex %d" % number, url="http://x.test/a.txt", name="附件"
            )
            services.archive.put(made_up_document(number, attachments=[file]))
            services.archive.put(made_up_document(number, attachments=[file], content="已修订"))
            services.archive.set_note("digest", str(number))
            set_mark(services.archive, f"104_{number}", "repealed", "见局函", user="示例")
            services.files.put(f"pages/00/{number}.html", b"page")
            services.tasks.submit(Submission(url="http://x.test/", metadata={"token": "sealed"}))
            crawl = services.run("s1").keys
            services.connection.client.sadd(crawl["crawled_urls"], f"http://x.test/{number}")
            ProxyPool(services.connection).add([PROXY])
            TokenFile(self.data).add(f"t{number}", "read")

    def contents(self):
        with Services(self.options) as services:
            client, records = services.connection.client, list(services.archive.records())
            services.index.update()
            validities = services.index.validities()
            return {
                "records": records,
                "note": services.archive.notes().get("digest"),
                "marked": {id: validities.of(id) for id in validities.lapsed},
                "files": [services.files.get(r.document.attachments[0]["path"]) for r in records],
                "found": services.index.ids("annex"),
                "tasks": services.tasks.list().tasks,
                "page": services.files.get("pages/00/1.html"),
                "queue": client.lrange("crawl_tasks:normal_priority", 0, -1),
                "crawls": {key: client.smembers(key) for key in client.keys("spider:*")},
                "proxies": list(ProxyPool(services.connection).entries()),
                "token": (self.data / "api_token").read_text(),
            }


@pytest.fixture
def site(tmp_path, redis_server):
    site = Site(tmp_path / "old", REDIS_URL=redis_server.url)
    site.add(1)
    return site


@pytest.fixture
def backup(site, tmp_path):
    site.command("backup", path := tmp_path / "backup.zip")
    return path


@pytest.fixture(params=["sqlite and a folder", "mongodb and s3"])
def new_site(request, tmp_path):
    with RedisServer(tmp_path / "r1") as first, RedisServer(tmp_path / "r2") as second:
        servers = [first, second]

        def make(name):
            settings = {"REDIS_URL": servers.pop().url}
            if "mongodb" in request.param:
                settings["NHSA_STORE_URL"] = request.getfixturevalue("mongo_server").new_url()
                settings["NHSA_FILES_URL"] = request.getfixturevalue("s3_server").new_url()
            return Site(tmp_path / name, **settings)

        yield make


def test_a_backup_restores_on_a_new_machine_and_over_later_data(new_site, tmp_path):
    old, new, path = new_site("old"), new_site("new"), tmp_path / "backup.zip"
    old.add(1)
    before = old.contents()
    assert before["tasks"][0].metadata["token"] == "sealed" and all(before.values())
    old.command("backup", path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    new.command("restore", path)
    new.command("restore", path, "--tokens")
    assert new.contents() == before
    assert TokenFile(new.data).read() == TokenFile(old.data).read() != {}
    assert stat.S_IMODE((new.data / "secret_key").stat().st_mode) == 0o600

    old.add(2)
    later = old.contents()
    with pytest.raises(NhsaError, match=r"Redis keys, documents, tasks here.*--force"):
        old.command("restore", path)
    assert old.contents() == later != before
    old.command("restore", path, "--force")
    assert old.contents() == before
    with Services(old.options) as services:
        client, (task,) = services.connection.client, before["tasks"]
        assert client.keys("task_status:*") == [f"task_status:{task.id}".encode()]
        services.tasks.reconciler.step()
        assert client.lrange("crawl_tasks:normal_priority", 0, -1) == before["queue"]


def test_a_task_that_ended_after_the_backup_runs_again_though_redis_is_skipped(site, backup):
    with Services(site.options) as services:
        task = services.tasks.claims.take("w")
        services.tasks.claims.report(task.id, "w", TryResult(1, Result(title="示例")))
    site.command("restore", backup, "--force", "--skip", "redis")
    with Services(site.options) as services:
        services.tasks.reconciler.step()
        assert services.tasks.claims.take("w").id == task.id


def test_a_replaced_key_is_kept_for_the_tasks_that_stay(backup, redis_server, tmp_path):
    other = Site(tmp_path / "other", REDIS_URL=f"{redis_server.url}/1")
    other.add(1)
    other.command("restore", backup, "--force", "--skip", "tasks")
    (kept,) = other.data.glob("secret_key.*.old")
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600
    other.options.settings.set("NHSA_OLD_SECRET_KEYS", kept.read_text())
    assert other.contents()["tasks"][0].metadata["token"] == "sealed"


def test_damaged_databases_are_replaced(site, backup):
    before = site.contents()
    for name in ("archive", "tasks"):
        (site.data / f"{name}.sqlite3").write_bytes(b"damaged" * 1000)
    site.command("restore", backup, "--force")
    assert site.contents() == before


def test_other_programs_keys_are_neither_saved_nor_touched(site, redis, tmp_path):
    theirs = ["shop:checkpoint", "spider:notes", "spider:staging:nhsa:checkpoint"]
    redis.mset(dict.fromkeys(theirs, "theirs"))
    site.command("backup", path := tmp_path / "backup.zip")
    redis.mset(dict.fromkeys(theirs, "changed"))
    site.command("restore", path, "--force")
    assert redis.mget(theirs) == ["changed"] * 3


class Colon(Spider):
    name = "shop:books"


def test_a_spider_with_a_colon_in_its_name_is_saved(redis_server, redis, tmp_path):
    site = Site(tmp_path, REDIS_URL=redis_server.url, SPIDER_MODULES=__name__)
    keys = [f"spider:shop:{name}:visited_urls" for name in ("books", "books@job", "theirs")]
    for key in keys:
        redis.sadd(key, "http://site.test/")
    site.command("backup", path := tmp_path / "backup.zip")
    redis.flushall()
    site.command("restore", path, "--force")
    assert [*map(redis.exists, keys)] == [1, 1, 0]


def test_crawls_that_the_backup_does_not_hold_are_left_alone(site, backup, redis):
    redis.sadd("spider:theirs:visited_urls", "http://site.test/")
    site.command("restore", backup, "--force")
    assert redis.scard("spider:theirs:visited_urls") == 1


def test_keep_deletes_only_older_backups_and_a_folder_restores_the_newest(site, tmp_path):
    folder = tmp_path / "backups"
    site.command("backup", folder / "mine.zip")
    (left := folder / ".nhsa-backup-killed").mkdir()
    os.utime(left, (0, 0))
    for number in (2, 3, 4):
        site.add(number)
        site.command("backup", folder, "--keep", 2)
    assert [path.name[:4] for path in sorted(folder.iterdir())] == ["mine", "nhsa", "nhsa"]

    newest = site.contents()
    site.add(5)
    site.command("restore", folder, "--force")
    assert site.contents() == newest


def test_a_backup_that_is_empty_or_fails_leaves_the_good_ones(site, redis_server, tmp_path):
    folder = tmp_path / "backups"
    site.command("backup", folder)
    good = [*folder.iterdir()]
    with pytest.raises(NhsaError, match="nothing to back up"):
        Site(tmp_path / "wrong", REDIS_URL=f"{redis_server.url}/1").command(
            "backup", folder, "--keep", 1
        )
    with pytest.raises(NhsaError, match="exists already"):
        site.command("backup", good[0])
    redis_server.stop()
    with pytest.raises(NhsaError, match="Redis"):
        site.command("backup", folder, "--keep", 1)
    assert [*folder.iterdir()] == good


@contextmanager
def members_of(path):
    with ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    yield members
    with ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-200])


def flip_a_byte(path):
    with members_of(path):
        pass  # Written again without compression, so that the text can be found.
    path.write_bytes(path.read_bytes().replace(b"annex 1", b"annex 7"))


def make_newer(path):
    with members_of(path) as members:
        members["manifest.json"] = json.dumps({**json.loads(members["manifest.json"]), "format": 2})


def lead_outside(path):
    with members_of(path) as members:
        members["stored/../outside"] = b""


def from_a_later_redis(path):
    with members_of(path) as members:
        for name in [name for name in members if name.startswith("redis/")]:
            members[name] = members[name][:-10] + b"\xff" + members[name][-9:]


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (cut_short, "is damaged"),
        (flip_a_byte, "fails its checksum"),
        (make_newer, "newer release"),
        (lead_outside, "not a path inside"),
        (from_a_later_redis, "--skip redis"),
    ],
)
def test_an_unusable_backup_changes_nothing(site, backup, harm, cause):
    site.add(2)
    before = site.contents()
    harm(backup)
    with pytest.raises(NhsaError, match=cause):
        site.command("restore", backup, "--force")
    assert site.contents() == before


def test_keys_of_another_prefix_are_refused_and_tasks_come_back_without_them(
    backup, redis_server, tmp_path
):
    staging = Site(tmp_path / "staging", REDIS_URL=redis_server.url, NHSA_TASK_KEY_PREFIX="staging")
    with pytest.raises(NhsaError, match="NHSA_TASK_KEY_PREFIX"):
        staging.command("restore", backup, "--force")
    staging.command("restore", backup, "--skip", "redis")
    with Services(staging.options) as services:
        services.tasks.reconciler.step()
    assert redis_server.client.llen("staging:crawl_tasks:normal_priority") == 1


def test_a_restore_is_refused_while_a_worker_lives(site, backup):
    with Services(site.options) as services:
        QueueClient(services.connection, Keys("spider:s1"), lease_seconds=600).join()
        for skip in ([], ["--skip", "redis"]):
            with pytest.raises(NhsaError, match="workers of spider:s1 are running"):
                site.command("restore", backup, "--force", *skip)


def test_a_restore_is_refused_while_the_service_runs(site, backup, serve, redis_server, redis):
    service = serve(REDIS_URL=redis_server.url)
    wait_until(lambda: redis.exists("task_queue:store"), "the service's announcement")
    with pytest.raises(NhsaError, match="the web service is running"):
        site.command("restore", backup, "--force")
    service.kill()
    assert site.command("restore", backup, "--force") == 0


def test_a_backup_made_in_mid_crawl_resumes_elsewhere_with_its_settings(
    tmp_path, scrapy, small_site
):
    old, new = (Project(tmp_path / name, scrapy) for name in ("old", "new"))
    with (old.path / "settings.py").open("a") as settings:
        print("NHSA_AUDIT_DAYS = 400", file=settings)
    slow, gate = small_site.expected()[0]["path"], threading.Event()
    small_site.before = lambda target: target != slow or gate.wait(300)
    crawl = old.crawl(small_site)
    with RunAdmin.open("nhsa", old.options) as run:
        wait_until(lambda: run.status()["details_crawled"] == 8)
    assert "documents 8" in old.scrapy("nhsa", "backup").succeed().stdout
    crawl.kill()
    gate.set()

    new.scrapy("nhsa", "restore", old.data / "backups", "--settings").succeed()
    new.scrapy("nhsa", "restore", old.data / "backups").succeed()

    assert (new.path / "settings.py").read_text() == (old.path / "settings.py").read_text()
    assert len([*new.path.glob("settings.py.*.old")]) == 1
    small_site.hits()
    new.crawl(small_site).succeed()
    assert [path for path in small_site.hits() if "/art/" in path] == [slow]
    assert_complete(new, small_site)


def test_a_crawl_fetches_again_what_a_restore_took_back(tmp_path, scrapy, small_site):
    project = Project(tmp_path / "project", scrapy)
    with open_store(project.options) as store:
        store.put(made_up_document(999_999), spider="other")
    project.scrapy("nhsa", "backup", "early.zip").succeed()
    project.crawl(small_site).succeed()
    project.scrapy("nhsa", "restore", "early.zip", "--force").succeed()
    project.crawl(small_site).succeed()
    with open_store(project.options) as store:
        assert store.count() == len(small_site.expected()) + 1


def test_a_lost_archive_fails_each_backup_and_is_not_restored(site, tmp_path, capsys):
    site.add(2)
    site.command("backup", folder := tmp_path / "backups")
    site.command("backup", folder)
    good, before = max(folder.iterdir()), site.contents()
    (site.data / "archive.sqlite3").unlink()
    for _ in range(2):
        with pytest.raises(NhsaError, match=f"{good} has 2 documents against 0"):
            site.command("backup", folder, "--keep", 1)
    assert len([*folder.iterdir()]) == 4
    with pytest.raises(NhsaError, match=f"not the fullest: {good} has 2 documents against 0"):
        site.command("restore", folder, "--force")

    with open_store(site.options) as store:  # A new crawl brings documents, not their history.
        for number in range(1, 9):
            store.put(made_up_document(number))
    with pytest.raises(NhsaError, match="the history of another archive"):
        site.command("backup", folder, "--keep", 1)
    site.command("backup", folder, "--keep", 1, "--accept-loss")
    site.command("backup", folder, "--keep", 1)
    assert len([*folder.iterdir()]) == 2 and f"Kept {good} too" in capsys.readouterr().out
    site.command("restore", good, "--force")
    assert site.contents() == before


def lose_the_files(site):
    shutil.rmtree(site.data / "files")


def damage_a_file(site):
    next(site.data.glob("files/*/*")).write_bytes(b"altered")


@pytest.mark.parametrize("harm", [lose_the_files, damage_a_file])
def test_a_backup_without_a_named_file_fails_and_pushes_out_nothing(site, tmp_path, harm):
    site.command("backup", folder := tmp_path / "backups")
    (good,), before = folder.iterdir(), site.contents()
    harm(site)
    for place in (folder, folder, tmp_path / "first"):
        with pytest.raises(NhsaError, match="lacks what the archive names: files/x/附件-"):
            site.command("backup", place, "--keep", 1)
    assert len([*folder.iterdir()]) == 3
    with pytest.raises(NhsaError, match=f"{good} has 1 files against 0"):
        site.command("restore", folder, "--force")

    site.command("restore", good, "--only", "files")
    assert site.contents() == before
    site.command("backup", folder, "--keep", 1)
    assert len([*folder.iterdir()]) == 1


def test_an_accepted_loss_hides_no_later_one(site, tmp_path):
    lose_the_files(site)
    site.command("backup", folder := tmp_path / "backups", "--accept-loss")
    site.add(2)
    site.command("backup", folder, "--keep", 1)
    lose_the_files(site)
    with pytest.raises(NhsaError, match=r"names: files/x/附件-\w+\.txt\. "):
        site.command("backup", folder, "--keep", 1)


@pytest.mark.parametrize("part", ["archive", "files", "tasks", "secrets"])
def test_skipping_a_part_never_pushes_out_its_last_copy(site, tmp_path, part):
    site.command("backup", folder := tmp_path / "backups")
    (good,) = folder.iterdir()
    for _ in range(2):
        site.command("backup", folder, "--keep", 1, "--skip", part)
    assert len([*folder.iterdir()]) == 2 and good.exists()
    site.command("restore", folder, "--force", "--skip", part)


def test_a_missing_bucket_or_the_archive_that_copy_left_is_no_good_backup(
    site, tmp_path, mongo_url, s3_server
):
    shared = {"REDIS_URL": site.options.text("REDIS_URL"), "NHSA_STORE_URL": mongo_url}
    moved = Site(site.data.parent, NHSA_FILES_URL=s3_server.new_url(), **shared)
    moved.command("copy")
    with pytest.raises(NhsaError, match="when it was copied to mongodb://"):
        site.command("backup", tmp_path / "stale")
    moved.command("backup", folder := tmp_path / "backups")

    wrong = Site(site.data.parent, NHSA_FILES_URL=s3_server.new_url("missing"), **shared)
    with pytest.raises(NhsaError, match="lacks what the archive names"):
        wrong.command("backup", folder, "--keep", 1)
    assert len([*folder.iterdir()]) == 2
    with open_files(wrong.options) as files:
        assert not [*files.paths("files")]


def test_a_restore_brings_no_revoked_token_back(site, backup):
    TokenFile(site.data).revoke("t1")
    (site.data / "api_token").write_text("the-new-main-token")
    site.command("restore", backup, "--force")
    assert TokenFile(site.data).read() == {}
    assert site.contents()["token"] == "the-new-main-token"


def test_a_restore_into_an_empty_folder_gives_tokens_only_when_asked(
    site, backup, tmp_path, capsys
):
    new = Site(tmp_path / "new")
    new.command("restore", backup, "--skip", "redis")
    assert "--tokens restores them" in capsys.readouterr().out
    assert TokenFile(new.data).read() == {}
    assert new.contents()["token"] != site.contents()["token"]  # The service has made its own.

    new.command("restore", backup, "--tokens")
    assert TokenFile(new.data).read() == TokenFile(site.data).read() != {}
    assert new.contents()["token"] == site.contents()["token"]


def test_a_restore_that_is_killed_is_noticed_until_it_is_finished(new_site, tmp_path, monkeypatch):
    old, new, path = new_site("old"), new_site("new"), tmp_path / "a backup.zip"
    old.add(1)
    old.command("backup", path)

    def die(*_, **__):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("scrapy_nhsa.backup.databases.copy_documents", die)
        patch.setattr("scrapy_nhsa.backup.databases._copy_sqlite", die)
        new.command("restore", path)
    advice = f"cut off.*scrapy nhsa restore '{path}' --force"
    for command in (["backup"], ["verify"], ["export", tmp_path / "a.csv"], ["search", "示例"]):
        with pytest.raises(NhsaError, match=advice):
            new.command(*command)
    if url := new.options.text("NHSA_STORE_URL", ""):
        with pytest.raises(NhsaError, match=advice):
            Site(tmp_path / "another machine", NHSA_STORE_URL=url).command("changes")
    new.command("restore", path, "--force")
    new.command("restore", path, "--tokens")
    assert new.contents() == old.contents()
