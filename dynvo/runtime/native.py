"""The compiled kernels, in the widest instruction set that this CPU has."""

import os
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from dynvo.errors import ConfigError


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
threads = kernels.max_threads  # OpenMP's count for the calling thread, which torch.set_num_threads sets too

# A forked child has none of its parent's OpenMP threads, and would wait for them for ever.
os.register_at_fork(before=kernels.end_threads)
