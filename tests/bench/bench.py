"""Times augd beside its peers and prints Markdown tables. docs/performance.md gives the method."""

import argparse
import contextlib
import functools
import importlib.metadata
import importlib.util
import os
import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

from catalogue import OP_BATCH_SIZES, ops, presets
from clients import clients
from cliffs import cliffs
from floors import floors
from headline import headline
from photos import Photos
from race import Pace
from timing import CORES, number

import augd

SECTIONS = {section.__name__: section for section in (headline, clients, presets, floors, cliffs, ops)}
LIBRARIES = "torch", "torchvision", "albumentations", "opencv-python-headless", "pillow", "timm"


class Bench:
    """What every section needs. Daemons start on first use, and sleep while a peer is timed."""

    def __init__(self, options, stack):
        self.photos = Photos(options.photos, stack.enter_context(tempfile.TemporaryDirectory()))
        self.build = Path(os.environ.get("AUGD_BUILD", "build"))
        self.wants = re.compile(options.rows).search
        self.short, self.sides, self.dali_python = options.short, options.sides, options.dali_python
        self.engine = "--engine", options.engine
        self.careful = Pace(0.05, 0.3, 1) if self.short else Pace(0.25, 0.6, 3)
        self.quick = Pace(0.05, 0.1, 1) if self.short else Pace(0.12, 0.25, 3)
        self._stack, self._servers = stack, {}
        self.client = stack.enter_context(self.server()())

    def server(self, *arguments, cpu=None, key_file=None):
        """A function that connects to a daemon with these arguments. Any cache holds the photos."""
        if (arguments, cpu) not in self._servers:
            with mock.patch.dict(os.environ, {"AUGD_CPU": cpu} if cpu else {}):
                server = self._stack.enter_context(augd.serve(*self.engine, *arguments))
            connect = self._servers[arguments, cpu] = functools.partial(
                augd.connect, server.address, key_file=key_file
            )
            connect().augment(self.photos.paths * 2, [{"op": "center_crop", "size": [1, 1]}])
        return self._servers[arguments, cpu]


def describe(photos):
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    pixels = sum(array.shape[0] * array.shape[1] for array in photos.arrays) / len(photos.paths)
    size = sum(map(os.path.getsize, photos.paths)) / len(photos.paths)
    print(f"{CORES} cores of {processor[1] if processor else os.uname().machine}.")
    print(f"{len(photos.paths)} photos averaging {number(pixels / 1e6)} MP and {number(size / 1000)} kB.")
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in LIBRARIES) + ".")
    print("Rates are images a second.")


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="a folder of JPEG photos")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--rows", default="", metavar="REGEX", help="only rows whose name matches")
    parser.add_argument("--sides", nargs="+", type=int, choices=OP_BATCH_SIZES, default=OP_BATCH_SIZES)
    parser.add_argument("--short", action="store_true", help="rough figures, in a fraction of the time")
    parser.add_argument("--engine", default="cpu", choices=["cpu", "auto", "vulkan"])
    has_dali = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali")
    parser.add_argument(
        "--dali-python", default=sys.executable if has_dali else None, help="a Python with DALI"
    )
    options = parser.parse_args(arguments)
    with contextlib.ExitStack() as stack:
        bench = Bench(options, stack)
        describe(bench.photos)
        for name in options.sections:
            SECTIONS[name](bench)


if __name__ == "__main__":
    main(sys.argv[1:])
