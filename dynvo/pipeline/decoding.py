"""Reads a recording ahead of the tracker."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from dynvo.datasets import Frame, Sequence
from dynvo.datasets.frames import Stream, Unread
from dynvo.runtime.queues import QUEUE, Pause, read_ahead


class _Begun(NamedTuple):
    read: Callable[[], Frame]


def frames_ahead(sequence: Sequence, threads: int, pause: Pause | None) -> Generator[Frame, None, None]:
    """Files are decoded by this many threads. `pause` is as for `read_ahead`."""
    if sequence.live:  # its frames would go stale
        yield from sequence
    elif threads == 1 or isinstance(sequence.entries, Stream):
        yield from read_ahead(sequence, pause)
    else:
        parallel = replace(sequence, entries=Stream(lambda: _begun(sequence.entries, threads)))
        for frame in read_ahead(parallel, pause):
            sequence.unreadable = parallel.unreadable
            yield frame


def _begun(entries: Iterable[Unread], threads: int) -> Iterator[Unread]:
    """A burst's worth at a time, so that none is still being decoded when tracking goes on."""
    waiting = iter(entries)
    with ThreadPoolExecutor(threads, "dynvo-decode") as pool:
        while futures := [pool.submit(entry.read) for entry in islice(waiting, QUEUE)]:
            yield from (_Begun(future.result) for future in futures)
