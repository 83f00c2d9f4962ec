"""What building and running share."""

import ctypes
import importlib
import importlib.util
import os
import traceback
from typing import Any, Dict, List, Optional

Json = Dict[str, Any]


class Stop(Exception):
    """Ends the job. The stage is absent, machine, usage, parse, build, load, context, run or worker."""

    def __init__(self, stage: str, message: str = "") -> None:
        super().__init__(message)
        self.stage = stage

    def answer(self) -> Json:
        return {"stage": self.stage, "message": str(self)}


def own_fault(error: Exception) -> Stop:
    """TensorRT reports on a model through its log and its results, so an exception is ours."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Stop(
        "worker",
        f"trtmend's helper for TensorRT failed ({type(error).__name__}: {error}, in {place.name}). "
        "That is no fault of the model. Please report it, with the output of 'trtmend doctor'",
    )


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


def choose_device(index: Optional[int]) -> None:
    if index is None:
        return
    visible = [entry for entry in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if entry]
    if visible and index >= len(visible):
        raise Stop("usage", f"--device={index} is beyond CUDA_VISIBLE_DEVICES. Choose a lower one.")
    os.environ["CUDA_VISIBLE_DEVICES"] = visible[index] if visible else str(index)


def load_plugins(trt: Any, logger: Any, libraries: List[str]) -> None:
    for library in libraries:
        try:
            ctypes.CDLL(library, mode=ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise Stop("usage", f"cannot load the plugin library {library}: {error}. Check its path.") from error
    if hasattr(trt, "init_libnvinfer_plugins"):
        trt.init_libnvinfer_plugins(logger, "")
