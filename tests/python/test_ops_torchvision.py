"""Every fixed op that torchvision has, against it on float32 tensors."""

import numpy as np
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

from op_helpers import LEVEL, photos, run, step, to_float

CORNERS = {
    "startpoints": [[0, 0], [170, 0], [170, 180], [0, 180]],
    "endpoints": [[12, 20], [150, 6], [165, 171], [25, 140]],
}
WINDOW = {"top": 13, "left": 22, "height": 101, "width": 140}
MODES = ["constant", "edge", "reflect", "symmetric"]

MOVES = [
    step("crop", **WINDOW),
    step("crop", top=-9, left=120, height=120, width=500),
    *[step("center_crop", size=size) for size in (100, [99, 102], [601, 64], [602, 603])],
    *[step("pad", padding=[3, 14, 15, 9], padding_mode=mode) for mode in MODES],
    *[step("pad", padding=padding) for padding in (5, [2, 7], [-4, 3, 6, -8])],
    step("horizontal_flip"),
    step("vertical_flip"),
]
RESIZES = [
    *[step("resize", size=size) for size in (64, 256, [40, 301], [1, 3], [500, 77])],
    step("resize", size=150, max_size=170),
    step("resize", size=None, max_size=111),
    step("resize", size=[71, 53], antialias=False),
    step("resize", size=[333, 401], antialias=False),
    step("resized_crop", **WINDOW, size=[64, 48]),
    step("resized_crop", **WINDOW, size=[224, 224]),
]
WARPS = [
    step("affine", angle=21.5, translate=[9.3, -14], scale=1.2, shear=[8, -13]),
    step("affine", angle=-130, translate=[0, 0], scale=0.7, shear=11, center=[60, 90]),
    step("affine", angle=0, translate=[-17, 8], scale=1, shear=[0, 0]),
    *[step("rotate", angle=angle) for angle in (33, 180, -400)],
    step("rotate", angle=-18, center=[30, 50]),
    step("rotate", angle=270, expand=True),
    step("perspective", **CORNERS),
]
# torchvision moves the boxes of these differently from their pixels.
EXPANSIONS = [step("rotate", angle=33, expand=True), step("rotate", angle=-71, expand=True, center=[9, 40])]
COLOURS = [
    *[
        step(f"adjust_{name}", **{f"{name}_factor": factor})
        for name in ("brightness", "contrast", "saturation", "sharpness")
        for factor in (0, 0.4, 1, 1.9)
    ],
    *[step("adjust_hue", hue_factor=hue) for hue in (-0.5, -0.07, 0.2)],
    *[step("adjust_gamma", gamma=gamma, gain=gain) for gamma, gain in [(0, 1), (0.45, 1), (2.2, 1.4)]],
    *[step("solarize", threshold=threshold) for threshold in (0, 0.2, 0.5, 0.8, 1)],
    *[step("posterize", bits=bits) for bits in (0, 1, 4, 7, 8)],
    *[step(name) for name in ("invert", "autocontrast", "equalize")],
    *[step("rgb_to_grayscale", num_output_channels=count) for count in (1, 3)],
    *[step("gaussian_blur", kernel_size=23, sigma=sigma) for sigma in (0.1, 0.5, 1.1, 2, 9)],
    step("gaussian_blur", kernel_size=[3, 11]),
    step("normalize", mean=[0.4], std=[0.3]),
]


def name(case):
    return "-".join(str(value).replace(" ", "") for value in case.values())[:60]


def reference(case, target):
    parameters = dict(case)
    op = parameters.pop("op")
    if op == "center_crop":
        parameters["output_size"] = parameters.pop("size")
    if mode := parameters.get("interpolation"):
        exact = mode == "nearest" and "resize" in op
        parameters["interpolation"] = InterpolationMode("nearest-exact" if exact else mode)
    return getattr(functional, op)(target, **parameters)


def reference_pixels(case, image):
    return reference(case, torch.from_numpy(image).permute(2, 0, 1)).permute(1, 2, 0).numpy()


def assert_pixels(client, case, images=None, tolerance=LEVEL):
    for photo in images or photos():
        floats = to_float(photo)
        expected = reference_pixels(case, floats)
        np.testing.assert_allclose(run(client, floats, case), expected, atol=tolerance, rtol=0)
        if case.get("interpolation") == "bicubic":
            expected = expected.clip(0, 1)
        np.testing.assert_allclose(run(client, photo, case), expected, atol=tolerance, rtol=0)


def assert_same_but_for_ties(ours, theirs):
    """Where a position falls between two pixels, either may be read."""
    assert ours.shape == theirs.shape
    differs = (abs(ours.astype(float) - theirs) > 1e-6).reshape(*ours.shape[:2], -1).any(2)
    whole_lines = (differs.mean(1) > 0.3)[:, None] | (differs.mean(0) > 0.3)
    assert (differs & ~whole_lines).mean() < 0.005
    assert whole_lines.mean() < 0.1 or min(ours.shape[:2]) < 10


@pytest.mark.parametrize("case", MOVES, ids=name)
def test_moves(client, case):
    assert_pixels(client, case, tolerance=1e-7)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("case", RESIZES, ids=name)
def test_resizes(client, case, interpolation):
    assert_pixels(client, {**case, "interpolation": interpolation})


@pytest.mark.parametrize("case", WARPS + EXPANSIONS, ids=name)
def test_bilinear_warps(client, case):
    assert_pixels(client, {**case, "interpolation": "bilinear"})


@pytest.mark.parametrize("case", RESIZES + WARPS + EXPANSIONS, ids=name)
def test_nearest(client, case):
    case = {**case, "interpolation": "nearest"}
    if "resize" not in case["op"]:
        case["fill"] = [0.2, 0.4, 0.9]
    for photo in photos():
        assert_same_but_for_ties(run(client, photo, case), reference_pixels(case, to_float(photo)))


@pytest.mark.parametrize(
    ("mode", "theirs"), [("constant", "zeros"), ("edge", "border"), ("symmetric", "reflection")]
)
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_warp_matches_grid_sample(client, interpolation, mode, theirs):
    image, fill = to_float(photos()[0]), 0.25
    matrix = np.array([[1.9, 0.5, -80], [-0.4, 2.1, -20], [4e-4, -6e-4, 1]])
    y, x = np.indices((150, 170))
    source = np.tensordot(matrix, [x, y, np.ones_like(x)], 1)
    grid = (np.dstack(source[:2] / source[2]) + 0.5) / image.shape[1::-1] * 2 - 1
    shifted = torch.from_numpy(image - fill).permute(2, 0, 1)[None].double()
    expected = torch.nn.functional.grid_sample(
        shifted, torch.from_numpy(grid)[None], interpolation, theirs, False
    )
    case = step(
        "warp",
        matrix=matrix.tolist(),
        size=[150, 170],
        interpolation=interpolation,
        fill=fill,
        padding_mode=mode,
    )
    np.testing.assert_allclose(run(client, image, case), expected[0].permute(1, 2, 0) + fill, atol=LEVEL / 8)


@pytest.mark.parametrize("case", COLOURS, ids=name)
def test_colours(client, case):
    dull = photos()[0] // 2 + 40
    images = [*photos(), dull, dull[..., :1].copy()]
    assert_pixels(client, case, images, LEVEL if case["op"] == "gaussian_blur" else 1e-5)


@pytest.mark.parametrize(
    "case",
    [
        step("normalize", mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
        step("permute_channels", permutation=[2, 0, 1]),
        step("pad", padding=4, fill=[0.1, 0.5, 1]),
    ],
    ids=name,
)
def test_values_for_each_channel(client, case):
    assert_pixels(client, case, tolerance=1e-5)


def test_erase(client):
    case = step("erase", i=30, j=150, h=50, w=900, v=[0.1, 0.5, 1])
    expected = reference_pixels({**case, "v": torch.tensor(case["v"])[:, None, None]}, to_float(photos()[0]))
    np.testing.assert_allclose(run(client, photos()[0], case), expected, atol=1e-7)


@pytest.mark.parametrize("op", sorted({case["op"] for case in COLOURS} - {"gaussian_blur", "normalize"}))
def test_colour_ops_leave_alpha_alone(client, op):
    case = [case for case in COLOURS if case["op"] == op][-1]
    image = np.dstack([photos()[0] // 2, photos()[0][::-1, :, 0] // 3])
    result = run(client, image, case)
    np.testing.assert_allclose(result[..., :3], run(client, image[..., :3], case), atol=1e-6)
    np.testing.assert_allclose(result[..., 3], image[..., 3] / 255, atol=1e-7)


@pytest.mark.parametrize("case", MOVES + RESIZES + WARPS, ids=name)
def test_masks_and_boxes(client, case):
    photo = photos()[0]
    mask = photo[..., 1] // 16
    boxes = np.array([[30, 25, 140, 110], [60.5, 70.25, 100, 99], [0, 0, 170, 180]], np.float32)
    result = client.augment([photo], [case], masks=[mask], boxes=[boxes])

    nearest = {**case, "interpolation": "nearest"} if case in RESIZES + WARPS else case
    assert_same_but_for_ties(
        result.masks[0].reshape(result.images[0].shape[1:]),
        reference_pixels(nearest, mask[..., None])[..., 0],
    )
    # torchvision has no boxes for other padding, and pads this one's boxes a pixel off from its image.
    if case.get("padding_mode", "constant") == "constant" and case.get("size") != [602, 603]:
        moved = reference(
            case, tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=mask.shape)
        ).numpy()
        kept = np.flatnonzero((moved[:, 2:] > moved[:, :2]).all(1))
        assert list(result.kept[0]) == list(kept)
        np.testing.assert_allclose(result.boxes[0], moved[kept], atol=2e-3)
