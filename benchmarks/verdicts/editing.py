"""Small edits to an ONNX graph, with operators that mean the same in every opset."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
PRODUCTS = ("Conv", "MatMul", "Gemm")


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def attribute_of(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(one) for one in node.attribute if one.name == name), default)


class Editor:
    """Edits a copy of a model. New nodes wait beside the node that they belong to, until finish() puts them in."""

    def __init__(self, original: onnx.ModelProto) -> None:
        self.model = onnx.ModelProto()
        self.model.CopyFrom(original)
        self.graphs = list(graphs_in(self.model.graph))
        self.nodes = [node for graph in self.graphs for node in graph.node]
        self.makers = {name: node for node in self.nodes for name in node.output}
        self.constants = {tensor.name: tensor for graph in self.graphs for tensor in graph.initializer}
        for node in self.nodes:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self.constants[node.output[0]] = node.attribute[0].t
            if node.op_type == "Identity" and node.input[0] in self.constants:
                self.constants[node.output[0]] = self.constants[node.input[0]]
        self.added: dict[tuple[int, bool], list[onnx.NodeProto]] = {}
        self.count = 0

    def constant(self, node: onnx.NodeProto, index: int) -> Array | None:
        tensor = self.constants.get(node.input[index]) if index < len(node.input) else None
        return None if tensor is None else numpy_helper.to_array(tensor).copy()

    def new_name(self) -> str:
        self.count += 1
        return f"edit_{self.count}"

    def add(self, beside: onnx.NodeProto, op: str, *operands: str | Array, after: bool = False, **settings: Any) -> str:
        names = [one if isinstance(one, str) else self.literal(beside, one) for one in operands]
        node = helper.make_node(op, names, [self.new_name()], **settings)
        self.added.setdefault((id(beside), after), []).append(node)
        return str(node.output[0])

    def literal(self, beside: onnx.NodeProto, value: Array) -> str:
        return self.add(beside, "Constant", value=numpy_helper.from_array(np.asarray(value)))

    def then(self, node: onnx.NodeProto, op: str, *operands: str | Array, output: int = 0, **settings: Any) -> None:
        """Passes a result through one more operator. Its users see no change of name."""
        later = self.added.get((id(node), True), [])
        last, place = (later[-1], 0) if later else (node, output)
        name, last.output[place] = last.output[place], self.new_name()
        self.add(node, op, last.output[place], *operands, after=True, **settings)
        self.added[id(node), True][-1].output[0] = name

    def finish(self) -> onnx.ModelProto:
        for graph in reversed(self.graphs):
            nodes = [
                one
                for node in graph.node
                for one in (*self.added.get((id(node), False), []), node, *self.added.get((id(node), True), []))
            ]
            if len(nodes) == len(graph.node):
                continue
            ordered = onnx.GraphProto(node=nodes)
            used = {name for inner in graphs_in(ordered) for node in inner.node for name in node.input}
            used |= {value.name for inner in graphs_in(graph) for value in (*inner.input, *inner.output)}
            del graph.node[:]
            graph.node.extend(ordered.node)
            for index in reversed(range(len(graph.initializer))):
                if graph.initializer[index].name not in used:
                    del graph.initializer[index]
        return self.model
