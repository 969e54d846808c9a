"""Brings recipes, seeds and targets into the few forms that the extension reads."""

import array
import json
import operator
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import RecipeError, RequestError

Array: TypeAlias = NDArray[Any]
Recipe: TypeAlias = Sequence[Mapping[str, Any]] | str | os.PathLike[str]

_MASK_TYPES = (np.uint8, np.uint16, np.int32)


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_pil(value: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(value, sys.modules["PIL.Image"].Image)


def as_array(value: Any) -> Array:
    return value.numpy(force=True) if is_tensor(value) else np.asarray(value)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise RecipeError(
        f"a recipe holds only lists, dicts, numbers and text, not {type(value).__name__}; "
        "augd.from_torchvision() converts transforms"
    )


_encode = json.JSONEncoder(default=_plain, allow_nan=False, separators=(",", ":")).encode


def recipe_text(recipe: Recipe) -> str:
    if isinstance(recipe, str):
        return recipe
    if isinstance(recipe, os.PathLike):
        with open(recipe, "rb") as file:
            content = file.read()
        return content.decode(json.detect_encoding(content), "replace")
    try:
        return _encode(recipe)
    except RecipeError:
        raise
    except (TypeError, ValueError) as error:
        raise RecipeError(f"the recipe cannot be written as JSON: {error}") from None


def seeds_of(seeds: Any, count: int, frames: int) -> Array:
    if getattr(seeds, "ndim", None) == 0 or not isinstance(seeds, Iterable):
        raise RequestError(
            "`seeds` takes one integer a sample: a single one would give every batch the same draws"
        )
    if hasattr(seeds, "ndim"):
        values = as_array(seeds)
        if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
            raise RequestError(f"`seeds` must be integers, one a sample, not {values.dtype} {values.shape}")
    else:
        try:
            unsigned = [seed + 2**64 if -(2**63) <= seed < 0 else seed for seed in map(operator.index, seeds)]
            values = np.asarray(array.array("Q", unsigned))
        except (TypeError, OverflowError):
            raise RequestError("`seeds` must be integers of 64 bits") from None
    if frames > 1 and len(values) * frames == count:
        values = values.repeat(frames)
    if len(values) != count:
        raise RequestError(f"`seeds` has {len(values)} entries for {count} images")
    return np.ascontiguousarray(values, np.uint64)


def column(name: str, entries: Any, count: int, read: Callable[[Any], Any]) -> tuple[Any, ...] | None:
    """Reads a keyword that takes one entry a sample, where any entry may be None."""
    if entries is None:
        return None
    if isinstance(entries, str | bytes | Mapping) or not isinstance(entries, Iterable):
        raise RequestError(f"`{name}` takes one entry a sample")
    values = list(entries)
    if len(values) != count:
        raise RequestError(f"`{name}` has {len(values)} entries for {count} images")
    for index, entry in enumerate(values):
        try:
            values[index] = None if entry is None else read(entry)
        except (TypeError, ValueError) as error:
            raise RequestError(f"{name}[{index}]: {error}") from None
    return tuple(values)


def read_mask(mask: Any) -> Any:
    """A path, a file's bytes, or an array of any integer type."""
    if isinstance(mask, str | os.PathLike):
        return os.fsdecode(mask)
    if isinstance(mask, bytes | bytearray | memoryview):
        return mask
    labels = as_array(mask)
    if is_pil(mask) and labels.ndim == 3:
        raise ValueError(f"the mask is {mask.mode}: turn its colours into one channel of labels")
    if labels.dtype.kind not in "biu":
        raise ValueError(f"masks hold integer labels, not {labels.dtype}")
    return labels


def narrow_mask(mask: Any) -> Any:
    """In a type that the server takes."""
    if not isinstance(mask, np.ndarray) or mask.dtype in _MASK_TYPES:
        return mask
    narrow = mask.astype(np.uint8 if mask.dtype == bool else np.int32)
    if mask.itemsize >= narrow.itemsize > 1 and not np.array_equal(narrow, mask):
        raise ValueError("its labels do not fit 32 bits")
    return narrow


def returned_type(mask: Any) -> Any:
    """The mask's own type, or None for the server's: a bool or int8 could not hold a fill of 255."""
    if isinstance(mask, np.ndarray) and (mask.ndim == 3 or mask.itemsize > 1):
        return mask.dtype
    return None


def _floats(value: Any, shape: tuple[int | None, ...], expected: str) -> Array:
    values = np.ascontiguousarray(as_array(value), np.float32)
    if values.shape == (0,) and shape[0] is None:
        return values.reshape([length or 0 for length in shape])
    if values.ndim != len(shape) or values.shape[-1] != shape[-1]:
        raise ValueError(f"expected {expected}, not shape {values.shape}")
    return values


def read_boxes(boxes: Any) -> Array:
    form = getattr(getattr(boxes, "format", None), "name", "XYXY")  # torchvision's BoundingBoxes say
    if form != "XYXY":
        raise ValueError(f"the boxes are {form}: convert them to XYXY")
    return _floats(boxes, (None, 4), "N x 4 (x1, y1, x2, y2)")


def read_keypoints(keypoints: Any) -> Array:
    return _floats(keypoints, (None, None, 3), "N x K x 3 (x, y, visibility)")


def read_region(region: Any) -> Array:
    return _floats(region, (4,), "x1, y1, x2, y2")
