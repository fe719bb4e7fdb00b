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
single_threaded = False  # in a forked child that cannot start OpenMP's threads again


def threads() -> int:
    """OpenMP's count for the calling thread, which torch.set_num_threads sets too."""
    return 1 if single_threaded else kernels.max_threads()


def _after_fork() -> None:
    global single_threaded
    single_threaded = os.environ.get("KMP_INIT_AT_FORK") == "FALSE"


# A forked child has none of its parent's OpenMP threads, and would wait for them for ever. GNU's OpenMP
# ends them first. LLVM's starts afresh in the child, unless that variable forbids it, as scikit-learn does.
os.register_at_fork(before=kernels.end_threads, after_in_child=_after_fork)
