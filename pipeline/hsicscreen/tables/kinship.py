"""A matrix of kinship between the samples: its labels, its limit, and its checks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.errors import InputError
from hsicscreen.files import is_path
from hsicscreen.tables.formats import is_text, open_table, resolve_table
from hsicscreen.tables.formats.relationships import n_fields
from hsicscreen.tables.identifiers import as_ids
from hsicscreen.tables.pieces import to_dense
from hsicscreen.tables.table import Identifiers, Request, Table, unreadable
from hsicscreen.tables.variables import View

#: Its eigenvectors take 3.2 GB at this size, and minutes for each chromosome.
MAX_RELATED_SAMPLES = 20_000
#: What rounding to three digits may leave between the two halves, as a share of the diagonal.
_ASYMMETRY = 2e-3


def check_related_size(title: str, n_samples: int) -> None:
    if n_samples > MAX_RELATED_SAMPLES:
        raise InputError(
            f"{title} has {n_samples:,} samples, and kinship is limited to"
            f" {MAX_RELATED_SAMPLES:,}. Screen a part of them, or keep one of each family with"
            " --keep-samples and pass --independent-samples."
        )


def open_kinship(given: Any, request: Request, screened: Sequence[Table]) -> Table:
    """A table whose samples are the rows of the matrix. One with no labels follows the .fam."""
    with unreadable(request.title):
        if is_path(given) and is_text(path := resolve_table(given)):
            # Text is parsed as it is opened. A field may be the corner above the labels.
            check_related_size(request.title, n_fields(path) - 1)
    table = open_table(given, request)
    check_related_size(table.title, n := table.n_samples)
    if len(table.positions) != n:
        raise InputError(
            f"{table.title} has {n:,} rows and {len(table.positions):,} columns of values."
            " --kinship takes a square matrix, with sample IDs on its rows and columns."
        )
    if table.identifiers.ids is not None:
        return table
    if table.has_header:
        return replace(table, identifiers=Identifiers(_column_ids(table)))
    for genotypes in (each for each in screened if each.holds_genotypes):
        if genotypes.n_samples != n:
            raise InputError(
                f"{table.title} has no IDs, so it must follow the {genotypes.n_samples:,} samples"
                f" of {genotypes.title}, but it has {n:,}."
            )
        return replace(table, identifiers=genotypes.identifiers)
    return table


def read_matrix(view: View) -> np.ndarray:
    """The kinship between the samples of a view."""
    table, rows = view.table, view.rows
    columns = _columns_by_row(table)[rows]
    matrix = np.empty((len(rows), len(rows)))
    for batch in table.batches(np.unique(columns), dense=True):
        is_read = np.isin(columns, batch)
        values = to_dense(table.read(batch).numbers)
        matrix[is_read] = values[np.ix_(batch.searchsorted(columns[is_read]), rows)]
    if fault := _fault(matrix):
        raise InputError(f"{table.title} is no matrix of kinship: {fault}.")
    for k, row in enumerate(matrix):
        matrix[:k, k] = row[:k]
    return matrix


def _column_ids(table: Table) -> pa.Array:
    return as_ids(pa.array(table.names[table.positions], pa.string()))


def _columns_by_row(table: Table) -> np.ndarray:
    """Where each sample's column stands. R's X1001 for 1001 leaves only the order to go by."""
    if table.has_header and table.identifiers.ids is not None:
        names = pd.Index(_column_ids(table).to_pandas())
        if names.is_unique and (places := names.get_indexer(table.identifiers.ids)).min() >= 0:
            return table.positions[places]
    return table.positions


def _fault(matrix: np.ndarray) -> str | None:
    diagonal = matrix.diagonal()
    if not np.isfinite(matrix.sum()):
        return "it has gaps, words or infinite values among the samples that are screened"
    if diagonal.min() < 0 or diagonal.mean() <= matrix.mean():
        return "its diagonal must hold its larger values. Distances will not do"
    if max(np.abs(row - matrix[:, k]).max() for k, row in enumerate(matrix)) > (
        _ASYMMETRY * diagonal.mean()
    ):
        return "it is not symmetric. Its rows and columns must be the same samples"
    return None
