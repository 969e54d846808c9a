"""The loader: epochs, prefetching and saved state."""

import collections
import logging
import numbers
import operator
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch

from .._client import Client, connect
from .._errors import RequestError
from .._inputs import Recipe, recipe_text
from .._request import Options, Request, choice, dtype_name
from ._batch import Batch, Settings
from ._device import Mover
from ._labels import USUAL_PER_INSTANCE
from ._order import Epoch, Ticket
from ._reading import Reader, Samples

_STATE_VERSION = 1
_USUAL_PREFETCH = 3
_log = logging.getLogger("augd")


@dataclass
class _Place:
    epoch: int
    position: int = 0  # samples delivered or skipped


class _OwnEpoch(int):
    """An epoch that the loader announced. Its identity tells it from an equal one set by the user."""


class Loader:
    """A DataLoader whose images go through `recipe` in the server. docs/loader.md describes the arguments.

    A sample's bytes depend only on the seed, the epoch and its index. Each iteration is the next epoch.
    """

    def __init__(
        self,
        dataset: Any,
        recipe: Recipe,
        batch_size: int = 1,
        shuffle: bool | None = False,
        *,
        seed: int | None = None,
        address: str | None = None,
        client: Client | None = None,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        drop_last: bool = False,
        prefetch: int | None = None,
        device: torch.device | str | int | None = None,
        pin_memory: bool = False,
        num_workers: int = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        persistent_workers: bool = False,
        prefetch_factor: int | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        num_classes: int | None = None,
        per_instance: Sequence[str] = USUAL_PER_INSTANCE,
        on_error: Literal["raise", "skip"] = "raise",
        frames: int | None = None,
        dtype: Any = "float32",
        layout: Literal["chw", "hwc"] = "chw",
        input_layout: Literal["chw", "hwc"] | None = None,
        decode: Literal["rgb", "grey", "rgba", "unchanged"] = "rgb",
        exif: Literal["apply", "ignore"] | None = None,
        mask_fill: int | None = None,
        matrices: bool = False,
    ) -> None:
        if batch_size < 1 or (prefetch or 0) < 0:
            raise RequestError("`batch_size` must be 1 or more, and `prefetch` 0 or more")
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.shuffle, self.sampler, self.batch_sampler = bool(shuffle), sampler, batch_sampler
        self.num_workers, self.prefetch, self.pin_memory = num_workers, prefetch, pin_memory
        self.device = None if device is None else torch.device(device)
        self.seed = int(torch.randint(2**63 - 1, (), device="cpu")) if seed is None else operator.index(seed)
        self.skipped: dict[int, str] = {}
        """With on_error="skip": the cause for each index that has been left out."""

        worker_options = {
            "num_workers": num_workers,
            "worker_init_fn": worker_init_fn,
            "multiprocessing_context": multiprocessing_context,
            "persistent_workers": persistent_workers,
            "prefetch_factor": prefetch_factor,
        }
        self._reader = Reader(dataset, batch_size, worker_options)
        self._check_order()
        options = Options(
            dtype=dtype_name(dtype),
            layout=layout,
            input_layout=input_layout,
            decode=decode,
            exif=exif,
            mask_fill=mask_fill,
            matrices=matrices,
            frames=1 if frames is None else frames,
            on_error="skip",
        )
        Request([], recipe, options)  # checks them
        self._settings = Settings(
            client=client or connect(address),
            dataset=dataset,
            recipe=recipe_text(recipe),
            options=options,
            frames=frames,
            bfloat16=options["dtype"] == "bfloat16",
            skips=bool(choice("on_error", on_error, ("raise", "skip"))),
            reads_files=num_workers > 0,
            num_classes=num_classes,
            per_instance=per_instance,
            collate_fn=collate_fn,
        )
        self._memory_limit = self._settings.client.stats()["memory_limit"]
        self._batch_bytes = 0  # the largest so far
        self._next = _Place(0)  # where the next iteration starts
        self._place = self._next  # what state_dict() saves
        self._left_epoch: Any = 0  # the leader's, as this loader last left it

    def __len__(self) -> int:
        if self.batch_sampler is not None:
            return len(self.batch_sampler)  # type: ignore[arg-type]
        samples: Any = self.dataset if self.sampler is None else self.sampler
        return (len(samples) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    def __iter__(self) -> Iterator[Any]:
        self._follow_leader()
        place = self._place = self._next
        self._next = _Place(place.epoch + 1)
        self._announce(place.epoch)
        return self._run(place)

    @property
    def epoch(self) -> int:
        """The epoch in progress, or else the one that comes next."""
        return self._place.epoch

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next iteration's epoch. Naming the epoch just loaded keeps the place in it."""
        if epoch != self._next.epoch:
            self._next = _Place(operator.index(epoch))
        self._place = self._next
        self._announce(self._next.epoch)

    def state_dict(self) -> dict[str, int]:
        """The place after the last batch delivered."""
        place = self._place
        return {
            "version": _STATE_VERSION,
            "seed": self.seed,
            "epoch": place.epoch,
            "position": place.position,
        }

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Makes the next iteration carry on from that place, with the same bytes."""
        if state.get("version") != _STATE_VERSION:
            raise RequestError(
                f"this augd reads loader states of version {_STATE_VERSION}, not {state.get('version')}"
            )
        self.seed = state["seed"]
        self._next = _Place(state["epoch"], state["position"])
        self.set_epoch(state["epoch"])

    def _check_order(self) -> None:
        orders = self.shuffle + (self.sampler is not None) + (self.batch_sampler is not None)
        if orders and self._reader.streams:
            raise RequestError("an iterable data set sets its own order: it takes no `shuffle` or sampler")
        if orders > 1:
            raise RequestError("pass only one of `shuffle`, `sampler` and `batch_sampler`")

    def _inner_sampler(self) -> Any:
        return getattr(self.batch_sampler, "sampler", self.sampler)

    def _leader(self) -> Any:
        """Where the training loop may be setting the epoch."""
        sampler = self._inner_sampler()
        return (
            sampler if hasattr(sampler, "epoch") or not hasattr(self.dataset, "set_epoch") else self.dataset
        )

    def _follow_leader(self) -> None:
        now, left = getattr(self._leader(), "epoch", None), self._left_epoch
        was_set = now is not left if type(left) is _OwnEpoch else now != left
        if isinstance(now, numbers.Integral) and int(now) >= 0 and was_set:
            self.set_epoch(int(now))

    def _announce(self, epoch: int) -> None:
        leader = self._leader()
        followers: tuple[Any, ...] = (self.dataset, self.batch_sampler, self._inner_sampler())
        for follower in followers:
            if hasattr(follower, "set_epoch"):
                follower.set_epoch(_OwnEpoch(epoch) if follower is leader else epoch)
        self._left_epoch = getattr(leader, "epoch", 0)

    def _tickets(self, epoch: Epoch) -> Iterator[Ticket]:
        if self._reader.streams:
            return epoch.streamed()
        if self.batch_sampler is not None:
            return epoch.sampled(len(self.dataset), self.batch_sampler, batched=True)
        if self.sampler is not None:
            return epoch.sampled(len(self.dataset), self.sampler, batched=False)
        return epoch.plain(len(self.dataset), self.shuffle)

    def _batches_ahead(self) -> int:
        if self.prefetch is not None:
            return self.prefetch
        if not self._batch_bytes:
            return 1
        # Results past an eighth of the server's memory are copied. Regions are a little larger than their
        # batches, and the training loop holds one batch while it waits for the next.
        fitting = int(self._memory_limit / 8 / (1.125 * self._batch_bytes)) - 2
        return max(1, min(_USUAL_PREFETCH, fitting))

    def _submitted(self, reads: Iterator[Samples]) -> Generator[Batch, None, None]:
        """Keeps some batches with the server beyond the one that it yields."""
        queue: collections.deque[Batch] = collections.deque()
        try:
            for samples in reads:
                queue.append(Batch(self._settings, samples))
                while len(queue) > self._batches_ahead():
                    yield queue.popleft()
            while queue:
                yield queue.popleft()
        finally:
            for batch in queue:
                batch.cancel()

    def _delivered(self, batches: Iterator[Batch]) -> Iterator[tuple[Batch, Any]]:
        if self.device is not None and self.device.type != "cpu":
            return Mover(self.device).deliver(batches)
        if self.pin_memory and torch.cuda.is_available():
            return Mover(None).deliver(batches)
        return ((batch, batch.finish()) for batch in batches)

    def _run(self, place: _Place) -> Iterator[Any]:
        epoch = Epoch(self.seed, place.epoch, place.position, self.batch_size, self.drop_last)
        batches = self._submitted(self._reader.read(epoch, self._tickets(epoch)))
        try:
            for batch, value in self._delivered(batches):
                place.position += batch.size
                self._batch_bytes = max(self._batch_bytes, batch.image_bytes)
                for index, cause in batch.errors.items():
                    if index not in self.skipped:
                        _log.warning("skipped sample %d: %r", index, cause)
                    self.skipped[index] = cause
                if value is not None:
                    yield value
        finally:
            batches.close()
        if self._place is place:
            self._place = self._next
