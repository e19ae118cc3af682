"""What a caller of the task service can get wrong. None of it is an outage."""


class UnknownTaskError(LookupError):
    """There is no such task, or it has expired."""


class ConflictError(ValueError):
    """The task's state does not allow this."""


class CursorError(ValueError):
    """The cursor of a listing is not one that the service gave out."""
