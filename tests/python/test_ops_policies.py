"""The automatic policies, against torchvision's and timm's."""

import math
import random

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from timm.data import auto_augment as timm
from torchvision.transforms import v2

from op_helpers import DRAWS, assert_follows, assert_same_kinds, assert_same_numbers, draws, photos, run, step


@pytest.fixture(autouse=True)
def seeded_peers():
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)


def summary(op, **parameters):
    """A fixed op as a hashable value. The centre matters only to a shear."""
    if not any(parameters.get("shear", [0])):
        parameters.pop("center", None)
    names = sorted(parameters.keys() - {"interpolation", "fill", "padding_mode", "expand"})
    return op, *(round(float(value) + 1e-6, 3) for name in names for value in np.ravel(parameters[name]))


class Recorder(list):
    """Stands in for torchvision's functions."""

    def __getattr__(self, op):
        return lambda image, **parameters: self.append(summary(op, **parameters)) or image


def their_policy_draws(transform, monkeypatch):
    recorder, drawn = Recorder(), []
    monkeypatch.setattr(v2._auto_augment, "F", recorder)
    for _ in range(DRAWS):
        transform.forward(torch.zeros(1, 48, 64))
        drawn.append(tuple(recorder))
        recorder.clear()
    return drawn


def assert_same_chains(ours, theirs):
    ours = [[summary(**one) for one in steps] for steps in ours]
    for view in (lambda chain: chain, lambda chain: [len(chain)], lambda chain: [one[0] for one in chain]):
        assert_same_kinds(*([item for chain in side for item in view(chain)] for side in (ours, theirs)))


@pytest.mark.parametrize(
    ("case", "transform"),
    [
        (step("rand_augment"), v2.RandAugment()),
        (step("rand_augment", num_ops=3, magnitude=7, num_magnitude_bins=9), v2.RandAugment(3, 7, 9)),
        (step("trivial_augment_wide"), v2.TrivialAugmentWide()),
        (step("trivial_augment_wide", num_magnitude_bins=5), v2.TrivialAugmentWide(5)),
        *[
            (step("auto_augment", policy=policy.value), v2.AutoAugment(policy))
            for policy in v2.AutoAugmentPolicy
        ],
    ],
)
def test_torchvision_policies(client, monkeypatch, case, transform):
    assert_same_chains(draws(client, case, shape=(48, 64, 1)), their_policy_draws(transform, monkeypatch))


@pytest.mark.parametrize(
    "parameters", [{}, {"severity": 10, "all_ops": False, "chain_depth": 2, "alpha": 0.4}]
)
def test_aug_mix_draws(client, monkeypatch, parameters):
    sums = [steps[0] for steps in draws(client, step("aug_mix", **parameters), shape=(48, 64, 1))]
    chains = [[one for chain in total["steps"] for one in chain] for total in sums]
    assert_same_chains(chains, their_policy_draws(v2.AugMix(**parameters), monkeypatch))
    weights, alpha = np.array([total["weights"] for total in sums]), parameters.get("alpha", 1)
    np.testing.assert_allclose(weights.sum(1), 1)
    assert_follows(weights[:, 0], stats.beta(alpha, alpha))
    assert_follows(weights[:, 2] / weights[:, 1:].sum(1), stats.beta(alpha, 2 * alpha))


def test_aug_mix_is_the_weighted_sum_of_its_chains(client):
    photo = photos()[0]
    result = client.augment([photo] * 6, [step("aug_mix")], seeds=range(6), layout="hwc", record=True)
    for image, [total] in zip(result.images, result.drawn):
        assert total["steps"][0] == []
        parts = [
            weight * run(client, photo, *chain) for weight, chain in zip(total["weights"], total["steps"])
        ]
        np.testing.assert_allclose(image, sum(parts), atol=1e-5)


def as_timm_call(one, height, width):
    """The name of timm's function for a drawn step, and its arguments."""
    op = one["op"]
    if op == "affine":
        x, y = one["translate"]
        if x or y:
            return ("translate_x_rel", -x / width) if x else ("translate_y_rel", -y / height)
        x, y = (math.tan(math.radians(angle)) for angle in one["shear"])
        return ("shear_x", x) if x else ("shear_y", y)
    if op.startswith("adjust_"):
        name = op.removeprefix("adjust_")
        return name.replace("saturation", "color"), one[f"{name}_factor"]
    if op == "solarize":
        return op, math.ceil(one["threshold"] * 255)
    if op == "solarize_add":
        return op, round(one["amount"] * 255)
    key = {"rotate": "angle", "posterize": "bits", "gaussian_blur": "sigma"}.get(op)
    return (op, one[key]) if key else (op.replace("autoc", "auto_c"),)


def timm_calls(config):
    def record(name):
        def call(image, *arguments, **_):
            if name == "desaturate":
                calls.append(("color", 1 - arguments[0]))
            elif (name, *arguments) != ("solarize", 256):  # which changes nothing
                calls.append((name, *arguments))

        return call

    transform, calls = timm.rand_augment_transform(config), []
    for op in transform.ops:
        op.aug_fn = record(op.aug_fn.__name__)
    for _ in range(DRAWS):
        transform(None)
    return calls


@pytest.mark.parametrize(
    "config",
    [
        "rand-m9-mstd0.5-inc1",
        "rand-m5-n3",
        "rand-m14-mmax15-mstd101-p0.9",
        "rand-m6-t3a",
        "rand-m7-n4-mstd1-tweights",
        "rand-t3aw",
    ],
)
def test_timm_policy_draws(client, config):
    drawn = draws(client, step("timm_rand_augment", config=config))
    ours, theirs = [as_timm_call(one, 48, 64) for steps in drawn for one in steps], timm_calls(config)
    assert len(ours) == pytest.approx(len(theirs), rel=0.05)
    assert_same_kinds([call[0] for call in ours], [call[0] for call in theirs])
    for name in {call[0] for call in ours if len(call) > 1}:
        assert_same_numbers(*([call[1] for call in side if call[0] == name] for side in (ours, theirs)))


def test_timm_policy_pixels(client):
    photo = photos()[0]
    case = step(
        "timm_rand_augment", config="rand-m8-n1-p1-mstd3-inc1", interpolation="bilinear", fill=128 / 255
    )
    result = client.augment([photo] * 100, [case], seeds=range(100), layout="hwc", record=True)
    names = set()
    for image, [one] in zip(result.images, result.drawn):
        name, *arguments = as_timm_call(one, *photo.shape[:2])
        names.add(name)
        expected = getattr(timm, name)(
            Image.fromarray(photo), *arguments, resample=Image.BILINEAR, fillcolor=(128,) * 3
        )
        # Pillow truncates to 8 bits, twice in a blend, and does not blend a warp's edge with the fill.
        apart = abs(image * 255 - np.array(expected)) > 2
        assert apart.mean() <= (0.02 if one["op"] in ("affine", "rotate") else 0), name
    assert len(names) == 15
