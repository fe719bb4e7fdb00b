"""Which keyframes show what a frame shows, by an LSH forest on binary descriptors. It needs no vocabulary.

Each of a descriptor's eight words is a key in a sorted table, where its neighbours share the longest prefix
with it. The tables are a few sorted runs that double in length (the logarithmic method), so adding and
searching both take a time that is polylogarithmic in the map's size.
"""

import numpy as np

WORDS = 8  # of 32 bits
ROW_BITS = 29  # an entry is the word's number, the word, and the descriptor's row
ROW_MASK = np.uint64(2**ROW_BITS - 1)
NEIGHBOURS = np.arange(-2, 2)
MAX_DISTANCE = 50  # Hamming, of 256 bits


class PlaceIndex:
    def __init__(self) -> None:
        self._runs: list[np.ndarray] = []  # longest first
        self._descriptors, self._keyframes = np.empty((0, 4), np.uint64), np.empty(0, np.int32)  # with room
        self._rows = 0

    def add(self, keyframe: int, descriptors: np.ndarray) -> None:
        """N×32 bytes, of the keyframe with this number."""
        start, self._rows = self._rows, self._rows + len(descriptors)
        if start == self._rows:
            return
        if self._rows > len(self._keyframes):
            self._descriptors = np.resize(self._descriptors, (2 * self._rows, 4))
            self._keyframes = np.resize(self._keyframes, 2 * self._rows)
        self._descriptors[start : self._rows] = descriptors.view(np.uint64)
        self._keyframes[start : self._rows] = keyframe
        run = (_keys(descriptors) | np.arange(start, self._rows, dtype=np.uint64)[:, None]).ravel()
        while self._runs and len(self._runs[-1]) <= 2 * len(run):
            run = np.concatenate([self._runs.pop(), run])
        self._runs.append(np.sort(run))

    def keep_only(self, keyframes: list[int]) -> None:
        """Frees the memory of all others."""
        stays = np.isin(self._keyframes[: self._rows], keyframes)
        before = np.cumsum(~stays, dtype=np.uint64)  # the rows that go, up to each one
        runs = ((run, (run & ROW_MASK).astype(np.intp)) for run in self._runs)
        self._runs = [kept for run, rows in runs if len(kept := (run - before[rows])[stays[rows]])]
        self._descriptors = self._descriptors[: self._rows][stays]
        self._keyframes = self._keyframes[: self._rows][stays]
        self._rows = len(self._keyframes)

    def votes(self, descriptors: np.ndarray, count: int) -> np.ndarray:
        """For each of `count` keyframes. A descriptor's vote is shared by all in which it is found."""
        if not self._runs:
            return np.zeros(count)
        keys = _keys(descriptors).ravel()
        order = keys.argsort()  # a search for sorted keys stays in the cache
        keys, asking = keys[order], order // WORDS
        found = [run.take(run.searchsorted(keys)[:, None] + NEIGHBOURS, mode="clip") for run in self._runs]
        rows = (np.hstack(found) & ROW_MASK).astype(np.intp)
        bits = np.bitwise_count(self._descriptors.take(rows, 0) ^ descriptors.view(np.uint64)[asking, None])
        key, neighbour = np.nonzero(bits.astype(np.uint16) @ np.ones(4, np.uint16) <= MAX_DISTANCE)
        pairs = np.unique(asking[key] * count + self._keyframes[rows[key, neighbour]])
        voters, keyframes = np.divmod(pairs, count)
        return np.bincount(keyframes, np.bincount(voters)[voters] ** -0.5, count)


def _keys(descriptors: np.ndarray) -> np.ndarray:
    numbers = np.arange(WORDS, dtype=np.uint64) << np.uint64(32)
    return (descriptors.view(np.uint32) | numbers) << np.uint64(ROW_BITS)
