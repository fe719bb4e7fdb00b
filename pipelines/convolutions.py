"""Time lite's convolutional parts on one thread: dynvo's kernel, torch's oneDNN and ONNX Runtime.

pip install onnx onnxruntime
python pipelines/convolutions.py
DYNVO_ISA=avx2 ONEDNN_MAX_CPU_ISA=AVX2 python pipelines/convolutions.py    # ONNX Runtime has no such switch

Each gets a whole part, so that it can fuse layers and keep its own memory layout between them.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from io import BytesIO
from time import thread_time
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from dynvo.runtime import native
from dynvo.sceneflow.architecture import CUES, WINDOW
from dynvo.sceneflow.cpu.lite import CpuLite
from dynvo.sceneflow.cpu.replay import ReplayGraph, Value, Work
from dynvo.sceneflow.network import Raft3D
from dynvo.sceneflow.precision import has_bfloat16
from dynvo.sceneflow.shipped import read_shipped
from dynvo.sceneflow.weights import load

ROWS, COLUMNS = 30, 40  # the cells of a 320×240 image
Runs = Iterator[tuple[str, Callable[[], Any]]]


class Iteration(nn.Module):
    """The update and its heads. All maps are 1×C×H×W."""

    def __init__(self, network: Raft3D) -> None:
        super().__init__()
        self.block, self.context = network.update_block, network.get_submodule("cnet.2")

    def forward(self, hidden: Tensor, context: Tensor, lookup: Tensor, motion: Tensor) -> list[Tensor]:
        context = self.context(context)[:, hidden.shape[1] :]
        hidden = self.block(hidden, context, lookup.movedim(1, 3), motion.movedim(1, 3), None)
        return [head(hidden) for head in (self.block.ae, self.block.delta, self.block.weight)]


def iteration(lite: CpuLite, graph: ReplayGraph, *maps: Value) -> list[Value]:
    return lite.heads(graph, lite.update(graph, *maps))


def ours(work: Callable[[CpuLite], Work], arrays: list[np.ndarray]) -> Runs:
    for int16 in sorted({False, native.kernels.has_int16()}):
        lite = CpuLite(*read_shipped(), int16)
        yield f"dynvo, {'int16' if int16 else 'float32'}", partial(lite.graphs.run, "", work(lite), *arrays)


def others(module: nn.Module, inputs: list[Tensor]) -> Runs:
    for kind in [torch.float32] + [torch.bfloat16] * has_bfloat16(torch.device("cpu")):
        layout: dict[str, Any] = {"dtype": kind, "memory_format": torch.channels_last}
        yield f"oneDNN, {kind}", partial(deepcopy(module).to(**layout), *(x.to(**layout) for x in inputs))
    file: Any = BytesIO()
    torch.onnx.export(module, tuple(inputs), file, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    feed = {given.name: x.numpy() for given, x in zip(session.get_inputs(), inputs, strict=True)}
    yield "ONNX Runtime, float32", partial(session.run, None, feed)


def seconds(run: Callable[[], Any]) -> float:
    began = thread_time()
    run()
    return thread_time() - began


@torch.no_grad()
def main() -> None:
    torch.set_num_threads(1)
    network = load("lite")
    a, image = network.architecture, torch.randn(1, 1, 8 * ROWS, 8 * COLUMNS)
    maps = [torch.randn(1, n, ROWS, COLUMNS) for n in (a.hidden, a.hidden, a.levels * WINDOW, 8 + CUES)]
    arrays = [m.movedim(1, 3).contiguous().numpy() for m in maps]
    parts = {
        "encoder": [*ours(lambda lite: lite.features, [image.numpy()]), *others(network.fnet, [image])],
        "update": [*ours(lambda lite: partial(iteration, lite), arrays), *others(Iteration(network), maps)],
    }
    for part, runs in parts.items():
        # In turns, so that all meet the same load.
        times = np.array([[min(seconds(run) for _ in range(5)) for _, run in runs] for _ in range(10)])
        for (name, _), median in zip(runs, np.median(times, 0), strict=True):
            print(f"{part:8} {name:24} {1000 * median:6.2f} ms")


if __name__ == "__main__":
    main()
