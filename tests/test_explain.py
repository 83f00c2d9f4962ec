"""Logs in the forms in which users save them. The lines are TensorRT's; the logs around them are made up."""

import json
import shlex
import subprocess
import textwrap

import pytest

STAMP = "[01/02/2025-03:04:05]"
COMMAND = (
    "trtexec --onnx=my models/net.onnx --minShapes=x:1x4 --optShapes=x:2x4 --maxShapes=x:8x4 --fp16 --useDLACore=0"
)
ERROR = "/OneHot: an IIOneHotLayer cannot be used to compute a shape tensor"
LOG = f"""&&&& RUNNING TensorRT.trtexec [TensorRT v100700] [b23] # {COMMAND}
{STAMP} [I] Start parsing network model.
{STAMP} [W] [TRT] Skipping tactic 3 due to exception Error Code 1: Cuda Runtime (invalid argument)
{STAMP} [E] Error[4]: ITensor::getDimensions: Error Code 4: Internal Error ({ERROR})
{STAMP} [E] [TRT] ModelImporter.cpp:948: While parsing node number 4 [Tile -> "y"]:
{STAMP} [E] [TRT] ModelImporter.cpp:950: --- Begin node ---
input: "x"
name: "/Tile"
op_type: "Tile"
doc_string: "out of memory"
{STAMP} [E] [TRT] ModelImporter.cpp:951: --- End node ---
{STAMP} [E] Failed to parse onnx file
{STAMP} [E] Engine set up failed
&&&& FAILED TensorRT.trtexec [TensorRT v100700] [b23] # {COMMAND}
"""
MODEL = """g (float[N,4] x) => (float[M,4] y) <int64[1] zero = {0}, int64[1] two = {2}, int64[1] one = {1}> {
    rows = Shape <end = 1> (x)
    ends = Concat <axis = 0> (one, rows)
    ["/OneHot"] hot = OneHot(zero, two, ends)
    repeats = Reshape(hot, two)
    ["/Tile"] y = Tile(x, repeats) }"""


def wrapped(text):
    return "\r\n".join(
        part for line in text.splitlines() for part in textwrap.wrap(line, 100 if "[E]" in line else 999)
    )


FORMS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: wrapped(text).encode("utf-16"),
    "big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "colours": lambda text: "".join(f"\x1b[1;31m{line}\x1b[0m\n" for line in text.splitlines()).encode(),
    "forum": lambda text: text.replace(' "', " “").replace('"', "”").replace("---", "—").replace("--", "–").encode(),
    "quoted": lambda text: textwrap.indent(text, "> ").encode(),
    "one line": lambda text: text.replace("\n", " ").encode(),
}


def explain(trtmend, log, *arguments, **options):
    (trtmend.folder / "log").write_bytes(log if isinstance(log, bytes) else log.encode())
    return trtmend.json("explain", "log", *arguments, **options)


@pytest.mark.parametrize("form", FORMS)
def test_the_cause_the_version_and_the_flags_are_found_in_any_form(trtmend, form):
    report = explain(trtmend, FORMS[form](LOG))
    assert report["first_error"]["text"].endswith(f"({ERROR})")
    assert (report["first_error"]["cause"], report["version"]) == ("one-hot-sets-shape", "10.7.0")
    assert (report["later_errors"], report["other_flags"]) == ([], ["--useDLACore=0"])
    assert shlex.split(report["commands"][0]) == ["trtmend", "build", "my models/net.onnx", *COMMAND.split()[3:-1]]


def test_with_the_model_it_names_the_nodes_and_its_command_works(trtmend):
    report = explain(trtmend, LOG, trtmend.model(MODEL))
    assert [node["name"] for node in report["nodes"]] == ["/OneHot", "/Tile"]
    assert [(found["code"], found["cause"]["name"]) for found in report["findings"]] == [("TM201", "/OneHot")]
    assert "Repaired model" in trtmend(*shlex.split(report["commands"][1])[1:]).stdout


def test_shapes_in_the_log_that_do_not_fit_the_model_are_named(trtmend):
    log = "&&&& RUNNING TensorRT.trtexec # trtexec --onnx=m --shapes=image:1x4\n[E] Cannot find input tensor with name"
    assert "no such input" in explain(trtmend, log, trtmend.model(MODEL))["profile_problem"]


NO_KERNEL = "[E] Error Code 10: Internal Error (Could not find any implementation for node conv.)"
NO_PLUGIN = "[I] [TRT] No importer registered for op: {}. Attempting to import as plugin.\n[E] Plugin not found, are"


@pytest.mark.parametrize(
    ("log", "kind", "command"),
    [
        (NO_KERNEL, "graph", "trtmend build"),
        (
            "[W] Some tactics do not have sufficient workspace memory to run.\n" + NO_KERNEL,
            "workspace",
            "workspace:4096",
        ),
        ("[W] Skipping tactic 0 due to insufficient memory on requested size\n" + NO_KERNEL, "memory", "build"),
        ("[I] Building\nKilled", "memory", "build"),
        (NO_PLUGIN.format("MyAlign"), "plugin", "--plugins=LIBRARY"),
        (NO_PLUGIN.format("GridSample"), "graph", "build"),
        ("[E] Network has dynamic or shape inputs, but no optimization profile has been defined.", "profile", "build"),
        ("[E] Serialization assertion failed.Version tag does not match.", "engine", "build"),
        ("[E] Serialization assertion creator failed.Cannot deserialize plugin since", "plugin", "--plugins"),
        ("ERROR: CUDA initialization failure with error: 35\nSegmentation fault", "machine", "doctor"),
        ("[E] [TRT] ModelImporter.cpp:682: Failed to parse ONNX model from file: a.onnx", "file", "check"),
        ("[E] [virtualMemoryBuffer.cpp::resize::1] Error Code 2: OutOfMemory\n[E] " + ERROR, "graph", "build"),
        (
            "[W] A warning that is wrapped before\ndata-dependent\n[I] a\n[E] Version tag does not match",
            "engine",
            "build",
        ),
    ],
)
def test_a_fault_of_the_graph_is_told_from_others(trtmend, log, kind, command):
    report = explain(trtmend, log)
    assert report["first_error"]["kind"] == kind
    assert command in report["commands"][0]


def test_complaints_about_the_timing_cache_hide_no_refusal(trtmend):
    log = """[E] 1: [myelinCache.h::deserializeFromBuffer::52] Error Code 1: Myelin (Myelin error from unknown graph)
[E] 4: The timing cache will not be used!
[W] Skipping tactic 0x00 due to exception [myelinTensorSetMaskDimension] Called with too large an index (0).
[E] 1: Error Code 1: Myelin ([myelinTensorSetMaskDimension] Called with too large an index (1).)"""
    error = explain(trtmend, log)["first_error"]
    assert (error["cause"], error["line"]) == ("half-region", 4)


def test_polygraphy_and_the_provider_are_read_with_their_shapes(trtmend):
    command = "polygraphy run net.onnx --trt --fp16 --trt-opt-shapes x:[2,4] in:0:[3]"
    report = explain(trtmend, f"[I] RUNNING | Command: /bin/{command}\n[E] {ERROR}\n[!] Could not parse ONNX correctly")
    assert report["tool"] == "Polygraphy"
    assert shlex.split(report["commands"][0])[2:] == ["net.onnx", "--optShapes=x:2x4,'in:0':3", "--fp16"]
    prefix = "2025-01-02 03:04:05.6 [W:onnxruntime:Default, tensorrt_execution_provider.h:63 log]"
    report = explain(trtmend, f"{{'trt_profile_opt_shapes': 'x:2x4'}}\n{prefix} [2025-01-02 03:04:05   ERROR] {ERROR}")
    assert (report["tool"], report["flags"]) == ("ONNX Runtime", ["--optShapes=x:2x4"])
    assert report["first_error"]["text"] == ERROR


@pytest.mark.parametrize("log", ["[E] [a.cpp::b::1] Error Code 2: Internal Error (Assertion x failed.)", "it broke"])
def test_an_unknown_error_is_called_unknown(trtmend, log):
    report = explain(trtmend, log, code=1)
    assert (report["first_error"]["cause"], report["commands"][0]) == ("unknown", "trtmend reduce MODEL.onnx")


def test_the_log_of_the_real_builder_is_explained(trtmend):
    model = trtmend.model("g (float[9,9] x) => (float y) { [size] y = Det(x) }")
    report = trtmend.json("explain", trtmend.build(model, code=1)["engine"]["log"], model)
    assert (report["release"], report["first_error"]["cause"]) == ("rtx", "unsupported-operator")
    assert (report["nodes"][0]["name"], report["findings"][0]["code"]) == ("size", "TM101")
    log = trtmend.build(trtmend.example)["engine"]["log"]
    assert trtmend.json("explain", log)["first_error"] is None


def test_the_advice_names_none_of_the_scratch_folders_of_a_build(trtmend):
    model = trtmend.model("g (float[4] x) => (int64[1,?] y) { y = NonZero(x) }")
    trtmend("build", model, "--saveEngine=own.engine", "--ignore=TM101,TM203", "--max-retries=0", code=1)
    advice = trtmend("explain", "own.engine.log", model).stdout
    assert f"--saveEngine={trtmend.folder / 'own.engine'}" in advice
    assert ".trtmend-" not in advice


def test_a_code_gives_its_page_and_bad_input_a_message(trtmend):
    assert trtmend("explain", "tm201").stdout.startswith("## TM201 shape-tensor-layer")
    assert "is no rule" in trtmend("explain", "TM999", code=2).stderr
    assert "cannot read" in trtmend("explain", "absent.log", code=2).stderr
    assert "cannot read" in trtmend("explain", ".", code=2).stderr
    assert "Give the log first" in trtmend("explain", trtmend.model(MODEL), code=2).stderr
    assert "is empty" in explain(trtmend, " \n", code=2)["error"]


@pytest.mark.parametrize("filler", [f"{STAMP} [V] [TRT] Tactic: 0x1 Time: 0.1\n", f"{STAMP} [E] Engine set up failed "])
def test_a_log_of_100_mb_is_streamed_in_constant_memory(trtmend, filler):
    def peak_kib(megabytes):
        with subprocess.Popen([trtmend.binary, "explain", "--format=json"], stdin=-1, stdout=-1) as process:
            for _ in range(megabytes):
                process.stdin.write(filler.encode() * (1_000_000 // len(filler) + 1))
            process.stdin.write(LOG.encode())
            process.stdin.flush()
            with open(f"/proc/{process.pid}/status") as status:
                peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
            assert json.loads(process.communicate()[0])["first_error"]["cause"] == "one-hot-sets-shape"
        return peak

    assert peak_kib(100) < peak_kib(1) + 4096
