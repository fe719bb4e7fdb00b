"""A convolution's weights as the kernel takes them, in float32 or quantised to int16."""

from dataclasses import replace
from typing import Literal

import numpy as np

from dynvo.runtime import native
from dynvo.sceneflow.cpu.replay import Constant, ReplayGraph, Value

Activation = Literal["relu", "sigmoid", "tanh"] | None
ACTIVATIONS = None, "relu", "sigmoid", "tanh"  # as the kernel numbers them
# Winograd's transforms of weights: F(2, 3)'s down, and F(4, 3)'s across, whose rows the kernel scales.
DOWN = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2
ACROSS = np.array([[4, 0, 0], [2, 2, 2], [2, -2, 2], [1, 2, 4], [1, -2, 4], [0, 0, 4]]) / 4
WINOGRAD = np.kron(DOWN, ACROSS).T.astype(np.float32)
MAX_INPUT, MAX_TRANSFORMED = 8191, 32767  # the kernel scales each input map so that none is larger


def bounded(values: Value, limit: float) -> Value:
    """Says that none is larger, which spares a convolution the search for their scale."""
    return replace(values, peaks=Constant(np.array([1, limit], np.float32)))


def inputs_read(weight: np.ndarray) -> int:
    """Up to the last whose weights are not all 0. Pruning puts those after it."""
    return int(np.flatnonzero(weight.any((0, 2, 3))).max(initial=0)) + 1


class Convolution:
    """Square, and padded with zeros so that only the stride changes the size. Maps are 1×H×W×C."""

    def __init__(
        self, weight: np.ndarray, bias: np.ndarray, int16: bool, stride: int = 1, dilation: int = 1
    ) -> None:
        """`weight` is outputs × inputs × rows × columns, as torch has it."""
        weight = weight[:, : inputs_read(weight)]
        (self.outputs, self.inputs), self.stride, self.dilation = weight.shape[:2], stride, dilation
        lanes, winograd = native.kernels.LANES, weight.shape[2] == 3 and stride == 1
        weight = weight.astype(np.float32).reshape(*weight.shape[:2], -1)
        if winograd:
            weight = weight @ WINOGRAD
        padding = 0, -self.outputs % lanes
        weight = np.pad(weight.mT, (padding, (0, 0), (0, int16 * weight.shape[1] % 2)))
        self.scales = None
        if int16:
            weight, scales = _quantised(weight, winograd)
            self.scales = Constant(scales)
        words = np.ascontiguousarray(weight).view(np.int32)
        self.weights = Constant(np.moveaxis(words.reshape(-1, lanes, *words.shape[1:]), 1, -1).copy())
        self.bias = Constant(np.pad(bias.astype(np.float32), padding))

    def __call__(
        self,
        graph: ReplayGraph,
        x: Value | list[Value],
        then: Activation = None,
        plus: Value | None = None,
        gate: Value | None = None,
        kept: Value | None = None,
        activated: int | None = None,
    ) -> Value:
        """Several inputs count as one, with their channels side by side.

        `plus` is added, and `then` applies to the first `activated` channels, or to all.
        The result goes from `kept`, or 0, to that value as `gate` goes from 0 to 1, as in a GRU.
        With no gate, `kept` is added and the sum rectified, as in a residual block.
        """
        parts: list[Value] = []
        left = self.inputs
        for part in x if isinstance(x, list) else [x]:
            if count := min(part.shape[3], left):
                parts += part.split(count)
                left -= count
        shape = 1, *(-(-side // self.stride) for side in parts[0].shape[1:3]), self.outputs
        layer = self.weights, self.scales, self.bias, self.stride, self.dilation
        after = plus, ACTIVATIONS.index(then), activated or self.outputs, gate, kept
        known = [part.peaks for part in parts] if all(part.peaks for part in parts) else []
        shapes = [shape, (shape[1] * shape[2] // 6 + 2,)]  # a block has at least six pixels
        output, peaks = graph.call("convolve", parts, known, *layer, *after, shapes=shapes)
        return replace(output, peaks=peaks)


def _quantised(weight: np.ndarray, winograd: bool) -> tuple[np.ndarray, np.ndarray]:
    """outputs × taps × inputs in int16, and each output's scale: as fine as no int32 sum can overflow."""
    size = np.abs(weight)
    # Winograd's taps are summed apart.
    terms, largest_sum = (size.shape[2], size.sum(2).max(1)) if winograd else (size[0].size, size.sum((1, 2)))
    room = (
        2**31 // (MAX_TRANSFORMED if winograd else MAX_INPUT) - terms
    )  # rounding adds under 1 to each weight
    scales = np.maximum(largest_sum / room, size.max((1, 2)) / 32767).clip(1e-30)
    return np.rint(weight / scales[:, None, None]).astype(np.int16), scales
