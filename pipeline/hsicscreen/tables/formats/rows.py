"""Rows of cells, as text files and workbooks both give them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True)
class Rows:
    """Rows of any lengths, none without a cell. All their cells lie in one Arrow array."""

    cells: pa.ListArray
    #: Where each row starts in its file, from 1.
    lines: np.ndarray

    @classmethod
    def trimmed(cls, cells: pa.ListArray, lines: np.ndarray) -> Self:
        flat = pc.utf8_trim_whitespace(cells.values)
        return cls(pa.ListArray.from_arrays(cells.offsets, flat), lines)

    def __len__(self) -> int:
        return len(self.lines)

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(pa.concat_arrays([self.cells, other.cells]), np.r_[self.lines, other.lines])

    def where(self, keep: np.ndarray) -> "Rows":
        return self if keep.all() else Rows(self.cells.filter(keep), self.lines[keep])

    def padded(self, least: int, width: int) -> "Rows":
        """Fill rows of `least` cells or more up to `width`."""
        lengths = np.where(self.lengths < least, self.lengths, np.maximum(self.lengths, width))
        if (lengths == self.lengths).all():
            return self
        offsets, row = np.r_[0, np.cumsum(lengths)], np.repeat(np.arange(len(self)), lengths)
        column = np.arange(offsets[-1]) - offsets[row]
        places = pa.array(self.starts[row] + column, mask=column >= self.lengths[row])
        flat = self.cells.values.take(places).fill_null("")
        return Rows(pa.ListArray.from_arrays(offsets, flat), self.lines)

    def row(self, index: int) -> list[str]:
        return self.cells[index].values.to_numpy(zero_copy_only=False).tolist()

    def column(self, position: int) -> pa.Array:
        return self.cells.values.take(self.starts + position)

    def columns(self, positions: np.ndarray) -> pa.Array:
        """The cells of some columns, row after row."""
        return self.cells.values.take((self.starts[:, None] + positions).ravel())

    @cached_property
    def starts(self) -> np.ndarray:
        return np.asarray(self.cells.offsets)[:-1]

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.cells.offsets)

    @cached_property
    def is_filled(self) -> np.ndarray:
        return np.asarray(pc.binary_length(self.cells.values)) > 0

    @cached_property
    def n_filled(self) -> np.ndarray:
        return np.add.reduceat(self.is_filled, self.starts, dtype=np.int32)
