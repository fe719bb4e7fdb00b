"""SE(3) in lietorch's layout, batched and differentiable.

A pose is [tx ty tz qx qy qz qw] and a twist [translation, rotation], on the last axis. Others broadcast.
"""

import torch
from torch import Tensor

# Squared angles under which series replace the closed forms, which cancel badly there.
_SERIES_BELOW = {torch.float32: 1e-1, torch.float64: 1e-4}


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return torch.linalg.cross(*torch.broadcast_tensors(a, b))


def _rotate(quaternion: Tensor, points: Tensor) -> Tensor:
    vector, scalar = quaternion[..., :3], quaternion[..., 3:]
    crossed = 2 * _cross(vector, points)
    return points + scalar * crossed + _cross(vector, crossed)


def identity(*shape: int, device: torch.device | None = None) -> Tensor:
    pose = torch.zeros(*shape, 7, device=device)
    pose[..., 6].fill_(1)
    return pose


def exp(twist: Tensor) -> Tensor:
    linear, angular = twist[..., :3], twist[..., 3:]
    square = angular.square().sum(-1, keepdim=True)
    small = square < _SERIES_BELOW[twist.dtype]
    angle = torch.where(small, 1, square).sqrt()  # the unused branch must stay finite for the gradient
    sine = torch.where(small, 1 / 2 - square * (1 / 48 - square / 3840), (angle / 2).sin() / angle)
    cosine = torch.where(small, 1 - square * (1 / 8 - square / 384), (angle / 2).cos())
    second = torch.where(small, 1 / 6 - square * (1 / 120 - square / 5040), (angle - angle.sin()) / angle**3)
    crossed = _cross(angular, linear)
    translation = linear + 2 * sine.square() * crossed + second * _cross(angular, crossed)
    return torch.cat([translation, sine * angular, cosine], -1)


def log(pose: Tensor) -> Tensor:
    """The twist whose rotation is at most π."""
    quaternion = torch.where(pose[..., 6:] < 0, -pose[..., 3:], pose[..., 3:])
    translation, vector, cosine = pose[..., :3], quaternion[..., :3], quaternion[..., 3:]
    square = vector.square().sum(-1, keepdim=True)
    small = square < _SERIES_BELOW[pose.dtype] / 16
    sine = torch.where(small, 1, square).sqrt()
    half = torch.atan2(sine, cosine)
    angular = vector * torch.where(small, 2 + square * (1 / 3 + square * (3 / 20)), 2 * half / sine)
    second = torch.where(small, 1 / 12 + square / 180, (1 - half * cosine / sine) / (2 * half).square())
    crossed = _cross(angular, translation)
    return torch.cat([translation - crossed / 2 + second * _cross(angular, crossed), angular], -1)


def act(pose: Tensor, points: Tensor) -> Tensor:
    return _rotate(pose[..., 3:], points) + pose[..., :3]


def inverse(pose: Tensor) -> Tensor:
    quaternion = torch.cat([-pose[..., 3:6], pose[..., 6:]], -1)
    return torch.cat([-_rotate(quaternion, pose[..., :3]), quaternion], -1)


def compose(a: Tensor, b: Tensor) -> Tensor:
    """The pose that applies b, then a."""
    va, wa, vb, wb = a[..., 3:6], a[..., 6:], b[..., 3:6], b[..., 6:]
    vector = wa * vb + wb * va + _cross(va, vb)
    return torch.cat([act(a, b[..., :3]), vector, wa * wb - (va * vb).sum(-1, keepdim=True)], -1)


def matrix(pose: Tensor) -> Tensor:
    eye = torch.eye(4, dtype=pose.dtype, device=pose.device)
    rotation = _rotate(pose[..., None, 3:], eye[:3, :3]).mT
    upper = torch.cat([rotation, pose[..., :3, None]], -1)
    return torch.cat([upper, eye[3:].expand(*pose.shape[:-1], 1, 4)], -2)


def scaled(pose: Tensor, scale: Tensor | float) -> Tensor:
    """The same motion in a scene whose lengths are multiplied by `scale`."""
    return torch.cat([pose[..., :3] * scale, pose[..., 3:]], -1)
