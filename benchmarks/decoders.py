"""Generates 64 greedy tokens for each of 10 prompts through trtmend.load, and compares them with ONNX Runtime's.

A folder is one that `python tools/export decoders` writes. Where the tokens part, the original computes that step once
more from the whole text, which is the same but for rounding. It is a tie if the two candidates lie closer together than
twice what that changes. With --torch it times the engine beside eager PyTorch in FP16 instead, on an idle GPU.
"""

import argparse
import functools
import itertools
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import trtmend
from tokenizers import Tokenizer

TOKENS = 64
# That of all the exported models. The model builder does not declare it.
HEAD_WIDTH = 64
PROMPTS = [
    "The lighthouse keeper opened the door and",
    "translate English to German: The house is wonderful.",
    "def fibonacci(n):",
    "Three things that every traveller should know are",
    "summarize: Bees carry pollen from flower to flower, and many crops depend on them.",
    "In 1969,",
    "Dear customer, we are sorry to",
    "The difference between a planet and a star is",
    "Q: How do I boil an egg? A:",
    "Once upon a time",
]
CAUSAL = {"batch_size": 1, "sequence_length": (1, 1, 128), "past_sequence_length": (0, 64, 256)}
WITH_ENCODER = {"batch_size": 1, "decoder_sequence_length": (1, 1, 8), "past_decoder_sequence_length": (0, 32, 128)}
LATER = "decoder_with_past_model.onnx"
Feed = dict[str, Any]
Step = Callable[[Feed], Feed]


def taken_by(model: Any, feed: Feed) -> Feed:
    return {one.name: feed[one.name] for one in model.get_inputs() if one.name in feed}


class Export:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.path, self.encoder = folder / "model.onnx", None
        self.folder = folder
        self.sizes: dict[str, Any] = CAUSAL
        if not self.path.exists():
            self.path = folder / "decoder_model_merged.onnx"
            self.encoder = ort.InferenceSession(folder / "encoder_model.onnx")
            self.start = json.loads((folder / "config.json").read_text())["decoder_start_token_id"]
            self.hears = self.encoder.get_inputs()[0].name == "input_features"
            self.sizes = WITH_ENCODER | {"encoder_sequence_length": 1500 if self.hears else (1, 16, 128)}
        self.start_of = functools.cache(self._start_of)

    @functools.cached_property
    def session(self) -> Any:
        model = onnx.load(self.path)
        for node in model.graph.node:
            for attribute in node.attribute:
                # At a higher level ONNX Runtime rounds the activations of a four-bit product.
                if attribute.name == "accuracy_level":
                    attribute.i = 0
        options = ort.SessionOptions()
        # Spinning threads would take the cores from the engine's side.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return ort.InferenceSession(model.SerializeToString(), options)

    def _start_of(self, prompt: str) -> tuple[list[int], Feed]:
        """The first tokens, and the inputs that stay. A model that hears gets noise in place of speech."""
        ids = self.tokenizer.encode(prompt).ids
        if self.encoder is None:
            return ids, {}
        mask = np.ones((1, len(ids)), np.int64)
        noise = np.random.default_rng(ids).normal(0, 0.3, (1, 80, 3000)).astype(np.float32)
        feed = {"input_features": noise} if self.hears else {"input_ids": np.array([ids]), "attention_mask": mask}
        return [self.start], {"encoder_hidden_states": self.encoder.run(None, feed)[0], "encoder_attention_mask": mask}

    def logits(self, step: Step, tokens: list[int], seen: int, fixed: Feed) -> Any:
        feed = fixed | {
            "input_ids": np.array([tokens[seen:]]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(seen, len(tokens))[None],
            "use_cache_branch": np.array([seen > 0]),
        }
        return step(feed)["logits"][0, -1].astype(np.float32)

    def generate(self, step: Step, prompt: str) -> Iterator[Any]:
        tokens, fixed = self.start_of(prompt)
        seen = 0
        for _ in range(TOKENS):
            logits = self.logits(step, tokens, seen, fixed)
            tokens, seen = [*tokens, int(logits.argmax())], len(tokens)
            yield logits

    def original(self) -> Step:
        """It pairs the caches by their names, so that it shares nothing with trtmend."""
        caches: Feed = {}

        def step(feed: Feed) -> Feed:
            for one in self.session.get_inputs():
                if one.name.startswith("past_key_values") and one.name not in caches:
                    kind = np.float16 if "16" in one.type else np.float32
                    caches[one.name] = np.zeros((1, one.shape[1], 0, HEAD_WIDTH), kind)
            names = [one.name for one in self.session.get_outputs()]
            outputs = dict(zip(names, self.session.run(None, taken_by(self.session, feed) | caches), strict=True))
            caches.update(
                {name.replace("present", "past_key_values"): outputs[name] for name in names[1:] if outputs[name].size}
            )
            return outputs

        return step


def whole_steps(export: Export, options: Feed) -> Callable[[], Step]:
    model = trtmend.load(export.path, sizes=export.sizes, **options)

    def start() -> Step:
        sequence = model.sequence()
        return lambda feed: sequence(taken_by(model, feed))

    return start


def split_steps(export: Export, options: Feed) -> Callable[[], Step]:
    """From Optimum's two plain decoders: one for the first step, and one with a past for the others."""
    sizes = {name: size for name, size in export.sizes.items() if not name.startswith("past")}
    first = trtmend.load(export.folder / "decoder_model.onnx", sizes=sizes, **options | {"fixed_caches": False})
    later = trtmend.load(export.folder / LATER, sizes=export.sizes | {"decoder_sequence_length": 1}, **options)
    presents = [one.name for one in first.get_outputs()][1:]

    def start() -> Step:
        sequence = later.sequence()
        held: dict[str, Any] = {}

        def step(feed: Feed) -> Feed:
            if not held:
                logits, *kept = first.run(None, taken_by(first, feed), keep=presents)
                held.update(
                    {name.replace("present", "past_key_values"): one for name, one in zip(presents, kept, strict=True)}
                )
                return {"logits": logits}
            outputs = sequence(taken_by(later, feed) | held)
            for name in [name for name in held if ".decoder." in name]:
                del held[name]
            return outputs

        return step

    return start


def greedy_texts(export: Export) -> dict[str, list[int]]:
    """The original's tokens. They take minutes, so they are kept beside the model."""
    file = export.folder / "greedy.json"
    if not file.exists():
        texts = {one: [int(row.argmax()) for row in export.generate(export.original(), one)] for one in PROMPTS}
        file.write_text(json.dumps(texts))
    return dict(json.loads(file.read_text()))


def verdict(export: Export, step: Step, prompt: str, expected: list[int]) -> str:
    for index, got in enumerate(export.generate(step, prompt)):
        if got.argmax() != expected[index]:
            want = next(itertools.islice(export.generate(export.original(), prompt), index, None))
            tokens, fixed = export.start_of(prompt)
            gap = want[expected[index]] - want[got.argmax()]
            rounding = np.abs(export.logits(export.original(), tokens + expected[:index], 0, fixed) - want).max()
            kind = "tie" if gap <= 2 * rounding else "DIFFERS"
            return f"{kind} at token {index}: a gap of {gap:.3g}, and rounding of {rounding:.3g}"
    return "equal"


def tokens_per_second(generate: Callable[[str], object]) -> float:
    """The first round warms up, since TensorRT-RTX and torch.compile make their kernels as shapes appear."""
    for _ in range(2):
        start = time.perf_counter()
        for prompt in PROMPTS:
            generate(prompt)
    return TOKENS * len(PROMPTS) / (time.perf_counter() - start)


def torch_speed(export: Export, config_folder: str, **more: str) -> float:
    """The weights are random, which does not change the time. As for the engine, the encoder is not timed."""
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(config_folder)
    kind = "CausalLM" if export.encoder is None else "SpeechSeq2Seq" if export.hears else "Seq2SeqLM"
    model = getattr(transformers, f"AutoModelFor{kind}").from_config(config, dtype=torch.float16).cuda().eval()
    options = {"do_sample": False, "min_new_tokens": TOKENS, "max_new_tokens": TOKENS, **more}

    def generate(prompt: str) -> object:
        tokens, fixed = export.start_of(prompt)
        feed: Feed = {"decoder_input_ids" if fixed else "input_ids": torch.tensor([tokens]).cuda()}
        if fixed:
            hidden = torch.from_numpy(fixed["encoder_hidden_states"]).cuda().half()
            feed["encoder_outputs"] = transformers.modeling_outputs.BaseModelOutput(hidden)
        # Whisper's own generate adds the detection of the language and of timestamps.
        return transformers.GenerationMixin.generate(model, **feed, **options).cpu()

    return tokens_per_second(generate)


def main(parser: argparse.ArgumentParser) -> int:
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cuda", help="as load takes it")
    parser.add_argument("--torch", metavar="FOLDER", help="only times, beside PyTorch on the config.json in FOLDER")
    parser.add_argument("--compile", action="store_true", help="also beside torch.compile with a static cache")
    parser.add_argument("--fixed-caches", action="store_true")
    parser.add_argument("--split", action="store_true", help="Optimum's two plain decoders in place of the merged one")
    parser.add_argument("--flag", action="append", default=[], help="for trtmend, as in --flag=--fp16")
    given = parser.parse_args()
    export = Export(given.folder)
    options = {"device": given.device, "flags": given.flag, "fixed_caches": given.fixed_caches}
    start = (split_steps if given.split else whole_steps)(export, options)
    title = f"{given.folder.name} on {given.device}"
    if given.torch:
        own = tokens_per_second(lambda prompt: list(export.generate(start(), prompt)))
        eager = torch_speed(export, given.torch)
        print(f"{title}: {own:.0f} tokens a second, {own / eager:.1f} times the {eager:.0f} of eager PyTorch")
        if given.compile:
            print(f"  torch.compile gives {torch_speed(export, given.torch, cache_implementation='static'):.0f}")
        return 0
    verdicts = [verdict(export, start(), *text) for text in greedy_texts(export).items()]
    print(f"{title}: {verdicts.count('equal')} of {len(PROMPTS)} are equal")
    for line in verdicts:
        print(end="" if line == "equal" else f"  {line}\n")
    return any(line.startswith("DIFFERS") for line in verdicts)
