"""Feed files keep every item whose page was acknowledged."""

import csv
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.engine.items.line_exporters import written_by_record
from scrapy_nhsa.engine.items.line_file import LineFile
from tests.support import wait_until


def export(path, items, exporter=CsvItemExporter, is_old=False, **options):
    with LineFile(path, is_old=is_old) as file:
        writer = written_by_record(exporter)(file, **options)
        for item in items:
            writer.export_item(item)
        writer.finish_exporting()


def read(path, encoding="utf-8-sig", **options):
    with path.open(encoding=encoding, newline="") as file:
        if path.suffix == ".csv":
            return list(csv.DictReader(file, **options))
        return json.load(file) if path.suffix == ".json" else list(map(json.loads, file))


texts = st.text('a医",\r\n', max_size=4)


@given(st.lists(st.fixed_dictionaries({"a": texts, "b": texts}), min_size=1, max_size=3), st.data())
def test_a_file_cut_anywhere_is_mended(tmp_path_factory, items, data):
    name = data.draw(st.sampled_from(["items.csv", "items.jsonl"]))
    path = tmp_path_factory.mktemp("feed") / name
    exporter = CsvItemExporter if name.endswith("csv") else JsonLinesItemExporter
    export(path, items[:-1], exporter, encoding="utf-8-sig")
    acknowledged = path.stat().st_size
    export(path, items[-1:], exporter, encoding="utf-8-sig")
    os.truncate(path, data.draw(st.integers(acknowledged, path.stat().st_size - 1)))

    export(path, items[-1:], exporter, encoding="utf-8-sig")

    assert read(path) in (items, items + items[-1:])


def test_a_second_writer_follows_the_header(tmp_path):
    path, options = tmp_path / "items.csv", {"delimiter": ";", "encoding": "gb18030"}
    export(path, [{"名称": "甲", "price": 1}], **options)

    export(path, [{"price": 2, "名称": "乙"}, {"price": 3}], **options)

    assert path.read_text("gb18030") == "名称;price\n甲;1\n乙;2\n;3\n"


@pytest.mark.parametrize("options", [{"is_old": True}, {"fields_to_export": ["b"]}])
def test_a_file_with_other_columns_is_refused(tmp_path, options):
    export(path := tmp_path / "items.csv", [{"a": 1}])

    with pytest.raises(NhsaError, match="has the columns"):
        export(path, [{"b": 2}], **options)

    assert read(path) == [{"a": "1"}]


def feeds(folder, *names):
    return json.dumps(
        {str(folder / name): {"format": name.split(".")[1], "overwrite": True} for name in names}
    )


def test_workers_share_files_through_a_kill(crawl, tree, redis, tmp_path):
    tree.pages, tree.fanout = 40, 3
    paths = [tmp_path / "items.jsonl", tmp_path / "items.csv"]
    for path in paths:
        path.write_text('{"path": "yesterday"}\n')
    held = tree.hold("/3")
    options = {"FEEDS": feeds(tmp_path, "items.jsonl", "items.csv"), "NHSA_LEASE_SECONDS": 3}
    first = crawl.start(**options)
    wait_until(lambda: redis.scard("spider:tree:crawled_urls") == 27, "all that /3 does not hold")
    others = [crawl.start(**options) for _ in range(2)]
    wait_until(lambda: redis.hlen("spider:tree:workers") == 3, "three workers")
    first.kill()
    for path in paths:
        with path.open("a") as file:
            file.write('{"pa')
    held.set()

    logs = [worker.succeed().log for worker in others]

    for path in paths:
        assert sorted(item["path"] for item in read(path)) == sorted(tree.paths)
    assert "loses items" not in logs[0]
    assert "feedexport/success_count/FileFeedStorage" in logs[0]


def test_a_resumed_run_overwrites_nothing_and_json_draws_one_warning(crawl, tree, tmp_path):
    tree.pages = 60
    options = {"FEEDS": feeds(tmp_path, "items.json", "items.jsonl"), "CONCURRENT_REQUESTS": 2}
    crawl.run(CLOSESPIDER_ITEMCOUNT=5, NHSA_REVISIT="never", **options)

    log = crawl.run(**options).log

    assert log.count("loses items") == 1
    for names in (["items.json", "items.2.json"], ["items.jsonl"]):
        assert {item["path"] for name in names for item in read(tmp_path / name)} == tree.paths


@pytest.mark.parametrize(("value", "folder"), [("object()", ""), ("1", "a file")])
def test_an_item_that_cannot_be_written_fails_its_page(crawl, redis, tmp_path, value, folder):
    (tmp_path / "a file").touch()
    spider = f"""
        def parse(self, response):
            yield {{"path": "/0", "value": {value}}}
    """

    crawl.fail(spider, FEEDS=feeds(tmp_path / folder, "items.jsonl"))

    assert redis.hget("spider:tree:state", "status") == "error"
    assert "items.jsonl was not written" in redis.lindex("spider:tree:errors", 0)
