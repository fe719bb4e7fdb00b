"""Distillation of one lite network into a narrower one."""

from collections import defaultdict
from functools import partial
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional

from dynvo.errors import ConfigError
from dynvo.sceneflow import weights
from dynvo.sceneflow.network import Raft3D
from dynvo.training.batches import Batches
from dynvo.training.optimisers import Optimiser
from dynvo.training.samples import Sample, encoded
from dynvo.training.settings import Training

NARROWED = "hidden", "correlation_width"
FREE = {"stages", "radius", "iterations", *NARROWED}  # all else must be the teacher's
BATCHES, WATCHED = 300, 15  # that the encoder learns from; of those, that rank the channels
ENCODER_RATE, ENCODER_BATCH, ENCODER_STEPS = 4e-3, 6, 10_000
CONTEXT, UPDATE = "cnet.0.weight", "update_block."
HEADS = [f"{UPDATE}{name}.0" for name in ("delta", "ae", "weight", "mask")]


def load_teacher(settings: Training) -> Raft3D:
    teacher = weights.load(str(settings.teacher)).requires_grad_(False)
    own, its = settings.architecture, teacher.architecture
    if own.official or own.laplacian or own.model_dump(exclude=FREE) != its.model_dump(exclude=FREE):
        raise ConfigError(f"{settings.teacher}: a teacher must be lite, and differ only in {sorted(FREE)}")
    if any(getattr(own, name) > getattr(its, name) for name in NARROWED):
        raise ConfigError(f"{settings.teacher}: is narrower than the network that it should teach")
    return teacher.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def first_student(settings: Training) -> Raft3D:
    """It has the teacher's strongest channels, and a new encoder that gives nearly the teacher's features."""
    teacher, student = load_teacher(settings), Raft3D(settings.architecture)
    student.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    batches = list(islice(Batches(settings).starting_at(0), BATCHES))
    with torch.no_grad():
        kept = _kept_channels(teacher, student, settings, batches[:WATCHED])
        for name, own in student.named_parameters():
            outputs, inputs = kept.get(name.rpartition(".")[0], (slice(None), slice(None)))
            if name == CONTEXT:  # its last inputs are the depth's, and the others the encoder's
                context = teacher.get_parameter(name)[outputs]
                own[:, -4:] = context[:, -4:]
            elif not name.startswith("fnet"):
                its = teacher.get_parameter(name)[outputs]
                own.copy_(its[:, inputs] if its.ndim == 4 else its)
        images = torch.cat([torch.as_tensor(batch.first.image) for batch in batches]).float()
        parts = [_answers(teacher, context, some) for some in images.split(ENCODER_BATCH)]
    _fit_encoder(student, images, [torch.cat(maps) for maps in zip(*parts, strict=True)], settings)
    return student


def _kept_channels(
    teacher: Raft3D, student: Raft3D, settings: Training, batches: list[Sample]
) -> dict[str, tuple[Tensor | slice, Tensor | slice]]:
    """Each narrowed layer's outputs and inputs: those that vary most, by the weights that read them."""
    spreads: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))

    def watch(name: str, _: nn.Module, given: tuple[Tensor]) -> None:
        spreads[name] = spreads[name] + given[0].std((0, 2, 3))

    readers = [["cnet.2"], [f"{UPDATE}corr_enc.2"], [f"{UPDATE}corr_enc.4"], HEADS[:3]]
    hooks = [teacher.get_submodule(n).register_forward_pre_hook(partial(watch, n)) for n, *_ in readers]
    for batch in batches:
        list(teacher(*encoded(teacher, batch), batch.intrinsics, settings.iterations, batch.start))
    for hook in hooks:
        hook.remove()

    def strongest(names: list[str]) -> Tensor:
        sizes = torch.cat([teacher.get_parameter(f"{n}.weight") for n in names]).square().sum((0, 2, 3))
        count = student.get_parameter(f"{names[0]}.weight").shape[1]
        return (spreads[names[0]] * sizes.sqrt()).argsort(descending=True, stable=True)[:count]

    (context, first, second, hidden), width = map(strongest, readers), teacher.architecture.hidden
    gates, every = torch.cat([hidden + width * n for n in range(3)]), slice(None)
    return {
        "cnet.0": (context, every),
        "cnet.2": (torch.cat([hidden, width + gates]), context),
        f"{UPDATE}corr_enc.0": (first, every),
        f"{UPDATE}corr_enc.2": (second, first),
        f"{UPDATE}corr_enc.4": (gates, second),
        f"{UPDATE}flow_enc.2": (gates, every),
        **{f"{UPDATE}gru.conv{gate}{n}": (hidden, hidden) for gate in "zrq" for n in (1, 2)},
        **dict.fromkeys(HEADS, (every, hidden)),
    }


def _answers(network: Raft3D, context: Tensor, images: Tensor) -> tuple[Tensor, Tensor]:
    """All that an encoder passes on: unit features, and its part in the `context` layer's sums."""
    features, trunk = network.fnet(images)
    return functional.normalize(features), functional.conv2d(trunk, context[:, :-4], padding=1)


def _fit_encoder(student: Raft3D, images: Tensor, wanted: list[Tensor], settings: Training) -> None:
    """Such a step takes a tenth of the time of a whole one."""
    layers, steps = (
        nn.ModuleList([student.fnet, student.get_submodule("cnet.0")]),
        min(settings.steps, ENCODER_STEPS),
    )
    optimiser = Optimiser(layers, settings.model_copy(update={"optimiser": "muon", "weight_decay": 0}))
    variances = [maps.var() for maps in wanted]
    for step in range(steps):
        chosen = torch.randint(len(images), (ENCODER_BATCH,))
        found = _answers(student, student.get_parameter(CONTEXT), images[chosen])
        errors = [functional.mse_loss(a, b[chosen]) for a, b in zip(found, wanted, strict=True)]
        layers.zero_grad()
        (torch.stack(errors) / torch.stack(variances)).sum().backward()
        optimiser.set_rate(ENCODER_RATE * min((step + 1) / 100, 1, 1.25 * (1 - step / steps)))
        optimiser.step(torch.zeros(()))
