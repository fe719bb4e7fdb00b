"""Pose graph optimisation by GTSAM: the keyframes' poses that best fit their links. See docs/maps.md."""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain

import gtsam
import numpy as np

from dynvo.geometry.se3 import adjoint, inverse, rigid
from dynvo.localisation.covisibility import Link, Pair

CAUCHY = gtsam.noiseModel.mEstimator.Cauchy(10)  # the Mahalanobis error at which a link counts half
FIXED = gtsam.noiseModel.Isotropic.Sigma(6, 1e-7)
TILTING = gtsam.noiseModel.Diagonal.Sigmas(np.repeat([0.3, 1e-3], 3))
GRAVITY = gtsam.noiseModel.Isotropic.Sigma(2, 0.03)  # radians: wide, since neighbours share their errors
ROTATION_FIRST = [3, 4, 5, 0, 1, 2]  # GTSAM's order of a twist
DAMPING_SIGMAS = np.inf, 100, 1, 0.01  # metres or radians, tried in turn
CONVERGED = 1e-4  # metres or radians


class PoseGraph:
    """One problem. Each call of `add_links` makes a part of it, and the parts are eliminated in turn.

    That is the frontal method. It is quick while few keyframes have links in both earlier and later parts.
    """

    def __init__(self) -> None:
        self.has_converged = False
        self._priors, self._values = gtsam.NonlinearFactorGraph(), gtsam.Values()
        self._parts: list[gtsam.NonlinearFactorGraph] = []
        self._last_parts: dict[int, int] = {}  # by a keyframe's number: the last part that links it
        self._damping = 0  # in DAMPING_SIGMAS
        self._origin: tuple[int, np.ndarray] | None = None

    def add_poses(self, numbers: Collection[int], T_world_keyframe: np.ndarray) -> None:
        for number in numbers:
            self._values.insert(number, gtsam.Pose3(T_world_keyframe[number]))

    def add_links(self, links: Mapping[Pair, Link], robust: bool = True) -> None:
        T_first_second = np.array([link.T_first_second for link in links.values()]).reshape(-1, 4, 4)
        informations = np.array([link.information for link in links.values()]).reshape(-1, 6, 6)
        to_first, part = adjoint(T_first_second)[..., ROTATION_FIRST], gtsam.NonlinearFactorGraph()
        for pair, measured, information in zip(
            links, T_first_second, to_first.mT @ informations @ to_first, strict=True
        ):
            noise = gtsam.noiseModel.Gaussian.Information(information, False)
            loss = gtsam.noiseModel.Robust(CAUCHY, noise) if robust else noise
            part.add(gtsam.BetweenFactorPose3(*pair, gtsam.Pose3(measured), loss))
        self._last_parts |= dict.fromkeys(chain(*links), len(self._parts))
        self._parts.append(part)

    def hold(self, number: int) -> None:
        self._priors.addPriorPose3(number, self._values.atPose3(number), FIXED)

    def hold_origin(self, number: int, downs: Mapping[int, np.ndarray]) -> None:
        """In place of `hold`. `downs` are the directions of gravity that keyframes felt, in their cameras.

        The world's own is unknown. So the whole map may tilt while it is solved, and is put back afterwards.
        """
        if len(downs) < 2:
            return self.hold(number)
        down = gtsam.Unit3(sum(self._values.atPose3(n).rotation().rotate(felt) for n, felt in downs.items()))
        for n, felt in downs.items():
            self._priors.add(gtsam.AttitudeFactorPose3(n, down, GRAVITY, gtsam.Unit3(felt)))
        self._priors.addPriorPose3(number, origin := self._values.atPose3(number), TILTING)
        self._origin = number, origin.matrix()

    def step(self) -> Iterator[int]:
        """One Gauss-Newton step, reweighted for the loss. Yields the size of each piece of work."""
        eliminated: list[list[int]] = [[] for _ in self._parts]
        for number, last in self._last_parts.items():
            eliminated[last].append(number)
        front, conditionals = self._priors.linearize(self._values), []
        try:
            for part, numbers in zip(self._parts, eliminated, strict=True):
                yield part.size()
                front.push_back(part.linearize(self._values))
                self._damp(front, numbers)
                if part is not self._parts[-1] and numbers:
                    conditional, front = front.eliminatePartialSequential(numbers)
                    conditionals.append(conditional)
            step = front.optimize()
        except RuntimeError:  # kilometres of links can be too ill-conditioned for Cholesky's method
            if self._damping + 1 == len(DAMPING_SIGMAS):
                raise
            self._damping += 1
            yield from self.step()
            return
        for conditional in reversed(conditionals):
            yield conditional.size()
            step = conditional.optimize(step)
        self._values = self._values.retract(step)
        self.has_converged = bool(np.abs(step.vector()).max() < CONVERGED)

    def _damp(self, linear: gtsam.GaussianFactorGraph, numbers: list[int]) -> None:
        """Levenberg's damping, once it has been needed."""
        if self._damping:
            noise = gtsam.noiseModel.Isotropic.Sigma(6, DAMPING_SIGMAS[self._damping])
            for number in numbers:
                linear.add(number, np.eye(6), np.zeros(6), noise)

    def poses(self) -> np.ndarray:
        """T_world_keyframe, in the order of the keyframes' numbers."""
        rows = gtsam.utilities.extractPose3(self._values)
        poses = rigid(rows[:, :9].reshape(-1, 3, 3), rows[:, 9:])
        if self._origin:
            number, T_world_origin = self._origin
            poses = T_world_origin @ inverse(self._values.atPose3(number).matrix()) @ poses
        return poses
