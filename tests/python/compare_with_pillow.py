"""Checks that every image under a folder decodes to Pillow's pixels, and alike whole, cropped and cached.

Usage: make check-files FILES=folder
"""

import collections
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import augd

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp"}
CROPS = 4


def pillow_pixels(file, mode="RGB"):
    with Image.open(file) as image:
        image = ImageOps.exif_transpose(image)
    if image.mode == "I;16":  # Pillow would clip these
        image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
    return np.atleast_3d(image.convert(mode))


def decode(client, file, recipe=(), **options):
    return client.augment([file], list(recipe), dtype="uint8", layout="hwc", **options).images[0]


def tolerance(data):
    """JPEG decoders may round differently, and Pillow cuts 16 bits to 8 where augd rounds."""
    return int(data.startswith(b"\xff\xd8") or (data.startswith(b"\x89PNG") and data[24] == 16))


def compare(path, uncached, cached, generator):
    """A verdict, and its detail."""
    try:
        whole = decode(uncached, path)
    except augd.SampleError as error:
        return "refused", error.cause
    try:
        expected = pillow_pixels(path)
    except OSError as error:
        return "wrong", f"{path}: Pillow refuses it: {error}"
    if whole.shape != expected.shape:
        return "wrong", f"{path}: shape {whole.shape}, but Pillow gives {expected.shape}"
    difference = np.abs(whole.astype(int) - expected).max()
    if difference > tolerance(path.read_bytes()):
        return "wrong", f"{path}: {difference} levels from Pillow"
    for _ in range(CROPS):
        (top, bottom), (left, right) = (
            sorted(generator.integers(side, size=2).tolist()) for side in whole.shape[:2]
        )
        crop = {"op": "crop", "top": top, "left": left, "height": bottom + 1 - top, "width": right + 1 - left}
        for client in uncached, cached:
            if not np.array_equal(decode(client, path, [crop]), whole[top : bottom + 1, left : right + 1]):
                return "wrong", f"{path}: {crop} differs from the whole image"
    return "within one level" if difference else "identical", None


def main(folder):
    paths = sorted(path for path in Path(folder).rglob("*") if path.suffix.lower() in SUFFIXES)
    counts, generator = collections.Counter(), np.random.default_rng(0)
    with augd.serve("--engine", "cpu", "--cache", "0") as plain, augd.serve("--engine", "cpu") as caching:
        clients = augd.connect(plain.address), augd.connect(caching.address)
        for path in paths:
            verdict, detail = compare(path, *clients, generator)
            counts[verdict] += 1
            if detail:
                print(f"{verdict}: {detail!r}")
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()) or "no images found")
    return int(counts["wrong"] > 0 or not paths)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
