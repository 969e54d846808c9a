"""Random recipes give the same bytes on Vulkan and at every CPU level, however the batch is split.

$AUGD_TEST_CASES sets how many recipes are tried.
"""

import contextlib
import os
import random
from pathlib import Path

import numpy as np
import pytest
from gpu_report import as_bytes, pictures, targets
from workloads import OP_TARGETS, op_step

import augd

CASES = int(os.environ.get("AUGD_TEST_CASES", 2000))
SETTINGS = Path(__file__).parents[1] / "support" / "vk_layer_settings.txt"
INPUT_TYPES = ["uint8", "uint8", "uint8", "uint16", "float16", "float32", "float64"]


@contextlib.contextmanager
def engine(name, **environment):
    with pytest.MonkeyPatch.context() as patch:
        for variable, value in environment.items():
            patch.setenv(variable, value)
        server = augd.serve("--engine", name)
    with server, augd.connect(server.address) as client:
        yield client


def random_request(rng, ops):
    side = rng.randint(8, 40)
    names = rng.choices(ops, k=rng.randint(1, 4))
    recipe = [{**op_step(name, side), **rng.choice([{}, {}, {"p": 0.5}])} for name in names]
    shapes = [[rng.choice([rng.randint(1, 3), rng.randint(1, 70), side]) for _ in "hw"] for _ in range(4)]
    channels = rng.choice([1, 3, 3, 3])
    images = [pictures(1, *rng.choice([shape, [side, side]]), rng.choice(INPUT_TYPES))[0] for shape in shapes]
    images = [image[:, :: rng.choice([1, 1, -1]), :channels] for image in images]
    kinds = {kind for name in names for kind in OP_TARGETS.get(name, [])} | set(
        rng.choice([[], [], ["mask"]])
    )
    return {
        "images": images,
        "recipe": recipe,
        "seeds": [rng.getrandbits(64) for _ in images],
        "dtype": rng.choice(["uint8", "float16", "bfloat16", "float32"]),
        "layout": rng.choice(["chw", "hwc"]),
        "input_layout": "hwc",
        "on_error": "skip",
        **targets(kinds, images),
    }


def assert_first_sample_same_alone(client, request, together):
    if together.views or together.partners is not None or 0 in together.errors:
        return
    lists = {
        name: value[:1] for name, value in request.items() if name != "recipe" and isinstance(value, list)
    }
    assert as_bytes(client.augment(**request | lists).images[0]) == as_bytes(together.images[0]), request[
        "recipe"
    ]


@pytest.mark.timeout(1200)
def test_random_recipes(capfd):
    validation = {
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_SETTINGS_PATH": str(SETTINGS),
    }
    with contextlib.ExitStack() as stack:
        vulkan = stack.enter_context(engine("vulkan", **validation))
        levels = [
            stack.enter_context(engine("cpu", AUGD_CPU=level)) for level in ("baseline", "avx2", "avx512")
        ]
        ops = [op["name"] for op in vulkan.ops()]
        rng, compared = random.Random(0), 0
        while compared < CASES:
            request = random_request(rng, ops)
            try:
                result = vulkan.augment(**request)
            except augd.RecipeError:
                continue  # such as a clamp after `normalize`
            for cpu in levels:
                assert as_bytes(cpu.augment(**request)) == as_bytes(result), request["recipe"]
            assert_first_sample_same_alone(vulkan, request, result)
            compared += len(result.indices) > 0
        assert vulkan.stats()["samples_cpu"] == 0

    output = "".join(capfd.readouterr())
    assert "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION" in output
    assert "Validation Error" not in output and "Validation Warning" not in output


@pytest.mark.parametrize(
    ("step", "engine_used"),
    [
        ({"op": "random_resized_crop", "size": [224, 224], "scale": [0.1, 0.2]}, "samples_vulkan"),
        ({"op": "resize", "size": [224, 224]}, "samples_cpu"),  # all 192 MiB are read, which no batch holds
    ],
)
def test_huge_image(vulkan_client, client, step, engine_used):
    images = np.tile(pictures(1, 512, 512), (1, 16, 16, 1))
    before = vulkan_client.stats()[engine_used]
    result = vulkan_client.augment(images, [step], seeds=[1])
    assert as_bytes(result) == as_bytes(client.augment(images, [step], seeds=[1]))
    assert vulkan_client.stats()[engine_used] == before + 1
