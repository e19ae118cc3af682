"""What can be wrong with a call to the task service, or with a page. None of it is an outage."""

from scrapy_nhsa.core.errors import NhsaError


class UnfitError(NhsaError):
    """The page cannot be read or is past a limit, and would be so at another try."""


class UnknownTaskError(LookupError):
    """There is no such task, or it has expired."""


class ConflictError(ValueError):
    """The task's state does not allow this."""


class CursorError(ValueError):
    """The cursor of a listing is not one that the service gave out."""
