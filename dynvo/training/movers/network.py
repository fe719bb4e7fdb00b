"""The cell network in torch: the twin of objects/models.py's."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dynvo.objects.cell_cues import CUES, STATE, STATE_KEPT
from dynvo.objects.models import DILATIONS, Weights
from dynvo.sceneflow.convolution import Conv

WIDTH = 32


class CellNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix, self.narrow = Conv(CUES + STATE, 2 * WIDTH, 1), Conv(2 * WIDTH, WIDTH, 1)
        self.blocks = nn.ModuleList(Conv(WIDTH, WIDTH, 3, dilation=dilation) for dilation in DILATIONS)
        self.head = Conv(WIDTH, STATE + 3, 1)

    def forward(self, cues: Tensor, state: Tensor, sources: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
        """As `Models.judge_cells`, on B×h×w×C maps. See `Cues`; `sources` count on through the batch."""
        carried = functional.embedding_bag(
            sources, state.reshape(-1, STATE), mode="sum", per_sample_weights=STATE_KEPT * weights
        )
        x = torch.cat([cues, carried.view(state.shape)], 3).permute(0, 3, 1, 2)
        x = self.narrow(self.mix(x).relu_()).relu_()
        for block in self.blocks:
            x = (x + block(x)).relu_()
        out = self.head(x).permute(0, 2, 3, 1).float()
        return out[..., :STATE].tanh(), out[..., STATE], out[..., STATE + 1 :]

    def take(self, weights: Weights) -> "CellNetwork":
        self.load_state_dict({name: torch.tensor(weights[f"cells.{name}"]) for name in self.state_dict()})
        return self

    def give(self) -> Weights:
        return {
            f"cells.{name}": value.contiguous().numpy().copy() for name, value in self.state_dict().items()
        }
