"""Attributes that `start()` sets reach the workers on which it does not run."""

import asyncio
import threading
from functools import cached_property

import pytest_twisted
from scrapy import Spider
from scrapy.utils.defer import deferred_from_coro

from scrapy_nhsa.engine.state.attributes import StartAttributes


class Shop(Spider):
    name = "shop"
    names = None

    def __init__(self):
        super().__init__()
        self.order, self.untouched = [], threading.Lock()

    @cached_property
    def client(self):
        return threading.Lock()

    async def start(self):
        self.names, self.count, self._token = {}, 0, str(self.client)[:1]
        for number in range(2):
            self.names[number] = f"第{number}"
            self.order.append(number)
            yield number
        self.lock = threading.Lock()


@pytest_twisted.ensureDeferred
async def test_what_start_sets_is_copied_and_what_callbacks_do_is_not(caplog):
    starter, other = Shop(), Shop()
    here, there = StartAttributes(starter), StartAttributes(other)

    def sync():
        for name, text in here.take_changes().items():
            here.apply(name, text)
            there.apply(name, text)

    async for number in here.watch(starter.start()):
        sync()
        assert other.names[number] == f"第{number}"
        starter.count += 1
    sync()

    assert (other.order, other._token, other.count, starter.count) == ([0, 1], "<", 0, 2)
    assert len(caplog.messages) == 2
    assert all("the attribute 'lock', which cannot be shared" in text for text in caplog.messages)


@pytest_twisted.ensureDeferred
async def test_what_a_callback_does_while_start_waits_is_not_copied():
    class Waiting(Shop):
        async def start(self):
            asyncio.get_running_loop().call_soon(self.order.append, "a callback's")
            await asyncio.sleep(0.01)
            self.late = 1
            yield

    async def changes():
        spider = Waiting()
        attributes = StartAttributes(spider)
        assert [each async for each in attributes.watch(spider.start())] == [None]
        assert spider.order
        return attributes.take_changes()

    assert await deferred_from_coro(changes()) == {"late": "1"}


def test_a_stored_name_cannot_replace_the_spiders_code_or_crawler():
    spider = Shop()
    attributes = StartAttributes(spider)

    for name in ("parse", "crawler", "client", "__class__"):
        attributes.apply(name, "1")

    assert vars(spider).keys() == vars(Shop()).keys()


@pytest_twisted.ensureDeferred
async def test_what_start_replaces_in_a_dict_is_copied():
    class Signed(Shop):
        async def start(self):
            self.headers["Token"] = "abc"
            yield

    spider = Signed()
    spider.headers = {"Token": ""}
    attributes = StartAttributes(spider)
    await anext(attributes.watch(spider.start()))

    assert attributes.take_changes() == {"headers": '{"Token":"abc"}'}
