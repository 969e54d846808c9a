"""How fast each preset could go if moving its bytes, and libjpeg-turbo's decoding, were all of the work."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from catalogue import preset_timer
from race import race
from timing import CORES, number, print_table
from workloads import SMALL_INPUT

COPY_BYTES = 128 << 20  # more than any processor's cache holds
KEYWORDS = {"mask": "masks", "boxes": "boxes", "keypoints": "keypoints", "region": "regions"}


def bandwidth():
    """Bytes read and written a second, with every core copying."""
    pairs = [(np.ones(COPY_BYTES, np.uint8), np.ones(COPY_BYTES, np.uint8)) for _ in range(CORES)]
    durations = []
    with ThreadPoolExecutor(CORES) as pool:
        for _ in range(10):
            start = time.perf_counter()
            list(pool.map(lambda pair: np.copyto(*pair), pairs))
            durations.append(time.perf_counter() - start)
    return 2 * COPY_BYTES * CORES / min(durations)


def source_window(shape, outputs, matrices):
    """(left, top, width, height) of the source pixels that any view shows."""
    corners = []
    for output, matrix in zip(outputs, matrices):
        height, width = output.shape[1:]
        points = matrix @ [[0, width - 1, 0, width - 1], [0, 0, height - 1, height - 1], [1, 1, 1, 1]]
        corners.append(points[:2] / points[2])
    points = np.hstack(corners).T.clip(0, [shape[1] - 1, shape[0] - 1])
    low, high = np.floor(points.min(0)).astype(int), np.ceil(points.max(0)).astype(int)
    return *low, *(high + 1 - low)


def windows_and_bytes(client, samples, preset):
    windows, moved = [], 0
    for seed, sample in enumerate(samples):
        targets = {KEYWORDS[kind]: [value] for kind, value in sample.items() if kind != "image"}
        result = client.augment([sample["image"]], preset, seeds=[seed], matrices=True, **targets)
        outputs, matrices = (
            [view[0] for view in (field if result.views else [field])]
            for field in (result.images, result.matrices)
        )
        windows.append(source_window(sample["image"].shape, outputs, matrices))
        moved += 3 * windows[-1][2] * windows[-1][3] + sum(output.nbytes for output in outputs)
    return windows, moved / len(samples)


def libjpeg_rate(bench, windows):
    """With every core decoding at once."""
    lines = "".join(
        f"{' '.join(map(str, window))} {path}\n" for window, path in zip(windows, bench.photos.paths)
    )

    def run(_):
        return float(subprocess.check_output([bench.build / "bench/libjpeg_rate"], input=lines, text=True))

    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(run, range(CORES)))


def floor_row(bench, preset, bytes_a_second):
    samples = bench.photos.for_preset(preset)
    windows, moved = windows_and_bytes(bench.client, samples, preset)
    timers = [preset_timer(bench.server(), samples, preset)]
    if preset not in SMALL_INPUT:
        timers.append(
            preset_timer(bench.server("--cache", "0"), bench.photos.for_preset(preset, True), preset)
        )
        timers.append(lambda _: libjpeg_rate(bench, windows))
    rate, *from_jpeg = race(timers, bench.quick)
    floor = bytes_a_second / moved
    jpeg_cells = [number(1 / (1 / floor + 1 / from_jpeg[1])), number(from_jpeg[0])] if from_jpeg else ["", ""]
    return f"`{preset}`", number(moved / 1000), number(floor), number(rate), *jpeg_cells


def floors(bench):
    bytes_a_second = bandwidth()
    rows = (
        floor_row(bench, preset, bytes_a_second) for preset in bench.client.presets() if bench.wants(preset)
    )
    columns = ["Preset", "kB moved", "Floor, decoded", "augd", "Floor, from JPEG", "augd, no cache"]
    print_table(f"Floors, at {number(bytes_a_second / 1e9)} GB/s", columns, rows)
