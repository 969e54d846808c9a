"""The libraries that augd is timed against, and the two ways of running them."""

import itertools
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
import numpy as np
import torch
import torchvision
from PIL import Image
from timing import CORES, batch_rate
from torchvision import tv_tensors
from torchvision.transforms import v2

WORKER_PATIENCE = 10  # seconds for one batch

# Every set-up runs one sample on each core at a time.
cv2.setNumThreads(0)
torch.set_num_threads(1)


@dataclass
class Peer:
    name: str
    load: Callable  # a file's path to the library's image; timed
    hold: Callable  # a decoded array to the library's image; not timed
    run: Callable  # (image, targets) to a list of CHW arrays or tensors, one a view
    mix: Callable | None = None  # works on the first view's whole batch
    ragged: bool = False
    to_float: bool = True  # scales uint8 views as they are stored, which is the cheapest place

    def items(self, samples):
        """A function that makes the i-th output."""
        held = [s["image"] if isinstance(s["image"], str) else self.hold(s["image"]) for s in samples]

        def item(index):
            index %= len(samples)
            image = held[index]
            return self.run(self.load(image) if isinstance(image, str) else image, samples[index])

        return item


def read_array(path):
    return cv2.imread(path, cv2.IMREAD_COLOR_RGB)


def read_tensor(path):
    return torchvision.io.decode_image(path, mode="RGB")


def read_pil(path):
    with Image.open(path) as image:
        image.load()
        return image if image.mode == "RGB" else image.convert("RGB")


def channels_last(array):
    return torch.from_numpy(array).permute(2, 0, 1)


def contiguous(array):
    return channels_last(array).contiguous()


def run_torchvision(transform, finish):
    def run(image, targets):
        if "mask" in targets:
            image, mask = transform(image, tv_tensors.Mask(targets["mask"]))
            return [finish(image), mask]
        if "boxes" in targets:
            size = v2.functional.get_size(image)
            boxes = tv_tensors.BoundingBoxes(targets["boxes"], format="XYXY", canvas_size=size)
            return [finish(transform(image, {"boxes": boxes, "labels": torch.arange(len(boxes))})[0])]
        output = transform(image)
        return [finish(view) for view in output] if isinstance(output, list) else [finish(output)]

    return run


def torchvision_peers(transform, after=(), pil=True, **options):
    """`transform` gets uint8 images in each form that torchvision takes; `after` gets float tensors."""

    def finish(image):
        image = v2.functional.pil_to_tensor(image) if isinstance(image, Image.Image) else image
        image = v2.functional.to_dtype_image(image, torch.float32, scale=True) if after else image
        for step in after:
            image = step(image)
        return image

    run = run_torchvision(transform, finish)
    forms = [("torchvision", read_tensor, channels_last)]
    forms.append(
        ("torchvision on PIL", read_pil, Image.fromarray) if pil else ("torchvision", read_tensor, contiguous)
    )
    return [Peer(name, load, hold, run, **options) for name, load, hold in forms]


def array_peer(name, function, **options):
    """`function(image, targets)` gives a list of HWC images, or of masks."""

    def run(image, targets):
        return [view.transpose(2, 0, 1) if view.ndim == 3 else view for view in function(image, targets)]

    return Peer(name, read_array, lambda array: array, run, **options)


def albumentations_peer(*views, boxes=False, **options):
    """Each view is a list of transforms."""
    box_format = A.BboxParams("pascal_voc", clip=True) if boxes else None
    pipelines = [A.Compose(view, bbox_params=box_format) for view in views]

    def function(image, targets):
        if "mask" in targets:
            output = pipelines[0](image=image, mask=targets["mask"])
            return [output["image"], output["mask"]]
        extra = {"bboxes": targets["boxes"]} if boxes else {}
        return [pipeline(image=image, **extra)["image"] for pipeline in pipelines]

    return array_peer("Albumentations", function, **options)


class Batch:
    """Room for `size` views like this one."""

    def __init__(self, view, size, to_float):
        view = torch.as_tensor(view)
        self.scales = to_float and view.ndim == 3 and view.dtype == torch.uint8
        # Zeroing takes a reused batch's page faults before the clock starts.
        allocate = torch.zeros if size > 1 else torch.empty
        self.tensor = allocate(size, *view.shape, dtype=torch.float32 if self.scales else view.dtype)
        self.array = self.tensor.numpy()

    def store(self, index, view):
        if isinstance(view, np.ndarray) and self.scales:
            np.multiply(view, np.float32(1 / 255), out=self.array[index])
        elif isinstance(view, np.ndarray):
            self.array[index] = view
        elif self.scales:
            self.tensor[index].copy_(view).mul_(1 / 255)
        else:
            self.tensor[index] = view


def fill_batches(peer, item, indices, batch_size):
    """Yields after each sample."""
    batches, size = [], 1 if peer.ragged else batch_size
    for count, index in enumerate(indices):
        views = item(index)
        if peer.ragged or not batches:
            batches = [Batch(view, size, peer.to_float) for view in views]
        for batch, view in zip(batches, views):
            batch.store(count % size, view)
        if peer.mix and count % size == size - 1:
            peer.mix(batches[0].tensor)
        yield


def rate_on_threads(peer, samples, batch_size, seconds):
    """One thread a core, each filling a batch that it reuses."""
    item, rates, ready = peer.items(samples), [], threading.Barrier(CORES)
    stride = batch_size if peer.mix else 1

    def work(first):
        steps = fill_batches(peer, item, itertools.count(first * len(samples) // CORES), batch_size)
        try:
            next(steps)
        finally:
            ready.wait()
        start = time.perf_counter()
        for count, _ in enumerate(steps, 1):
            if count % stride == 0 and (elapsed := time.perf_counter() - start) >= seconds:
                rates.append(count / elapsed)
                return

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(work, range(CORES)))
    return sum(rates)


class Items(torch.utils.data.Dataset):
    def __init__(self, item):
        self.item = item

    def __len__(self):
        return 1 << 30

    def __getitem__(self, index):
        return [torch.as_tensor(view) for view in self.item(index)]


def rate_on_workers(peer, samples, batch_size, seconds):
    """A DataLoader with one worker process a core."""

    def to_float(images):
        wanted = peer.to_float and images.dtype == torch.uint8 and images.shape[-3] <= 3
        return (
            images.to(torch.float32, memory_format=torch.contiguous_format).mul_(1 / 255)
            if wanted
            else images
        )

    def collate(items):
        if peer.ragged:
            return [views[0] for views in items]
        batches = torch.utils.data.default_collate(items)
        return [peer.mix(to_float(batches[0]))] if peer.mix else batches

    loader = torch.utils.data.DataLoader(
        Items(peer.items(samples)), batch_size, num_workers=CORES, collate_fn=collate, timeout=WORKER_PATIENCE
    )

    def measure():
        # Bytes cross between processes faster than floats, so the consumer converts them.
        batches = ([to_float(part) for part in batch] for batch in loader)
        return batch_rate(batches, batch_size, seconds, group=CORES)

    try:
        return measure()
    except RuntimeError:  # a worker forked from a process with threads can hang
        return measure()


SET_UPS = {"threads": rate_on_threads, "workers": rate_on_workers}
