// Whole recipes by name. A preset's steps never change: users' stored seeds depend on them.
#include <stdlib.h>
#include <string.h>

#include "server/recipe/op.h"

// clang-format off
#define CROP_224 "{'op': 'random_resized_crop', 'size': [224, 224]},"
#define FLIP "{'op': 'horizontal_flip', 'p': 0.5}"
#define NORMALIZE "{'op': 'normalize', 'mean': [0.485, 0.456, 0.406], 'std': [0.229, 0.224, 0.225]}"

#define IMAGENET(policy) \
    "[" CROP_224 FLIP ", {'op': '" policy "', 'interpolation': 'bilinear'}," NORMALIZE "," \
    " {'op': 'random_erasing', 'p': 0.1}," \
    " {'op': 'one_of', 'steps': [{'op': 'mixup', 'alpha': 0.2}, {'op': 'cutmix', 'alpha': 1.0}]}]"

#define CIFAR \
    "{'op': 'random_crop', 'size': [32, 32], 'padding': 4}," FLIP "," \
    "{'op': 'normalize', 'mean': [0.4914, 0.4822, 0.4465], 'std': [0.247, 0.2435, 0.2616]}"

#define JITTER(strength, saturation, hue) \
    "{'op': 'color_jitter', 'p': 0.8, 'brightness': " strength ", 'contrast': " strength "," \
    " 'saturation': " saturation ", 'hue': " hue "}, {'op': 'random_grayscale', 'p': 0.2},"
#define BLUR(chance) "{'op': 'gaussian_blur', 'p': " chance ", 'kernel_size': 23, 'sigma': {'uniform': [0.1, 2.0]}}"
#define TWICE(steps) "{'op': 'views', 'counts': [2], 'steps': [[" steps "]]},"
#define DINO_VIEW(size, scale) \
    "{'op': 'random_resized_crop', 'size': " size ", 'scale': " scale ", 'interpolation': 'bicubic'}," \
    FLIP "," JITTER("0.4", "0.2", "0.1")

const struct preset presets[] = {
    {"basic", "Random resized crop to 224, flip, normalize.", "[" CROP_224 FLIP "," NORMALIZE "]"},
    {"founding", "Resize, Darknet's crop, a hue shift, noise, normalize.",
     "[{'op': 'resize', 'size': [256, 256]},"
     " {'op': 'darknet_crop', 'size': [224, 224], 'flip': true, 'angle': 7, 'saturation': 1.5, 'exposure': 1.5,"
     "  'noadjust': true},"
     " {'op': 'adjust_hsv', 'hue': {'uniform': [-0.1, 0.1]}},"
     " {'op': 'gaussian_noise', 'sigma': 0.05}," NORMALIZE "]"},
    {"cifar", "Pad 4, crop 32, flip, normalize.", "[" CIFAR "]"},
    {"cifar_cutout", "`cifar`, then a cutout of 16.", "[" CIFAR ", {'op': 'cutout', 'size': 16}]"},
    {"randaug", "`basic` with RandAugment and erasing.",
     "[" CROP_224 FLIP ", {'op': 'rand_augment'}," NORMALIZE ", {'op': 'random_erasing', 'p': 0.25}]"},
    {"imagenet_randaugment", "ImageNet training with RandAugment, erasing, and mixup or cutmix.",
     IMAGENET("rand_augment")},
    {"imagenet_trivialaugment", "The same with TrivialAugmentWide.", IMAGENET("trivial_augment_wide")},
    {"imagenet_autoaugment", "The same with AutoAugment.", IMAGENET("auto_augment")},
    {"imagenet_augmix", "The same with AugMix.", IMAGENET("aug_mix")},
    {"imagenet_eval", "Short side 256, centre 224, normalize.",
     "[{'op': 'resize', 'size': 256}, {'op': 'center_crop', 'size': [224, 224]}," NORMALIZE "]"},
    {"deit", "timm's DeiT training: bicubic, its RandAugment, noise erasing, and mixup or cutmix.",
     "[{'op': 'random_resized_crop', 'size': [224, 224], 'interpolation': 'bicubic'}," FLIP ","
     " {'op': 'timm_rand_augment', 'config': 'rand-m9-mstd0.5-inc1', 'interpolation': 'bicubic',"
     "  'fill': [0.485, 0.456, 0.406]}," NORMALIZE ","
     " {'op': 'random_erasing', 'p': 0.25, 'scale': [0.02, 0.3333], 'ratio': [0.3, 3.3333], 'value': 'random'},"
     " {'op': 'one_of', 'steps': [{'op': 'mixup', 'alpha': 0.8}, {'op': 'cutmix', 'alpha': 1.0}]}]"},
    {"simclr", "One SimCLR view: `basic` with colour jitter, grayscale and blur.",
     "[" CROP_224 FLIP "," JITTER("0.8", "0.8", "0.2") BLUR("0.5") "," NORMALIZE "]"},
    {"simclr_views", "Two SimCLR views.",
     "[" TWICE(CROP_224 FLIP "," JITTER("0.8", "0.8", "0.2") BLUR("0.5")) NORMALIZE "]"},
    {"moco", "Two MoCo v2 views.",
     "[" TWICE("{'op': 'random_resized_crop', 'size': [224, 224], 'scale': [0.2, 1.0]},"
               JITTER("0.4", "0.4", "0.1") BLUR("0.5") "," FLIP) NORMALIZE "]"},
    {"dino", "DINO's two global views of 224 and eight local ones of 96.",
     "[{'op': 'views', 'counts': [1, 1, 8], 'steps': ["
     "  [" DINO_VIEW("[224, 224]", "[0.4, 1.0]") BLUR("1.0") "],"
     "  [" DINO_VIEW("[224, 224]", "[0.4, 1.0]") BLUR("0.1") ", {'op': 'solarize', 'p': 0.2, 'threshold': 0.5}],"
     "  [" DINO_VIEW("[96, 96]", "[0.05, 0.4]") BLUR("0.5") "]]}," NORMALIZE "]"},
    {"segmentation", "Short side 260 to 1040, flip, pad (image 0, mask 255), crop 480, normalize.",
     "[{'op': 'resize', 'size': {'integers': [260, 1040]}}," FLIP ","
     " {'op': 'pad_to', 'size': [480, 480], 'mask_fill': 255}, {'op': 'random_crop', 'size': [480, 480]},"
     NORMALIZE "]"},
    {"ssd", "SSD training: photometric distortion, zoom out, IoU crop, flip. Sizes differ.",
     "[{'op': 'random_photometric_distort'}, {'op': 'random_zoom_out', 'fill': [0.485, 0.456, 0.406]},"
     " {'op': 'random_iou_crop'}," FLIP ", {'op': 'sanitize_bounding_boxes'}]"},
    {"large_scale_jitter", "Scale by 0.1 to 2 of 1024, pad and crop to 1024, flip.",
     "[{'op': 'scale_jitter', 'target_size': [1024, 1024]},"
     " {'op': 'pad_to', 'size': [1024, 1024], 'fill': [0.485, 0.456, 0.406]},"
     " {'op': 'random_crop', 'size': [1024, 1024]}," FLIP ", {'op': 'sanitize_bounding_boxes'}]"},
    {"yolo", "YOLO training: mosaic, affine to 640, box filter, HSV gains, flip.",
     "[{'op': 'mosaic', 'size': 640, 'antialias': false}, {'op': 'yolo_affine', 'size': [640, 640]},"
     " {'op': 'sanitize_bounding_boxes', 'min_size': 2, 'min_visibility': 0.1, 'max_aspect_ratio': 100},"
     " {'op': 'adjust_hsv', 'hue': {'uniform': [-0.015, 0.015]}, 'saturation': {'uniform': [0.3, 1.7]},"
     "  'value': {'uniform': [0.6, 1.4]}}, {'op': 'clamp'}," FLIP "]"},
    {"yolo_eval", "Letterbox to 640.", "[{'op': 'letterbox', 'size': [640, 640], 'antialias': false}]"},
    {"pose", "Each sample's region, scaled and turned, to 256×192; the flip swaps COCO's keypoints.",
     "[{'op': 'region_crop', 'size': [256, 192], 'scale': {'normal': [1, 0.35], 'clip': [0.65, 1.35]},"
     "  'angle': {'choice': [0, {'normal': [0, 45], 'clip': [-90, 90]}], 'weights': [0.4, 0.6]}},"
     " {'op': 'horizontal_flip', 'p': 0.5,"
     "  'pairs': [[1, 2], [3, 4], [5, 6], [7, 8], [9, 10], [11, 12], [13, 14], [15, 16]]}," NORMALIZE "]"},
    {"video", "Short side 256 to 320, crop 224, flip, normalize; the frames of a clip share the draw.",
     "[{'op': 'resize', 'size': {'integers': [256, 320]}}, {'op': 'random_crop', 'size': [224, 224]}," FLIP ","
     " {'op': 'normalize', 'mean': 0.45, 'std': 0.225}]"},
    {NULL, NULL, NULL},
};
// clang-format on

json_t *preset_steps(const struct preset *preset) {
    char *text = strdup(preset->steps);
    if (!text)
        return NULL;
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *steps = json_loads(text, 0, NULL);
    free(text);
    return steps;
}
