"""Resizing against torchvision, and the values that other libraries get wrong."""

import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as tv

MODES = {
    "bilinear": InterpolationMode.BILINEAR,
    "bicubic": InterpolationMode.BICUBIC,
    "nearest": InterpolationMode.NEAREST_EXACT,
}


def resize(client, image, size, dtype="float32", **options):
    recipe = [{"op": "resize", "size": list(size), **options}]
    return client.augment([image], recipe, dtype=dtype, input_layout="hwc").images[0]


def test_shrinking_antialiases_by_default(client):
    row = np.array([0, 0, 0, 255, 0, 0, 0, 255], np.uint8).reshape(1, 8, 1)
    assert resize(client, row, (1, 2), "uint8").ravel().tolist() == [46, 73]
    assert resize(client, row, (1, 2), "uint8", antialias=False).ravel().tolist() == [0, 0]


@pytest.mark.parametrize("interpolation", MODES)
@pytest.mark.parametrize("white", [np.uint8(255), np.float32(1)])
def test_white_stays_white(client, white, interpolation):
    image = np.full((941, 941, 3), white)
    error = np.abs(resize(client, image, (10, 10), interpolation=interpolation) - 1).max()
    assert error <= (2e-6 if interpolation == "bicubic" else 0)


# Odd outputs of odd inputs have no ties for nearest.
@pytest.mark.parametrize(
    ("source", "size"),
    [
        ((375, 501), (223, 225)),
        ((31, 17), (101, 95)),
        ((1, 1), (5, 3)),
        ((3001, 3), (3, 201)),
        ((5, 4001), (61, 3)),
    ],
)
@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("interpolation", MODES)
@pytest.mark.parametrize("integers", [True, False])
def test_noise_resizes_as_in_torchvision(client, integers, interpolation, antialias, source, size):
    levels = np.random.default_rng(0).integers(0, 256, (*source, 3), np.uint8)
    floats = (levels / 255).astype(np.float32)
    expected = tv.resize(
        torch.from_numpy(floats).permute(2, 0, 1), list(size), MODES[interpolation], antialias=antialias
    )
    got = resize(
        client, levels if integers else floats, size, interpolation=interpolation, antialias=antialias
    )
    np.testing.assert_allclose(got, expected.clamp(0, 1) if integers else expected, rtol=0, atol=0.25 / 255)
