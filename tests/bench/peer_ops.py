"""Each op in each library that has it, with the parameters of workloads.op_step()."""

import dataclasses
import functools

import cv2
import numpy as np
import timm.data.auto_augment
from peer_presets import BILINEAR, batch_mixer, mosaic, warp_about
from peers import A, albumentations_peer, array_peer, torchvision_peers
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F
from workloads import MEAN, STD, op_step

RAGGED = {"random_resize", "random_shortest_size", "scale_jitter", "random_zoom_out", "random_iou_crop"}
TORCHVISION_CLASSES = {name.lower(): getattr(v2, name) for name in dir(v2) if name[0].isupper()}


def torchvision_twin(name, parameters):
    """Ops take torchvision's names and parameters, so most twins are found by name."""
    if "interpolation" in parameters:
        parameters["interpolation"] = BILINEAR
    if "threshold" in parameters:
        parameters["threshold"] = 128
    if name == "center_crop":
        return v2.CenterCrop(**parameters)
    if name not in ("elastic", "elastic_transform", "sanitize_bounding_boxes") and hasattr(F, name):
        return functools.partial(getattr(F, name), **parameters)
    twin = TORCHVISION_CLASSES.get("elastictransform" if name == "elastic" else name.replace("_", ""))
    return twin and twin(**parameters)


def torchvision_op(name, parameters):
    two = [
        functools.partial(F.adjust_brightness, brightness_factor=1.2),
        functools.partial(F.solarize, threshold=128),
    ]
    special = {
        "sequence": lambda: v2.Compose(two),
        "one_of": lambda: v2.RandomChoice(two),
        "random_order": lambda: v2.RandomOrder(two),
        "views": lambda: lambda image: [step(image) for step in two],
    }
    mixers = {
        **dict.fromkeys(["mixup", "mix_up", "blend"], v2.MixUp),
        **dict.fromkeys(["cutmix", "cut_mix", "paste"], v2.CutMix),
    }
    on_floats = {"normalize": v2.Normalize(MEAN, STD, inplace=True), "gaussian_noise": v2.GaussianNoise()}
    if name in mixers:
        return torchvision_peers(lambda image: image, pil=False, mix=batch_mixer(mixers[name]()))
    if name in on_floats:
        return torchvision_peers(lambda image: image, [on_floats[name]], pil=False)
    if name == "timm_rand_augment":
        policy = timm.data.auto_augment.rand_augment_transform("rand-m9-mstd0.5-inc1", {})
        return [dataclasses.replace(torchvision_peers(policy)[1], name="timm")]
    transform = special[name]() if name in special else torchvision_twin(name, parameters)
    if not transform:
        return []
    return torchvision_peers(transform, pil="eras" not in name and name != "rgb", ragged=name in RAGGED)


def albumentations_steps(side):
    part, edge = side * 3 // 4, side // 8
    window = functools.partial(A.Crop, edge, edge, edge + part, edge + part)
    hsv = functools.partial(A.HueSaturationValue, (9, 9), (20, 20), (-20, -20), p=1)
    brighter = functools.partial(A.RandomBrightnessContrast, (0.2, 0.2), (0, 0), p=1)
    hole = functools.partial(A.CoarseDropout, (1, 1), (side // 2,) * 2, (side // 2,) * 2, p=1)
    affine = functools.partial(A.Affine, (0.9, 1.1), (-0.1, 0.1), rotate=(-10, 10), p=1)
    elastic = functools.partial(A.ElasticTransform, 50, 5, p=1)
    return {
        "resize": lambda: [A.Resize(part, part)],
        "crop": lambda: [window()],
        "center_crop": lambda: [A.CenterCrop(part, part)],
        "resized_crop": lambda: [window(), A.Resize(side, side)],
        "pad": lambda: [A.Pad(edge)],
        "pad_to": lambda: [A.PadIfNeeded(side + edge, side + edge)],
        "horizontal_flip": lambda: [A.HorizontalFlip(p=1)],
        "vertical_flip": lambda: [A.VerticalFlip(p=1)],
        "random_horizontal_flip": lambda: [A.HorizontalFlip()],
        "random_vertical_flip": lambda: [A.VerticalFlip()],
        "random_crop": lambda: [A.RandomCrop(part, part)],
        "random_resized_crop": lambda: [A.RandomResizedCrop((side, side))],
        "random_resize": lambda: [A.SmallestMaxSize(list(range(part, side)))],
        "random_shortest_size": lambda: [A.SmallestMaxSize([part, side - edge])],
        "scale_jitter": lambda: [A.RandomScale(0.5, p=1)],
        "letterbox": lambda: [A.LongestMaxSize(part), A.PadIfNeeded(part, side, fill=114)],
        **dict.fromkeys(["warp", "affine", "random_affine", "yolo_affine"], lambda: [affine()]),
        "rotate": lambda: [A.Rotate((10, 10), p=1)],
        "random_rotation": lambda: [A.Rotate(30, p=1)],
        "perspective": lambda: [A.Perspective(p=1)],
        "random_perspective": lambda: [A.Perspective()],
        **dict.fromkeys(["elastic", "elastic_transform"], lambda: [elastic()]),
        "darknet_crop": lambda: [hsv(), A.Rotate(7, p=1), A.RandomCrop(part, part), A.HorizontalFlip()],
        **dict.fromkeys(["adjust_hsv", "darknet_levels"], lambda: [hsv()]),
        "normalize": lambda: [A.Normalize(MEAN, STD)],
        "gaussian_noise": lambda: [A.GaussNoise((0.1, 0.1), p=1)],
        "adjust_brightness": lambda: [brighter()],
        "adjust_contrast": lambda: [A.ColorJitter(0, (1.2, 1.2), 0, 0, p=1)],
        "adjust_saturation": lambda: [A.ColorJitter(0, 0, (1.2, 1.2), 0, p=1)],
        "adjust_hue": lambda: [A.ColorJitter(0, 0, 0, (0.05, 0.05), p=1)],
        "adjust_gamma": lambda: [A.RandomGamma((120, 120), p=1)],
        "adjust_sharpness": lambda: [A.Sharpen(p=1)],
        "random_adjust_sharpness": lambda: [A.Sharpen()],
        "color_jitter": lambda: [A.ColorJitter(0.4, 0.4, 0.4, 0.1, p=1)],
        "grayscale": lambda: [A.ToGray(p=1)],
        "random_grayscale": lambda: [A.ToGray(p=0.1)],
        "gaussian_blur": lambda: [A.GaussianBlur((9, 9), (1.5, 1.5), p=1)],
        "solarize": lambda: [A.Solarize(p=1)],
        "random_solarize": lambda: [A.Solarize()],
        "posterize": lambda: [A.Posterize(4, p=1)],
        "random_posterize": lambda: [A.Posterize(4)],
        "invert": lambda: [A.InvertImg(p=1)],
        "random_invert": lambda: [A.InvertImg()],
        "autocontrast": lambda: [A.AutoContrast(method="pil", p=1)],
        "random_autocontrast": lambda: [A.AutoContrast(method="pil")],
        "equalize": lambda: [A.Equalize(p=1)],
        "random_equalize": lambda: [A.Equalize()],
        **dict.fromkeys(["permute_channels", "random_channel_permutation"], lambda: [A.ChannelShuffle(p=1)]),
        **dict.fromkeys(["erase", "cutout"], lambda: [hole()]),
        "random_erasing": lambda: [A.Erasing()],
        "sequence": lambda: [brighter(), A.Solarize(p=1)],
        "one_of": lambda: [A.OneOf([brighter(), A.Solarize(p=1)], p=1)],
        "random_order": lambda: [A.RandomOrder([brighter(), A.Solarize(p=1)], n=2)],
    }


def opencv_functions(side):
    values = np.arange(256)
    solarize_add = np.where(values < 128, values + 51, values).astype(np.uint8)
    return {
        **dict.fromkeys(["mosaic", "tile"], lambda image: mosaic(image, side // 2)),
        "region_crop": lambda image: warp_about(image, (side * 0.35, side * 0.4), 10, 4 / 3, (side, side)),
        "solarize_add": lambda image: cv2.LUT(image, solarize_add),
        "clamp": lambda image: image.clip(26, 230),
    }


def op_peers(name, side):
    parameters = op_step(name, side)
    peers = torchvision_op(parameters.pop("op"), parameters)
    if steps := albumentations_steps(side).get(name):
        peers.append(albumentations_peer(steps(), ragged=name in RAGGED))
    if function := opencv_functions(side).get(name):
        peers.append(array_peer("OpenCV", lambda image, _: [function(image)]))
    return peers
