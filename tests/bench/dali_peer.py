"""Prints the rate of DALI's CPU pipeline on `basic`. It may need a Python of its own.

Usage: dali_peer.py SECONDS BATCH_SIZE FILE...
"""

import itertools
import sys

from nvidia.dali import fn, pipeline_def, types
from timing import CORES, batch_rate
from workloads import MEAN, STD


@pipeline_def
def basic(paths):
    files, labels = fn.readers.file(files=paths, random_shuffle=True, initial_fill=len(paths))
    images = fn.decoders.image_random_crop(
        files, output_type=types.RGB, random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3]
    )
    images = fn.resize(images, size=[224, 224])
    mean, std = [255 * value for value in MEAN], [255 * value for value in STD]
    return fn.crop_mirror_normalize(images, mean=mean, std=std, mirror=fn.random.coin_flip()), labels


if __name__ == "__main__":
    seconds, batch_size = float(sys.argv[1]), int(sys.argv[2])
    pipeline = basic(sys.argv[3:], batch_size=batch_size, num_threads=CORES, device_id=None)
    batches = (pipeline.run() for _ in itertools.count())
    next(batches)
    print(batch_rate(batches, batch_size, seconds))
