"""One step of training: the loss of a batch, and the optimiser's update."""

import math

import torch
from torch import Tensor, nn

from dynvo.sceneflow.cuda.graphs import can_record
from dynvo.sceneflow.network import Raft3D
from dynvo.sceneflow.precision import has_bfloat16
from dynvo.training.distillation import load_teacher
from dynvo.training.losses import imitation_loss, sequence_loss
from dynvo.training.optimisers import Optimiser
from dynvo.training.process_group import ProcessGroup
from dynvo.training.samples import Sample, each_tensor, encoded
from dynvo.training.settings import Training

AUTHORS_PIXELS = 4 * 256 * 960  # in the smaller of their two batches
WARM_UP = 3  # steps before a GPU's are recorded: libraries and the optimiser set themselves up in them

Figures = dict[str, Tensor]


class Objective(nn.Module):
    """From a batch to its loss in one call, which is how DistributedDataParallel must see it."""

    def __init__(self, network: Raft3D, settings: Training) -> None:
        super().__init__()
        self.network, self.settings = network, settings
        self.teacher = load_teacher(settings) if settings.loss.imitation else None

    def forward(self, batch: Sample) -> tuple[Tensor, dict[str, Tensor]]:
        network, settings, device = self.network, self.settings, batch.depth.device
        given = batch.intrinsics, settings.iterations, batch.start
        mixed = has_bfloat16(device) if settings.precision == "auto" else settings.precision == "bfloat16"
        with torch.autocast(device.type, torch.bfloat16, mixed):
            first, second = encoded(network, batch)
            steps = list(network(first, second, *given))
            loss, figures = sequence_loss(network, first, second, steps, batch, settings.loss)
            if self.teacher:
                taught = list(self.teacher(*encoded(self.teacher, batch), *given))
                figures["imitation"] = (imitation := imitation_loss(steps, taught)).detach()
                loss = loss + settings.loss.imitation * imitation
            return loss, figures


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
        if settings.frozen_context and network.architecture.traits.resnet_context:
            for name, parameter in network.cnet.named_parameters():
                parameter.requires_grad_(name.startswith("uconv3"))
        for weight in (p for p in network.parameters() if p.ndim == 4 and p.requires_grad):
            if not (read := weight.any((0, 2, 3), keepdim=True)).all():  # pruned channels stay so
                weight.register_hook(read.mul)
        self.objective = group.parallel(Objective(network, settings).to(group.device))
        self.optimiser = Optimiser(network, settings)
        # The official heads drop gradient entries over a fixed size, and a mean over fewer pixels has larger
        # ones. Sent back at the size that it has in the authors' batches, a small batch keeps its gradient.
        share = min(1, settings.batch * math.prod(settings.size) / AUTHORS_PIXELS) / group.size
        self.loss_scale = share if network.architecture.traits.gradient_limit else 1
        # Launching a step's thousands of small kernels takes longer than running them.
        self._stream = (
            torch.cuda.Stream(group.device) if can_record(group.device) and group.size == 1 else None
        )
        self._recording: tuple[torch.cuda.CUDAGraph, Sample, Figures] | None = None
        self._launched = 0

    def learn(self, batch: Sample, step: int) -> Figures:
        """Gives this process's figures. A step whose gradient is not finite changes no weight."""
        self.optimiser.set_rate(learning_rate(self.settings, step))
        if self._stream is None:
            return self._step(batch)
        with torch.cuda.device(self.group.device):
            return self._replay(batch, self._stream)

    def _step(self, batch: Sample) -> Figures:
        self.network.zero_grad()
        loss, figures = self.objective(batch)
        (loss * self.loss_scale).backward()
        if self.loss_scale != 1:
            torch._foreach_div_(
                [p.grad for p in self.network.parameters() if p.grad is not None], self.loss_scale
            )
        skipped = (~nn.utils.clip_grad_norm_(self.network.parameters(), 1).isfinite()).float()
        self.optimiser.step(skipped)
        return figures | {"skipped": skipped}

    def _replay(self, batch: Sample, stream: torch.cuda.Stream) -> Figures:
        """`_step` as a CUDA graph."""
        if self._launched < WARM_UP:
            self._launched += 1
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                figures = self._step(batch)
            torch.cuda.synchronize()
            return figures
        if self._recording is None:
            graph, held = torch.cuda.CUDAGraph(), each_tensor(Tensor.clone, batch)
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                self._recording = graph, held, self._step(held)
        graph, held, figures = self._recording
        each_tensor(Tensor.copy_, held, batch)
        graph.replay()
        return {name: value.clone() for name, value in figures.items()}
