"""Visual odometry for scenes that move."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dynvo.errors import DynvoError

if TYPE_CHECKING:
    from dynvo.camera import Camera, Imu
    from dynvo.config import Config
    from dynvo.datasets import open_sequence
    from dynvo.odometry import Odometry

__all__ = ["Camera", "Config", "DynvoError", "Imu", "Odometry", "open_sequence"]

# Imported on first use: torch takes a second to load, and `dynvo --help` does not need it.
_HOMES = {
    "Camera": "camera",
    "Config": "config",
    "Imu": "camera",
    "Odometry": "odometry",
    "open_sequence": "datasets",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dynvo' has no attribute {name!r}")
    return getattr(import_module(f"dynvo.{_HOMES[name]}"), name)
