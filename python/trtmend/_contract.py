"""What a caller needs in order to use an engine as if it were the original model. docs/formats.md has the fields."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Dict, Sequence

from trtmend._errors import UsageError
from trtmend._options import File
from trtmend._results import Padding, Report, decode

FORMAT = 1
NAME_MARK = b"trtmend.contract="
LONGEST_NAME = 4096


@dataclass(frozen=True)
class TensorSpec:
    """An input or an output, with the attributes of ONNX Runtime's NodeArg."""

    name: str
    # "tensor(float)".
    type: str
    # For each axis a length, a name or None. It is None itself if the model declares no rank.
    shape: list[int | str | None] | None

    @property
    def element(self) -> str:
        return self.type[len("tensor(") : -1]


@dataclass(frozen=True)
class Range:
    """The shapes that one input may have, or for a shape tensor, its values."""

    min: tuple[int, ...]
    max: tuple[int, ...]
    holds_values: bool = False

    def holds(self, point: Sequence[int]) -> bool:
        return len(point) == len(self.min) and all(a <= x <= b for a, x, b in zip(self.min, point, self.max))


Profile = Dict[str, Range]


@dataclass(frozen=True)
class Cache:
    """An output of a decoder that its next step takes as an input. An encoder's has no axis of tokens."""

    input: str
    output: str
    axis: int | None


@dataclass(frozen=True)
class FixedCaches:
    """The caches have one length in all steps, and an input says how many tokens they hold."""

    most_tokens: int
    # The axis of the tokens, for each other input that has that length.
    masks: dict[str, int]


@dataclass(frozen=True)
class Contract:
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    hidden_outputs: list[str] = field(default_factory=list)
    padding: list[Padding] = field(default_factory=list)
    profiles: list[Profile] = field(default_factory=list)
    tied_axes: list[str] = field(default_factory=list)
    builder: str = ""
    gpus: str = ""
    is_stripped: bool = False
    caches: list[Cache] = field(default_factory=list)
    fixed_caches: FixedCaches | None = None
    is_replayable: bool = False


def parse_contract(fields: Any, origin: object) -> Contract:
    def specs(side: str) -> list[TensorSpec]:
        return [TensorSpec(one["name"], f"tensor({one['type']})", one["shape"]) for one in fields[side]]

    try:
        if fields["format"] != FORMAT:
            raise UsageError(f"{origin} was made by a later trtmend. Upgrade trtmend, or make it again.")
        profiles = [
            {name: Range(tuple(ends["min"]), tuple(ends["max"]), ends["values"]) for name, ends in profile.items()}
            for profile in fields["profiles"]
        ]
        padding = [decode(Padding, entry) for entry in fields["padding"]]
        others = [fields[key] for key in ("tied_axes", "builder", "gpus", "stripped")]
        others.append([Cache(one["input"], one["output"], one["axis"]) for one in fields["caches"]])
        fixed = fields["fixed_caches"]
        masks = {one["input"]: one["axis"] for one in fixed["masks"]} if fixed else {}
        others += [fixed and FixedCaches(fixed["most_tokens"], masks), fields["replayable"]]
        return Contract(specs("inputs"), specs("outputs"), fields["hidden_outputs"], padding, profiles, *others)
    except (KeyError, TypeError, AttributeError) as error:
        advice = "Give the report of a fix or a build that succeeded, or build the engine again."
        raise UsageError(f"{origin} holds no contract, or a damaged one. {advice}") from error


def read_bytes(path: File) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {os.fspath(path)}: {error.strerror}. Check the path.") from error


def first_json_in(contents: bytes) -> Any:
    try:
        return json.JSONDecoder().raw_decode(contents.decode(errors="replace").lstrip())[0]
    except ValueError:
        return None


def given_contract(source: Report | File) -> Contract:
    """From a report, from the file of a JSON report, or from a contract's own file."""
    if isinstance(source, Report):
        return parse_contract(source.json.get("contract"), "the report")
    fields = first_json_in(read_bytes(source))
    return parse_contract(fields.get("contract", fields) if isinstance(fields, dict) else None, os.fspath(source))


def contract_of_engine(plan: bytes, path: Path) -> Contract | None:
    """The plan holds it as the name of its network. An empty one there says that it lies beside the engine."""
    at = plan.find(NAME_MARK)
    own = first_json_in(plan[at + len(NAME_MARK) : at + LONGEST_NAME]) if at >= 0 else {}
    if own != {}:
        return parse_contract(own, path)
    beside = path.with_name(path.name + ".contract.json")
    if beside.exists():
        return given_contract(beside)
    if at >= 0:
        advice = "Copy it with the engine."
        raise UsageError(f"{beside} is missing, and the engine's outputs cannot be read without it. {advice}")
    return None
