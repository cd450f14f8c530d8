"""Pairs in long form to labelled matrices."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.errors import InputError
from hsicscreen.results.stored import Names, StoredScreen
from hsicscreen.store.schema import MIRRORED

#: 20,000 variables a side, which is 1.6 GB in float32.
MAX_CELLS = 20_000**2

#: Columns in which a variable scores 1 against itself.
UNIT_DIAGONAL = ("nhsic", "pearson", "spearman", *MIRRORED)


def positions(names: pa.Array, among: Iterable[str]) -> np.ndarray:
    """Where each name is in `among`, or -1."""
    return pc.index_in(names, pa.array(list(among), pa.string())).fill_null(-1).to_numpy()


def spread(
    stored: StoredScreen, column: str, variables: Names | None, against: Names | None
) -> pd.DataFrame:
    """One column of the pairs as a labelled matrix, NaN where there is no pair."""
    rows, columns = _labels(stored, variables, against)
    both = {("x", "y"): column, ("y", "x"): MIRRORED.get(column, column)}
    batches = stored.rows(["x", "y", *dict.fromkeys(both.values())], involving=rows, among=columns)
    if len(rows) * len(columns) > MAX_CELLS:
        raise InputError(
            f"A {len(rows):,} × {len(columns):,} matrix is too large to hold (the limit is"
            f" {MAX_CELLS:,} cells). Name the variables that you want."
        )
    dtype = np.result_type(batches.schema.field(column).type.to_pandas_dtype(), np.float32)
    cells = np.full((len(rows), len(columns)), np.nan, dtype)
    for batch in batches:
        for (down, across), name in both.items():
            values = np.asarray(batch[name])
            i, j = positions(batch[down], rows), positions(batch[across], columns)
            inside = (i >= 0) & (j >= 0)
            cells[i[inside], j[inside]] = values[inside]
    matrix = pd.DataFrame(cells, pd.Index(rows, name="variable"), columns, copy=False)
    if column in UNIT_DIAGONAL:
        own = stored.kept["name"][~stored.unordered | (column in ("nhsic", *MIRRORED))]
        own = matrix.index.intersection(matrix.columns).intersection(own)
        cells[matrix.index.get_indexer(own), matrix.columns.get_indexer(own)] = 1
    return matrix


def _labels(
    stored: StoredScreen, variables: Names | None, against: Names | None
) -> list[list[str]]:
    """The rows and the columns. Of a screen's two sides, one with no name given is taken whole."""
    asked, n_left = stored.numbered(variables), stored.manifest.n_left
    if against is not None or n_left is None:
        return [list(asked), list(asked if against is None else stored.numbered(against))]
    names = stored.kept["name"]
    return [
        [name for name, number in asked.items() if number in side.index] or side.tolist()
        for side in (names[:n_left], names[n_left:])
    ]
