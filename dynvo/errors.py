"""Every error that dynvo raises. A message is one line that names the file, if any, and the cause."""

from importlib import import_module
from types import ModuleType


class DynvoError(Exception):
    """The base of them all."""


class InputError(DynvoError):
    """Frames, calibration or a data set that cannot be used."""


class ConfigError(DynvoError):
    """Settings that cannot be used."""


class WeightsError(DynvoError):
    """A file that holds no usable weights or training checkpoint."""


class OutputError(DynvoError):
    """Results that cannot be written or read back."""


def describe_error(error: Exception) -> str:
    """In one line."""
    message = str(error)
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    elif not isinstance(error, DynvoError | OSError):
        message = f"{type(error).__name__}: {error}"
    return " ".join(message.splitlines())


def require_extra(module: str, extra: str) -> ModuleType:
    """Imports a library that only an extra installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ConfigError(f'{error}; run `pip install ".[{extra}]"` in dynvo\'s folder') from None
