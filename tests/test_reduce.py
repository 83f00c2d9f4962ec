"""Reduction and retries, judged by the real TensorRT-RTX unless a test says otherwise."""

import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from cases import Case, assert_same, run_model, trimmed

REFUSED = [Case.load(file) for file in sorted(Path(__file__).parent.glob("rules/builder-refusal/*.onnxtxt"))]
CRASH = next(case for case in REFUSED if "crash" in case.name)
SHAPES = [f"--{end}Shapes=secret_in:{batch}x6x12x12" for end, batch in [("min", 1), ("opt", 2), ("max", 5)]]


def confidential_model(trtmend):
    """Every name says "secret". The dilated pool is at fault, and the Convs around it are not."""
    model = onnx.load(
        trtmend.model(
            """<ir_version: 10, opset_import: ["" : 17], producer_name: "secret", doc_string: "secret",
                metadata_props: ["secret": "secret"]>
            secret_net (float[secret_batch,6,12,12] secret_in, bool secret_switch)
                => (float[secret_batch,6,?,?] secret_out)
                <float secret_gain = {0.7315}> {
                [secret_first] secret_a = Conv(secret_in, secret_w1)
                secret_b = LeakyRelu <alpha = 0.1234> (secret_a)
                secret_c = If (secret_switch) <
                    then_branch = secret_then () => (float[secret_n,6,?,?] secret_p) {
                        secret_q = Mul(secret_b, secret_gain)
                        [secret_pool] secret_p = MaxPool <kernel_shape = [2, 2], dilations = [2, 2]> (secret_q) },
                    else_branch = secret_else () => (float[secret_n,6,?,?] secret_r) {
                        secret_r = Conv(secret_b, secret_w2) }>
                secret_out = Conv(secret_c, secret_w2) }"""
        )
    )
    random = np.random.default_rng(5)
    weights = [random.normal(size=(6, 6, 3, 3)).astype(np.float32) for _ in range(2)]
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(one, f"secret_w{i + 1}") for i, one in enumerate(weights)
    )
    for node in model.graph.node:
        node.doc_string = "/home/secret/train.py(12): forward"
        node.metadata_props.add(key="secret", value="secret")
    model.graph.doc_string = model.graph.input[0].doc_string = model.graph.input[0].type.denotation = "secret"
    onnx.save(model, trtmend.folder / "secret.onnx")
    return trtmend.folder / "secret.onnx", np.concatenate([*map(np.ravel, weights), np.float32([0.7315, 0.1234])])


def assert_tells_nothing(trtmend, name, numbers):
    model, report = ((trtmend.folder / name).with_suffix(ending).read_bytes() for ending in (".onnx", ".md"))
    assert b"secret" not in model + report
    assert str(trtmend.folder).encode() not in report
    assert not [number for number in numbers if number.tobytes() in model]


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def having(trtmend, condition):
    """A command that fails with one message while the condition holds of the model's `text`."""
    source = f"import sys\ntext = open(sys.argv[1], 'rb').read()\nif {condition}: sys.exit('it broke')"
    return f"--test={sys.executable} -S {trtmend.script('secret/judge.py', source)} {{}}"


def test_no_name_and_no_weight_survives_and_the_report_reproduces_the_error(trtmend):
    model, numbers = confidential_model(trtmend)
    before = model.read_bytes()
    result = trtmend.json("reduce", model, *SHAPES, "--python", trtmend.rtx)
    assert model.read_bytes() == before
    assert_tells_nothing(trtmend, result["output"], numbers)
    assert operators(trtmend.folder / result["output"]) == ["MaxPool"]
    assert (result["confirmed"], result["finished"], result["kept_constants"]) == (True, True, [])
    assert [(ends["min"][0], ends["max"][0]) for ends in result["profile"].values()] == [(1, 5)]

    command, _, text = re.findall("```text\n(.*?)```", (trtmend.folder / result["bug_report"]).read_text(), re.S)
    trtmend.model(text)
    engine = trtmend.build(*command.split()[1:], "--ignore=TM102", code=1)["engine"]
    assert engine["error"]["text"] == result["message"]


def test_weights_that_must_stay_are_forged_and_shrunk(trtmend):
    model, numbers = confidential_model(trtmend)
    result = trtmend.json("reduce", model, *SHAPES, having(trtmend, "b'Conv' in text and b'LeakyRelu' in text"))
    assert_tells_nothing(trtmend, result["output"], numbers)
    assert sorted(operators(trtmend.folder / result["output"])) == ["Conv", "LeakyRelu"]
    assert result["after"]["bytes"] < 500


def test_a_constant_or_a_name_that_the_error_needs_is_kept_and_listed(trtmend):
    model, _ = confidential_model(trtmend)
    result = trtmend.json("reduce", model, *SHAPES, having(trtmend, f"{np.float32(0.7315).tobytes()} in text"))
    assert [constant["value"] for constant in result["kept_constants"]] == ["float[] = 0.7315"]
    assert "ORIGINAL NAMES ARE KEPT" in trtmend("reduce", model, having(trtmend, "b'secret_pool' in text")).stdout


def test_a_custom_operator_loses_its_name_and_its_attributes(trtmend):
    model = trtmend.model(
        """<ir_version: 8, opset_import: ["" : 17, "secret.ops" : 1]> g (float[2] x) => (float[2] y) {
            a = Sin(x)  y = secret.ops.secretOp <secret_key = "secret", secret_size = 7> (a) }"""
    )
    result = trtmend.json("reduce", model, "--python", trtmend.rtx)
    assert_tells_nothing(trtmend, result["output"], [])
    assert operators(trtmend.folder / result["output"]) == ["Custom0"]


def test_a_crash_inside_a_branch_is_kept(trtmend):
    result = trtmend.json("reduce", CRASH.path, *CRASH.flags(), "--python", trtmend.rtx)
    assert (result["message"], result["confirmed"]) == ("the builder crashed (Segmentation fault)", True)
    assert operators(trtmend.folder / result["output"]) == ["If"]
    assert result["after"]["nodes"] <= 4


def test_an_edit_that_crashes_onnx_itself_is_passed_over(trtmend):
    model = trtmend.model(
        """g (float[6] x) => (float[2] y) <int64 two = {2}, int64 at = {1}> {
            s = SplitToSequence(x, two)  y = SequenceAt(s, at) }"""
    )
    assert trtmend.json("reduce", model, "--python", trtmend.rtx)["confirmed"]


def test_a_finding_is_kept_without_any_tensorrt(trtmend):
    result = trtmend.json("reduce", trtmend.example, "--finding=TM301", "--target=8.5", path="")
    assert result["after"]["nodes"] < result["before"]["nodes"]
    findings = trtmend.json("check", result["output"], "--target=8.5", code=1)["findings"]
    assert [found["code"] for found in findings] == ["TM301"]


def test_a_mismatch_of_the_stand_in_is_kept_with_its_input(trtmend):
    model = trtmend.model("g (float[4] x) => (float[4] y) { a = Sin(x)  b = Cos(a)  c = Sub(b, a)  y = Tanh(c) }")
    result = trtmend.json("reduce", model, "--mismatch", "--python", trtmend.stand_in("always"))
    assert operators(trtmend.folder / result["output"]) == ["Sub"]
    assert len(np.load(trtmend.folder / result["saved_input"]).files) == 2


def test_an_interrupted_reduction_leaves_a_model_that_tells_no_weight(trtmend):
    model, numbers = confidential_model(trtmend)
    test = having(trtmend, "b'Conv' in text and not __import__('time').sleep(0.3)")
    with subprocess.Popen([trtmend.binary, "reduce", model, *SHAPES, test], cwd=trtmend.folder) as process:
        while not (trtmend.folder / "secret.reduced.onnx").exists() and process.poll() is None:
            time.sleep(0.02)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert_tells_nothing(trtmend, "secret.reduced.onnx", numbers[:-2])
    assert "0.7315" in (trtmend.folder / "secret.reduced.md").read_text()


def test_nothing_is_written_where_the_model_is_not_the_cause(trtmend):
    model = trtmend.model("g (float[4] x) => (float[4] y) { y = Sin(x) }")
    for flags, words in [
        (["--python", trtmend.rtx], "builds it"),
        ([having(trtmend, "True")], "your model is not the cause"),
        (["--test=absent {}"], "is no program"),
        (["--test=true 'a"], "Close its quotes"),
        (["--finding=TM101"], "has no TM101"),
        (["--test=true", "-o", model], "never changes its inputs"),
    ]:
        assert words in trtmend("reduce", model, *flags, code=2).stderr
    assert not list(trtmend.folder.glob("*.reduced.*"))


@pytest.mark.parametrize("case", [case for case in REFUSED if "ignore" in case.header], ids=lambda case: case.name)
def test_with_its_rule_off_a_model_converts_through_the_retry(trtmend, case):
    flags = ["--ignore", *case.header["ignore"], *case.flags()]
    assert trtmend.json("check", case.path, "--target=rtx", *flags)["findings"] == []
    report = trtmend.build(case.path, *flags, "--max-retries=6")
    attempts = report["retry"]["attempts"]
    assert attempts[-1]["remedy"] in case.header["remedy"]
    assert (attempts[-1]["result"], report["verification"]["verdict"]) == ("built", "equal")
    assert "TM501" in [found["code"] for found in report["findings"]]
    assert (trtmend.folder / report["engine"]["path"]).stat().st_size > 0
    fixed = trtmend.folder / report["output"]
    for sample in case.samples():
        assert_same(trimmed(run_model(fixed, sample), fixed), run_model(case.path, sample))
    if "pools" in case.name:
        assert len(attempts) == 2


def test_where_no_retry_helps_a_reduced_model_is_left(trtmend):
    model = trtmend.model("g (float[N] x) => (int64 y) { a = Sin(x)  b = Add(a, x)  y = ArgMax <keepdims = 0> (b) }")
    report = trtmend.build(model, "--ignore=TM106", "--max-retries=3", code=1)
    assert (report["output"], report["findings"], report["engine"]["path"]) == (None, [], None)
    assert report["engine"]["error"]["cause"] == "rank-one-operand"
    assert operators(trtmend.folder / report["retry"]["reduction"]["output"]) == ["ArgMax"]
    assert not list(trtmend.folder.glob("*.fixed.onnx"))


def test_the_budget_ends_the_retries(trtmend):
    case = next(case for case in REFUSED if "pools" in case.name)
    retry = trtmend.build(case.path, "--ignore=TM102", "--max-retries=1", *case.flags(), code=1)["retry"]
    assert (len(retry["attempts"]), retry["ran_out_of_budget"]) == (1, True)


def test_a_fusion_that_the_stand_in_refuses_is_cut_and_a_lack_of_memory_is_not_retried(trtmend):
    model = trtmend.model("g (float[4] x) => (float[4] y) { a = Sin(x)  [wave] b = Cos(a)  [gap] y = Sub(b, a) }")
    report = trtmend.json("build", model, "--python", trtmend.stand_in("refuses"))
    assert (report["added_outputs"], report["run"]["verification"]["verdict"]) == (["b"], "equal")
    report = trtmend.json("build", model, "--python", trtmend.stand_in("memory"), code=1)
    assert (report["engine"]["error"]["kind"], report["retry"]) == ("memory", None)


def test_an_error_that_moves_on_in_other_words_is_repaired_at_all_nodes_of_its_kind(trtmend):
    elus = "  ".join(f"[elu_{'i' * (n + 1)}] v{n + 1} = Elu(v{n})" for n in range(8))
    model = trtmend.model(f"g (float[4] x) => (float[4] y) {{ [by_stander] v0 = Sin(x)  {elus}  y = Neg(v8) }}")
    attempts = trtmend.json("build", model, "--python", trtmend.stand_in("no-elu"))["retry"]["attempts"]
    assert [(one["remedy"], one["result"], len(one["nodes"])) for one in attempts] == [
        ("decompose", "other_error", 1),
        ("decompose", "built", 8),
    ]


def test_a_retry_whose_engine_differs_does_not_count_as_built(trtmend):
    model = trtmend.model("g (float[4] x) => (float[4] y) { a = Sin(x)  [wave] b = Cos(a)  [gap] y = Sub(b, a) }")
    python = trtmend.stand_in("refuses-then-differs")
    report = trtmend.json("build", model, "--python", python, "--max-rebuilds=0", code=1)
    assert (report["retry"]["attempts"][-1]["result"], report["engine"]["path"]) == ("differs", None)


def test_padding_is_no_mismatch(trtmend):
    model = trtmend.model("g (float[6] x) => (int64[1,K] y) { a = Relu(x)  y = NonZero(a) }")
    assert trtmend.json("fix", model, "-o", "padded.onnx", "--target=7.1")["padding"]
    done = trtmend("reduce", "padded.onnx", "--mismatch", "--python", trtmend.stand_in(), code=2)
    assert "nothing to reduce" in done.stderr
