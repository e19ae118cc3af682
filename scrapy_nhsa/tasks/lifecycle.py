"""The beginning and the end of a try, for a Scrapy worker and a claim over HTTP alike.

The order is always: the page, the store, the status cache, and only then may the lease be given
up. A process that dies in between leaves the message in Redis, and the next to get it carries on.
"""

import hashlib
import logging
from collections.abc import Mapping
from contextlib import suppress

from scrapy_nhsa.core.errors import UnavailableError
from scrapy_nhsa.storage.files import FileStore
from scrapy_nhsa.tasks import messages, states
from scrapy_nhsa.tasks.cookies import Cookie
from scrapy_nhsa.tasks.errors import UnknownTaskError
from scrapy_nhsa.tasks.messages import Message
from scrapy_nhsa.tasks.model import FINAL, StoredTask, Task
from scrapy_nhsa.tasks.queue import TaskQueue
from scrapy_nhsa.tasks.settings import TaskSettings
from scrapy_nhsa.tasks.states import TryResult
from scrapy_nhsa.tasks.store_base import Change, TaskStore
from scrapy_nhsa.tasks.vault import Vault

logger = logging.getLogger(__name__)


def log(action: str, task: StoredTask) -> None:
    fields: dict[str, object]
    fields = {"task_id": task.id, "worker_id": task.worker_id, "status": task.status}
    if action == "finish":
        fields |= {"duration": task.execution_time, "error": task.error}
    level = logging.WARNING if task.status == "failed" else logging.INFO
    logger.log(level, "Task %s is %s", task.id, task.status, extra={"action": action, **fields})


class TaskLifecycle:
    """Records each change of a task's state, in the store and then in Redis."""

    def __init__(
        self,
        settings: TaskSettings,
        store: TaskStore,
        files: FileStore,
        queue: TaskQueue,
        vault: Vault,
    ) -> None:
        self.settings = settings
        self.store, self.files, self.queue, self.vault = store, files, queue, vault

    def find(self, task_id: str) -> StoredTask:
        self.queue.ping()
        if not (task := self.store.get(task_id)):
            raise UnknownTaskError(f"There is no task {task_id}.")
        return task

    def shown(self, task: StoredTask) -> Task:
        return task.shown(self.vault.open_named(task.metadata))

    def read(self, entry: bytes, priority: int = 2) -> Message:
        return messages.read(entry, priority, self.vault)

    def begin(self, message: Message, worker_id: str, lease: str) -> StoredTask | None:
        """Mark the task as `processing` and return it, or None if there is nothing to fetch."""
        if message.problem:
            self.abandon(message, message.problem)
            return None

        def start(task: StoredTask) -> StoredTask | None:
            if message.task.status == "failed" and message.task.revision == task.revision:
                task = states.requeue(task) or task  # A dead letter, moved back by hand.
            return states.start(task, worker_id, lease)

        task, started = self._adopt(message, start)
        if not started:
            self.queue.note(task)
            log("skip", task)
            return None
        with suppress(UnavailableError):
            self.queue.note(task)
        log("start", task)
        return task

    def end(self, task_id: str, lease: str, outcome: TryResult) -> tuple[StoredTask | None, bool]:
        """End a try. Returns the task as it now is, and whether this try counted."""
        task, counted = self.store.change(task_id, lambda t: states.finish(t, lease, outcome))
        if outcome.page_key and not counted and (not task or task.status == "cancelled"):
            self.files.delete(outcome.page_key)
        if task and (counted or task.status in FINAL):
            log("finish" if counted else "discard", task)
            self.queue.note(task)
        return task, counted

    def abandon(self, message: Message, reason: str) -> None:
        """Fail a task that no worker can run."""
        task, _ = self._adopt(message, lambda task: states.abandon(task, reason))
        log("finish", task)
        self.queue.note(task)

    def delay(self, task: StoredTask) -> float:
        return states.retry_delay(self.settings.retry_delay, task.retry_count)

    def keep_page(self, task: StoredTask, body: bytes, suffix: str) -> tuple[str, str]:
        """Store the fetched page, and return its key and address. A later try overwrites it."""
        key = f"pages/{task.created_at.date()}/{_digest(task.id)[:32]}{suffix}"
        self.files.put(key, body)
        return key, key if self.files.local else f"{self.files.address}/{key}"

    def cookies(self, task: StoredTask) -> list[Cookie]:
        sealed = self.store.cookies(task.session_id) if task.session_id else []
        return [self.vault.open(cookie) for cookie in sealed]

    def keep_cookies(self, task: StoredTask, changes: Mapping[str, Cookie | None]) -> None:
        if task.session_id and changes:
            sealed = {
                _digest(f"{task.session_id}\n{identity}"): cookie and self.vault.seal(cookie)
                for identity, cookie in changes.items()
            }
            self.store.save_cookies(task.session_id, sealed)

    def _adopt(self, message: Message, change: Change) -> tuple[StoredTask, bool]:
        """Change the message's task. One that another program pushed is stored first."""
        while True:
            task, changed = self.store.change(message.task.id, change)
            if task:
                return task, changed
            self.store.add([message.task])


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
