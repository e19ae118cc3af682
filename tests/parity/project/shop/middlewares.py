import threading

from scrapy import Request


class LivePage:
    """Leaves an open resource in `meta`, as browser plug-ins do. A retry copies it."""

    def process_request(self, request):
        request.meta.setdefault("page", threading.Lock())


class FewAtATime:
    """Holds requests back, and lets two of them go after each page."""

    def __init__(self):
        self.backlog, self.seen = [], set()

    async def process_spider_output(self, response, result):
        async for value in result:
            if not isinstance(value, Request):
                yield value
            elif value.url not in self.seen:  # A repeat gets no page, and would let no others go.
                self.seen.add(value.url)
                self.backlog.append(value)
        for _ in range(min(2, len(self.backlog))):
            yield self.backlog.pop(0)
