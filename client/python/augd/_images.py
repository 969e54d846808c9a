"""Brings images into the few forms that the extension reads."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._errors import RequestError
from ._inputs import Array, is_pil, is_tensor

_HWC = 1  # enum augd_layout
_PLAIN_PIL_MODES = ("L", "RGB", "RGBA", "F")
# Pillow gives each image fresh memory, whose page faults cost more than a copy into huge pages, which NumPy
# asks for in large arrays. With the pixels moved out, the next image reuses that memory.
_SMALLEST_MOVED = 64 << 10
_STORE_BYTES = 32 << 20


def batch_of(images: Any) -> Any:
    """A tuple of images, or one array or tensor of four axes."""
    if isinstance(images, list | tuple):
        return tuple(images)
    if getattr(images, "ndim", 1) != 1:  # one axis is a column of images, as pandas and Ray have
        if images.ndim != 4:
            raise RequestError(
                f"`images` must have 4 axes, not shape {tuple(images.shape)}: pass [image] for one image, "
                "or images[..., None] for a stack of grey ones"
            )
        return images
    if isinstance(images, str | bytes | bytearray | Mapping) or not isinstance(images, Iterable):
        raise RequestError("`images` must be a batch: pass [image] for one image")
    return tuple(images)


def _pil_pixels(image: Any) -> Array:
    if image.mode == "I" or image.mode.startswith("I;16"):
        return np.asarray(image).clip(0, 65535).astype(np.uint16)
    if image.mode not in _PLAIN_PIL_MODES:
        image = image.convert("L" if image.mode in ("1", "LA") else "RGB")
    return np.asarray(image)


class Converter:
    """For one request's images that are not arrays, bytes or text."""

    def __init__(self) -> None:
        self.failures: dict[int, str] = {}  # by index; each is sent as an empty file, which fails alone
        self._room: Array = np.empty(0, np.uint8)

    def __call__(self, image: Any, index: int, layout: int) -> tuple[Any, int, bool]:
        """A stand-in that is one of those, its layout, and whether it is bfloat16."""
        if is_tensor(image):
            torch = sys.modules["torch"]
            if image.dtype is torch.bfloat16:
                return image.detach().view(torch.int16).numpy(force=True).view(np.uint16), layout, True
            return image.numpy(force=True), layout, False
        if is_pil(image):
            return self._from_pil(image, index), _HWC, False
        if isinstance(image, os.PathLike):
            return os.fsdecode(image), layout, False
        if hasattr(image, "__array__"):
            return np.asarray(image), layout, False
        raise RequestError(
            f"sample {index}: an image is an array, a tensor, a PIL image, the bytes of a file or a path, "
            f"not {type(image).__name__}"
        )

    def _from_pil(self, image: Any, index: int) -> Array | bytes:
        try:
            pixels = _pil_pixels(image)
        except (OSError, ValueError) as error:  # Image.open() leaves the decoding until now
            name = os.fsdecode(getattr(image, "filename", ""))
            self.failures[index] = f"{name}: {error}" if name else str(error)
            return b""
        if not _SMALLEST_MOVED <= pixels.nbytes <= _STORE_BYTES:
            return pixels
        if len(self._room) < pixels.nbytes:
            self._room = np.empty(_STORE_BYTES, np.uint8)
        moved: Array = np.ndarray(pixels.shape, pixels.dtype, self._room)
        moved[...] = pixels
        self._room = self._room[pixels.nbytes :]
        return moved
