"""Generating through trtmend.load on the CPU, against a plain loop on the original."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import tokenizers
import trtmend
from cases import run_model
from conftest import ROOT
from decoders import FRAMES, WIDTH, WORDS, group_query_decoder, merged_decoder, plain_decoder
from interfaces import DOUBLED, parsed

SIZES = {"batch": (1, 2), "new": (1, 1, 8), "old": (0, 4, 30)}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRTMEND_CACHE", str(tmp_path / "cache"))


def on_cpu(path, sizes, target="rtx", **options):
    return trtmend.load(path, sizes=sizes, device="cpu", target=target, verify_seconds=1, **options)


@pytest.mark.parametrize("is_fixed", [False, True])
def test_a_sequence_starts_with_empty_caches_and_feeds_them_back(tmp_path, is_fixed):
    path = group_query_decoder(tmp_path / "m.onnx")
    step = on_cpu(path, SIZES, fixed_caches=is_fixed).sequence()
    tokens, caches = np.int64([[3, 1, 4], [1, 5, 9]]), dict.fromkeys("cd", np.zeros((2, 1, 0, WIDTH)))
    for total in range(3, 20):
        feed = {"a": tokens, "b": np.ones((2, total), np.int64)}
        got, want = step(feed), run_model(path, feed | caches)
        assert list(got) == ["y"]
        np.testing.assert_allclose(got["y"], want["y"], rtol=1e-3, atol=1e-3)
        tokens, caches = want["y"][:, -1:].argmax(-1), {"c": want["p"], "d": want["r"]}


@pytest.mark.parametrize(("target", "is_fixed"), [("8.2", False), ("rtx", False), ("rtx", True), ("10.7", True)])
def test_an_encoders_cache_is_kept_from_the_first_step(tmp_path, target, is_fixed):
    path = merged_decoder(tmp_path / "m.onnx")
    sizes = {"batch": 1, "frames": (4, FRAMES), "old": (0, 4, 30)}
    step = on_cpu(path, sizes, target, fixed_caches=is_fixed).sequence()
    frames = np.random.default_rng(0).standard_normal((1, 9, WIDTH), np.float32)
    caches = {"c": np.zeros((1, 0, WIDTH)), "d": frames}
    for index in range(4):
        feed = {"a": np.int64([[index]]), "f": frames, "s": np.array([index > 0])}
        want = run_model(path, feed | caches)
        np.testing.assert_allclose(step(feed)["y"], want["y"], rtol=1e-3, atol=1e-3)
        caches = {"c": want["p"], "d": caches["d"] if index else want["r"]}


def test_a_cache_that_cannot_be_empty_must_be_given(tmp_path):
    step = on_cpu(plain_decoder(tmp_path / "m.onnx"), SIZES | {"old": (2, 30)}).sequence()
    feed = {"a": [[1]], "b": [[1, 1, 1]], "e": [[2]]}
    with pytest.raises(trtmend.UsageError, match="the cache 'c' cannot be empty"):
        step(feed)
    step(feed | dict.fromkeys("cd", np.ones((1, 2, WIDTH), np.float32)))
    assert step.caches["c"].shape == (1, 3, WIDTH)


def test_fixed_caches_can_be_given_gone_back_to_and_filled(tmp_path):
    path = plain_decoder(tmp_path / "m.onnx")
    step = on_cpu(path, SIZES | {"old": (0, 2, 4)}, fixed_caches=True).sequence()
    caches = dict(zip("cd", np.random.default_rng(0).standard_normal((2, 1, 3, WIDTH), np.float32), strict=True))

    def feed(old):
        return {"a": np.int64([[old]]), "b": np.int64([[0] + [1] * old]), "e": np.int64([[old]])}

    want = run_model(path, feed(3) | caches)
    np.testing.assert_allclose(step(feed(3) | caches)["y"], want["y"], rtol=1e-4, atol=1e-4)
    point = dict(step.caches)
    with pytest.raises(trtmend.UsageError, match="'b' covers 4 tokens, and there are 5"):
        step(feed(3))
    want = run_model(path, feed(4) | {"c": want["p"], "d": want["r"]})
    for _ in range(2):
        np.testing.assert_allclose(step(feed(4))["y"], want["y"], rtol=1e-4, atol=1e-4)
        with pytest.raises(trtmend.UsageError, match="the caches hold 5 tokens, and the model takes up to 4"):
            step(feed(5))
        step.caches = point
    step.caches = {}
    with pytest.raises(trtmend.UsageError, match="Give all caches, or none"):
        step(feed(3) | {"c": caches["c"]})


def test_a_model_without_a_cache_has_no_sequence():
    with pytest.raises(trtmend.UsageError, match="knows no cache"):
        on_cpu(parsed(DOUBLED), None).sequence()


def test_the_example_generates_the_originals_text(tmp_path):
    path = group_query_decoder(tmp_path / "m.onnx")
    model = onnx.load(path)
    names = {"a": "input_ids", "b": "attention_mask", "y": "logits"}
    axes = {"batch": "batch_size", "new": "sequence_length", "old": "past_sequence_length"}
    for value in [*model.graph.input, *model.graph.output]:
        value.name = names.get(value.name, value.name)
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in axes:
                dim.dim_param = axes[dim.dim_param]
    for node in model.graph.node:
        node.input[:], node.output[:] = ([names.get(name, name) for name in side] for side in (node.input, node.output))
    onnx.save(model, tmp_path / "model.onnx")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{i}": i for i in range(WORDS)}, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))

    command = [sys.executable, ROOT / "examples/generate.py", tmp_path, "w3 w1 w4", "cpu"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    tokens, empty = [3, 1, 4], np.zeros((1, 1, 0, WIDTH))
    for _ in range(64):
        feed = {"a": np.array([tokens]), "b": np.ones((1, len(tokens))), "c": empty, "d": empty}
        tokens.append(run_model(path, feed)["y"][0, -1].argmax())
    assert printed.split() == [f"w{token}" for token in tokens]
