"""Each CUDA kernel's grid, behind the name and the arguments that its CPU counterpart has.

A kernel trusts the sizes that it is given, so the shapes are checked here.
"""

from torch import Tensor

from dynvo.sceneflow.cuda.driver import Module

# As in csrc/cuda.
WARP, THREADS, MAX_THREADS = 32, 256, 1024
TILE_WIDTH, TILE_HEIGHT = 8, 4
EMBEDDING_WIDTHS = 8, 16, 32, 64
WINDOWS = 4  # in a block of the lookup


def _blocks(count: int, each: int) -> int:
    return -(-count // each)


def _require(*shapes: tuple[Tensor, tuple[int, ...]]) -> None:
    for tensor, shape in shapes:
        if tensor.shape != shape:
            raise ValueError(f"the arrays do not fit each other: {tuple(tensor.shape)} should be {shape}")


class Launches:
    def __init__(self, module: Module) -> None:
        self.launch = module.launch

    def _dense_se3(self, direction: str, inputs: tuple, *rest: Tensor) -> None:
        field, points, target, confidence, embedding, intrinsics, radius, exact = inputs
        batch, height, width, channels = embedding.shape
        grid = batch, height, width
        _require((field, (*grid, 7)), (intrinsics, (batch, 4)))
        _require(*((triples, (*grid, 3)) for triples in (points, target, confidence)))
        if channels > EMBEDDING_WIDTHS[-1]:
            raise ValueError("the embedding has too many channels")
        name = f"dense_se3_{direction}_{min(n for n in EMBEDDING_WIDTHS if n >= channels)}"
        tiles = _blocks(width, TILE_WIDTH), _blocks(height, TILE_HEIGHT), batch
        self.launch(name, tiles, THREADS, *inputs[:6], height, width, channels, radius, exact, *rest)

    def dense_se3_forward(self, *arguments: Tensor) -> None:
        self._dense_se3("forward", arguments[:8], *arguments[8:])

    def dense_se3_backward(self, *arguments: Tensor) -> None:
        step, hessian, by_step, *gradients = arguments[8:]
        cells, adjoint = step.numel() // 6, step.new_empty(step.shape)
        self.launch(
            "dense_se3_adjoint", (_blocks(cells, THREADS),), THREADS, hessian, by_step, cells, adjoint
        )
        self._dense_se3("backward", arguments[:8], step, adjoint, *gradients)

    def _lookup(self, name: str, features: Tensor, levels: list[Tensor], at: Tensor, rests: list) -> None:
        batch, cells, channels = features.shape
        _require((at, (batch, cells, 3)))
        for number, (level, rest) in enumerate(zip(levels, rests, strict=True)):
            _, rows, _, columns = level.shape
            _require((level, (batch, rows, channels, columns)))
            sizes = batch * cells, cells, rows, channels, columns, number, len(levels)
            self.launch(name, (_blocks(batch * cells, WINDOWS),), THREADS, features, level, at, *sizes, *rest)

    def lookup_forward(self, features: Tensor, levels: list[Tensor], at: Tensor, samples: Tensor) -> None:
        self._lookup("lookup_forward", features, levels, at, [[samples]] * len(levels))

    def lookup_backward(
        self,
        features: Tensor,
        levels: list[Tensor],
        at: Tensor,
        by_samples: Tensor,
        by_features: Tensor,
        by_levels: list[Tensor],
    ) -> None:
        rests = [[by_samples, by_features, by_level] for by_level in by_levels]
        self._lookup("lookup_backward", features, levels, at, rests)

    def induce(self, field: Tensor, inverse_depth: Tensor, intrinsics: Tensor, *outputs: Tensor) -> None:
        (batch, height, width), cells = inverse_depth.shape, inverse_depth.numel()
        _require((field, (batch, height, width, 7)), (intrinsics, (batch, 4)))
        blocks = (_blocks(cells, THREADS),)
        self.launch(
            "induce", blocks, THREADS, field, inverse_depth, intrinsics, cells, height, width, *outputs
        )

    def compare_patches(self, *arguments: Tensor) -> None:
        field, *images, intrinsics, cues = arguments
        batch, rows, columns = field.shape[:3]
        height, width, cells = 8 * rows, 8 * columns, batch * rows * columns
        _require((field, (batch, rows, columns, 7)), (intrinsics, (batch, 4)))
        _require(*((m, (batch, height, width)) for m in images))
        blocks = (_blocks(cells, WARP),)
        self.launch("compare_patches", blocks, THREADS, *arguments[:-1], cells, rows, columns, cues)

    def laplacian_solve(self, values: Tensor, weights: Tensor, smooth: Tensor) -> None:
        """Maps are B×C×H×W here."""
        batch, channels, height, width = values.shape
        _require((weights, (batch, 2, height, width)))
        cells, scratch = height * width, values.new_empty(4 * values.numel())
        threads = min(MAX_THREADS, WARP * _blocks(cells, WARP))
        self.launch(
            "laplacian_solve", (channels, batch), threads, values, weights, cells, width, scratch, smooth
        )
