"""The compiled kernels, in the widest instruction set that this CPU has."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from dynvo.errors import ConfigError
from dynvo.runtime.threads import threads


def load(instruction_set: str) -> ModuleType:
    return import_module(f"dynvo._kernels_{instruction_set}")


INSTRUCTION_SETS: list[str] = load("baseline").instruction_sets()
INSTRUCTION_SET = os.environ.get("DYNVO_ISA") or INSTRUCTION_SETS[-1]
if INSTRUCTION_SET not in INSTRUCTION_SETS:
    raise ConfigError(f"DYNVO_ISA is {INSTRUCTION_SET!r}, but this CPU has: {', '.join(INSTRUCTION_SETS)}")
if TYPE_CHECKING:
    import dynvo._kernels as kernels  # the stub
else:
    kernels = load(INSTRUCTION_SET)


@contextmanager
def beside(calls: "list[kernels.Call]") -> Iterator[None]:
    """Runs calls from `kernels.later`, in order, on other threads while the block runs.

    The block must leave their arrays alone. With one thread they run after it.
    """
    background = kernels.Background(calls, threads())
    try:
        yield
    finally:
        background.wait()
