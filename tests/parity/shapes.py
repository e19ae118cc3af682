"""The spider shapes: which spider of `project/` runs, and how."""

from dataclasses import dataclass, field

from tests.parity.site import PER_PAGE, PRODUCTS


@dataclass(frozen=True)
class Shape:
    name: str
    title: str
    spider: str = ""
    """Its name, if that is not the shape's."""
    items: int = PRODUCTS
    """How many different items plain Scrapy gives."""
    settings: dict = field(default_factory=dict)
    subclasses: dict = field(default_factory=dict)
    """Settings that name subclasses of scrapy-redis's classes. Plain Scrapy runs without them."""
    jobs: tuple = ({},)
    """The spider's arguments, for each job. The jobs run at the same time."""
    feed: str = ""
    """The file for `-o`, which then takes the place of the pipeline."""
    next_day: bool = False
    """Whether an undisturbed run comes a day earlier. The items of both days count."""
    is_shared: bool = True
    """Whether a second worker can take pages while the first one lives."""
    expires: bool = False
    """Whether the kill takes all workers, and every session ends before the resume."""
    command: str = "crawl"
    scrapyd: bool = False


BATCHES = {"ITEM_PIPELINES": {"shop.pipelines.BatchedDatabase": 900}}
CURRENCIES = ({"currency": "USD"}, {"currency": "EUR"})
TWO_JOBS = {"spider": "currency", "jobs": CURRENCIES, "items": 2 * PRODUCTS}
EXPIRES = {"expires": True, "is_shared": False}

SHAPES = [
    Shape("pager", "Follows links and a pager"),
    Shape("rules", "`CrawlSpider`"),
    Shape("sitemap", "`SitemapSpider`"),
    Shape("xml_feed", "`XMLFeedSpider`"),
    Shape("csv_feed", "`CSVFeedSpider`"),
    Shape("api", "Pages through a JSON API by POST"),
    Shape("redirects", "Is redirected"),
    Shape("inline", "Awaits a download in a callback"),
    Shape("second_phase", "Asks for more pages on `spider_idle`", items=2 * PRODUCTS + 1),
    Shape("files", "`FilesPipeline`"),
    Shape("images", "`ImagesPipeline`"),
    Shape("login", "Logs in from `start()`"),
    Shape("login_on_each_worker", "Logs in on each worker"),
    Shape("cookie_jars", "Keeps two cookie jars", items=2 * PER_PAGE),
    Shape("attributes", "Sets an attribute in `start()`"),
    Shape(
        "new_pages",
        "Runs again the next day, for new pages",
        spider="pager",
        items=2 * PRODUCTS,
        next_day=True,
    ),
    Shape(
        "new_prices",
        "Runs again the next day, for new prices",
        spider="rules",
        items=3 * PRODUCTS,
        next_day=True,
    ),
    Shape("jsonl", "Writes `-o items.jsonl`", spider="pager", feed="items.jsonl"),
    Shape("json", "Writes `-o items.json`", spider="pager", feed="items.json"),
    Shape("csv", "Writes `-o items.csv`", spider="pager", feed="items.csv"),
    Shape(
        "batches",
        "Has a pipeline that writes in batches",
        spider="pager",
        settings=BATCHES,
    ),
    Shape("lambda", "Has a lambda as callback", is_shared=False),
    Shape("partial", "Has a `partial` as callback", is_shared=False),
    Shape("loader", "Passes on an `ItemLoader`", is_shared=False),
    Shape("selector", "Passes on a `Selector`", is_shared=False),
    Shape("live_retry", "Retries with a live object in `meta`"),
    Shape("half_filled_item", "Passes on a half-filled item"),
    Shape("values", "Passes on a `Counter`, `defaultdict`, `Headers` and zoned time"),
    Shape("model", "Passes on a pydantic model with extras"),
    Shape(
        "all_at_once",
        "Logs in, has a lambda, writes in batches and runs the next day",
        spider="login_and_lambda",
        items=2 * PRODUCTS,
        settings=BATCHES,
        next_day=True,
        is_shared=False,
    ),
    Shape(
        "expired_login",
        "Logs in, and the session ends before the resume",
        spider="login",
        **EXPIRES,
    ),
    Shape("token", "Keeps a token in `self`, which ends before the resume", **EXPIRES),
    Shape("counter", "Pages by `self.page += 1`", is_shared=False),
    Shape("table", "Fills a lookup table in its module", is_shared=False),
    Shape("backlog", "Has a middleware that holds requests back", is_shared=False),
    Shape("parts", "Fills one item from three requests", is_shared=False),
    Shape("totals", "Gathers its items in a helper, for `closed()`", is_shared=False),
    Shape("errback", "Handles 400 and 403 in an errback"),
    Shape("jobs", "Runs twice at once, with other arguments", **TWO_JOBS),
    Shape(
        "one_process",
        "The same in one `CrawlerProcess`",
        spider="currency",
        items=2 * PRODUCTS,
        command="currencies",
    ),
    Shape("scrapyd", "The same under Scrapyd", scrapyd=True, **TWO_JOBS),
    Shape(
        "own_filter",
        "Subclasses scrapy-redis's filter, with a key for each job",
        subclasses={"DUPEFILTER_CLASS": "shop.scheduling.FilterPerCurrency"},
        **TWO_JOBS,
    ),
    Shape(
        "own_open",
        "Overrides `Scheduler.open`",
        spider="pager",
        subclasses={"SCHEDULER": "shop.scheduling.CountingScheduler"},
    ),
    Shape("browser", "scrapy-playwright, with `PageMethod` and the live page", items=16),
]
