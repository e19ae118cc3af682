"""What callers do with tasks. The store has the truth; Redis has the work that is waiting."""

import base64
import builtins
import json
import logging
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple, Self

from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.errors import SettingError, UnavailableError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.redis.connection import Connection
from scrapy_nhsa.storage.files import MissingFileError, open_files
from scrapy_nhsa.tasks import messages, states
from scrapy_nhsa.tasks.claims import Claims
from scrapy_nhsa.tasks.errors import ConflictError, CursorError, UnknownTaskError
from scrapy_nhsa.tasks.guard import Guard
from scrapy_nhsa.tasks.lifecycle import TaskLifecycle, log
from scrapy_nhsa.tasks.model import FINAL, Status, StoredTask, Submission, Task, TaskPage, instant
from scrapy_nhsa.tasks.queue import REPEAT_SECONDS, TaskQueue
from scrapy_nhsa.tasks.reconciler import Reconciler
from scrapy_nhsa.tasks.settings import TaskSettings
from scrapy_nhsa.tasks.store import open_task_store
from scrapy_nhsa.tasks.store_base import HourlyMetrics
from scrapy_nhsa.tasks.vault import Vault

logger = logging.getLogger(__name__)

MAX_BATCH = 1000
MAX_PAGE = 500
_IDEMPOTENT_IDS = uuid.UUID("6f0c7d0e-5a53-4c0b-9d43-0b6f5e2f8a11")


class Sender(NamedTuple):
    """Who submits a task."""

    origin: Mapping[str, str] = {}
    """What the task's metadata says of it."""
    name: str = ""
    """Its credential's. Without one, only a key tells a repeat."""
    connection: str = ""
    """The client's address and port, unless a reverse proxy stands between."""


_ANONYMOUS = Sender()


class TaskService:
    """The operations on tasks. They block, and any number of threads and processes may call them.

    A call raises UnavailableError while Redis or the store is down.
    """

    def __init__(self, options: Options, connection: Connection) -> None:
        self.settings = settings = TaskSettings(options)
        self.guard = Guard.from_options(options)
        self.vault = Vault.from_options(options)
        self.queue = TaskQueue(options, connection)
        with ExitStack() as stack:
            self.store = stack.enter_context(open_task_store(options))
            self.files = stack.enter_context(open_files(options))
            self.lifecycle = TaskLifecycle(settings, self.store, self.files, self.queue, self.vault)
            self._opened = stack.pop_all()
        self.claims, self.reconciler = Claims(self.lifecycle), Reconciler(self.lifecycle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def submit(self, page: Submission, key: str | None = None, sender: Sender = _ANONYMOUS) -> Task:
        return self.submit_all([page], key, sender)[0]

    def submit_all(
        self, submissions: Sequence[Submission], key: str | None = None, sender: Sender = _ANONYMOUS
    ) -> list[Task]:
        """Store and queue tasks, which will then be run.

        A repeat adds nothing. It is known by its `key`, or else by being the same request from a
        `sender` that may have lost the reply. Raises RefusedError for a private address, and
        ConflictError if `key` had other tasks.
        """
        for submission in submissions:
            self.guard.check(submission.url)
        fingerprint = self.vault.digest(json.dumps([*map(dict, submissions)], sort_keys=True))
        given = key
        if sender.name and not given:
            key = self.queue.key_for(f"{sender.name}:{fingerprint}", sender.connection)
        else:
            self.queue.ping()
        tasks = [
            messages.new_task(each, self.vault, _keyed_id(key, number), sender.origin)
            for number, each in enumerate(submissions)
        ]
        tasks = [task.model_copy(update={"fingerprint": fingerprint}) for task in tasks]
        if given:
            self._repeats(tasks[:1])  # Another use of the key adds none of its tasks.
        added = self.store.add(tasks)
        earlier = self._repeats(tasks) if len(added) < len(tasks) else {}
        latest = earlier | {task.id: task for task in self._enqueue(added)}
        for task in added:
            log("submit", latest[task.id])
        return [self.lifecycle.shown(latest[task.id]) for task in tasks]

    def get(self, task_id: str, reader: str = "") -> Task:
        """The task. `reader`, here and below, is the name of the caller who is shown it."""
        task = self.lifecycle.find(task_id)
        self._confirm(reader, [task])
        return self.lifecycle.shown(task)

    def page(self, task_id: str) -> bytes:
        """The page that a completed task fetched."""
        with suppress(MissingFileError):
            if key := self.lifecycle.find(task_id).page_key:
                return self.files.get(key)
        raise UnknownTaskError(f"Task {task_id} has no page in this service's file store.")

    def list(
        self,
        *,
        status: Status | None = None,
        platform: str | None = None,
        session_id: str | None = None,
        limit: int = 10,
        cursor: str | None = None,
        reader: str = "",
    ) -> TaskPage:
        self.queue.ping()
        given = {"status": status, "platform": platform, "session_id": session_id}
        filters = {name: value for name, value in given.items() if value}
        until, skip = _read_cursor(cursor) if cursor else ("", 0)
        found = self.store.find(filters, skip, limit + 1, newest=True, until=until)
        shown, following = found[:limit], None
        if len(found) > limit:
            last = instant(shown[-1].created_at)
            ties = sum(task.created_at == shown[-1].created_at for task in shown)
            place = f"{last} {ties + skip * (last == until)}"
            following = base64.urlsafe_b64encode(place.encode()).decode().rstrip("=")
        self._confirm(reader, [task for task in shown if task.status in FINAL])
        return TaskPage(tasks=[self.lifecycle.shown(task) for task in shown], next=following)

    def cancel(self, task_id: str, reader: str = "") -> Task:
        """Cancel a task; twice is no error. Raises ConflictError if it has completed or failed."""
        before = self.lifecycle.find(task_id)
        self._confirm(reader, [before])
        task, changed = self.store.change(task_id, states.cancel)
        if not task or task.status != "cancelled":
            raise ConflictError(f"Task {task_id} has already {task.status if task else 'ended'}.")
        if changed:
            log("cancel", task)
        with suppress(UnavailableError):  # The worker that meets its message notes it too.
            self.queue.note(task)
            self.queue.withdraw(before)
        return self.lifecycle.shown(task)

    def undo_cancel(self, task_id: str) -> Task:
        """Queue a cancelled task again. Raises ConflictError for any other."""
        self.lifecycle.find(task_id)
        task, changed = self.store.change(task_id, lambda each: states.requeue(each, "cancelled"))
        if not (task and changed):
            raise ConflictError(f"Task {task_id} is not a cancelled task.")
        log("requeue", task)
        return self.lifecycle.shown(self._enqueue([task])[0])

    def dead_letters(self, limit: int = 10, offset: int = 0) -> builtins.list[Task]:
        """Failed tasks as they were when they failed, oldest first."""
        letters = map(self.lifecycle.read, self.queue.letters(offset, limit))
        return [self.lifecycle.shown(letter.task) for letter in letters]

    def requeue(self, task_id: str) -> Task:
        """Give a failed task all its retries again. Raises ConflictError for any other."""
        self.queue.ping()
        if task := self.store.get(task_id):
            letter: bytes | None = messages.write(task).encode()
        else:  # It may have expired; its letter does not.
            letter = self.queue.find_letter(task_id)
        if not letter:
            raise UnknownTaskError(f"There is no task {task_id}.")
        if not (again := self._requeue(letter)):
            raise ConflictError(f"Task {task_id} is not a failed task.")
        return again

    def requeue_oldest(self, limit: int) -> builtins.list[Task]:
        return [task for each in self.queue.letters(0, limit) if (task := self._requeue(each))]

    def hourly(self, day: date) -> builtins.list[HourlyMetrics]:
        self.queue.ping()
        return self.store.hourly(day)

    def probe_stores(self) -> None:
        """Raise unless both the database and the file store take writes."""
        self.store.probe()
        self.files.ping()

    def announce_store(self) -> None:
        """The API calls this about once a second, for its workers' `check_store`."""
        self.queue.announce_store(self.store.identity(), self.store.address)

    def check_store(self) -> None:
        """Raise SettingError if the API uses another store, and so would never see our results."""
        with suppress(UnavailableError):
            theirs = self.queue.announced_store()
            if theirs and theirs.get("identity") != self.store.identity():
                raise SettingError(
                    f"this worker's task store is {self.store.address}, but the web service uses "
                    f"another, at {theirs.get('address')}. Give both the same NHSA_STORE_URL, or "
                    "on one machine the same NHSA_DATA_DIR"
                )

    def _confirm(self, reader: str, tasks: Sequence[StoredTask]) -> None:
        """A caller who knows of these tasks, and submits the same again, wants new ones."""
        since = now() - timedelta(seconds=REPEAT_SECONDS)
        recent = {f"{reader}:{task.fingerprint}" for task in tasks if task.created_at > since}
        if reader and recent:
            with suppress(UnavailableError):
                self.queue.confirm([*recent])

    def _repeats(self, tasks: Sequence[StoredTask]) -> dict[str, StoredTask]:
        found = {}
        for task in tasks:
            if stored := self.store.get(task.id):
                if stored.fingerprint != task.fingerprint:
                    raise ConflictError("This Idempotency-Key was used for a different request.")
                found[task.id] = stored
        return found

    def _enqueue(self, tasks: Sequence[StoredTask]) -> Sequence[StoredTask]:
        """Queue stored tasks. An outage is no error here, as the `Reconciler` queues them later."""
        try:
            if tasks:
                self.queue.offer(tasks)
                self.store.mark_queued([task.id for task in tasks])
        except UnavailableError as error:
            logger.warning("Tasks stay pending", extra={"action": "enqueue", "error": error})
            return tasks
        return [task.model_copy(update={"status": "queued"}) for task in tasks]

    def _requeue(self, letter: bytes) -> Task | None:
        task = self.lifecycle.read(letter).task
        self.store.add([task])  # It may have expired, or be another program's.
        again, _ = self.store.change(task.id, states.requeue)
        self.queue.drop_letter(letter)
        if not again or again.status != "pending":
            return None
        log("requeue", again)
        return self.lifecycle.shown(self._enqueue([again])[0])


def _keyed_id(key: str | None, number: int) -> str | None:
    """The id for an idempotency key. A sharded store can keep only ids unique."""
    return key and str(uuid.uuid5(_IDEMPOTENT_IDS, f"{number} {key}"))


def _read_cursor(cursor: str) -> tuple[str, int]:
    with suppress(ValueError, OverflowError):
        moment, skip = base64.urlsafe_b64decode(f"{cursor}==").decode().split(" ")
        if 0 <= int(skip) < 2**31:
            return instant(datetime.fromisoformat(moment)), int(skip)
    raise CursorError("it must be the `next` of an earlier page")
