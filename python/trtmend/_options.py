"""Python's keywords as the program's flags."""

from __future__ import annotations

import difflib
import operator
import os
from typing import TYPE_CHECKING, Any, Literal, Mapping, Sequence, TypedDict, Union

from trtmend._errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

File = Union[str, "os.PathLike[str]"]
Shape = Sequence[int]
# One shape; the smallest, the usual and the largest; or those under the keys min, opt and max.
Shapes = Mapping[str, Union[Shape, Sequence[Shape], Mapping[str, Shape]]]
Sample = Union[Mapping[str, "ArrayLike"], "ArrayLike", File]
Samples = Union[Sample, Sequence[Sample]]
ENDS = ("min", "opt", "max")


class CommonOptions(TypedDict, total=False):
    shapes: Shapes | None
    # By axis name: one size, or the smallest, the usual and the largest.
    sizes: Mapping[str, int | Sequence[int]]
    # By input name: a number, a bool, a list of them, or an .npy file.
    constants: Mapping[str, Any]
    fixed_caches: bool
    # Any others, as on the command line.
    flags: Sequence[str]


class PluginOptions(CommonOptions, total=False):
    plugins: Sequence[File]


class BuilderOptions(PluginOptions, total=False):
    python: File | None
    trtexec: File | None


class RepairOptions(PluginOptions, total=False):
    target: str | Sequence[str] | None
    static_shapes: bool
    bounds: Mapping[str, int]
    nms: Literal["auto", "native", "plain", "plugin"]
    select: Sequence[str]
    ignore: Sequence[str]
    assume_plugins: Sequence[str]


class CheckOptions(BuilderOptions, RepairOptions, total=False):
    html: File | None


class ComparisonOptions(PluginOptions, total=False):
    inputs: Samples | None
    max_samples: int
    resize: str
    pixel_range: Sequence[float]
    mean: Sequence[float]
    std: Sequence[float]
    bgr: bool
    preprocessor: File | None
    rtol: float
    atol: float
    verify_seconds: float
    fp16: bool
    bf16: bool
    int8: bool
    fp8: bool
    int4: bool
    # A share for every error, or one for each that is named.
    max_error: float | str | Mapping[str, float | str]


class LoweringOptions(RepairOptions, ComparisonOptions, total=False):
    calibration_inputs: Samples | None
    best: bool
    no_speedups: bool


class FixOptions(CheckOptions, LoweringOptions, total=False):
    triton: File | None
    triton_backend: Literal["auto", "tensorrt", "python", "python-cpu"]
    deepstream: File | None


class LoadOptions(LoweringOptions, total=False):
    no_tf32: bool
    timing_cache: File | None
    verbose: bool


class BuildOptions(FixOptions, LoadOptions, total=False):
    device: int
    skip_inference: bool


class VerifyOptions(BuilderOptions, ComparisonOptions, total=False):
    no_tf32: bool
    device: int
    html: File | None


class ExplainOptions(CommonOptions, total=False):
    target: str | None


class ReduceOptions(BuilderOptions, total=False):
    target: str | None
    finding: str
    test: str
    mismatch: bool
    reduce_seconds: float


# Any other keyword is its flag's name, with underscores.
FLAGS = {
    "assume_plugins": "--assume-plugin",
    "bounds": "--bound",
    "constants": "--set",
    "html": "--report",
    "no_tf32": "--noTF32",
    "skip_inference": "--skipInference",
    "timing_cache": "--timingCacheFile",
}


def require_known(options: Mapping[str, Any], kind: type, function: str) -> None:
    for name in options.keys() - kind.__annotations__.keys():
        guesses = difflib.get_close_matches(name, list(kind.__annotations__), n=1)
        hint = f" Did you mean '{guesses[0]}'?" if guesses else ""
        raise TypeError(f"{function}() has no keyword '{name}'.{hint}")


def joined(value: Any, separator: str) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, (list, tuple)):
        return separator.join(joined(one, separator) for one in value)
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def flags_of(name: str, value: Any) -> list[str]:
    flag = FLAGS.get(name, "--" + name.replace("_", "-"))
    if value is None or value is False:
        return []
    if value is True:
        return [flag]
    if name == "shapes":
        return shape_flags(value)
    if name == "pixel_range":
        value = joined(value, ":")
    if isinstance(value, Mapping):
        value = [f"{key}={joined(number, ':' if name == 'sizes' else ',')}" for key, number in value.items()]
    values = value if isinstance(value, (list, tuple, set, frozenset)) else [value]
    words = [os.fspath(one) if isinstance(one, os.PathLike) else str(one) for one in values]
    return words if name == "flags" else [f"{flag}={word}" for word in words]


def ends_of(entry: Any) -> list[list[int]]:
    if isinstance(entry, Mapping):
        ends = [entry[end] for end in ENDS]
    else:
        ends = entry if len(entry) == len(ENDS) and hasattr(entry[0], "__len__") else [entry] * len(ENDS)
    return [[operator.index(size) for size in shape] for shape in ends]


def shape_flags(shapes: Shapes) -> list[str]:
    if not isinstance(shapes, Mapping):
        raise UsageError("shapes is a dict by input name, as in {'image': (1, 3, 224, 224)}.")
    specs: list[list[str]] = [[] for _ in ENDS]
    for name, entry in shapes.items():
        try:
            ends = ends_of(entry)
        except (KeyError, TypeError) as error:
            advice = "Give integers, as in (1, 3, 224, 224), or three such shapes: the smallest, usual and largest."
            raise UsageError(f"{entry!r} is no shape for '{name}'. {advice}") from error
        quote = '"' if "'" in name else "'"
        for spec, shape in zip(specs, ends):
            spec.append(f"{quote}{name}{quote}:{'x'.join(map(str, shape)) or 'scalar'}")
    return [f"--{end}Shapes={','.join(spec)}" for end, spec in zip(ENDS, specs) if spec]
