"""Which samples an epoch holds, and their seeds. Saved loader states depend on every formula here."""

import array
import contextlib
import itertools
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DistributedSampler

from .._errors import RequestError
from .._inputs import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SAMPLER_CHUNK = 4096  # items taken from a sampler at a time: seeding the global generators takes 100 µs
_DRAWS, _SHUFFLE, _SAMPLER, _WORKERS = range(4)  # what a key is for


class Ticket(NamedTuple):
    """The samples of one batch."""

    indices: list[int]
    seeds: Array


def _mix(key: Any, counters: Any) -> Array:
    """SplitMix64's outputs at these counters: distinct for distinct counters."""
    bits: Any = key + (np.asarray(counters, np.uint64) + np.uint64(1)) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


def _key(*parts: int) -> np.uint64:
    key = np.uint64(0)
    for part in parts:
        key = np.uint64(_mix(key, [part % 2**64])[0])
    return key


def rank_of(sampler: Any) -> int:
    """Tells apart ranks that may hold the same index, so that they draw differently."""
    if type(sampler) is DistributedSampler:
        return 0
    if isinstance(rank := getattr(sampler, "rank", None), int):
        return rank
    distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    return torch.distributed.get_rank() if distributed else 0


@contextlib.contextmanager
def _seeded(seed: int, generators: dict[torch.Generator, int]) -> Iterator[None]:
    """Seeds whatever a sampler may draw from, and puts it all back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    states = [generator.get_state() for generator in generators]
    random.seed(seed)
    np.random.seed(seed % 2**32)
    for generator, its_seed in generators.items():
        generator.manual_seed(its_seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for generator, state in zip(generators, states):
            generator.set_state(state)


def in_lists(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    stream = iter(items)
    while (batch := list(itertools.islice(stream, size))) and (len(batch) == size or not drop_last):
        yield batch


@dataclass(frozen=True)
class Epoch:
    seed: int
    number: int
    start: int  # samples that were delivered before a resume
    batch_size: int
    drop_last: bool

    def worker_seed(self) -> int:
        return int(_key(self.seed, self.number, _WORKERS, rank_of(None)))

    def plain(self, count: int, shuffle: bool) -> Iterator[Ticket]:
        indices = np.arange(count)
        if shuffle:
            indices = np.argsort(_mix(_key(self.seed, self.number, _SHUFFLE), indices))
        seeds = _mix(_key(self.seed, self.number, _DRAWS, 0), indices)
        end = count - self.batch_size + 1 if self.drop_last else count
        for first in range(self.start, end, self.batch_size):
            last = first + self.batch_size
            yield Ticket(indices[first:last].tolist(), seeds[first:last])

    def streamed(self) -> Iterator[Ticket]:
        """For an iterable data set, where a sample's index is its place in the stream."""
        key = _key(self.seed, self.number, _DRAWS, rank_of(None))
        for first in itertools.count(self.start, self.batch_size):
            indices = np.arange(first, first + self.batch_size)
            yield Ticket(indices.tolist(), _mix(key, indices))

    def sampled(self, count: int, sampler: Any, batched: bool) -> Iterator[Ticket]:
        source = getattr(sampler, "sampler", sampler) if batched else sampler
        rank = rank_of(source)
        key = _key(self.seed, self.number, _DRAWS, rank)
        # A sampler that knows its rank takes its share of one order, so all ranks must shuffle alike.
        shuffler = 0 if hasattr(source, "rank") else rank
        items = self._repeatable(sampler, getattr(source, "generator", None), shuffler)
        seen = array.array("I", [0]) * count
        if batched:
            batches = _after(self.start, (_counted(batch, seen) for batch in items))
        else:
            for skipped in in_lists(itertools.islice(items, self.start), _SAMPLER_CHUNK, False):
                _counted(skipped, seen)
            batches = (_counted(batch, seen) for batch in in_lists(items, self.batch_size, self.drop_last))
        for indices, repeats in batches:
            seeds = _mix(key, indices)
            if any(repeats):
                seeds = np.where(repeats, _mix(seeds, repeats), seeds)
            yield Ticket(indices, seeds)

    def _repeatable(self, sampler: Iterable[Any], own: object, rank: int) -> Iterator[Any]:
        """A random sampler's items, as a function of the seed and the epoch. It may be endless."""
        items = None
        for chunk in itertools.count():
            seed = int(_key(self.seed, self.number, _SAMPLER, rank, chunk))
            generators = {torch.default_generator: seed}
            if isinstance(own, torch.Generator):
                generators[own] = int(_key(own.initial_seed(), self.number, chunk))
            with _seeded(seed, generators):
                items = iter(sampler) if items is None else items
                taken = list(itertools.islice(items, _SAMPLER_CHUNK))
            yield from taken
            if len(taken) < _SAMPLER_CHUNK:
                return


def _counted(batch: Iterable[Any], seen: "array.array[int]") -> tuple[list[int], list[int]]:
    """The indices, and how often each has come before: a repeat gets a draw of its own."""
    indices, repeats = list(map(int, batch)), []
    for index in indices:
        if not 0 <= index < len(seen):
            raise RequestError(f"the sampler gave index {index} for a data set of {len(seen)}")
        repeats.append(seen[index])
        seen[index] += 1
    return indices, repeats


def _after(
    start: int, batches: Iterator[tuple[list[int], list[int]]]
) -> Iterator[tuple[list[int], list[int]]]:
    for indices, repeats in batches:
        if start < len(indices):
            yield indices[start:], repeats[start:]
        start = max(0, start - len(indices))
