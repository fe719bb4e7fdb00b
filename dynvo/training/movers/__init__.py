"""Training of the mover models, on generated clips that go through the real matcher and tracker."""

from dynvo.training.movers.rounds import train

__all__ = ["train"]
