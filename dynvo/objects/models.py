"""The four learnt models of movers, and their file. pipelines/train_movers.py trains them.

None sees the image or the flow network's insides, so they know no classes and serve any checkpoint.
"""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy

from dynvo.objects.cell_cues import LARGEST_CUE, STATE, Cues
from dynvo.runtime.native import kernels, threads
from dynvo.sceneflow.cpu.convolution import Convolution, bounded
from dynvo.sceneflow.cpu.replay import ReplayGraph, ReplayGraphs, Value

SHIPPED = Path(__file__).parents[1] / "weights" / "movers.safetensors"
FORMAT = 1
DILATIONS = 1, 2, 4, 1  # of the cell network's residual blocks
Weights = dict[str, np.ndarray]


@cache
def shipped() -> Weights:
    return safetensors.numpy.load_file(SHIPPED)


def save(weights: Weights, path: Path) -> None:
    safetensors.numpy.save_file(weights, path, {"dynvo": json.dumps({"format": FORMAT})})


class Models:
    def __init__(self, weights: Weights) -> None:
        def layer(name: str, dilation: int = 1) -> Convolution:
            weight, bias = weights[f"cells.{name}.weight"], weights[f"cells.{name}.bias"]
            return Convolution(weight, bias, kernels.has_int16(), dilation=dilation)

        self.mix, self.narrow, self.head = map(layer, ("mix", "narrow", "head"))
        self.blocks = [layer(f"blocks.{n}", dilation) for n, dilation in enumerate(DILATIONS)]
        self.graphs = ReplayGraphs()
        self.tracks, self.pairs, self.claims = (
            [weights[key] for key in sorted(weights) if key.startswith(name)]
            for name in ("tracks.", "pairs.", "claims.")
        )

    def judging_cells(self, cues: Cues, first: Sequence = ()) -> AbstractContextManager[list[np.ndarray]]:
        """Runs the recurrent network beside a block, after the `first` calls. `Cells.of` reads its output."""
        return self.graphs.running("cells", self._cell_network, cues.values[None], first=first)

    def _cell_network(self, graph: ReplayGraph, x: Value) -> list[Value]:
        x = self.narrow(graph, self.mix(graph, bounded(x, LARGEST_CUE), "relu"), "relu")
        for block in self.blocks:
            x = block(graph, x, kept=x)
        return [self.head(graph, x, "tanh", activated=STATE)]

    def judge_tracks(self, features: np.ndarray) -> np.ndarray:
        """The chance that each is a mover."""
        return 0.5 + 0.5 * np.tanh(perceptron(self.tracks, features) / 2)

    def judge_claims(self, features: np.ndarray) -> np.ndarray:
        """The log-odds that each claim's cell belongs to its track."""
        return perceptron(self.claims, features)

    def judge_pairs(self, features: np.ndarray) -> np.ndarray:
        """The log-odds that each pair's part belongs to its track."""
        return perceptron(self.pairs, features)


def perceptron(layers: list[np.ndarray], features: np.ndarray) -> np.ndarray:
    """Log-odds. Each layer has a row for each input, and then the bias; ReLUs lie between them."""
    log_odds = np.empty(len(features), np.float32)
    kernels.perceptron(layers, features.astype(np.float32, copy=False), log_odds, threads())
    return log_odds
