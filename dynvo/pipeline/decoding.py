"""Reads a recording ahead of the tracker."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from dynvo.datasets import Frame, Sequence
from dynvo.datasets.frames import Stream, Unread
from dynvo.runtime.queues import QUEUE, Bursts, read_ahead

Begin = Callable[[Iterable[Callable[[], Frame]]], Iterable[Future[Frame]]]


class _Begun(NamedTuple):
    read: Callable[[], Frame]


def frames_ahead(sequence: Sequence, threads: int, bursts: Bursts | None) -> Generator[Frame, None, None]:
    """Files are decoded in `bursts`, or else by this many threads while the caller works."""
    if sequence.live:  # its frames would go stale
        yield from sequence
    elif threads == 1 or isinstance(sequence.entries, Stream):
        yield from bursts.read(sequence) if bursts else read_ahead(sequence)
    elif bursts:
        yield from _side_by_side(sequence, bursts.burst)
    else:
        with ThreadPoolExecutor(threads, "dynvo-decode") as pool:
            yield from read_ahead(_side_by_side(sequence, partial(map, pool.submit)))


def _side_by_side(sequence: Sequence, begin: Begin) -> Iterator[Frame]:
    """The sequence's frames. `begin` starts the decoding and rectifying of a queue's worth."""

    def read(entry: Unread) -> Frame:
        return sequence.conformed(entry.read())

    def begun() -> Iterator[Unread]:
        waiting = iter(sequence.entries)
        while tasks := [partial(read, entry) for entry in islice(waiting, QUEUE)]:
            futures = deque(begin(tasks))
            while futures:  # a frame's memory is freed once it is used
                yield _Begun(futures.popleft().result)

    conformed = replace(sequence, entries=Stream(begun), size=None, rectifier=None)
    for frame in conformed:
        sequence.unreadable = conformed.unreadable
        yield frame
