"""The members of a set, as numbers and as principal components. Nothing here is compiled."""

from typing import NamedTuple

import numpy as np

from hsicscreen.statistic.blocks import Tables

#: The most columns of a set. The widest gene sets have 2,000, and embeddings 4,096.
MOST_MEMBERS = 5000
#: Directions are found on at most this many samples.
_FITTED_SAMPLES = 16_384
#: A component with less than this share of the first one's energy is rounding error.
_ROUNDING = 1e-10


class Members(NamedTuple):
    """One set, as it is read."""

    #: (members, samples), with NaN where missing. Categories are codes.
    values: np.ndarray
    categorical: np.ndarray
    #: From 1, and the same in every set that has the member.
    numbers: np.ndarray
    #: An embedding's members are in one unit, so that a wider one matters more.
    is_embedding: bool = False


def as_columns(values: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """Numbers as they are, two categories as 0 and 1, and more as an indicator each."""
    if not categorical.any():
        return values
    columns = [values[~categorical]]
    for codes in values[categorical]:
        levels = np.unique(codes)
        columns.append(codes == levels[int(len(levels) == 2) :, None])
    return np.vstack(columns)


def principal(columns: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The energies of the leading components of centred columns, and (components, columns)."""
    columns = np.ascontiguousarray(columns[:, :: -(-columns.shape[1] // _FITTED_SAMPLES)])
    is_wide = len(columns) > columns.shape[1]
    energies, vectors = np.linalg.eigh(-(columns.T @ columns if is_wide else columns @ columns.T))
    count = min(most, np.count_nonzero(-energies > _ROUNDING * abs(energies[0])))
    energies, vectors = -energies[:count], vectors.T[:count]
    return energies, vectors @ columns.T / np.sqrt(energies)[:, None] if is_wide else vectors


def leading_component(
    values: np.ndarray, categorical: np.ndarray, is_embedding: bool
) -> np.ndarray:
    """What stands for a set in a plot. It has variance 1, and rises with most of the members.

    Examples
    --------
    >>> values = np.array([[1, 2, 3, np.nan], [10, 20, 30, 40]])
    >>> leading_component(values, np.array([False, False]), False).round(2)
    array([-1.22,  0.  ,  1.22,   nan])
    """
    observed, component = ~np.isnan(values).any(axis=0), np.full(values.shape[1], np.nan)
    columns = as_columns(values[:, observed], categorical)
    columns = columns / (
        np.abs(columns).max(axis=None if is_embedding else 1, keepdims=True) + 1e-300
    )
    columns -= columns.mean(axis=1, keepdims=True)
    if not is_embedding:
        columns /= columns.std(axis=1, keepdims=True) + 1e-300
    direction = principal(columns, 1)[1].sum(axis=0)
    found = np.copysign(1, direction.sum()) * direction @ columns
    component[observed] = found / (found.std() or 1)
    return component


def share_members(first: Tables, second: Tables) -> np.ndarray:
    """(first, second): whether each two sets have a member in common, given their numbers."""
    from scipy.sparse import csr_array

    padded = [side.padded(np.arange(len(side.start))) for side in (first, second)]
    width = 1 + max(numbers.max() for numbers in padded)
    x, y = (csr_array((p[p > 0] > 0, (p.nonzero()[0], p[p > 0])), (len(p), width)) for p in padded)
    return (x @ y.T).toarray()
