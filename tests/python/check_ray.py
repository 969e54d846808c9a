"""The Ray Data example on a real local Ray. `make check-ray` runs it."""

import os

os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")

import numpy as np
import ray
from PIL import Image
from ray_example import Augment, augmented


def test_every_file_comes_once_with_the_bytes_of_a_direct_call(server, client, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (150, 60, 80, 3), np.uint8)
    for index, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"{index}.JPEG")
    ray.init(address="local", num_cpus=2, num_gpus=0, include_dashboard=False, _node_ip_address="127.0.0.1")
    try:
        rows = augmented(str(tmp_path), epoch=3, address=server.address).take_all()
    finally:
        ray.shutdown()

    paths = [row["path"] for row in rows]
    assert sorted(paths) == sorted(map(str, tmp_path.iterdir()))
    seeds = map(Augment("basic", 3, server.address).seed, paths)
    expected = client.augment(paths, "basic", seeds=list(seeds)).images
    assert np.array_equal(np.stack([row["image"] for row in rows]), expected)
