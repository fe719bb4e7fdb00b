"""How many threads the kernels use, and the other libraries' pools while a frame is tracked.

Idle threads of one pool spin, and slow another down. So BLAS is held at one thread. OpenCV gets only jobs too
small for its own pool, whose size is left alone: changing it while another thread is in OpenCV can end the
process.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from threading import Lock

from threadpoolctl import LibController, ThreadpoolController

LATE_PACKAGES = "scipy.linalg", "torch"  # imported on first use, each with a pool of its own
_limit_now: ContextVar[int] = ContextVar("threads", default=0)


def threads() -> int:
    """For a kernel: the frame's limit, or else torch's count, OMP_NUM_THREADS or the cores."""
    if count := _limit_now.get():
        return count
    if count_of_torch := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return count_of_torch()
    if (given := os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()).isdecimal():
        return max(int(given), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@lru_cache(1)
def _libraries(*loaded: bool) -> list[LibController]:
    """Finding them takes longer than a frame, so it is repeated only when `loaded` changes."""
    return ThreadpoolController().lib_controllers


def _limit(kind: str, count: int) -> list[tuple[LibController, int]]:
    """Sets every "blas" or "openmp" library's threads, and gives what those that changed had."""
    pools = _libraries(*(name in sys.modules for name in LATE_PACKAGES))
    before = [(pool, now) for pool in pools if pool.user_api == kind and (now := pool.num_threads) != count]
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


@contextmanager
def limited(count: int) -> Iterator[None]:
    """Around a frame: the kernels and torch use so many threads, for the calling thread alone."""
    if _limit_now.get() == count:
        yield
        return
    token, before = _limit_now.set(count), _limit("openmp", count)
    try:
        with _serial_blas:
            yield
    finally:
        _restore(before)
        _limit_now.reset(token)
