"""Asks of Redis what a worker at full speed does, and fetches nothing. Speaks as `worker.py` does.

Each page has one new link and one that only Redis knows to be a repeat, and gives one item.
"""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

STATS = 12
"""How many of Scrapy's stats change with every page."""


def work(port, pages, batch, journal, checkout=None, **_):
    if checkout:
        sys.path.insert(0, checkout)
    from scrapy.settings import Settings

    from scrapy_nhsa.core.options import Options
    from scrapy_nhsa.leases import ops
    from scrapy_nhsa.leases.client import QueueClient
    from scrapy_nhsa.leases.keys import Keys

    is_old = checkout and Path(checkout, "scrapy_nhsa/core/connection.py").exists()  # As in 0.2.0
    connect = import_module(f"scrapy_nhsa.{'core' if is_old else 'redis'}.connection").connect
    connection = connect(Options(Settings({"REDIS_URL": f"redis://127.0.0.1:{port}"})))
    client = QueueClient(connection, Keys("spider:ceiling"), 600)
    client.watch_keys = True
    client.join(ops.JoinOptions(journals=["feed"]) if journal else None)

    def push(number, parent=None):
        url = f"http://shop.test/{client.id}/page/{number}"
        referer = parent.member.decode() if parent else url
        payload = {"callback": "parse", "headers": {"Referer": [referer]}, "meta": {"depth": 3}}
        return ops.Push(url, json.dumps(payload), seen=url, parent=parent and parent.id)

    def ack(lease):
        url = lease.member.decode()
        item = json.dumps({"url": url, "title": "A made-up page"})
        items = {"items": ops.Items("feed", 1, item)} if journal else {}
        return ops.Ack(lease.id, url, gave_item=True, **items)

    stats = ops.MergeStats([(f"stat/{number}", "add", str(batch)) for number in range(STATS)])
    want = ops.LeaseRequest(batch, 0, default_room=batch)
    leases, done = client.exchange([*map(push, range(1000))], want=want).leases, 0
    print("null", flush=True)
    sys.stdin.readline()
    began, sent = time.monotonic(), client.sequence
    while done < pages:
        sending = [stats]
        for number, lease in enumerate(leases, 1000 + done):
            sending += [push(number, lease), push(number - 1000, lease), ack(lease)]
        done += len(leases)
        leases = (reply := client.exchange(sending, want=want)).leases
    figures = {"began": began, "ended": time.monotonic(), "errors": reply.snapshot.errors}
    figures |= {"pages": done, "round_trips": client.sequence - sent, "cpu": 0, "peak_mib": 0}
    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    work(**json.loads(sys.argv[1]))
