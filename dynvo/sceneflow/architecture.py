"""The sizes of the one network, and all that differs between the official variant and `lite`."""

from math import inf
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

from dynvo.imaging.grid import CENTRE

SIDE = 7  # of the correlation's window, in cells
WINDOW, MARGIN = SIDE * SIDE, SIDE + 1
CUES = 10  # see patches.py


class Traits(NamedTuple):
    # The encoders.
    colour: bool  # RGB into a 7×7 convolution; otherwise local contrast, in squares of pixels as channels
    stages: range  # how many the feature encoder may have
    instance_norm: bool
    unit_features: bool  # each cell's features have one length
    resnet_context: bool  # a ResNet-50; otherwise the context is drawn from the feature encoder and depth
    # An iteration.
    grid_origin: int  # the pixel of a cell that its intrinsics refer to. Its depth is always its centre's
    patch_cues: bool  # the update sees patches.py's cues, and may choose their step as its revision
    lookup_size: int  # of the first convolution of the correlations
    motion_size: int  # and of the motions
    embedding_gain: float
    exact_jacobian: bool  # in Dense-SE3. The authors' row for inverse depth is not
    edge_aware_upsampling: bool  # a pixel prefers the cells at its own depth, and the grid's border repeats
    # Training.
    gradient_limit: float | None  # the heads drop larger entries of their gradients
    bfloat16: bool  # trained in it, which is coarser than float16
    # Inference.
    warm_starts: bool  # trained to start from a predicted field
    cold_reach: int  # multiplies Dense-SE3's radius when the start is the identity
    max_pixels: float  # larger images are halved, since the network looks only so far
    max_threads: float  # small maps cannot be shared among more
    cpu_graphs: bool  # cpu/lite.py can run it


OFFICIAL = Traits(
    colour=True,
    stages=range(3, 4),
    instance_norm=True,
    unit_features=False,
    resnet_context=True,
    grid_origin=0,
    patch_cues=False,
    lookup_size=3,
    motion_size=7,
    embedding_gain=1 / 8,
    exact_jacobian=False,
    edge_aware_upsampling=False,
    gradient_limit=0.01,
    bfloat16=False,
    warm_starts=False,
    cold_reach=1,
    max_pixels=inf,
    max_threads=inf,
    cpu_graphs=False,
)
LITE = Traits(
    colour=False,
    stages=range(1, 5),
    instance_norm=False,
    unit_features=True,
    resnet_context=False,
    grid_origin=CENTRE,
    patch_cues=True,
    lookup_size=1,
    motion_size=3,
    embedding_gain=1,
    exact_jacobian=True,
    edge_aware_upsampling=True,
    gradient_limit=None,
    bfloat16=True,
    warm_starts=True,
    cold_reach=2,
    max_pixels=160_000,
    max_threads=4,
    cpu_graphs=True,
)


class Architecture(BaseModel):
    """Weights files store these fields. The defaults are the paper's plain model."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    official: bool = True  # chooses the traits
    stages: tuple[tuple[PositiveInt, PositiveInt], ...] = ((64, 2), (96, 2), (128, 2))  # channels, blocks
    features: PositiveInt = 128
    levels: PositiveInt = 4
    hidden: PositiveInt = 128
    correlation_width: PositiveInt = 256
    motion_width: PositiveInt = 128
    head_width: PositiveInt = 256
    embedding: PositiveInt = 32
    dilation: PositiveInt = 4
    laplacian: bool = False
    radius: PositiveInt = 32  # of Dense-SE3, in cells
    iterations: PositiveInt = 16
    # Depths are scaled so that this quantile of them lies at `scaled_depth`.
    depth_quantile: PositiveFloat = 0.02
    scaled_depth: PositiveFloat = 2.0

    @property
    def traits(self) -> Traits:
        return OFFICIAL if self.official else LITE

    @property
    def block(self) -> int:
        """The side of the squares of pixels that the feature encoder takes as channels."""
        return 1 if self.traits.colour else 16 >> len(self.stages)


PLAIN = Architecture()
LAPLACIAN = Architecture(embedding=16, dilation=3, laplacian=True)
