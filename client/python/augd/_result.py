"""What a request returns."""

import json
import math
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native
from ._errors import CancelledError, SampleError, TimedOutError
from ._inputs import Array
from ._request import Request


@dataclass(eq=False, repr=False)
class Result:
    """One entry for each good sample, in request order; None where a field does not apply.

    With a `views` step, `images` and the fields from `masks` on are lists with one such entry a view.
    """

    images: Any
    """One array, or a list where sizes differ. It stays valid for as long as it is kept."""
    seeds: Array
    indices: Array
    """Each entry's index in the request."""
    errors: dict[int, str]
    """The cause for each skipped sample, by its index in the request."""
    for_partner: set[int]
    """The skipped samples that failed only because one that they mix with did."""
    views: int = 0
    """How many views there are; 0 without a `views` step."""
    drawn: list[list[dict[str, Any]]] | None = None
    masks: Any = None
    boxes: Any = None
    keypoints: Any = None
    kept: Any = None
    """For each instance that is left, its index in its sample."""
    kept_from: Any = None
    """Where mixing joined instances: the index in the request of the sample that each came from."""
    matrices: Any = None
    partners: Any = None
    """The index in the request of the sample mixed in, or the sample's own; N x 3 for a mosaic."""
    lambdas: Any = None
    angles: Any = None
    letterbox: Any = None

    def __repr__(self) -> str:
        present = ", ".join(
            name for name, value in vars(self).items() if isinstance(value, list | np.ndarray)
        )
        return f"<augd.Result of {len(self.indices)} samples, {len(self.errors)} skipped: {present}>"


def _table(rows: list[Array | None], padding: Array) -> Array:
    """Stacks rows of any lengths, filled up with each one's padding; a single column comes back flat."""
    width = max(1, *(len(row) for row in rows if row is not None))
    table = padding[:, None].repeat(width, axis=1)
    for line, row in zip(table, rows):
        if row is not None:
            line[: len(row)] = row
    return table[:, 0] if width == 1 else table


def _restore_masks(masks: Any, types: list[Any]) -> Any:
    if isinstance(masks, np.ndarray):
        return masks if None in set(types) else masks.astype(np.result_type(*set(types)), copy=False)
    return [
        mask if mask is None or kind is None else mask.astype(kind, copy=False)
        for mask, kind in zip(masks, types)
    ]


def _finish_view(view: dict[str, Any], indices: Array, mask_types: list[Any]) -> None:
    if "masks" in view:
        view["masks"] = _restore_masks(view["masks"], [mask_types[index] for index in indices])
    if "lambdas" in view:
        view["lambdas"] = np.array(view["lambdas"])
        view["partners"] = _table(view["partners"], indices)
    if "kept" in view and ("lambdas" in view or "kept_from" in view):
        sources = view.get("kept_from", [None] * len(indices))
        view["kept_from"] = [
            np.full_like(kept, index) if source is None and kept is not None else source
            for kept, source, index in zip(view["kept"], sources, indices)
        ]
    if "angles" in view:
        view["angles"] = _table(view["angles"], np.full(len(indices), math.nan))
    for name, blank in (("matrices", np.full((3, 3), math.nan)), ("letterbox", [1.0, 0.0, 0.0])):
        if name in view:
            view[name] = np.array([blank if entry is None else entry for entry in view[name]])


class Pending:
    """A request that the server is working on. Dropping it cancels the work."""

    def __init__(self, connection: "_native.Connection", request: Request) -> None:
        # The connection is held so that closing the client lets this request finish.
        self._running: tuple[_native.Job, _native.Connection] | None
        self._running = _native.submit(connection, request.native), connection
        del request.native  # the inputs have been copied
        self._request = request
        self._result: Result | None = None
        self._collecting = threading.Lock()

    def done(self) -> bool:
        """Whether wait() would return at once. Raises if the whole request has failed."""
        running = self._running
        return running is None or _native.wait(running[0], 0)

    def wait(self, timeout: float | None = None) -> Result:
        """Returns the result. After a timeout, in seconds, or Ctrl-C, the request is still running."""
        if running := self._running:
            if not _native.wait(running[0], math.inf if timeout is None else timeout):
                raise TimedOutError(f"the request is still running after {timeout} s")
            with self._collecting:
                self._result = self._result or self._collect(running[0])
            self._running = None
        if self._result is None:
            raise CancelledError("the request was cancelled")
        if (errors := self._result.errors) and not self._request.skips:
            index = min(own_errors(self._result))
            raise SampleError(index, errors[index])
        return self._result

    def cancel(self) -> None:
        """Tells the server to drop what is left of the work."""
        self._running = None

    def _collect(self, job: "_native.Job") -> Result:
        request = self._request
        views, seed_bytes, failures, drawn = _native.collect(job, request.layout)
        seeds = np.frombuffer(seed_bytes, np.uint64)
        indices = np.arange(len(seeds))
        errors = {index: cause for index, cause, _ in failures} | request.failures
        for_partner = {index for index, _, blameless in failures if blameless}
        if errors:
            indices = np.delete(indices, list(errors))
            seeds = seeds[indices]
        for view in views:
            if len(view) > 1:
                _finish_view(view, indices, request.mask_types)
        fields = views[0]
        if len(views) > 1 or request.has_views:
            fields = {name: [view.get(name) for view in views] for name in set().union(*views)}
            fields["views"] = len(views)
        if request.records:
            fields["drawn"] = [json.loads(text) for text in drawn]
        return Result(seeds=seeds, indices=indices, errors=errors, for_partner=for_partner, **fields)


def own_errors(result: Result) -> dict[int, str]:
    """Those of the samples that are bad themselves, or all if none is."""
    own = {index: cause for index, cause in result.errors.items() if index not in result.for_partner}
    return own or result.errors
