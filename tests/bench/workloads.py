"""What is measured: a recipe for every op, and the inputs that each preset takes. Needs only NumPy."""

import numpy as np

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
CROP = {"op": "random_resized_crop", "size": [224, 224]}
FLIP = {"op": "horizontal_flip", "p": 0.5}
NORMALIZE = {"op": "normalize", "mean": MEAN, "std": STD}
CLIP_FRAMES = 8

# A preset that is not named here takes photos alone.
SMALL_INPUT = {"cifar", "cifar_cutout"}
TARGETS = {
    "segmentation": ["mask"],
    "ssd": ["boxes"],
    "large_scale_jitter": ["boxes"],
    "yolo": ["boxes"],
    "pose": ["keypoints", "region"],
}

# These only move or invert pixels, so transport is nearly all of their time.
MOVING_OPS = {
    *("crop", "center_crop", "random_crop", "pad", "pad_to", "random_zoom_out", "random_iou_crop", "rgb"),
    *("horizontal_flip", "vertical_flip", "random_horizontal_flip", "random_vertical_flip"),
    *("invert", "random_invert", "permute_channels", "random_channel_permutation", "clamp"),
    *("erase", "random_erasing", "cutout", "cutmix", "cut_mix", "paste", "sanitize_bounding_boxes", "no_mix"),
}
OP_TARGETS = {
    "drop_boxes_outside": ["boxes"],
    "random_iou_crop": ["boxes"],
    "sanitize_bounding_boxes": ["boxes"],
    "region_crop": ["region"],
}


def make_targets(kinds, height, width):
    """The same plausible targets for every image of a size."""
    corners = np.array(
        [[0.1, 0.1, 0.6, 0.7], [0.4, 0.3, 0.9, 0.9], [0.2, 0.5, 0.5, 0.8], [0.6, 0.1, 0.8, 0.4]]
    )
    boxes = (corners * [width, height, width, height]).astype(np.float32)
    along = np.linspace(0.2, 0.6, 17, dtype=np.float32)
    makers = {
        "mask": lambda: ((np.arange(height)[:, None] // 64 + np.arange(width) // 64) % 21).astype(np.uint8),
        "boxes": lambda: boxes,
        "keypoints": lambda: np.stack([along * width, along * height, np.ones_like(along)], -1)[None],
        "region": lambda: boxes[0],
    }
    return {kind: makers[kind]() for kind in kinds}


def geometry_parameters(side):
    part, edge, last = side * 3 // 4, side // 8, side - 1
    small, window = [part, part], {"top": edge, "left": edge, "height": part, "width": part}
    smooth = {"interpolation": "bilinear"}
    return {
        "resize": {"size": small},
        "crop": window,
        "center_crop": {"size": small},
        "resized_crop": {**window, "size": [side, side]},
        "pad": {"padding": edge},
        "pad_to": {"size": [side + edge, side + edge]},
        "random_crop": {"size": small},
        "random_resized_crop": {"size": [side, side]},
        "random_resize": {"min_size": part, "max_size": side},
        "random_shortest_size": {"min_size": [part, side - edge]},
        "scale_jitter": {"target_size": [side, side], "scale_range": [0.5, 1.5]},
        "letterbox": {"size": [part, side]},
        "random_zoom_out": {"side_range": [1, 1.5]},
        "warp": {"matrix": [[0.98, -0.17, edge], [0.17, 0.98, -edge]], "size": [side, side], **smooth},
        "affine": {"angle": 10, "translate": [2, 3], "scale": 1.1, "shear": [5, 0], **smooth},
        "rotate": {"angle": 10, **smooth},
        "perspective": {
            "startpoints": [[0, 0], [last, 0], [last, last], [0, last]],
            "endpoints": [[edge, 0], [last, edge], [part, last], [0, part]],
        },
        "elastic": {"alpha": 50, "sigma": 5},
        "random_affine": {"degrees": 10, "translate": [0.1, 0.1], "scale": [0.9, 1.1], **smooth},
        "random_rotation": {"degrees": 30, **smooth},
        "yolo_affine": {"size": [side, side]},
        "region_crop": {"size": [side, side], "angle": 10},
        "darknet_crop": {"size": small, "flip": True, "angle": 7, "saturation": 1.5, "exposure": 1.5},
        "erase": {"i": edge, "j": edge, "h": side // 2, "w": side // 2, "v": 0},
        "cutout": {"size": side // 2},
        "mosaic": {"size": side // 2},
        "tile": {"partners": [0, 0, 0], "center": [side // 2, side // 2], "size": side // 2},
        "paste": {"partner": 0, **window},
        "drop_boxes_outside": window,
    }


BRIGHTER = {"op": "adjust_brightness", "brightness_factor": 1.2}
TWO_STEPS = {"steps": [BRIGHTER, {"op": "solarize", "threshold": 0.5}]}
OTHER_PARAMETERS = {
    "normalize": {"mean": MEAN, "std": STD},
    "adjust_hsv": {"hue": 0.05, "saturation": 1.2, "value": 0.9},
    "darknet_levels": {"saturation": 1.2, "exposure": 1.2, "scale": 1, "offset": [0, 0, 0]},
    "adjust_brightness": {"brightness_factor": 1.2},
    "adjust_contrast": {"contrast_factor": 1.2},
    "adjust_saturation": {"saturation_factor": 1.2},
    "adjust_hue": {"hue_factor": 0.05},
    "adjust_gamma": {"gamma": 0.8},
    "adjust_sharpness": {"sharpness_factor": 1.5},
    "random_adjust_sharpness": {"sharpness_factor": 1.5},
    "color_jitter": {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1},
    "grayscale": {"num_output_channels": 3},
    "gaussian_blur": {"kernel_size": 9, "sigma": 1.5},
    "solarize": {"threshold": 0.5},
    "random_solarize": {"threshold": 0.5},
    "solarize_add": {"amount": 0.2},
    "posterize": {"bits": 4},
    "random_posterize": {"bits": 4},
    "permute_channels": {"permutation": [2, 0, 1]},
    "clamp": {"min": 0.1, "max": 0.9},
    "blend": {"partner": 0, "lambda": 0.7},
    "sequence": TWO_STEPS,
    "one_of": TWO_STEPS,
    "random_order": TWO_STEPS,
    "views": TWO_STEPS,
    "weighted_sum": {**TWO_STEPS, "weights": [0.5, 0.5]},
}


def op_step(name, side):
    """A typical use of an op on a square image. An op that is not listed runs with its defaults."""
    return {"op": name, **{**geometry_parameters(side), **OTHER_PARAMETERS}.get(name, {})}
