"""What each part of a backup does."""

from abc import ABC, abstractmethod

from scrapy_nhsa.backup.bundle import Bundle
from scrapy_nhsa.core.options import Options


class Part(ABC):
    """One kind of data that a backup saves and restores."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @abstractmethod
    def save(self, bundle: Bundle) -> int:
        """Add this part to the backup, and count what it holds. The service may be running."""

    @abstractmethod
    def would_overwrite(self, bundle: Bundle) -> bool:
        """Whether `restore` would replace something. Raises NhsaError if it could not work."""

    @abstractmethod
    def restore(self, bundle: Bundle) -> None:
        """Make this part what it was. After an interruption it can be run again."""
