"""Checks on arrays, filters and undistortion."""
