"""trtexec's flags, and the other ways to say what to build. Only TensorRT-RTX's builder is real here."""

import re
import shlex
import struct

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from conftest import ROOT
from test_builders import trtexec

QUICK = "--verify-seconds=1"
TABLE = (ROOT / "src/engine/data/trtexec_flags.tsv").read_text().splitlines()
ROWS = [line.split("\t") for line in TABLE if not line.startswith("#")][1:]


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def with_weights(trtmend, text, **weights):
    model = onnx.load(path := trtmend.model(text))
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(value), key) for key, value in weights.items()
    )
    onnx.save(model, path)
    return path


def convnet(trtmend, shape="batch,3,16,16"):
    nodes = "[stem] a = Conv<pads = [1,1,1,1]>(x, v) b = Relu(a) [head] y = Conv<pads = [1,1,1,1]>(b, w)"
    text = f"g (float[{shape}] x) => (float[?,8,?,?] y) {{ {nodes} }}"
    return with_weights(trtmend, text, v=noise(8, 3, 3, 3) / 5, w=noise(8, 8, 3, 3) / 8)


def fix(trtmend, *flags, **options):
    return trtmend.json("fix", "model.onnx", "--target=10.7", QUICK, *flags, **options)


def ranges(report, name):
    return [report["profile"]["inputs"][name][end] for end in ("min", "opt", "max")]


def infer(trtmend, report, **feed):
    return ort.InferenceSession(trtmend.folder / report["output"]).run(None, feed)


def passed_to_trtexec(trtmend, version, *flags):
    program = trtexec(trtmend, f"[TensorRT v{version}]")
    log = trtmend.json("build", "model.onnx", "--trtexec", program, "--no-verify", *flags)["engine"]["log"]
    return re.search("# trtexec (.*)", (trtmend.folder / log).read_text())[1].split()


def kept(report, kind):
    (choice,) = [one for one in report["precision"]["types"] if one["type"] == kind]
    return {one["name"]: one["reason"] for one in choice["kept"]}


def test_the_table_has_every_flag_and_the_manual_has_the_table(trtmend):
    assert len({flag.split("=")[0] for row in ROWS for flag in row[0].split()}) == 176
    assert trtmend("flags").stdout == (ROOT / "docs/trtexec-flags.md").read_text()


VALUES = {"markDebug": "a", "decomposableAttentions": "*", "l2LimitForTiling": "-1"}
FOR_RTX = [
    row[0].split()[0]
    for row in ROWS
    if "rtx" in row[1]
    and row[2] in ("builder", "parser", "config", "network")
    and not re.search("_plugin$|REFIT|STRIP", row[3])
]


@pytest.mark.parametrize("entry", FOR_RTX)
def test_tensorrt_rtx_builds_with_each_flag_that_the_table_gives_it(trtmend, entry):
    flag = re.sub("=(N|TEXT)$", "=" + VALUES.get(entry.split("=")[0], "2"), f"--{entry}")
    assert trtmend.build(convnet(trtmend), flag, QUICK)["engine"]["path"]


def test_a_flag_changes_the_engine_that_tensorrt_rtx_builds(trtmend):
    convnet(trtmend)
    engines = []
    for flags in ([], [], ["--markDebug=a"], ["--inputIOFormats=fp32:hwc"]):
        engines.append((trtmend.folder / trtmend.build("model.onnx", *flags)["engine"]["path"]).stat().st_size)
    assert (engines[0] == engines[1], len(set(engines))) == (True, 3)


@pytest.mark.parametrize("flag", ["--refit", "--stripWeights"])
def test_tensorrt_rtx_without_a_gpu_is_not_asked_for_replaceable_weights(trtmend, flag, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert "needs a GPU" in trtmend("build", convnet(trtmend), flag, "--python", trtmend.rtx, code=3).stderr


@pytest.mark.parametrize("program", ["trtexec", "/usr/src/tensorrt/bin/trtexec", r"C:\TensorRT\bin\trtexec.exe"])
def test_a_whole_line_is_taken_and_its_timing_flags_are_noted(trtmend, program):
    convnet(trtmend)
    line = "--onnx=model.onnx --saveEngine=m.plan --explicitBatch --minTiming=1 --useCudaGraph --exportTimes=t.json"
    old = "--tacticSources=-cublasLt,+CUDNN --preview=+fasterDynamicShapes0805 --fp8"
    report = trtmend.json(program, *line.split(), *old.split(), "--python", trtmend.rtx)
    assert report["engine"]["path"] == "m.plan"
    fp8, timing, runs = report["notes"]
    assert ("--fp8" in fp8, timing.startswith("--minTiming had no effect")) == (True, True)
    assert runs.endswith("tensorrt_rtx --loadEngine=m.plan --useCudaGraph --exportTimes=t.json")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--useCudaGrapf", "no flag --useCudaGrapf. Did you mean '--useCudaGraph'?"),
        ("--sparsity=force", "the engine would be wrong"),
        ("--sparsity=yes", "Give it disable or enable"),
        ("--maxAuxStreams=two", "Give it a whole number"),
        ("--maxBatch=8", "--sizes or --shapes"),
        ("--loadEngine=a.plan", "trtmend verify"),
        ("--safe", "safety runtime"),
        ("--useDLACore=0", "builds for no DLA"),
        ("--dynamicPlugins=./absent.so", "absent.so"),
        ("--hardwareCompatibilityLevel=ampere+", "--computeCapabilities"),
        ("--inputIOFormats=fp16", "Write a type and a layout"),
        ("--inputIOFormats=fp16:chw,fp16:chw", "2 entries for 1 tensor"),
        ("--inputIOFormats=int8:chw", "gives it a scale"),
        ("--layerPrecisions=head:half", "'half' in --layerPrecisions is no type"),
        ("--useProfile=1", "names no --profile"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused_with_the_next_step(trtmend, flag, message):
    assert message in trtmend("build", convnet(trtmend), flag, "--python", trtmend.rtx, code=2).stderr
    assert not (trtmend.folder / "model.engine").exists()


def test_each_release_of_trtexec_gets_its_own_spelling(trtmend):
    convnet(trtmend)
    flags = ["--heuristic", "--nvtxMode=verbose", "--tacticSources=-CUDNN", "--inputIOFormats=fp16:hwc8", "--threads"]
    old, new = (passed_to_trtexec(trtmend, version, *flags) for version in ("8503", "110100"))
    assert {"--heuristic", "--tacticSources=-CUDNN", "--inputIOFormats=fp16:hwc8"} <= set(old)
    assert {"--builderOptimizationLevel=2", "--profilingVerbosity=detailed", "--inputIOFormats=hwc8"} <= set(new)
    assert not re.search("heuristic|tacticSources|threads", " ".join(new))
    too_new = trtmend("build", "model.onnx", "--vc", "--trtexec", trtexec(trtmend, "[TensorRT v8503]"), code=2)
    assert "--versionCompatible needs TensorRT 8.6 or later, and this is 8.5" in too_new.stderr


def test_an_engine_for_a_dla_is_weakly_typed_and_not_handed_over_unchecked(trtmend):
    convnet(trtmend)
    flags = ["--useDLACore=0", "--allowGPUFallback", "--int8"]
    passed = set(passed_to_trtexec(trtmend, "100300", *flags))
    assert passed & {*flags, "--fp16", "--stronglyTyped"} == {"--useDLACore=0", "--allowGPUFallback", "--fp16"}
    report = trtmend.json("build", "model.onnx", "--trtexec", trtmend.folder / "bin/trtexec", *flags, code=1)
    assert report["run"]["verification"]["verdict"] == "could_not_verify"


def test_best_is_fp16_and_with_samples_int8_too(trtmend):
    convnet(trtmend)
    np.save(trtmend.folder / "x.npy", noise(4, 3, 16, 16))
    plain, sampled = fix(trtmend, "--best"), fix(trtmend, "--best", "--inputs=x.npy")
    assert [one["type"] for one in plain["precision"]["types"]] == ["float16"]
    assert "scales need samples" in plain["notes"][0]
    assert [one["type"] for one in sampled["precision"]["types"]] == ["int8", "float16"]


def test_int8_leaves_a_quantized_model_alone_and_can_become_its_input_type(trtmend):
    nodes = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) y = Relu(d)"
    with_weights(trtmend, f"g (float[4] x) => (float[4] y) {{ {nodes} }}", s=np.float32(0.5), z=np.int8(0))
    assert "quantized already" in fix(trtmend, "--int8")["notes"][0]
    report = fix(trtmend, "--int8", "--inputIOFormats=int8:chw")
    assert infer(trtmend, report, x=np.int8([-2, 0, 1, 6]))[0].tolist() == [0, 0, 0.5, 3]


def test_int8_without_samples_is_only_allowed_in_trtexecs_own_form(trtmend):
    convnet(trtmend)
    report = trtmend.json("fix", "--onnx=model.onnx", "--int8", "--no-verify")
    assert "Nothing is int8, since its scales need samples (--inputs)." in report["notes"]
    assert "real inputs" in fix(trtmend, "--int8", code=2)["error"]


def test_a_calibration_cache_gives_the_scales(trtmend):
    convnet(trtmend)
    cache = f"TRT-8503-EntropyCalibration2\r\nx: {struct.pack('>f', 0.03125).hex()}\r\n"
    (trtmend.folder / "scales.cache").write_text(cache)
    assert "only real inputs" in fix(trtmend, "--int8", "--calib=scales.cache", code=2)["error"]
    np.save(trtmend.folder / "x.npy", noise(4, 3, 16, 16))
    report = fix(trtmend, "--int8", "--calib=scales.cache", "--inputs=x.npy")
    graph = onnx.load(trtmend.folder / report["output"]).graph
    (quantizer,) = [node for node in graph.node if node.op_type == "QuantizeLinear" and node.input[0] == "x"]
    scale = next(node for node in graph.node if quantizer.input[1] in node.output).attribute[0].t
    assert (onnx.numpy_helper.to_array(scale), kept(report, "int8")) == (0.03125, {})
    assert "no calibration cache" in trtmend("fix", "model.onnx", "--int8", "--calib=model.onnx", code=2).stderr


@pytest.mark.parametrize(
    "flags",
    ["--fp16 --layerPrecisions=head:fp32", "--fp16 --layerOutputTypes=*:fp32,stem:fp16", "--layerPrecisions=st*:fp16"],
)
def test_a_named_layer_gets_its_type(trtmend, flags):
    convnet(trtmend)
    assert kept(fix(trtmend, *flags.split()), "float16") == {"head": "flag"}


def test_obey_is_refused_where_prefer_gives_way(trtmend):
    with_weights(trtmend, "g (float[4,64] x) => (float[4,64] y) { [big] y = MatMul(x, w) }", w=1e6 * noise(64, 64))
    flags = ["--fp16", "--layerPrecisions=*:fp16,absent:fp32"]
    report = fix(trtmend, *flags, "--precisionConstraints=prefer")
    assert (kept(report, "float16"), "'absent'" in report["notes"][0]) == ({"big": "range"}, True)
    assert "cannot compute in" in trtmend("fix", "model.onnx", *flags, "--precisionConstraints=obey", code=2).stderr


def test_named_layers_of_an_fp16_model_compute_in_fp32_together(trtmend):
    trtmend.model("g (float16[2] x) => (float16[2] y) { [norm_a] a = Mul(x, x) [norm_b] y = Sqrt(a) }")
    graph = onnx.load(trtmend.folder / fix(trtmend, "--layerPrecisions=norm*:fp32")["output"]).graph
    assert [node.op_type for node in graph.node] == ["Cast", "Mul", "Sqrt", "Cast"]


def test_formats_give_the_inputs_and_outputs_their_types(trtmend):
    trtmend.model("g (float[4] x, int64[2] i) => (float[2] y) { y = Gather(x, i) }")
    report = fix(trtmend, "--inputIOFormats=fp16:chw", "--outputIOFormats=fp16:chw")
    assert "'i' is unchanged" in report["notes"][0]
    assert "--outputIOFormats=fp16:chw" in report["next_steps"]["command"]
    np.testing.assert_array_equal(
        infer(trtmend, report, x=np.float16([5, 6, 7, 8]), i=np.int64([3, 0]))[0], np.float16([8, 5]), strict=True
    )
    report = trtmend.build("model.onnx", "--inputIOFormats=uint8:chw,int32:chw", QUICK)
    assert infer(trtmend, report, x=np.uint8([5, 6, 7, 8]), i=np.int32([3, 0]))[0].tolist() == [8, 5]


def test_an_output_that_overflows_its_format_is_refused(trtmend):
    with_weights(trtmend, "g (float[64] x) => (float[64] y) { y = Mul(x, big) }", big=np.float32(1e6))
    assert "float16 cannot hold" in trtmend("fix", "model.onnx", "--outputIOFormats=fp16:chw", code=2).stderr


PROFILES = [
    "--profile=1",
    "--minShapes=x:6x4",
    "--maxShapes=x:8x4",
    "--profile=0",
    "--minShapes=x:1x4",
    "--optShapes=x:2x4",
]


def test_each_of_several_profiles_is_built_and_verified(trtmend):
    model = trtmend.model("g (float[N,4] x) => (float[N,4] y) { y = Tanh(x) }")
    assert ranges(trtmend.build(model, *PROFILES, "--useProfile=1"), "x") == [[1, 4], [8, 4], [8, 4]]
    passed = " ".join(passed_to_trtexec(trtmend, "100300", *PROFILES))
    assert "--maxShapes=x:2x4 --profile=1 --minShapes=x:6x4 --optShapes=x:8x4" in passed
    for fault, code, verdict in (("", 0, "equal"), ("profile", 1, "different")):
        python = trtmend.stand_in(fault, "10.3.0.26")
        report = trtmend.json("build", model, *PROFILES, "--python", python, "--max-rebuilds=0", QUICK, code=code)
        assert report["run"]["verification"]["verdict"] == verdict


def test_an_engine_with_a_packed_layout_is_not_taken_for_verified(trtmend):
    convnet(trtmend)
    assert "--inputIOFormats=fp32:hwc" in fix(trtmend, "--inputIOFormats=fp32:hwc")["next_steps"]["command"]
    flags = ["--inputIOFormats=fp32:hwc", "--python", trtmend.stand_in()]
    assert "only in the layout chw" in trtmend("build", "model.onnx", *flags, code=1).stdout


DECODER = """g (float[batch,"past + step"] mask, float[batch,step] token, float[batch,past] past_key, float[2] gain)
    => (float[batch,?] y) { all = Concat<axis = 1>(past_key, token) y = Mul(all, mask) }"""


def test_sizes_reach_every_axis_of_that_name_and_the_formulas_of_them(trtmend):
    trtmend.model(DECODER)
    report = fix(trtmend, "--sizes=batch=1:4,pa*=0:16:64", "--sizes", "step=1")
    assert ranges(report, "past_key") == [[1, 0], [4, 16], [4, 64]]
    assert ranges(report, "mask") == [[1, 1], [4, 17], [4, 65]]


def test_a_wildcard_passes_over_static_inputs_and_an_exact_name_wins(trtmend):
    trtmend.model(DECODER)
    report = fix(trtmend, "--shapes=*:2x3,mask:2x6")
    assert [ranges(report, name)[1] for name in ("mask", "token", "past_key")] == [[2, 6], [2, 3], [2, 3]]


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ("bacth=1", "Did you mean 'batch'?"),
        ("batch=4:2", "cannot read"),
        ("batch", "cannot read"),
        ("step=1,step=2", "twice"),
    ],
)
def test_wrong_sizes_are_refused(trtmend, sizes, message):
    assert message in trtmend("check", trtmend.model(DECODER), "--sizes", sizes, code=2).stderr


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], [[1, 3, 224, 224]] * 3), (["--sizes=batch=1:2:4"], [[n, 3, 224, 224] for n in (1, 2, 4)])],
)
def test_a_picture_without_a_size_gets_a_usual_one_and_no_repair_relies_on_it(trtmend, flags, expected):
    convnet(trtmend, "batch,3,height,width")
    report = fix(trtmend, *flags)
    assert ranges(report, "x") == expected
    assert report["profile"]["basis"] != "typed"


def test_boxes_are_no_picture(trtmend):
    trtmend.model("g (float[B,N,4] x) => (float[B,N,4] y) { y = Relu(x) }")
    assert ranges(fix(trtmend), "x")[2] == [1, 1, 4]


def test_an_input_without_a_rank_takes_it_from_the_flags_or_the_samples(trtmend):
    convnet(trtmend, "")
    np.save(trtmend.folder / "x.npy", noise(1, 3, 8, 8))
    for flag in ("--minShapes=x:1x3x4x4 --maxShapes=x:1x3x8x8", "--inputs=x.npy"):
        assert ranges(trtmend.build("model.onnx", *flag.split(), QUICK), "x")[1] == [1, 3, 8, 8]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_flags_is_split_as_a_shell_would(trtmend, encoding):
    convnet(trtmend).rename(trtmend.folder / "my #1.onnx")
    (trtmend.folder / "sizes").write_text("--sizes batch=3")
    text = f"# Don't edit.\r\ntrtexec --onnx={shlex.quote('my #1.onnx')} \\\r\n  @sizes # The batch.\r\n"
    (trtmend.folder / "line.txt").write_bytes(text.encode(encoding))
    assert ranges(trtmend.json("fix", "@line.txt"), "x")[0] == [3, 3, 16, 16]


@pytest.mark.parametrize(("text", "message"), [("@f", "includes itself"), ("'a", "never closed"), ("\0", "is no text")])
def test_a_wrong_file_of_flags_is_refused(trtmend, text, message):
    (trtmend.folder / "f").write_text(text)
    assert message in trtmend("build", "@f", code=2).stderr


SWITCHED = """g (float[2] x, bool[1] flag, float[2] gain) => (float[2] y) {
    y = If(flag) <then_branch = a () => (float[2] up) { up = Mul(x, gain) },
                  else_branch = b () => (float[2] down) { down = Neg(x) }> }"""


@pytest.mark.parametrize(
    ("flag", "gain", "expected"),
    [("True", "0.5", [1, 2]), ("1", "[2, 3]", [4, 12]), ("true", "gain.npy", [10, 24]), ("false", "1x1", [-2, -4])],
)
def test_set_makes_inputs_constant_and_leaves_one_branch(trtmend, flag, gain, expected):
    trtmend.model(SWITCHED)
    np.save(trtmend.folder / "gain.npy", [5, 6])
    flags = ["--set", f"flag={flag}", f"--set=gain={gain}"]
    report = fix(trtmend, *flags, "--shapes=flag:1")
    assert infer(trtmend, report, x=np.float32([2, 4]))[0].tolist() == expected
    assert "If" not in {node.op_type for node in onnx.load(trtmend.folder / report["output"]).graph.node}
    assert report["verification"]["verdict"] == "equal"
    trtmend("verify", "model.onnx", report["output"], *flags, QUICK)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("flga=1", "Did you mean 'flag'?"),
        ("flag=2", "type bool cannot"),
        ("gain=1,2,3", "3 values"),
        ("gain=", "cannot read"),
    ],
)
def test_a_wrong_value_for_set_is_refused(trtmend, assignment, message):
    assert message in trtmend("check", trtmend.model(SWITCHED), "--set", assignment, code=2).stderr


def test_the_options_for_onnx_runtime_are_ones_that_it_can_read(trtmend):
    nodes = 'q = QuantizeLinear("x:0", s, z) y = DequantizeLinear(q, s, z)'
    with_weights(trtmend, f'g (float[N] "x:0") => (float[N] y) {{ {nodes} }}', s=np.float32(0.5), z=np.int8(0))
    report = fix(trtmend, "--sizes=N=1:8")
    assert report["next_steps"]["provider_options"] == {"trt_int8_enable": "1"}
    assert "cannot take the name 'x:0'" in report["text"]
    convnet(trtmend)
    report = fix(trtmend, "--sizes=batch=1:8", "--output=plain.onnx")
    assert report["next_steps"]["provider_options"]["trt_profile_max_shapes"] == "x:8x3x16x16"


def test_a_model_in_the_ort_format_is_named_as_such(trtmend):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(trtmend.folder / "mobile.ort")
    ort.InferenceSession(convnet(trtmend), options)
    assert "it is in the ORT format" in trtmend("check", "mobile.ort", code=2).stderr


def test_a_bug_report_holds_no_name_and_no_folder_from_these_flags(trtmend):
    trtmend.model("g (float[N,4] kestrel) => (float[N,4] y) { [falcon] a = Exp(kestrel) y = Sub(a, kestrel) }")
    library = trtmend.script("nightjar/plugin.so", "")
    refusing = trtmend.script(
        "bin/trtexec",
        '#!/bin/sh\necho "&&&& RUNNING TensorRT.trtexec [TensorRT v101500] # trtexec"\n'
        '[ "$1" = --help ] && exit\n'
        'grep -qs Exp "${1#*=}" || { echo plan > "${2#*=}"; exit; }\n'
        'echo "[E] Error Code 2: Internal Error (Assertion n failed.)"\nexit 1\n',
    )
    flags = [f"--dynamicPlugins={library}", f"--setPluginsToSerialize={library}", "--markDebug=falcon", "--refit"]
    flags += ["--layerDeviceTypes=falcon:GPU", "--decomposableAttentions=falcon"]
    flags += [flag.replace("x:", "kestrel:") for flag in PROFILES]
    trtmend("build", "model.onnx", "--trtexec", refusing, "--max-retries=1", *flags, code=1)
    report = (trtmend.folder / "model.reduced.md").read_text()
    assert [word for word in ("kestrel", "falcon", "nightjar") if word in report] == []
    assert "--refit --dynamicPlugins=plugin.so --setPluginsToSerialize=plugin.so" in report
