"""A run's results in the formats of other tools."""

from dynvo.export.formats import export

__all__ = ["export"]
