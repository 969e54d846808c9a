"""Inputs, all made from one folder of photos. A sample is a dict of an image and its targets."""

import functools
from pathlib import Path

import numpy as np
from PIL import Image
from workloads import SMALL_INPUT, TARGETS, make_targets

MOST_PHOTOS = 500
MOST_PIXELS = 1 << 25  # in a set of resized photos: more than any processor's cache holds


def as_samples(images, targets=()):
    return [
        {"image": image, **(make_targets(targets, *image.shape[:2]) if targets else {})} for image in images
    ]


class Photos:
    def __init__(self, folder, scratch):
        paths = sorted(path for path in Path(folder).rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
        if not paths:
            raise SystemExit(f"{folder} has no JPEG files")
        self.paths = [str(path) for path in paths[:MOST_PHOTOS]]
        self.scratch = Path(scratch)
        self.arrays = [np.array(Image.open(path).convert("RGB")) for path in self.paths]
        self.resized = functools.cache(self._resized)

    def _resized(self, width, height):
        arrays = self.arrays[: MOST_PIXELS // (width * height)]
        return [np.array(Image.fromarray(array).resize((width, height))) for array in arrays]

    def for_preset(self, preset, encoded=False):
        samples = as_samples(
            self.resized(32, 32) if preset in SMALL_INPUT else self.arrays, TARGETS.get(preset)
        )
        return (
            [{**sample, "image": path} for sample, path in zip(samples, self.paths)] if encoded else samples
        )

    def saved(self, arrays, name, **options):
        paths = [str(self.scratch / f"{index}-{name}") for index in range(len(arrays))]
        for array, path in zip(arrays, paths):
            Image.fromarray(array).save(path, **options)
        return paths

    def distinct_copies(self, count):
        """Paths of files that differ in a comment, so that a cache sees each as new."""
        paths = [self.scratch / f"copy-{index}.jpg" for index in range(count)]
        for index, path in enumerate(paths):
            data = Path(self.paths[index % len(self.paths)]).read_bytes()
            path.write_bytes(data[:2] + b"\xff\xfe\x00\x0a" + b"%08d" % index + data[2:])
        return [str(path) for path in paths]
