"""A made-up site that costs little to serve. Prints its port.

Its pages are `/page/<number>`, and its shape says where each links to:

web     ten pages; all `pages` can be reached from page 0, and nine links in ten are repeats
real    a menu of 80 pages, two new ones and 18 that are known, among 240 paragraphs: 55 KB
fresh   two pages that nothing else links to, without end
chain   the next page
steady  one new page and nine known ones, so that a queue of `pages` requests keeps its length

With `rows`, each page also has a table that long, which makes it slow to parse.
"""

import asyncio
import json
import random
import sys
from itertools import count

UNUSED = count(1)
SHAPES = {
    "web": lambda n, pages: [(10 * n + step) % pages for step in range(1, 11)],
    "real": lambda n, pages: [
        *range(min(80, pages)),
        *((2 * n + step) % pages for step in (1, 2)),
        *random.Random(n).choices(range(n + 1), k=18),
    ],
    "fresh": lambda n, pages: [next(UNUSED), next(UNUSED)],
    "chain": lambda n, pages: [n + 1] if n + 1 < pages else [],
    "steady": lambda n, pages: [n + pages, *range(9)],
}
TEXT = "<p>This page is made up for a benchmark.</p>" * 20
LONG_TEXT = f"<p>{'This page is made up for a benchmark. ' * 5}It is <b>long</b>.</p>" * 240


async def serve(shape, pages, delay, rows):
    loop = asyncio.get_running_loop()
    table = "".join(f"<tr><td>Row {n}</td><td>{n}.00</td></tr>" for n in range(rows))
    text = (LONG_TEXT if shape == "real" else TEXT) + (f"<table>{table}</table>" if rows else "")

    def page(number):
        links = "".join(f'<a href="/page/{n}">{n}</a>' for n in SHAPES[shape](number, pages))
        body = f"<html><title>Page {number}</title><body>{text}{links}</body></html>"
        head = f"Content-Type: text/html; charset=utf-8\r\nContent-Length: {len(body)}"
        return f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}".encode()

    class Visitor(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport, self.unread = transport, b""

        def data_received(self, data):
            *requests, self.unread = (self.unread + data).split(b"\r\n\r\n")
            for request in requests:
                answer = page(int(request.split(None, 2)[1].rpartition(b"/")[2]))
                if delay:
                    loop.call_later(delay, self.transport.write, answer)
                else:
                    self.transport.write(answer)

    server = await loop.create_server(Visitor, "127.0.0.1", 0, backlog=512)
    print(server.sockets[0].getsockname()[1], flush=True)
    await loop.run_in_executor(None, sys.stdin.read)  # Until the benchmark has gone.


if __name__ == "__main__":
    asyncio.run(serve(**json.loads(sys.argv[1])))
