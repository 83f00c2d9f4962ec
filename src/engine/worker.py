"""Drives NVIDIA's TensorRT bindings for trtmend, which embeds this file and runs it as a child process.

Usage: worker.py REQUEST.json ANSWER.json. TensorRT's log goes to stdout and stderr.
The syntax is Python 3.6's, which JetPack 4 has, and only the standard library is used.
"""

import ctypes
import importlib
import importlib.util
import json
import os
import sys
from typing import Any, Dict, List

Json = Dict[str, Any]

PROGRESS_MARK = "@trtmend-progress "
POOLS = {
    "workspace": "WORKSPACE",
    "dlaSRAM": "DLA_MANAGED_SRAM",
    "dlaLocalDRAM": "DLA_LOCAL_DRAM",
    "dlaGlobalDRAM": "DLA_GLOBAL_DRAM",
    "tacticSharedMem": "TACTIC_SHARED_MEMORY",
}


class Stop(Exception):
    """Ends the job. The stage is absent, machine, usage, parse or build."""

    def __init__(self, stage: str, message: str = "") -> None:
        super().__init__(message)
        self.stage = stage


def import_tensorrt(prefers_rtx: bool) -> Any:
    names = ["tensorrt", "tensorrt_rtx", "tensorrt_rtx_bindings"]
    for name in names[1:] + names[:1] if prefers_rtx else names:
        if importlib.util.find_spec(name) is None:
            continue
        try:
            if name == "tensorrt_rtx_bindings":
                importlib.import_module("tensorrt_rtx_libs")  # Loads the libraries that the bindings link.
            module = importlib.import_module(name)
        except Exception as error:
            raise Stop("machine", f"{name} is installed but cannot be imported: {error}") from error
        if hasattr(module, "Builder"):
            return module
    raise Stop("absent")


def describe(trt: Any) -> Json:
    return {
        "version": trt.__version__,
        "is_rtx": "rtx" in trt.__name__,
        "is_managed": os.path.exists(os.path.join(sys.prefix, "installed-by-trtmend")),
    }


def choose_device(index: int) -> None:
    visible = [entry for entry in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if entry]
    if visible and index >= len(visible):
        raise Stop("usage", f"--device={index} is beyond CUDA_VISIBLE_DEVICES. Choose a lower one.")
    os.environ["CUDA_VISIBLE_DEVICES"] = visible[index] if visible else str(index)


def report_progress(text: str) -> None:
    print("\n" + PROGRESS_MARK + text, flush=True)


def progress_monitor(trt: Any) -> Any:
    steps: Dict[str, int] = {}

    def phase_start(_self: Any, phase: str, _parent: str, count: int) -> None:
        steps[phase] = count

    def step_complete(_self: Any, phase: str, step: int) -> bool:
        report_progress(f"{phase} {step + 1}/{steps.get(phase, 0)}")
        return True

    methods = {"phase_start": phase_start, "step_complete": step_complete, "phase_finish": lambda *_: None}
    return type("Monitor", (trt.IProgressMonitor,), methods)()


def load_plugins(trt: Any, logger: Any, libraries: List[str]) -> None:
    for library in libraries:
        try:
            ctypes.CDLL(library, mode=ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise Stop("usage", f"cannot load the plugin library {library}: {error}. Check its path.") from error
    if hasattr(trt, "init_libnvinfer_plugins"):
        trt.init_libnvinfer_plugins(logger, "")


def create_network(trt: Any, builder: Any, strongly_typed: bool) -> Any:
    kinds = trt.NetworkDefinitionCreationFlag
    needs_explicit_batch = "rtx" not in trt.__name__ and int(trt.__version__.split(".")[0]) < 10
    flags = 1 << int(kinds.EXPLICIT_BATCH) if needs_explicit_batch else 0
    if strongly_typed and hasattr(kinds, "STRONGLY_TYPED"):
        flags |= 1 << int(kinds.STRONGLY_TYPED)
    return builder.create_network(flags)


def parse(parser: Any, model: str) -> None:
    if hasattr(parser, "parse_from_file"):
        is_parsed = parser.parse_from_file(model)
    else:
        with open(model, "rb") as file:
            is_parsed = parser.parse(file.read())
    if not is_parsed:
        raise Stop("parse", str(parser.get_error(0)) if parser.num_errors else "")


def add_profile(builder: Any, network: Any, config: Any, ranges: Json) -> None:
    # Data-dependent shapes need a profile, even an empty one.
    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        entry = ranges.get(tensor.name)
        if tensor.is_shape_tensor and not (entry and entry["values"]):
            raise Stop("usage", f"TensorRT takes '{tensor.name}' for a shape tensor. Give its values with --shapes.")
        if entry and (tensor.is_shape_tensor or not entry["values"]):
            setter = profile.set_shape_input if tensor.is_shape_tensor else profile.set_shape
            setter(tensor.name, entry["min"], entry["opt"], entry["max"])
    config.add_optimization_profile(profile)


def configure(trt: Any, config: Any, request: Json) -> None:
    if not hasattr(config, "set_memory_pool_limit"):
        config.max_workspace_size = request["pools"].pop("workspace", 1 << 30)
    for pool, size in request["pools"].items():
        kind = getattr(getattr(trt, "MemoryPoolType", None), POOLS[pool], None)
        if kind is None:
            raise Stop("usage", f"this TensorRT has no memory pool {pool}. Drop it from --memPoolSize.")
        config.set_memory_pool_limit(kind, size)
    if request["int8"]:
        config.set_flag(trt.BuilderFlag.INT8)
    if request["no_tf32"] and hasattr(trt.BuilderFlag, "TF32"):
        config.clear_flag(trt.BuilderFlag.TF32)
    for source in request["tactic_sources"]:
        kind = getattr(getattr(trt, "TacticSource", None), source[1:].upper(), None)
        if kind is None and source.upper() in ("-CUBLAS", "-CUBLAS_LT", "-CUDNN"):
            continue  # What a release has dropped is off already.
        if kind is None:
            raise Stop("usage", f"this TensorRT has no tactic source {source[1:]}. Drop it from --tacticSources.")
        others = config.get_tactic_sources() & ~(1 << int(kind))
        config.set_tactic_sources(others | 1 << int(kind) if source[0] == "+" else others)


def load_timing_cache(config: Any, path: str) -> Any:
    contents = b""
    if os.path.exists(path):
        with open(path, "rb") as file:
            contents = file.read()
    cache = config.create_timing_cache(contents) if hasattr(config, "create_timing_cache") else None
    if cache is None or not config.set_timing_cache(cache, False):
        raise Stop("usage", f"this TensorRT cannot use the timing cache {path} here. Drop --timingCacheFile.")
    return cache


def save(path: str, contents: Any) -> None:
    try:
        with open(path, "wb") as file:
            file.write(contents)
    except OSError as error:
        raise Stop("usage", f"cannot write {path}: {error.strerror}. Free some space.") from error


def serialize(builder: Any, network: Any, config: Any) -> Any:
    if hasattr(builder, "build_serialized_network"):
        return builder.build_serialized_network(network, config)
    engine = builder.build_engine(network, config)
    return engine.serialize() if engine else None


def build(trt: Any, request: Json) -> None:
    logger = trt.Logger(trt.Logger.VERBOSE)
    load_plugins(trt, logger, request["plugins"])
    try:
        builder = trt.Builder(logger)
    except Exception as error:
        raise Stop("machine", "TensorRT cannot start; it needs an NVIDIA GPU and a driver that suits it") from error

    report_progress("parsing")
    network = create_network(trt, builder, request["strongly_typed"])
    parser = trt.OnnxParser(network, logger)  # It owns the weights, so it must outlive the build.
    parse(parser, request["model"])

    report_progress("optimizing")
    config = builder.create_builder_config()
    configure(trt, config, request)
    add_profile(builder, network, config, request["profile"])
    cache = load_timing_cache(config, request["old_timing_cache"]) if request["old_timing_cache"] else None
    monitor = progress_monitor(trt) if hasattr(trt, "IProgressMonitor") else None
    if monitor is not None:
        config.progress_monitor = monitor
    plan = serialize(builder, network, config)
    if plan is None:
        raise Stop("build")
    save(request["engine"], plan)
    if cache is not None:
        save(request["new_timing_cache"], config.get_timing_cache().serialize())


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        request = json.load(file)
    try:
        if request.get("device") is not None:
            choose_device(request["device"])
        trt = import_tensorrt(request["prefers_rtx"])
        if "model" in request:
            build(trt, request)
        answer = dict(describe(trt), stage="done")
    except Stop as stop:
        answer = {"stage": stop.stage, "message": str(stop)}
    with open(sys.argv[2], "w", encoding="utf-8") as file:
        json.dump(answer, file)
    sys.stdout.flush()
    ctypes.CDLL(None).fflush(None)
    os._exit(0)  # Some releases crash while Python tears their objects down.


if __name__ == "__main__":
    main()
