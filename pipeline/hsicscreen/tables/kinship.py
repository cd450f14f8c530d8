"""A matrix of kinship between the samples."""

import numpy as np

from hsicscreen.errors import InputError
from hsicscreen.tables.pieces import to_dense
from hsicscreen.tables.table import Table

#: Its eigenvectors take 3.2 GB at this size, and minutes for each chromosome.
MAX_RELATED_SAMPLES = 20_000


def check_related_size(title: str, n_samples: int) -> None:
    if n_samples > MAX_RELATED_SAMPLES:
        raise InputError(
            f"{title} has {n_samples:,} samples, and kinship is limited to"
            f" {MAX_RELATED_SAMPLES:,}. Choose unrelated ones with --keep-samples, and pass"
            " --independent-samples."
        )


def read_matrix(table: Table, rows: np.ndarray) -> np.ndarray:
    """The kinship between some samples of its table."""
    if len(table.positions) != table.n_samples:
        raise InputError(f"{table.title} is not square.")
    return to_dense(table.read(table.positions).numbers)[np.ix_(rows, rows)].astype(np.float64)
