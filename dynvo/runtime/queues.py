"""Bounded queues to one other thread: reading ahead of a loop, keeping up with a camera, writing behind."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any, TypeVar

QUEUE = 12  # items that may wait
Item = TypeVar("Item")


def read_ahead(items: Iterable[Item], bursts: bool = False) -> Iterator[Item]:
    """With `bursts`, it reads only while the caller waits, a queue's worth at a time."""
    source = iter(items)
    with ThreadPoolExecutor(1, "dynvo-read") as pool:
        pending: deque[Future[Item | None]] = deque()
        while True:
            if not (bursts and pending):
                pending.extend(pool.submit(next, source, None) for _ in range(QUEUE - len(pending)))
            if bursts:
                wait(pending)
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
    """Calls `work` on another thread, in order. Its first error stops the rest and reaches the caller."""

    def __init__(self, work: Callable[..., None], bursts: bool = False) -> None:
        """With `bursts`, calls start a queue's worth at a time, as `read_ahead` makes the caller wait."""
        self.work, self.pool, self.burst = work, ThreadPoolExecutor(1, "dynvo-write"), QUEUE if bursts else 1
        self.held: list[tuple] = []
        self.pending: deque[Future[None]] = deque()

    def submit(self, *arguments: Any) -> None:
        self.held.append(arguments)
        if len(self.held) == self.burst:
            self._release()

    def _release(self) -> None:
        held, self.held = self.held, []

        def call(previous: Future[None] | None) -> None:
            if previous:
                previous.result()
            for arguments in held:
                self.work(*arguments)

        self.pending.append(self.pool.submit(call, self.pending[-1] if self.pending else None))
        if len(self.pending) * self.burst > QUEUE:
            self.pending.popleft().result()

    def close(self) -> None:
        try:
            self._release()
        finally:
            self.pool.shutdown()
        if self.pending:
            self.pending[-1].result()
