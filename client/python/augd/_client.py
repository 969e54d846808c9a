"""The connection to a server."""

import itertools
import json
import os
from collections.abc import Iterable
from typing import Any, Self, Unpack

import numpy as np

from . import _native
from ._errors import Error, RequestError
from ._inputs import Array, Recipe, as_array
from ._request import Options, Request, milliseconds
from ._result import Pending, Result

_ALIGNMENT = 64  # a cache line


class Client:
    """Threads may share one. In a forked child, or once unpickled, it connects again by itself."""

    def __init__(self, address: str | None, key_file: str | None, reconnect_ms: int, shared: bool) -> None:
        self._settings = key_file, reconnect_ms, shared
        self._closed = False
        self._connection: _native.Connection | None
        self._connection, self.address = _native.connect(address, *self._settings)

    def augment(self, images: Any, recipe: Recipe | None = None, **options: Unpack[Options]) -> Result:
        """Runs a recipe on a 4-D array, or a list of arrays, tensors, PIL images, encoded bytes or paths."""
        pending = self.submit(images, recipe, **options)
        try:
            return pending.wait()
        finally:
            pending.cancel()  # a traceback would keep it running

    def submit(self, images: Any, recipe: Recipe | None = None, **options: Unpack[Options]) -> Pending:
        """Starts augment() and returns. The inputs have been copied by then."""
        return Pending(self._connected(), Request(images, recipe, options))

    def explain(
        self, images: Any, recipe: Recipe | None = None, **options: Unpack[Options]
    ) -> dict[str, Any]:
        """What augment() would do: each sample's drawn recipe and plan, under "samples"."""
        return dict(json.loads(_native.explain(self._connected(), Request(images, recipe, options).native)))

    def share(self, images: Iterable[Any]) -> list[Array]:
        """Read-only copies of arrays or tensors, in memory that a local server reads in place.

        Requests from this client then need not copy them, which suits a data set held in memory.
        """
        arrays = [as_array(image) for image in images]
        ends = list(itertools.accumulate(-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in arrays))
        memory = _native.alloc(self._connected(), max(ends, default=0) + 1)
        for index, (array, start) in enumerate(zip(arrays, [0, *ends])):
            if array.dtype.kind not in "uf":
                raise RequestError(f"image {index} is not an array of pixels, but of {array.dtype}")
            copy = arrays[index] = np.ndarray(array.shape, array.dtype, memory, start)
            copy[...] = array
            copy.flags.writeable = False
        return arrays

    def peak_angles(self, histograms: Any) -> Array:
        """The interpolated peak of each row of an N x B histogram, in radians."""
        rows = np.ascontiguousarray(as_array(histograms), np.float32)
        if rows.ndim != 2:
            raise RequestError(f"`histograms` must be N x B, not shape {rows.shape}")
        angles = np.empty(len(rows), np.float32)
        _native.peak_angles(self._connected(), rows, len(rows), rows.shape[1], angles)
        return angles

    def stats(self) -> dict[str, Any]:
        """The server's counters."""
        return dict(json.loads(_native.stats(self._connected())))

    def ops(self) -> list[dict[str, Any]]:
        """Every op, with its parameters."""
        return list(json.loads(_native.ops(self._connected())))

    def presets(self) -> dict[str, list[dict[str, Any]]]:
        """Every preset's steps, by name."""
        presets = json.loads(_native.presets(self._connected()))
        return {name: preset["recipe"] for name, preset in presets.items()}

    def close(self) -> None:
        """Disconnects, once requests in flight have ended. Results stay valid."""
        self._closed = True
        self._connection = None

    def _connected(self) -> "_native.Connection":
        connection = self._connection
        if self._closed:
            raise Error("the client is closed")
        if connection is None:
            self._connection = connection = _native.connect(self.address, *self._settings)[0]
        return connection

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_connection": None}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<augd.Client of {self.address}>"


def connect(
    address: str | None = None,
    *,
    key_file: str | os.PathLike[str] | None = None,
    reconnect: float = 60,
    shared_memory: bool = True,
) -> Client:
    """Connects to `address`, else $AUGD_ADDRESS, else the system socket.

    `key_file` (else $AUGD_KEY_FILE) turns on TLS. After losing the server, the client tries for `reconnect`
    seconds to reach it again and resend unfinished work.
    """
    key_path = None if key_file is None else os.path.abspath(key_file)
    return Client(address, key_path, milliseconds(reconnect) if reconnect > 0 else -1, shared_memory)
