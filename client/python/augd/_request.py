"""The keywords of a request, checked and put in the extension's order."""

import math
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from . import _inputs
from ._errors import RequestError
from ._images import Converter, batch_of
from ._inputs import Recipe

if TYPE_CHECKING:
    from . import _native

# Each in the order of its enum in augd_types.h or augd_request.h.
_DTYPES = ("float32", "float16", "bfloat16", "uint8")
_LAYOUTS = ("chw", "hwc")
_DECODES = ("rgb", "grey", "rgba", "unchanged")
_EXIF_RULES = (None, "apply", "ignore")
_INT32_MAX = 2**31 - 1


class Options(TypedDict, total=False):
    """The keywords of Client.augment(); docs/python.md describes them."""

    seeds: Iterable[int] | None
    drawn: Iterable[Recipe | None] | None
    names: Iterable[str | os.PathLike[str] | None] | None
    masks: Iterable[Any] | None
    boxes: Iterable[Any] | None
    keypoints: Iterable[Any] | None
    regions: Iterable[Any] | None
    dtype: Any
    layout: Literal["chw", "hwc"]
    input_layout: Literal["chw", "hwc"] | None
    decode: Literal["rgb", "grey", "rgba", "unchanged"]
    exif: Literal["apply", "ignore"] | None
    mask_fill: int | None
    frames: int
    deadline: float | None
    record: bool
    matrices: bool
    on_error: Literal["raise", "skip"]


def choice(name: str, value: Any, choices: tuple[Any, ...]) -> int:
    if value not in choices:
        raise RequestError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


def dtype_name(dtype: Any) -> str:
    """Of a name, a NumPy type or a torch one."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def milliseconds(seconds: float) -> int:
    return max(1, math.ceil(min(seconds * 1000, _INT32_MAX)))


class Request:
    """`native` is what the extension sends; the rest says how to present the result."""

    def __init__(self, images: Any, recipe: Recipe | None, options: Options) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        if recipe is None and options.get("drawn") is None:
            raise RequestError("pass a recipe, or `drawn` to replay; the recipe [] only decodes and converts")
        batch = batch_of(images)
        text = None if recipe is None else _inputs.recipe_text(recipe)
        self.layout = choice("layout", options.get("layout", "chw"), _LAYOUTS)
        self.skips = bool(choice("on_error", options.get("on_error", "raise"), ("raise", "skip")))
        self.records = options.get("record", False)
        self.has_views = text is not None and '"views"' in text
        self.mask_types: list[Any] = []
        converter = Converter()
        self.failures = converter.failures
        seeds = options.get("seeds")
        self.native: _native.Request = (
            batch,
            converter,
            text,
            None if seeds is None else _inputs.seeds_of(seeds, len(batch), options.get("frames", 1)),
            self._columns(options, len(batch)),
            self._settings(options),
        )

    def _columns(self, options: Options, count: int) -> tuple[tuple[Any, ...] | None, ...]:
        drawn = _inputs.column("drawn", options.get("drawn"), count, _inputs.recipe_text)
        if drawn:
            self.has_views |= '"views"' in (drawn[0] or "")
        masks = _inputs.column("masks", options.get("masks"), count, _inputs.read_mask)
        if masks:
            self.mask_types = [_inputs.returned_type(mask) for mask in masks]
        return (
            _inputs.column("names", options.get("names"), count, os.fsdecode),
            drawn,
            _inputs.column("masks", masks, count, _inputs.narrow_mask),
            _inputs.column("boxes", options.get("boxes"), count, _inputs.read_boxes),
            _inputs.column("keypoints", options.get("keypoints"), count, _inputs.read_keypoints),
            _inputs.column("regions", options.get("regions"), count, _inputs.read_region),
        )

    def _settings(self, options: Options) -> tuple[int, ...]:
        deadline, mask_fill = options.get("deadline"), options.get("mask_fill")
        frames = options.get("frames", 1)
        if not 1 <= frames <= _INT32_MAX:
            raise RequestError(f"`frames` must be 1 or more, not {frames}")
        if mask_fill is not None and abs(mask_fill) > _INT32_MAX:
            raise RequestError(f"`mask_fill` must fit the masks' type, which {mask_fill} does not")
        return (
            choice("input_layout", options.get("input_layout"), (None, *_LAYOUTS)) - 1,
            choice("dtype", dtype_name(options.get("dtype", "float32")), _DTYPES),
            self.layout,
            choice("decode", options.get("decode", "rgb"), _DECODES),
            choice("exif", options.get("exif"), _EXIF_RULES),
            frames,
            0 if deadline is None else milliseconds(deadline),
            mask_fill is not None,
            mask_fill or 0,
            self.records,
            options.get("matrices", False),
        )
