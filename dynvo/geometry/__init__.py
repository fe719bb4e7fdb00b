"""Rigid motions on arrays, and the pinhole camera."""
