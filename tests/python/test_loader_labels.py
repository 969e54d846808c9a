"""What the loader does with labels: collating, targets, mixing, views and clips."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import default_collate
from torchvision import tv_tensors

import augd
import augd.torch

SHADES = [np.full((32, 40, 3), 20 * index, np.uint8) for index in range(8)]
MASK = np.random.default_rng(2).integers(0, 5, (32, 40), np.uint8)
FLIP = [{"op": "horizontal_flip"}]


@pytest.fixture
def first_batch(client):
    def first_batch(dataset, recipe, **options):
        return next(iter(augd.torch.Loader(dataset, recipe, 8, seed=1, client=client, **options)))

    return first_batch


@pytest.mark.parametrize("workers", [0, 1])
def test_labels_collate_as_in_torch(first_batch, workers):
    def labels(i):
        nested = {"id": i, "pair": (i, [0.5, True])}
        return i, np.int32(i), i / 3, f"n{i}", torch.tensor(i), np.full((2, 2), i), nested

    _, *got = first_batch([(image, *labels(i)) for i, image in enumerate(SHADES)], [], num_workers=workers)
    expected = default_collate([labels(i) for i in range(8)])
    assert got.pop(3) == list(expected.pop(3))
    torch.testing.assert_close(got, expected)


def test_samples_may_be_images_or_dicts_and_sizes_may_differ(first_batch):
    assert first_batch(SHADES, []).shape == (8, 3, 32, 40)
    batch = first_batch([{"image": SHADES[0][:rows], "label": rows} for rows in (9, 7)], [])
    assert [image.shape[1] for image in batch["image"]] == batch["label"].tolist() == [9, 7]
    assert first_batch(list(zip(SHADES, "abcdefgh")), [], collate_fn="".join)[1] == "abcdefgh"


@pytest.mark.parametrize("mask", [MASK, torch.from_numpy(MASK).long(), Image.fromarray(MASK).convert("P")])
def test_a_label_that_is_a_mask_follows_the_image(first_batch, mask):
    _, masks = first_batch([(image, mask) for image in SHADES], FLIP)
    assert masks.shape == (8, 32, 40) and (masks.numpy() == MASK[:, ::-1]).all()
    _, labels = first_batch([(image, {"mask": mask, "id": 3}) for image in SHADES], FLIP)
    assert torch.equal(labels["mask"], masks) and labels["id"].tolist() == [3] * 8


def test_a_mask_as_torchvision_reads_it_is_semantic(first_batch):
    mask = tv_tensors.Mask(Image.fromarray(MASK))
    _, masks = first_batch([(SHADES[0], mask)] * 2, [{"op": "pad", "padding": 1, "mask_fill": 255}])
    np.testing.assert_array_equal(masks, [[np.pad(MASK, 1, constant_values=255)]] * 2)


def test_class_names_follow_boxes(first_batch):
    target = {"boxes": [[1, 1, 2, 2], [2, 2, 12, 12]], "labels": ["ant", "bee"]}
    _, (got,) = first_batch([(SHADES[0], target)], [{"op": "sanitize_bounding_boxes", "min_size": 3}])
    assert got["labels"] == ["bee"]


def test_classes_follow_under_other_usual_names_but_the_images_own_stays(first_batch):
    target = {"boxes": [[1, 1, 2, 2], [2, 2, 12, 12]], "category_id": [4, 7], "label": 3}
    _, [target] = first_batch([(SHADES[0], target)], [{"op": "sanitize_bounding_boxes", "min_size": 5}])
    assert (target["category_id"].tolist(), target["label"]) == ([7], 3)


def test_a_float_map_is_refused_rather_than_left_unmoved(first_batch):
    with pytest.raises(augd.RequestError, match="integer labels"):
        first_batch([(SHADES[0], torch.rand(1, 32, 40))], FLIP)


def test_labels_follow_the_boxes_that_are_kept(first_batch):
    target = {
        "boxes": torch.tensor([[30, 0, 39, 9], [2, 2, 12, 12]]),
        "labels": torch.tensor([7, 8]),
        "masks": np.stack([MASK == 1, MASK == 2]),
        "keypoints": [[[35, 5, 1]], [[4, 6, 2]]],
        "image_id": torch.tensor([5, 6]),
    }
    nothing = {"boxes": [], "labels": torch.zeros(0, dtype=torch.int64)}
    recipe = [
        {"op": "crop", "top": 1, "left": 1, "height": 20, "width": 20},
        {"op": "sanitize_bounding_boxes"},
    ]
    _, (got, empty) = first_batch([(SHADES[0], target), (SHADES[1], nothing)], recipe)
    assert (got["boxes"].tolist(), got["labels"].tolist()) == ([[1, 1, 11, 11]], [8])
    assert (got["keypoints"].tolist(), got["image_id"].tolist()) == ([[[3, 5, 2]]], [5, 6])
    np.testing.assert_array_equal(got["masks"], [MASK[1:21, 1:21] == 2])
    assert (empty["boxes"].shape, empty["labels"].dtype) == ((0, 4), torch.int64)


def test_labels_follow_boxes_through_a_mosaic_with_a_bad_sample(first_batch):
    dataset = [(image, {"boxes": [[4, 4, 36, 28]], "labels": [i]}) for i, image in enumerate(SHADES)]
    dataset[2] = (b"junk", dataset[2][1])
    recipe = [{"op": "mosaic", "size": 40}, {"op": "sanitize_bounding_boxes", "min_size": 3}]
    images, targets = first_batch(dataset, recipe, dtype="uint8", on_error="skip")
    assert len(images) == len(targets) == 7
    for image, target in zip(images, targets):
        centres = ((target["boxes"][:, :2] + target["boxes"][:, 2:]) / 2).long()
        assert len(centres) > 1
        assert (image[0, centres[:, 1], centres[:, 0]] == 20 * target["labels"]).all()


@pytest.mark.parametrize("op", ["mixup", "cutmix"])
@pytest.mark.parametrize("bad", [(), (1,), (1, 6)])
def test_soft_labels_weigh_what_the_pixels_show(first_batch, op, bad):
    dataset = [(b"junk" if i in bad else image, i) for i, image in enumerate(SHADES)]
    images, labels = first_batch(dataset, [{"op": op, "p": 0.8}], num_classes=8, on_error="skip")
    assert labels.shape == (8 - len(bad), 8) and labels.max(1).values.min() < 1
    torch.testing.assert_close(labels @ (torch.arange(8) * 20 / 255), images.mean((1, 2, 3)))


def test_mixing_needs_the_number_of_classes(first_batch):
    class Named(list):
        classes = "abcdefghij"

    dataset = list(zip(SHADES, range(8)))
    assert first_batch(Named(dataset), [{"op": "mixup"}])[1].shape == (8, 10)
    with pytest.raises(augd.RequestError, match="num_classes"):
        first_batch(dataset, [{"op": "mixup"}])


def test_views_share_plain_labels_and_have_their_own_targets(first_batch):
    views, labels, masks = first_batch([(SHADES[0], 4, MASK)], [{"op": "views", "steps": [[], FLIP]}])
    assert [view.shape for view in views] == [(1, 3, 32, 40)] * 2 and labels.tolist() == [4]
    np.testing.assert_array_equal(torch.cat(masks), [MASK, MASK[:, ::-1]])


def test_clips_share_a_draw_and_are_skipped_whole(first_batch):
    frame = np.dstack([MASK] * 3)
    dataset = [(np.stack([frame] * 3), 0), ([frame, b"junk", frame], 1), ([frame] * 3, 2)]
    dataset = [(*sample, np.stack([MASK] * 3)) for sample in dataset]
    recipe = [{"op": "random_crop", "size": [8, 9]}]
    clips, labels, masks = first_batch(dataset, recipe, frames=3, on_error="skip", dtype="uint8")
    assert clips.shape == (2, 3, 3, 8, 9) and labels.tolist() == [0, 2]
    assert (clips == clips[:, :1]).all() and not torch.equal(clips[0], clips[1])
    assert torch.equal(masks, clips[:, :, 0])


def test_a_region_and_the_matrix(first_batch):
    target = {"region": [8, 4, 24, 20], "keypoints": [[[10, 9, 1]]]}
    recipe = [{"op": "region_crop", "size": [16, 16], "padding": 1}]
    _, (got,) = first_batch([(SHADES[0], target)], recipe, matrices=True)
    assert got["keypoints"].tolist() == [[[2, 5, 1]]] and got["matrix"][:2, 2].tolist() == [8, 4]


def test_class_numbers_are_not_averaged(first_batch):
    dataset = [(image, np.array([index])) for index, image in enumerate(SHADES)]
    with pytest.raises(augd.RequestError, match="scalar"):
        first_batch(dataset, [{"op": "mixup"}], num_classes=8)


def test_classes_beside_boxes_are_refused_rather_than_left_out_of_step(first_batch):
    boxes = tv_tensors.BoundingBoxes([[1, 1, 2, 2], [2, 2, 12, 12]], format="xyxy", canvas_size=(32, 40))
    with pytest.raises(augd.RequestError, match="would not follow"):
        first_batch([(SHADES[0], boxes, torch.tensor([4, 7]))], FLIP)
    assert first_batch([(SHADES[0], boxes, 4)], FLIP)[1][0][0].tolist() == [38, 1, 39, 2]


def test_a_mask_with_a_last_axis_of_one_follows_the_image(first_batch):
    _, masks = first_batch([(SHADES[0], MASK[..., None])] * 2, FLIP)
    np.testing.assert_array_equal(masks, [MASK[:, ::-1, None]] * 2)


def test_no_classes_are_still_integers(first_batch):
    _, [target] = first_batch([(SHADES[0], {"boxes": [], "labels": []})], FLIP)
    assert target["boxes"].shape == (0, 4) and target["labels"].dtype == torch.int64
