"""Whole runs: from a recording to a result folder."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dynvo.pipeline.run import track_sequence

__all__ = ["track_sequence"]


def __getattr__(name: str) -> Any:
    """Imported on first use: tracking loads the kernels and Rerun, which other commands do not need."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from dynvo.pipeline import run

    return getattr(run, name)
