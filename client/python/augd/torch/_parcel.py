"""Carries samples from a worker to the training process.

A pipe would cost several copies of every image, and torch would give each tensor a shared-memory file.
"""

import io
import mmap
import os
import pickle
from multiprocessing.reduction import DupFd
from typing import Any

import torch

_SMALLEST_SHARED = 8192  # bytes; a batch of smaller buffers is through the pipe before a descriptor is
_ALIGNMENT = 64


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is torch.Tensor and value.dtype is not torch.bfloat16 and not value.is_sparse:
            return torch.as_tensor, (value.numpy(force=True),)
        return NotImplemented


class Parcel:
    """Unpickles as the samples that it was made from. Their large buffers travel in one anonymous file."""

    def __init__(self, samples: list[Any]) -> None:
        self._large: list[memoryview] = []
        stream = io.BytesIO()
        _Pickler(stream, 5, buffer_callback=self._stays_in_stream).dump(samples)
        self._stream = stream.getvalue()
        self._spans: list[tuple[int, int]] = []
        self._descriptor = self._write_large() if self._large else None

    def _stays_in_stream(self, buffer: pickle.PickleBuffer) -> bool:
        content = buffer.raw()
        if len(content) >= _SMALLEST_SHARED:
            self._large.append(content)
        return len(content) < _SMALLEST_SHARED

    def _write_large(self) -> Any:
        with open(os.memfd_create("augd-samples"), "wb") as file:
            for content in self._large:
                start = file.seek(-(-file.tell() // _ALIGNMENT) * _ALIGNMENT)
                self._spans.append((start, start + file.write(content)))
            self._large.clear()
            return DupFd(file.fileno())

    def __reduce__(self) -> tuple[Any, ...]:
        return _open, (self._stream, self._descriptor, self._spans)


def _open(stream: bytes, descriptor: Any, spans: list[tuple[int, int]]) -> Any:
    if descriptor is None:
        return pickle.loads(stream)
    with open(descriptor.detach(), "r+b", buffering=0) as file:
        memory = memoryview(mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED | mmap.MAP_POPULATE))
    return pickle.loads(stream, buffers=[memory[start:end] for start, end in spans])
