"""r2 with a set as the predictor: the best of the linear fits on its features, to each depth.

Shares are those of `direction`, so they compare with a single column's.
"""

from collections.abc import Iterator

import numpy as np

from hsicscreen.statistic.blocks import Features
from hsicscreen.statistic.products import sums_by_row
from hsicscreen.statistic.responses import Responses

#: A feature that adds less than this share of its length is the rounding of earlier ones.
_DEPENDENT = 0.03


def basis_of(features: Features, k: int, shared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A set's features on some samples, as orthonormal (samples, features), and its depths."""
    table = features.tables.of(k)[features.rows[k, shared]].astype(float)
    table -= table.mean(axis=0)
    products, kept = table.T @ table, []
    lengths, mixes = products.diagonal().copy(), np.eye(len(products))
    for a in range(len(products)):
        if (energy := mixes[a] @ products @ mixes[a]) > _DEPENDENT**2 * lengths[a]:
            mixes[a] /= np.sqrt(energy)
            mixes[a + 1 :] -= np.outer(mixes[a + 1 :] @ products @ mixes[a], mixes[a])
            kept.append(a)
    return table @ mixes[kept].T, np.unique(np.searchsorted(kept, features.depths[k]))


def fitted_shares(
    basis: np.ndarray,
    depths: np.ndarray,
    responses: Responses,
    k: int,
    shared: np.ndarray,
    crowding: float,
) -> Iterator[tuple[float, int, float]]:
    """At each depth: the share, the fit's freedom, and how far single samples can move it."""
    n, columns = len(basis), responses.columns[responses.first[k] : responses.first[k + 1]]
    if len(columns):
        values = columns[:, shared].T.astype(float)
        values -= values.mean(axis=0)
        lengths, met = np.vecdot(values, values), values @ (values.T @ basis)
    else:  # The indicators of many classes are never formed.
        classes = responses.ties[k, shared]
        shares = np.bincount(classes) / n
        sums = sums_by_row(classes, len(shares), basis, np.arange(n, dtype=np.uint32))
        lengths, met = 1 - 2 * shares[classes] + shares @ shares, sums[classes] - shares @ sums
    if (energy := lengths.sum()) <= 0:
        return
    for depth in depths[depths > 0].tolist():
        own = basis[:, :depth]
        leverage = 1 / n + crowding * np.vecdot(own, own)
        weights = (leverage < 1 - _DEPENDENT) / np.maximum(1 - leverage, _DEPENDENT)
        gain = weights @ (np.vecdot(own, met[:, :depth]) - leverage * lengths)
        lumps = (lengths @ lengths) / energy**2 * np.sum((weights * leverage) ** 2) / depth
        yield (gain / energy * (n - 1) + 1) / n, depth, lumps
