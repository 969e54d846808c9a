"""The bundle is small, runs from any folder on its own libraries, and its report covers everything."""

import os
import re
import subprocess
import sys

import pytest

from programs import BUILD, ROOT


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    subprocess.run(["deploy/bundle.sh", BUILD, folder / "made"], cwd=ROOT, check=True)
    return (folder / "made").rename(folder / "moved here")


def test_is_under_40_mb(bundle):
    assert sum(path.stat().st_size for path in bundle.rglob("*")) < 40e6


@pytest.mark.parametrize(
    "name", ["bin/augd", "bin/augctl", "python/augd/bin/augd", "python/augd/_native.abi3.so"]
)
def test_needs_only_glibc(bundle, name):
    listing = subprocess.run(["ldd", bundle / name], capture_output=True, text=True, check=True).stdout
    outside = {library for library, path in re.findall(r"(\S+) => (.*)", listing) if str(bundle) not in path}
    assert outside <= {"libc.so.6", "libm.so.6"}


@pytest.mark.timeout(600)
def test_report_covers_every_op_and_preset(bundle, client):
    command = [bundle / "gpu-report", "--quick", "--torch-device", "cpu"]
    environment = {**os.environ, "PYTHON": sys.executable}
    report = subprocess.run(command, cwd=bundle.parent, env=environment, stdout=subprocess.PIPE, text=True)
    assert report.returncode == 0, report.stdout
    checks = len(client.ops()) + len(client.presets()) + 1
    assert f"{checks} of {checks} checks" in report.stdout
    for expected in ["queue family 0", "imports a memfd", "torchvision on cpu"]:
        assert expected in report.stdout
    for preset in client.presets():
        assert re.search(rf"^\| {preset} \| [1-9]|^\| {preset} \| 0\.", report.stdout, re.MULTILINE)
