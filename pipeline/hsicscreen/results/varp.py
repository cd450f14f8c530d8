"""Pairs as the sparse gene-by-gene matrices of an AnnData."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hsicscreen.errors import InputError
from hsicscreen.results.matrices import positions
from hsicscreen.results.stored import StoredScreen
from hsicscreen.store.schema import MIRRORED

#: Left as they are, the zeros that a sparse matrix implies would pass for the strongest evidence.
_LOGGED = ("pvalue", "qvalue")


def varp_matrices(
    stored: StoredScreen, edges: pa.RecordBatchReader, genes: Sequence[str], columns: Sequence[str]
) -> dict[str, Any]:
    """A matrix for each column, with a row for each of `genes`. Only those of r2 are asymmetric."""
    from scipy import sparse

    from hsicscreen.tables.names import as_names, distinct, listed

    numeric = [field.name for field in edges.schema if field.type != pa.string()]
    if unknown := [name for name in columns if name not in numeric]:
        raise InputError(f"A matrix cannot hold {unknown[0]!r}. Choose from: {', '.join(numeric)}.")
    names, screened = distinct(as_names(genes)), stored.kept["name"]
    for side in np.split(screened.to_numpy(object), [*filter(None, [stored.manifest.n_left])]):
        if (positions(pa.array(side, pa.string()), names) < 0).all():
            raise InputError(
                f"No pair has both its variables among the genes of this AnnData. The screen has"
                f" {listed(side)}, and var_names has {listed(names)}."
            )
    read = list(dict.fromkeys([*columns, *(MIRRORED.get(name, name) for name in columns)]))
    ends, values = [np.empty((2, 0), np.int32)], [np.empty((len(read), 0))]
    for batch in edges:
        both = np.array([positions(batch[side], names) for side in "xy"])
        is_inside = (both >= 0).all(axis=0)
        ends.append(both[:, is_inside])
        values.append(np.array([np.asarray(batch[name], float)[is_inside] for name in read]))
    pairs, halves = np.hstack(ends), {}
    for name, column in zip(read, np.hstack(values), strict=True):
        if name in _LOGGED:
            column = -np.log10(column.clip(np.finfo(float).tiny))
        # scanpy expects a matrix, and not yet an array.
        halves[name] = sparse.csr_matrix((column, tuple(pairs)), (len(names), len(names)))
    return {
        "neg_log10_" * (name in _LOGGED) + name: halves[name] + halves[MIRRORED.get(name, name)].T
        for name in columns
    }
