"""A made-up shop on loopback, with the usual ways to list, guard and deliver its products."""

import gzip
import io
import json
import secrets
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from PIL import Image

PRODUCTS = 45
PER_PAGE = 30
VICTIM = "victim"
"""The User-Agent of the worker that is to be killed."""
SERVED_TO_VICTIM = 7


def page(body, status=200, **headers):
    return status, f"<html><body>{body}</body></html>", {"Content-Type": "text/html", **headers}


def redirect(location, **headers):
    return page("", 302, Location=location, **headers)


def data(body, kind):
    return 200, body, {"Content-Type": kind}


class Shop:
    """`/SECTION/list/N` links to `/SECTION/product/N`. Each section has a habit of its own.

    The victim gets a few products, and then no answer until `released` is set.
    """

    def __init__(self):
        self.url = None
        self.day = 1
        self.fetched = Counter()
        """How many products each User-Agent has asked for."""
        self.holding, self.released = threading.Event(), threading.Event()
        self.sessions, self._tried, self._lock = {}, set(), threading.Lock()

    @property
    def products(self):
        """Newest first. Each day brings as many new ones."""
        return range(PRODUCTS * self.day, 0, -1)

    def respond(self, path, fields, cookies, agent):
        section, _, rest = path.strip("/").partition("/")
        kind, _, number = rest.partition("/")
        if kind == "product":
            self._count(agent)
        if section in ("members", "staff"):
            owner = agent if section == "staff" else "anyone"  # A staff session is one client's.
            if kind == "login":
                return self._login(section, fields, cookies, owner)
            if self.sessions.get(cookies.get("session")) != owner:
                return redirect(f"/{section}/login")
        if kind == "token":
            self.sessions[token := secrets.token_hex(8)] = "anyone"
            return data(token, "text/plain")
        if section == "signed" and fields.get("token") not in self.sessions:
            return page("The token has expired", 401)
        if kind == "list":
            return self._list(section, int(number))
        if kind == "product":
            return self._product(section, int(number), fields, cookies)
        return self._other(kind, number, fields)

    def _count(self, agent):
        with self._lock:
            self.fetched[agent] += 1
            count = self.fetched[agent]
        if agent == VICTIM and not self.released.is_set():
            time.sleep(0.05)  # A worker on a faster site would lease the whole shop ahead.
            if count > SERVED_TO_VICTIM:
                self.holding.set()
                self.released.wait()

    def _login(self, section, fields, cookies, owner):
        token = secrets.token_hex(8)
        if not fields:
            form = f'<form method="post"><input type="hidden" name="csrf" value="{token}"></form>'
            return page(form, **{"Set-Cookie": f"csrf={token}; Path=/"})
        if fields.get("password") != "made-up" or fields["csrf"] != cookies.get("csrf"):
            return page("Wrong login", 403)
        self.sessions[token] = owner
        return redirect(f"/{section}/list/1", **{"Set-Cookie": f"session={token}; Path=/"})

    def _list(self, section, number):
        rows = "".join(
            f'<li><a class="product" href="/{section}/product/{n}">Product {n}</a>'
            f"<span>{n % 7} in stock</span></li>"
            for n in self.products[(number - 1) * PER_PAGE : number * PER_PAGE]
        )
        pages = range(1, -(-len(self.products) // PER_PAGE) + 1)
        pager = "".join(f'<a class="page" href="/{section}/list/{n}">{n}</a>' for n in pages)
        return page(f"<ul>{rows}</ul>{pager}")

    def _product(self, section, n, fields, cookies):
        if section == "moved":
            return redirect(f"/shop/view/{n}")
        if section == "guarded" and n % 5 == 0:
            return page("Not for you", 403 if n % 2 else 400)
        if section == "flaky" and n % 3 == 0 and n not in self._tried:
            self._tried.add(n)
            return page("Busy", 503)
        price = f"{n * 10 + (self.day if section == 'sale' else 0)} "
        price += fields.get("currency") or cookies.get("currency", "CNY")
        if section == "api":
            return data(json.dumps({"name": f"商品 {n}", "price": price}), "application/json")
        shown = f'<p class="price">{price}</p>'
        if section == "app":
            shown = f"<button onclick='this.outerHTML={json.dumps(shown)}'>Show the price</button>"
        links = f'<img src="/shop/photo/{n}"><a class="manual" href="/shop/manual/{n}">Manual</a>'
        return page(f'<meta charset="utf-8"><h1>商品 {n}</h1>{shown}{links}')

    def _other(self, kind, number, fields):
        urls = {n: f"{self.url}/shop/product/{n}" for n in self.products}
        match kind:
            case "view":
                return self._product("shop", int(number), fields, {})
            case "currency":
                return redirect("/shop/list/1", **{"Set-Cookie": f"currency={number}; Path=/"})
            case "search":
                start = int(fields["cursor"] or 0)
                more = start + PER_PAGE < len(urls) and str(start + PER_PAGE)
                found = {"ids": list(urls)[start : start + PER_PAGE], "next": more}
                return data(json.dumps(found), "application/json")
            case "rates":
                return data('{"USD": 0.125}', "application/json")
            case "sitemap.xml":
                entry = f"<sitemap><loc>{self.url}/shop/products.xml.gz</loc></sitemap>"
                return data(f"<sitemapindex>{entry}</sitemapindex>", "application/xml")
            case "products.xml.gz":
                entries = "".join(f"<url><loc>{url}</loc></url>" for url in urls.values())
                return data(
                    gzip.compress(f"<urlset>{entries}</urlset>".encode()), "application/gzip"
                )
            case "feed.xml":
                rows = (f"<item><sku>{n}</sku><link>{url}</link></item>" for n, url in urls.items())
                return data(f"<rss>{''.join(rows)}</rss>", "application/xml")
            case "feed.csv":
                return data(
                    "sku,link\n" + "".join(f"{n},{u}\n" for n, u in urls.items()), "text/csv"
                )
            case "manual":
                return data(f"The made-up manual of product {number}", "text/plain")
            case "photo":
                Image.new("RGB", (8, 8), (int(number), 0, 0)).save(photo := io.BytesIO(), "JPEG")
                return data(photo.getvalue(), "image/jpeg")
        return page("No such page", 404)


@contextmanager
def open_shop(port):
    shop = Shop()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(ConnectionError):
                super().handle()

        def do_GET(self):
            url = urlsplit(self.path)
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            fields = json.loads(sent) if sent[:1] == "{" else dict(parse_qsl(sent or url.query))
            jar = SimpleCookie(self.headers.get("Cookie", ""))
            cookies = {name: morsel.value for name, morsel in jar.items()}
            agent = self.headers["User-Agent"]
            status, body, headers = shop.respond(url.path, fields, cookies, agent)
            body = body.encode() if isinstance(body, str) else body
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        shop.url = f"http://127.0.0.1:{port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield shop
        finally:
            shop.released.set()
            server.shutdown()
