"""HSV, noise, Darknet's crop and orientation, against their definitions in float64."""

import colorsys

import numpy as np
import pytest
from scipy import ndimage, stats

from op_helpers import LEVEL, assert_chance, assert_follows, draws, photos, run, step


def pixel(*values, dtype=np.float32):
    return np.array([[values]], dtype)


@pytest.mark.parametrize(
    ("colour", "parameters", "expected"),
    [
        ((0.8, 0.4, 0.2), {"hue": 0.25, "saturation": 1.5, "value": 1.5}, (0.2, 1.2, 0)),
        ((0.8, 0.4, 0.2), {"saturation": 0.5}, (0.8, 0.6, 0.5)),
        ((1, 0, 0), {"hue": -0.1}, (1, 0, 0.6)),
        ((200, 100, 50), {"saturation": 0}, (200, 200, 200)),
        *[((grey,) * 3, {"hue": 0.3, "saturation": 2}, (grey,) * 3) for grey in (0, 0.37, 1)],
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_hsv_values(client, colour, parameters, expected, dtype):
    result = run(client, pixel(*colour, dtype=dtype), step("adjust_hsv", **parameters))
    np.testing.assert_allclose(result, pixel(*expected), atol=1e-6 * max(*colour, 1))


@pytest.mark.parametrize(("hue", "saturation", "value"), [(0.1, 1, 1), (-0.45, 1.7, 0.6), (1.3, 0.2, 2)])
@pytest.mark.parametrize("scale", [1e-6, 1, 65535])
def test_hsv_matches_colorsys_at_any_scale(client, hue, saturation, value, scale):
    def adjust(colour):
        h, s, v = colorsys.rgb_to_hsv(*colour)
        return colorsys.hsv_to_rgb((h + hue) % 1, min(s * saturation, 1), v * value)

    image = (photos()[0][::6, ::6] / 255 * scale).astype(np.float32)
    result = run(client, image, step("adjust_hsv", hue=hue, saturation=saturation, value=value))
    expected = np.apply_along_axis(adjust, 2, image.astype(float))
    np.testing.assert_allclose(result, expected, atol=1e-5 * scale, rtol=0)


def noise(client, seed, shape=(1024, 512, 2)):
    return run(client, np.zeros(shape, np.uint8), step("gaussian_noise", sigma=1, clip=False), seed=seed)


def test_noise_is_normal(client):
    values = noise(client, 0).astype(float).ravel()
    error = 4 / np.sqrt(values.size)
    assert abs(values.mean()) < error
    assert abs(values.var() - 1) < error * np.sqrt(2)
    assert abs(stats.kurtosis(values)) < error * np.sqrt(24)
    assert_chance(abs(values) > 4, 2 * stats.norm.sf(4))
    assert_follows(values, stats.norm)


def test_noise_is_uncorrelated(client):
    first, second = noise(client, 1), noise(client, 2)
    by_parameter = [
        run(client, np.zeros_like(first), step("gaussian_noise", clip=False, seed=seed)) for seed in (7, 8)
    ]
    for a, b in [
        (first[1:], first[:-1]),
        (first[:, 1:], first[:, :-1]),
        (first[..., 0], first[..., 1]),
        (first, second),
        by_parameter,
    ]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 4 / np.sqrt(a.size)


def test_noise_counts_by_position_and_clamps(client):
    image = np.full((40, 50, 16), 128, np.uint8)
    noisy = step("gaussian_noise", mean=0.1, sigma=0.5, seed=5)
    whole = run(client, image, noisy)
    assert np.array_equal(whole, run(client, image, {**noisy, "clip": False}).clip(0, 1))
    assert np.median(whole) == pytest.approx(0.6, abs=0.02)
    window = run(client, image, noisy, step("crop", top=7, left=9, height=20, width=11))
    assert np.array_equal(window, whole[7:27, 9:20])


def levels_reference(image, saturation, exposure, scale, offset, clip, **_):
    top = image.max(2, keepdims=True)
    levels = (top - (top - image) * saturation) * exposure
    return (levels.clip(0, 1) if clip else levels) * scale + offset


def warp_reference(image, matrix, size, **_):
    y, x = np.indices(size)
    source = np.tensordot(matrix, [x, y, np.ones_like(x)], 1)[::-1]
    planes = [
        ndimage.map_coordinates(plane, source, order=1, mode="grid-constant")
        for plane in image.transpose(2, 0, 1)
    ]
    return np.dstack(planes)


def darknet_matrix(width, height, dx, dy, flipped, degrees):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    crop = np.array([[-1, 0, width - 1 - dx] if flipped else [1, 0, dx], [0, 1, dy]], float)
    centre = np.array([[0, 0, width / 2], [0, 0, height / 2]])
    return np.array([[cosine, -sine], [sine, cosine]]) @ (crop - centre) + centre


def test_darknet_levels_leave_saturation_unclamped(client):
    result = run(client, pixel(0.8, 0.4, 0.2), step("darknet_levels", saturation=1.5, exposure=1.5))
    np.testing.assert_allclose(result, pixel(1, 0.3, 0), atol=1e-6)


@pytest.mark.parametrize("extra", [{}, {"noadjust": True}, {"train": False}])
def test_darknet_crop_matches_its_definition(client, extra):
    crop = step(
        "darknet_crop", size=[90, 121], flip=True, angle=25, saturation=1.5, exposure=2, shift=0.2, **extra
    )
    result = client.augment(photos(), [crop], seeds=range(len(photos())), layout="hwc", record=True)
    for photo, image, (levels, warp) in zip(photos(), result.images, result.drawn):
        levelled = levels_reference(photo / 255, **levels)
        np.testing.assert_allclose(run(client, photo, levels), levelled, atol=1e-5)
        np.testing.assert_allclose(image, warp_reference(levelled, **warp), atol=LEVEL / 8)


def test_darknet_crop_draws(client):
    known = [[-0.98481, -0.17365, 20.63741], [-0.17365, 0.98481, 2.74933]]
    np.testing.assert_allclose(darknet_matrix(23, 17, 2.5, 1.25, True, 10), known, atol=1e-5)
    crop = step("darknet_crop", size=[12, 15], flip=True, angle=20, saturation=1.5, exposure=2, shift=0.4)
    drawn, rows = draws(client, crop, shape=(17, 23, 3), dtype="float16"), []
    for _, warp in drawn:
        matrix = np.array(warp["matrix"])
        flipped, degrees = matrix[0, 0] < 0, np.degrees(np.arcsin(-matrix[0, 1]))
        at_origin = darknet_matrix(23, 17, 0, 0, flipped, degrees)
        np.testing.assert_allclose(matrix[:, :2], at_origin[:, :2], atol=1e-12)
        rows.append([flipped, degrees, *np.linalg.solve(matrix[:, :2], (matrix - at_origin)[:, 2])])
    flipped, degrees, dx, dy = np.transpose(rows)
    assert_chance(flipped, 0.5)
    assert_follows(degrees, stats.uniform(-20, 40))
    assert_follows(dx, stats.uniform(0, 8))
    assert_follows(dy, stats.uniform(0, 5))
    for name, largest in [("saturation", 1.5), ("exposure", 2)]:
        gains = np.array([levels[name] for levels, _ in drawn])
        assert_chance(gains < 1, 0.5)
        assert_follows(np.maximum(gains, 1 / gains), stats.uniform(1, largest - 1))
    assert_follows(np.ravel([levels["offset"] for levels, _ in drawn]), stats.uniform(-1.2, 0.4))


def test_darknet_crop_without_training_is_centred(client):
    crop = step("darknet_crop", size=[12, 15], flip=True, angle=20, exposure=2, shift=0.4, train=False)
    [[levels, warp]] = draws(client, crop, shape=(17, 23, 3), dtype="float16", count=1)
    assert levels == step("darknet_levels", saturation=1, exposure=1, scale=2, offset=[-1] * 3, clip=False)
    assert warp["matrix"] == [[1, 0, 4], [0, 1, 2.5]]


def edge(degrees, side=96):
    """A noisy soft edge that brightens towards `degrees`, counter-clockwise as displayed."""
    y, x = np.indices((side, side)) - (side - 1) / 2
    along = x * np.cos(np.radians(degrees)) - y * np.sin(np.radians(degrees))
    grey = 0.5 + 0.3 * np.tanh(along / 4) + np.random.default_rng(0).normal(0, 0.02, along.shape)
    return np.dstack([grey] * 3).astype(np.float32)


def test_orientation_follows_a_turn_and_aligns(client):
    angles = np.arange(-180, 180, 7)
    images = [edge(angle) for angle in angles]
    align = step("align_orientation", padding_mode="edge")
    result = client.augment(images, [step("dominant_orientation"), align, step("dominant_orientation")])
    before, _, after = np.array(result.angles).T
    assert abs((before - angles + 180) % 360 - 180).max() < 3
    assert abs(after).max() < 3
    assert np.array_equal(run(client, images[0], step("dominant_orientation")), images[0])
