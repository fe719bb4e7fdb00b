"""A run in Rerun: recorded, and live."""
