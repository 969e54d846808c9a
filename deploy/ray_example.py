"""Augments a folder of images with Ray Data, each actor using the augd server of its own node.

python ray_example.py FOLDER
"""

import hashlib
import sys
from typing import Any

import ray

import augd


class Augment:
    """For `map_batches`: turns the columns "bytes" and "path" into "image" and "path"."""

    def __init__(self, recipe: str, epoch: int, address: str | None) -> None:
        self.client = augd.connect(address)
        self.recipe, self.epoch = recipe, epoch

    def seed(self, path: str) -> int:
        # From the file and the epoch alone, so that Ray may split, reorder and retry as it likes.
        digest = hashlib.blake2b(f"{self.epoch} {path}".encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little")

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        seeds = [self.seed(path) for path in batch["path"]]
        result = self.client.augment(list(batch["bytes"]), self.recipe, seeds=seeds)
        return {"image": result.images, "path": batch["path"]}


def augmented(folder: str, recipe: str = "basic", epoch: int = 0, address: str | None = None) -> Any:
    files = ray.data.read_binary_files(
        folder, include_paths=True, file_extensions=["jpg", "jpeg", "png", "webp"]
    )
    return files.map_batches(
        Augment,
        fn_constructor_args=(recipe, epoch, address),
        batch_size=64,
        compute=ray.data.ActorPoolStrategy(size=2),
        num_cpus=0.25,  # the server does the work
    )


if __name__ == "__main__":
    for batch in augmented(sys.argv[1]).iter_batches(batch_size=64):
        print(batch["image"].shape, batch["image"].dtype)
