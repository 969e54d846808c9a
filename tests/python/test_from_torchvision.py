"""Converted transforms, against the transforms themselves."""

import numpy as np
import pytest
import torch
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import augd

BILINEAR = InterpolationMode.BILINEAR
COARSE = torch.rand(3, 5, 6, generator=torch.Generator().manual_seed(0))
IMAGE = (v2.Resize((24, 30))(COARSE) * 255).round().to(torch.uint8)
TO_FLOAT = v2.ToDtype(torch.float32, scale=True)

# Arguments that leave nothing to chance.
FIXED = {
    "Resize": lambda t: t.Resize(16),
    "Resize, bicubic": lambda t: t.Resize((30, 20), InterpolationMode.BICUBIC),
    "Resize, max_size": lambda t: t.Resize([40], max_size=44),
    "CenterCrop": lambda t: t.CenterCrop((10, 12)),
    "Pad": lambda t: t.Pad([1, 2, 3, 4], fill=128),
    "Pad, reflect": lambda t: t.Pad([1, 2], padding_mode="reflect"),
    "RandomCrop": lambda t: t.RandomCrop((30, 34), padding=[1, 2, 3, 4], fill=255),
    "RandomResizedCrop": lambda t: t.RandomResizedCrop(9, scale=(1, 1), ratio=(1.25, 1.25)),
    "RandomHorizontalFlip": lambda t: t.RandomHorizontalFlip(1),
    "RandomVerticalFlip": lambda t: t.RandomVerticalFlip(1),
    "RandomRotation": lambda t: t.RandomRotation((90, 90), expand=True),
    "RandomAffine": lambda t: t.RandomAffine((5, 5), scale=(2, 2), shear=(3, 3), interpolation=BILINEAR),
    "ColorJitter": lambda t: t.ColorJitter(contrast=(0.5, 0.5)),
    "Grayscale": lambda t: t.Grayscale(3),
    "RandomGrayscale": lambda t: t.RandomGrayscale(1),
    "GaussianBlur": lambda t: t.GaussianBlur((3, 5), 1.5),
    "RandomInvert": lambda t: t.RandomInvert(1),
    "RandomSolarize": lambda t: t.RandomSolarize(128, 1),
    "RandomPosterize": lambda t: t.RandomPosterize(3, 1),
    "RandomAutocontrast": lambda t: t.RandomAutocontrast(1),
    "RandomEqualize": lambda t: t.RandomEqualize(1),
    "RandomAdjustSharpness": lambda t: t.RandomAdjustSharpness(2, 1),
    "RandomApply": lambda t: t.RandomApply(torch.nn.ModuleList([t.RandomInvert(1), t.CenterCrop(8)]), 1),
    "RandomChoice": lambda t: t.RandomChoice([t.RandomInvert(1), t.Compose([t.Pad(1), t.Pad(2)])], [0, 1]),
    "RandomOrder": lambda t: t.RandomOrder([t.RandomInvert(1), t.RandomVerticalFlip(1)]),
}

RANDOM = {
    "RandomResizedCrop": lambda t: t.RandomResizedCrop(12, scale=(0.1, 0.4)),
    "RandomCrop": lambda t: t.RandomCrop(28, padding=3, pad_if_needed=True, fill=200),
    "RandomAffine": lambda t: t.RandomAffine(30, (0.3, 0.1), (0.5, 1), 10, fill=255),
    "RandomPerspective": lambda t: t.RandomPerspective(0.8, 0.7),
    "ElasticTransform": lambda t: t.ElasticTransform(40.0, 2.0),
    "ColorJitter": lambda t: t.ColorJitter(0.6, 0.4, 0.4, 0.2),
    "GaussianBlur": lambda t: t.GaussianBlur(9),
    "RandomErasing": lambda t: t.RandomErasing(0.7, value=255),
    "RandAugment": lambda t: t.RandAugment(3, 20, fill=[255, 0, 128]),
    "TrivialAugmentWide": lambda t: t.TrivialAugmentWide(),
    "AutoAugment": lambda t: t.AutoAugment(t.AutoAugmentPolicy.SVHN),
    "AugMix": lambda t: t.AugMix(8),
}
RANDOM_V2 = [
    v2.RandomResize(10, 20),
    v2.RandomShortestSize([10, 20], 22),
    v2.ScaleJitter((20, 20), (0.5, 1.5)),
    v2.RandomZoomOut(100, (1, 2)),
    v2.RandomPhotometricDistort(),
    v2.RandomChannelPermutation(),
    v2.Compose([TO_FLOAT, v2.GaussianNoise(0.1, 0.3), v2.RGB()]),
    v2.Compose([TO_FLOAT, v2.RandomErasing(1, value="random")]),
]


def ours(client, transform, count=1, **options):
    recipe = augd.from_torchvision(transform)
    return client.augment([IMAGE] * count, recipe, seeds=range(count), **options)


@pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("name", FIXED)
def test_fixed_transforms_give_the_same_pixels(client, name, version):
    transform = version.Compose([FIXED[name](version), version.ConvertImageDtype(torch.float32)])
    np.testing.assert_allclose(ours(client, transform).images[0], transform(IMAGE), atol=1.6 / 255)


def features(images):
    images = [np.asarray(image) for image in images]
    return np.array([[*x.mean((1, 2)), x.std(), x[:, :4].mean(), *x.shape[1:]] for x in images])


@pytest.mark.parametrize(
    "transform",
    [make(version) for make in RANDOM.values() for version in (v1, v2)] + RANDOM_V2,
    ids=lambda transform: f"{type(transform).__module__.split('.')[2]}.{type(transform).__name__}",
)
def test_random_transforms_give_the_same_distribution(client, transform):
    count, transform = 200, v2.Compose([transform, TO_FLOAT])
    torch.manual_seed(0)
    expected = features(transform(IMAGE) for _ in range(count))
    got = features(ours(client, transform, count).images)
    error = np.sqrt((expected.var(0) + got.var(0)) / count)
    assert (abs(got.mean(0) - expected.mean(0)) < 4 * error + 2 / 255).all()


@pytest.mark.parametrize(
    "steps",
    [
        [v1.ToPILImage(), v1.Pad(1, (255, 0, 51)), v1.ToTensor(), v1.Pad(1, 1), v1.Normalize([0.5], [0.2])],
        [v2.ToImage(), v2.Pad(1, 1), TO_FLOAT, v2.RandomSolarize(0.3, 1), v2.ToPureTensor()],
        [v2.ToDtype(torch.float32), v2.Normalize([120, 110, 100], [60, 55, 50])],
        [v2.ToDtype(torch.float32), v2.Pad(1, 9)],
    ],
)
def test_units_follow_the_conversions(client, steps):
    transform = v1.Compose(steps)
    np.testing.assert_allclose(ours(client, transform).images[0], transform(IMAGE), atol=1e-4)


def test_a_detection_pipeline_with_fills_by_type(client):
    fill = {tv_tensors.Image: (255, 0, 0), tv_tensors.Mask: 9, "others": 0}
    steps = [
        v2.RandomIoUCrop(),
        v2.Pad(2, fill),
        v2.ClampBoundingBoxes(),
        v2.SanitizeBoundingBoxes(5),
        TO_FLOAT,
    ]
    masks, boxes = [np.zeros((24, 30), np.uint8)], [[[5, 5, 25, 20], [14, 11, 16, 13]]]
    result = ours(client, v2.Compose(steps), masks=masks, boxes=boxes)
    assert result.images[0, :, 0, 0].tolist() == [1, 0, 0]
    assert (result.masks[0, 0, 0], result.kept[0].tolist()) == (9, [0])


def test_masks_take_the_fill_for_others(client):
    transform = v2.Pad(2, {tv_tensors.Image: 0, "others": 9})
    mask = np.zeros((24, 30), np.uint8)
    np.testing.assert_array_equal(
        ours(client, transform, masks=[mask]).masks[0], transform(tv_tensors.Mask(mask))
    )


def test_the_transforms_of_pretrained_weights(client):
    transform = models.ResNet50_Weights.IMAGENET1K_V2.transforms()
    np.testing.assert_allclose(ours(client, transform).images[0], transform(IMAGE / 255), atol=0.02)


def test_mixing(client):
    transform = v2.RandomChoice([v2.MixUp(alpha=0.2, num_classes=3), v2.CutMix(num_classes=3)])
    assert [step["alpha"] for step in augd.from_torchvision(transform)[0]["steps"]] == [0.2, 1]
    assert ours(client, transform, 4).lambdas.min() < 1


class Resize(v2.Resize):
    pass


@pytest.mark.parametrize(
    ("transform", "name"),
    [
        (v2.JPEG(50), "JPEG"),
        (v1.Lambda(abs), "Lambda"),
        (v1.RandomApply([v1.FiveCrop(4)]), "FiveCrop"),
        (v1.Resize(8, InterpolationMode.LANCZOS), "lanczos"),
        (Resize(8), "Resize"),
        (features, "features"),
    ],
)
def test_an_unsupported_transform_is_named(transform, name):
    with pytest.raises(augd.RecipeError, match=name):
        augd.from_torchvision(v2.Compose([v2.RGB(), transform]))
