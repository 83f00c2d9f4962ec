"""The Python functions, from the wheel that scripts/test has installed."""

import dataclasses
import os
import pickle
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import onnx.parser
import pytest
import trtmend
from cases import assert_same, load_model, run_model
from conftest import ROOT, Trtmend
from PIL import Image

IMAGE = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)
POSITIVES = """g (float[2,N] file) => (float[2,K] y) <float zero = {0}, int64 row = {0}> {
    first = Gather(file, row)  keep = Greater(first, zero)  y = Compress <axis = 1> (file, keep) }"""


def parsed(text):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17, "vendor" : 1]> ' + text)


@pytest.fixture(autouse=True)
def _leaves_no_scratch_files(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    (tmp_path / "scratch").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "scratch"))
    yield
    assert not os.listdir(tmp_path / "scratch")


@pytest.fixture
def example():
    return load_model(Trtmend.example)


def test_check_returns_dataclasses_for_a_path_or_a_proto(example):
    report = trtmend.check(example, target="rtx")
    assert dataclasses.is_dataclass(report)
    assert (bool(report), report.ok, report.target, report.repairs) == (False, False, "rtx", 2)
    assert report.findings == trtmend.check(Trtmend.example, target="rtx").findings
    (finding,) = trtmend.check(example, target="rtx", select=["TM3"]).findings
    assert (finding.code, finding.cause.op, finding.status) == ("TM301", "If", "repaired")
    assert str(report).startswith("<memory>/model.onnx, for TensorRT-RTX: 2 errors")
    assert trtmend.check(example, target="rtx", ignore=["TM301", "TM401"])


def test_fix_keeps_a_proto_in_memory_and_unchanged(example):
    before = example.SerializeToString()
    report = trtmend.fix(example, target="8.4", inputs=[IMAGE, {"image": IMAGE[:1]}])
    assert (report.verification.verdict, report.verification.given_inputs) == ("equal", 2)
    assert report.interface_changes == [trtmend.InterfaceChange("image", "input", "uint8", "float")]
    assert (report.output, os.listdir(), example.SerializeToString()) == (None, [], before)
    assert trtmend.verify(example, report.proto, inputs=IMAGE).verification.given_inputs == 1
    assert trtmend.check(report.proto, target="8.4").findings == []


def test_a_file_may_have_any_name(example):
    onnx.save(example, "-my model.onnx")
    report = trtmend.fix("-my model.onnx", "-fixed,=.onnx", target="rtx")
    assert (str(report.output), report.proto) == ("-fixed,=.onnx", None)
    assert_same(run_model(report.output, {"image": IMAGE}), run_model(Trtmend.example, {"image": IMAGE}))


@pytest.mark.parametrize(
    ("entry", "ends"),
    [
        ((1, 2, 3), [[1, 2, 3]] * 3),
        (np.array([1, 2, 3]), [[1, 2, 3]] * 3),
        ([(1, 1, 1), (2, 2, 2), (4, 5, 6)], [[1, 1, 1], [2, 2, 2], [4, 5, 6]]),
        ({"max": [4, 5, 6], "opt": [2, 2, 2], "min": [1, 1, 1]}, [[1, 1, 1], [2, 2, 2], [4, 5, 6]]),
    ],
)
@pytest.mark.parametrize("name", ["image:0", "it's, x"])
def test_shapes_are_a_dict(name, entry, ends):
    model = parsed(f'g (float[A,B,C] "{name}") => (float[A,B,C] y) {{ y = Relu("{name}") }}')
    typed = trtmend.fix(model, target="rtx", shapes={name: entry}).json["profile"]["inputs"][name]
    assert [typed[end] for end in ("min", "opt", "max")] == ends


def test_a_verification_that_fails_is_false():
    a, b = (parsed(f"g (float[4] x) => (float[4] y) {{ y = {op}(x) }}") for op in ("Relu", "Abs"))
    report = trtmend.verify(a, b)
    assert (bool(report), report.verification.verdict) == (False, "different")
    assert np.load(report.verification.saved_input)["x"].min() < 0
    assert trtmend.verify(a, b, rtol=0, atol=1e6)


def test_build_explain_and_reduce(example):
    report = trtmend.build(example, "m.plan", python=Trtmend.rtx, shapes={"image": IMAGE.shape}, no_tf32=True)
    assert report.engine.path.stat().st_size > 0
    assert onnx.load(report.output) == report.proto
    assert report.run.not_run or report.run.verification.verdict == "equal"

    with pytest.raises(trtmend.FailedError, match="NO ENGINE") as caught:
        trtmend.build(example, "n.plan", python=Trtmend.rtx, ignore=["TM"], flags=["--max-retries=0"])
    engine = pickle.loads(pickle.dumps(caught.value)).report.engine
    assert engine.path is None
    for explanation in (
        trtmend.explain(engine.log, example),
        trtmend.explain(text=engine.log.read_text(), model=example),
    ):
        assert explanation.first_error.text == engine.error.text
        assert [finding.code for finding in explanation.findings] == ["TM401"]

    reduction = trtmend.reduce(example, python=Trtmend.rtx)
    assert reduction.nodes_after == len(reduction.proto.graph.node) == 1 < reduction.nodes_before
    assert "UInt8" in reduction.message


def test_a_model_that_is_not_repaired_raises():
    model = parsed("g (float[2] x) => (float[2] y, int64[1] a) { y = vendor.Magic(x)  a = ArgMax(x) }")
    with pytest.raises(trtmend.FailedError, match="TM101") as caught:
        trtmend.fix(model, target="rtx")
    assert caught.value.report.proto is None
    assert trtmend.fix(model, target="rtx", assume_plugins=["Magic"]).repairs == 1


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda model: trtmend.check("absent.onnx"), trtmend.UsageError, "cannot read absent.onnx"),
        (lambda model: trtmend.check(model.graph), TypeError, "not GraphProto"),
        (lambda model: trtmend.check(onnx.ModelProto()), trtmend.UsageError, "<memory>/model.onnx"),
        (lambda model: trtmend.check(model, traget="rtx"), TypeError, "Did you mean 'target'"),
        (lambda model: trtmend.check(model, fp16=True), TypeError, "no keyword 'fp16'"),
        (lambda model: trtmend.check(model, shapes={"imgae": [1]}), trtmend.UsageError, "Did you mean 'image'"),
        (lambda model: trtmend.check(model, shapes={"image": (None, 3)}), trtmend.UsageError, "is no shape"),
        (lambda model: trtmend.check(model, shapes={"image": 4}), trtmend.UsageError, "is no shape"),
        (lambda model: trtmend.check(model, shapes=(1, 2)), trtmend.UsageError, "a dict by input name"),
        (lambda model: trtmend.fix(model, inputs={"image": [{}]}), trtmend.UsageError, "no numeric array"),
        (lambda model: trtmend.fix(model, inputs=IMAGE[0]), trtmend.UsageError, "the model takes"),
        (lambda model: trtmend.build(model), trtmend.UsageError, "Add engine="),
        (lambda model: trtmend.build(model, "e", python=sys.executable), trtmend.MissingError, "neither tensorrt"),
        (lambda model: trtmend.explain(), trtmend.UsageError, "path of a log"),
        (lambda model: trtmend.explain("TM201"), trtmend.UsageError, "cannot read"),
    ],
)
def test_misuse_raises_a_clear_exception(example, call, kind, words):
    with pytest.raises(kind, match=words):
        call(example)


def test_trim_gives_the_outputs_of_the_original():
    model = parsed(POSITIVES)
    sample = {"file": np.array([[1, -1, 2, -2, 3], [5, 6, 7, 8, 9]], np.float32)}
    report = trtmend.fix(model, "fixed.onnx", target="7.1", shapes={"file": (2, 5)}, inputs=sample)
    outputs = run_model(report.output, sample)
    assert outputs["y"].shape == (2, 5)
    again = trtmend.fix("fixed.onnx", "again.onnx", target="7.1")
    for source in (report, again, report.padding, report.json["padding"], report.proto, "fixed.onnx"):
        assert {name: array.tolist() for name, array in trtmend.trim(outputs, source).items()} == {
            "y": [[1, 2, 3], [5, 7, 9]]
        }
    with pytest.raises(trtmend.UsageError, match="lack 'y_count'"):
        trtmend.trim({"y": outputs["y"]}, report)


def test_trim_refuses_outputs_beyond_a_bound():
    options = {"target": "7.1", "shapes": {"file": (2, 5)}}
    (bound,) = trtmend.check(parsed(POSITIVES), **options).json["bounds"]
    report = trtmend.fix(parsed(POSITIVES), "fixed.onnx", bounds={bound["name"]: 4}, **options)
    outputs = run_model(report.output, {"file": np.ones((2, 5), np.float32)})
    with pytest.raises(OverflowError):
        trtmend.trim(outputs, report)
    del outputs["trtmend_overflow"]
    for source in (report, report.proto):
        with pytest.raises(trtmend.UsageError, match="lack 'trtmend_overflow'"):
            trtmend.trim(outputs, source)


def test_an_interrupt_stops_the_program_and_leaves_nothing(tmp_path):
    call = f"import trtmend; trtmend.reduce({str(Trtmend.example)!r}, test='sh -c \"touch started; exec sleep 99\"')"
    environment = {**os.environ, "TMPDIR": str(tmp_path / "scratch")}
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    command = [sys.executable, "-c", call]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, preexec_fn=restore) as process:
        while not os.path.exists("started") and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=30)[1]
    assert os.listdir() == ["started"]


def test_importing_it_loads_no_other_package_and_tells_its_version():
    script = "import sys, trtmend; print(trtmend.__version__, {'numpy', 'onnx', 'google'} & set(sys.modules))"
    version = subprocess.check_output([Trtmend.binary, "--version"], text=True).split()[1]
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{version} set()\n"


def test_the_examples_of_the_manual_run(example, monkeypatch):
    onnx.save(example, "model.onnx")
    blocks = (ROOT / "docs/python.md").read_text().split("```python\n")[1:]
    scope = {"image": IMAGE}
    monkeypatch.setenv("TRTMEND_PYTHON", str(Trtmend.rtx))
    for block in blocks:
        exec(block.split("```")[0], scope)
    assert os.path.getsize("model.engine") > 0
    assert scope["outputs"]["scores"].shape == (2, 2)


def test_sizes_constants_and_pictures_are_keywords(tmp_path):
    text = "g (float[N,3,H,8] x, float[2] gain) => (float[N,3,H,8] y) { g = ReduceSum(gain) y = Mul(x, g) }"
    Image.new("RGB", (30, 20)).save(tmp_path / "a.png")
    report = trtmend.fix(
        onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]> ' + text),
        sizes={"N": (1, 2, 4), "H": 6},
        constants={"gain": np.float32([1.5, 2])},
        inputs=tmp_path / "a.png",
        resize="stretch",
        pixel_range=(-1, 1),
        mean=(0.1, 0.2, 0.3),
        flags=["--layerPrecisions=absent:fp32"],
    )
    assert [value.name for value in report.proto.graph.input] == ["x"]
    assert report.json["profile"]["inputs"]["x"]["max"] == [4, 3, 6, 8]
    assert "absent" in report.notes[0]


def test_profile_has_the_time_of_each_layer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = parsed("g (float[4] x) => (float[4] y) { [only] y = Relu(x) }")
    report = trtmend.profile(model, "model.engine", python=Trtmend(tmp_path).stand_in(version="10.7.0.23"))
    assert [layer["nodes"][0]["name"] for layer in report.json["run"]["layers"]] == ["only"]
