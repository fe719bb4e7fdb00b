"""The recurrent update and its heads. Attribute names are the official checkpoints' keys."""

import torch
from torch import Tensor, nn

from dynvo.imaging.grid import CELL
from dynvo.sceneflow.architecture import CUES, WINDOW, Architecture
from dynvo.sceneflow.convolution import Conv, chain


class ConvGRU(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.convz1, self.convr1, self.convq1 = (Conv(width, width, 3) for _ in range(3))
        self.convz2, self.convr2, self.convq2 = (Conv(width, width, 3, dilation=dilation) for _ in range(3))

    def forward(self, hidden: Tensor, inputs: Tensor) -> Tensor:
        iz, ir, iq = inputs.chunk(3, 1)
        z = (self.convz1(hidden) + (self.convz2(hidden) + iz)).sigmoid_()
        reset = hidden * (self.convr1(hidden) + (self.convr2(hidden) + ir)).sigmoid_()
        return torch.lerp(hidden, (self.convq1(reset) + (self.convq2(reset) + iq)).tanh_(), z)


class UpdateBlock(nn.Module):
    """Takes and gives B×H×W×C float32 maps; `hidden` and `context` stay B×C×H×W."""

    def __init__(self, a: Architecture) -> None:
        super().__init__()
        self.traits = traits = a.traits
        gates, wide, slim = 3 * a.hidden, a.correlation_width, a.motion_width

        def head(outputs: int) -> nn.Module:
            return chain(Conv(a.hidden, a.head_width, 3), Conv(a.head_width, outputs, 1))

        lookup = Conv(a.levels * WINDOW, wide, traits.lookup_size)
        self.corr_enc = chain(lookup, Conv(wide, wide, 3), Conv(wide, gates, 1))
        motions = 8 + (CUES if traits.patch_cues else 1)
        self.flow_enc = chain(Conv(motions, slim, traits.motion_size), Conv(slim, gates, 1))
        self.gru = ConvGRU(a.hidden, a.dilation)
        self.ae, self.weight, self.mask = head(a.embedding), head(3), head(9 * CELL * CELL)
        self.delta = head(6 if traits.patch_cues else 3)
        if a.laplacian:
            self.ae_enc, self.ae_wts = Conv(a.embedding, gates, 3), head(2)

    def forward(
        self, hidden: Tensor, context: Tensor, lookup: Tensor, motion: Tensor, embedding: Tensor | None
    ) -> Tensor:
        def planes(x: Tensor) -> Tensor:
            return x.to(hidden.dtype).permute(0, 3, 1, 2)

        inputs = self.flow_enc(planes(motion)) + (self.corr_enc(planes(lookup)) + context)
        if embedding is not None:
            inputs = self.ae_enc(planes(embedding)) + inputs
        return self.gru(hidden, inputs)

    def read(self, head: nn.Module, hidden: Tensor) -> Tensor:
        output = head(hidden).permute(0, 2, 3, 1).float()
        if (limit := self.traits.gradient_limit) and output.requires_grad:
            output.register_hook(lambda gradient: torch.where(gradient.abs() <= limit, gradient, 0))
        return output
