"""What scripts/package has left in dist/, and `cmake --install`, each used far from the checkout."""

import json
import os
import platform
import re
import subprocess
import sys
import tarfile
import zipfile

import pytest
from conftest import ROOT, Trtmend

ENVIRONMENT = ROOT / ".toolchain/env"
FIX = ["fix", "--target=rtx", Trtmend.example]
BESIDE_OTHERS = """import onnx, onnxruntime, tensorrt_rtx, trtmend, sys
report = trtmend.build(onnx.parser.parse_model(open(sys.argv[1]).read()), "api.engine")
assert report.verification.verdict == "equal" and tensorrt_rtx.__version__ in report.engine.builder
onnxruntime.InferenceSession(report.proto.SerializeToString())
assert "/trtmend/bundle/" not in open("/proc/self/maps").read()"""
CALLER = """#include <trtmend/trtmend.h>
#include <iostream>
int main(int, char** words) { std::cout << trtmend::to_text(trtmend::fix({.model = words[1], .target = "rtx"})); }"""


def packaged(ending):
    version = subprocess.check_output([Trtmend.binary, "--version"], text=True).split()[1]
    (path,) = (ROOT / "dist").glob(f"trtmend-{version}-*{platform.machine()}{ending}")
    return path


def run(*command, cwd, env):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def libraries_loaded_by(program, folder, **variables):
    log = run(program, *FIX, cwd=folder, env={"LD_DEBUG": "libs", **variables}).stderr
    return {os.path.realpath(path) for path in re.findall(r"calling init: (.*)", log)}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball")
    with tarfile.open(packaged(".tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.iterdir()).rename(folder / "moved, and renamed")


def test_the_tarball_repairs_with_no_environment_and_through_a_link(unpacked, tmp_path):
    (tmp_path / "trtmend").symlink_to(unpacked / "bin/trtmend")
    assert "Verified in ONNX Runtime" in run(tmp_path / "trtmend", *FIX, cwd=tmp_path, env={}).stdout
    assert (tmp_path / "classifier.fixed.onnx").exists()


def test_it_takes_only_glibc_from_the_system_whatever_the_library_path_offers(unpacked, tmp_path):
    for library in (unpacked / "lib/trtmend").iterdir():
        (tmp_path / library.name).write_text("another version")
    loaded = libraries_loaded_by(unpacked / "bin/trtmend", tmp_path, LD_LIBRARY_PATH=str(tmp_path))
    others = {os.path.basename(path) for path in loaded if not path.startswith(str(unpacked))}
    assert all(re.match(r"(ld|libc|libm|libdl|librt|libpthread)[-.]", name) for name in others), others
    assert len(loaded) - len(others) == len(os.listdir(unpacked / "lib/trtmend"))


def test_it_runs_on_glibc_2_28(unpacked, tmp_path):
    (loader,) = ENVIRONMENT.glob("*/sysroot/lib64/ld-2.28.so")
    command = [loader, "--inhibit-cache", "--library-path", loader.parent, unpacked / "bin/trtmend", *FIX]
    done = run(*command, cwd=tmp_path, env={"LD_DEBUG": "libs"})
    assert f"calling init: {loader.parent}/libc.so.6" in done.stderr
    assert "Verified in ONNX Runtime" in done.stdout


def test_both_packages_have_the_licences_and_nothing_of_nvidia(unpacked):
    licences = unpacked / "share/trtmend/licenses"
    names = [line.split()[0] for line in (licences / "INDEX").read_text().splitlines()[2:]]
    assert {"onnxruntime", "libonnx", "libprotobuf", "libabseil", "libzip", "cli11", "nlohmann_json"} <= set(names)
    assert all(os.listdir(licences / name) for name in names)
    assert (licences / "libstdcxx/COPYING3").exists()
    files = {str(path.relative_to(unpacked)) for path in unpacked.rglob("*") if path.is_file()}
    with zipfile.ZipFile(packaged(".whl")) as wheel:
        assert {f"trtmend/bundle/{file}" for file in files} | {"trtmend/py.typed"} <= set(wheel.namelist())
    assert not [file for file in files if re.search("nvinfer|nvonnx|libcu|tensorrt_rtx", file)]


def test_the_wheel_builds_with_the_tensorrt_of_an_environment_that_is_not_activated(tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path, env=os.environ)
    programs = tmp_path / "venv/bin"
    run(programs / "pip", "install", f"{packaged('.whl')}[rtx]", "onnx", "onnxruntime", cwd=tmp_path, env=os.environ)
    options = {"cwd": tmp_path, "env": {"PATH": ""}}
    found = json.loads(run(programs / "trtmend", "doctor", "--format=json", **options).stdout)["tensorrt"]
    assert found[0]["program"].startswith(str(programs))
    run(programs / "trtmend", "build", Trtmend.example, **options)
    run(programs / "python", "-c", BESIDE_OTHERS, Trtmend.example, **options)
    assert all((tmp_path / name).stat().st_size > 0 for name in ("classifier.engine", "api.engine"))
    assert not [
        path for path in libraries_loaded_by(programs / "trtmend", tmp_path) if "/.toolchain/env/lib/libonnx" in path
    ]


def test_a_cmake_project_finds_the_installed_library(tmp_path):
    (tmp_path / "caller.cpp").write_text(CALLER)
    (tmp_path / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.29)
        project(caller CXX)
        find_package(trtmend 0.1 REQUIRED)
        add_executable(caller caller.cpp)
        target_link_libraries(caller trtmend::trtmend)""")
    options = {"cwd": tmp_path, "env": {"PATH": f"{ENVIRONMENT}/bin:{os.environ['PATH']}"}}
    run("cmake", "--install", ROOT / "build", "--prefix", "prefix", **options)
    run("cmake", "-GNinja", "-Bout", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix", **options)
    run("cmake", "--build", "out", **options)
    assert run("out/caller", Trtmend.example, **options).stdout == run("prefix/bin/trtmend", *FIX, **options).stdout
