"""Unusual inputs, each beside its tuned neighbour."""

import numpy as np
from photos import as_samples
from PIL import Image
from race import BATCH_SIZE, race, through_loader
from timing import number, print_table, times
from workloads import CROP, FLIP, NORMALIZE

ORIENTATION = 0x112


def cases(bench):
    """Each name's neighbour and a function that gives (timer, units of work in an image)."""
    photos = bench.photos
    arrays = photos.arrays

    def case(images, recipe="basic", server=None, sizes=None, steps=1, **options):
        pixels = np.mean([array.shape[0] * array.shape[1] for array in sizes or arrays])
        timer = through_loader(server or bench.server("--cache", "0"), as_samples(images), recipe, **options)
        return timer, pixels * steps

    def converted(function, *arguments, **options):
        return lambda: case([function(array) for array in arrays], *arguments, **options)

    def jpeg(name, sizes=arrays, **options):
        return case(photos.saved(sizes, name, quality=90, **options), sizes=sizes)

    def chain(pairs):
        steps = [{"op": "adjust_saturation", "saturation_factor": 1.1}, {"op": "rotate", "angle": 3}] * pairs
        return lambda: case(arrays, [CROP, *steps, NORMALIZE], steps=len(steps))

    def planar(array):
        return np.ascontiguousarray(array.transpose(2, 0, 1))

    def large():
        return photos.resized(3840, 2160)

    turned = Image.Exif()
    turned[ORIENTATION] = 6
    grey_recipe = [CROP, FLIP, {"op": "normalize", "mean": 0.45, "std": 0.225}]
    return {
        "uint8 HWC": (None, lambda: case(arrays)),
        "AVX2 only": ("uint8 HWC", lambda: case(arrays, server=bench.server(cpu="avx2"))),
        "uint8 CHW": ("uint8 HWC", converted(planar)),
        "uint16 HWC": ("uint8 HWC", converted(lambda array: array * np.uint16(257))),
        "float16 HWC": ("uint8 HWC", converted(lambda array: (array / 255).astype(np.float16))),
        "float32 HWC": ("uint8 HWC", converted(lambda array: array / np.float32(255))),
        "float32 CHW": ("float32 HWC", converted(lambda array: planar(array) / np.float32(255))),
        "a window of a wider array": ("uint8 HWC", converted(lambda a: np.hstack([a, a])[:, : a.shape[1]])),
        "reversed channels": ("uint8 HWC", converted(lambda array: array[..., ::-1])),
        "every second column": ("uint8 HWC", converted(lambda array: array.repeat(2, 1)[:, ::2])),
        "one channel": ("uint8 HWC", converted(lambda array: array[..., :1].copy(), grey_recipe)),
        "batch of 1": ("uint8 HWC", lambda: case(arrays, batch_size=1)),
        "batch of 1,024": (
            "uint8 HWC",
            lambda: case(arrays, server=bench.server("--memory", "12G"), batch_size=1024),
        ),
        "4K source": ("uint8 HWC", lambda: case(large(), sizes=large(), batch_size=BATCH_SIZE // 8)),
        "4:4:4 JPEG": (None, lambda: jpeg("444.jpg", subsampling=0)),
        "4:2:0 JPEG": ("4:4:4 JPEG", lambda: jpeg("420.jpg", subsampling=2)),
        "progressive 4:2:0 JPEG": ("4:2:0 JPEG", lambda: jpeg("scans.jpg", subsampling=2, progressive=True)),
        "turned 4:2:0 JPEG": ("4:2:0 JPEG", lambda: jpeg("turned.jpg", subsampling=2, exif=turned)),
        "4K 4:2:0 JPEG": ("4:2:0 JPEG", lambda: jpeg("4k.jpg", large(), subsampling=2)),
        "4 steps": (None, chain(2)),
        "40 steps": ("4 steps", chain(20)),
    }


def cliff_rows(bench):
    table = cases(bench)
    for name, (neighbour, make) in table.items():
        if neighbour and bench.wants(name):
            (timer, units), (neighbour_timer, neighbour_units) = make(), table[neighbour][1]()
            rate, neighbour_rate = race([timer, neighbour_timer], bench.quick)
            yield name, number(rate), neighbour, times(neighbour_rate * neighbour_units / (rate * units))


def cliffs(bench):
    columns = ["Input to `basic`", "Images/s", "Neighbour", "Cost per source pixel (and step), against it"]
    print_table("Unusual inputs", columns, cliff_rows(bench))
