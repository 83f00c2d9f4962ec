"""Runs every command of the README as it stands, in order, in a copy of the checkout and a new virtual environment."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
from conftest import ROOT
from PIL import Image

README = (ROOT / "README.md").read_text()
MODEL = """<ir_version: 8, opset_import: ["" : 17]>
g (uint8[N,3,H,W] image) => (float[N,1,W,H] y) <float[1,3,1,1] w = {0.01, 0.02, 0.03}> {
    turned = Transpose <perm = [0, 1, 3, 2]> (image)  real = Cast <to = 1> (turned)  y = Conv(real, w) }"""
HEAD = '<ir_version: 8, opset_import: ["" : 17]> '
OTHERS = {
    "yolo.onnx": "g (float[1,3,64,64] x) => (float[1,1,64,64] y) <float[1,3,1,1] w = {1, 2, 3}> { y = Conv(x, w) }",
    "decoder.onnx": "g (float[batch,past] a, float[batch,1] b) => (float[batch,?] y) { y = Concat <axis = 1> (a, b) }",
}
LOG = "[E] [TRT] turned: first input has type UInt8 but must have type Float, Half, Int8, Int32, or Bool.\n"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def give_the_users_files(folder):
    for name in ("model.onnx", "edited.onnx"):
        onnx.save(onnx.parser.parse_model(MODEL), folder / name)
    for name, text in OTHERS.items():
        onnx.save(onnx.parser.parse_model(HEAD + text), folder / name)
    (folder / "photos").mkdir()
    Image.effect_mandelbrot((120, 90), (-2, -1, 1, 1), 50).save(folder / "photos/0.jpg")
    (folder / "samples").mkdir()
    np.savez(folder / "samples/0.npz", image=np.random.default_rng(0).integers(0, 256, (1, 3, 64, 64), np.uint8))
    (folder / "build.log").write_text(LOG)


def commit_a_copy_of_the_checkout(folder):
    listed = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=ROOT, text=True)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Copy"]):
        subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


def test_every_command_of_the_readme_works(tmp_path):
    work, repository = tmp_path / "work", tmp_path / "repository"
    commit_a_copy_of_the_checkout(repository)
    work.mkdir()
    for name in ("scripts", "examples"):
        (work / name).symlink_to(ROOT / name)
    give_the_users_files(work)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    variables = {**os.environ, "URL": repository.as_uri(), "PATH": f"{tmp_path}/venv/bin:{os.environ['PATH']}"}

    def run(*command):
        return subprocess.run(command, cwd=work, env=variables, capture_output=True, text=True, timeout=2400)

    printed = []
    lines = [line for block in blocks("sh") for line in block.splitlines()]
    # This test is a part of that one.
    assert sum(line.startswith("scripts/test ") for line in lines) == 1
    for line in (line for line in lines if not line.startswith("scripts/test ")):
        done = run("bash", "-c", line)
        lacks_gpu = line.startswith(("trtmend verify ", "trtmend run ")) and "cannot run model.engine" in done.stderr
        lacks_gpu |= line.startswith("trtmend profile ") and done.returncode == 3 and "GPU" in done.stderr
        finds_errors = " check " in line and "error TM401" in done.stdout
        assert lacks_gpu or done.returncode == finds_errors, f"{line}\n{done.stdout}{done.stderr}"
        printed.append(done.stdout)
    for block in blocks("python"):
        done = run("python", "-c", block)
        assert done.returncode == 0, done.stderr

    made = [
        "classifier.engine",
        "model.engine",
        "yolo.engine",
        "nano.onnx",
        "model.reduced.onnx",
        "models/model/1/model.plan",
    ]
    assert all((work / name).stat().st_size > 0 for name in made)
    shown = {line for line in README.splitlines() if line.startswith(("error TM", "  cause:", "  repaired:"))}
    assert shown
    assert shown <= set(printed[0].splitlines()) or "TensorRT-RTX" not in printed[0]
