"""The headline presets in torchvision on a GPU, for the GPU report. Needs no other peer library."""

import torch
from timing import batch_rate
from torchvision.transforms import v2
from workloads import MEAN, STD

FLIP = v2.RandomHorizontalFlip()
BASIC = [v2.RandomResizedCrop(224), FLIP]
TO_FLOAT = v2.ToDtype(torch.float32, scale=True)
PRESETS = {
    "basic": BASIC,
    "founding": [
        v2.Resize((256, 256)),
        v2.RandomAffine(7, translate=(1 / 16, 1 / 16), interpolation=v2.InterpolationMode.BILINEAR),
        v2.CenterCrop(224),
        FLIP,
        TO_FLOAT,
        v2.ColorJitter(0.5, 0, 0.5, 0.1),
        v2.GaussianNoise(sigma=0.05),
    ],
    "cifar": [v2.RandomCrop(32, 4), FLIP],
    "simclr": [
        *BASIC,
        v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
        v2.RandomGrayscale(0.2),
        v2.RandomApply([v2.GaussianBlur(23)], 0.5),
    ],
    "randaug": [*BASIC, v2.RandAugment(), v2.RandomErasing(0.25)],
    "imagenet_eval": [v2.Resize(256), v2.CenterCrop(224)],
}
FINISH = v2.Compose([TO_FLOAT, v2.Normalize(MEAN, STD)])


def rates(name, images, device, seconds):
    """Images a second with a draw for each image, as in augd, and with one draw for the whole batch."""
    transform = v2.Compose(PRESETS[name])
    on_gpu = device.startswith("cuda")
    host = torch.from_numpy(images).pin_memory() if on_gpu else torch.from_numpy(images)

    def batches(augment):
        while True:
            FINISH(augment(host.to(device, non_blocking=True).permute(0, 3, 1, 2))).half()
            if on_gpu:
                torch.cuda.synchronize(device)
            yield

    def each(batch):
        return torch.stack([transform(image) for image in batch])

    return [
        batch_rate(batches(augment), len(images), max(seconds / 2, 0.05)) for augment in (each, transform)
    ]
