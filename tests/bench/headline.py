"""The main workloads, each against every peer in both set-ups."""

import multiprocessing
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from peer_presets import PRESET_PEERS
from peers import fill_batches
from photos import as_samples
from race import BATCH_SIZE, fastest_peer, race, through_loader
from timing import CORES, number, print_table, times

import augd.torch

COLUMNS = "augd", "Best peer", "Peer and set-up", "Ratio"
JOBS, EPOCHS, FILES = 4, 3, 1024
JOBS_ROW = f"{JOBS} jobs, `basic` from JPEG, cold start"


def dali_timer(python, paths):
    def timer(seconds):
        script = Path(__file__).with_name("dali_peer.py")
        return float(subprocess.check_output([python, script, str(seconds), str(BATCH_SIZE), *paths]))

    return timer


def table_row(name, ours, rivals):
    best = max(rivals, key=rivals.get)
    return name, number(ours), number(rivals[best]), best, times(ours / rivals[best])


def preset_rows(bench, preset, encoded, variants):
    """`variants` maps each row's name to its daemon's arguments and through_loader()'s keywords."""
    variants = {name: variant for name, variant in variants.items() if bench.wants(name)}
    if not variants:
        return
    samples = bench.photos.for_preset(preset, encoded)
    best = fastest_peer(PRESET_PEERS[preset](), samples, BATCH_SIZE, bench.careful.trial, thorough=True)
    rivals = {best.name: best.timer}
    if encoded and preset == "basic" and bench.dali_python:
        rivals["DALI on the CPU"] = dali_timer(bench.dali_python, bench.photos.paths)
    ours = [
        through_loader(bench.server(*flags), samples, preset, **options)
        for flags, options in variants.values()
    ]
    rates = race([*ours, *rivals.values()], bench.careful)
    rival_rates = dict(zip(rivals, rates[len(ours) :]))
    for name, rate in zip(variants, rates):
        yield table_row(name, rate, rival_rates)
    if len(rivals) > 1:
        slower = min(rival_rates, key=rival_rates.get)
        yield table_row(
            f"{next(iter(variants))}, against the other peer", rates[0], {slower: rival_rates[slower]}
        )


def rate_of_jobs(prepare, images):
    """`prepare(job)` runs in each process before the clock starts, and returns what to time."""
    context = multiprocessing.get_context("fork")
    start_line, finish_line = (context.Barrier(JOBS + 1, timeout=600) for _ in range(2))

    def job(index):
        train = prepare(index)
        start_line.wait()
        train()
        finish_line.wait()

    processes = [context.Process(target=job, args=[index]) for index in range(JOBS)]
    for process in processes:
        process.start()
    start_line.wait()
    start = time.perf_counter()
    finish_line.wait()
    elapsed = time.perf_counter() - start
    for process in processes:
        process.join()
    return JOBS * EPOCHS * images / elapsed


def jobs_row(bench):
    paths = bench.photos.distinct_copies(BATCH_SIZE if bench.short else FILES)
    samples, threads = as_samples(paths), max(1, CORES // JOBS)
    peer = fastest_peer(PRESET_PEERS["basic"](), samples, BATCH_SIZE, bench.careful.trial).peer

    def with_augd(job):
        dataset = [(path, 0) for path in paths]
        loader = augd.torch.Loader(
            dataset, "basic", BATCH_SIZE, shuffle=True, seed=job, address=server.address
        )
        return lambda: sum(1 for _ in range(EPOCHS) for _ in loader)

    def with_peer(job):
        order = [index for _ in range(EPOCHS) for index in random.sample(range(len(paths)), len(paths))]
        parts = [
            fill_batches(peer, peer.items(samples), order[i::threads], BATCH_SIZE) for i in range(threads)
        ]
        return lambda: list(ThreadPoolExecutor(threads).map(list, parts))

    with augd.serve(*bench.engine) as server:
        ours = rate_of_jobs(with_augd, len(paths))
    return table_row(JOBS_ROW, ours, {f"{peer.name}, threads": rate_of_jobs(with_peer, len(paths))})


def rows(bench):
    for preset in "basic", "founding", "cifar", "simclr", "randaug":
        variants = {f"`{preset}`, decoded": ((), {})}
        if preset == "basic":
            variants["`basic`, decoded, after `client.share()`"] = (), {"share": True}
        yield from preset_rows(bench, preset, False, variants)
    for preset in "basic", "simclr", "randaug":
        name = f"`{preset}` from JPEG"
        variants = {f"{name}, no cache": (("--cache", "0"), {}), f"{name}, cache warm": ((), {})}
        yield from preset_rows(bench, preset, True, variants)
    if bench.wants(JOBS_ROW):
        yield jobs_row(bench)


def headline(bench):
    print_table("Main workloads", ["Workload", *COLUMNS], rows(bench))
