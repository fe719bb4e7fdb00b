"""The process's memory. Only a command may change its settings, since a library's caller has its own."""

import ctypes
import gc
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # of its malloc.h


def share_one_heap() -> None:
    """Frames pass between threads. With a heap each, what one frees is of no use to the others."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if GLIBC:
        GLIBC.mallopt(M_ARENA_MAX, 1)
        # Memory that went back to the system after each burst would cost a fault for every page.
        GLIBC.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        GLIBC.mallopt(M_TRIM_THRESHOLD, 128 << 20)


def trim_heap() -> None:
    """Gives freed memory back to the system."""
    if GLIBC:
        GLIBC.malloc_trim(0)


@contextmanager
def starting_up() -> Iterator[Callable[[], None]]:
    """Holds the garbage collector off until the given function is called.

    It would search the libraries' objects again and again while they load, and once more at the exit.
    """

    def started() -> None:
        if not gc.isenabled():
            gc.freeze()
            gc.enable()

    gc.disable()
    try:
        yield started
    finally:
        started()
