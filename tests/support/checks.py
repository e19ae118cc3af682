"""What must hold after a crawl of the demo site or the replay site."""

import hashlib
import json
import re
from datetime import date, timedelta

FIELDS = ("title", "category", "column_id", "index", "document_number", "publish_date")


def key(name):
    return f"spider:nhsa:{name}"


def errors(redis):
    return [json.loads(entry) for entry in redis.lrange(key("errors"), 0, -1)]


def entry_in(record):
    """The fields of a lease, in either of its forms."""
    head, is_short, _ = record.partition("\n")
    if not is_short:
        return json.loads(record)
    worker, _, id, _, member = head.split(" ", 4)
    return {"worker": worker, "id": int(id), "member": member}


def articles(hits):
    """The hits on articles' pages."""
    return {path: count for path, count in hits.items() if path.startswith("/art/")}


def paths(site):
    return {each["id"]: each["path"] for each in site.expected()}


def last_changes(project):
    with project.store() as store:
        return {record.id: record.change for record in store.changes(run=store.last_run().id)}


def pass_days(project, days):
    """Move back every date in the notes that the spider keeps of its lists."""

    def earlier(found):
        return str(date.fromisoformat(found[0]) - timedelta(days))

    with project.store() as store:
        for name, text in store.notes().items():
            if name.startswith(("not-found:", "list:", "checked:")):
                store.set_note(name, re.sub(r"\d{4}-\d\d-\d\d", earlier, text))


def assert_matches(documents, site, read_file):
    """`documents`, by id, are the site's, and `read_file(path)` gives each of their files."""
    expected = {each["id"]: each for each in site.expected()}
    assert documents.keys() == expected.keys()
    for id, wanted in expected.items():
        document = documents[id]
        assert {name: document[name] for name in FIELDS} == {name: wanted[name] for name in FIELDS}
        assert document["url"] == site.url + wanted["path"]
        assert wanted["phrase"] in document["content"]
        assert [x["url"].rpartition("=")[2] for x in document["attachments"]] == wanted["files"]
        in_file = any(name.endswith(".txt") for name in wanted["files"])
        assert document["text_source"] == ("attachment" if in_file else "page")
        assert bool(document["images"]) == in_file
        for file in document["attachments"] + document["images"]:
            data = read_file(file["path"])
            assert (hashlib.sha256(data).hexdigest(), len(data)) == (file["sha256"], file["size"])
            assert "/s_" not in file["url"]


def assert_complete(project, site):
    """The project's own archive holds the whole site."""
    assert_matches(project.documents(), site, lambda path: (project.data / path).read_bytes())


def failure(crawl):
    """The one line that a failed crawl ends with."""
    assert crawl.wait() == 1, crawl.log
    assert "Traceback" not in crawl.log, crawl.log
    [line] = [line for line in crawl.log.splitlines() if line.startswith("Error: ")]
    assert crawl.log.endswith(f"{line}\n")
    return line
