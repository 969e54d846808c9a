"""Timing augd through its loader, side by side with the fastest peer."""

import itertools
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from peers import SET_UPS, Peer
from timing import batch_rate

import augd.torch

BATCH_SIZE = 64
BATCHES_IN_FLIGHT = 4  # the most that a loader has by default
CLASSES = 1000  # for the soft labels of recipes that mix
EPOCH_IMAGES = 1 << 17
WARM_UP_BATCHES = 20  # until every shared region has been made and written, the time goes on page faults


@dataclass
class Pace:
    trial: float  # seconds for each peer and set-up, to find the fastest
    seconds: float  # of each round
    rounds: int  # contenders take turns, so that a busy spell falls on all of them


@dataclass
class Entrant:
    peer: Peer
    name: str
    trial_rate: float
    timer: Callable


def as_item(sample, frames):
    targets = {
        "masks" if kind == "mask" else kind: value for kind, value in sample.items() if kind != "image"
    }
    return [sample["image"]] * frames if frames else sample["image"], targets or 0


def through_loader(connect, samples, recipe, batch_size=BATCH_SIZE, frames=None, share=False, **options):
    """A timer: a function from seconds to images a second."""
    client = connect()
    if share:
        images = client.share([sample["image"] for sample in samples])
        samples = [{**sample, "image": image} for sample, image in zip(samples, images)]
    dataset = [as_item(sample, frames) for sample in samples] * (EPOCH_IMAGES // len(samples))
    clips = batch_size // (frames or 1)
    loader = augd.torch.Loader(
        dataset, recipe, clips, client=client, frames=frames, num_classes=CLASSES, **options
    )

    def batches():
        return (batch for _ in itertools.count() for batch in loader)

    for _ in itertools.islice(batches(), WARM_UP_BATCHES):
        pass
    return lambda seconds: batch_rate(batches(), batch_size, seconds, group=BATCHES_IN_FLIGHT)


def fastest_peer(peers, samples, batch_size, trial, thorough=False):
    """Unless `thorough`, worker processes are tried only for the peer that was fastest on threads."""

    def attempt(peer, set_up):
        def timer(seconds):
            return SET_UPS[set_up](peer, samples, batch_size, seconds)

        return Entrant(peer, f"{peer.name}, {set_up}", timer(trial), timer)

    def fastest(entrants):
        return max(entrants, key=lambda entrant: entrant.trial_rate)

    entrants = [attempt(peer, "threads") for peer in peers]
    return fastest(
        entrants + [attempt(peer, "workers") for peer in (peers if thorough else [fastest(entrants).peer])]
    )


def race(timers, pace):
    """The median rate of each."""
    rounds = [[timer(pace.seconds) for timer in timers] for _ in range(pace.rounds)]
    return [statistics.median(rates) for rates in zip(*rounds)]
