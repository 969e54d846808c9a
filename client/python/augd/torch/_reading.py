"""Reads a data set's samples, in this process or in DataLoader workers."""

import collections
import itertools
import os
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset, get_worker_info

from .._errors import RequestError
from ._order import Epoch, Ticket, in_lists
from ._parcel import Parcel

_LARGEST_FILE = 1 << 30  # a request's own limit; the client refuses a larger file without reading it
_NOTHING = object()


class File(NamedTuple):
    """An image file that a worker has read."""

    name: str
    content: Any  # a buffer


class Samples(NamedTuple):
    """A batch as the data set gave it, a column for each part of a sample."""

    ticket: Ticket
    images: Any
    labels: list[Any]
    form: type  # of a sample: tuple, dict (`labels` then holds one column of dicts), or object for an image


def _in_columns(ticket: Ticket, samples: Sequence[Any]) -> Samples:
    first = samples[0]
    if isinstance(first, tuple | list) and not isinstance(first, File):
        images, *labels = zip(*samples, strict=True)
        return Samples(ticket, images, labels, tuple)
    if not isinstance(first, Mapping):
        return Samples(ticket, samples, [], object)
    if "image" not in first:
        raise RequestError(f'a sample that is a dict needs the key "image"; it has {list(first)}')
    rest = [{key: value for key, value in sample.items() if key != "image"} for sample in samples]
    return Samples(ticket, [sample["image"] for sample in samples], [rest], dict)


def _fetch(dataset: Any, ticket: Ticket) -> Samples:
    if type(dataset) is TensorDataset and dataset.tensors[0].ndim == 4:
        indices = torch.tensor(ticket.indices)
        images, *labels = (tensor.index_select(0, indices) for tensor in dataset.tensors)
        return Samples(ticket, images, labels, tuple)
    if fetch_many := getattr(dataset, "__getitems__", None):
        return _in_columns(ticket, fetch_many(ticket.indices))
    return _in_columns(ticket, list(map(dataset.__getitem__, ticket.indices)))


def _read_file(image: Any) -> Any:
    """A path that cannot be read stays a path, for the client to report."""
    if isinstance(image, bytes):
        return pickle.PickleBuffer(image)
    if isinstance(image, list):
        return [_read_file(frame) for frame in image]
    if not isinstance(image, str | os.PathLike):
        return image
    try:
        if not os.path.isfile(image) or os.path.getsize(image) > _LARGEST_FILE:
            return image
        with open(image, "rb", buffering=0) as file:
            return File(os.fsdecode(image), pickle.PickleBuffer(file.readall()))
    except OSError:
        return image


def _with_file_read(sample: Any) -> Any:
    if isinstance(sample, tuple | list):
        return _read_file(sample[0]), *sample[1:]
    if isinstance(sample, Mapping) and "image" in sample:
        return {**sample, "image": _read_file(sample["image"])}
    return _read_file(sample)


def _pack(samples: list[Any]) -> tuple[int, Parcel]:
    """The workers' collate_fn."""
    worker = get_worker_info()
    return worker.id if worker else 0, Parcel([_with_file_read(sample) for sample in samples])


def _dealt(chunks: Iterable[tuple[int, list[Any]]]) -> Iterator[Any]:
    """One sample from each worker in turn, which undoes the usual sharding of a stream."""
    hands: list[list[Any]] = []
    last = -1
    for worker, hand in itertools.chain(chunks, [(-1, [])]):
        if worker <= last:
            for samples in itertools.zip_longest(*hands, fillvalue=_NOTHING):
                yield from (sample for sample in samples if sample is not _NOTHING)
            hands = []
        hands.append(hand)
        last = worker


class _Handout:
    """The workers' batch sampler. It remembers the tickets that are out, since they come back in order."""

    def __init__(self) -> None:
        self.tickets: Iterator[Ticket] = iter(())
        self.out: collections.deque[Ticket] = collections.deque()

    def __iter__(self) -> Iterator[list[int]]:
        tickets, out = self.tickets, self.out
        for ticket in tickets:
            out.append(ticket)
            yield ticket.indices


class Reader:
    def __init__(self, dataset: Any, batch_size: int, worker_options: dict[str, Any]) -> None:
        self._dataset = dataset
        self.streams = isinstance(dataset, IterableDataset) or not hasattr(dataset, "__getitem__")
        self._workers: DataLoader[Any] | None = None
        self._handout = _Handout()
        if worker_options["num_workers"]:
            if self.streams and not isinstance(dataset, IterableDataset):
                raise RequestError("with `num_workers`, a stream must be a torch IterableDataset")
            batching: Any = {"batch_size": batch_size} if self.streams else {"batch_sampler": self._handout}
            self._workers = DataLoader(dataset, collate_fn=_pack, **batching, **worker_options)

    def read(self, epoch: Epoch, tickets: Iterator[Ticket]) -> Iterator[Samples]:
        if self.streams:
            stream = self._dataset if self._workers is None else _dealt(self._start(self._workers, epoch))
            batches = in_lists(itertools.islice(stream, epoch.start, None), epoch.batch_size, epoch.drop_last)
            for samples, (indices, seeds) in zip(batches, tickets):
                yield _in_columns(Ticket(indices[: len(samples)], seeds[: len(samples)]), samples)
        elif self._workers is None:
            for ticket in tickets:
                yield _fetch(self._dataset, ticket)
        else:
            self._handout.tickets = tickets
            self._handout.out = collections.deque()
            out = self._handout.out
            try:
                for _, samples in self._start(self._workers, epoch):
                    yield _in_columns(out.popleft(), samples)
            finally:
                self._handout.tickets = iter(())  # a generator would stop the loader from being pickled

    @staticmethod
    def _start(workers: DataLoader[Any], epoch: Epoch) -> Iterator[tuple[int, list[Any]]]:
        workers.generator = torch.Generator().manual_seed(epoch.worker_seed())
        return iter(workers)
