"""Bounded queues to one other thread: reading ahead of a loop, keeping up with a camera, writing behind."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any, TypeVar

QUEUE = 12  # items that may wait
Item = TypeVar("Item")
Pause = Callable[[], AbstractContextManager[None]]


def read_ahead(items: Iterable[Item], pause: Pause | None = None) -> Iterator[Item]:
    """With a `pause`, it reads in bursts: a queue's worth at a time, while the caller waits inside that."""
    source = iter(items)
    with ThreadPoolExecutor(1, "dynvo-read") as pool:
        pending: deque[Future[Item | None]] = deque()
        while True:
            if not (pause and pending):
                pending.extend(pool.submit(next, source, None) for _ in range(QUEUE - len(pending)))
                if pause:
                    with pause():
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
    """Does work on another thread, in order. Its first error stops the rest and reaches the caller."""

    def __init__(self, bursts: bool = False) -> None:
        """With `bursts`, the work is held for the next `pause`."""
        self.pool, self.bursts = ThreadPoolExecutor(1, "dynvo-write"), bursts
        self.held: list[Callable[[], None]] = []
        self.pending: deque[Future[None]] = deque()

    def submit(self, work: Callable[..., None], *arguments: Any) -> None:
        self.held.append(partial(work, *arguments))
        if not self.bursts:
            self._release()

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Does what is held beside the block."""
        self._release()
        yield
        self.pending[-1].result()

    def _release(self) -> None:
        held, self.held = self.held, []

        def call(previous: Future[None] | None) -> None:
            if previous:
                previous.result()
            for work in held:
                work()

        self.pending.append(self.pool.submit(call, self.pending[-1] if self.pending else None))
        if len(self.pending) > QUEUE:
            self.pending.popleft().result()

    def close(self) -> None:
        try:
            self._release()
        finally:
            self.pool.shutdown()
        if self.pending:
            self.pending[-1].result()
