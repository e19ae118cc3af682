"""One suite for the file store, on a folder and on S3."""

import errno
import hashlib
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.demo.server import serve
from scrapy_nhsa.demo.site import Reply
from scrapy_nhsa.storage.errors import StorageError, StorageOutage
from scrapy_nhsa.storage.filenames import safe_name, suffix_of
from scrapy_nhsa.storage.files import FolderFiles, MissingFileError, checked, open_files
from tests.support.servers import free_port
from tests.support.storage import options_of

DOWNLOAD = "http://127.0.0.1/module/download/downfile.jsp?classid=0&filename="


@pytest.mark.oldest
def test_a_file_is_written_replaced_listed_and_deleted(file_store):
    file_store.ping()
    path = "pages/甲 乙+%20#?.html"
    for data in (b"", os.urandom(300_000)):
        file_store.put(path, data)
        assert file_store.get(path) == data
    file_store.put("pages-2/other", b"x")
    assert list(file_store.paths("pages")) == [path]
    file_store.delete(path)
    file_store.delete(path)
    assert list(file_store.paths("pages")) == list(file_store.paths("never")) == []
    with pytest.raises(MissingFileError):
        file_store.get(path)


def test_files_with_one_label_get_distinct_names_with_their_own_extension(file_store):
    saved = [
        file_store.save("104_1", data, url=DOWNLOAD + name, name="附件1")
        for data, name in ((b"a", "1.pdf"), (b"b", "2.pdf"), (b"c", "3.WPS"))
    ]
    assert [file_store.get(file["path"]) for file in saved] == [b"a", b"b", b"c"]
    assert saved[2] == {
        "url": DOWNLOAD + "3.WPS",
        "name": "附件1",
        "path": "files/104_1/附件1-2e7d2c03a950.wps",
        "sha256": hashlib.sha256(b"c").hexdigest(),
        "size": 1,
    }


def test_the_checksum_tells_sound_from_damaged_and_saving_again_mends(file_store):
    file = file_store.save("104_1", b"annex", url="http://127.0.0.1/a.pdf", name="a.pdf")
    assert file_store.condition(file) == "sound"
    file_store.put(file["path"], b"annez")
    assert file_store.condition(file) == "damaged"
    assert file_store.save("104_1", b"annex", url=file["url"], name="a.pdf") == file
    assert file_store.condition(file) == "sound"
    file_store.delete(file["path"])
    assert file_store.condition(file) == "missing"


@pytest.mark.parametrize("name", ["../../../x", "/x", "..\\..\\x", "..", "", "CON", "长" * 500])
def test_a_name_from_the_site_stays_in_its_folder(file_store, name):
    file = file_store.save(name, b"x", url=f"{DOWNLOAD}{name}.pdf", name=name)
    assert re.fullmatch(r"files/[^/]+/[^/]+\.pdf", file["path"])
    assert list(file_store.paths("files")) == [file["path"]]


@pytest.mark.parametrize("path", ["../x", "a/../../x", "/x", "a\\b", "C:x", "", "a/\0"])
def test_a_path_that_leads_outside_is_refused(file_store, path):
    for call in (file_store.get, file_store.delete, lambda path: file_store.put(path, b"x")):
        with pytest.raises(NhsaError, match="not a path inside"):
            call(path)


@given(st.text() | st.text("./\\: \0\u202econ"))
def test_any_text_makes_one_valid_name(text):
    name = safe_name(text)
    assert checked(name) == name and "/" not in name
    assert 0 < len(name.encode()) < 200 and name == name.strip(". ") and name.isprintable()


@pytest.mark.parametrize(
    ("url", "name", "content_type", "suffix"),
    [
        ("http://h/a/b.XLSX?v=1.txt", "表.doc", "", ".xlsx"),
        (DOWNLOAD + "ab12.pdf", "附件1", "application/octet-stream", ".pdf"),
        ("http://h/down.do?id=7&from=www.example.com", "名单.docx ", "", ".docx"),
        ("http://h/down.php?id=7", "附件1.2", "application/pdf; charset=utf-8", ".pdf"),
        ("http://h/down.php?id=7", "附件", "application/octet-stream", ""),
    ],
)
def test_the_extension_is_found_wherever_the_site_put_it(url, name, content_type, suffix):
    assert suffix_of(url, name, content_type) == suffix


def test_a_full_disk_says_so_and_keeps_the_earlier_file(tmp_path, monkeypatch):
    files = FolderFiles(tmp_path)
    files.put("files/a", b"good")

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(StorageError, match="the disk is full"):
        files.put("files/a", b"newer")
    assert [path.read_bytes() for path in (tmp_path / "files").iterdir()] == [b"good"]


def test_a_bucket_is_made_by_the_first_write(s3_server):
    with open_files(options_of(NHSA_FILES_URL=s3_server.new_url("another"))) as files:
        files.ping()
        assert list(files.paths("files")) == []
        files.put("files/a", b"x")
        assert files.get("files/a") == b"x"


@pytest.mark.oldest
def test_credentials_and_endpoint_may_come_from_scrapys_settings(s3_server):
    options = options_of(
        NHSA_FILES_URL="s3://archive",
        AWS_ACCESS_KEY_ID=s3_server.KEY,
        AWS_SECRET_ACCESS_KEY=s3_server.SECRET,
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{s3_server.port}",
    )
    with open_files(options) as files:
        files.put("top/a", b"x")
        assert (files.address, list(files.paths("top"))) == ("s3://archive", ["top/a"])


def test_a_wrong_secret_or_a_server_that_is_away_is_named(s3_server, s3_url):
    wrong = open_files(options_of(NHSA_FILES_URL=s3_url.replace(s3_server.SECRET, "hunter2")))
    with wrong, pytest.raises(StorageError, match="refused the credentials") as caught:
        wrong.ping()
    assert "hunter2" not in str(caught.value)
    url = s3_url.replace(f":{s3_server.port}", f":{free_port()}")
    away = open_files(options_of(NHSA_FILES_URL=url))
    with away, pytest.raises(StorageOutage, match="cannot reach s3://archive/"):
        away.get("files/a")


@pytest.mark.parametrize(
    "url",
    [
        "s3://bucket?endpoint=http://127.0.0.1:1",
        "http://key:hunter2@127.0.0.1:1/bucket",
        "s3://key:hunter2@127.0.0.1:1/bucket",
        "s3://key:hunter2/x@bucket?endpoint=http://127.0.0.1:1",
        "s3://key:hunter2@bucket?endpoint=127.0.0.1:1",
        "s3://key:hunter2@bucket?endpont=http://127.0.0.1:1",
    ],
)
def test_a_bad_url_names_the_setting_and_not_the_secret(url):
    pytest.importorskip("botocore")
    with pytest.raises(SettingError, match="NHSA_FILES_URL") as caught:
        open_files(options_of(NHSA_FILES_URL=url))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("endpoint", "start"),
    [
        ("https://oss-cn-beijing.aliyuncs.com", "https://b-1.oss-cn-beijing.aliyuncs.com/a?"),
        ("https://cos.ap-beijing.myqcloud.com", "https://b-1.cos.ap-beijing.myqcloud.com/a?"),
        ("http://localhost:9000", "http://localhost:9000/b-1/a?"),
    ],
)
def test_the_bucket_stands_where_the_server_wants_it(endpoint, start):
    pytest.importorskip("botocore")
    with open_files(options_of(NHSA_FILES_URL=f"s3://k:s@b-1?endpoint={endpoint}")) as files:
        where = {"Bucket": "b-1", "Key": "a"}  # Signing a URL sends nothing.
        assert files._client.generate_presigned_url("get_object", where).startswith(start)
    if "localhost" not in endpoint:
        with pytest.raises(SettingError, match="must not hold the bucket"):
            open_files(options_of(NHSA_FILES_URL=f"s3://k:s@b-1?endpoint={start[:-3]}"))


@pytest.mark.parametrize(
    ("status", "code", "kind", "words"),
    [
        (403, "PathStyleDomainForbidden", StorageError, "addressing=virtual"),
        (403, "RequestTimeTooSkewed", StorageError, "refused: RequestTimeTooSkewed"),
        (403, "AccessDenied", StorageError, "needs .* ListBucket"),
        (429, "TooManyRequests", StorageOutage, "failed"),
        (400, "RequestTimeout", StorageOutage, "failed"),
    ],
)
def test_a_refusal_is_told_in_the_servers_words(status, code, kind, words):
    pytest.importorskip("botocore")
    body = f"<Error><Code>{code}</Code><Message>Its own words.</Message></Error>".encode()
    with (
        serve(lambda target, fields: Reply(status, body)) as url,
        open_files(options_of(NHSA_FILES_URL=f"s3://k:s@bucket?endpoint={url}")) as files,
        pytest.raises(StorageError, match=words) as caught,
    ):
        files.get("files/a")
    assert type(caught.value) is kind and "Its own words." in str(caught.value)
    assert "credentials" not in str(caught.value)


def listing(keys, *, truncated):
    entries = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys)
    more = f"<IsTruncated>{str(truncated).lower()}</IsTruncated>"
    return Reply(
        200, f"<ListBucketResult><Name>b</Name>{more}{entries}</ListBucketResult>".encode()
    )


def test_a_listing_is_whole_without_tokens_or_is_an_error():
    pytest.importorskip("botocore")
    keys = [f"files/{number:04}" for number in range(2500)]

    def respond(target, fields):
        if fields["prefix"] == "stuck/":
            return listing(["stuck/a"], truncated=True)
        rest = [key for key in keys if key > fields.get("marker", "")]
        return listing(rest[:1000], truncated=len(rest) > 1000)

    with (
        serve(respond) as url,
        open_files(options_of(NHSA_FILES_URL=f"s3://k:s@bucket?endpoint={url}")) as files,
    ):
        assert list(files.paths("files")) == keys
        with pytest.raises(StorageError, match="lists only a part"):
            list(files.paths("stuck"))


def test_a_write_carries_the_checksum_that_object_lock_demands(s3_url):
    sent = []
    with open_files(options_of(NHSA_FILES_URL=s3_url)) as files:
        files._client.meta.events.register(
            "before-send.s3.PutObject", lambda request, **_: sent.append(request.headers)
        )
        files.put("files/a", b"")
    assert sent[-1]["Content-MD5"] == b"1B2M2Y8AsgTpgAmY7PhCfg=="


def test_a_web_server_that_answers_everything_is_no_file_store():
    pytest.importorskip("botocore")
    with (
        serve(lambda target, fields: Reply(200, b"<html><body>Welcome</body></html>")) as url,
        open_files(options_of(NHSA_FILES_URL=f"s3://k:s@bucket?endpoint={url}")) as files,
        pytest.raises(StorageError, match="does not answer as S3 does"),
    ):
        files.ping()
