"""The thread pools that tracking uses.

Idle threads of one pool spin, and slow another down by a third. So a frame runs on OpenMP's pool alone, and
on fewer of its threads while other work wants the cores. OpenCV gets only jobs too small for its own pool,
whose size is left alone: changing it while another thread is in OpenCV can end the process.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from math import inf
from threading import Lock
from time import perf_counter

from threadpoolctl import LibController, ThreadpoolController

from dynvo.runtime import native

STALLED, JAMMED = 2.5, 12  # times the quickest, of fixed work and of a whole frame
SLOW_BARRIER = 0.002  # seconds
STRIKE = 4  # calm frames that make up for a stalled one
MIN_PAUSE, MAX_PAUSE = 16, 512  # frames
LATE_PACKAGES = "scipy.linalg", "torch"  # imported on first use, each with a pool of its own


@lru_cache(1)
def _libraries(*loaded: bool) -> list[LibController]:
    """Finding them takes longer than a frame, so it is repeated only when `loaded` changes."""
    return ThreadpoolController().lib_controllers


def _limit(kind: str, count: int) -> list[tuple[LibController, int]]:
    """Sets every "blas" or "openmp" library's threads, and gives what each had."""
    pools = _libraries(*(name in sys.modules for name in LATE_PACKAGES))
    before = [(pool, pool.num_threads) for pool in pools if pool.user_api == kind]
    for pool, _ in before:
        pool.set_num_threads(count)
    return before


def _restore(before: list[tuple[LibController, int]]) -> None:
    for pool, count in before:
        pool.set_num_threads(count)


class _SerialBlas:
    """Holds BLAS, whose setting is the whole process's, at one thread while any frame runs."""

    def __init__(self) -> None:
        self.lock, self.users = Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.before = _limit("blas", 1)
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                _restore(self.before)


_serial_blas = _SerialBlas()


class Threads:
    """Results do not depend on the count, so it may follow the machine's load.

    A thread that loses its core holds up all the others. When that keeps happening, the count is halved
    for a pause, which grows each time that it happens again (exponential backoff).
    """

    def __init__(self, most: int) -> None:
        self.most = self.count = most
        self.quickest = self.quickest_frame = inf
        self.frames = self.strikes = 0
        self.paused, self.pause = 0, MIN_PAUSE  # frames left on fewer threads, and those of the next time

    @contextmanager
    def frame(self) -> Iterator[None]:
        if native.single_threaded:
            self.most = self.count = 1
        # Threads that share a core wait a time slice at each barrier. The first one may have to wake them.
        while self.count > 1 and all(_barrier_time(self.count) > SLOW_BARRIER for _ in range(2)):
            self._back_off()
        before, began = _limit("openmp", self.count), perf_counter()  # for the calling thread alone
        try:
            with _serial_blas:
                yield
        finally:
            _restore(before)
        seconds = perf_counter() - began
        if self._is_slow(seconds, JAMMED * self.quickest_frame):
            self._back_off()
        if self.frames:  # the first does less
            self.quickest_frame = min(self.quickest_frame, seconds)
        self.frames += 1

    @contextmanager
    def fixed_work(self, units: float) -> Iterator[None]:
        """Around work whose time for each unit is the same in every frame, unless threads stall."""
        began = perf_counter()
        yield
        self.learn((perf_counter() - began) / units)

    def learn(self, seconds: float) -> None:
        """From the time of work that is the same in every frame."""
        self.quickest = min(self.quickest, seconds)
        if self._is_slow(seconds, STALLED * self.quickest):
            if self.strikes < 2 * STRIKE:
                self.strikes += STRIKE
            else:
                self._back_off()
        elif self.paused:
            self.paused -= 1
            self.count = self.count if self.paused else self.most
        else:
            self.strikes, self.pause = max(self.strikes - 1, 0), max(self.pause - 2, MIN_PAUSE)

    def _is_slow(self, seconds: float, limit: float) -> bool:
        """`limit` is for all the threads. A single one waits for no other."""
        return self.count > 1 and seconds > limit * self.most / self.count

    def _back_off(self) -> None:
        self.count //= 2
        self.paused, self.pause = self.pause, min(4 * self.pause, MAX_PAUSE)


def _barrier_time(count: int) -> float:
    began = perf_counter()
    native.kernels.barrier(count)
    return perf_counter() - began
