"""The Python client: inputs, outputs, seeds, targets and errors."""

import io
import json
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors

import augd

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 20, 24, 3), np.uint8)
RANDOM = [{"op": "random_resized_crop", "size": [8, 10]}, {"op": "gaussian_noise"}]
FLIP = [{"op": "horizontal_flip"}]
SAME = {"dtype": "uint8", "layout": "hwc"}


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def test_defaults_give_one_writable_float_chw_array(client):
    result = client.augment(PIXELS, [])
    assert result.images.dtype == np.float32 and result.images.flags.writeable
    assert not result.images.flags.owndata
    np.testing.assert_allclose(result.images, PIXELS.transpose(0, 3, 1, 2) / 255, atol=1e-6)
    assert result.errors == {} and result.indices.tolist() == list(range(6))
    assert result.masks is result.boxes is result.drawn is result.partners is None


def test_every_kind_of_input_mixes_in_one_request(client, tmp_path):
    image, path = PIXELS[0], tmp_path / "caf\udce9.png"
    path.write_bytes(png(image))
    chw = torch.from_numpy(image).permute(2, 0, 1)
    kinds = [
        image,
        image[::-1].copy()[::-1],
        np.asfortranarray(image),
        image.astype(np.uint16) * 257,
        image / 255,
        (image / 255).astype(np.float16),
        chw,
        (chw / 255).requires_grad_(),
        tv_tensors.Image(chw),
        Image.fromarray(image),
        png(image),
        bytearray(png(image)),
        torch.frombuffer(bytearray(png(image)), dtype=torch.uint8),
        path,
        str(path),
    ]
    assert (client.augment(kinds, [], **SAME).images == image).all()


@pytest.mark.parametrize("batch", [PIXELS[::-2], torch.from_numpy(PIXELS), PIXELS[:, 2:, ::2, ::-1]])
def test_a_batch_may_have_any_strides(client, batch):
    np.testing.assert_array_equal(client.augment(batch, [], **SAME).images, batch)


def test_bfloat16_goes_in_as_a_tensor_and_comes_out_as_bits(client):
    batch = torch.rand(2, 3, 6, 7).bfloat16()
    bits = client.augment(batch, [], dtype=torch.bfloat16).images
    assert bits.dtype == np.uint16
    assert torch.equal(torch.from_numpy(bits.view(np.int16)).view(torch.bfloat16), batch)


@pytest.mark.parametrize(("mode", "shown"), [("P", "RGB"), ("CMYK", "RGB"), ("1", "L"), ("RGBA", "RGBA")])
def test_pil_images_give_the_colours_that_they_show(client, mode, shown):
    image = Image.fromarray(PIXELS[0, :3, :4]).convert(mode)
    expected = np.atleast_3d(np.asarray(image.convert(shown)))
    np.testing.assert_array_equal(client.augment([image], [], **SAME).images[0], expected)


def test_large_pil_images_keep_their_own_pixels(client):
    pixels = np.random.default_rng(0).integers(0, 256, (1501, 1501, 3), np.uint8)
    arrays = [pixels + shift for shift in range(6)] + [pixels[..., :1] / np.float32(255)]
    images = [Image.fromarray(array.squeeze()) for array in arrays]
    for image, expected in zip(client.augment(images, [], **SAME).images, [*arrays[:6], pixels[..., :1]]):
        assert np.array_equal(image, expected)


def test_a_pil_image_that_cannot_be_loaded_fails_alone(client, tmp_path):
    Image.fromarray(PIXELS[0]).save(path := tmp_path / "cut.png")
    path.write_bytes(path.read_bytes()[:100])
    with Image.open(path) as cut:
        result = client.augment([cut, PIXELS[1]], [], on_error="skip")
    assert result.indices.tolist() == [1] and "cut.png: image file is truncated" in result.errors[0]


def test_an_ambiguous_shape_needs_input_layout(client):
    tiny = PIXELS[:, :3, :5]
    with pytest.raises(augd.RequestError, match="input_layout"):
        client.augment(tiny, [])
    assert client.augment(tiny, [], input_layout="hwc").images.shape == (6, 3, 3, 5)
    assert client.augment(tiny, [], input_layout="chw").images.shape == (6, 3, 5, 3)


def test_differing_sizes_give_a_list_and_no_images_an_empty_one(client):
    images = client.augment([PIXELS[0], PIXELS[1, :9]], FLIP, **SAME).images
    np.testing.assert_array_equal(images[0], PIXELS[0, :, ::-1])
    np.testing.assert_array_equal(images[1], PIXELS[1, :9, ::-1])
    assert client.augment([], FLIP).images == []


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (PIXELS[0], {}, r"pass \[image\]"),
        ("photo.jpg", {}, "must be a batch"),
        ([PIXELS[0], None], {}, "sample 1.*not NoneType"),
        (PIXELS.astype(np.int64), {}, "type must be uint8"),
        (PIXELS.astype(">u2"), {}, "byte order"),
        (PIXELS, {"seeds": 7}, "same draws"),
        (PIXELS, {"seeds": np.int64(7)}, "same draws"),
        (PIXELS, {"seeds": [1, 2]}, "2 entries for 6"),
        (PIXELS, {"seeds": [0.5] * 6}, "integers"),
        (PIXELS, {"seeds": [2**64] * 6}, "64 bits"),
        (PIXELS, {"dtype": "int8"}, "bfloat16"),
        (PIXELS, {"boxes": [[1, 2, 3, 4]] * 6}, r"boxes\[0\].*N x 4"),
        (PIXELS, {"masks": np.zeros((6, 20, 24))}, "integer labels"),
        (PIXELS, {"masks": np.full((6, 20, 24), 2**40)}, "32 bits"),
        (
            PIXELS[:1],
            {"boxes": [tv_tensors.BoundingBoxes([[1, 1, 2, 2]], format="XYWH", canvas_size=(20, 24))]},
            "XYWH",
        ),
    ],
)
def test_wrong_arguments_are_named(client, images, options, message):
    with pytest.raises(augd.RequestError, match=message):
        client.augment(images, [], **options)


def test_wrong_recipes_and_keywords_are_named(client):
    with pytest.raises(augd.RecipeError, match="horizontal_flip"):
        client.augment(PIXELS, [{"op": "horizontal_flp"}])
    with pytest.raises(augd.RecipeError, match="from_torchvision"):
        client.augment(PIXELS, torch.nn.Identity())
    with pytest.raises(TypeError, match="'seed'"):
        client.augment(PIXELS, [], seed=1)


def test_a_recipe_is_steps_text_a_file_or_a_preset(client, tmp_path):
    steps = client.presets()["basic"]
    path = tmp_path / "recipe.json"
    path.write_text(json.dumps(steps, indent=1), encoding="utf-8-sig", newline="\r\n")
    numpy_steps = [*steps[:2], {**steps[2], "mean": np.array(steps[2]["mean"])}]
    forms = ("basic", steps, json.dumps(steps), path, numpy_steps)
    assert len({client.augment(PIXELS, form, seeds=range(6)).images.tobytes() for form in forms}) == 1


def test_seeds_are_fresh_returned_and_repeatable(client):
    first, second = client.augment(PIXELS, RANDOM), client.augment(PIXELS, RANDOM)
    assert len({*first.seeds, *second.seeds}) == 12
    for seeds in (first.seeds, first.seeds.tolist(), first.seeds.view(np.int64).tolist()):
        np.testing.assert_array_equal(client.augment(PIXELS, RANDOM, seeds=seeds).images, first.images)


def test_drawn_recipes_replay(client):
    result = client.augment(PIXELS, RANDOM, record=True)
    assert result.drawn[0][0]["op"] == "resized_crop"
    np.testing.assert_array_equal(client.augment(PIXELS, drawn=result.drawn).images, result.images)


def test_a_bad_sample_raises_or_is_skipped(client, tmp_path):
    batch = [PIXELS[0], b"", tmp_path / "missing.jpg", PIXELS[3]]
    with pytest.raises(augd.SampleError) as raised:
        client.augment(batch, [])
    copy = pickle.loads(pickle.dumps(raised.value))
    assert copy.index == 1 and "empty" in copy.cause

    result = client.augment(batch, [], seeds=[5, 6, 7, 8], on_error="skip", record=True, **SAME)
    np.testing.assert_array_equal(result.images, PIXELS[[0, 3]])
    assert (result.indices.tolist(), result.seeds.tolist(), len(result.drawn)) == ([0, 3], [5, 8], 2)
    assert list(result.errors) == [1, 2] and "missing.jpg" in result.errors[2]


@pytest.mark.parametrize("bad", [b"junk", np.full(PIXELS[0].shape, np.nan)], ids=["drawing", "running"])
def test_the_sample_blamed_is_the_bad_one_not_its_partner(client, bad):
    images, names = [PIXELS[0], bad], [None, "it mixes with sample 0, which failed"]
    with pytest.raises(augd.SampleError) as raised:
        client.augment(images, [{"op": "mixup"}], names=names)
    assert raised.value.index == 1
    result = client.augment(images, [{"op": "mixup"}], on_error="skip")
    assert set(result.errors) == {0, 1} and result.for_partner == {0}


def test_targets_follow_and_keep_their_types(client):
    masks = PIXELS[:2, :, :, 0].astype(np.int64)
    result = client.augment(
        PIXELS[:2],
        FLIP,
        masks=masks,
        boxes=[[[0, 0, 10, 10]], []],
        keypoints=[torch.tensor([[[3.0, 4, 2]]]), None],
        matrices=True,
    )
    assert result.masks.dtype == np.int64
    np.testing.assert_array_equal(result.masks, masks[..., ::-1])
    assert result.boxes[0].tolist() == [[14, 0, 24, 10]] and result.boxes[1].shape == (0, 4)
    assert result.keypoints[0].tolist() == [[[20, 4, 2]]] and result.keypoints[1] is None
    assert [kept.tolist() for kept in result.kept] == [[0], []]
    assert result.matrices.tolist() == [[[-1, 0, 23], [0, 1, 0], [0, 0, 1]]] * 2


def test_instance_masks_and_mask_files(client):
    instances = PIXELS[:2, :, :, 0] > 128
    masks = [instances, instances[:0], png(PIXELS[0, :, :, 1])]
    result = client.augment(PIXELS[:3], [{"op": "pad", "padding": 1}], masks=masks, mask_fill=0)
    assert result.masks[0].dtype == bool and result.masks[1].shape == (0, 22, 26)
    np.testing.assert_array_equal(result.masks[0][:, 1:-1, 1:-1], instances)
    np.testing.assert_array_equal(result.masks[2], np.pad(PIXELS[0, :, :, 1], 1))


@pytest.mark.parametrize("sizes", [[8], [8, 4, 4]])
def test_views_are_a_list_of_batches(client, sizes):
    recipe = [{"op": "views", "steps": [{"op": "center_crop", "size": size} for size in sizes]}]
    result = client.augment(PIXELS, recipe, boxes=[[[0, 0, 24, 20]]] * 6)
    assert [view.shape for view in result.images] == [(6, 3, size, size) for size in sizes]
    assert [view[0].tolist() for view in result.boxes] == [[[0, 0, size, size]] for size in sizes]


def test_the_frames_of_a_clip_share_a_draw(client):
    images = client.augment([PIXELS[0]] * 6, RANDOM[:1], frames=3, seeds=[1, 2]).images
    assert (images[:3] == images[0]).all() and (images[3:] == images[3]).all()
    assert (images[0] != images[3]).any()


def test_partners_and_lambdas_describe_the_mix(client):
    result = client.augment(PIXELS, [{"op": "mixup", "p": 0.5}], seeds=range(6), layout="hwc")
    shares = result.lambdas[:, None, None, None]
    assert 0 < (result.partners == np.arange(6)).sum() < 6
    expected = (shares * PIXELS + (1 - shares) * PIXELS[result.partners]) / 255
    np.testing.assert_allclose(result.images, expected, atol=1e-5)


def test_regions_letterbox_and_angles(client):
    crop = [{"op": "region_crop", "size": [8, 8], "padding": 1}]
    images = client.augment(PIXELS[:1], crop, regions=[[4, 2, 12, 10]], **SAME).images
    np.testing.assert_array_equal(images[0], PIXELS[0, 2:10, 4:12])
    result = client.augment(PIXELS, [{"op": "dominant_orientation"}, {"op": "letterbox", "size": [48, 48]}])
    assert result.letterbox.tolist() == [[2, 0, 4]] * 6 and result.angles.shape == (6,)


def test_peak_angles(client):
    histograms = np.zeros((2, 36))
    histograms[0, 9:12] = 1, 4, 3
    np.testing.assert_allclose(client.peak_angles(histograms), [-1.26536, -3.05433], atol=1e-5)


def test_stats_ops_and_explain(client):
    before = client.stats()["samples_cpu"]
    client.augment(PIXELS, FLIP)
    assert client.stats()["samples_cpu"] == before + 6
    assert "adjust_hsv" in [op["name"] for op in client.ops()]
    sample = client.explain(PIXELS[:1], RANDOM, seeds=[1])["samples"][0]
    assert sample["drawn"] == client.augment(PIXELS[:1], RANDOM, seeds=[1], record=True).drawn[0]
    assert sample["plan"]


def test_submit_copies_its_inputs_and_results_come_in_any_order(client):
    buffer, pending = np.empty_like(PIXELS[:1]), []
    for image in PIXELS:
        buffer[0] = image
        pending.append(client.submit(buffer, [], **SAME))
    for request, image in zip(pending[::-1], PIXELS[::-1]):
        np.testing.assert_array_equal(request.wait().images[0], image)
        assert request.done()


def test_a_cancelled_request_has_no_result(client):
    pending = client.submit(PIXELS, RANDOM)
    pending.cancel()
    with pytest.raises(augd.CancelledError):
        pending.wait()


def test_shared_inputs_give_the_same_bytes_and_outlive_their_client(server):
    images = [PIXELS[0], PIXELS[1, ::-2, 1:], torch.rand(3, 9, 11)]
    with augd.connect(server.address) as client:
        shared = client.share(images)
        expected, got = (client.augment(batch, RANDOM, seeds=range(3)).images for batch in (images, shared))
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(shared[1], images[1])
    assert not shared[1].flags.writeable
