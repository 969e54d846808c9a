"""A client written from docs/protocol.md, with msgpack and socket, gets the same bytes as libaugd."""

import io
import json
import mmap
import os
import re
import socket
import struct
from pathlib import Path

import msgpack
import numpy as np
import pytest
from PIL import Image

import augd

RECIPE = [
    {"op": "random_resized_crop", "size": [24, 32]},
    {"op": "horizontal_flip", "p": 0.5},
    {"op": "gaussian_noise", "sigma": {"uniform": [0, 0.1]}},
]
IMAGES = list(np.random.default_rng(0).integers(0, 256, (5, 60, 80, 3), np.uint8))
SEEDS = [0, 1, 2, 2**63, 2**64 - 1]


class Connection:
    def __init__(self, address, shared=False):
        kind, place = address.split(":", 1)
        if kind == "tcp":
            self.socket = socket.create_connection(place.rsplit(":", 1))
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(place)
        self.descriptors, self.regions = [], {}
        self.hello = self.call(type="hello", version=9, shared=shared)

    def send(self, **message):
        body = msgpack.packb(message)
        self.socket.sendall(struct.pack(">I", len(body)) + body)

    def read(self, size):
        data = b""
        while len(data) < size:
            more, descriptors, _, _ = socket.recv_fds(self.socket, size - len(data), 1)
            if not more:
                raise EOFError
            data += more
            self.descriptors += descriptors
        return data

    def receive(self):
        reply = msgpack.unpackb(self.read(*struct.unpack(">I", self.read(4))))
        if reply["type"] == "region":
            descriptor = self.descriptors.pop(0)
            self.regions[reply["region"]] = mmap.mmap(descriptor, reply["size"])
            os.close(descriptor)
        return self.receive() if reply["type"] in ("region", "retire") and "id" not in reply else reply

    def call(self, **message):
        self.send(**message)
        return self.receive()

    def augment(self, **message):
        """Returns the outcomes in order, and keeps the output memory and its region."""
        self.send(type="augment", id=1, **message)
        outcomes, self.memory, reply = [], None, {}
        while not reply.get("done"):
            reply = self.receive()
            assert reply["type"] == "results", reply
            outcomes += reply["samples"]
            if reply["size"] and self.memory is None:
                self.region = reply.get("region")
                self.memory = self.regions[self.region] if self.region else bytearray(reply["size"])
        for view in (view for outcome in outcomes for view in outcome.get("views", [])):
            image = view["image"]
            if "data" in image:
                self.memory[image["offset"] : image["offset"] + len(image["data"])] = image["data"]
        return sorted(outcomes, key=lambda outcome: outcome["index"])


@pytest.fixture
def raw(server):
    connection = Connection(server.address)
    with connection.socket:
        yield connection


def tensor(array, **more):
    return {"shape": array.shape, "dtype": array.dtype.name, "data": array.tobytes(), **more}


def array(value):
    return np.frombuffer(value["data"], value["dtype"]).reshape(value["shape"])


SAMPLES = [{"image": tensor(image)} for image in IMAGES]


def test_the_pages_own_example_runs(server, capsys):
    page = (Path(__file__).parents[2] / "docs/protocol.md").read_text()
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    names = {}
    exec(code.replace("/run/augd/augd.sock", server.address.removeprefix("unix:")), names)
    names["stream"].close()
    names["connection"].close()
    assert capsys.readouterr().out == "[4, 5, 6, 1, 2, 3]\n"


@pytest.mark.parametrize("recipe", [RECIPE, json.dumps(RECIPE), "basic"])
def test_same_bytes_as_libaugd(raw, client, recipe):
    assert raw.hello["version"] == 1
    outcomes = raw.augment(samples=SAMPLES, seeds=SEEDS, recipe=recipe, record=True)
    expected = client.augment(IMAGES, recipe if recipe == "basic" else RECIPE, seeds=SEEDS).images
    assert np.array_equal([array(outcome["views"][0]["image"]) for outcome in outcomes], expected)
    assert raw.memory[: expected.nbytes] == expected.tobytes()

    replays = [
        {**sample, "drawn": json.loads(outcome["drawn"])} for sample, outcome in zip(SAMPLES, outcomes)
    ]
    raw.augment(samples=replays, seeds=[7] * 5)
    assert raw.memory[: expected.nbytes] == expected.tobytes()


def test_over_tcp(client):
    with augd.serve("--engine", "cpu", "--listen", "tcp:127.0.0.1:0") as server:
        raw = Connection(server.address, shared=True)
        with raw.socket:
            raw.augment(samples=SAMPLES, seeds=SEEDS, recipe=RECIPE, dtype="float16", layout="hwc")
    expected = client.augment(IMAGES, RECIPE, seeds=SEEDS, dtype="float16", layout="hwc").images
    assert raw.hello["regions"] == 0
    assert raw.memory[: expected.nbytes] == expected.tobytes()


def test_shared_memory_both_ways(server, client):
    raw = Connection(server.address, shared=True)
    with raw.socket:
        size = IMAGES[0].nbytes
        inputs = raw.call(type="region", id=5, size=5 * size)["region"]
        raw.regions[inputs][: 5 * size] = np.array(IMAGES).tobytes()
        samples = [{"image": {"shape": [60, 80, 3], "shared": [inputs, i * size, size]}} for i in range(5)]
        raw.augment(samples=samples, seeds=SEEDS, recipe=RECIPE)
        kept, kept_region = raw.memory, raw.region
        raw.augment(samples=samples, seeds=[9] * 5, recipe=RECIPE)
        assert raw.region not in (None, kept_region)
        raw.send(type="release", reuse=[raw.region], drop=[inputs, kept_region])
        refusal = raw.call(type="augment", id=2, samples=samples, seeds=SEEDS, recipe=[])
    assert "not inside" in refusal["message"]
    expected = client.augment(IMAGES, RECIPE, seeds=SEEDS).images
    assert kept[: expected.nbytes] == expected.tobytes()


def test_files_targets_and_a_failed_sample(raw):
    png = io.BytesIO()
    Image.fromarray(IMAGES[0]).save(png, "PNG")
    masks = (IMAGES[1].transpose(2, 0, 1)[:1] > 127).astype(np.uint8)
    sample = {
        "image": {"data": png.getvalue()},
        "instances": tensor(masks, layout="chw"),
        "boxes": struct.pack("<4f", 0, 0, 10, 20),
        "keypoints": struct.pack("<3f", 10, 5, 1),
        "keypoints_shape": [1, 1],
    }
    good, bad = raw.augment(
        samples=[sample, {"image": {"data": b""}, "name": "empty.jpg"}],
        seeds=[0, 0],
        recipe=[{"op": "horizontal_flip"}],
        dtype="uint8",
        layout="hwc",
        matrices=True,
    )
    (view,) = good["views"]
    assert np.array_equal(array(view["image"]), IMAGES[0][:, ::-1])
    assert np.array_equal(array(view["instances"]), masks[..., ::-1])
    assert struct.unpack("<4f", view["boxes"]) == (70, 0, 80, 20)
    assert struct.unpack("<3f", view["keypoints"]) == (69, 5, 1)
    assert struct.unpack("<i", view["kept"]) == (0,)
    assert struct.unpack("<9d", view["matrix"]) == (-1, 0, 79, 0, 1, 0, 0, 0, 1)
    assert bad["status"] == "bad_sample" and bad["message"].startswith("empty.jpg")


def test_other_calls_pipelined(raw):
    row = np.zeros(36, np.float32)
    row[9:12] = 1, 4, 3
    raw.send(type="peak_angles", id=1, bins=36, histograms=row.tobytes())
    raw.send(type="explain", id=2, samples=SAMPLES[:1], seeds=[0], recipe="cifar")
    raw.send(type="cancel", id=77)
    for number, name in enumerate(["stats", "ops", "presets"], 3):
        raw.send(type=name, id=number)
    replies = {reply["id"]: reply for reply in (raw.receive() for _ in range(5))}
    explained, stats, ops, presets = (json.loads(replies[number]["json"]) for number in range(2, 6))
    assert struct.unpack("<f", replies[1]["angles"])[0] == pytest.approx(-1.26536, abs=1e-5)
    assert explained["samples"][0].keys() == {"drawn", "plan"} and explained["counts"]["dispatches"] > 0
    assert "samples_cpu" in stats and "resize" in [op["name"] for op in ops]
    assert presets["basic"].keys() == {"doc", "recipe"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"seed": 1}, "unknown key 'seed'"),
        ({"seeds": [1, 2]}, "one integer for each"),
        ({"seeds": [-1]}, "'seeds' must be"),
        ({"dtype": "float"}, "float32, float16"),
        ({"dtype": "float64"}, "outputs cannot be float64"),
        ({"frames": 2}, "whole clips"),
        ({"recipe": None}, "neither"),
        ({"recipe": {"op": "invert"}}, "array of steps"),
        ({"recipe": [{"op": "invret"}]}, "invert"),
        ({"samples": [{"image": {"shape": [2, 2, 3], "data": b"1"}}]}, "sample 0: 'image' has 1 bytes"),
        ({"samples": [{"image": {"shape": [2**31 - 1] * 3, "data": b""}}]}, "larger than any memory"),
        ({"samples": [{**SAMPLES[0], "boxes": b"123"}]}, "multiple of 16"),
    ],
)
def test_a_faulty_call_is_explained_and_the_connection_lives(raw, change, words):
    reply = raw.call(
        **{"type": "augment", "id": 4, "samples": SAMPLES[:1], "seeds": [0], "recipe": [], **change}
    )
    assert (reply["type"], reply["id"]) == ("error", 4) and words in reply["message"]
    assert raw.call(type="stats", id=5)["type"] == "json"


def test_a_frame_that_is_not_msgpack_ends_the_connection(raw):
    raw.socket.sendall(b"\0\0\0\1\xc1")
    reply = raw.receive()
    assert reply["status"] == "bad_request" and "id" not in reply
    with pytest.raises(EOFError):
        raw.receive()
