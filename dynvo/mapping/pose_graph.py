"""Pose graph optimisation by GTSAM: the keyframes' poses that best fit their links. See docs/maps.md."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import gtsam
import numpy as np

from dynvo.geometry.se3 import adjoint, inverse, rigid
from dynvo.localisation.covisibility import Link, Pair

CAUCHY = gtsam.noiseModel.mEstimator.Cauchy(10)  # the Mahalanobis error at which a link counts half
FIXED = gtsam.noiseModel.Isotropic.Sigma(6, 1e-7)
TILTING = gtsam.noiseModel.Diagonal.Sigmas(np.repeat([0.3, 1e-3], 3))
GRAVITY = gtsam.noiseModel.Isotropic.Sigma(2, 0.03)  # radians: wide, since neighbours share their errors
ROTATION_FIRST = [3, 4, 5, 0, 1, 2]  # GTSAM's order of a twist
DAMPING_SIGMAS = 100, 1, 0.01  # metres or radians, tried in turn
CONVERGED = 1e-4  # metres or radians


class PoseGraph:
    """One problem."""

    def __init__(self) -> None:
        self._graph, self._values = gtsam.NonlinearFactorGraph(), gtsam.Values()
        self._origin: tuple[int, np.ndarray] | None = None

    def add_poses(self, numbers: Collection[int], T_world_keyframe: np.ndarray) -> None:
        for number in numbers:
            self._values.insert(number, gtsam.Pose3(T_world_keyframe[number]))

    def add_links(self, links: Mapping[Pair, Link], robust: bool = True) -> None:
        T_first_second = np.array([link.T_first_second for link in links.values()]).reshape(-1, 4, 4)
        informations = np.array([link.information for link in links.values()]).reshape(-1, 6, 6)
        to_first = adjoint(T_first_second)[..., ROTATION_FIRST]
        for pair, measured, information in zip(
            links, T_first_second, to_first.mT @ informations @ to_first, strict=True
        ):
            noise = gtsam.noiseModel.Gaussian.Information(information, False)
            loss = gtsam.noiseModel.Robust(CAUCHY, noise) if robust else noise
            self._graph.add(gtsam.BetweenFactorPose3(*pair, gtsam.Pose3(measured), loss))

    def hold(self, number: int) -> None:
        self._graph.addPriorPose3(number, self._values.atPose3(number), FIXED)

    def hold_origin(self, number: int, downs: Mapping[int, np.ndarray]) -> None:
        """In place of `hold`. `downs` are the directions of gravity that keyframes felt, in their cameras.

        The world's own is unknown. So the whole map may tilt while it is solved, and is put back afterwards.
        """
        if len(downs) < 2:
            return self.hold(number)
        down = gtsam.Unit3(sum(self._values.atPose3(n).rotation().rotate(felt) for n, felt in downs.items()))
        for n, felt in downs.items():
            self._graph.add(gtsam.AttitudeFactorPose3(n, down, GRAVITY, gtsam.Unit3(felt)))
        self._graph.addPriorPose3(number, origin := self._values.atPose3(number), TILTING)
        self._origin = number, origin.matrix()

    def step(self) -> bool:
        """One Gauss-Newton step, reweighted for the loss. Returns whether it has converged."""
        step = self._solve(self._graph.linearize(self._values))
        self._values = self._values.retract(step)
        return bool(np.abs(step.vector()).max() < CONVERGED)

    def _solve(self, linear: gtsam.GaussianFactorGraph) -> gtsam.VectorValues:
        """Kilometres of links can be too ill-conditioned for Cholesky's method. Levenberg's damping helps."""
        for sigma in DAMPING_SIGMAS:
            with suppress(RuntimeError):
                return linear.optimize()
            noise = gtsam.noiseModel.Isotropic.Sigma(6, sigma)
            for number in self._values.keys():  # noqa: SIM118, as it is no dict
                linear.add(number, np.eye(6), np.zeros(6), noise)
        return linear.optimize()

    def poses(self) -> np.ndarray:
        """T_world_keyframe, in the order of the keyframes' numbers."""
        rows = gtsam.utilities.extractPose3(self._values)
        poses = rigid(rows[:, :9].reshape(-1, 3, 3), rows[:, 9:])
        if self._origin:
            number, T_world_origin = self._origin
            poses = T_world_origin @ inverse(self._values.atPose3(number).matrix()) @ poses
        return poses
