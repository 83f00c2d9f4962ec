from __future__ import annotations

import os
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trtmend._cache import cache_folder, cached
from trtmend._commands import build, fix
from trtmend._contract import Contract, contract_of_engine, given_contract, read_bytes
from trtmend._errors import MissingError, UsageError
from trtmend._imports import require
from trtmend._options import File, FixOptions, LoadOptions, require_known
from trtmend._results import Report
from trtmend._scratch import Scratch, is_file

if TYPE_CHECKING:
    from onnx import ModelProto
    from typing_extensions import Unpack

    from trtmend._runtime.engine import Settings
    from trtmend._runtime.model import Model

KERNELS = "model.kernels"


def gpu_index(device: str | int) -> int | None:
    match = re.fullmatch(r"cpu|cuda|(?:cuda:)?(\d+)", str(device))
    if match is None:
        raise UsageError(f"{device!r} is no device. Give 'cuda', 'cuda:1' or 'cpu'.")
    return None if match[0] == "cpu" else int(match[1] or 0)


def is_engine(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(4)[1:] == b"trt" or path.suffix.lower() in (".engine", ".plan", ".trt")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check the path.") from error


def load(
    model: File | ModelProto,
    *,
    device: str | int = "cuda",
    contract: Report | File | None = None,
    cache: File | None = None,
    contexts: int = 1,
    cuda_graphs: bool = True,
    allow_host_code: bool = False,
    **options: Unpack[LoadOptions],
) -> Model:
    """Returns an engine that is called as the original model is. An ONNX model is first built, as by build().

    With `device="cpu"`, the model is repaired as by fix(), and runs in ONNX Runtime. Either result is cached.
    `contract` is the report of fix(), for an engine that was built from its model, or for that model itself.
    """
    require_known(options, LoadOptions, "load")
    index = gpu_index(device)
    if not isinstance(contexts, int) or contexts < 1:
        raise UsageError(f"contexts is {contexts!r}. Give how many calls may run at once, from 1 on.")
    require("numpy", "cpu" if index is None else "gpu")
    from trtmend._runtime.engine import Settings

    settings = Settings(contexts, cuda_graphs, allow_host_code, options.get("plugins", ()))
    given = None if contract is None else given_contract(contract)
    if not is_file(model):
        with tempfile.TemporaryDirectory(prefix="trtmend-") as folder:
            return load_file(Path(Scratch(folder).model(model)), index, given, cache, settings, dict(options))
    return load_file(Path(os.fspath(model)), index, given, cache, settings, dict(options))


def load_file(
    path: Path,
    index: int | None,
    contract: Contract | None,
    cache: File | None,
    settings: Settings,
    options: dict[str, Any],
) -> Model:
    is_plan = is_engine(path)
    if not is_plan and contract is None:
        root = cache_folder(cache)
        return repair_for_cpu(path, root, options) if index is None else build_for(index, path, root, settings, options)
    for name in options.keys() - {"plugins"}:
        raise UsageError(f"{path} is ready to run, so {name}= can change nothing. Give that with the original model.")
    if is_plan and index is not None:
        return open_engine(path, index, contract, settings)
    if is_plan or contract is None:
        raise UsageError(f"{path} is an engine, which runs only on a GPU. For device='cpu', give the ONNX model.")
    if index is not None:
        raise UsageError("contract= is for an engine, or for a repaired model on the CPU. Leave it out to build one.")
    return open_on_cpu(path, contract)


def open_on_cpu(path: Path, contract: Contract, report: Report | None = None) -> Model:
    from trtmend._runtime.cpu import CpuBackend
    from trtmend._runtime.model import Model

    return Model(CpuBackend(path, contract.profiles), contract, report)


def open_engine(
    path: Path, index: int, contract: Contract | None, settings: Settings, report: Report | None = None
) -> Model:
    from trtmend._runtime.cuda import gpu_at
    from trtmend._runtime.engine import EngineBackend
    from trtmend._runtime.library import find_library
    from trtmend._runtime.model import Model

    plan = read_bytes(path)
    contract = contract or contract_of_engine(plan, path)
    gpu = gpu_at(index)
    # This matters only if both are installed. The plans of TensorRT-RTX begin with these letters.
    library = find_library("RTX" in contract.builder if contract and contract.builder else plan.startswith(b"vtrt"))
    backend = EngineBackend(plan, path, contract, library, gpu, settings)
    return Model(backend, contract or backend.own_contract(), report)


def repair_for_cpu(path: Path, root: Path, options: dict[str, Any]) -> Model:
    # The builder's options are dropped, so that a program moves to the CPU by its device alone.
    own: Any = {name: value for name, value in options.items() if name in FixOptions.__annotations__}
    entry, report = cached(path, own, ["cpu"], root, lambda folder: fix(path, folder / "model.onnx", **own))
    return open_on_cpu(entry / "model.onnx", given_contract(report), report)


def build_for(index: int, path: Path, root: Path, settings: Settings, options: dict[str, Any]) -> Model:
    from trtmend._runtime.cuda import gpu_at
    from trtmend._runtime.library import find_library

    gpu = gpu_at(index)
    library = find_library("rtx" in str(options.get("target")))

    def make(folder: Path) -> Report:
        own: Any = {**options, "flags": [*options.get("flags", ()), f"--runtimeCacheFile={folder / KERNELS}"]}
        report = build(path, folder / "model.engine", python=sys.executable, device=index, **own)
        if report.run is None or report.run.not_run:
            reason = report.run and report.run.not_run
            raise MissingError(f"the engine was not run ({reason}), so nothing shows it right. See 'trtmend doctor'.")
        return report

    machine = [library.name, gpu.name, os.environ.get("NVIDIA_TF32_OVERRIDE", "")]
    entry, report = cached(path, options, machine, root, make)
    # The engine is this user's own work, so any code in it can be trusted.
    settings = replace(settings, allow_host_code=True, kernels=entry / KERNELS)
    return open_engine(entry / "model.engine", index, None, settings, report)
