"""The thread pools that tracking uses.

Idle threads of one pool spin, and slow another down by a third. So a frame runs on OpenMP's, and on a single
thread while other work wants the cores. OpenCV gets only jobs too small for its own, whose count is left
alone: changing it while another thread is in OpenCV can end the process.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from threading import Lock
from time import perf_counter

import torch
from threadpoolctl import ThreadpoolController

from dynvo.runtime.native import kernels

STALLED, JAMMED = 2.5, 12  # times the quickest, of fixed work and of a whole frame
SLOW_MEETING = 0.002  # seconds
STRIKE = 4  # calm frames that make up for a stalled one
SHORTEST_PAUSE, LONGEST_PAUSE = 16, 512  # frames


class _Silenced:
    """Holds BLAS, whose setting is the whole process's, at one thread while any frame runs."""

    def __init__(self) -> None:
        self.lock, self.users = Lock(), 0
        self.blas = ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.before = [library.num_threads for library in self.blas]
                self._set([1] * len(self.blas))
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self._set(self.before)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(self.blas, counts, strict=True):
            library.set_num_threads(count)


_silenced = _Silenced()
_openmp = ThreadpoolController().select(user_api="openmp").lib_controllers


class Threads:
    """Results do not depend on the count, so it may follow the machine's load.

    A thread that loses its core holds up all the others. When that keeps happening, frames run on one
    thread for a while, and for longer each time that it happens again.
    """

    def __init__(self, most: int) -> None:
        self.most, self.quickest, self.quickest_frame = most, inf, inf
        self.frames = self.strikes = 0
        self.alone, self.pause = 0, SHORTEST_PAUSE  # frames left on one thread, and those of the next time

    @property
    def count(self) -> int:
        return 1 if self.alone else self.most

    @contextmanager
    def frame(self) -> Iterator[None]:
        self._check()
        before, began = torch.get_num_threads(), perf_counter()
        _set_openmp(self.count)
        try:
            with _silenced:
                yield
        finally:
            _set_openmp(before)
        seconds = perf_counter() - began
        if seconds > JAMMED * self.quickest_frame and not self.alone:
            self._withdraw()
        if self.frames:  # the first does less
            self.quickest_frame = min(self.quickest_frame, seconds)
        self.frames += 1

    def _check(self) -> None:
        """Threads that share a core wait a time slice at each meeting, and a frame has a hundred."""
        if self.count > 1 and all(_meeting(self.count) > SLOW_MEETING for _ in range(2)):  # one may wake them
            self._withdraw()

    @contextmanager
    def fixed_work(self, units: float) -> Iterator[None]:
        """Round work whose time for each unit is the same in every frame, unless threads stall."""
        began = perf_counter()
        yield
        self.learn((perf_counter() - began) / units)

    def learn(self, seconds: float) -> None:
        """From the time of work that is the same in every frame."""
        self.quickest = min(self.quickest, seconds)
        if self.alone:
            self.alone -= 1
        elif seconds < STALLED * self.quickest:
            self.strikes, self.pause = max(self.strikes - 1, 0), max(self.pause - 2, SHORTEST_PAUSE)
        elif self.strikes < 2 * STRIKE:
            self.strikes += STRIKE
        else:
            self._withdraw()

    def _withdraw(self) -> None:
        self.alone, self.pause = self.pause, min(4 * self.pause, LONGEST_PAUSE)


def _meeting(count: int) -> float:
    began = perf_counter()
    kernels.meet(count)
    return perf_counter() - began


def _set_openmp(count: int) -> None:
    for library in _openmp:  # for the calling thread alone
        library.set_num_threads(count)
