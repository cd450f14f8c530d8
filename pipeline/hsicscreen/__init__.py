"""Find which variables of a wide table depend on each other, linearly or not."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hsicscreen.errors import InputError, RunError

if TYPE_CHECKING:
    from hsicscreen.api import plan, screen
    from hsicscreen.pair import hsic, hsic_test
    from hsicscreen.result import Result, load
    from hsicscreen.results.comparison import compare
    from hsicscreen.selection import HSICLasso, hsic_classif, hsic_regression  # noqa: F401

__version__ = "0.3.0"
__all__ = [
    "InputError",
    "Result",
    "RunError",
    "compare",
    "hsic",
    "hsic_test",
    "load",
    "plan",
    "screen",
]

# Imported on first use, so that `hsicscreen --help` does not wait for Dask and numba.
_HOMES = {
    "screen": "api",
    "plan": "api",
    "hsic": "pair",
    "hsic_test": "pair",
    "Result": "result",
    "load": "result",
    "compare": "results.comparison",
    # These need scikit-learn, so `import *` leaves them out.
    "HSICLasso": "selection",
    "hsic_classif": "selection",
    "hsic_regression": "selection",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
