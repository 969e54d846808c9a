"""Trains a small network on scikit-learn's handwritten digits, through the augd loader.

python train_digits.py              # one run, with a private daemon
python train_digits.py --compare 5  # five seeds each through augd and through torchvision
"""

import argparse
import functools
import statistics
import time
from collections.abc import Iterable
from typing import Any

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader
from torchvision.transforms import InterpolationMode, v2

import augd
import augd.torch

Samples = list[tuple[torch.Tensor, int]]

BATCH_SIZE = 64
TEST_SAMPLES = 600  # the end of the set, which other people wrote
FINISH = [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.3], [0.35])]
TEST = v2.Compose([v2.Resize((16, 16)), *FINISH])
TRAIN = v2.Compose(
    [
        v2.RandomResizedCrop(16, scale=(0.8, 1.0)),
        v2.RandomAffine(10, translate=(0.07, 0.07), interpolation=InterpolationMode.BILINEAR),
        v2.ColorJitter(brightness=0.2, contrast=0.2),
        *FINISH,
    ]
)


def digits() -> tuple[Samples, Samples]:
    data = load_digits()
    images = torch.tensor(data.images * 255 / 16).round().to(torch.uint8)[:, None]
    samples = list(zip(images, data.target.tolist()))
    return samples[:-TEST_SAMPLES], samples[-TEST_SAMPLES:]


def through_augd(samples: Samples, transform: Any, shuffle: bool, address: str) -> Iterable[Any]:
    return augd.torch.Loader(samples, augd.from_torchvision(transform), BATCH_SIZE, shuffle, address=address)


def through_torchvision(samples: Any, transform: Any, shuffle: bool) -> Iterable[Any]:
    def collate(batch: Samples) -> Any:
        return torch.utils.data.default_collate([(transform(image), label) for image, label in batch])

    return DataLoader(samples, BATCH_SIZE, shuffle, collate_fn=collate)


def network() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

    return nn.Sequential(*block(1, 12), *block(12, 24), nn.Flatten(), nn.Linear(24 * 4 * 4, 10))


def accuracy_after_training(train: Any, test: Iterable[Any], epochs: int) -> float:
    model = network()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=epochs * len(train))
    for _ in range(epochs):
        for images, labels in train:
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(images), labels))
            optimizer.step()
            schedule.step()
    model.eval()
    with torch.no_grad():
        right = torch.cat([model(images).argmax(1) == labels for images, labels in test])
    return 100 * right.float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small network through the augd loader.")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--compare", type=int, metavar="SEEDS", help="also train through torchvision")
    arguments = parser.parse_args()
    train, test = digits()
    with augd.serve() as server:
        loaders: dict[str, Any] = {"augd": functools.partial(through_augd, address=server.address)}
        if arguments.compare:
            loaders["torchvision"] = through_torchvision
        for name, loader in loaders.items():
            started, scores = time.perf_counter(), []
            for seed in range(arguments.compare or 1):
                torch.manual_seed(seed)
                batches = loader(train, TRAIN, True), loader(test, TEST, False)
                scores.append(accuracy_after_training(*batches, arguments.epochs))
            seconds = (time.perf_counter() - started) / len(scores)
            spread = f" ± {statistics.stdev(scores):.2f}" if len(scores) > 1 else ""
            print(f"{name}: {statistics.mean(scores):.2f}{spread}% test accuracy, {seconds:.1f} s a run")


if __name__ == "__main__":
    main()
