"""The Compose file: checked by Compose, and its commands run as plain processes on loopback."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from pymongo import MongoClient
from pymongo.errors import OperationFailure
from redis import AuthenticationError, Redis

from scrapy_nhsa.commands.site.init import write_project
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.storage.files import open_files
from scrapy_nhsa.web.server import serve
from tests.support import ROOT, wait_until
from tests.support.servers import free_port, program
from tests.support.storage import options_of
from tests.support.tasks import TASKS


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=lambda *_: [".env"])


def run(*command, cwd, env=None):
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=180)


def config(folder):
    return run(program("docker-compose"), "--profile=jobs", "config", "--format=json", cwd=folder)


def test_there_is_no_default_password_and_only_the_api_is_published(folder):
    assert run("sh", "make-env.sh", cwd=folder).returncode == 0
    lines = (folder / ".env").read_text().splitlines()
    assert len({line.partition("=")[2] for line in lines}) == 5
    assert run("sh", "make-env.sh", cwd=folder).returncode == 1
    assert (folder / ".env").read_text().splitlines() == lines

    services = json.loads(config(folder).stdout)["services"]
    ports = [(name, p["host_ip"]) for name, s in services.items() for p in s.get("ports", [])]
    assert ports == [("api", "127.0.0.1")]
    assert all("healthcheck" in s for s in services.values() if "profiles" not in s)

    for missing in lines:
        (folder / ".env").write_text("\n".join(line for line in lines if line != missing))
        refusal = config(folder)
        assert refusal.returncode != 0 and missing.partition("=")[0] in refusal.stderr


def test_every_job_runs_the_image_that_up_builds(folder):
    run("sh", "make-env.sh", cwd=folder)
    services = json.loads(config(folder).stdout)["services"]
    images = {s["image"] for s in services.values() if s["command"][0] == "scrapy"}
    assert images == {"scrapy-nhsa-app"}
    assert [name for name, service in services.items() if "build" in service] == ["api"]


def test_the_service_does_not_send_tokens_over_a_network_in_the_clear(tmp_path):
    with pytest.raises(SettingError, match=r"unencrypted\. Give --cert"):
        serve(options_of(NHSA_DATA_DIR=tmp_path, NHSA_API_HOST="0.0.0.0", NHSA_API_PORT=99999))


def test_the_image_lets_the_service_listen_for_other_containers(tmp_path):
    lines = re.findall(r"(?m)^ENV (.*)", (ROOT / "deploy/Dockerfile").read_text())
    image = dict(pair.split("=") for line in lines for pair in line.split())
    given = {"NHSA_DATA_DIR": tmp_path, "NHSA_API_HOST": "0.0.0.0", "NHSA_API_PORT": 99999}
    with pytest.raises(NhsaError, match="99999"):  # It gets as far as the port, and opens none.
        serve(options_of(**image | given))


def test_the_image_copies_only_what_exists_and_is_let_into_the_context():
    allowed = (ROOT / "deploy/Dockerfile.dockerignore").read_text().splitlines()
    lines = (ROOT / "deploy/Dockerfile").read_text().splitlines()
    sources = [name for line in lines if line.startswith("COPY") for name in line.split()[1:-1]]
    assert "scrapy_nhsa" in sources
    assert all((ROOT / name).exists() and f"!{name}" in allowed for name in sources)


class Stack(ExitStack):
    """Stands in for the engine: a name becomes a loopback port, and a volume a folder."""

    def __init__(self, services, folder):
        super().__init__()
        self.services, self.folder = services, folder
        self.ports = {name: free_port() for name in ("redis", "mongo", "s3", "api")}
        self.places = {
            "redis:6379": f"127.0.0.1:{self.ports['redis']}",
            "mongo:27017": f"127.0.0.1:{self.ports['mongo']}",
            "s3:9000": f"127.0.0.1:{self.ports['s3']}",
            "bind=0.0.0.0": "bind=127.0.0.1",
            "s3.port=9000": f"s3.port={self.ports['s3']}",
            "-dir=/data": "-dir=data",
        }
        self.words = {"0.0.0.0": "127.0.0.1", "/data": "data", "/backups": f"{folder}/backups"}
        self.words |= {"8081": str(self.ports["api"]), "http://127.0.0.1:8081": self.api}

    @property
    def api(self):
        return f"http://127.0.0.1:{self.ports['api']}"

    def local(self, text):
        for name, place in self.places.items():
            text = text.replace(name, place)
        return self.words.get(text, text)

    def _prepare(self, name, words):
        home = self.folder / name
        (home / "data").mkdir(parents=True, exist_ok=True)
        if self.services[name]["image"] == self.services["api"]["image"]:
            write_project(home)
        given = {
            key: self.local(value) for key, value in self.services[name]["environment"].items()
        }
        if words[0] == "server":  # As its image's entry point, for a server that may predate Lance.
            known = run(program("weed"), "server", "-h", cwd=home).stderr
            words = [
                "weed",
                *(word for word in words if "lance" not in word or "port.lance" in known),
            ]
        first = [sys.executable, "-m", "scrapy"] if words[0] == "scrapy" else [program(words[0])]
        where = {"cwd": home, "env": {**os.environ, "HOME": str(home), **given}}
        return [*first, *map(self.local, words[1:])], where

    def start(self, name, *more):
        command, where = self._prepare(name, self.services[name]["command"])
        log = self.enter_context((where["cwd"] / "log").open("a"))
        process = subprocess.Popen([*command, *more], **where, stdout=log, stderr=log)
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def run(self, name, *words):
        """As `docker compose run NAME WORDS`."""
        command, where = self._prepare(name, words)
        return run(*command, **where)

    def log(self, name):
        return (self.folder / name / "log").read_text()

    def healthy(self, name):
        command, where = self._prepare(name, self.services[name]["healthcheck"]["test"][1:])
        return run(*command, **where).returncode == 0


def start_s3(stack):
    """Start the chosen S3 server, and check that it stores a file only with the password."""
    assert not stack.healthy("s3")
    if "minio" in stack.services["s3"]["image"]:
        stack.start("s3", f"--address=127.0.0.1:{stack.ports['s3']}", "--quiet")
    else:
        grpc = {part: free_port() for part in ("master", "volume", "filer", "s3")}
        for part, port in grpc.items():
            stack.callback(Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink, missing_ok=True)
        stack.start(
            "s3",
            *(f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")),
            *(f"-{part}.port.grpc={port}" for part, port in grpc.items()),
            *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
            "-volume.minFreeSpace=0",
        )
    wait_until(lambda: stack.healthy("s3"), "the S3 server", every=0.5)
    url = stack.local(stack.services["api"]["environment"]["NHSA_FILES_URL"])
    with open_files(options_of(NHSA_FILES_URL=url)) as files:
        files.put("made-up", b"made up")
        assert files.get("made-up") == b"made up"
    assert httpx.get(f"http://127.0.0.1:{stack.ports['s3']}/nhsa/made-up").status_code == 403


def test_an_env_file_of_the_first_release_keeps_its_minio_and_mongodb(folder, tmp_path):
    names = ("REDIS_PASSWORD", "MONGO_PASSWORD", "MINIO_PASSWORD", "NHSA_API_TOKEN")
    lines = [f"{name}=madeup{name.lower()}" for name in (*names, "NHSA_SECRET_KEY")]
    (folder / ".env").write_text("\n".join(lines))
    assert "run make-env.sh" in config(folder).stderr  # It never starts on empty volumes.
    assert [run("sh", "make-env.sh", cwd=folder).returncode for _ in range(2)] == [0, 1]

    services = json.loads(config(folder).stdout)["services"]
    assert services["mongo"]["image"] == "mongo:8.0"
    assert [volume["source"] for volume in services["s3"]["volumes"]] == ["minio"]
    assert services["s3"]["environment"]["MINIO_ROOT_PASSWORD"] == "madeupminio_password"
    with Stack(services, tmp_path) as stack:
        start_s3(stack)


def test_each_timer_runs_a_job_that_the_compose_file_has(folder):
    run("sh", "make-env.sh", cwd=folder)
    services = json.loads(config(folder).stdout)["services"]
    for job in ("backup", "daily"):
        assert f"compose run --rm {job}\n" in (folder / f"nhsa-{job}.service").read_text()
        assert services["api"]["volumes"][0] in services[job]["volumes"]


def start_stores(stack):
    redis, mongo = stack.ports["redis"], stack.ports["mongo"]
    assert not stack.healthy("redis")
    stack.start("redis", "--bind", "127.0.0.1", "--port", str(redis))
    stack.start(
        "mongo", "--dbpath=data", "--bind_ip=127.0.0.1", f"--port={mongo}", "--nounixsocket"
    )
    start_s3(stack)

    # What the MongoDB image does at its first start. Its check needs mongosh, and is not run here.
    first = stack.services["mongo"]["environment"]
    user, password = (first[f"MONGO_INITDB_ROOT_{part}"] for part in ("USERNAME", "PASSWORD"))
    with MongoClient("127.0.0.1", mongo, serverSelectionTimeoutMS=180_000) as client:
        client.admin.command("createUser", user, pwd=password, roles=["root"])
        with pytest.raises(OperationFailure, match="requires authentication"):
            client.nhsa.crawl_tasks.find_one()
    wait_until(lambda: stack.healthy("redis"), "Redis")
    with Redis("127.0.0.1", redis, retry=None) as client, pytest.raises(AuthenticationError):
        client.ping()
    assert (stack.folder / "redis/appendonlydir").is_dir()


def test_the_same_commands_run_a_task_a_crawl_a_backup_and_a_restore(
    folder, tmp_path, pages, small_site
):
    run("sh", "make-env.sh", cwd=folder)
    with (folder / ".env").open("a") as env:
        print(f"NHSA_BASE_URL={small_site.url}", "NHSA_RATE_LIMIT=0", sep="\n", file=env)
        print("NHSA_TASK_ALLOW_HOSTS=127.0.0.1", file=env)
    services = json.loads(config(folder).stdout)["services"]
    token = {"Authorization": f"Bearer {services['api']['environment']['NHSA_API_TOKEN']}"}

    with Stack(services, tmp_path) as stack:
        start_stores(stack)
        assert not stack.healthy("api") and not stack.healthy("worker")
        server = stack.start("api")
        worker = stack.start("worker")
        wait_until(lambda: "startup complete" in stack.log("api"), "the API")
        assert stack.healthy("api")

        api = stack.enter_context(httpx.Client(base_url=stack.api, headers=token, timeout=90))
        task = api.post(TASKS, json={"url": pages.add()}).headers["Location"]
        wait_until(lambda: api.get(task).json()["status"] == "completed", "the task", every=0.2)
        assert "示例正文" in api.get(f"{task}/page").text
        assert stack.healthy("worker")
        worker.terminate()
        assert worker.wait(120) == 0

        for job in ("crawl", "daily", "backup"):
            assert stack.start(job).wait(180) == 0, stack.log(job)
        assert "The index holds 9" in stack.log("daily")
        assert "documents 9, tasks 1" in stack.log("backup")

        later = api.post(TASKS, json={"url": pages.add()}).headers["Location"]
        server.terminate()
        assert server.wait(120) == 0
        restored = stack.run("backup", "scrapy", "nhsa", "restore", "/backups", "--force")
        assert restored.returncode == 0, restored.stderr
        stack.start("api")
        wait_until(lambda: stack.log("api").count("startup complete") == 2, "the API")
        assert (api.get(f"{task}/page").status_code, api.get(later).status_code) == (200, 404)

        passwords = [
            value for name, value in services["api"]["environment"].items() if "PASS" in name
        ]
        logs = "".join(map(stack.log, ("api", "worker", "crawl", "daily", "backup")))
        assert len(passwords) == 3 and not any(password in logs for password in passwords)
        entries = map(json.loads, stack.log("worker").splitlines())
        assert any(e["status"] == "completed" and e["task_id"] and e["duration"] for e in entries)
