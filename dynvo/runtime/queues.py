"""Bounded queues to one other thread: reading ahead of a loop, keeping up with a camera, writing behind."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any, TypeVar

QUEUE = 12  # items that may wait
Item = TypeVar("Item")


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    source = iter(items)
    with ThreadPoolExecutor(1, "dynvo-read") as pool:
        pending: deque[Future[Item | None]] = deque()
        while True:
            pending.extend(pool.submit(next, source, None) for _ in range(QUEUE - len(pending)))
            if (item := pending.popleft().result()) is None:
                return
            yield item


def newest(items: Iterable[Item], on_drop: Callable[[], None]) -> Iterator[Item]:
    """Takes items as fast as they come. One that is still waiting when the next arrives is dropped."""
    waiting: SimpleQueue[Item | Exception | None] = SimpleQueue()
    stop = Event()

    def take() -> None:
        try:
            for item in items:
                if stop.is_set():
                    break
                with suppress(Empty):
                    waiting.get_nowait()
                    on_drop()
                waiting.put(item)
        except Exception as error:
            waiting.put(error)
        waiting.put(None)

    thread = Thread(target=take, name="dynvo-capture", daemon=True)
    thread.start()
    try:
        while (item := waiting.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        stop.set()
        thread.join()


class Behind:
    """Does work on another thread, in order. Its first error stops the rest and reaches the caller."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(1, "dynvo-write")
        self.pending: deque[Future[None]] = deque()

    def submit(self, work: Callable[..., None], *arguments: Any) -> None:
        def call(previous: Future[None] | None) -> None:
            if previous:
                previous.result()
            work(*arguments)

        self.pending.append(self.pool.submit(call, self.pending[-1] if self.pending else None))
        if len(self.pending) > QUEUE:
            self.pending.popleft().result()

    def close(self) -> None:
        self.pool.shutdown()
        if self.pending:
            self.pending[-1].result()


class Bursts:
    """In place of `read_ahead` and `Behind`, for a caller that needs every core: it and they take turns."""

    def __init__(self, threads: int) -> None:
        """Each is pinned to a core: Linux tends to gather threads that pass the GIL round on one."""
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()

        def pin() -> None:
            with suppress(OSError):  # as in some sandboxes
                os.sched_setaffinity(0, {cores.pop()})

        self.pool = ThreadPoolExecutor(threads, "dynvo-burst", pin if len(cores) == threads else None)
        self.held: list[Callable[[], None]] = []

    def submit(self, work: Callable[..., None], *arguments: Any) -> None:
        """Holds it for the next burst. Held work is done in order, and its first error reaches the caller."""
        self.held.append(partial(work, *arguments))

    def burst(self, tasks: Iterable[Callable[[], Item]]) -> list[Future[Item]]:
        """Does these beside the held work, and waits for all."""
        held, self.held = self.held, []
        writing = self.pool.submit(lambda: [work() for work in held])
        futures = list(map(self.pool.submit, tasks))
        wait(futures)
        writing.result()
        return futures

    def read(self, items: Iterable[Item]) -> Iterator[Item]:
        """Items that can only be read in order. They get one thread throughout, which is not pinned."""
        source, ahead = iter(items), deque[Item]()
        with ThreadPoolExecutor(1, "dynvo-read") as reader:
            while True:
                reading = reader.submit(ahead.extend, islice(source, QUEUE))
                self.burst([])
                wait([reading])
                is_last = len(ahead) < QUEUE
                while ahead:
                    yield ahead.popleft()
                if is_last:
                    return reading.result()  # an error comes after the items before it

    def close(self) -> None:
        with self.pool:
            self.burst([])
