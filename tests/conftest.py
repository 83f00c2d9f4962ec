import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import onnx.parser
import pytest
from report_schema import assert_current_report

ROOT = Path(__file__).resolve().parents[1]
DRIVER = """#include <cstring>
extern "C" {
int cuDriverGetVersion(int* version) { *version = 12040; return 0; }
int cuInit(unsigned) { return STATUS; }
int cuDeviceGetCount(int* count) { *count = 2; return 0; }
int cuDeviceGet(int* device, int index) { *device = index; return 0; }
int cuDeviceGetName(char* name, int, int device) { std::strcpy(name, device ? "Second" : "First"); return 0; }
int cuDeviceGetAttribute(int* value, int which, int) { *value = which == 75 ? 8 : 6; return 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { *bytes = size_t{24} << 30; return 0; }
}"""


class Trtmend:
    """Runs the binary in a folder of its own. Builds use the project's TensorRT-RTX, whatever else is installed."""

    binary = ROOT / "build/trtmend"
    rtx = ROOT / ".toolchain/tensorrt-rtx/bin/python"
    example = ROOT / "examples/classifier.onnxtxt"

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, code=0, path=None):
        environment = os.environ if path is None else {**os.environ, "PATH": str(path)}
        command = [self.binary, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == code, done.stdout + done.stderr
        assert not list(self.folder.glob(".trtmend-*")), "a scratch folder was left behind"
        return done

    def json(self, *arguments, **options):
        report = json.loads(self(*arguments, "--format=json", **options).stdout)
        assert_current_report(report)
        return report

    def build(self, *arguments, **options):
        """Without retries, which would hide a rule's failure."""
        return self.json("build", "--max-retries=0", *arguments, "--python", self.rtx, **options)

    def model(self, text, name="model.onnx"):
        header = "" if "ir_version" in text else '<ir_version: 8, opset_import: ["" : 17]> '
        onnx.save(onnx.parser.parse_model(header + text), self.folder / name)
        return self.folder / name

    def stand_in(self, fault="", version="8.5.3.1", site=ROOT / "tests/stand_ins"):
        """An interpreter with the TensorRT of stand_ins/."""
        variables = f"STAND_IN_FAULT={fault} STAND_IN_VERSION={version} PYTHONPATH={site}"
        return self.script("bin/python3", f'#!/bin/sh\n{variables} exec {sys.executable} -B "$@"\n')

    def rtx_stand_in(self, fault=""):
        """The same under TensorRT-RTX's name."""
        site = self.folder / "site"
        site.mkdir(exist_ok=True)
        shutil.copy(ROOT / "tests/stand_ins/sitecustomize.py", site)
        shutil.copy(ROOT / "tests/stand_ins/tensorrt.py", site / "tensorrt_rtx.py")
        return self.stand_in(fault, "1.6.1.120", site)

    def list_gpus(self, monkeypatch, status="0"):
        """Makes the program find a driver with two GPUs, whose cuInit returns this."""
        command = [ROOT / ".toolchain/env/bin/c++", "-xc++", "-", "-shared", "-fPIC", f"-DSTATUS={status}"]
        subprocess.run([*command, "-olibcuda.so.1"], input=DRIVER, text=True, cwd=self.folder, check=True)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(self.folder))

    def script(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)
        return self.folder / name


@pytest.fixture
def trtmend(tmp_path):
    return Trtmend(tmp_path)


def pytest_addoption(parser):
    parser.addoption("--renew-snapshots", action="store_true", help="write tests/snapshots/ anew instead of comparing")
