"""A reader merges feeds that share an id, and repeats one whose id changes."""

import argparse
import shutil

import feedparser

from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.commands.archive import export
from tests.support.storage import made_up_document, options_of


def test_each_feed_has_an_id_of_its_own_that_lasts(tmp_path):
    def add(folder, number):
        with open_store(options_of(NHSA_DATA_DIR=tmp_path / folder)) as store:
            store.put(made_up_document(number))

    def feed_id(folder, name, *words):
        export.add_arguments(parser := argparse.ArgumentParser())
        arguments = parser.parse_args([str(tmp_path / name), *words])
        export.run(arguments, options_of(NHSA_DATA_DIR=tmp_path / folder))
        return feedparser.parse((tmp_path / name).read_bytes()).feed.id

    add("ours", 1)
    add("theirs", 1)
    ids = [
        feed_id("ours", "a.atom"),
        feed_id("theirs", "a.atom"),
        feed_id("ours", "b.atom"),
        feed_id("ours", "a.atom", "--column", "104"),
        feed_id("ours", "a.atom", "--search", "示例"),
    ]
    assert len(set(ids)) == len(ids)

    add("ours", 2)
    shutil.move(tmp_path / "ours", tmp_path / "moved")
    assert feed_id("moved", "a.atom", "--since", "yesterday") == ids[0]
