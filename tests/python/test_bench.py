"""The benchmarks stay runnable as ops and presets are added. No speed is checked."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

BENCH = Path(__file__).parents[1] / "bench"
IMAGE = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    return importlib.import_module


def test_every_op_has_a_step_whose_peers_give_the_same_shape(client, module):
    workloads, peer_ops = module("workloads"), module("peer_ops")
    for name in (op["name"] for op in client.ops()):
        targets = workloads.make_targets(workloads.OP_TARGETS.get(name, []), 32, 32)
        keywords = {module("floors").KEYWORDS[kind]: [value] for kind, value in targets.items()}
        result = client.augment([IMAGE], [workloads.op_step(name, 32)], **keywords)
        ours = result.images[0][0] if result.views else result.images[0]
        for peer in peer_ops.op_peers(name, 32):
            theirs = peer.items([{"image": IMAGE, **targets}])(0)[0]
            assert peer.ragged or tuple(theirs.shape) == ours.shape, f"{name} in {peer.name}"


def test_every_preset_has_peers(client, module):
    assert module("peer_presets").PRESET_PEERS.keys() == client.presets().keys()


def test_a_short_run_prints_a_row_in_each_section(tmp_path, module, capsys):
    Image.fromarray(IMAGE).save(tmp_path / "photo.jpg")
    rows = "cifar`, decoded$|^cifar$|^invert$|one channel|round trip"
    module("bench").main([str(tmp_path), "--short", "--sides", "32", "--rows", rows])
    names = re.findall(r"^\| (?!Op )([^|]*) \| \d", capsys.readouterr().out, re.MULTILINE)
    assert [name[:7] for name in names] == ["`cifar`", "C: medi", "`cifar`", "`cifar`", "one cha", "`invert"]
