"""Checks a GPU against the CPU engine byte for byte, then times every preset on it. Prints Markdown."""

import argparse
import collections
import importlib.util
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from timing import CORES, number, print_table
from workloads import CLIP_FRAMES, OP_TARGETS, SMALL_INPUT, TARGETS, make_targets, op_step

import augd

KEYWORDS = {"mask": "masks", "boxes": "boxes", "keypoints": "keypoints", "region": "regions"}
# Input type, output type and layout; between them every type is loaded and stored.
FORMS = [
    ("uint8", "float32", "chw"),
    ("float32", "float16", "hwc"),
    ("uint16", "bfloat16", "chw"),
    ("float16", "float32", "hwc"),
    ("float64", "uint8", "hwc"),
]


@dataclass
class Effort:
    forms: int  # how many of FORMS are checked
    checked: int  # images in each check
    op_side: int
    batch: int
    clients: int
    seconds: float


FULL = Effort(
    forms=len(FORMS), checked=16, op_side=224, batch=64, clients=max(1, min(8, CORES // 2)), seconds=4
)
QUICK = Effort(forms=1, checked=2, op_side=40, batch=2, clients=1, seconds=0)


def pictures(count, height, width, dtype="uint8"):
    """Waves of colour under noise, so that no data set has to travel with the report."""
    random = np.random.default_rng(0)
    down, across, phase = random.uniform(0, [[0.1], [0.1], [6]], (count, 1, 1, 3, 3)).transpose(3, 0, 1, 2, 4)
    waves = np.sin(np.arange(height)[:, None, None] * down + np.arange(width)[:, None] * across + phase)
    values = 0.5 + 0.4 * waves + random.uniform(-0.1, 0.1, waves.shape)
    return (values * (np.iinfo(dtype).max if dtype.startswith("uint") else 1)).astype(dtype)


def targets(kinds, images):
    """Keywords for augment() that give each image these kinds of target."""
    made = [make_targets(kinds, *image.shape[:2]) for image in images]
    return {KEYWORDS[kind]: [each[kind] for each in made] for kind in kinds}


def preset_request(name, photos):
    images = np.ascontiguousarray(photos[:, :32, :32]) if name in SMALL_INPUT else photos
    frames = min(CLIP_FRAMES, len(images)) if name == "video" else 1
    return {"images": images, "recipe": name, "frames": frames, **targets(TARGETS.get(name, []), images)}


def as_bytes(value):
    """Something that compares equal only for the same bits."""
    if isinstance(value, augd.Result):
        return {name: as_bytes(field) for name, field in vars(value).items()}
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    return [as_bytes(item) for item in value] if isinstance(value, list) else value


def checks(client, effort):
    """Yields each check's name, and a function that runs it on a client."""

    def augment(**request):
        return lambda client: client.augment(seeds=range(effort.checked), **request)

    for input_type, dtype, layout in FORMS[: effort.forms]:
        squares = pictures(effort.checked, effort.op_side, effort.op_side, input_type)
        for name in (op["name"] for op in client.ops()):
            request = {
                "recipe": [op_step(name, effort.op_side)],
                **targets(OP_TARGETS.get(name, []), squares),
            }
            # Bytes cannot hold what these give.
            stored = "float16" if dtype == "uint8" and name in ("normalize", "darknet_crop") else dtype
            label = f"{name}, {input_type} to {stored}"
            yield label, augment(images=squares, dtype=stored, layout=layout, input_layout="hwc", **request)
    photos = pictures(effort.checked, 375, 500)
    for name in client.presets():
        yield f"preset {name}", augment(**preset_request(name, photos))
    histograms = np.random.default_rng(0).random((1000, 36))
    yield "peak_angles", lambda client: client.peak_angles(histograms)


def compare_engines(gpu, cpu, effort):
    """Prints the verdict, and returns whether it is good."""
    verdicts = {name: as_bytes(run(gpu)) == as_bytes(run(cpu)) for name, run in checks(gpu, effort)}
    stats = gpu.stats()
    print("\n### Bytes\n")
    print(
        f"{sum(verdicts.values())} of {len(verdicts)} checks give the CPU engine's bytes:"
        f" {len(gpu.ops())} ops, {len(gpu.presets())} presets and peak_angles."
        f" The device ran {stats['samples_vulkan']} samples and left {stats['samples_cpu']} to the CPU."
    )
    for name in (name for name, same in verdicts.items() if not same):
        print(f"- DIFFERENT: {name}")
    return all(verdicts.values()) and stats["samples_cpu"] == 0


def readings(server, client):
    stats = client.stats()
    ticks = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    counters = {name: value for name, value in stats["devices"][0].items() if isinstance(value, int)}
    counters["samples"] = stats["samples_vulkan"]
    counters["host_s"] = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    counters["wall_s"] = time.perf_counter()
    return counters


def feed(client, request, seconds):
    """Keeps two requests in flight for this long, and sends at least one."""
    end = time.perf_counter() + seconds
    flying = collections.deque([client.submit(**request)])
    while flying:
        if time.perf_counter() < end:
            flying.append(client.submit(**request))
        flying.popleft().wait()


def time_preset(server, clients, request, seconds):
    """How far each reading moves."""
    with ThreadPoolExecutor(len(clients)) as pool:
        if seconds:
            list(pool.map(lambda client: feed(client, request, seconds / 4), clients))  # maps shared memory
        before = readings(server, clients[0])
        list(pool.map(lambda client: feed(client, request, seconds), clients))
    return {name: value - before[name] for name, value in readings(server, clients[0]).items()}


def preset_row(name, moved):
    samples, batches = max(moved["samples"], 1), max(moved["batches"], 1)
    figures = [
        moved["samples"] / moved["wall_s"],
        moved["host_s"] / moved["wall_s"],
        *(moved[f"{phase}_ns"] / samples / 1e3 for phase in ("upload", "compute", "readback")),
        (moved["bytes_uploaded"] + moved["bytes_read_back"]) / samples / 1e3,
        samples / batches,
        moved["dispatches"] / batches,
    ]
    return [name, *map(number, figures)]


def time_presets(server, photos, effort):
    clients = [augd.connect(server.address) for _ in range(effort.clients)]
    requests = {name: {"dtype": "float16", **preset_request(name, photos)} for name in clients[0].presets()}
    print_table(
        f"augd: 500×375 uint8 to float16 in host memory, {effort.clients} × batches of {effort.batch}",
        ["Preset", "Images/s", "Host cores", "Upload µs", "Compute µs", "Readback µs", "kB moved"]
        + ["Images a device batch", "Dispatches a device batch"],
        (
            preset_row(name, time_preset(server, clients, request, effort.seconds))
            for name, request in requests.items()
        ),
    )
    print(
        "\nTimes and kB are for one image. Host cores are the daemon's. The CIFAR presets take 32×32 images."
    )
    for client in clients:
        client.close()


def time_torchvision(photos, effort, device):
    if importlib.util.find_spec("torchvision") is None:
        print("\ntorchvision is not installed, so it is not timed.")
        return
    import cuda_peer

    if device == "cuda" and not cuda_peer.torch.cuda.is_available():
        print("\nPyTorch sees no CUDA device, so torchvision is not timed.")
        return
    print_table(
        f"torchvision on {device}: the same images to float16, left on the device",
        ["Preset", "Images/s, a draw for each image", "Images/s, one draw for the batch"],
        (
            [
                name,
                *map(
                    number,
                    cuda_peer.rates(name, preset_request(name, photos)["images"], device, effort.seconds),
                ),
            ]
            for name in cuda_peer.PRESETS
        ),
    )


def main():
    parser = argparse.ArgumentParser(prog="gpu-report", description=__doc__)
    parser.add_argument("--device", help="a Vulkan device's index or part of its name")
    parser.add_argument("--gpu-memory", default="512M", metavar="SIZE")
    parser.add_argument("--torch-device", default="cuda", metavar="DEVICE", help="where torchvision runs")
    parser.add_argument("--quick", action="store_true", help="a few images; the default on a software device")
    arguments = parser.parse_args()
    options = [
        "--gpu-memory",
        arguments.gpu_memory,
        *(["--device", arguments.device] if arguments.device else []),
    ]

    with augd.serve("--engine", "vulkan", *options) as server, augd.connect(server.address) as gpu:
        stats = gpu.stats()
        device = stats["devices"][0]
        effort = QUICK if arguments.quick or device["software"] else FULL
        print(f"## augd {stats['version']} on {device['name']}, with {CORES} host cores\n")
        if device["software"]:
            print("This is a software device: its figures say nothing about a GPU.\n")
        print(*(f"- {line}" for line in device["description"].splitlines()), sep="\n", flush=True)
        with augd.serve("--engine", "cpu") as reference, augd.connect(reference.address) as cpu:
            good = compare_engines(gpu, cpu, effort)
        photos = pictures(effort.batch, 375, 500)
        time_presets(server, photos, effort)
        if reason := gpu.stats()["devices"][0]["reason"]:
            print(f"\nThe device FAILED during the report: {reason}")
    time_torchvision(photos, effort, arguments.torch_device)
    return 0 if good and not reason else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except augd.Error as error:
        sys.exit(f"gpu-report: {error}")
