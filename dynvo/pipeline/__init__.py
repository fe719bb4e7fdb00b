"""Whole runs: from a recording to a result folder."""

from dynvo.pipeline.run import track_sequence

__all__ = ["track_sequence"]
