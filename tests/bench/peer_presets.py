"""Each preset in each library that has its steps. One with only a cheaper kind of step gets that."""

import random

import cv2
import numpy as np
import timm.data
import torch
from peers import A, Peer, albumentations_peer, array_peer, read_pil, torchvision_peers
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2
from workloads import MEAN, STD

FILL = tuple(round(255 * mean) for mean in MEAN)
NORMALIZE = v2.Normalize(MEAN, STD, inplace=True)
BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC


def both(tv_steps, a_steps, after=()):
    return [
        *torchvision_peers(v2.Compose(tv_steps), [*after, NORMALIZE]),
        albumentations_peer([*a_steps, A.Normalize(MEAN, STD)]),
    ]


def crop_and_flip(size=224, scale=(0.08, 1), cubic=False):
    """Steps for torchvision and for Albumentations, as with the two functions below."""
    return (
        [
            v2.RandomResizedCrop(size, scale, interpolation=BICUBIC if cubic else BILINEAR),
            v2.RandomHorizontalFlip(),
        ],
        [
            A.RandomResizedCrop(
                (size, size), scale, interpolation=cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
            ),
            A.HorizontalFlip(),
        ],
    )


def contrastive(crop, strength, saturation, hue, blur, solarize=0):
    tv_steps = [
        v2.RandomApply([v2.ColorJitter(strength, strength, saturation, hue)], 0.8),
        v2.RandomGrayscale(0.2),
        v2.RandomApply([v2.GaussianBlur(23)], blur),
    ]
    a_steps = [
        A.ColorJitter(strength, strength, saturation, hue, p=0.8),
        A.ToGray(p=0.2),
        A.GaussianBlur((23, 23), (0.1, 2), p=blur),
    ]
    if solarize:
        tv_steps.append(v2.RandomSolarize(128, solarize))
        a_steps.append(A.Solarize(p=solarize))
    return crop[0] + tv_steps, crop[1] + a_steps


def simclr():
    return contrastive(crop_and_flip(), 0.8, 0.8, 0.2, 0.5)


def views(*steps):
    pipelines = [v2.Compose(tv_steps) for tv_steps, _ in steps]
    return [
        *torchvision_peers(lambda image: [pipeline(image) for pipeline in pipelines], [NORMALIZE]),
        albumentations_peer(*([*a_steps, A.Normalize(MEAN, STD)] for _, a_steps in steps)),
    ]


def dino():
    def view(size, scale, blur, solarize=0):
        return contrastive(crop_and_flip(size, scale, cubic=True), 0.4, 0.2, 0.1, blur, solarize)

    return views(view(224, (0.4, 1), 1), view(224, (0.4, 1), 0.1, 0.2), *[view(96, (0.05, 0.4), 0.5)] * 8)


def founding():
    return both(
        [
            v2.Resize((256, 256)),
            v2.RandomRotation(7, BILINEAR),
            v2.RandomCrop(224),
            v2.RandomHorizontalFlip(),
            v2.ColorJitter(0.5, 0, 0.5, 0.1),
        ],
        [
            A.Resize(256, 256),
            A.Rotate(7, p=1),
            A.RandomCrop(224, 224),
            A.HorizontalFlip(),
            A.HueSaturationValue(18, 50, 50, p=1),
            A.GaussNoise((0.05, 0.05), p=1),
        ],
        after=[v2.GaussianNoise(sigma=0.05)],
    )


def cifar(cutout=False):
    return both(
        [v2.RandomCrop(32, 4), v2.RandomHorizontalFlip()],
        [A.Pad(4), A.RandomCrop(32, 32), A.HorizontalFlip()]
        + [A.CoarseDropout((1, 1), (16, 16), (16, 16), p=1)] * cutout,
        after=[v2.RandomErasing(1, (0.25, 0.25), (1, 1), inplace=True)] * cutout,
    )


def batch_mixer(*transforms):
    choice = v2.RandomChoice(list(transforms))
    return lambda batch: choice(batch, torch.zeros(len(batch), 1))[0]


def policy(step, erasing, mixed=True):
    mix = batch_mixer(v2.MixUp(alpha=0.2), v2.CutMix(alpha=1.0)) if mixed else None
    after = [NORMALIZE, v2.RandomErasing(erasing, inplace=True)]
    return torchvision_peers(v2.Compose([*crop_and_flip()[0], step]), after, mix=mix)


def deit():
    transform = timm.data.create_transform(
        224, True, auto_augment="rand-m9-mstd0.5-inc1", interpolation="bicubic", re_prob=0.25, re_mode="pixel"
    )
    mixer = timm.data.Mixup(0.8, 1.0)

    def mix(batch):
        return mixer(batch, torch.zeros(len(batch), dtype=torch.long))[0]

    return [Peer("timm", read_pil, Image.fromarray, lambda image, _: [transform(image)], mix)]


def segmentation():
    fill = {tv_tensors.Mask: 255, "others": 0}
    return both(
        [
            v2.RandomResize(260, 1040),
            v2.RandomHorizontalFlip(),
            v2.RandomCrop(480, pad_if_needed=True, fill=fill),
        ],
        [
            A.SmallestMaxSize(list(range(260, 1041))),
            A.RandomCrop(480, 480, pad_if_needed=True, fill_mask=255),
            A.HorizontalFlip(),
        ],
    )


def ssd():
    steps = [
        v2.RandomPhotometricDistort(),
        v2.RandomZoomOut(FILL),
        v2.RandomIoUCrop(),
        v2.RandomHorizontalFlip(),
    ]
    return torchvision_peers(v2.Compose([*steps, v2.SanitizeBoundingBoxes()]), ragged=True)


def large_scale_jitter():
    tv_steps = [
        v2.ScaleJitter((1024, 1024)),
        v2.RandomCrop(1024, pad_if_needed=True, fill=FILL),
        v2.RandomHorizontalFlip(),
        v2.SanitizeBoundingBoxes(),
    ]
    a_steps = [
        A.LongestMaxSize(list(range(102, 2049))),
        A.RandomCrop(1024, 1024, pad_if_needed=True, fill=FILL),
        A.HorizontalFlip(),
    ]
    return [*torchvision_peers(v2.Compose(tv_steps)), albumentations_peer(a_steps, boxes=True)]


def mosaic(image, side):
    """Four tiles round a random centre. All show this image, which spares the peer loading three more."""
    canvas = np.full((2 * side, 2 * side, 3), 114, np.uint8)
    x, y = (random.randint(side // 2, side * 3 // 2) for _ in range(2))
    scale = side / max(image.shape[:2])
    for down in (False, True):
        for right in (False, True):
            tile = cv2.resize(image, None, fx=scale, fy=scale)
            quarter = canvas[y:] if down else canvas[:y]
            quarter = quarter[:, x:] if right else quarter[:, :x]
            height, width = min(len(tile), len(quarter)), min(tile.shape[1], quarter.shape[1])
            part = np.s_[:height] if down else np.s_[-height:], np.s_[:width] if right else np.s_[-width:]
            quarter[part] = tile[part]
    return canvas


def warp_about(image, centre, angle, scale, size):
    matrix = cv2.getRotationMatrix2D(centre, angle, scale)
    matrix[:, 2] += np.subtract(np.divide(size, 2), centre)
    return cv2.warpAffine(image, matrix, size, borderValue=(114, 114, 114))


def yolo():
    colour = A.Compose([A.HueSaturationValue(3, 70, 40, p=1), A.HorizontalFlip()])

    def function(image, _):
        return [
            colour(image=warp_about(mosaic(image, 640), (640, 640), 0, random.uniform(0.5, 1.5), (640, 640)))[
                "image"
            ]
        ]

    return [array_peer("OpenCV", function)]


def pose():
    finish = A.Compose([A.HorizontalFlip(), A.Normalize(MEAN, STD)])

    def function(image, targets):
        left, top, right, bottom = targets["region"].tolist()
        scale = min(192 / (right - left), 256 / (bottom - top)) / 1.25 / random.uniform(0.65, 1.35)
        centre = (left + right) / 2, (top + bottom) / 2
        return [finish(image=warp_about(image, centre, random.gauss(0, 45), scale, (192, 256)))["image"]]

    return [array_peer("OpenCV", function)]


def video():
    """Frames are timed one by one, like augd's."""
    return both(
        [v2.RandomResize(256, 320), v2.RandomCrop(224), v2.RandomHorizontalFlip()],
        [A.SmallestMaxSize(list(range(256, 321))), A.RandomCrop(224, 224), A.HorizontalFlip()],
    )


def without_normalize():
    """`basic` to uint8, for the network rows."""
    tv_steps, a_steps = crop_and_flip()
    return [
        *torchvision_peers(v2.Compose(tv_steps), to_float=False),
        albumentations_peer(a_steps, to_float=False),
    ]


PRESET_PEERS = {
    "basic": lambda: both(*crop_and_flip()),
    "founding": founding,
    "cifar": cifar,
    "cifar_cutout": lambda: cifar(cutout=True),
    "simclr": lambda: both(*simclr()),
    "randaug": lambda: policy(v2.RandAugment(), 0.25, mixed=False),
    "imagenet_randaugment": lambda: policy(v2.RandAugment(interpolation=BILINEAR), 0.1),
    "imagenet_trivialaugment": lambda: policy(v2.TrivialAugmentWide(interpolation=BILINEAR), 0.1),
    "imagenet_autoaugment": lambda: policy(v2.AutoAugment(interpolation=BILINEAR), 0.1),
    "imagenet_augmix": lambda: policy(v2.AugMix(), 0.1),
    "imagenet_eval": lambda: both(
        [v2.Resize(256), v2.CenterCrop(224)], [A.SmallestMaxSize(256), A.CenterCrop(224, 224)]
    ),
    "deit": deit,
    "simclr_views": lambda: views(simclr(), simclr()),
    "moco": lambda: views(*[contrastive(crop_and_flip(scale=(0.2, 1)), 0.4, 0.4, 0.1, 0.5)] * 2),
    "dino": dino,
    "segmentation": segmentation,
    "ssd": ssd,
    "large_scale_jitter": large_scale_jitter,
    "yolo": yolo,
    "yolo_eval": lambda: [albumentations_peer([A.LongestMaxSize(640), A.PadIfNeeded(640, 640, fill=114)])],
    "pose": pose,
    "video": video,
}
