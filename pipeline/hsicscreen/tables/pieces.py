"""Matrices on disk, in pieces that are memory-mapped only while they are read."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hsicscreen.files import Location, readable, writable
from hsicscreen.tables.table import Matrix

#: Stands for NaN among small whole numbers, such as genotypes and category codes.
_GAP = -128
#: Values looked at before the trouble of trying a narrower type on all of them.
_PROBE = 1000


def _narrow(values: np.ndarray) -> np.ndarray:
    """The smallest of int8, float32 and float64 that holds every value exactly."""
    for pack in (_as_int8, lambda wide: wide.astype(np.float32, copy=False)):
        with np.errstate(invalid="ignore", over="ignore"):
            for part in (values.flat[:_PROBE], values):
                packed = pack(part)
                if not np.array_equal(_widen(packed), part, equal_nan=True):
                    break
            else:
                return packed
    return values.astype(np.float64, copy=False)


def _as_int8(values: np.ndarray) -> np.ndarray:
    packed = values.astype(np.int8)
    packed[np.isnan(values)] = _GAP
    return packed


def _widen(packed: np.ndarray) -> np.ndarray:
    if packed.dtype != np.int8:
        return packed
    values = packed.astype(np.float32)
    values[packed == _GAP] = np.nan
    return values


def to_dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def to_sparse(parts: tuple[Any, ...], shape: tuple[int, int]) -> Matrix:
    from scipy import sparse

    return sparse.csr_array(parts, shape=shape)


def stored(matrix: Matrix) -> np.ndarray:
    """The values that a matrix holds, without the zeros that a sparse one only implies."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.data


def _mapped(stem: Location, suffix: str = ".npy") -> np.ndarray:
    with readable(stem.with_suffix(suffix)) as path:
        return np.asarray(np.load(path, mmap_mode="r"))


def _write(file: Location, array: Any) -> None:
    with writable(file) as path, path.open("wb") as opened:
        np.save(opened, array)


def save(stem: Location, matrix: Matrix) -> None:
    _write(stem.with_suffix(".npy"), np.ascontiguousarray(_narrow(stored(matrix))))
    if not isinstance(matrix, np.ndarray):
        _write(stem.with_suffix(".indices.npy"), matrix.indices.astype(np.int32, copy=False))
        _write(stem.with_suffix(".indptr.npy"), matrix.indptr)


def load_dense(stem: Location, rows: slice | np.ndarray) -> np.ndarray:
    return _widen(_mapped(stem)[rows])


def load_sparse(stem: Location, rows: slice, n_samples: int) -> Matrix:
    indptr = _mapped(stem, ".indptr.npy")[rows.start : rows.stop + 1]
    span = slice(indptr[0], indptr[-1])
    parts = load_dense(stem, span), _mapped(stem, ".indices.npy")[span], indptr - indptr[0]
    return to_sparse(parts, (len(indptr) - 1, n_samples))


@dataclass(frozen=True)
class StoredValues:
    """The kept variables of a study: a piece for each run of them."""

    directory: Location
    n_samples: int
    #: Each order has a file of its own, since a cache takes no file in a store to change.
    n_reorderings: int = 0

    @staticmethod
    def save_piece(directory: Location, number: int, matrix: Matrix) -> tuple[int, bool]:
        """Returns its variables, and whether it is sparse."""
        if matrix.shape[0]:
            save(directory / str(number), matrix)
        return matrix.shape[0], not isinstance(matrix, np.ndarray)

    @classmethod
    def of(cls, directory: Location, n_samples: int, pieces: list[tuple[int, bool]]) -> Self:
        """From what `save_piece` said of each piece, in order."""
        counts, is_sparse = np.reshape(np.array(pieces, int), (-1, 2)).T
        _write(directory / "edges.npy", [np.cumsum([0, *counts]), [*is_sparse, False]])
        return cls(directory, n_samples)

    def reordered(self, numbers: np.ndarray) -> Self:
        """Only the variables with these numbers, in this order."""
        after = replace(self, n_reorderings=self.n_reorderings + 1)
        _write(after._order.with_suffix(".npy"), self._saved_numbers(numbers))
        return after

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.take(slice(start, stop))

    def take(self, variables: np.ndarray | slice) -> np.ndarray:
        """As `Readable.read`, for any of them."""
        edges, is_sparse = _mapped(self.directory / "edges")
        if isinstance(variables, slice):
            count = len(_mapped(self._order)) if self.n_reorderings else edges[-1]
            variables = np.arange(*variables.indices(count))
        numbers = self._saved_numbers(variables)
        pieces = edges.searchsorted(numbers, side="right") - 1
        values = np.empty((len(numbers), self.n_samples))
        for piece in np.unique(pieces):
            places, stem = np.flatnonzero(pieces == piece), self.directory / str(piece)
            rows = numbers[places] - edges[piece]
            if is_sparse[piece]:
                starts, ends = _mapped(stem, ".indptr.npy")[np.array([rows, rows + 1])]
                counts = ends - starts
                entries = np.arange(counts.sum()) + (ends - counts.cumsum()).repeat(counts)
                samples, values[places] = _mapped(stem, ".indices.npy")[entries], 0
                values[places.repeat(counts), samples] = load_dense(stem, entries)
            else:
                values[places] = load_dense(stem, rows)
        return values

    @property
    def _order(self) -> Location:
        return self.directory / f"order-{self.n_reorderings}"

    def _saved_numbers(self, variables: np.ndarray) -> np.ndarray:
        return _mapped(self._order)[variables] if self.n_reorderings else variables
