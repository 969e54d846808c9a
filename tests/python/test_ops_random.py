"""Random ops draw what torchvision's classes draw, and distributions are what they say."""

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision import tv_tensors
from torchvision.transforms import v2

from op_helpers import (
    DRAWS,
    assert_chance,
    assert_follows,
    assert_same_kinds,
    assert_same_numbers,
    draws,
    run,
    step,
)

IMAGE = torch.zeros(3, 48, 64)
WINDOW = ["top", "left", "height", "width"]


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)


def their_draws(transform, *inputs, count=DRAWS):
    return [transform.make_params([IMAGE, *inputs]) for _ in range(count)]


def table(rows, keys):
    return [np.hstack([row[key] for key in keys]) for row in rows if row.get(keys[0]) is not None]


@pytest.mark.parametrize(
    ("op", "transform", "parameters", "keys"),
    [
        ("random_resized_crop", v2.RandomResizedCrop, {"size": 8}, WINDOW),
        (
            "random_resized_crop",
            v2.RandomResizedCrop,
            {"size": 8, "scale": [0.7, 1], "ratio": [0.3, 0.9]},
            WINDOW,
        ),
        ("random_crop", v2.RandomCrop, {"size": [40, 60], "padding": [1, 2, 3, 4]}, WINDOW),
        ("random_crop", v2.RandomCrop, {"size": [55, 60], "pad_if_needed": True}, WINDOW),
        ("random_zoom_out", v2.RandomZoomOut, {"side_range": [1.1, 2], "p": 1}, ["padding"]),
        ("random_resize", v2.RandomResize, {"min_size": 5, "max_size": 11}, ["size"]),
        ("random_shortest_size", v2.RandomShortestSize, {"min_size": [9, 20, 31], "max_size": 35}, ["size"]),
        ("scale_jitter", v2.ScaleJitter, {"target_size": [30, 20]}, ["size"]),
        ("random_rotation", v2.RandomRotation, {"degrees": 40}, ["angle"]),
        (
            "random_affine",
            v2.RandomAffine,
            {"degrees": [5, 50], "translate": [0.1, 0.3], "scale": [0.5, 2], "shear": [-5, 5, 0, 20]},
            ["angle", "translate", "scale", "shear"],
        ),
        (
            "random_affine",
            v2.RandomAffine,
            {"degrees": 0, "shear": 9},
            ["angle", "translate", "scale", "shear"],
        ),
        ("random_erasing", v2.RandomErasing, {"p": 1}, list("ijhw")),
        ("random_erasing", v2.RandomErasing, {"p": 1, "ratio": [1, 4]}, list("ijhw")),
    ],
)
def test_parameters_match_torchvision(client, op, transform, parameters, keys):
    ours = [steps[-1] for steps in draws(client, step(op, **parameters)) if steps]
    assert_same_numbers(table(ours, keys), table(their_draws(transform(**parameters)), keys))


def test_random_perspective(client, monkeypatch):
    monkeypatch.setattr(v2._geometry, "_get_perspective_coeffs", lambda start, end: np.ravel([start, end]))
    ours = [
        [steps[0]["startpoints"], steps[0]["endpoints"]]
        for steps in draws(client, step("random_perspective", p=1))
    ]
    assert_same_numbers(ours, table(their_draws(v2.RandomPerspective()), ["coefficients"]))


def test_random_iou_crop(client):
    boxes = np.array([[5, 5, 50, 40], [40, 20, 60, 45]], np.float32)
    drawn = draws(client, step("random_iou_crop"), boxes=[boxes] * DRAWS)
    wrapped = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(48, 64))
    theirs = their_draws(v2.RandomIoUCrop(), wrapped, count=800)
    assert_same_kinds(map(bool, drawn), map(bool, theirs))
    assert_same_numbers(table([steps[-1] for steps in drawn if steps], WINDOW), table(theirs, WINDOW))


def test_iou_crop_gives_up(client):
    speck = np.array([[0, 0, 1, 1]], np.float32)
    crop = step("random_iou_crop", sampler_options=[0.9])
    assert draws(client, crop, count=2, boxes=[speck, speck[:0]]) == [[], []]


JITTERS = ["brightness", "contrast", "saturation", "hue"]


def assert_same_factors(drawn, theirs):
    for key in (f"{name}_factor" for name in JITTERS):
        assert_same_numbers(table([one for steps in drawn for one in steps], [key]), table(theirs, [key]))


def orders(drawn):
    return [tuple(one["op"].removeprefix("adjust_") for one in steps) for steps in drawn]


def test_color_jitter(client):
    parameters = {"brightness": 1.5, "contrast": [0.2, 0.9], "saturation": 0.4, "hue": 0.1}
    drawn, theirs = (
        draws(client, step("color_jitter", **parameters)),
        their_draws(v2.ColorJitter(**parameters)),
    )
    assert_same_factors(drawn, theirs)
    assert_same_kinds(orders(drawn), [tuple(JITTERS[i] for i in row["fn_idx"]) for row in theirs])


def test_random_photometric_distort(client):
    def order(row):
        names = JITTERS if row["contrast_before"] else ["brightness", "saturation", "hue", "contrast"]
        shuffle = [] if row["channel_permutation"] is None else ["permute_channels"]
        return tuple([name for name in names if row[f"{name}_factor"] is not None] + shuffle)

    drawn, theirs = (
        draws(client, step("random_photometric_distort")),
        their_draws(v2.RandomPhotometricDistort()),
    )
    assert_same_factors(drawn, theirs)
    assert_same_kinds(orders(drawn), map(order, theirs))
    ours = [one for steps in drawn for one in steps]
    assert_same_kinds(
        map(tuple, table(ours, ["permutation"])), map(tuple, table(theirs, ["channel_permutation"]))
    )


@pytest.mark.parametrize("op", ["mixup", "cutmix"])
@pytest.mark.parametrize("alpha", [0.2, 1.0, 5.0])
def test_lambdas(client, op, alpha):
    images = np.zeros((DRAWS, 48, 64, 3), np.uint8)
    ours = client.augment(images, [step(op, alpha=alpha)], seeds=range(DRAWS), dtype="uint8").lambdas
    transform, key = (v2.MixUp, "lam") if op == "mixup" else (v2.CutMix, "lam_adjusted")
    assert_same_numbers(ours, table(their_draws(transform(alpha=alpha)), [key]))


def test_elastic_field(client):
    ramps = np.dstack(np.indices((160, 160))[::-1]).astype(np.float32)
    transform, inner = v2.ElasticTransform(alpha=[60, 25], sigma=3), np.s_[:, 20:-20, 20:-20]
    ours = np.array(
        [run(client, ramps, step("elastic", alpha=[60, 25], sigma=3), seed=seed) for seed in range(30)]
    )
    theirs = np.array(
        [transform(torch.from_numpy(ramps).permute(2, 0, 1)).permute(1, 2, 0) for _ in range(30)]
    )
    ours, theirs = (ours - ramps)[inner], (theirs - ramps)[inner]
    np.testing.assert_allclose(ours.std((0, 1, 2)), theirs.std((0, 1, 2)), rtol=0.05)
    for axis in (1, 2):
        np.testing.assert_allclose(
            np.diff(ours, axis=axis).std(), np.diff(theirs, axis=axis).std(), rtol=0.05
        )


def test_cutout_centres_are_uniform_and_clipped(client):
    ours = table([steps[0] for steps in draws(client, step("cutout", size=16))], list("ijhw"))
    centres = np.random.default_rng(0).integers((48, 64), size=(DRAWS, 2))
    start, end = (centres - 8).clip(0), (centres + 8).clip(0, (48, 64))
    assert_same_numbers(ours, np.hstack([start, end - start]))


@pytest.mark.parametrize(
    ("case", "chance"),
    [
        (step("horizontal_flip"), 1),
        (step("invert", p=0.3), 0.3),
        (step("invert", p=0), 0),
        (step("random_horizontal_flip"), 0.5),
        (step("random_solarize", threshold=0.5), 0.5),
        (step("random_grayscale"), 0.1),
        (step("random_erasing"), 0.5),
        (step("random_perspective"), 0.5),
        (step("sequence", p=0.8, steps=[step("invert", p=0.5)]), 0.4),
        (step("one_of", weights=[1, 0, 3], steps=[step("invert"), step("invert"), []]), 0.25),
    ],
)
def test_chances(client, case, chance):
    assert_chance([bool(steps) for steps in draws(client, case, shape=(16, 16, 3))], chance)


def test_random_order(client):
    names = ["invert", "equalize", "rgb"]
    drawn = draws(client, step("random_order", steps=[step(name) for name in names]), shape=(8, 8, 3))
    rng = np.random.default_rng(0)
    assert_same_kinds(orders(drawn), [tuple(rng.permutation(names)) for _ in range(DRAWS)])


@pytest.mark.parametrize(
    ("distribution", "sample"),
    [
        ({"uniform": [-3, 8]}, lambda rng: rng.uniform(-3, 8, DRAWS)),
        ({"log_uniform": [0.01, 50]}, lambda rng: stats.loguniform(0.01, 50).rvs(DRAWS, rng)),
        ({"integers": [-2, 3]}, lambda rng: rng.integers(-2, 4, DRAWS)),
        ({"normal": [5, 2]}, lambda rng: rng.normal(5, 2, DRAWS)),
        ({"normal": [0, 2], "clip": [-1, 3]}, lambda rng: rng.normal(0, 2, DRAWS).clip(-1, 3)),
        ({"choice": [1, 7, 7.5]}, lambda rng: rng.choice([1, 7, 7.5], DRAWS)),
        ({"choice": [1, 2], "weights": [9, 1]}, lambda rng: rng.choice([1, 2], DRAWS, p=[0.9, 0.1])),
    ],
)
def test_distributions(client, distribution, sample):
    drawn = draws(client, step("rotate", angle=distribution), shape=(8, 8, 3))
    assert_same_numbers([steps[0]["angle"] for steps in drawn], sample(np.random.default_rng(0)))


def test_consecutive_seeds_and_steps_draw_independently(client):
    turn = step("rotate", angle={"uniform": [0, 1]})
    first, second = np.array(
        [[one["angle"] for one in steps] for steps in draws(client, turn, turn, shape=(8, 8, 3))]
    ).T
    assert_follows((first[1:] - first[:-1]) % 1, stats.uniform)
    assert_follows((first - second) % 1, stats.uniform)


def test_kernel_sizes_are_drawn_odd(client):
    drawn = draws(client, step("gaussian_blur", kernel_size={"integers": [3, 7]}), count=100)
    assert {steps[0]["kernel_size"] for steps in drawn} == {3, 5, 7}
