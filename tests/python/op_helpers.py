"""Photos, and short ways to run steps. $AUGD_TEST_PHOTOS names a folder to use in place of scikit-learn's."""

import functools
import os
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import stats
from sklearn.datasets import load_sample_images

LEVEL = 1 / 255
DRAWS = 4000
# Draws are seeded, so a test that passes always does. This bound lets hundreds of them pass by right.
LEAST_P_VALUE = 1e-4


@functools.cache
def photos():
    if folder := os.environ.get("AUGD_TEST_PHOTOS"):
        paths = sorted(path for path in Path(folder).rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
        return [np.array(Image.open(path).convert("RGB")) for path in paths[:: max(len(paths) // 12, 1)]]
    china, flower = load_sample_images().images
    return [china[100:301, 60:364].copy(), flower[90:340, 230:417].copy()]


def to_float(image):
    return image.astype(np.float32) * np.float32(1 / 255)


def step(op, **parameters):
    return {"op": op, **parameters}


def run(client, image, *steps, seed=0, **options):
    """One HWC image through the steps, as float32 HWC."""
    options = {"input_layout": "hwc", "layout": "hwc", **options}
    return np.array(client.augment([image], list(steps), seeds=[seed], **options).images[0])


def draws(client, *steps, shape=(48, 64, 3), count=DRAWS, dtype="uint8", **options):
    """The drawn recipes of `count` samples."""
    images = [np.zeros(shape, np.uint8)] * count
    return client.augment(images, list(steps), seeds=range(count), record=True, dtype=dtype, **options).drawn


def assert_same_numbers(ours, theirs):
    """Each column of two tables of draws comes from one distribution."""
    ours, theirs = (np.array(rows, float).reshape(len(rows), -1).round(5) for rows in (ours, theirs))
    assert ours.shape[1] == theirs.shape[1]
    for column in range(ours.shape[1]):
        p_value = stats.ks_2samp(ours[:, column], theirs[:, column], method="asymp").pvalue
        assert p_value > LEAST_P_VALUE, f"column {column}"


def assert_same_kinds(ours, theirs):
    """Two lists of hashable draws come from one distribution, and neither often has what the other lacks."""
    counts = Counter(ours), Counter(theirs)
    table = np.array([[count[kind] for kind in counts[0] | counts[1]] for count in counts])
    for kind in counts[0].keys() ^ counts[1].keys():
        assert counts[0][kind] + counts[1][kind] < 15, kind
    common = table.sum(0) >= 10
    table = np.column_stack([table[:, common], table[:, ~common].sum(1) + 1])
    assert stats.chi2_contingency(table).pvalue > LEAST_P_VALUE


def assert_follows(values, distribution):
    assert stats.kstest(values, distribution.cdf).pvalue > LEAST_P_VALUE


def assert_chance(happened, chance):
    assert stats.binomtest(int(np.sum(happened)), len(happened), chance).pvalue > LEAST_P_VALUE
