"""Moves batches to a device while the training loop works on the one before."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ._batch import Batch


def _each(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    return tree_map_only(torch.Tensor, function, value)


class Mover:
    """Without a device it only pins."""

    def __init__(self, device: torch.device | None) -> None:
        self._stream = None
        if device is not None and device.type == "cuda":
            self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
            device = self._stream.device  # "cuda" means the calling thread's current one
        self._device = device
        self._current = torch.cuda.current_device() if device is None else -1

    def deliver(self, batches: Iterator[Batch]) -> Iterator[tuple[Batch, Any]]:
        thread = ThreadPoolExecutor(1, "augd-copy")
        ahead = None
        try:
            for batch in batches:
                ready, ahead = ahead, (batch, thread.submit(self._move, batch))
                if ready:
                    yield ready[0], self._hand_over(ready[1])
            if ahead:
                yield ahead[0], self._hand_over(ahead[1])
        finally:
            thread.shutdown(wait=False, cancel_futures=True)

    def _move(self, batch: Batch) -> tuple[Any, Any]:
        value = batch.finish()
        if self._device is None:
            with torch.cuda.device(self._current):
                return _each(torch.Tensor.pin_memory, value), None
        if self._stream is None:
            return _each(lambda tensor: tensor.to(self._device), value), None
        with torch.cuda.stream(self._stream):
            # Torch reuses a pinned block only after the copy out of it has run.
            value = _each(lambda tensor: tensor.pin_memory().to(self._device, non_blocking=True), value)
            return value, self._stream.record_event()

    def _hand_over(self, moving: Future[tuple[Any, Any]]) -> Any:
        value, copied = moving.result()
        if copied is not None:
            stream = torch.cuda.current_stream(self._device)
            stream.wait_event(copied)
            _each(lambda tensor: tensor.record_stream(stream), value)
        return value
