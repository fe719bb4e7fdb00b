"""Adam, AdamW and Muon, with steps that never wait for the device, so that a CUDA graph can record them."""

import torch
from torch import Tensor, nn

from dynvo.sceneflow.precision import has_bfloat16
from dynvo.training.settings import Training

Moments = dict[int, dict[str, Tensor]]  # by the parameter's number

MOMENTUM = 0.95
NARROWEST = 16  # a layer with fewer inputs or outputs is left to AdamW
ADAM_SIZE = 0.2  # the usual root mean square of AdamW's update, over its rate


def orthogonalised(matrix: Tensor) -> Tensor:
    """With its singular values brought near 1, by Newton-Schulz steps with Jordan's coefficients."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x = (matrix / (matrix.norm() + 1e-12)).to(torch.bfloat16 if has_bfloat16(matrix.device) else matrix.dtype)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Optimiser:
    """torch's own Muon takes neither convolutions nor a rate on the device."""

    def __init__(self, network: nn.Module, settings: Training) -> None:
        self.parameters, self.weight_decay = list(network.parameters()), settings.weight_decay
        device = self.parameters[0].device
        self.rate = torch.zeros((), device=device)
        self.momenta = {
            number: torch.zeros_like(p)
            for number, p in enumerate(self.parameters)
            if settings.optimiser == "muon" and p.requires_grad and p.ndim == 4
            if min(len(p), p[0].numel()) >= NARROWEST
        }
        self.others = [number for number in range(len(self.parameters)) if number not in self.momenta]
        kind, beta2 = (torch.optim.Adam, 0.999) if settings.optimiser == "adam" else (torch.optim.AdamW, 0.99)
        self.adam = kind(
            [self.parameters[number] for number in self.others],
            self.rate,
            (0.9, beta2),
            weight_decay=self.weight_decay,
            fused=True,
            capturable=device.type == "cuda",
        )

    def set_rate(self, rate: float) -> None:
        self.rate.fill_(rate)

    @torch.no_grad()
    def step(self, skipped: Tensor) -> None:
        """No weight changes if `skipped` is 1."""
        self.adam.found_inf = skipped  # type: ignore[attr-defined]  # as torch's GradScaler says it
        self.adam.step()
        rate = self.rate * (1 - skipped)
        kept = 1 - rate * self.weight_decay
        for number, momentum in self.momenta.items():
            weight = self.parameters[number]
            assert weight.grad is not None
            gradient = weight.grad.nan_to_num_(0, 0, 0)
            ahead = gradient.lerp_(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM)  # Nesterov's
            # The channels are last in memory, so this makes no copy.
            update = orthogonalised(ahead.permute(0, 2, 3, 1).flatten(1))
            planes = weight.permute(0, 2, 3, 1).mul_(kept)
            planes.addcmul_(update.view_as(planes), rate, value=-ADAM_SIZE * max(update.shape) ** 0.5)

    def moments(self) -> Moments:
        adams = {self.others[n]: state for n, state in self.adam.state_dict()["state"].items()}
        return adams | {number: {"exp_avg": momentum} for number, momentum in self.momenta.items()}

    def restore(self, moments: Moments) -> None:
        for number, state in moments.items():
            parameter = self.parameters[number]
            # The fused update walks memory in order, so each moment must be laid out as its parameter is.
            placed = {
                name: value.to(parameter.device)
                if name == "step"
                else torch.empty_like(parameter).copy_(value)
                for name, value in state.items()
            }
            if number in self.momenta:
                self.momenta[number] = placed["exp_avg"]
            else:
                self.adam.state[parameter] = placed
