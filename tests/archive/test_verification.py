from scrapy_nhsa.archive.verification import Crawl, links_to_crawl, verify
from tests.support.storage import made_up_document, made_up_file


def test_only_what_the_site_still_has_is_queued_for_repair(document_store, file_store):
    def put(number, *contents):
        files = [file_store.save(str(number), data, url="/a.pdf", name="a") for data in contents]
        document_store.put(made_up_document(number, index="2026-02-00001", attachments=files))
        return files

    lost = put(1, b"old", b"in both versions") + put(2, b"withdrawn")
    put(1, b"new", b"in both versions")
    document_store.withdraw("104_2")
    document_store.put(made_up_document(3, attachments=[made_up_file(data=None)]))
    document_store.put(made_up_document(4, attachments=[made_up_file()]), spider="other")
    for file in lost:
        file_store.delete(file["path"])

    on_a_mirror = made_up_document(1).url.replace("http://127.0.0.1", "https://mirror.example")
    report = verify(Crawl({on_a_mirror}, set()), document_store, file_store, spider="nhsa")
    assert (report.documents, report.files, report.unknown_to_redis) == (3, 4, 1)
    assert {each.detail: each.repairable for each in report.problems} == {
        file["path"]: repairable
        for file, repairable in zip(lost, (False, True, False), strict=True)
    }
    assert sorted(
        (link["url"], link["index"]) for link in links_to_crawl(report, document_store)
    ) == [
        (made_up_document(1).url, "2026-02-00001"),
        (made_up_document(3).url, ""),
    ]
