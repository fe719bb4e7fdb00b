"""Scores and plots of a result folder."""

from dynvo.evaluation.report import evaluate

__all__ = ["evaluate"]
