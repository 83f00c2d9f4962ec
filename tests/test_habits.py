"""What users expect of any command-line tool."""

import contextlib
import json
import os
import pty
import re
import shlex
import shutil
import subprocess

import jsonschema
import numpy as np
import pytest
from conftest import ROOT
from report_schema import PUBLISHED, assert_valid_report

COMMANDS = "build check fix verify run profile explain reduce rules operators flags schema doctor completion".split()  # noqa: SIM905
SOUND = "g (float[2] x) => (float[2] y) { y = Relu(x) }"


def on_a_terminal(trtmend, *arguments, **variables):
    ours, theirs = pty.openpty()
    environment = {"PATH": "", "TERM": "xterm", **variables}
    with subprocess.Popen([trtmend.binary, *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    return shown.decode()


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_is_listed_and_has_examples_whose_flags_exist(trtmend, command):
    assert re.findall(r"^  (\w+)   ", trtmend("--help").stdout, re.MULTILINE) == COMMANDS
    flags, examples = trtmend(command, "--help").stdout.split("Examples:\n")
    assert all(f"trtmend {command}" in line for line in examples.strip().splitlines())
    assert set(re.findall(r" (--?\w[\w-]*)", examples)) <= set(re.findall(r"--?\w[\w-]*", flags))


@pytest.mark.parametrize(
    ("arguments", "suggestion"),
    [
        ("chekc m.onnx", "check"),
        ("check m.onnx --traget 8.5", "--target"),
        ("check m.onnx --min-shapes=image:1", "--minShapes"),
        ("check m.onnx --static", "--static-shapes"),
        ("--onnx=m.onnx --saveengine=m.plan", "--saveEngine"),
        ("doctor --pyhton x", "--python"),
        ("check m.onnx --shapes=imgae:1x32x32x3", "image"),
        ("check m.onnx --shapes=images:1x32x32x3", "image"),
        ("check m.onnx --select if-shape-mismach", "if-shape-mismatch"),
        ("check m.onnx --frobnicate", None),
        ("check m.onnx --shapes=tokens:1", None),
    ],
)
def test_a_slip_gets_a_suggestion(trtmend, arguments, suggestion):
    trtmend.model(trtmend.example.read_text(), "m.onnx")
    suggested = re.findall(r"Did you mean '(.*)'\?", trtmend(*arguments.split(), code=2).stderr)
    assert suggested == ([suggestion] if suggestion else [])


def test_only_a_terminal_gets_colours_and_progress(trtmend):
    arguments = ["check", trtmend.example, "--target=rtx"]
    piped = trtmend(*arguments, code=1)
    assert "\x1b" not in piped.stdout
    assert piped.stderr == ""
    shown = on_a_terminal(trtmend, *arguments)
    assert "\x1b[1;31merror TM301\x1b[0m: " in shown
    assert "s] looking for faults" in shown
    assert "\x1b[1;" not in on_a_terminal(trtmend, *arguments, NO_COLOR="1")
    assert "\x1b[1;" in on_a_terminal(trtmend, *arguments, NO_COLOR="")
    assert on_a_terminal(trtmend, *arguments, TERM="dumb").replace("\r", "") == piped.stdout


@pytest.mark.parametrize(
    ("flags", "codes"),
    [
        ("--select=TM301", ["TM301"]),
        ("--select=tm4", ["TM401"]),
        ("--select=TM3,integer-type --ignore=TM30", ["TM401"]),
        ("--select=TM1 --select=TM2", []),
    ],
)
def test_rules_are_chosen_by_code_name_or_family(trtmend, flags, codes):
    report = trtmend.json("check", trtmend.example, "--target=rtx", *flags.split(), code=len(codes))
    assert [found["code"] for found in report["findings"]] == codes
    assert "NOT LOOKED FOR, by --select: all but " + ", ".join(report["selected"]) in report["text"]


def test_the_code_of_a_split_rule_stands_for_its_parts(trtmend):
    model = trtmend.model(
        "g (float[3] x) => (float[3] y) <float low = {2}, float high = {1}> { y = Clip(x, low, high) }"
    )
    selected = trtmend.json("check", model, "--target=rtx", "--select=TM102", code=1)
    assert [found["code"] for found in selected["findings"]] == ["TM126"]
    assert trtmend.json("check", model, "--target=rtx", "--ignore=TM102")["findings"] == []
    trtmend("check", model, "--target=rtx", "--ignore=TM125", code=1)


def test_a_selection_of_nothing_is_refused(trtmend):
    for selection in ("TM9", "T", " "):
        assert "is no rule" in trtmend("check", trtmend.example, "--select", selection, code=2).stderr


def test_check_takes_several_models_and_goes_on_after_one_that_it_cannot_read(trtmend):
    sound = trtmend.model(SOUND).name
    assert trtmend("check", sound, sound).stdout.endswith("2 models: 0 with errors, 2 without.\n")
    assert "TM301" in trtmend("check", sound, "--target=rtx", trtmend.example, code=1).stdout
    arguments = ["check", "absent.onnx", trtmend.example, sound, "--target=rtx"]
    assert trtmend(*arguments, code=2).stdout.endswith("3 models: 1 with errors, 1 without, 1 not checked.\n")
    absent, faulty, last = trtmend.json(*arguments, code=2)["reports"]
    assert (absent["model"], faulty["exit_code"]) == ("absent.onnx", 1)
    assert last == trtmend.json("check", sound, "--target=rtx")
    (run,) = json.loads(trtmend(*arguments, "--format=sarif", code=2).stdout)["runs"]
    assert [result["ruleId"] for result in run["results"]] == [found["code"] for found in faulty["findings"]]
    assert "absent.onnx" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]
    assert "one model" in trtmend("check", sound, sound, "--report=page.html", code=2).stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ch", "check"),
        ("check m.onnx --st", "--static-shapes --staticPlugins"),
        ("check --saveE", ""),
        ("--onnx = m.onnx --saveE", "--saveEngine"),
        ("fix --nms p", "plain plugin"),
        ("fix --format = j", "json"),
        ("fix --target jetpack-5", "jetpack-5.1"),
        ("check --select TM50", "TM501 TM502"),
        ("check mod", ""),
    ],
)
def test_bash_completes(trtmend, typed, offered):
    words = f"COMP_WORDS=(trtmend {typed}); COMP_CWORD={len(typed.split())}"
    script = f'{trtmend("completion", "bash").stdout}\n{words}; _trtmend; echo "${{COMPREPLY[*]}}"'
    assert subprocess.check_output(["bash", "-c", script], text=True).strip() == offered


def test_every_target_that_is_offered_exists(trtmend):
    (targets,) = re.findall(r"--target\) offers='(.*)'", trtmend("completion", "bash").stdout)
    model = trtmend.model(SOUND)
    assert all(trtmend.json("check", model, "--target", target)["target"] for target in targets.split())


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
def test_fish_completes(trtmend):
    script = f"{shlex.quote(str(trtmend.binary))} completion fish | source; complete -C 'trtmend fix --nms pl'"
    assert re.findall(r"^\w+", subprocess.check_output(["fish", "-c", script], text=True), re.M) == ["plain", "plugin"]


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
def test_zsh_completes(trtmend):
    (trtmend.folder / ".zshrc").write_text(f"autoload compinit; compinit -u\n{trtmend('completion', 'zsh').stdout}")
    script = """zmodload zsh/zpty; zpty shell zsh -i
        zpty -w shell $'trtmend(){echo "got $*"}\\ntrtmend ch\\t--stati\\t-\\t--nms=plu\\t\\nexit'; zpty -r shell"""
    environment = {**os.environ, "ZDOTDIR": str(trtmend.folder), "TERM": "xterm"}
    shown = subprocess.check_output(["zsh", "-fc", script], env=environment, text=True, timeout=60)
    assert "got check --static-shapes --nms=plugin" in shown


def test_doctor_says_what_is_there_and_what_is_missing(trtmend):
    report = trtmend.json("doctor", "--python", trtmend.rtx, path="")
    assert [(found["name"][:12], found["runs_engines"]) for found in report["tensorrt"]] == [("TensorRT-RTX", True)]
    assert [lack["what"] for lack in report["missing"]] == ["gpu", "graphviz"][bool(report["gpus"]) :]
    assert report["text"] == trtmend("doctor", "--python", trtmend.rtx, path="").stdout


@pytest.mark.parametrize(
    ("status", "line"),
    [
        ("0", "GPU 1: Second, compute capability 8.6, 24576 MiB"),
        ("100", "No GPU found: the driver sees none."),
        ("803", "No GPU found: the driver fails with CUDA error 803."),
        ("(__builtin_abort(),0)", "No GPU found: the driver crashed (Aborted)."),
    ],
)
def test_doctor_reads_a_stand_in_of_the_driver(trtmend, monkeypatch, status, line):
    trtmend.list_gpus(monkeypatch, status)
    assert line in trtmend.json("doctor", "--python", trtmend.stand_in())["text"].splitlines()


def test_the_schema_is_printed_and_takes_a_stored_report_but_no_wrong_one(trtmend):
    assert json.loads(trtmend("schema").stdout) == PUBLISHED
    jsonschema.Draft202012Validator.check_schema(PUBLISHED)
    stored = json.loads((ROOT / "tests/formats/report_1.json").read_text())
    assert_valid_report(stored | {"a later field": 1})
    for wrong in ({"format": 2}, {"findings": [{"code": "TM101"}]}, {"verification": {"verdict": "fine"}}):
        with pytest.raises(jsonschema.ValidationError):
            assert_valid_report(stored | wrong)


def test_a_wrongly_named_array_is_told_apart_from_a_missing_one(trtmend):
    model = trtmend.model("g (float[1] mask, float[1] image) => (float[1] y) { y = Add(mask, image) }")
    np.savez(trtmend.folder / "in.npz", mask=[1.0], imgae=[1.0])
    assert (
        "It holds 'imgae', 'mask'; the model needs 'mask', 'image'"
        in trtmend("fix", model, "--inputs=in.npz", code=2).stderr
    )
