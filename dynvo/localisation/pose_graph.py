"""Joint adjustment of keyframe poses from what alignments say of each pair."""

from typing import NamedTuple

import numpy as np

from dynvo.geometry.se3 import adjoint, from_vector, inverse, to_vector

WINDOW = 24  # keyframes adjusted at once
OUTLIER = 30  # squared deviations at which a link counts half


class Link(NamedTuple):
    motion: np.ndarray  # from the second keyframe's camera into the first's
    information: np.ndarray  # of a twist in the first's camera
    measurements: int = 1


class PoseGraph:
    def __init__(self) -> None:
        self.links: dict[int, dict[int, Link]] = {}  # by the later keyframe's number, then the earlier's

    def link(self, first: int, second: int, motion: np.ndarray, information: np.ndarray) -> None:
        """`first` is the earlier. A pair's measurements share errors, so they are averaged, not summed."""
        links = self.links.setdefault(second, {})
        if old := links.get(first):
            total = old.measurements * old.information + information
            shift = np.linalg.solve(total, information @ to_vector(motion @ inverse(old.motion)))
            links[first] = Link(
                from_vector(shift) @ old.motion, total / (old.measurements + 1), old.measurements + 1
            )
        else:
            links[first] = Link(motion, information)

    def adjust(self, poses: np.ndarray, numbers: list[int]) -> None:
        """One Gauss-Newton step, in place, on these keyframes. Those that they are linked to stand still."""
        numbers = sorted(
            n for n in numbers if n in self.links
        )  # one with no earlier link is an island's origin
        place = {number: n for n, number in enumerate(numbers)}
        pairs = [(a, b, link) for b in numbers for a, link in self.links[b].items()]
        if not pairs:
            return
        first, second, links = zip(*pairs, strict=True)
        near = inverse(poses[numbers[-1]])  # twists are taken in this frame, which keeps them well scaled
        a, b = near @ poses[list(first)], near @ poses[list(second)]
        error = to_vector(a @ np.array([link.motion for link in links]) @ inverse(b))
        back = adjoint(inverse(a))
        information = back.mT @ np.array([link.information for link in links]) @ back
        information /= 1 + error[:, None] @ information @ error[..., None] / OUTLIER

        signs = np.zeros((len(pairs), len(numbers) + 1))  # the last column takes those that stand still
        for sign, ends in ((-1, first), (1, second)):
            signs[np.arange(len(pairs)), [place.get(number, -1) for number in ends]] = sign
        signs, size = signs[:, :-1], 6 * len(numbers)
        blocks = (signs[:, :, None] * signs[:, None]).reshape(len(pairs), -1).T @ information.reshape(-1, 36)
        hessian = blocks.reshape(len(numbers), -1, 6, 6).swapaxes(1, 2).reshape(size, size)
        steps = np.linalg.solve(
            hessian + np.eye(size), (signs.T @ (information @ error[..., None])[..., 0]).ravel()
        )
        poses[numbers] = inverse(near) @ from_vector(steps.reshape(-1, 6)) @ near @ poses[numbers]
