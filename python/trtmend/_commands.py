from __future__ import annotations

import os
import tempfile
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Iterator, Mapping, TypeVar

from trtmend._errors import Error, FailedError, UsageError
from trtmend._options import (
    BuildOptions,
    CheckOptions,
    ExplainOptions,
    File,
    FixOptions,
    ReduceOptions,
    VerifyOptions,
    flags_of,
    require_known,
)
from trtmend._program import run_program
from trtmend._results import Explanation, Reduction, Report, decode
from trtmend._scratch import Scratch, is_file

if TYPE_CHECKING:
    from onnx import ModelProto
    from typing_extensions import Unpack

Result = TypeVar("Result", Report, Explanation, Reduction)
Product = TypeVar("Product", Report, Reduction)


class Call:
    def __init__(self, command: str, options: Mapping[str, Any], scratch: Scratch) -> None:
        self.command, self.options, self.scratch = command, options, scratch

    def run(self, kind: type[Result], *arguments: str, loads_output: bool = False) -> Result:
        words = [self.command, *arguments]
        for name, value in self.options.items():
            has_samples = name.endswith("inputs") and value is not None
            words += flags_of(name, self.scratch.samples(value, name) if has_samples else value)
        try:
            saved = run_program(words)
        except Error as error:
            raise type(error)(self.scratch.hidden_in(str(error))) from None
        json = self.scratch.hidden_in(saved)
        proto = None
        if loads_output and saved["output"] and saved["exit_code"] == 0:
            import onnx

            proto = onnx.load(saved["output"])
        return decode(kind, {**json, "json": json, "proto": proto})

    def produce(self, kind: type[Product], model: File | ModelProto, output: File | None, *flags: str) -> Product:
        if output is None and not is_file(model) and self.command in ("fix", "reduce"):
            output = self.scratch.folder / ("model.fixed.onnx" if self.command == "fix" else "model.reduced.onnx")
        arguments = [self.scratch.model(model), *flags_of("output", output), *flags]
        result = self.run(kind, *arguments, loads_output=not is_file(model))
        if not result.ok:
            raise FailedError(result)
        return result


@contextmanager
def calling(command: str, options: Mapping[str, Any], kind: type) -> Iterator[Call]:
    require_known(options, kind, command)
    with tempfile.TemporaryDirectory(prefix="trtmend-") as folder:
        yield Call(command, options, Scratch(folder))


def check(model: File | ModelProto, **options: Unpack[CheckOptions]) -> Report:
    """Lists every fault, with its cause and its repair. The report is false if there is an error."""
    with calling("check", options, CheckOptions) as call:
        return call.run(Report, call.scratch.model(model))


def fix(model: File | ModelProto, output: File | None = None, **options: Unpack[FixOptions]) -> Report:
    """Repairs and verifies. Raises FailedError unless both succeed.

    Without `output`, a file's repair is NAME.fixed.onnx in the current folder, and a ModelProto's is only the report's
    `proto`.
    """
    with calling("fix", options, FixOptions) as call:
        return call.produce(Report, model, output)


def verify(model: File | ModelProto, other: File | ModelProto, **options: Unpack[VerifyOptions]) -> Report:
    """Compares a model with another, or with an engine. The report is true only if they were found equal."""
    with calling("verify", options, VerifyOptions) as call:
        return call.run(Report, call.scratch.model(model), call.scratch.model(other, "other.onnx"))


def build(
    model: File | ModelProto,
    engine: File | None = None,
    output: File | None = None,
    **options: Unpack[BuildOptions],
) -> Report:
    """Repairs, verifies, builds an engine, and with a GPU runs it. Raises FailedError if there is no good engine.

    A file's engine is by default NAME.engine in the current folder. `output` names the repaired model.
    """
    return _build("build", model, engine, output, options)


def profile(
    model: File | ModelProto,
    engine: File | None = None,
    output: File | None = None,
    **options: Unpack[BuildOptions],
) -> Report:
    """Builds as `build` does, and times each layer of the engine on the GPU."""
    return _build("profile", model, engine, output, options)


def _build(
    command: str, model: File | ModelProto, engine: File | None, output: File | None, options: Mapping[str, Any]
) -> Report:
    if engine is None and not is_file(model):
        raise UsageError("a ModelProto has no name to give its engine. Add engine='model.engine'.")
    with calling(command, options, BuildOptions) as call:
        return call.produce(Report, model, output, *flags_of("saveEngine", engine))


def explain(
    log: File | None = None,
    model: File | ModelProto | None = None,
    *,
    text: str | None = None,
    **options: Unpack[ExplainOptions],
) -> Explanation:
    """Finds the cause in a TensorRT log, which is a file or `text`. The result is false if the error is unknown."""
    if (log is None) == (text is None):
        raise UsageError("give either the path of a log, or its contents as text=.")
    with calling("explain", options, ExplainOptions) as call:
        # A relative name could be taken for a rule's.
        path = (
            os.path.abspath(log) if log is not None else call.scratch.write("log", str(text).encode(errors="replace"))
        )
        return call.run(Explanation, path, *([] if model is None else [call.scratch.model(model)]))


def reduce(model: File | ModelProto, output: File | None = None, **options: Unpack[ReduceOptions]) -> Reduction:
    """Shrinks a failing model to one that can be shared. `output` is as for fix(), with NAME.reduced.onnx."""
    with calling("reduce", options, ReduceOptions) as call:
        return call.produce(Reduction, model, output)
