"""Reading a table on several workers at once."""

import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from hsicscreen.files.temporary import TemporaryFolder
from hsicscreen.tables.table import RawBatch, Source, Table

#: What reading, sieving and saving take of one core. They only decide who does that.
_VALUE_SECONDS, _VARIABLE_SECONDS = 1e-8, 1e-5


class SharedSource:
    """A source that threads may read at once. Another process opens it anew, on its first read."""

    def __init__(self, reopen: Callable[[Path], Table], seconds: float, name: str = "") -> None:
        """`reopen` takes an empty folder, and about these `seconds`."""
        self._reopen, self.seconds, self._name = reopen, seconds, name or uuid.uuid4().hex
        self._opening = threading.Lock()
        self.opened: Source | None = None

    def __call__(self, positions: np.ndarray) -> RawBatch:
        with self._opening:
            if self.opened is None:
                self._folder = TemporaryFolder()
                self.opened = self._reopen(self._folder.path).source
        return self.opened(positions)

    def __reduce__(self) -> tuple[Any, ...]:
        _in_use[self._name] = self
        return _arrived, (self._reopen, self.seconds, self._name)


_in_use: WeakValueDictionary[str, SharedSource] = WeakValueDictionary()


def _arrived(reopen: Callable[[Path], Table], seconds: float, name: str) -> SharedSource:
    return _in_use.setdefault(name, SharedSource(reopen, seconds, name))


def _one_by_one(function: Callable[..., Any], calls: list[tuple]) -> list[Any]:
    return list(starmap(function, calls))


@dataclass(frozen=True)
class Readers:
    """Those who may share the reading. By default, only the caller."""

    #: Like `starmap`, with the results in order. It may pickle the calls.
    map: Callable[[Callable[..., Any], list[tuple]], list[Any]] = _one_by_one
    count: int = 1
    #: Whether they are threads of this process, which need not open a table again.
    are_here: bool = True

    def of(self, table: Table, n_variables: int) -> "Readers":
        """Those who had best read so many variables of a table."""
        if not isinstance(table.source, SharedSource):
            return Readers()
        each = _VARIABLE_SECONDS + _VALUE_SECONDS * table.n_samples * table.density
        return self if self.are_here or n_variables * each > table.source.seconds else Readers()
