"""A matrix that comes a rectangle at a time, and is kept on disk to be read by variable."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import numpy as np

from hsicscreen.errors import InputError
from hsicscreen.tables.formats import frames
from hsicscreen.tables.pieces import load_sparse, save, to_dense
from hsicscreen.tables.table import BLOCK_VALUES, Matrix, RawBatch, Request, Table, check_size


class Rectangle(NamedTuple):
    """One chunk on disk, where it lies as (variables, samples)."""

    stem: str
    shape: tuple[int, int]
    dtype: np.dtype
    #: None if it is dense.
    n_stored: int | None


def save_chunk(stem: Path, chunk: Any) -> Rectangle:
    if hasattr(chunk, "tocsr"):  # SciPy's sparse matrices, and those of the package `sparse`.
        turned = chunk.T.tocsr(copy=True) if frames.is_sparse(chunk) else chunk.tocsr().T.tocsr()
        turned.sum_duplicates()
        save(stem, turned)
        return Rectangle(stem.name, chunk.shape, chunk.dtype, turned.nnz)
    values = np.ascontiguousarray(frames.unmasked(chunk).T)
    np.save(stem.with_suffix(".npy"), values, allow_pickle=False)
    return Rectangle(stem.name, chunk.shape, values.dtype, None)


@dataclass(frozen=True)
class Chunks:
    """A (samples, variables) matrix in `folder`, which lasts as long as this does."""

    folder: PathLike[str]
    #: A list for each run of samples.
    grid: list[list[Rectangle]]

    def __post_init__(self) -> None:
        shapes = np.array([[chunk.shape for chunk in row] for row in self.grid])
        if (shapes[..., 0] != shapes[:, :1, 0]).any() or (shapes[..., 1] != shapes[0, :, 1]).any():
            raise InputError("The chunks of this array do not fit together.")

    @property
    def shape(self) -> tuple[int, int]:
        return sum(row[0].shape[0] for row in self.grid), sum(c.shape[1] for c in self.grid[0])

    @property
    def density(self) -> float | None:
        """None unless every chunk is sparse."""
        counts = [chunk.n_stored for row in self.grid for chunk in row]
        return None if None in counts else sum(filter(None, counts)) / max(1, math.prod(self.shape))

    def values(self, positions: np.ndarray) -> Matrix:
        """Some columns, as (variables, samples)."""
        edges = np.cumsum([0, *(chunk.shape[1] for chunk in self.grid[0])])
        runs = np.split(positions, positions.searchsorted(edges[1:-1]))
        pieces = [
            [self._load(row[k], run - edges[k]) for row in self.grid]
            for k, run in enumerate(runs)
            if len(run)
        ]
        if self.density is None:
            return np.block([list(map(to_dense, row)) for row in pieces])
        from scipy import sparse

        return sparse.block_array(pieces, format="csr")

    def contents(self) -> Iterator[Any]:
        """All that is in it, in a form that does not depend on where it was cut."""
        (n, count), density = self.shape, self.density
        yield repr((int(n), int(count), density is None)).encode()
        step = max(1, int(BLOCK_VALUES // max(1, n * (density or 1))))
        for start in range(0, count, step):
            values = self.values(np.arange(start, min(start + step, count)))
            yield str(values.dtype).encode()
            if density is None:
                yield np.ascontiguousarray(values)
            else:
                yield from (values.data, values.indices.astype(int), values.indptr.astype(int))

    def _load(self, chunk: Rectangle, rows: np.ndarray) -> Matrix:
        stem = Path(self.folder, chunk.stem)
        if chunk.n_stored is None:
            return np.load(stem.with_suffix(".npy"), mmap_mode="r")[rows]
        span = load_sparse(stem, slice(rows[0], rows[-1] + 1), chunk.shape[0])
        return span[rows - rows[0]].astype(bool if chunk.dtype == bool else np.float64)


def read_chunks(matrix: Chunks, request: Request) -> Table:
    if (density := matrix.density) is None:
        return frames.read_numbers(matrix.shape, matrix.values, request)
    table = frames.unnamed(matrix.shape, lambda some: RawBatch(matrix.values(some)), request)
    return replace(table, density=density)


def spooled(array: Any, request: Request) -> Chunks:
    """A copy of an array in HDF5 or Zarr, each of whose chunks is decompressed once."""
    check_size(request.title, *array.shape)
    (n, count), (height, width) = array.shape, array.chunks or (1, 1)
    width *= max(1, min(-(-count // width), BLOCK_VALUES // (height * width)))
    height *= max(1, BLOCK_VALUES // (height * width))
    folder = Path(mkdtemp(dir=request.scratch))
    grid = [
        [
            save_chunk(folder / f"{top}-{left}", array[top : top + height, left : left + width])
            for left in range(0, max(1, count), width)
        ]
        for top in range(0, max(1, n), height)
    ]
    return Chunks(folder, grid)
