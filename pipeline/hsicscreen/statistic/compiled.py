"""The one way in which inner loops are compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_INNER_OPTIONS: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
_INLINED_OPTIONS: dict[str, Any] = {**_INNER_OPTIONS, "forceinline": True, "_nrt": False}


class _CacheFiles(IndexDataCacheFile):
    """A file for each signature, which says what it holds.

    numba's own files share an index. Processes that write it at once, or a disk that fills between
    the index and the code, leave it pointing at the wrong code.
    """

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name(key), (self._version, self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # Absent, unreadable, cut short or from other code: compile it.
            *identity, data = self._load_data(self._name(key))
            if identity == [self._version, self._source_stamp, key]:
                return data
        return None

    def _name(self, key: Any) -> str:
        return self._data_name(int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:6]))


class _Cache(FunctionCache):
    """A cache that never fails a run."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source = self._impl.locator.get_source_stamp()
        self._cache_file = _CacheFiles(self.cache_path, self._impl.filename_base, source)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # Its disk or quota is full.
            super().save_overload(sig, data)


def compiled(function: Function, **options: Any) -> Function:
    """Compile with numba, without the GIL, and cache the result on disk where that is allowed."""
    dispatcher: Any = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # Both the installation and the home folder are read-only.
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def bare(function: Function) -> Function:
    """Compile a function that makes no array. Counting references costs more than a short loop."""
    return compiled(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A bare, inner function that is written out in its callers, whose loops can then vectorise."""
    return cast(Function, numba.njit(**_INLINED_OPTIONS)(function))


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls, which needs no Python entry point."""
    return cast(Function, numba.njit(**_INNER_OPTIONS)(function))
