from collections.abc import Callable
from typing import Any, NewType

from numpy.typing import NDArray

Connection = NewType("Connection", object)
Job = NewType("Job", object)
Daemon = NewType("Daemon", object)

# Images, their converter, the recipe, seeds, the columns in the order of READERS, and the options.
Request = tuple[
    Any,
    Callable[[Any, int, int], tuple[Any, int, bool]],
    str | None,
    NDArray[Any] | None,
    tuple[tuple[Any, ...] | None, ...],
    tuple[int, ...],
]

version: str

def connect(
    address: str | None, key_file: str | None, reconnect_ms: int, shared_memory: bool, /
) -> tuple[Connection, str]: ...
def submit(connection: Connection, request: Request, /) -> Job: ...
def explain(connection: Connection, request: Request, /) -> str: ...
def wait(job: Job, seconds: float, /) -> bool: ...

# Each view's fields, the seeds, each failure (index, cause, for_partner) and the drawn recipes.
def collect(
    job: Job, layout: int, /
) -> tuple[list[dict[str, Any]], bytearray, list[tuple[int, str, bool]], list[str]]: ...
def alloc(connection: Connection, size: int, /) -> Any: ...
def peak_angles(
    connection: Connection, histograms: NDArray[Any], rows: int, bins: int, angles: NDArray[Any], /
) -> None: ...
def stats(connection: Connection, /) -> str: ...
def ops(connection: Connection, /) -> str: ...
def presets(connection: Connection, /) -> str: ...
def serve(program: bytes, /, *arguments: bytes) -> tuple[Daemon, int, list[str]]: ...
def stop(daemon: Daemon, /) -> int: ...
