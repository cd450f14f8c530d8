"""The failures that users are meant to read, without a traceback."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad input or settings. The command line exits with 2."""


class RunError(RuntimeError):
    """A screen could not finish, though its input is sound. The command line exits with 1."""


class StoreError(RunError, OSError):
    """A request to a store failed for good."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {module}, which is not installed. Install it with:"
            f' pip install "hsicscreen[{extra}]" (in a checkout: pip install ".[{extra}]")'
        ) from error
