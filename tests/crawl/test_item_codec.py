"""Items come out of the journal as they went in, with the project's own objects."""

import re
import sys
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from types import ModuleType

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy import Field, Item, Spider
from scrapy.http import Response

from scrapy_nhsa.engine.codec import items
from scrapy_nhsa.engine.codec.classes import CodecError, state_of


class Hours:
    def __init__(self, days, note):
        self.days, self._note = days, note.upper()


class Point:
    __slots__ = ("x",)

    def __init__(self, x):
        self.x = x


class Code(str):
    def __str__(self):
        return "another text"


class Row(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, [value])


class Ordered(OrderedDict):
    pass


class Price(float):
    pass


class Shop(Item):
    hours = Field()


class Open(Item):
    def __setitem__(self, key, value):
        self.fields.setdefault(key, Field())
        super().__setitem__(key, value)


@dataclass
class Computed:
    name: str

    def __post_init__(self):
        self.length = len(self.name)


class Beijing(tzinfo):
    def utcoffset(self, moment):
        return timedelta(hours=8)

    def tzname(self, moment):
        return "CST"

    def dst(self, moment):
        return None


def copy(item, for_export=False):
    text = items.dumps(item, for_export=for_export)
    assert "\n" not in text
    return items.loads(text, Spider("test"))


@pytest.mark.parametrize(
    "value", [Point(1), Code("a"), Row(a=1), Ordered(b=1, a=2), Price(1.5), Computed("abc")]
)
def test_an_object_of_the_projects_keeps_its_class_and_state(value):
    [same] = copy({"values": [value]})["values"]

    assert type(same) is type(value) and state_of(same) == state_of(value)
    assert isinstance(value, Point) or same == value


@given(st.dictionaries(st.integers(), st.sets(st.text())), st.text())
def test_an_item_holds_such_objects(days, note):
    same = copy(Shop(hours=Hours(days, note)))

    assert type(same) is Shop and vars(same["hours"]) == {"days": days, "_note": note.upper()}


def test_fields_that_another_worker_has_added_are_kept():
    text = items.dumps(Open(added=1), for_export=True)
    Open.fields.clear()

    assert dict(items.loads(text, Spider("test"))) == {"added": 1}


def test_an_item_of_a_class_made_during_the_crawl_is_a_dict():
    assert copy(type("Made", (Item,), {"a": Field()})(a=1)) == {"a": 1}


def test_a_time_in_another_librarys_zone_keeps_its_offset_and_name():
    moment = copy({"at": datetime(2026, 1, 2, 3, tzinfo=Beijing())})["at"]

    assert (moment.isoformat(), moment.tzname()) == ("2026-01-02T03:00:00+08:00", "CST")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Response("http://site.test/"), "<Response 200 http://site.test/>"),
        (re.compile("a"), "re.compile('a')"),
        (threading.Lock(), "<unlocked"),
    ],
)
def test_a_live_object_is_exported_as_text_and_refused_for_a_pipeline(value, text):
    assert copy({"value": value}, for_export=True)["value"].startswith(text)
    with pytest.raises(CodecError, match="cannot be stored"):
        copy({"value": value})


def test_only_a_module_of_the_spiders_own_package_is_imported(tmp_path, monkeypatch):
    (tmp_path / "late.py").write_text("class Thing:\n    pass\n")
    (package := ModuleType("own")).__path__ = [str(tmp_path)]
    monkeypatch.setitem(sys.modules, "own", package)
    text = '{"$":"object","v":["own.late:Thing",null,{"a":1}]}'

    with pytest.raises(CodecError, match="not one that this worker has imported"):
        items.loads(text, Spider("other"))
    spider = type("Own", (Spider,), {"__module__": "own.spiders"})("own")
    assert items.loads(text, spider).a == 1
    del sys.modules["own.late"]


class Download(pydantic.BaseModel):
    url: pydantic.HttpUrl


@pytest.mark.parametrize(
    "value",
    [Download(url="https://site.test/a?b=1"), time.strptime("09:30", "%H:%M"), range(3), 1 + 2j],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_is_written_in_c_comes_back_equal(value):
    [copy] = items.loads(items.dumps([value], for_export=False), Spider("shop"))

    assert (type(copy), copy) == (type(value), value)
