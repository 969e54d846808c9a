"""The other ways to reach the server: TCP, TLS, C and the command line."""

import json
import re
import subprocess
import time
from pathlib import Path

from headline import COLUMNS, table_row
from peer_presets import without_normalize
from race import BATCH_SIZE, fastest_peer, race, through_loader
from timing import number, print_table
from workloads import CROP, FLIP

import augd

LOOPBACK = "--listen", "tcp:127.0.0.1:0"


def augctl(bench, *arguments):
    return subprocess.check_output([bench.build / "bin/augctl", *arguments], text=True)


def transport_rows(bench):
    key = bench.photos.scratch / "key"
    augctl(bench, "keygen", key)
    ways = {"Unix socket": ((), None), "TCP": (LOOPBACK, None), "TLS": ((*LOOPBACK, "--key-file", key), key)}
    ways = {name: way for name, way in ways.items() if bench.wants(name)}
    if not ways:
        return
    samples = bench.photos.for_preset("basic", encoded=True)
    best = fastest_peer(without_normalize(), samples, BATCH_SIZE, bench.careful.trial)
    timers = [
        through_loader(bench.server(*arguments, key_file=key_file), samples, [CROP, FLIP], dtype="uint8")
        for arguments, key_file in ways.values()
    ]
    *rates, peer = race([*timers, best.timer], bench.careful)
    for name, rate in zip(ways, rates):
        yield table_row(name, rate, {best.name: peer})


def idle_daemon(bench):
    with augd.serve("--engine", "cpu") as server:
        threads = list(Path(f"/proc/{server.pid}/task").glob("*/schedstat"))
        busy = []
        for _ in range(2):
            time.sleep(bench.careful.seconds)
            busy.append(sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9)
        kib = int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])
    return f"{number(kib * 1024 / 1e6)} MB, {(busy[1] - busy[0]) / bench.careful.seconds:.2%} of a core"


def other_rows(bench):
    photos, address = bench.photos, ("--address", bench.client.address)

    def from_c(figure, unit, *files):
        seconds = str(2 * bench.careful.seconds)
        figures = json.loads(augctl(bench, "bench", *address, "--json", "--seconds", seconds, *files))
        return f"{number(figures[figure])} {unit}"

    def to_files():
        start = time.perf_counter()
        augctl(
            bench,
            "run",
            *address,
            "--recipe",
            "imagenet_eval",
            "--output",
            photos.scratch / "run",
            *photos.paths,
        )
        return f"{number(len(photos.paths) / (time.perf_counter() - start))} images/s"

    measures = {
        "C: `basic` from decoded 500×375 images": lambda: from_c("images_per_s", "images/s"),
        "C: `basic` from JPEG, cache warm": lambda: from_c("images_per_s", "images/s", *photos.paths),
        "C: median round trip of one 224×224 image": lambda: from_c("round_trip_median_us", "µs"),
        "`augctl run`: `imagenet_eval` from JPEG to files, start to exit": to_files,
        "An idle daemon without a GPU": lambda: idle_daemon(bench),
    }
    for name, measure in measures.items():
        if bench.wants(name):
            yield name, measure()


def clients(bench):
    title = "Transports: crop and flip from JPEG to uint8, cache warm, against a local peer"
    print_table(title, ["Transport", *COLUMNS], transport_rows(bench))
    print_table("Other clients", ["Measure", "Result"], other_rows(bench))
