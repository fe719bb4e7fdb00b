"""The recurrent update and its heads. Attribute names are the official checkpoints' keys."""

import torch
from torch import Tensor, nn

from dynvo.imaging.grid import CELL
from dynvo.sceneflow.architecture import Architecture
from dynvo.sceneflow.convolution import Chain, Conv
from dynvo.sceneflow.correlation import WINDOW
from dynvo.sceneflow.patches import CUES


class ConvGRU(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.convz1, self.convr1, self.convq1 = (Conv(width, width, 3) for _ in range(3))
        self.convz2, self.convr2, self.convq2 = (Conv(width, width, 3, dilation=dilation) for _ in range(3))

    def forward(self, hidden: Tensor, inputs: Tensor) -> Tensor:
        iz, ir, iq = inputs.chunk(3, 1)
        z = self.convz1.forward(hidden, self.convz2.forward(hidden, iz), "sigmoid")
        reset = self.convr1.forward(hidden, self.convr2.forward(hidden, ir), "sigmoid", gate=hidden)
        return self.convq1.forward(reset, self.convq2.forward(reset, iq), "tanh", gate=z, kept=hidden)


class UpdateBlock(nn.Module):
    """Takes and gives B×H×W×C float32 maps; `hidden` and `context` stay B×C×H×W."""

    def __init__(self, a: Architecture) -> None:
        super().__init__()
        self.official = a.official
        gates, wide, slim = 3 * a.hidden, a.correlation_width, a.motion_width

        def head(outputs: int) -> Chain:
            return Chain(Conv(a.hidden, a.head_width, 3), Conv(a.head_width, outputs, 1))

        lookup = Conv(a.levels * WINDOW, wide, 3 if a.official else 1)
        self.corr_enc = Chain(lookup, Conv(wide, wide, 3), Conv(wide, gates, 1))
        self.flow_enc = Chain(
            Conv(9, slim, 7) if a.official else Conv(8 + CUES, slim, 3), Conv(slim, gates, 1)
        )
        self.gru = ConvGRU(a.hidden, a.dilation)
        self.ae, self.weight, self.mask = head(a.embedding), head(3), head(9 * CELL * CELL)
        self.delta = head(3 if a.official else 6)
        if a.laplacian:
            self.ae_enc, self.ae_wts = Conv(a.embedding, gates, 3), head(2)

    def forward(
        self, hidden: Tensor, context: Tensor, lookup: Tensor, motion: Tensor, embedding: Tensor | None
    ) -> Tensor:
        def planes(x: Tensor) -> Tensor:
            return x.to(hidden.dtype).permute(0, 3, 1, 2)

        inputs = self.flow_enc(planes(motion), self.corr_enc(planes(lookup), context))
        if embedding is not None:
            inputs = self.ae_enc(planes(embedding), inputs)
        return self.gru(hidden, inputs)

    def read(self, head: nn.Module, hidden: Tensor) -> Tensor:
        output = head(hidden).permute(0, 2, 3, 1).float()
        if self.official and output.requires_grad:
            output.register_hook(lambda gradient: torch.where(gradient.abs() <= 0.01, gradient, 0))
        return output
