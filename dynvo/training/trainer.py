"""One step of training: the loss of a batch, and the optimiser's update."""

import math

import torch
from torch import Tensor, nn

from dynvo.sceneflow.maps import Encoded
from dynvo.sceneflow.network import Raft3D
from dynvo.sceneflow.precision import has_bfloat16
from dynvo.training.losses import sequence_loss
from dynvo.training.process_group import ProcessGroup
from dynvo.training.samples import Sample
from dynvo.training.settings import Training

AUTHORS_PIXELS = 4 * 256 * 960  # in the smaller of their two batches


class Objective(nn.Module):
    """From a batch to its loss in one call, which is how DistributedDataParallel must see it."""

    def __init__(self, network: Raft3D, settings: Training) -> None:
        super().__init__()
        self.network, self.settings = network, settings

    def forward(self, batch: Sample) -> tuple[Tensor, dict[str, Tensor]]:
        network, settings = self.network, self.settings
        device = next(network.parameters()).device
        frames = [
            torch.cat([*map(torch.as_tensor, two)]).to(device)
            for two in zip(batch.first, batch.second, strict=True)
        ]
        batch = Sample(batch.first, batch.second, *(tensor.to(device) for tensor in batch[2:]))
        mixed = has_bfloat16(device) if settings.precision == "auto" else settings.precision == "bfloat16"
        with torch.autocast(device.type, torch.bfloat16, mixed):
            both = network.encode(*frames)
            first, second = (Encoded(*half) for half in zip(*(m.chunk(2) for m in both), strict=True))
            steps = list(network(first, second, batch.intrinsics, settings.iterations, batch.start))
            return sequence_loss(network, first, second, steps, batch, settings.loss)


def learning_rate(settings: Training, step: int) -> float:
    """For the step that follows `step` finished ones."""
    if settings.schedule == "plateau":
        done = (step + 1) / (settings.steps + 1)
        return settings.rate * min(done / 0.015, 1, (1 - done) / 0.6)
    peak = max(settings.steps / 1000 - 1, 0)
    if step < peak:
        low, away = 1 / 25, 1 - step / peak
    else:
        low, away = 1 / 250_000, (step - peak) / max(settings.steps - 1 - peak, 1)
    return settings.rate * (low + (1 - low) * (1 + math.cos(math.pi * away)) / 2)


class Trainer:
    def __init__(self, network: Raft3D, settings: Training, group: ProcessGroup) -> None:
        self.network, self.settings, self.group = network, settings, group
        network.train().to(group.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.objective = group.parallel(Objective(network, settings))
        kind, beta2 = (
            (torch.optim.AdamW, 0.99) if settings.optimiser == "adamw" else (torch.optim.Adam, 0.999)
        )
        self.optimiser = kind(
            network.parameters(), betas=(0.9, beta2), weight_decay=settings.weight_decay, fused=True
        )
        # The official heads drop gradient entries over a fixed size, and a mean over fewer pixels has larger
        # ones. Sent back at the size that it has in the authors' batches, a small batch keeps its gradient.
        share = min(1, settings.batch * math.prod(settings.size) / AUTHORS_PIXELS) / group.size
        self.loss_scale = share if network.architecture.traits.gradient_limit else 1

    def restore(self, moments: dict[int, dict[str, Tensor]]) -> None:
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        # The fused update walks memory in order, so each moment must be laid out as its parameter is.
        for parameter, state in self.optimiser.state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                state[name] = torch.empty_like(parameter).copy_(state[name])

    def learn(self, batch: Sample, step: int) -> dict[str, Tensor]:
        """Gives this process's figures. A step whose gradient is not finite changes nothing."""
        torch.manual_seed(self.settings.seed + step)
        loss, figures = self.objective(batch)
        self.optimiser.zero_grad()
        (loss * self.loss_scale).backward()
        for parameter in self.network.parameters():
            if parameter.grad is not None and self.loss_scale != 1:
                parameter.grad /= self.loss_scale
        finite = nn.utils.clip_grad_norm_(self.network.parameters(), 1).isfinite()
        if finite:
            self.optimiser.param_groups[0]["lr"] = learning_rate(self.settings, step)
            self.optimiser.step()
        return figures | {"skipped": (~finite).float()}
