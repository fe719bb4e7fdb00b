"""The movers: which cells they cover, which is which, and how each moves."""

from dynvo.objects.hindsight import Hindsight
from dynvo.objects.tracker import ObjectTracker

__all__ = ["Hindsight", "ObjectTracker"]
