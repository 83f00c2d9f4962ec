"""For hatchling: compiles trtmend, and puts it into the wheel with its libraries."""

from __future__ import annotations

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            sys.exit("trtmend runs on Linux. On Windows, install it inside WSL2.")
        if version == "editable":
            sys.exit("trtmend has no editable install. Run scripts/trtmend, or install it without -e.")
        self.scratch = tempfile.TemporaryDirectory()
        bundle = os.environ.get("TRTMEND_BUNDLE")
        if not bundle:
            bundle = f"{self.scratch.name}/bundle"
            # pip hides all packages from a build through these, and the toolchain has a Python of its own.
            variables = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "PIP_BUILD"))}
            if subprocess.run([Path(self.root) / "scripts/package", "--bundle", bundle], env=variables).returncode:
                sys.exit("trtmend could not be compiled; the message above says why.")
        machine = os.environ.get("TRTMEND_MACHINE", platform.machine())
        build_data.update(pure_python=False, tag=f"py3-none-manylinux_2_28_{machine}")
        build_data["force_include"][bundle] = "trtmend/bundle"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
