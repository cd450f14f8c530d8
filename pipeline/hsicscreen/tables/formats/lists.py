"""Columns that hold a list of numbers in each row, which are embeddings."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.tables.names import distinct
from hsicscreen.tables.table import Embedding, Table, unreadable

_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
_CELLS = (list, tuple, np.ndarray)


def holds_lists(kind: pa.DataType) -> bool:
    """Of numbers or truth values. A tensor type is stored as such."""
    kind, types = getattr(kind, "storage_type", kind), pa.types
    tests = types.is_integer, types.is_floating, types.is_boolean
    return isinstance(kind, _LISTS) and any(test(kind.value_type) for test in tests)


def series_holds_lists(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.ArrowDtype):
        return holds_lists(column.dtype.pyarrow_dtype)
    if column.dtype != object:
        return False
    for cell in column.to_numpy():
        if isinstance(cell, _CELLS) and getattr(cell, "shape", None) != ():
            if len(cell):
                return all(isinstance(each, Real | np.bool_ | None) for each in cell)
        elif pd.isna(cell) is not True:
            break
    return False


def lists_to_arrow(column: pd.Series) -> pa.Array:
    """Cells may be arrays of several types, and lists. If any is something else, none is read."""
    if isinstance(column.dtype, pd.ArrowDtype):
        return pa.table({"": column}).column(0).combine_chunks()
    kind = pa.large_list(pa.float64())
    try:
        cells = [np.asarray(c, float) if isinstance(c, _CELLS) else c for c in column.array]
        return pa.array(cells, kind, from_pandas=True)
    except (ValueError, TypeError):
        return pa.nulls(len(column), kind)


def with_embeddings(
    table: Table, positions: Iterable[int], column: Callable[[int], pa.Array]
) -> Table:
    """The table with these columns as embeddings, and not as variables."""
    if not len(positions := np.intersect1d(np.fromiter(positions, int), table.positions)):
        return table

    def read(position: int) -> np.ndarray | None:
        with unreadable(table.title):
            return as_matrix(column(position))

    names = distinct(table.names[positions])
    embeddings: dict[str, Embedding] = {
        name: partial(read, int(k)) for name, k in zip(names, positions, strict=True)
    }
    return replace(table, positions=np.setdiff1d(table.positions, positions), embeddings=embeddings)


def as_matrix(column: pa.Array) -> np.ndarray | None:
    """(samples, members), or None unless all lists are of one length. An empty one is missing.

    Examples
    --------
    >>> as_matrix(pa.array([[1, 2], None, [3, None]]))
    array([[ 1.,  2.],
           [nan, nan],
           [ 3., nan]])
    """
    if not holds_lists(column.type):
        return None
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    lengths = np.asarray(pc.list_value_length(column).fill_null(0))
    if not np.isin(lengths, (0, width := lengths.max(initial=0))).all():
        return None
    values = column.flatten()
    values = values if pa.types.is_floating(values.type) else values.cast(pa.float64(), safe=False)
    numbers = values.to_numpy(zero_copy_only=False).reshape(np.count_nonzero(lengths), width)
    if lengths.all():
        return numbers
    matrix = np.full((len(column), width), np.nan, numbers.dtype)
    matrix[lengths > 0] = numbers
    return matrix


def list_contents(column: pa.Array) -> list[np.ndarray]:
    """For a fingerprint."""
    matrix = as_matrix(column)
    return [] if matrix is None else [np.array(matrix.shape), np.ascontiguousarray(matrix)]
