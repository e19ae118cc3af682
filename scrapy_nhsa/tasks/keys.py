"""The only code that spells a key of the task service."""

from dataclasses import dataclass
from typing import Self

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.redis.connection import Connection
from scrapy_nhsa.tasks.settings import TaskSettings

LANES = ("high", "normal", "low")
"""For priority 1, 2 and any other."""


@dataclass(frozen=True)
class TaskKeys(Keys):
    """The task service's Redis keys.

    Those of the lease mechanism lie under `task_queue:`, but for its delayed set.
    """

    deployment: str
    """What every key begins with; often nothing."""

    @classmethod
    def from_options(cls, options: Options, connection: Connection) -> Self:
        name = TaskSettings(options).key_prefix
        if connection.cluster and "{" not in name:
            name = connection.tag(name or "tasks")
        deployment = name and f"{name}:"
        return cls(f"{deployment}task_queue", deployment)

    def __getitem__(self, part: str) -> str:
        if part == "delayed":
            return f"{self.deployment}retry_tasks"
        return super().__getitem__(part)

    def lane(self, name: str) -> str:
        return f"{self.deployment}crawl_tasks:{name}_priority"

    def status(self, task_id: str) -> str:
        return f"{self.deployment}task_status:{task_id}"

    def unconfirmed(self, request: str) -> str:
        """Hash: a recent submission whose reply its caller may not have got."""
        return f"{self.prefix}:unconfirmed:{request}"

    @property
    def store(self) -> str:
        """JSON: the identity and address of the running API's task store."""
        return f"{self.prefix}:store"

    @property
    def dead_letters(self) -> str:
        return f"{self.deployment}dead_letter_tasks"

    @property
    def recent(self) -> str:
        """Hash: how the tries of the last hour ended, by the second."""
        return self["recent"]
