"""Real MongoDB and S3 servers on loopback, and the archive's stores on each back end."""

import hashlib
import json
import subprocess
import uuid
from pathlib import Path

import pytest
from scrapy.settings import Settings

from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.storage.errors import StorageError
from scrapy_nhsa.storage.files import open_files
from tests.support import wait_until
from tests.support.servers import free_port, program


def options_of(**settings):
    return Options(Settings({name: str(value) for name, value in settings.items()}, "cmdline"))


def made_up_document(number=1, column_id=104, **fields):
    content = fields.get("content", f"示例正文第{number}号。报销比例为70%。")
    defaults = {
        "id": f"{column_id}_{number}",
        "url": f"http://127.0.0.1/art/2026/1/5/art_{column_id}_{number}.html",
        "category": {104: "政策法规", 105: "政策解读", 109: "通知公告", 110: "建议提案"}[column_id],
        "column_id": column_id,
        "title": f"【示例】第{number}号通知",
        "publish_date": "2026-01-05",
        "crawled_at": "2026-01-20T21:05:00+08:00",
        "content": content,
        "markdown": content,
    }
    return Document(**defaults | fields)


def made_up_file(name="附件1", data=b"annex"):
    """An entry of `attachments`; with no data, one that could not be had. Nothing is saved."""
    file = {"url": f"http://127.0.0.1/{name}.txt", "name": name}
    if data is None:
        return file | {"path": "", "sha256": "", "size": 0, "error": "HTTP 404"}
    sha256 = hashlib.sha256(data).hexdigest()
    return file | {"path": f"files/{name}-{sha256[:12]}.txt", "sha256": sha256, "size": len(data)}


class Server:
    """Can be killed and started again on the same port and files."""

    def __init__(self, folder):
        self.folder, self.port = Path(folder), free_port()
        self.folder.mkdir(parents=True, exist_ok=True)

    def start(self):
        log = self.folder / "log"
        with log.open("a") as out:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=out, stderr=out)

        def ready():
            assert self.process.poll() is None, log.read_text()[-3000:]
            return self.answers()

        try:
            wait_until(ready, self.command[0], timeout=180, every=0.5)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class MongoServer(Server):
    def __init__(self, folder, *arguments):
        pytest.importorskip("pymongo")
        super().__init__(folder)
        self.url = f"mongodb://127.0.0.1:{self.port}"
        self.command = [
            program("mongod"),
            *("--dbpath=.", "--bind_ip=127.0.0.1", f"--port={self.port}", "--nounixsocket"),
            *("--wiredTigerCacheSizeGB=0.256", "--quiet"),
            *("--setParameter", "diagnosticDataCollectionEnabled=false"),
            *arguments,
        ]
        self.start()

    def answers(self):
        from pymongo import MongoClient, errors

        with MongoClient(self.url, serverSelectionTimeoutMS=200, directConnection=True) as client:
            try:
                return client.admin.command("ping")
            except errors.ConnectionFailure:
                return False

    def new_url(self):
        """Of an empty database."""
        return f"{self.url}/test_{uuid.uuid4().hex}"


class S3Server(Server):
    """SeaweedFS, with one user."""

    KEY, SECRET = "made-up-key", "made-up-secret"

    def __init__(self, folder):
        pytest.importorskip("botocore")
        super().__init__(folder)
        user = {"accessKey": self.KEY, "secretKey": self.SECRET}
        identity = {"name": "tests", "credentials": [user], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.grpc = {part: free_port() for part in ("master", "volume", "filer", "s3")}
        self.command = [
            program("weed"),
            *("server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64"),
            *("-volume.max=100", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock"),
            *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"),
            f"-s3.port={self.port}",
            *(f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")),
            *(f"-{part}.port.grpc={port}" for part, port in self.grpc.items()),
        ]
        self.start()

    def kill(self):
        super().kill()
        for part, port in self.grpc.items():
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)

    def answers(self):
        try:
            with open_files(options_of(NHSA_FILES_URL=self.new_url())) as files:
                files.put("ready", b"ready")
        except StorageError:
            return False
        return True

    def new_url(self, bucket="archive"):
        """Of an empty prefix."""
        login, endpoint = f"{self.KEY}:{self.SECRET}", f"http://127.0.0.1:{self.port}"
        return f"s3://{login}@{bucket}/{uuid.uuid4().hex}?endpoint={endpoint}"


@pytest.fixture(scope="session")
def mongo_server(tmp_path_factory):
    """Shared by all tests. To restart one, start a `MongoServer` of your own."""
    with MongoServer(tmp_path_factory.mktemp("mongod")) as server:
        yield server


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server


@pytest.fixture
def mongo_url(mongo_server):
    return mongo_server.new_url()


@pytest.fixture
def s3_url(s3_server):
    return s3_server.new_url()


@pytest.fixture(params=["sqlite", "mongodb"])
def store_url(request):
    """`NHSA_STORE_URL` for each back end."""
    return "" if request.param == "sqlite" else request.getfixturevalue("mongo_url")


@pytest.fixture(params=["folder", "s3"])
def files_url(request):
    """`NHSA_FILES_URL` for each back end."""
    return "" if request.param == "folder" else request.getfixturevalue("s3_url")


@pytest.fixture
def document_store(store_url, tmp_path):
    with open_store(options_of(NHSA_DATA_DIR=tmp_path / "data", NHSA_STORE_URL=store_url)) as store:
        yield store


@pytest.fixture
def file_store(files_url, tmp_path):
    with open_files(options_of(NHSA_DATA_DIR=tmp_path / "data", NHSA_FILES_URL=files_url)) as files:
        yield files
