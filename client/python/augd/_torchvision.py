"""Recipes from torchvision's transforms, v1 and v2. It reads their attributes and imports nothing."""

from collections.abc import Iterator
from typing import Any

from ._errors import RecipeError

Step = dict[str, Any]

_RESIZING = "interpolation antialias"
_WARPING = "interpolation fill"

# A transform's op, and the attributes that are its parameters.
_OPS = {
    "AugMix": ("aug_mix", f"severity mixture_width chain_depth alpha all_ops {_WARPING}"),
    "AutoAugment": ("auto_augment", f"policy {_WARPING}"),
    "CenterCrop": ("center_crop", "size"),
    "ColorJitter": ("color_jitter", "brightness contrast saturation hue"),
    "CutMix": ("cutmix", "alpha"),
    "ElasticTransform": ("elastic_transform", f"alpha sigma {_WARPING}"),
    "GaussianBlur": ("gaussian_blur", "kernel_size sigma"),
    "GaussianNoise": ("gaussian_noise", "mean sigma clip"),
    "Grayscale": ("grayscale", "num_output_channels"),
    "MixUp": ("mixup", "alpha"),
    "Normalize": ("normalize", "mean std"),
    "Pad": ("pad", "padding fill padding_mode"),
    "RGB": ("rgb", ""),
    "RandAugment": ("rand_augment", f"num_ops magnitude num_magnitude_bins {_WARPING}"),
    "RandomAdjustSharpness": ("adjust_sharpness", "sharpness_factor p"),
    "RandomAffine": ("random_affine", f"degrees translate scale shear center {_WARPING}"),
    "RandomAutocontrast": ("autocontrast", "p"),
    "RandomChannelPermutation": ("random_channel_permutation", ""),
    "RandomCrop": ("random_crop", "size padding pad_if_needed fill padding_mode"),
    "RandomEqualize": ("equalize", "p"),
    "RandomErasing": ("random_erasing", "scale ratio value p"),
    "RandomGrayscale": ("random_grayscale", "p"),
    "RandomHorizontalFlip": ("horizontal_flip", "p"),
    "RandomInvert": ("invert", "p"),
    "RandomIoUCrop": (
        "random_iou_crop",
        "min_scale max_scale min_aspect_ratio max_aspect_ratio options trials",
    ),
    "RandomPerspective": ("random_perspective", f"distortion_scale {_WARPING} p"),
    "RandomPhotometricDistort": ("random_photometric_distort", "brightness contrast saturation hue p"),
    "RandomPosterize": ("posterize", "bits p"),
    "RandomResize": ("random_resize", f"min_size max_size {_RESIZING}"),
    "RandomResizedCrop": ("random_resized_crop", f"size scale ratio {_RESIZING}"),
    "RandomRotation": ("random_rotation", f"degrees expand center {_WARPING}"),
    "RandomShortestSize": ("random_shortest_size", f"min_size max_size {_RESIZING}"),
    "RandomSolarize": ("solarize", "threshold p"),
    "RandomVerticalFlip": ("vertical_flip", "p"),
    "RandomZoomOut": ("random_zoom_out", "fill side_range p"),
    "Resize": ("resize", f"size max_size {_RESIZING}"),
    "SanitizeBoundingBoxes": ("sanitize_bounding_boxes", "min_size min_area"),
    "ScaleJitter": ("scale_jitter", f"target_size scale_range {_RESIZING}"),
    "TrivialAugmentWide": ("trivial_augment_wide", f"num_magnitude_bins {_WARPING}"),
}
# Boxes are always clipped, and any kind of input is taken.
_NOTHING_TO_DO = ("ClampBoundingBoxes", "Identity", "PILToTensor", "ToImage", "ToPureTensor")
_CONVERSIONS = ("ConvertImageDtype", "ToDtype", "ToPILImage", "ToTensor")
_NESTING = {"RandomApply": "sequence", "RandomChoice": "one_of", "RandomOrder": "random_order"}
_FILTERS: dict[str | int, str] = {
    "nearest": "nearest",
    "bilinear": "bilinear",
    "bicubic": "bicubic",
    "nearest-exact": "nearest",
    0: "nearest",  # Pillow's numbers
    2: "bilinear",
    3: "bicubic",
}
_IMAGE_ONLY = ("aug_mix", "auto_augment", "rand_augment", "trivial_augment_wide")  # in torchvision
_COLOURS = ("fill", "threshold", "value")


def _name(transform: Any) -> str:
    """Empty for a user's class, which may share a name with torchvision's, or override it."""
    kind = type(transform)
    return kind.__name__ if kind.__module__.startswith(("torchvision.", "torch.nn.", "builtins")) else ""


def _children(transform: Any) -> list[Any] | None:
    if _name(transform) in ("Sequential", "ModuleList", "list", "tuple"):
        return list(transform)
    if _name(transform) == "Compose" or _name(transform) in _NESTING:
        return list(transform.transforms)
    return None


def _leaves(transform: Any) -> Iterator[Any]:
    children = _children(transform)
    if children is None:
        yield transform
    for child in children or ():
        yield from _leaves(child)


def _plain(value: Any) -> Any:
    value = getattr(value, "value", value)  # of an enum
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value] if len(value) != 1 else _plain(value[0])
    return value


def _by_type(table: dict[Any, Any], *types: str) -> Any:
    named = {getattr(key, "__name__", key): value for key, value in table.items()}
    return next((named[key] for key in (*types, "others") if key in named), None)


def _for_images(value: Any) -> Any:
    """v2 takes some arguments as a dict by type of input."""
    return _by_type(value, "Image", "Tensor", "Video") if isinstance(value, dict) else value


def _filter(transform: Any) -> str:
    value = _plain(transform.interpolation)
    if value not in _FILTERS:
        raise RecipeError(f"{_name(transform)}: augd has no {value} interpolation")
    return _FILTERS[value]


def _numbers(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _over_255(value: Any) -> Any:
    return [item / 255 for item in value] if isinstance(value, list) else value / 255


class _Converter:
    """Walks the transforms in order, following the range of the values that each would see."""

    def __init__(self, root: Any) -> None:
        # "bytes", "unit" (floats in 0..1), "wide" (floats in 0..255), or "unknown" without any conversion.
        converts = any(_name(leaf) in _CONVERSIONS for leaf in _leaves(root))
        self.range = "bytes" if converts else "unknown"

    def steps(self, transform: Any) -> list[Step]:
        name, children = _name(transform), _children(transform)
        if children is not None:
            return self._nest(transform, [self.steps(child) for child in children])
        if name in _CONVERSIONS:
            self._convert(transform)
        elif name == "ImageClassification":
            return self._evaluation(transform)
        elif name in _OPS:
            return [self._step(transform)]
        elif name not in _NOTHING_TO_DO:
            shown = getattr(transform, "__qualname__", type(transform).__qualname__)
            raise RecipeError(
                f"augd has no op for the transform {shown}: leave it out, or run it in the data set"
            )
        return []

    def _evaluation(self, preset: Any) -> list[Step]:
        """What a classifier's `weights.transforms()` does."""
        self.range = "unit"
        resizing = {"interpolation": _filter(preset), "antialias": preset.antialias is not False}
        return [
            {"op": "resize", "size": _plain(preset.resize_size), **resizing},
            {"op": "center_crop", "size": _plain(preset.crop_size)},
            {"op": "normalize", "mean": _plain(preset.mean), "std": _plain(preset.std)},
        ]

    def _nest(self, transform: Any, entries: list[list[Step]]) -> list[Step]:
        op = _NESTING.get(_name(transform))
        in_order = [step for entry in entries for step in entry]
        if op is None or not in_order:
            return in_order
        if op == "sequence":
            return [{"op": op, "p": transform.p, "steps": in_order}]
        step: Step = {"op": op, "steps": [entry[0] if len(entry) == 1 else entry for entry in entries]}
        if op == "one_of" and transform.p is not None:
            step["weights"] = list(transform.p)
        return [step]

    def _convert(self, transform: Any) -> None:
        name = _name(transform)
        dtype = _for_images(getattr(transform, "dtype", None))
        if name == "ToPILImage" and transform.mode not in (None, "RGB", "L"):
            raise RecipeError(f"augd has no op for ToPILImage(mode={transform.mode!r})")
        if name == "ToPILImage" or (dtype is not None and not dtype.is_floating_point):
            self.range = "bytes"
        elif self.range == "bytes" and (name == "ToTensor" or dtype is not None):
            self.range = "unit" if getattr(transform, "scale", True) else "wide"

    def _colour(self, value: Any) -> Any:
        numbers = _numbers(value)
        if self.range == "unit" or not any(numbers):
            return value
        whole = all(number == int(number) for number in numbers)
        in_bytes = self.range == "wide" or max(numbers) > 1 or (self.range == "bytes" and whole)
        return _over_255(value) if in_bytes else value

    def _step(self, transform: Any) -> Step:
        op, attributes = _OPS[_name(transform)]
        step: Step = {"op": op}
        for attribute in attributes.split():
            given = getattr(transform, attribute, None)
            value = _plain(_for_images(given))
            mask_fill = _plain(_by_type(given, "Mask")) if isinstance(given, dict) else None
            if isinstance(mask_fill, int | float) and op not in _IMAGE_ONLY:
                step["mask_fill"] = mask_fill
            if attribute == "interpolation":
                value = _filter(transform)
            elif attribute in _COLOURS and not isinstance(value, str | None):
                value = self._colour(value)
            if value is not None:
                step[attribute] = value
        if op == "normalize":
            if self.range == "wide":
                step.update(mean=_over_255(step["mean"]), std=_over_255(step["std"]))
            self.range = "unit"
        _adapt(step, transform)
        return step


def _adapt(step: Step, transform: Any) -> None:
    """Where a transform stores an argument in another form than it takes it."""
    match step:
        case {"op": "gaussian_blur", "sigma": [low, high]}:
            step["sigma"] = low if low == high else {"uniform": [low, high]}
        case {"op": "random_crop", "padding": [left, right, top, bottom]} if (
            ".v2" in type(transform).__module__
        ):
            step["padding"] = [left, top, right, bottom]
        case {"op": "random_erasing"}:
            step.setdefault("value", "random")
        case {"op": "random_iou_crop"}:
            step["sampler_options"] = _numbers(step.pop("options"))
        case {"op": "random_shortest_size"}:
            step["min_size"] = _numbers(step["min_size"])
        case {"op": "resize"} if "size" not in step:
            raise RecipeError("Resize: augd needs a `size`; `letterbox` fits an image by its long side")


def from_torchvision(transform: Any) -> list[Step]:
    """The recipe for a Compose or a single transform. One that augd has no op for is a RecipeError.

    Fills and thresholds that come before the conversion to float are taken to be in 0..255.
    """
    converter = _Converter(transform)
    steps = converter.steps(transform)
    if converter.range == "wide":
        steps.append({"op": "normalize", "mean": 0, "std": 1 / 255})
    return steps
