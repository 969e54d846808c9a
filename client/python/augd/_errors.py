"""The exceptions."""


class Error(Exception):
    """The base of every error that augd raises."""


class RequestError(Error, ValueError):
    """An argument is wrong."""


class RecipeError(RequestError):
    """The recipe is wrong. The message names the step and the mend."""


class LimitError(RequestError):
    """The request is over one of the server's stated limits."""


class SampleError(Error):
    """One sample is bad: `index` says which, and `cause` why."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(index, cause)
        self.index = index
        self.cause = cause

    def __str__(self) -> str:
        return f"sample {self.index}: {self.cause}"


class OutOfMemoryError(Error, MemoryError):
    """The client or the server ran out of memory."""


class TimedOutError(Error, TimeoutError):
    """A deadline or a timeout passed."""


class CancelledError(Error):
    """The request was cancelled."""


class UnavailableError(Error, ConnectionError):
    """No server answers, or it did not start."""


class DeniedError(Error, PermissionError):
    """The server, or its socket's permissions, refused this client."""


# By enum augd_status.
_CLASSES: dict[int, type[Error]] = {
    1: RequestError,
    2: RecipeError,
    3: RequestError,
    4: LimitError,
    5: OutOfMemoryError,
    6: TimedOutError,
    7: CancelledError,
    8: UnavailableError,
    9: DeniedError,
}


def from_status(status: int, message: str) -> Error:
    return _CLASSES.get(status, Error)(message)


for _class in (Error, SampleError, *_CLASSES.values()):
    _class.__module__ = "augd"
