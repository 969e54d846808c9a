"""Whole recipes, and the ops that torchvision lacks."""

import json

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import augd
from op_helpers import LEVEL, photos, run, step, to_float

SIZES = {
    "cifar": [(32, 32)],
    "cifar_cutout": [(32, 32)],
    "simclr_views": [(224, 224)] * 2,
    "moco": [(224, 224)] * 2,
    "dino": [(224, 224)] * 2 + [(96, 96)] * 8,
    "segmentation": [(480, 480)],
    "ssd": [None],
    "large_scale_jitter": [(1024, 1024)],
    "yolo": [(640, 640)],
    "yolo_eval": [(640, 640)],
    "pose": [(256, 192)],
}


def flat(value, height=8, width=12):
    return np.full((height, width, 3), value, np.uint8)


def views_of(result):
    return result.images if result.views else [result.images]


def test_every_preset_runs_whole_and_replays(client):
    images = photos()[:2] * 2
    boxes = [np.array([[20, 30, 150, 160]], np.float32)] * len(images)
    for name, steps in client.presets().items():
        result = client.augment(images, name, seeds=range(len(images)), boxes=boxes, record=True)
        edited = client.augment(images, steps, seeds=result.seeds, boxes=boxes)
        replayed = client.augment(images, drawn=json.loads(json.dumps(result.drawn)), boxes=boxes)
        for size, *batches in zip(
            SIZES.get(name, [(224, 224)]), *map(views_of, (result, edited, replayed)), strict=True
        ):
            for first, *others in zip(*batches, strict=True):
                assert size in (None, first.shape[1:]) and np.isfinite(first).all() and first.std() > 0, name
                assert all(np.array_equal(first, other) for other in others), name


def test_imagenet_eval_is_torchvision_s(client):
    photo = np.tile(photos()[0], (3, 3, 1))[:375, :500]
    assert run(client, photo, step("resize", size=256)).shape == (256, 341, 3)
    expected = v2.CenterCrop(224)(v2.Resize(256)(torch.from_numpy(to_float(photo)).permute(2, 0, 1)))
    expected = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(expected)
    np.testing.assert_allclose(client.augment([photo], "imagenet_eval").images[0], expected, atol=LEVEL)


def test_copies_and_views_draw_differently(client):
    result = client.augment([photos()[0]] * 8, "simclr_views")
    assert len({image.tobytes() for view in result.images for image in view}) == 16


def test_mixup_blends_the_reversed_batch(client):
    images = np.stack([flat(value) for value in (10, 80, 130, 200, 250)])
    result = client.augment(images, [step("invert"), step("mixup")], seeds=range(5), layout="hwc")
    assert list(result.partners) == [4, 3, 2, 1, 0] and result.lambdas[2] == 1
    share, inverted = result.lambdas[:, None, None, None], 1 - images / 255
    np.testing.assert_allclose(result.images, share * inverted + (1 - share) * inverted[::-1], atol=1e-6)


def test_cutmix_returns_the_share_that_is_left(client):
    images = [flat(255)] * 20 + [flat(0)] * 20
    result = client.augment(images, [step("cutmix")], seeds=range(40))
    np.testing.assert_allclose(result.images[:20].mean((1, 2, 3)), result.lambdas[:20], atol=1e-6)
    assert set(np.unique(result.images)) == {0, 1} and result.lambdas.min() < 0.6


def test_a_request_that_would_take_long_to_draw_is_refused(client):
    recipe = [step("rotate", p=0, angle={"choice": [0] * 1000})] * 60
    assert len(client.augment([flat(0)] * 2000, recipe).images) == 2000
    with pytest.raises(augd.LimitError, match="draws; send fewer"):
        client.augment([flat(0)] * 2500, recipe)


def test_mosaic_lays_four_samples_around_its_centre(client):
    values = [20, 60, 160, 220, 240]
    images = [flat(value, 10, 20) for value in values]
    result = client.augment(images, [step("mosaic", size=40)], seeds=range(5), dtype="uint8", record=True)
    for index, (image, [tile]) in enumerate(zip(result.images, result.drawn)):
        x, y = tile["center"]
        assert 20 <= min(x, y) <= max(x, y) < 60 and len({index, *tile["partners"]}) == 4
        expected = np.full((80, 80), 114)
        for corner, sample in enumerate([index, *tile["partners"]]):
            left, top = x - 40 * (1 - corner % 2), y - 20 * (1 - corner // 2)
            expected[top : top + 20, max(left, 0) : left + 40] = values[sample]
        assert np.array_equal(image[0], expected)


@pytest.mark.parametrize(
    ("parameters", "size", "figures"),
    [
        ({}, (64, 64), (1.6, 0, 11)),
        ({"stride": 16}, (48, 64), (1.6, 0, 3)),
        ({"scale_up": False}, (64, 64), (1, 12, 19)),
    ],
)
def test_letterbox(client, parameters, size, figures):
    result = client.augment([flat(255, 26, 40)], [step("letterbox", size=64, **parameters)], dtype="uint8")
    ratio, left, top = figures
    expected = np.full(size, 114)
    expected[top : top + round(26 * ratio), left : left + round(40 * ratio)] = 255
    assert np.array_equal(result.images[0, 0], expected)
    np.testing.assert_allclose(result.letterbox[0], figures, rtol=1e-6)


def test_segmentation_pads_right_and_bottom_with_255(client):
    steps = client.presets()["segmentation"]
    steps[0]["size"] = 300
    result = client.augment([flat(255, 30, 40)], steps[:-1], masks=[np.full((30, 40), 7, np.uint8)])
    inside = np.pad(np.ones((300, 400), bool), [(0, 180), (0, 80)])
    assert np.array_equal(result.masks[0], np.where(inside, 7, 255))
    np.testing.assert_allclose(result.images[0, 0], inside, atol=1e-6)


def test_region_crop_centres_widens_and_turns_the_region(client):
    photo, regions = photos()[0], [[50, 40, 70, 104]]
    crop = step("region_crop", size=[64, 64], padding=1)
    np.testing.assert_allclose(
        run(client, photo, crop, regions=regions), photo[40:104, 28:92] / 255, atol=1e-6
    )
    turned = run(client, photo, {**crop, "angle": 90}, regions=regions)
    np.testing.assert_allclose(turned, np.rot90(photo[40:104, 28:92]) / 255, atol=1e-6)


def test_yolo_affine_spans_its_ranges(client):
    case = step("yolo_affine", size=[40, 60], degrees=10, translate=0.2, scale=0.5)
    result = client.augment([flat(0, 80, 120)] * 500, [case], seeds=range(500), matrices=True)
    forward = np.linalg.inv(result.matrices)
    centre = ((forward @ [59.5, 39.5, 1])[:, :2] + 0.5) / [60, 40]
    scale, degrees = (
        np.hypot(*forward[:, 0, :2].T),
        np.degrees(np.arctan2(forward[:, 0, 1], forward[:, 0, 0])),
    )
    for values, low, high in [(centre, 0.3, 0.7), (scale, 0.5, 1.5), (degrees, -10, 10)]:
        np.testing.assert_allclose([values.min(), values.max()], [low, high], atol=(high - low) / 50)


def test_noise_erasing_is_unclamped(client):
    patch = run(client, flat(0, 200, 200), step("erase", i=0, j=50, h=200, w=150, v="random"))
    assert not patch[:, :50].any()
    np.testing.assert_allclose([patch[:, 50:].mean(), patch[:, 50:].std()], [0, 1], atol=0.02)


def test_bicubic_clamps_only_while_an_integer_source_is_in_range(client):
    image = np.pad(flat(255), [(4, 4), (4, 4), (0, 0)])
    resize = step("resize", size=40, interpolation="bicubic")
    assert run(client, image, resize).max() == 1
    assert run(client, to_float(image), resize).max() > 1.05
    assert run(client, image, step("normalize", mean=0.5, std=0.5), resize).min() < -1.1


def test_a_mean_in_8_bit_units_is_refused_for_integer_pixels(client):
    normalize = step("normalize", mean=[123.7, 116.3, 103.5], std=58)
    with pytest.raises(augd.Error, match="step 1.*by 255"):
        run(client, flat(0), normalize)
    assert run(client, flat(255).astype(np.float32), normalize).max() == pytest.approx((255 - 103.5) / 58)


def test_each_view_has_its_own_letterbox(client):
    views = step(
        "views", counts=[2, 1, 1], steps=[step("letterbox", size=32), step("letterbox", size=128), []]
    )
    result = client.augment([flat(255, 48, 64)], [views])
    assert [view[0].tolist() for view in result.letterbox[:3]] == [[0.5, 0, 4], [0.5, 0, 4], [2, 0, 16]]
    assert result.letterbox[3] is None


def test_floats_in_8_bit_levels_are_not_saturated_to_white(client):
    image = flat(100, 8, 8).astype(np.float32)
    assert (client.augment([image], []).images == 100).all()
    assert "divide it by 255" in client.augment([image], [], dtype="uint8", on_error="skip").errors[0]


def test_moving_boxes_is_bounded(client):
    boxes = np.tile(np.float32([1, 1, 6, 6]), (4096, 1))
    flips = [step("horizontal_flip")] * 1024
    assert (client.augment([flat(0, 8, 8)], flips, boxes=[boxes]).boxes[0] == boxes).all()
    result = client.augment([flat(0, 8, 8)], flips, boxes=[np.vstack([boxes, boxes[:1]])], on_error="skip")
    assert "so many steps is over the limit" in result.errors[0]


def test_a_replayed_sample_does_not_take_the_region_from_others(client):
    result = client.augment([flat(0, 20, 20)] * 2, [], drawn=[[], None], regions=[[0, 0, 8, 6]] * 2)
    assert [image.shape for image in result.images] == [(3, 20, 20), (3, 6, 8)]


def test_a_mean_in_8_bit_levels_needs_an_image_scaled_to_them(client):
    images, caffe = [flat(181, 8, 8)], step("normalize", mean=123, std=58)
    noisy = client.augment(images, [step("gaussian_noise", clip=False), caffe], on_error="skip")
    assert "divide mean 123 and std 58 by 255" in noisy.errors[0]
    scaled = client.augment(images, [step("normalize", mean=0, std=1 / 255), caffe])
    np.testing.assert_allclose(scaled.images, 1, rtol=1e-5)
