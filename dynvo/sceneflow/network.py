"""RAFT-3D: two RGB-D frames in, an SE(3) motion for each cell of the first one out."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from dynvo.imaging.grid import CENTRE
from dynvo.sceneflow import correlation, dense_se3, induced, laplacian, lite, parity, patches, se3
from dynvo.sceneflow.architecture import Architecture
from dynvo.sceneflow.convolution import Chain, Conv
from dynvo.sceneflow.encoders import FeatureEncoder, ResNetContext
from dynvo.sceneflow.maps import Encoded, Step
from dynvo.sceneflow.projection import centres, sample
from dynvo.sceneflow.update import UpdateBlock


class Raft3D(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = a = architecture
        self.twins = False  # use plain torch even where there are kernels
        self.fnet = FeatureEncoder(a)
        outputs = 4 * a.hidden
        shared = [Conv(a.stages[-1][0] + 4, a.hidden, 3), Conv(a.hidden, outputs, 1)]
        self.cnet = ResNetContext(outputs) if a.official else Chain(*shared)
        self.update_block = UpdateBlock(a)

    def encode(self, image: Tensor, grey: Tensor, inverse_depth: Tensor, scale: Tensor) -> Encoded:
        features, trunk = (planes.permute(0, 2, 3, 1) for planes in self.fnet(image))
        features = features.float() / 4 if self.architecture.official else lite.normalised(features.float())
        return Encoded(image, grey, inverse_depth, scale, features, trunk)

    def context(self, frame: Encoded, cell_inverse_depth: Tensor) -> tuple[Tensor, ...]:
        """The first hidden state, and what is added to each iteration's inputs."""
        a = self.architecture
        if a.official:
            hidden, context = self.cnet(frame.image).split([a.hidden, 3 * a.hidden], 1)
            return hidden.contiguous(memory_format=torch.channels_last).tanh(), context
        inputs = lite.with_depth(frame.trunk, cell_inverse_depth).permute(0, 3, 1, 2)
        return self.cnet(inputs, then="tanh", activated=a.hidden).split([a.hidden, 3 * a.hidden], 1)

    def forward(
        self,
        first: Encoded,
        second: Encoded,
        intrinsics: Tensor,
        iterations: int,
        field: Tensor | None = None,
        reach: int = 1,
    ) -> Iterator[Step]:
        """Both frames' depths are multiplied by `first.scale`; a starting `field` is at that scale too.

        `reach` multiplies Dense-SE3's radius.
        """
        a, update = self.architecture, self.update_block
        device, twins = intrinsics.device, self.twins
        if not twins:
            parity.require_sound(device)
        look_up = (correlation.Twin if twins else correlation.Kernel)(
            first.features, second.features, a.levels
        )
        induce, compare, smooth, solve = (
            layer.twin if twins else layer.kernel for layer in (induced, patches, laplacian, dense_se3)
        )
        # The official grid ignores where its depths were taken.
        cell_inverse_depth, coarse = lite.coarse_grid(
            first.inverse_depth, first.scale, intrinsics, 0 if a.official else CENTRE
        )
        hidden, context = self.context(first, cell_inverse_depth)
        field = se3.identity(*cell_inverse_depth.shape, device=device) if field is None else field
        embedding = (
            cell_inverse_depth.new_zeros(*cell_inverse_depth.shape, a.embedding) if a.laplacian else None
        )
        if a.official:
            cell_inverse_depth2 = centres(second.inverse_depth).abs() / first.scale[:, None, None]

        for _ in range(iterations):
            field = field.detach()
            points, seen, motion = induce(field, cell_inverse_depth, coarse)
            if a.official:
                cues = 10 * (sample(cell_inverse_depth2, seen)[..., None] - seen[..., 2:])
                motion = torch.cat([motion, cues], -1).clamp_(-50, 50)
            else:
                frames = first.grey, first.inverse_depth, second.grey, second.inverse_depth, intrinsics
                motion = lite.with_cues(
                    motion, compare(lite.in_metres(field, first.scale), *frames), first.scale
                )
            hidden = update(hidden, context, look_up(seen), motion, embedding)

            code = update.read(update.ae, hidden)
            if a.laplacian:
                edges = 5 * functional.softplus(update.read(update.ae_wts, hidden))
                with torch.autocast(device.type, enabled=False):
                    embedding = code = smooth(code, edges)
            revision, logits = update.read(update.delta, hidden), update.read(update.weight, hidden)
            if a.official:
                target, confidence, code = seen + revision, logits.sigmoid(), code / 8
            else:
                target, confidence = lite.targets(seen, motion, revision, logits)
            with torch.autocast(device.type, enabled=False):
                field = solve(
                    field, points, target, confidence, code, coarse, reach * a.radius, not a.official
                )
            yield Step(field, target, confidence, code, hidden)
