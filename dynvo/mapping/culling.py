"""Which keyframes lose their samples, and so nearly all their memory. Their poses stay."""

import numpy as np

from dynvo.geometry.se3 import inverse
from dynvo.localisation.covisibility import view_change
from dynvo.localisation.keyframes import ONE_VISIT, Keyframes
from dynvo.localisation.localiser import CROWDED

REDUNDANT = 0.2  # the change of view within which one keyframe of the map stands for another
CONTRACTED_AT_ONCE = 4


class Culling:
    def __init__(self, keyframes: Keyframes, most: int) -> None:
        """Of those that are made from now on, `most` are kept. A loaded map's all stay."""
        self._keyframes, self._loaded = keyframes, len(keyframes.submaps)
        self._most = most + len(keyframes.kept)
        self._fresh: list[int] = []  # keyframes that have not yet left the local map
        self.over_limit = 0  # how many have gone for that reason

    def watch(self, number: int) -> None:
        self._fresh.append(number)

    def cull(self) -> None:
        keyframes = self._keyframes
        for number in [number for number in self._fresh if number not in keyframes.local.ways]:
            self._fresh.remove(number)
            if self._is_redundant(number):
                keyframes.kept.pop(number, None)
        if len(keyframes.local.ways) > CROWDED:  # or the graph of one room would grow without end
            dropped = sorted(keyframes.local.ways.keys() - keyframes.kept.keys())
            for number in [n for n in dropped if len(keyframes.graph.neighbours(n)) > 1][:CONTRACTED_AT_ONCE]:
                keyframes.contract(number)

    def hold_limit(self) -> None:
        while len(self._keyframes.kept) > self._most:
            del self._keyframes.kept[self._least_missed()]
            self.over_limit += 1

    def _is_redundant(self, number: int) -> bool:
        """Whether one just before it is much like it.

        Where the camera has been before, all stay: each would only be made again on the next visit.
        """
        keyframes = self._keyframes
        if any(second - first > ONE_VISIT for first, second in keyframes.graph.touching([number])):
            return False
        earlier = [
            n for n in range(number - ONE_VISIT, number) if n in keyframes.kept and n not in self._fresh
        ]
        earlier = [n for n in earlier if keyframes.submaps[n] == keyframes.submaps[number]]
        T_own_other = inverse(keyframes.T_world_keyframe[number]) @ keyframes.T_world_keyframe[earlier]
        return bool((view_change(T_own_other, keyframes.inverse_depths[number]) < REDUNDANT).any())

    def _least_missed(self) -> int:
        """The one that leaves the smallest gap along the path. The newest few are in use, and stay."""
        keyframes = self._keyframes
        numbers = np.fromiter(keyframes.kept, int)
        numbers = numbers[numbers >= self._loaded][:-ONE_VISIT]
        poses = keyframes.T_world_keyframe[numbers]
        gaps = view_change(inverse(poses[:-2]) @ poses[2:], keyframes.inverse_depths[numbers[1:-1]])
        return int(numbers[1 + gaps.argmin()])
