"""The work of `worker.py` with no framework: aiohttp, parsel and a set."""

import asyncio
import json
import sys
from urllib.parse import urljoin

from aiohttp import ClientSession
from parsel import Selector

from benchmarks.rig.peer import PeerMeter


async def work(url, **_):
    meter, queue, items = PeerMeter(), asyncio.Queue(), []
    seen = {"/page/0"}
    queue.put_nowait(f"{url}/page/0")

    async def fetch(session):
        while page := await queue.get():
            async with session.get(page) as response:
                selector = Selector(await response.text())
            items.append({"url": page, "title": selector.css("title::text").get()})
            for link in selector.css("a::attr(href)").getall():
                if link not in seen:
                    seen.add(link)
                    queue.put_nowait(urljoin(page, link))
            meter.page()
            queue.task_done()

    async with ClientSession() as session, asyncio.TaskGroup() as group:
        tasks = [group.create_task(fetch(session)) for _ in range(16)]
        await queue.join()
        for task in tasks:
            task.cancel()
    meter.report(errors=0)


if __name__ == "__main__":
    asyncio.run(work(**json.loads(sys.argv[1])))
