"""One batch, from the data set's samples to what the training loop gets."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .._client import Client
from .._errors import RequestError, SampleError
from .._inputs import Array
from .._request import Options
from .._result import Result, own_errors
from . import _labels
from ._order import Ticket
from ._reading import File, Samples

_TARGET_FIELDS = ("masks", "boxes", "keypoints", "kept", "kept_from", "matrices", "letterbox")


@dataclass(frozen=True)
class Settings:
    client: Client
    dataset: Any
    recipe: str
    options: Options
    frames: int | None
    bfloat16: bool
    skips: bool
    reads_files: bool
    num_classes: int | None
    per_instance: Sequence[str]
    collate_fn: Callable[[list[Any]], Any] | None

    def class_count(self) -> int:
        dataset = self.dataset
        while not hasattr(dataset, "classes") and hasattr(dataset, "dataset"):
            dataset = dataset.dataset
        if self.num_classes is None and not hasattr(dataset, "classes"):
            raise RequestError("the recipe mixes samples, so labels become soft: pass `num_classes`")
        return self.num_classes or len(dataset.classes)


def _select(column: Any, rows: Sequence[int] | Array) -> Any:
    return column if len(rows) == len(column) else [column[row] for row in rows]


def _bytes_of(images: Any) -> int:
    return int(images.nbytes) if isinstance(images, np.ndarray) else sum(map(_bytes_of, images))


def _frames_of(clips: Any, frames: int) -> list[Any]:
    for clip in clips:
        if (
            isinstance(clip, str | bytes | memoryview | File)
            or not hasattr(clip, "__len__")
            or len(clip) != frames
        ):
            raise RequestError(
                f"with frames={frames}, each clip, and its targets, must have {frames} entries"
            )
    return list(itertools.chain.from_iterable(clips))


class Batch:
    """Submitted when made."""

    def __init__(self, settings: Settings, samples: Samples) -> None:
        self._settings = settings
        self.size = len(samples.ticket.indices)
        self.image_bytes = 0  # once finished
        self.errors: dict[int, str] = {}  # by index in the data set
        self._submit(samples)

    def cancel(self) -> None:
        self._pending.cancel()

    def finish(self) -> Any:
        """Waits for the batch. None if every sample was skipped."""
        result = self._pending.wait()
        while result.errors:
            if not self._note_errors(result):
                return None
            if (again := self._pending.wait()) is result:
                break
            result = again
        self.image_bytes = _bytes_of(result.images)
        form = self._samples.form
        images = self._images(result.images) if not result.views else [self._images(v) for v in result.images]
        labels = [self._labels(at, result) for at in range(len(self._samples.labels))]
        if form is dict:
            return {"image": images, **labels[0]} if isinstance(labels[0], dict) else (images, labels[0])
        return (images, *labels) if form is tuple else images

    def _submit(self, samples: Samples) -> None:
        settings = self._settings
        self._samples = samples
        options: Any = {**settings.options, "seeds": samples.ticket.seeds}
        images = _frames_of(samples.images, settings.frames) if settings.frames else samples.images
        if settings.reads_files and File in map(type, images):
            options["names"] = [image.name if type(image) is File else None for image in images]
            images = [image.content if type(image) is File else image for image in images]
        self._targets: dict[int, Sequence[Any]] = {}  # by column, one entry an image
        for at, column in enumerate(samples.labels):
            if self._holds_targets(column, images[0]):
                self._targets[at] = _frames_of(column, settings.frames) if settings.frames else column
                keywords = _labels.target_keywords(self._targets[at])
                if repeated := keywords.keys() & options.keys():
                    raise RequestError(f"a sample may hold its {min(repeated)} only once")
                options.update(keywords)
        if not settings.frames and any(boxes is not None for boxes in options.get("boxes", ())):
            self._check_columns(options["boxes"])
        self._pending = settings.client.submit(images, settings.recipe, **options)

    def _check_columns(self, boxes: Sequence[Any]) -> None:
        if any(isinstance(column[0], Mapping) for column in self._targets.values()):
            return
        for at, column in enumerate(self._samples.labels):
            if at not in self._targets and _labels.lists_instances(column, boxes):
                raise RequestError(
                    "classes beside the boxes would not follow those that are kept: "
                    'return (image, {"boxes": ..., "labels": ...})'
                )

    def _holds_targets(self, column: Any, image: Any) -> bool:
        first = column[0]
        if self._settings.frames and isinstance(first, list | tuple) and first:
            first = first[0]
        if isinstance(first, Mapping):
            return any(map(_labels.targets_in, [first] if self._settings.frames else column))
        return _labels.is_bare_target(first, image)

    def _note_errors(self, result: Result) -> bool:
        """Returns whether any sample is left. Runs the batch again if a bad one took others with it."""
        ticket, images, labels, form = self._samples
        frames = self._settings.frames or 1
        bad = {at // frames: cause for at, cause in own_errors(result).items()}
        if not self._settings.skips:
            raise SampleError(ticket.indices[min(bad)], bad[min(bad)])
        self.errors.update((ticket.indices[row], cause) for row, cause in bad.items())
        good = [row for row in range(len(ticket.indices)) if row not in bad]
        if good and len(result.indices) != len(good) * frames:
            ticket = Ticket(_select(ticket.indices, good), ticket.seeds[good])
            self._submit(Samples(ticket, _select(images, good), [_select(c, good) for c in labels], form))
        return bool(good)

    def _images(self, images: Any) -> Any:
        frames = self._settings.frames
        if isinstance(images, list):
            tensors = [self._tensor(image) for image in images]
            if frames:
                return [torch.stack(tensors[at : at + frames]) for at in range(0, len(tensors), frames)]
            return tensors
        return self._tensor(images.reshape(-1, frames, *images.shape[1:]) if frames else images)

    def _tensor(self, pixels: Array) -> torch.Tensor:
        if self._settings.bfloat16:
            return torch.from_numpy(pixels.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(pixels)

    def _labels(self, at: int, result: Result) -> Any:
        """One for all views, unless they differ by view."""
        if not result.views or (at not in self._targets and (at > 0 or result.lambdas is None)):
            return self._view_labels(at, result.indices, vars(result))
        fields = {name: getattr(result, name) for name in (*_TARGET_FIELDS, "partners", "lambdas")}
        views = [{name: v and v[view] for name, v in fields.items()} for view in range(result.views)]
        return [self._view_labels(at, result.indices, view) for view in views]

    def _view_labels(self, at: int, indices: Array, view: dict[str, Any]) -> Any:
        settings = self._settings
        frames = settings.frames or 1
        column = self._samples.labels[at]
        if at in self._targets:
            labels = self._moved(self._targets[at], indices, view)
        else:
            labels = (
                column
                if len(indices) == len(column) * frames
                else _select(column, indices[::frames] // frames)
            )
            labels = settings.collate_fn(list(labels)) if settings.collate_fn else _labels.collate(labels)
        has_class = at not in self._targets or (isinstance(labels, dict) and "label" in labels)
        if at > 0 or view["lambdas"] is None or not has_class:
            return labels
        partners = view["partners"].reshape(len(indices), -1)[::frames, 0]
        rows = np.searchsorted(indices, partners) // frames
        return _labels.soften(labels, rows, view["lambdas"][::frames], settings.class_count)

    def _moved(self, column: Sequence[Any], indices: Array, view: dict[str, Any]) -> Any:
        settings = self._settings
        fields = {name: view[name] for name in _TARGET_FIELDS}
        labels = _labels.moved(column, indices, fields, settings.per_instance)
        if frames := settings.frames:
            labels = [labels[first : first + frames] for first in range(0, len(labels), frames)]
        if settings.collate_fn:
            return settings.collate_fn(labels)
        if view["kept"] is None:
            return _labels.collate([_labels.collate(clip) for clip in labels] if frames else labels)
        if self._samples.form is dict:
            return {
                key: [label.get(key) for label in labels] for key in dict.fromkeys(itertools.chain(*labels))
            }
        return labels
