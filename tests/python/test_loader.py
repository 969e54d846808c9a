"""The loader's order, seeds, resuming, workers and clean-up."""

import functools
import gc
import itertools
import json
import os
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision.datasets import ImageFolder

import augd
import augd.torch
from programs import eventually

PIXELS = np.random.default_rng(1).integers(0, 256, (23, 18, 20, 3), np.uint8)
DATASET = list(zip(PIXELS, range(23)))
RECIPE = [{"op": "random_resized_crop", "size": [8, 8]}, {"op": "gaussian_noise"}]

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


class Stream(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        return iter(DATASET[worker.id :: worker.num_workers] if worker else DATASET)


@pytest.fixture
def make(server):
    def make(dataset=DATASET, recipe=RECIPE, **options):
        return augd.torch.Loader(
            dataset, recipe, **{"batch_size": 4, "seed": 0, "address": server.address, **options}
        )

    return make


@pytest.fixture
def folder(tmp_path):
    for index, image in enumerate(PIXELS[:6]):
        (tmp_path / f"class{index // 3}").mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / f"class{index // 3}" / f"{index}.png")
    return tmp_path


def samples(batches):
    return [(int(label), image.numpy().tobytes()) for batch in batches for image, label in zip(*batch)]


@pytest.mark.parametrize(
    "options",
    [{"num_workers": 1}, {"num_workers": 4}, {"batch_size": 1}, {"batch_size": 50}, {"prefetch": 0}],
    ids=str,
)
@pytest.mark.parametrize("source", [{"shuffle": True}, {"dataset": Stream()}], ids=["map", "stream"])
def test_the_epoch_depends_only_on_the_seed(make, source, options):
    assert samples(make(**source, **options)) == samples(make(**source))


def test_either_engine_gives_the_same_epoch(make, vulkan_server):
    assert samples(make(shuffle=True, address=vulkan_server.address)) == samples(make(shuffle=True))


def test_a_tensor_data_set_gives_the_same_epoch(make):
    dataset = data.TensorDataset(torch.from_numpy(PIXELS), torch.arange(23))
    assert samples(make(dataset, shuffle=True)) == samples(make(shuffle=True))


def test_order_and_seeds_never_change(make, client):
    """Saved states depend on them. The reference is SplitMix64 in plain integers."""

    def split_mix(key, counter):
        bits = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    order = sorted(range(23), key=lambda index: functools.reduce(split_mix, (7, 2, 1, index), 0))
    seeds = [functools.reduce(split_mix, (7, 2, 0, 0, index), 0) for index in order]
    loader = make(shuffle=True, seed=7)
    loader.set_epoch(2)
    images = client.augment(PIXELS[order], RECIPE, seeds=seeds).images
    assert samples(loader) == samples([(torch.from_numpy(images), order)])


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}], ids=str)
def test_each_iteration_is_a_new_epoch(make, options):
    loader = make(shuffle=True, **options)
    first = samples(loader)
    next(iter(loader))
    third = samples(loader)
    assert sorted(dict(first)) == sorted(dict(third)) == list(range(23))
    assert list(dict(first)) != list(dict(third)) and not set(first) & set(third)
    loader.set_epoch(2)
    assert samples(loader) == third


def test_without_a_seed_torchs_generator_gives_one(make):
    torch.manual_seed(3)
    first, second = samples(make(seed=None)), samples(make(seed=None))
    torch.manual_seed(3)
    assert samples(make(seed=None)) == first != second


ORDERS = {
    "shuffle": lambda: {"shuffle": True},
    "workers": lambda: {"shuffle": True, "num_workers": 2},
    "stream": lambda: {"dataset": Stream()},
    "distributed": lambda: {"sampler": data.DistributedSampler(DATASET, 2, 1)},
    "weighted": lambda: {"sampler": data.WeightedRandomSampler([1] * 23, 30)},
    "generator": lambda: {"sampler": data.RandomSampler(DATASET, generator=torch.Generator().manual_seed(5))},
    "batches": lambda: {"batch_sampler": data.BatchSampler(data.RandomSampler(DATASET), 5, False)},
}


@pytest.mark.parametrize("order", ORDERS)
def test_a_resumed_epoch_has_the_same_bytes(make, order):
    loader = make(**ORDERS[order]())
    first = samples(loader)
    batches = iter(loader)
    head = samples(itertools.islice(batches, 2))
    state = json.loads(json.dumps(loader.state_dict()))
    tail, between, following = samples(batches), loader.state_dict(), samples(loader)
    assert head + tail != first and len(head + tail) == len(first)

    resumed = make(**ORDERS[order](), seed=99, batch_size=3)
    resumed.load_state_dict(state)
    resumed.set_epoch(1)
    assert (samples(resumed), samples(resumed)) == (tail, following)
    resumed.load_state_dict(between)
    assert samples(resumed) == following


def test_a_newer_state_is_refused(make):
    with pytest.raises(augd.RequestError, match="version 1, not 2"):
        make().load_state_dict({**make().state_dict(), "version": 2})


def test_ranks_share_out_one_epoch_and_follow_their_sampler(make):
    whole, parts = make(DATASET[:22]), []
    whole.set_epoch(5)
    for rank in range(2):
        sampler = data.DistributedSampler(DATASET[:22], 2, rank)
        loader = make(DATASET[:22], sampler=sampler)
        sampler.set_epoch(5)
        parts += samples(loader)
        assert len(loader) == 3
    assert sorted(parts) == samples(whole)


def test_a_peek_does_not_put_a_rank_out_of_step(make):
    peeker, other = (make(sampler=data.DistributedSampler(DATASET, 2, 0)) for _ in range(2))
    next(iter(peeker))
    for epoch in range(2):
        peeker.sampler.set_epoch(epoch)
        assert samples(peeker) == samples(other)


def test_a_repeated_index_gets_a_new_draw_also_from_an_endless_sampler(make):
    state = torch.get_rng_state()
    assert len(set(samples(itertools.islice(make(sampler=itertools.repeat(3)), 3)))) == 12
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("source", [{}, {"dataset": Stream()}, {"sampler": range(23)}], ids=str)
def test_drop_last(make, source):
    assert [len(labels) for _, labels in make(**source, batch_size=10)] == [10, 10, 3]
    assert [len(labels) for _, labels in make(**source, batch_size=10, drop_last=True)] == [10, 10]


def test_length(make):
    assert (len(make()), len(make(drop_last=True)), len(make([])), list(make([]))) == (6, 5, 0, [])


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"num_workers": 1, "multiprocessing_context": "spawn"}], ids=str
)
def test_an_image_folder_of_paths(make, folder, options):
    expected = samples(make(ImageFolder(folder)))
    assert samples(make(ImageFolder(folder, loader=str), **options)) == expected


@pytest.mark.parametrize("workers", [0, 2])
def test_a_bad_file_is_named_or_skipped(make, folder, workers):
    dataset = ImageFolder(folder, loader=str)
    whole = samples(make(dataset))
    (folder / "class1" / "4.png").write_bytes(b"")
    (folder / "class1" / "5.png").unlink()
    (folder / "class0" / "1.png").write_bytes(b"text")
    with pytest.raises(augd.SampleError, match="4.png") as raised:
        list(make(dataset, sampler=[0, 4], num_workers=workers))
    assert raised.value.index == 4
    loader = make(dataset, on_error="skip", num_workers=workers)
    assert samples(loader) == [whole[0], whole[2], whole[3]]
    assert sorted(loader.skipped) == [1, 4, 5] and "5.png" in loader.skipped[5]


def test_batches_arrive_on_the_device(make):
    loader = make(device="meta", dtype=torch.bfloat16)
    batches = iter(loader)
    images, labels = next(batches)
    assert (images.device.type, labels.device.type, images.dtype) == ("meta", "meta", torch.bfloat16)
    assert loader.state_dict()["position"] == 4
    assert [len(labels) for _, labels in batches] == [4, 4, 4, 4, 3]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_batches_have_the_same_bytes(make):
    assert samples((images.cpu(), labels) for images, labels in make(device="cuda")) == samples(make())
    assert all(images.is_pinned() for images, _ in make(pin_memory=True))


def test_a_loader_survives_pickling(make):
    loader = make(shuffle=True)
    samples(loader)
    assert samples(pickle.loads(pickle.dumps(loader))) == samples(loader)


def resident_bytes(pid):
    with open(f"/proc/{pid}/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_an_iterator_abandoned_a_thousand_times(make):
    slow = [{"op": "resize", "size": [128, 128]}, {"op": "gaussian_blur", "kernel_size": 31}]
    with augd.serve("--engine", "cpu", "--threads", 1) as server:
        loader = make(recipe=slow, batch_size=2, prefetch=8, address=server.address)
        marks = []
        gc.disable()  # cancelling must not wait for a collection
        try:
            for _ in range(2):
                for _ in range(500):
                    next(iter(loader))
                marks.append(resident_bytes(server.pid) + resident_bytes("self"))
        finally:
            gc.enable()
        stats = augd.connect(server.address).stats()
    assert marks[1] - marks[0] < 32 << 20  # each iterator asks for 3.5 MB
    assert stats["cancelled"] > 0 and stats["samples_cpu"] < 1000 * 18


@pytest.mark.parametrize("persistent", [False, True])
def test_large_images_come_from_workers_intact_and_leave_no_descriptors(make, tmp_path, persistent):
    image = np.random.default_rng(3).integers(0, 256, (70, 71, 3), np.uint8)
    Image.fromarray(image).save(path := tmp_path / "noise.png")
    kinds = [image, image[::-1], np.asfortranarray(image), torch.from_numpy(image), path, path.read_bytes()]
    dataset = list(zip(kinds * 3, range(18)))
    loader = make(dataset, num_workers=2, persistent_workers=persistent, prefetch=0)
    assert samples(loader) == samples(make(dataset))
    descriptors = len(os.listdir("/proc/self/fd"))
    for _ in range(3):
        next(iter(loader))
    samples(loader)
    # Each worker's queue has a thread that closes its pipe later.
    eventually(lambda: len(os.listdir("/proc/self/fd")) <= descriptors + 2)


def test_ranks_that_share_out_a_random_order_lose_no_sample(make):
    class Share:
        def __init__(self, rank):
            self.rank = rank

        def __iter__(self):
            return iter(torch.randperm(23)[self.rank :: 2].tolist())

    labels = [label for rank in range(2) for label, _ in samples(make(sampler=Share(rank)))]
    assert sorted(labels) == list(range(23)) != labels


def test_an_epoch_set_on_a_stream_is_followed_not_overwritten(make):
    class Shuffled(Stream):
        epoch = 0

        def set_epoch(self, epoch):
            self.epoch = epoch

    loader, other = make(Shuffled()), make(Shuffled())
    other.set_epoch(7)
    loader.dataset.set_epoch(7)
    for epoch in (7, 8):
        assert samples(loader) == samples(other) and loader.dataset.epoch == epoch
