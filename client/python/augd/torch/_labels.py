"""Finds masks, boxes and keypoints among labels, puts the moved ones back, and collates."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from .._errors import RequestError
from .._inputs import Array, as_array, is_pil

# A target's key in a label, and the keyword and result field that it goes by.
_KEYWORDS = {
    "mask": "masks",
    "masks": "masks",
    "boxes": "boxes",
    "keypoints": "keypoints",
    "region": "regions",
}
_TV_TENSORS = {"Mask": "masks", "BoundingBoxes": "boxes", "KeyPoints": "keypoints"}
USUAL_PER_INSTANCE = (
    *("labels", "label", "class_labels", "class_ids", "classes", "cls", "category_id", "category_ids"),
    *("area", "iscrowd", "difficult"),
)
_SMALLEST_MASK_SIDE = 16  # below it, an array beside an encoded image is a table of some other kind


def as_tensor(values: Array) -> torch.Tensor:
    return torch.from_numpy(values.astype(np.int32) if values.dtype == np.uint16 else values)


def _possible_sides(array: Any) -> set[tuple[int, ...]]:
    """Channels may come first or last."""
    return {tuple(array.shape[:2]), tuple(array.shape[-2:])}


def is_bare_target(label: Any, image: Any) -> bool:
    """An array is a mask if it has the image's size or, where only the server knows that, is large."""
    if type(label).__name__ in _TV_TENSORS or is_pil(label):
        return True
    if getattr(label, "ndim", 0) < 2:
        return False
    sides = _possible_sides(label)
    if is_pil(image):
        return (image.height, image.width) in sides
    if getattr(image, "ndim", 0) >= 2:
        return bool(sides & _possible_sides(image))
    return max(map(min, sides)) >= _SMALLEST_MASK_SIDE


def targets_in(label: Any) -> dict[str | None, str]:
    """Each target's key and keyword. The key is None for a label that is itself a target."""
    if not isinstance(label, Mapping):
        return {} if label is None else {None: _TV_TENSORS.get(type(label).__name__, "masks")}
    found = {key: _KEYWORDS.get(key) or _TV_TENSORS.get(type(value).__name__) for key, value in label.items()}
    targets = {key: keyword for key, keyword in found.items() if keyword}
    if len(set(targets.values())) < len(targets):
        raise RequestError(f"a label may hold one target of each kind, not {list(targets)}")
    return targets


def _spare_axis(key: str | None, target: Any) -> int | None:
    """A semantic mask may be 1 x H x W or H x W x 1. Under "masks" the first axis counts instances."""
    if key not in (None, "mask") or getattr(target, "ndim", 0) != 3:
        return None
    return next((axis for axis in (0, 2) if target.shape[axis] == 1), None)


def target_keywords(labels: Sequence[Any]) -> dict[str, list[Any]]:
    """The keywords of augment() for a column of labels. Any label may lack any target."""
    keywords: dict[str, list[Any]] = {}
    for index, label in enumerate(labels):
        for key, keyword in targets_in(label).items():
            target = label if key is None else label[key]
            if keyword == "masks" and (axis := _spare_axis(key, target)) is not None:
                target = as_array(target).squeeze(axis)
            keywords.setdefault(keyword, [None] * len(labels))[index] = target
    return keywords


def _length(value: Any) -> int | None:
    return len(value) if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0 else None


def lists_instances(column: Sequence[Any], boxes: Sequence[Any]) -> bool:
    """Whether each label has one entry for each of its sample's boxes."""
    return all(_length(label) == len(own) for label, own in zip(column, boxes) if own is not None)


def _instance_keys(label: Mapping[str, Any], per_instance: Sequence[str]) -> list[str]:
    """Those with one entry an instance. Under the same key, others keep the class of the whole image."""
    counts = {_length(label[key]) for key in targets_in(label) if key and key != "region"}
    return [key for key in per_instance if _length(label.get(key)) in counts - {None}]


def _like(key: str | None, given: Any, values: Array) -> torch.Tensor:
    axis = _spare_axis(key, given) if values.ndim == 2 else None
    return as_tensor(values if axis is None else np.expand_dims(values, axis))


def _entries(values: Any) -> Array:
    """NumPy would make an empty list float64, and detectors refuse such classes."""
    return np.empty(0, np.int64) if isinstance(values, list | tuple) and not values else as_array(values)


def _follow(labels: Sequence[Any], key: str, own: int, kept: Array, sources: Array | None) -> Any:
    """The entries under `key` of the instances that are left, from whichever samples they came."""
    if sources is None or not len(kept):
        entries = _entries(labels[own][key])[kept]
    else:
        tables = {source: _entries(labels[source][key]) for source in set(sources.tolist())}
        entries = np.array([tables[source][at] for source, at in zip(sources.tolist(), kept)])
    return as_tensor(entries) if entries.dtype.kind in "biuf" else entries.tolist()


def moved(
    labels: Sequence[Any], indices: Array, view: dict[str, Any], per_instance: Sequence[str]
) -> list[Any]:
    """The labels of the good samples, with their targets as `view` has them."""
    results = []
    for row, own in enumerate(indices.tolist()):
        entries = {name: values[row] for name, values in view.items() if values is not None}
        label, kept, sources = labels[own], entries.get("kept"), entries.get("kept_from")
        if not isinstance(label, Mapping):
            keyword = targets_in(label).get(None)
            results.append(_like(None, label, entries[keyword]) if keyword else label)
            continue
        result = dict(label)
        for source in {own} if sources is None else {own, *sources.tolist()}:
            for key, keyword in targets_in(labels[source]).items():
                if entries.get(keyword) is not None:
                    result[key] = _like(key, labels[source][key], entries[keyword])
            if kept is not None:
                for key in _instance_keys(labels[source], per_instance):
                    result[key] = _follow(labels, key, own, kept, sources)
        for key, name in (("matrix", "matrices"), ("letterbox", "letterbox")):
            if name in entries:
                result[key] = torch.from_numpy(entries[name])
        results.append(result)
    return results


def collate(labels: Any) -> Any:
    """As torch does, but tensors of differing shapes stay a list."""
    if isinstance(labels, torch.Tensor):
        return labels
    first = labels[0]
    if type(first) is int or isinstance(first, np.number):
        return torch.from_numpy(np.array(labels))
    if type(first) is dict:
        return {key: collate([label[key] for label in labels]) for key in first}
    if isinstance(first, torch.Tensor | np.ndarray) and any(label.shape != first.shape for label in labels):
        return [torch.as_tensor(label) for label in labels]
    return list(labels) if first is None else default_collate(list(labels))


def soften(labels: Any, partners: Array, lambdas: Array, class_count: Callable[[], int]) -> Any:
    """Mixes collated labels as their images were mixed. `partners` counts rows of `labels`."""
    if isinstance(labels, dict) and "label" in labels:
        return {**labels, "label": soften(labels["label"], partners, lambdas, class_count)}
    if not isinstance(labels, torch.Tensor):
        raise RequestError(
            'a recipe that mixes needs labels that are class numbers or vectors (in a dict, under "label"), '
            "or masks, boxes or keypoints"
        )
    if labels.ndim == 1 and not labels.is_floating_point():
        classes = class_count()
        if labels.min() < 0 or labels.max() >= classes:
            raise RequestError(f"labels must lie in 0..{classes - 1}, since there are {classes} classes")
        labels = torch.zeros(len(labels), classes).scatter_(1, labels.long()[:, None], 1.0)
    if not labels.is_floating_point() and labels.shape[1:] == (1,) and labels.max() > 1:
        raise RequestError("a class number that is to be mixed must be a scalar, not a vector of one entry")
    labels = labels if labels.is_floating_point() else labels.float()
    shares = torch.from_numpy(lambdas).to(labels.dtype).reshape(-1, *[1] * (labels.ndim - 1))
    return torch.lerp(labels[torch.from_numpy(partners)], labels, shares)
