"""What libraries and their calls are known to do."""

import re
import sys
from collections import deque
from datetime import datetime, timedelta
from decimal import Decimal

from itemadapter import ItemAdapter
from scrapy.http import TextResponse
from scrapy.settings import Settings


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


CHANGES = words("add append appendleft extend insert pop put put_nowait setdefault update")
CONTAINERS = words("set dict list defaultdict deque Counter OrderedDict")
COMMITS = words(
    "commit runInteraction runOperation insert_one insert_many update_one update_many replace_one "
    "find_one_and_update bulk_write bulk_create get_or_create update_or_create put_object to_sql"
)
"""Calls that store for good."""
ONLY_IN_DATABASES = COMMITS | words("hset hmset lpush rpush sadd zadd xadd")
"""Calls that tell a database's client, where nothing shows what an object was made from."""
ONLY_READS_OR_LOGS = words("find_one sismember debug info warning error exception critical")
"""Calls that show such an object to keep nothing."""
ONLY_CHECKS = words("validate is_valid model_validate clean_fields dumps cprint")
"""Calls that keep nothing, in whatever library."""
LOGGER = re.compile(r"^_?log$|logg(er|ing)", re.IGNORECASE)
EXECUTES = words("execute executemany callproc")
STORES = (ONLY_IN_DATABASES | EXECUTES) | words(
    "save asave create acreate insert upsert index bulk async_bulk set setex put put_item post "
    "patch request publish upload_file upload_fileobj copy_records_to_table"
)
"""Calls of `STORAGE` that put an item there, so that a second call would repeat it."""

MODELS = words("django peewee mongoengine tortoise")
EAGER = words("motor txmongo txredisapi treq")
"""Libraries whose calls begin at once, and go on in the background unless they are awaited."""
DOCUMENTS = words("openpyxl docx PIL aiofiles")
"""Libraries whose objects hold what they are given until they are saved or closed."""
STORAGE = (MODELS | EAGER | DOCUMENTS) | words(
    "sqlite3 aiosqlite pymysql MySQLdb mysql mariadb aiomysql asyncmy psycopg psycopg2 "
    "psycopg_pool pg8000 asyncpg aiopg pymssql pyodbc cx_Oracle oracledb duckdb dbutils DBUtils "
    "twisted.enterprise sqlalchemy sqlmodel flask_sqlalchemy playhouse dataset tinydb supabase "
    "pymongo gridfs redis aioredis valkey scrapy_redis scrapy_nhsa elasticsearch elasticsearch_dsl "
    "opensearchpy clickhouse_connect clickhouse_driver rethinkdb neo4j py2neo "
    "requests httpx aiohttp urllib3 boto3 botocore aioboto3 aiobotocore minio oss2 "
    "curl_cffi databases beanie aio_pika"
)
"""Libraries that put items into a database, a web service or a document.

Apart from `DOCUMENTS`, they keep nothing back but in a transaction or `BATCHES`.
"""
CONFIRMED = words("aiokafka.send_and_wait")
"""Calls that store at once, in libraries whose other calls do not."""
BATCHES = words(
    "pipeline Pipeline ClusterPipeline batch_writer BatchWriter ChunkedInsert CachingMiddleware "
    "initialize_ordered_bulk_op initialize_unordered_bulk_op create_transfer_manager"
)
PURE = words(
    "re os posix shutil pathlib time datetime random hashlib _hashlib urllib smtplib email logging "
    "warnings traceback pprint itemadapter itemloaders w3lib parsel bs4 html2text markdownify "
    "bleach nh3 readability trafilatura attr attrs pydantic jsonschema cerberus marshmallow bson "
    "dateutil dateparser arrow pendulum pytz price_parser slugify unidecode ftfy emoji regex "
    "chardet langdetect jieba pypinyin opencc nltk tldextract phonenumbers pycountry shapely "
    "pyproj geopy jmespath orjson ujson simplejson yaml xmltodict dotenv loguru structlog tqdm "
    "prometheus_client sentry_sdk logzero logbook colorlog rich click termcolor icecream"
)
"""Libraries that only compute or report, or have finished when they return."""
PLAIN = words("scrapy twisted asgiref lxml pandas numpy") | (
    sys.stdlib_module_names
    - words("types heapq bisect queue multiprocessing socket xmlrpc shelve dbm")
)
"""Libraries in which a call whose result is used keeps nothing, but for `CHANGES` and files."""
LOADS = words("load_object import_module __import__ build_from_crawler create_instance")
"""Calls of those that may give an object of any library."""
COLLECTS = words("list tuple dict set deque sorted reversed enumerate zip iter cycle copy deepcopy")
"""Calls whose result contains what they are given."""
WRAPS = words(
    "next choice getattr cast closing aclosing enter_context enter_async_context partial "
    "sync_to_async wait_for"
)
"""Calls whose result stands for what they are given."""
RUNS_WITH_A_CURSOR = words("runInteraction runWithConnection run_sync execute_write")
RUNS = RUNS_WITH_A_CURSOR | words(
    "deferToThread maybeDeferred to_thread run_in_thread run_in_executor submit map partial "
    "addCallback addErrback addBoth"
)
"""Calls that call the function that they are given."""

FILE_WRITES = words("write writelines writerow writerows export_item dump print flush")
HANDS_OVER = (STORES | CHANGES | FILE_WRITES) | words("send produce enqueue push emit track delay")
"""Calls that do more than compute, in whatever library."""
WHOLE_ITEM = re.compile(r"dict|json|copy|dump|tuple|^(items?|_?values)$")
"""The members of an item that give all of it, and not one field."""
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
LEAVES_NOTHING = (ONLY_TIDIES | REPORTS | FILE_WRITES | REMOVES | STARTS | WAITS | RUNS) | words(
    "__init__ __setattr__ process_item setattr delattr sort reverse clear discard sleep "
    "addCallbacks mkdir write_text write_bytes writeheader add_value send_catch_log validate "
    "clean full_clean"
)
"""Calls on plain objects that have finished when they return, or that another rule judges."""
OF_DATA = words("css xpath getall getErrorMessage model_dump").union(
    *map(dir, (str, bytes, int, float, dict, set, deque, datetime, timedelta, Decimal)),
    *map(dir, (re.Pattern, re.Match, ItemAdapter, TextResponse, Settings)),
)
"""The methods of an item, its fields, the settings and other plain values."""
