"""Masks, boxes and keypoints follow the pixels."""

import random

import numpy as np
import pytest

import augd


def black(height, width):
    return np.zeros((height, width, 3), np.uint8)


def floats(values):
    return np.array(values, np.float32)


def test_a_mask_is_sampled_at_pixel_centres(client):
    mask = np.arange(6, dtype=np.uint8).reshape(1, 6)
    result = client.augment(
        [black(1, 6)], [{"op": "resize", "size": [1, 2]}], masks=[mask], input_layout="hwc"
    )
    assert result.masks[0].tolist() == [[1, 4]]


@pytest.mark.parametrize(("dtype", "fill"), [(np.uint8, 255), (np.uint16, 65535), (np.int32, -100)])
def test_a_turned_mask_gains_only_its_fill(client, dtype, fill):
    mask = (np.random.default_rng(0).integers(0, 2, (50, 60)) * 15).astype(dtype)
    recipe = [{"op": "rotate", "angle": 30, "interpolation": "bicubic", "fill": 0.5}]
    turned = client.augment([black(50, 60)], recipe, masks=[mask], mask_fill=fill).masks[0]
    assert turned.dtype == dtype
    assert set(np.unique(turned)) == {0, 15, fill}


def test_the_request_s_mask_fill_beats_the_step_s(client):
    recipe = [{"op": "pad", "padding": 1, "mask_fill": 255}]
    masks = [np.ones((8, 8), np.uint8)]
    assert client.augment([black(8, 8)], recipe, masks=masks).masks[0][0, 0] == 255
    assert client.augment([black(8, 8)], recipe, masks=masks, mask_fill=0).masks[0][0, 0] == 0


def test_a_mask_with_a_leading_axis_is_padded_like_one_without(client):
    mask = np.ones((4, 600), np.uint8)
    recipe = [{"op": "pad_to", "size": [8, 600], "mask_fill": 255}]
    flat, stacked = (
        client.augment([black(4, 600)], recipe, masks=[each], input_layout="hwc")
        for each in (mask, mask[None])
    )
    assert flat.masks[0][-1, 0] == stacked.masks[0][0, -1, 0] == 255


@pytest.mark.parametrize("sign", [1, -1])
def test_labels_are_exact_up_to_their_limit(client, sign):
    mask = np.full((8, 8), sign * (2**24 - 1), np.int32)
    recipe = [{"op": "resize", "size": [5, 11]}]
    assert (client.augment([black(8, 8)], recipe, masks=[mask]).masks[0] == mask[0, 0]).all()
    with pytest.raises(augd.SampleError, match="16777215"):
        client.augment([black(8, 8)], recipe, masks=[mask + sign])


def test_a_mask_of_another_size_is_refused(client):
    with pytest.raises(augd.SampleError, match="9x8"):
        client.augment([black(8, 9)], [], masks=[np.zeros((9, 8), np.uint8)])


def test_a_flipped_box(client):
    result = client.augment(
        [black(480, 640)], [{"op": "horizontal_flip"}], boxes=[floats([[0, 0, 100, 100]])]
    )
    assert result.boxes[0].tolist() == [[540, 0, 640, 100]]


def test_a_flip_swaps_left_and_right(client):
    recipe = [{"op": "horizontal_flip", "pairs": [[0, 1]]}]
    result = client.augment([black(50, 100)], recipe, keypoints=[floats([[[10, 5, 2], [30, 6, 1]]])])
    assert result.keypoints[0].tolist() == [[[69, 6, 1], [89, 5, 2]]]


def test_keypoints_scale_as_pixel_indices(client):
    result = client.augment(
        [black(10, 10)], [{"op": "resize", "size": [20, 40]}], keypoints=[floats([[[2, 3, 1]]])]
    )
    assert result.keypoints[0].tolist() == [[[9.5, 6.5, 1]]]


def test_a_box_just_outside_is_clipped(client):
    result = client.augment([black(40, 60)], [], boxes=[floats([[-1e-4, 5, 60.001, 40.0001]])])
    assert result.boxes[0].tolist() == [[0, 5, 60, 40]]


def test_no_boxes_in_or_none_left(client):
    boxes = [np.zeros((0, 4), np.float32), floats([[0, 0, 5, 5]]), floats([[0, 0, 5, 5], [25, 25, 35, 35]])]
    recipe = [{"op": "crop", "top": 20, "left": 20, "height": 20, "width": 20}, {"op": "random_iou_crop"}]
    result = client.augment([black(40, 40)] * 3, recipe, boxes=boxes, seeds=[1, 2, 3])
    assert [each.shape for each in result.boxes] == [(0, 4), (0, 4), (1, 4)]
    assert [each.tolist() for each in result.kept] == [[], [], [1]]


def test_masks_do_not_change_the_image(client):
    image = np.random.default_rng(0).integers(0, 256, (60, 70, 3), np.uint8)
    recipe = [
        {"op": "elastic_transform"},
        {"op": "align_orientation"},
        {"op": "random_resized_crop", "size": [32, 32]},
    ]
    alone = client.augment([image], recipe, seeds=[5])
    assert np.array_equal(
        client.augment([image], recipe, seeds=[5], masks=[image[..., 0]]).images, alone.images
    )


def test_a_box_keeps_its_mask_s_place_after_align_orientation(client):
    boxes = floats([[0, 0, 3, 3], [18, 18, 22, 22]])
    recipe = [{"op": "align_orientation"}, {"op": "center_crop", "size": 10}]
    result = client.augment([black(40, 40)], recipe, boxes=[boxes], masks=[np.ones((2, 40, 40), np.uint8)])
    assert result.boxes[0].tolist() == [[0, 0, 0, 0], [3, 3, 7, 7]]
    assert result.masks[0].shape == (2, 10, 10)


SMOOTH = {"interpolation": "bilinear"}
UPRIGHT = [
    {"op": "horizontal_flip"},
    {"op": "vertical_flip"},
    {"op": "resize", "size": {"integers": [90, 170]}},
    {"op": "random_crop", "size": [110, 100], "padding": 12, "pad_if_needed": True},
    {"op": "center_crop", "size": [101, 140]},
    {"op": "pad", "padding": [3, 10, 20, 0]},
    {"op": "random_resized_crop", "size": [120, 130], "scale": [0.6, 1]},
    {"op": "letterbox", "size": [150, 140], "fill": 0},
    {"op": "random_zoom_out", "side_range": [1, 1.3], "p": 1},
    {"op": "yolo_affine", "size": [128, 128], "scale": 0.2, "fill": 0},
    {"op": "random_affine", "degrees": 0, "translate": [0.2, 0.2], "scale": [0.8, 1.3], **SMOOTH},
]
SLANTED = [
    {"op": "random_rotation", "degrees": 180, **SMOOTH},
    {"op": "random_rotation", "degrees": 40, "expand": True, "interpolation": "nearest"},
    {"op": "random_affine", "degrees": 30, "shear": [-15, 15], "interpolation": "bicubic"},
    {"op": "random_perspective", "distortion_scale": 0.3, "p": 1},
    {"op": "elastic_transform", "alpha": 60, "sigma": 6},
    {"op": "align_orientation"},
]


def painted(rng):
    """A round marker in red and a filled box in green, with their keypoint, box and mask."""
    x, y, left, top = (rng.randrange(30, 80) for _ in range(4))
    right, bottom = left + rng.randrange(12, 40), top + rng.randrange(12, 35)
    rows, columns = np.mgrid[:120, :130]
    image = black(120, 130)
    image[..., 0] = np.rint(255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 6))
    image[top:bottom, left:right, 1] = 255
    image[..., 2] = 255
    targets = {"keypoints": [[[x, y, 1]]], "boxes": [[left, top, right, bottom]]}
    return image, {name: [floats(values)] for name, values in targets.items()}, image[..., 1] // 255


def extent(filled):
    rows, columns = np.nonzero(filled)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.mark.parametrize("steps", [UPRIGHT, UPRIGHT + SLANTED * 2], ids=["upright", "slanted"])
def test_painted_targets_are_where_the_results_say(client, steps):
    rng = random.Random(0)
    found = 0
    for seed in range(300):
        recipe = rng.choices(steps, k=rng.randint(1, 4))
        image, targets, mask = painted(rng)
        # With a second set the keypoints do not leave with the box.
        targets["keypoints"][0] = np.repeat(targets["keypoints"][0], 2, axis=0)
        result = client.augment([image], recipe, seeds=[seed], masks=[mask], matrices=True, **targets)
        red, green, blue = result.images[0]
        slanted = sum(step in SLANTED for step in recipe)
        rough = any(
            step["op"] == "elastic_transform" or step.get("interpolation") == "nearest" for step in recipe
        )

        x, y, visible = result.keypoints[0][0, 0]
        near = np.s_[max(round(y) - 7, 0) : round(y) + 8, max(round(x) - 7, 0) : round(x) + 8]
        if not visible:
            assert red.max() < 0.99, (seed, recipe)
        elif blue[near].shape == (15, 15) and blue[near].min() > 0.99:
            rows, columns = np.mgrid[near]
            centre = [np.average(each, weights=red[near] ** 2) for each in (columns, rows)]
            assert centre == pytest.approx([x, y], abs=0.8 if rough else 0.15), (seed, recipe)
            source = result.matrices[0] @ [x, y, 1]
            assert rough or source[:2] / source[2] == pytest.approx(
                targets["keypoints"][0][0, 0, :2], abs=1e-3
            )
            found += 1

        if (green > 0.5).sum() > 50:
            (box,) = result.boxes[0]
            for filled in (green > 0.5, result.masks[0]):
                outside = (extent(filled) - box) * [-1, -1, 1, 1]
                # Each further slant, and a cut after one, leaves a box wider than what it holds.
                assert outside.max() < (4 if rough else 2), (seed, recipe)
                assert slanted or outside.min() > -2, (seed, recipe)
    assert found > 200


@pytest.mark.parametrize(
    "recipe", [[{"op": "mosaic", "size": 96, "fill": 0}], [{"op": "cutmix"}]], ids=["mosaic", "cutmix"]
)
def test_mixed_instances_stay_on_their_pixels(client, recipe):
    boxes = floats([[8, 8, 40, 32], [48, 40, 88, 88]])
    masks = np.zeros((2, 96, 96), np.uint8)
    for mask, (left, top, right, bottom) in zip(masks, boxes.astype(int), strict=True):
        mask[top:bottom, left:right] = 1
    # A pixel's level names its sample and instance.
    images = [(masks[0] * (10 * i + 1) + masks[1] * (10 * i + 2))[..., None] for i in range(8)]
    result = client.augment(
        images, recipe, seeds=range(8), boxes=[boxes] * 8, masks=[masks] * 8, dtype="uint8"
    )
    for i, image in enumerate(result.images):
        levels = 10 * result.kept_from[i] + result.kept[i] + 1
        assert set(levels) == set(np.unique(image)) - {0}
        assert np.array_equal(np.tensordot(levels, result.masks[i], 1), image[0])
        assert [extent(mask).tolist() for mask in result.masks[i]] == result.boxes[i].tolist()
