"""Holds a weakly typed builder to the model's types. Once it may use FP16, it uses it wherever that is faster."""

from collections import defaultdict
from typing import Any, Dict, List, Set

# Their types follow from their neighbours'.
UNTYPED_LAYERS = {
    *("CONDITIONAL_INPUT", "CONDITIONAL_OUTPUT", "DEQUANTIZE", "ITERATOR", "LOOP_OUTPUT", "QUANTIZE", "RECURRENCE"),
}
# With an integer operand none of their kernels counts as FP32, and TensorRT then drops the output's pin too.
OPAQUE_LAYERS = {"NMS", "PLUGIN_V2"}
MOVING_LAYERS = {"CONCATENATION", "FILL", "GATHER", "IDENTITY", "SCATTER", "SELECT", "SHUFFLE", "SLICE"}


def inputs_of(layer: Any) -> List[Any]:
    return [tensor for tensor in map(layer.get_input, range(layer.num_inputs)) if tensor is not None]


def outputs_of(layer: Any) -> List[Any]:
    return [layer.get_output(index) for index in range(layer.num_outputs)]


def repeated_layers(layers: List[Any]) -> List[Any]:
    """Those that each turn of a loop computes anew. The parser adds a branch's inputs last, so order does not tell."""
    readers: Dict[str, List[Any]] = defaultdict(list)
    for layer in layers:
        for tensor in inputs_of(layer):
            readers[tensor.name].append(layer)
    pending = [layer for layer in layers if layer.type.name in ("ITERATOR", "RECURRENCE")]
    repeated = []
    while pending:
        layer = pending.pop()
        if layer.type.name != "LOOP_OUTPUT":
            repeated.append(layer)
            pending += [reader for tensor in outputs_of(layer) for reader in readers.pop(tensor.name, [])]
    return repeated


def dynamic_moves(layers: List[Any]) -> Set[str]:
    return {layer.name for layer in layers if layer.type.name in MOVING_LAYERS and -1 in layer.get_output(0).shape}


def pin_floats(trt: Any, layers: List[Any], exempt: Set[str]) -> Set[str]:
    """Of an exempt layer it pins only the output. Returns the names of the layers that neither read nor write FP16."""
    halves: Set[str] = set()
    with_halves: Set[str] = set()
    for layer in layers:
        inputs, outputs = inputs_of(layer), outputs_of(layer)
        reads_half = any(tensor.name in halves or tensor.dtype == trt.float16 for tensor in inputs)
        kind = layer.type.name
        sets_type = kind in ("CAST", "CONSTANT") or (kind == "IDENTITY" and layer.output_type_is_set(0))
        is_half = trt.float16 in (layer.get_output_type(0), outputs[0].dtype) if sets_type else reads_half
        if reads_half or is_half:
            with_halves.add(layer.name)
        if is_half:
            # Not a half's shape, or every float that it sizes would count as a half too.
            halves.update(tensor.name for tensor in outputs if tensor.dtype in (trt.float16, trt.float32))
        if is_half or kind in UNTYPED_LAYERS:
            continue
        are_floats = [tensor.dtype == trt.float32 for tensor in inputs]
        takes_pin = not sets_type and kind != "SHAPE" and layer.name not in exempt
        if takes_pin and any(are_floats) and (all(are_floats) or kind not in OPAQUE_LAYERS):
            layer.precision = trt.float32
        for index, tensor in enumerate(outputs):
            if tensor.dtype == trt.float32:
                layer.set_output_type(index, trt.float32)
    return {layer.name for layer in layers} - with_halves


def float_selector(trt: Any, float_layers: Set[str], are_regions_float: bool) -> Any:
    """Denies FP16 kernels where pins do not hold: to NMS, and at the borders of a fused region."""

    def must_be_float(name: str) -> bool:
        if name.startswith("{ForeignNode"):
            return are_regions_float
        return float_layers.issuperset(name.split(" + "))

    def has_half(context: Any, algorithm: Any) -> bool:
        ports = range(context.num_inputs + context.num_outputs)
        return any(algorithm.get_algorithm_io_info(port).dtype == trt.float16 for port in ports)

    def select_algorithms(_self: Any, context: Any, choices: List[Any]) -> List[int]:
        allowed = list(range(len(choices)))
        if must_be_float(context.name):
            return [index for index in allowed if not has_half(context, choices[index])] or allowed
        return allowed

    methods = {"select_algorithms": select_algorithms, "report_algorithms": lambda *_: None}
    return type("Selector", (trt.IAlgorithmSelector,), methods)()


def prefer_direct_floats(trt: Any, network: Any, config: Any) -> None:
    """Without a conversion at the model's float inputs and outputs, a small region that touches one stays FP32."""
    config.set_flag(trt.BuilderFlag.STRICT_TYPES)  # Unlike DIRECT_IO, it gives way where that is impossible.
    inputs = map(network.get_input, range(network.num_inputs))
    for tensor in (*inputs, *map(network.get_output, range(network.num_outputs))):
        if tensor.dtype == trt.float32:
            tensor.allowed_formats = 1 << int(trt.TensorFormat.LINEAR)


def allow_half(trt: Any, network: Any, config: Any, is_lenient: bool) -> Any:
    """What it returns must outlive the build."""
    flags = trt.BuilderFlag
    config.set_flag(flags.FP16)
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    # 8.5 cannot compile a pinned reshape of dynamic shape in a loop with FP16 borders. Unpinned, a layer there rounds.
    reshapes = [layer for layer in repeated_layers(layers) if layer.type.name == "SHUFFLE"]
    float_layers = pin_floats(trt, layers, dynamic_moves(layers if is_lenient else reshapes))
    # A region with a loop is never timed. Left alone it gets FP16 borders, and with a selector no kernel at all.
    if any(layer.type.name == "LOOP_OUTPUT" for layer in layers):
        prefer_direct_floats(trt, network, config)
        return None
    config.set_flag(getattr(flags, "PREFER_PRECISION_CONSTRAINTS", None) or flags.STRICT_TYPES)
    if not hasattr(trt, "IAlgorithmSelector"):
        return None
    # A region with FP32 borders computes its FP16 products in FP32, and its name does not tell whether it has any.
    products = {layer.name for layer in layers if layer.type.name in ("EINSUM", "MATRIX_MULTIPLY")}
    config.algorithm_selector = selector = float_selector(trt, float_layers, products <= float_layers)
    return selector
