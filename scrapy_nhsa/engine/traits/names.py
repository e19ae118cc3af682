"""What calls are known to do, by their names."""

import builtins
import os
import re
import sys
import time
import urllib.parse
from datetime import datetime

from itemadapter import ItemAdapter


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


CHANGES = words("add append appendleft extend insert pop put put_nowait setdefault update")
CONTAINERS = words("set dict list defaultdict deque Counter OrderedDict")
COMMITS = words(
    "commit runInteraction runOperation insert_one insert_many update_one update_many replace_one "
    "find_one_and_update bulk_write bulk_create get_or_create update_or_create put_object"
)
"""Calls that store for good, in any library that has them."""
STORES = COMMITS | words("execute executemany hset hmset lpush rpush sadd zadd xadd")
"""Calls that put an item into a database or a service, where a second call would repeat it."""

MODELS = words("django peewee mongoengine tortoise")
_SEARCH = words("elasticsearch elasticsearch_dsl opensearchpy")
_TABLES = words("dataset tinydb supabase")
_HTTP = words("requests httpx aiohttp urllib3 treq")
STORES_ONLY_IN = {
    "save": MODELS | _SEARCH | words("pymongo PIL openpyxl docx"),
    "create": MODELS | _SEARCH,
    "index": _SEARCH,
    "bulk": _SEARCH,
    "insert": MODELS | _TABLES | words("pymongo sqlalchemy clickhouse_connect rethinkdb"),
    "upsert": _TABLES,
    "put_item": words("boto3"),
    "post": _HTTP,
    "request": _HTTP,
    "set": words("redis scrapy_redis scrapy_nhsa"),
}
"""Calls that any client could have, each with the libraries in which it is known not to buffer."""

FILE_WRITES = words("write writelines writerow writerows export_item dump print flush")
HANDS_OVER = words("write writelines writerow writerows export_item send produce publish")
"""Calls on a file or a client that may leave the item in its buffer."""
STARTS = words(
    "create_task ensure_future run_coroutine_threadsafe call_soon call_later submit apply_async "
    "Thread Timer callInThread callLater"
)
"""Calls that start work and return. `items/threads.py` waits for Twisted's other ways."""
WAITS = words("gather wrap_future result TaskGroup")
IN_THE_BACKGROUND = words("runInteraction runOperation deferToThread") | STARTS
TIMERS = words("LoopingCall create_looping_call") | STARTS

REMOVES = words("unlink remove rmtree truncate")
DROPS = words("drop drop_all drop_collection delete_many flushdb")
ERASING_SQL = re.compile(r"\b(drop\s+table|delete\s+from|truncate)\b", re.IGNORECASE)
OPENS_A_FILE = words("open GzipFile ZipFile")
DISCONNECTS = words("close aclose wait_closed disconnect dispose quit")

_LOGS = words("print log debug info warning error exception get_value set_value inc_value")
REPORTS = _LOGS | words(
    "warn critical max_value min_value pprint set_description set_postfix labels inc observe"
)
ONLY_TIDIES = (DISCONNECTS | _LOGS) | words(
    "rollback hasattr getattr super len format name Exception logger logging crawler stats"
)
LEAVES_NOTHING = (ONLY_TIDIES | REPORTS | STORES | FILE_WRITES | REMOVES | DROPS) | words(
    "__init__ process_item setattr delattr sort reverse clear discard sleep raise_for_status "
    "addCallback addCallbacks addErrback addBoth deferToThread mkdir makedirs write_text "
    "write_bytes copyfile urlretrieve sendmail add_value send_catch_log ping begin"
)
"""Calls that have done their work when they return, or that another rule judges."""
DONE_AT_ONCE = words("shutil.copy shutil.move os.rename os.replace requests.get requests.patch")
"""More of those, whose names alone would prove nothing."""
CHECKS = re.compile(r"_?(validate|assert)(_\w+)?|check|verify|(model_validate|full_clean)")

COMPUTES = words(
    "ItemAdapter getLogger dumps loads decode group groups groupdict md5 sha1 sha256 hexdigest "
    "uuid4 unescape remove_tags css xpath getall"
).union(*map(dir, (builtins, str, re, time, datetime, os.path, urllib.parse, ItemAdapter)))
"""Functions that only work out their result."""
READS = words(
    "get getall getbool getdict getfloat getint getlist lookup exists sismember hget hexists find "
    "find_one fetch fetchone fetchall fetchrow fetchval count search match fullmatch findall "
    "finditer group sub subn split join format format_map strip startswith endswith encode decode "
    "dumps loads parse extract convert normalize translate clean clean_html is_valid iter_errors "
    "css xpath cursor open joinpath with_name with_suffix intersection difference issubset "
    "issuperset isdisjoint serialize"
)
"""Methods that keep nothing of their arguments, on whatever object, if their result is used."""
LIKE_A_READ = re.compile(
    r"[A-Z]|(get|find|fetch|look|search|select|query|read|parse|extract|normali[sz]e|convert)"
    r"|(is|has|to|from)_"
)
"""How the name of a class begins, or of a getter. It counts only for a call without data."""
PLAIN_PACKAGES = sys.stdlib_module_names | words(
    "scrapy twisted itemadapter itemloaders w3lib parsel lxml attr attrs pydantic pandas numpy"
)
"""Their functions keep nothing that they are given, but in the object that they return."""
