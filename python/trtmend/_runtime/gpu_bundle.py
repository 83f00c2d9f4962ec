"""Caches of fixed shapes in one block of a GPU's memory, so that a step moves them all with one copy."""

from __future__ import annotations

from typing import Mapping

import numpy as np

from trtmend._runtime.cuda import ALIGNMENT, LEGACY_STREAM, DeviceBlock, Gpu
from trtmend._runtime.gpu_array import GpuArray
from trtmend._runtime.tensors import Tensor

BYTE = np.dtype(np.uint8)


class Layout:
    """All the steps of one text share it."""

    def __init__(self, tensors: Mapping[str, Tensor], outputs: Mapping[str, str]) -> None:
        self.shapes = {name: tensor.shape for name, tensor in tensors.items()}
        self.types = {name: tensor.dtype for name, tensor in tensors.items()}
        self.offsets: dict[str, int] = {}
        self.size = 0
        for name, tensor in tensors.items():
            self.offsets[name] = self.size
            self.size += -(-tensor.nbytes // ALIGNMENT) * ALIGNMENT
        self.outputs = outputs
        self.last: tuple[tuple[int, int], dict[str, int]] = ((0, 0), {})

    def addresses(self, before: int, after: int) -> dict[str, int]:
        """Of the inputs in the one block, and of the outputs in the other."""
        blocks, known = self.last
        if blocks != (before, after):
            known = {name: before + offset for name, offset in self.offsets.items()}
            known.update({self.outputs[name]: after + offset for name, offset in self.offsets.items()})
            self.last = (before, after), known
        return known


class GpuBundle:
    def __init__(self, layout: Layout, memory: GpuArray) -> None:
        self.layout, self.memory, self.shapes = layout, memory, layout.shapes

    def tensors(self) -> dict[str, Tensor]:
        memory, layout = self.memory, self.layout
        return {
            name: GpuArray(memory.address + offset, layout.shapes[name], layout.types[name], memory.device, memory)
            for name, offset in layout.offsets.items()
        }


def packed(gpu: Gpu, tensors: Mapping[str, Tensor], outputs: Mapping[str, str]) -> GpuBundle:
    layout = Layout(tensors, outputs)
    block = DeviceBlock(gpu, layout.size)
    for name, tensor in tensors.items():
        address = block.address + layout.offsets[name]
        if isinstance(tensor, GpuArray):
            stream = tensor._stream or LEGACY_STREAM
            gpu.check(gpu.cu.cuMemcpyDtoDAsync(address, tensor.address, tensor.nbytes, stream))
            gpu.check(gpu.cu.cuStreamSynchronize(stream))
        else:
            dense = np.ascontiguousarray(tensor)
            gpu.check(gpu.cu.cuMemcpyHtoDAsync(address, dense.ctypes.data, dense.nbytes, LEGACY_STREAM))
            gpu.check(gpu.cu.cuStreamSynchronize(LEGACY_STREAM))
    return GpuBundle(layout, GpuArray(block.address, (layout.size,), BYTE, gpu.index, block))
