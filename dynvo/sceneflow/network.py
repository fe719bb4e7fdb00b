"""RAFT-3D: two RGB-D frames in, an SE(3) motion for each cell of the first one out."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from dynvo.sceneflow import correlation, dense_se3, induced, laplacian, lite, parity, patches, se3
from dynvo.sceneflow.architecture import Architecture
from dynvo.sceneflow.convolution import Conv, chain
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
        self.cnet = ResNetContext(outputs) if a.traits.resnet_context else chain(*shared)
        self.update_block = UpdateBlock(a)

    def encode(self, image: Tensor, grey: Tensor, inverse_depth: Tensor, scale: Tensor) -> Encoded:
        features, trunk = (planes.permute(0, 2, 3, 1) for planes in self.fnet(image))
        features = features.float()
        features = lite.normalised(features) if self.architecture.traits.unit_features else features / 4
        return Encoded(image, grey, inverse_depth, scale, features, trunk)

    def context(self, frame: Encoded, cell_inverse_depth: Tensor) -> tuple[Tensor, ...]:
        """The first hidden state, and what is added to each iteration's inputs."""
        a = self.architecture
        if a.traits.resnet_context:
            planes = frame.image
        else:
            planes = lite.with_depth(frame.trunk, cell_inverse_depth).permute(0, 3, 1, 2)
        hidden, context = self.cnet(planes).split([a.hidden, 3 * a.hidden], 1)
        return hidden.contiguous(memory_format=torch.channels_last).tanh(), context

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
        a, traits, update = self.architecture, self.architecture.traits, self.update_block
        device, twins = intrinsics.device, self.twins
        if not twins:
            parity.require_sound(device)
        look_up = (correlation.Twin if twins else correlation.Kernel)(
            first.features, second.features, a.levels
        )
        induce, compare, smooth, solve = (
            layer.twin if twins else layer.kernel for layer in (induced, patches, laplacian, dense_se3)
        )
        cell_inverse_depth, coarse = lite.coarse_grid(
            first.inverse_depth, first.scale, intrinsics, traits.grid_origin
        )
        hidden, context = self.context(first, cell_inverse_depth)
        field = se3.identity(*cell_inverse_depth.shape, device=device) if field is None else field
        embedding = (
            cell_inverse_depth.new_zeros(*cell_inverse_depth.shape, a.embedding) if a.laplacian else None
        )
        cell_inverse_depth2 = centres(second.inverse_depth).abs() / first.scale[:, None, None]
        frames = first.grey, first.inverse_depth, second.grey, second.inverse_depth, intrinsics

        for _ in range(iterations):
            field = field.detach()
            points, seen, motion = induce(field, cell_inverse_depth, coarse)
            if traits.patch_cues:
                cues = compare(lite.in_metres(field, first.scale), *frames)
                motion = lite.with_cues(motion, cues, first.scale)
            else:
                cues = 10 * (sample(cell_inverse_depth2, seen)[..., None] - seen[..., 2:])
                motion = torch.cat([motion, cues], -1).clamp_(-50, 50)
            hidden = update(hidden, context, look_up(seen), motion, embedding)

            rigidity = update.read(update.ae, hidden)
            if a.laplacian:
                edges = 5 * functional.softplus(update.read(update.ae_wts, hidden))
                with torch.autocast(device.type, enabled=False):
                    embedding = rigidity = smooth(rigidity, edges)
            revision, logits = update.read(update.delta, hidden), update.read(update.weight, hidden)
            if traits.patch_cues:
                target, confidence = lite.targets(seen, motion, revision, logits)
            else:
                target, confidence = seen + revision, logits.sigmoid()
            rigidity = traits.embedding_gain * rigidity
            with torch.autocast(device.type, enabled=False):
                field = solve(
                    field,
                    points,
                    target,
                    confidence,
                    rigidity,
                    coarse,
                    reach * a.radius,
                    traits.exact_jacobian,
                )
            yield Step(field, target, confidence, rigidity, hidden.permute(0, 2, 3, 1))
