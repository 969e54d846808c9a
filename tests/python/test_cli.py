"""augctl and the C example, as a user runs them."""

import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import augd
from programs import AUGCTL, BUILD

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
FLIP = '[{"op": "horizontal_flip"}]'


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AUGD_ADDRESS", server.address)
    Path("photos/cats").mkdir(parents=True)
    for name in ["photos/a.png", "photos/cats/b.JPG"]:
        Image.fromarray(PIXELS).save(name)


def augctl(*words, status=0, **options):
    done = subprocess.run([AUGCTL, *words], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stdout + done.stderr


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def test_run_mirrors_a_folder_and_names_what_it_skips():
    Path("photos/bad\x1b[2J.jpg").write_bytes(Path("photos/cats/b.JPG").read_bytes()[:700])
    Path("photos/._a.png").write_text("hidden")
    Path("photos/notes.txt").write_text("not an image")
    Path("photos/cats/loop").symlink_to("..")
    said = augctl("run", "-r", FLIP, "photos", "-o", "photos/out", status=3)
    assert files("photos/out") == ["a.png", "cats/b.png"]
    assert np.array_equal(pixels("photos/out/a.png"), PIXELS[:, ::-1])
    assert "skipped photos/bad?[2J.jpg" in said and "Skipped 1 of 3" in said and "Passed over 1" in said
    assert "Skipped 1 of 3" in augctl(
        "run", "-r", FLIP, "photos/", "-o", "photos/out", "--overwrite", status=3
    )


def test_a_bad_file_costs_its_mixing_partner_nothing():
    Path("photos/z.png").write_text("junk")
    assert "Skipped 1 of 3" in augctl("run", "-r", '[{"op": "mixup"}]', "photos", "-o", "out", status=3)
    assert files("out") == ["a.png", "cats/b.png"]


def test_odd_names_are_kept():
    names = ["-x", "a b\n%s", "é.v2", os.fsdecode(b"\xff")]
    Path("odd").mkdir()
    for name in names:
        Path(f"odd/{name}.jpg").write_bytes(Path("photos/a.png").read_bytes())
    augctl("run", "-r", FLIP, "odd//", "-o", "out")
    assert files("out") == sorted(f"{name}.png" for name in names)


def test_run_never_replaces_an_input_and_asks_before_an_output():
    assert "is an input" in augctl("run", "-r", FLIP, "photos", "-o", "photos/.", "--overwrite", status=2)
    assert "is an input" in augctl("run", "-r", FLIP, "photos/a.png", "-o", "photos", "--overwrite", status=1)
    assert np.array_equal(pixels("photos/a.png"), PIXELS)
    augctl("run", "-r", "[]", "photos", "-o", "out")
    assert "--overwrite" in augctl("run", "-r", FLIP, "photos", "-o", "out", status=1)
    assert np.array_equal(pixels("out/a.png"), PIXELS)


def test_outputs_never_collide():
    for name in ["photos/a.jpg", "photos/a.jpg.webp", "photos/cats/a.png"]:
        Image.fromarray(PIXELS).save(name)
    augctl("run", "-r", "[]", "photos", "photos/cats/b.JPG", "-o", "out")
    inside = ["a.jpg.png", "a.jpg.webp.png", "a.png.png", "cats/a.png", "cats/b.png"]
    assert files("out") == ["b.png"] + [f"photos/{name}" for name in inside]
    assert "same output" in augctl(
        "run", "-r", "[]", "photos/a.png", "photos/cats/a.png", "-o", "two", status=1
    )


def test_tensors_repeat_with_the_seed_and_replay(client):
    words = ["run", "-r", "moco", "--format", "npy", "--dtype", "float16", "--copies", "2", "--record"]
    seed = augctl(*words, "photos", "-o", "out").split("--seed ")[1].split(".")[0]
    augctl(*words, "photos/a.png", "-o", "again", "--seed", seed)
    assert files("again") == [f"a-{copy}{end}" for copy in "01" for end in ["-v0.npy", "-v1.npy", ".json"]]
    assert np.array_equal(np.load("out/a-1-v1.npy"), np.load("again/a-1-v1.npy"))
    assert not np.array_equal(np.load("out/a-0-v1.npy"), np.load("out/a-1-v1.npy"))
    replay = client.augment([PIXELS], drawn=[json.loads(Path("out/a-1.json").read_text())], dtype="float16")
    assert np.array_equal(np.load("out/a-1-v1.npy"), replay.images[1][0])


def test_a_png_has_normalisation_undone():
    each = [{"op": "normalize", "mean": [0.1, 0.2, 0.3], "std": [0.5, 0.4, 0.3]}]
    darknet = [{"op": "darknet_crop", "size": [40, 60], "train": False}]
    recipe = [{"op": "views", "steps": [each, darknet, []]}, {"op": "normalize", "mean": 0.5, "std": 0.25}]
    augctl("run", "-r", json.dumps(recipe), "photos/a.png", "-o", "out")
    for view in range(3):
        assert np.array_equal(pixels(f"out/a-v{view}.png"), PIXELS)


def test_a_batch_too_large_for_the_server_goes_in_parts():
    with augd.serve("--engine", "cpu", "--memory", "64M") as small:
        recipe = '[{"op": "pad", "padding": 400}]'
        augctl("run", "--address", small.address, "-r", recipe, "-n", "12", "photos", "-o", "out")
    assert len(files("out")) == 24


def test_a_terminal_gets_a_progress_bar():
    reader, writer = pty.openpty()
    recipe = '[{"op": "resize", "size": 1200}, {"op": "gaussian_noise"}]'
    words = [AUGCTL, "run", "-r", recipe, "-n", "500", "--batch", "1", "photos", "-o", "out"]
    with subprocess.Popen(words, stderr=writer) as process:
        os.close(writer)
        shown = os.read(reader, 1000)
        process.terminate()
    os.close(reader)
    assert b"/1000" in shown and b"left" in shown


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_printed_preset_is_a_recipe_file(encoding):
    Path("mine.json").write_text(augctl("presets", "simclr"), encoding, newline="\r\n")
    explained = [augctl("explain", "-r", recipe, "-s", "1") for recipe in ["mine.json", "simclr"]]
    assert explained[0] == explained[1] and "resized_crop" in explained[0] and "dispatches" in explained[0]


def test_preview_draws_targets_where_they_went():
    Image.new("RGB", (224, 224), (90, 90, 90)).save("grey.png")
    mask = np.zeros((224, 224), np.uint8)
    mask[150:200, 10:60] = 1
    Image.fromarray(mask).save("mask.png")
    targets = ["--box", "10,20,60,70", "--keypoint", "30,100", "--mask", "mask.png"]
    augctl("preview", "-r", FLIP, "-n", "1", "grey.png", *targets)
    sheet = pixels("preview.png")
    assert sheet.shape == (236, 466, 3)
    before, after = sheet[6:230, 6:230], sheet[6:230, 236:460]
    for y, x in [(20, 30), (100, 30), (170, 30)]:
        assert (before[y, x] != 90).any() and (before[y, x] == after[y, 223 - x]).all()
        assert (after[y, x] == 90).all()
    assert "is an input" in augctl("preview", "-r", FLIP, "grey.png", *targets, "-o", "mask.png", status=1)


def test_every_preset_previews_on_the_built_in_pictures():
    for name in json.loads(augctl("presets", "--json")):
        assert "3 of 3" in augctl("preview", "-r", name, "-n", "1", "-s", "0")


def test_ops_stats_top_and_bench():
    assert "random_resized_crop" in augctl("ops") and "antialias (true)" in augctl("ops", "resize")
    figures = json.loads(
        augctl("bench", "-r", "cifar", "--size", "32", "--seconds", "0.05", "--prefilled", "--json")
    )
    assert figures["images_per_s"] > 0 and figures["round_trip_median_us"] <= figures["round_trip_p99_us"]
    assert "images/s" in augctl("bench", "photos", "--seconds", "0.05", "--batch", "3")
    samples = json.loads(augctl("stats", "--json"))["samples_cpu"]
    assert samples > 64 and ["samples_cpu", str(samples)] in map(str.split, augctl("stats").splitlines())
    screens = augctl("top", "--count", "2", "--seconds", "0.01").split("augd ")[1:]
    assert "Samples  0/s" in screens[1] and "Samples  0/s" not in screens[0] and "PID" in screens[1]


def test_keygen_and_tls():
    augctl("keygen", "key")
    assert "exists" in augctl("keygen", "key", status=1)
    with augd.serve("--engine", "cpu", "--listen", "tcp:127.0.0.1:0", "--key-file", "key") as remote:
        assert "basic" in augctl("presets", "--address", remote.address, "--key-file", "key")
        assert "key" in augctl("presets", "--address", remote.address, status=1)


def test_local_needs_no_server(monkeypatch):
    monkeypatch.setenv("AUGD_ADDRESS", "unix:nothing")
    assert "--local" in augctl("stats", status=1)
    assert (
        json.loads(augctl("--local", "stats", "--engine", "cpu", "--threads", "3", "--json"))["threads"] == 3
    )


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("frob", 2, "not a command"),
        ("run --help", 0, "--overwrite"),
        ("run photos -o out", 2, "needs --recipe"),
        ("run -r basic photos", 2, "needs --output"),
        ("run -r basic photos -o", 2, "-o needs a value"),
        ("run -r basic photos -o out --json", 2, "no option '--json'"),
        ("run -r basic photos -o out --dtype uint8", 2, "--format npy"),
        ("run -r basic missing -o out", 1, "cannot read missing"),
        ("explain -r basic --seed -1", 2, "whole number"),
        ("explain -r basci", 1, "basic"),
        ("explain -r missing.json", 1, "cannot read the recipe"),
        ("explain -r photos/a.png", 1, "not JSON"),
        ("preview -r basic --box 1,2,3,4 photos/a.png", 2, "after the file"),
        ("preview -r basic photos/a.png --box 1,2,3", 2, "X1,Y1,X2,Y2"),
        ("ops rezise", 1, "resize"),
        ("presets dinno", 1, "dino"),
        ("stats --engine cpu", 2, "needs --local"),
    ],
)
def test_mistakes_are_named(words, status, said):
    assert said in augctl(*words.split(), status=status)


def test_the_c_example():
    words = [BUILD / "examples/augment", "photos/a.png", "missing.jpg", "photos/cats/b.JPG"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("2 x 3 x 224 x 224") and "skipped missing.jpg" in done.stderr
