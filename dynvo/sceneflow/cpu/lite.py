"""`Raft3D` with lite's traits, as replay graphs. A test holds it to the torch modules, which are its twin."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from dynvo.imaging.grid import CELL, CENTRE
from dynvo.runtime import native
from dynvo.sceneflow.architecture import CUES, MARGIN, WINDOW, Architecture
from dynvo.sceneflow.cpu.convolution import Convolution, bounded, inputs_read
from dynvo.sceneflow.cpu.replay import ReplayGraph, ReplayGraphs, Value
from dynvo.sceneflow.frames import Prepared
from dynvo.sceneflow.maps import IDENTITY, Encoded, Step


class CpuLite:
    def __init__(self, architecture: Architecture, state: dict[str, np.ndarray], int16: bool) -> None:
        """`state` has the weights under torch's names."""
        self.architecture, self.state, self.int16 = architecture, state, int16
        self.layers: dict[tuple[str, ...], Convolution] = {}
        self.graphs = ReplayGraphs()
        self._pack_layers()

    def _pack_layers(self) -> None:
        """Now, by recording the graphs for a tiny image, or it would delay the first two frames."""
        image, grid = (1, CELL, CELL), (1, 1, 1)
        features, trunk = (value.shape for value in ReplayGraph(self.features, [(1, *image)]).outputs)
        shapes = [(*grid, 7), (1,), trunk, features, features, *[image] * 4, (1, 4)]
        ReplayGraph(partial(self._solve, 1), shapes)

    @property
    def kernels(self) -> dict[str, str]:
        name = f"native {native.INSTRUCTION_SET}"
        convolutions = f"{name}, {'int16' if self.int16 else 'float32'}"
        return dict.fromkeys(["dense_se3", "lookup", "patches"], name) | {"convolutions": convolutions}

    @contextmanager
    def encoding(self, frame: Prepared) -> Iterator[Encoded]:
        image, grey, inverse_depth = (array[None] for array in frame[:3])
        with self.graphs.running("encode", self.features, image) as maps:
            yield Encoded(image, grey, inverse_depth, frame.scale, *maps)

    def solve(
        self,
        first: Encoded,
        second: Encoded,
        intrinsics: np.ndarray,
        start: np.ndarray | None,
        iterations: int,
        reach: int,
    ) -> Step:
        field = np.tile(IDENTITY, (*first.features.shape[:3], 1)) if start is None else start[None]
        frames = first.grey, first.inverse_depth, second.grey, second.inverse_depth, intrinsics[None]
        given = field, first.scale[None], first.trunk, first.features, second.features, *frames
        return Step(*self.graphs.run(reach, partial(self._solve, reach), *given, turns=iterations))

    def _layer(
        self, *names: str, stride: int = 1, dilation: int = 1, exact: bool = False, outputs: int | None = None
    ) -> Convolution:
        """Several layers that read one map become one, with their first `outputs` side by side."""
        if names not in self.layers:
            weight, bias = (
                np.concatenate([self.state[f"{n}.{kind}"][:outputs] for n in names])
                for kind in ("weight", "bias")
            )
            self.layers[names] = Convolution(weight, bias, self.int16 and not exact, stride, dilation)
        return self.layers[names]

    def _needed(self, name: str) -> int:
        """How many channels the layer before must make for this one, in whole vectors."""
        lanes = native.kernels.LANES
        return -(-inputs_read(self.state[f"{name}.weight"]) // lanes) * lanes

    def _into_gates(self, graph: ReplayGraph, *maps: Value) -> Value:
        """The sum of three 1×1 layers, as one: their own outputs would be the network's largest maps."""
        names = "cnet.2", "update_block.corr_enc.4", "update_block.flow_enc.2"
        gates = np.s_[-3 * self.architecture.hidden :]
        weights = [self.state[f"{name}.weight"][gates] for name in names]
        counts = list(map(inputs_read, weights))
        if names not in self.layers:
            weight = np.hstack([weight[:, :count] for weight, count in zip(weights, counts, strict=True)])
            bias = np.array([self.state[f"{name}.bias"][gates] for name in names], np.float32).sum(0)
            self.layers[names] = Convolution(weight, bias, self.int16)
        return self.layers[names](graph, [next(x.split(n)) for x, n in zip(maps, counts, strict=True)])

    def features(self, graph: ReplayGraph, image: Value) -> list[Value]:
        layer, side = self._layer, self.architecture.block
        shape = 1, image.shape[2] // side, image.shape[3] // side, side * side
        x = layer("fnet.conv1")(graph, graph.call("blocks", image, side, shapes=[shape])[0], "relu")
        for stage, (_, count) in enumerate(self.architecture.stages, 1):
            for number in range(count):
                block, stride = f"fnet.layer{stage}.{number}", 2 if stage > 1 and number == 0 else 1
                y = layer(f"{block}.conv1", stride=stride, outputs=self._needed(f"{block}.conv2"))(
                    graph, x, "relu"
                )
                kept = layer(f"{block}.downsample.0", stride=stride)(graph, x) if stride > 1 else x
                x = layer(f"{block}.conv2")(graph, y, "relu", kept=kept)
        features = layer("fnet.conv2")(graph, x)
        return [*graph.call("normalised", features, shapes=[features.shape]), x]

    def _solve(
        self, reach: int, graph: ReplayGraph, field: Value, scale: Value, trunk: Value,
        features1: Value, features2: Value, *frames: Value,
    ) -> list[Value]:  # fmt: skip
        """`frames` are the arguments of the kernel `compare_patches`."""
        a, grid, (_, inverse_depth, *_, intrinsics) = self.architecture, field.shape[:3], frames
        cells = grid[1] * grid[2]
        thinned = self.int16 and reach == 1  # a warm start leaves little to fit: see csrc/network/dense_se3.h

        def maps(kernel: str, *arguments: object, channels: list[int]) -> list[Value]:
            return graph.call(kernel, *arguments, shapes=[(*grid, count) for count in channels])

        levels = [_correlation_level(graph, features2, number, self.int16) for number in range(a.levels)]
        cell_inverse_depth, coarse = graph.call(
            "coarse_grid", inverse_depth, scale, intrinsics, CENTRE, shapes=[grid, (1, 4)]
        )
        (x,) = maps("with_depth", trunk, cell_inverse_depth, channels=[trunk.shape[3] + 4])
        context = self._layer("cnet.0", outputs=self._needed("cnet.2"))(graph, x, "relu")
        hidden = self._layer("cnet.2", outputs=a.hidden)(graph, context, "tanh")

        def iteration(field: Value, hidden: Value) -> list[Value]:
            points, seen, motion = maps("induce", field, cell_inverse_depth, coarse, channels=[3, 3, 8])
            (metric,) = maps("in_metres", field, scale, channels=[7])
            (cues,) = maps("compare_patches", metric, *frames, channels=[CUES])
            (motion,) = maps("with_cues", motion, cues, scale, channels=[8 + CUES])
            given = features1.reshape(1, cells, a.features), levels, seen.reshape(1, cells, 3)
            kernel = "lookup_int16" if self.int16 else "lookup_forward"
            (lookup,) = graph.call(kernel, *given, shapes=[(1, cells, a.levels * WINDOW)])
            lookup = bounded(lookup.reshape(*grid, a.levels * WINDOW), 4)  # features have length 2
            hidden = self.update(graph, hidden, context, lookup, motion)

            embedding, revision, logits = self.heads(graph, hidden)
            target, confidence = maps("targets", seen, motion, revision, logits, channels=[3, 3])
            problem = field, points, target, confidence, embedding, coarse, reach * a.radius, thinned
            field = maps("dense_se3_step", *problem, channels=[6, 7])[1]
            return [field, hidden, target, confidence, embedding]

        field, hidden, *maps_of_heads = graph.repeat(iteration, field, bounded(hidden, 1))
        return [field, *maps_of_heads, hidden]

    def update(
        self, graph: ReplayGraph, hidden: Value, context: Value, lookup: Value, motion: Value
    ) -> Value:
        """`context` is the map before the last layer of `cnet`."""
        layer, width, dilation = self._layer, self.architecture.hidden, self.architecture.dilation
        chain = "update_block.corr_enc"
        x = layer(f"{chain}.0", outputs=self._needed(f"{chain}.2"))(graph, lookup, "relu")
        x = layer(f"{chain}.2", outputs=self._needed(f"{chain}.4"))(graph, x, "relu")
        # Its channels differ a thousandfold in size, and int16 would give them all one scale.
        y = layer("update_block.flow_enc.0", exact=True)(graph, motion, "relu")
        to_gates, to_q = self._into_gates(graph, context, x, y).split(2 * width, width)

        gru = "update_block.gru.conv"
        to_z, to_r = layer(f"{gru}z2", f"{gru}r2", dilation=dilation)(graph, hidden, plus=to_gates).split(
            width, width
        )
        z = layer(f"{gru}z1")(graph, hidden, "sigmoid", plus=to_z)
        reset = layer(f"{gru}r1")(graph, hidden, "sigmoid", plus=to_r, gate=hidden)
        to_q = layer(f"{gru}q2", dilation=dilation)(graph, reset, plus=to_q)
        return layer(f"{gru}q1")(graph, reset, "tanh", plus=to_q, gate=z, kept=hidden)

    def heads(self, graph: ReplayGraph, hidden: Value) -> list[Value]:
        heads = [f"update_block.{name}" for name in ("ae", "delta", "weight")]
        shared = self._layer(*(f"{head}.0" for head in heads))(graph, hidden, "relu")
        parts = shared.split(*[self.architecture.head_width] * len(heads))
        return [self._layer(f"{head}.2")(graph, part) for head, part in zip(heads, parts, strict=True)]


def _correlation_level(graph: ReplayGraph, features: Value, number: int, int16: bool) -> Value:
    _, height, width, channels = features.shape
    rows, columns = (height >> number, width >> number) if min(height, width) >> number else (1, 1)
    rows, columns = rows + 2 * MARGIN, columns + 2 * MARGIN
    shape = (1, rows, -(-channels // 2), columns) if int16 else (1, rows, columns, channels)
    return graph.call("correlation_level" + "_int16" * int16, features, number, shapes=[shape])[0]
