"""Has `make` build the extension and the programs, and puts them in the wheel."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MakeHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="augd-wheel-")
        build = self.folder.name
        settings = [f"BUILD={build}", f"PYTHON={sys.executable}", "LDFLAGS=-s"]
        jobs = len(os.sched_getaffinity(0))
        subprocess.run(
            ["make", f"-j{jobs}", *settings, "python", f"{build}/bin/augctl"], cwd=self.root, check=True
        )
        platform = sysconfig.get_platform().replace("-", "_")
        build_data.update(pure_python=False, tag=f"cp311-abi3-{platform}")
        build_data["force_include"][f"{build}/python/augd"] = "augd"
        for name in ("augd", "augctl"):
            build_data["shared_scripts"][f"{build}/bin/{name}"] = name

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
