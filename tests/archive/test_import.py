"""`scrapy nhsa import`, on made-up files."""

import json
from base64 import b64encode
from email.message import EmailMessage

import pytest

from scrapy_nhsa.archive.copying import copy_documents
from scrapy_nhsa.archive.store import open_store
from tests.support.installations import Installation
from tests.support.pictures import NOTICE as PICTURE
from tests.support.storage import made_up_document, options_of

TITLE = "关于调整示例药品支付标准的通知"
LINES = ["各市医疗保障局：", "现将虚构药品的支付标准调整如下，请遵照执行。" * 5]
LINES += ["示例省医疗保障局", "2025年2月17日"]
NOTICE = "\n".join(["示医保发〔2025〕7号", TITLE[:8], TITLE[8:], *LINES])
PAGE = (
    "<!-- saved from url=(0025)https://example.test/a.html --><meta charset=gbk>"
    f"<title>{TITLE}</title><h1>{TITLE}</h1><div class=TRS_Editor><p>{'<p>'.join(LINES)}"
    "<img src='./页_files/图.png'></div>"
)


@pytest.fixture
def nhsa(tmp_path, capsys):
    def run(*words):
        Installation(tmp_path).command(*words, "--json")
        return json.loads(capsys.readouterr().out)

    return run


def test_a_file_is_one_document_that_can_be_corrected_and_removed(nhsa, tmp_path):
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text(NOTICE)
    first, again = nhsa("import", tmp_path / "a.txt", tmp_path / "b.txt")
    assert (first["outcome"], again["outcome"], again["id"]) == ("new", "unchanged", first["id"])
    facts = first["title"], first["document_number"], first["publish_date"]
    assert facts == (TITLE, "示医保发〔2025〕7号", "2025-02-17")
    nhsa("import", tmp_path / "a.txt", "--date", "2025年3月1日")
    (hit,) = nhsa("search", "虚构药品", "--site", "import")
    assert (hit["id"], hit["site"], hit["publish_date"]) == (first["id"], "import", "2025-03-01")

    nhsa("import", "--remove", first["id"])
    assert nhsa("search", "虚构药品") == nhsa("changes", "--all") == []
    assert not [x for x in (tmp_path / "data").glob("[ft]*/**/*") if x.is_file()]
    assert nhsa("import", tmp_path / "b.txt")[0]["outcome"] == "new"


def test_a_folder_gives_its_saved_page_and_names_what_is_refused(nhsa, tmp_path):
    (folder := tmp_path / "资料/页_files").mkdir(parents=True)
    (folder / "图.png").write_bytes(b"made up")
    for name, data in {"页.html": PAGE.encode("gbk"), "空.pdf": b"", "~$a.docx": b"x"}.items():
        (folder.parent / name).write_bytes(data)
    empty, page = nhsa("import", folder.parent)
    assert empty["error"] == "it is empty"
    assert (page["title"], page["url"]) == (TITLE, "https://example.test/a.html")
    with open_store(options_of(NHSA_DATA_DIR=tmp_path / "data")) as store:
        assert [x["size"] for x in store.get(page["id"]).document.images] == [7]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (f"data:image/png;base64,{b64encode(PICTURE).decode()}", "needs_ocr"),
        ("cid:picture@made.up", "needs_ocr"),
        ("data:broken", "missing"),
        ("file:///C:/图.png", "missing"),
        ("https://example.test/图.png", "missing"),
    ],
    ids=["in the page", "in the archive", "broken", "on a disk", "on the web"],
)
def test_a_saved_pages_picture_is_kept_or_named_as_missing(nhsa, tmp_path, source, cause):
    saved = EmailMessage()
    saved.add_related(PAGE.replace("./页_files/图.png", source), subtype="html")
    saved.add_related(PICTURE, "image", "png", cid="<picture@made.up>")
    (tmp_path / "页.mht").write_bytes(saved.as_bytes())
    nhsa("import", tmp_path / "页.mht")

    assert [each["cause"] for each in nhsa("search", "--unread")] == [cause]


def test_a_removal_leaves_no_text_here_or_in_a_copy(document_store, tmp_path):
    store = document_store
    gone, kept = made_up_document(1), made_up_document(2)
    store.put(gone), store.put(kept)
    with open_store(options_of(NHSA_DATA_DIR=tmp_path / "copy")) as copy:
        copy_documents(store, copy, until=2)
        assert store.remove(gone.id) and not store.remove(gone.id)
        copy_documents(store, copy, until=3)
        for each in (store, copy):
            assert [x.id for x in each.documents()] == [x.id for x in each.changes()] == [kept.id]
            assert [x.document.title for x in each.records()] == ["", kept.title, ""]
            assert each.get(gone.id) is None and each.history(gone.id) == []
