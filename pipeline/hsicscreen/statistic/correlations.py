"""Pearson's and Spearman's correlations of pairs, on the samples that they share."""

import math
from dataclasses import replace

import numpy as np

from hsicscreen.statistic.blocks import Factors
from hsicscreen.statistic.compiled import compiled, inner
from hsicscreen.statistic.products import MASK, MASK_AND_LENGTH, Side, inner_products

#: The columns of `Factors.linear`.
_VALUES, _RANKS = range(2)


def correlations(
    left: Factors, right: Factors, places: np.ndarray, n: np.ndarray
) -> dict[str, np.ndarray]:
    """Both correlations, by name, at flat places in a tile whose pairs share n samples each."""
    pearson = _pearson(left, right, _VALUES).ravel()[places]
    if left.adjusted.any() or (left.marginals.complete and right.marginals.complete):
        return {"pearson": pearson, "spearman": _pearson(left, right, _RANKS).ravel()[places]}

    x, y = np.divmod(places, len(right))
    spearman = np.full_like(pearson, np.nan)
    same_samples = (n == left.marginals.observed[x]) & (n == right.marginals.observed[y])
    if same_samples.any():
        spearman[same_samples] = _pearson(left, right, _RANKS).ravel()[places[same_samples]]
    anew = ~(same_samples | left.marginals.unordered[x] | right.marginals.unordered[y])
    spearman[anew] = _ranked_anew(_ranking(left), _ranking(right), x[anew], y[anew])
    return {"pearson": pearson, "spearman": spearman}


def _pearson(left: Factors, right: Factors, column: int) -> np.ndarray:
    """Pearson's r of one column of `Factors.linear`, for a whole tile."""
    a, b = (Side(side.linear_rows, side.linear.columns(column, 1)) for side in (left, right))
    if left.marginals.complete and right.marginals.complete:
        x = _standardised(a)
        found = x @ (x if left is right else _standardised(b)).T
    else:
        sum_x, n, squares_x = _overlap_moments(a, b).transpose(1, 0, 2)
        sum_y, _, squares_y = _overlap_moments(b, a).transpose(1, 2, 0)
        variances = (squares_x - sum_x**2 / n) * (squares_y - sum_y**2 / n)
        found = (inner_products(a, b) - sum_x * sum_y / n) / np.sqrt(variances)
    found[left.marginals.unordered] = found[:, right.marginals.unordered] = np.nan
    return np.clip(found, -1, 1, out=found)


def _standardised(side: Side) -> np.ndarray:
    values = side.stacked()
    values -= values.mean(axis=1, keepdims=True)
    values *= (np.einsum("ki,ki->k", values, values, dtype=float)[:, None] ** -0.5).astype(
        values.dtype
    )
    return values


def _overlap_moments(side: Side, partners: Side) -> np.ndarray:
    """Σ x, Σ 1 and Σ x² where each partner is observed: (variables, 3, partners)."""
    masks = Side(partners.rows, partners.tables.columns(0, 0), MASK)
    return inner_products(replace(side, extra=MASK_AND_LENGTH), masks).reshape(len(side), 3, -1)


def _ranking(side: Factors) -> tuple[np.ndarray, ...]:
    """Each sample's distinct value, how often each occurs, and the missing samples, packed."""
    width = side.marginals.n_distinct.max() + 1
    counts = np.array([np.bincount(ties, minlength=width) for ties in side.marginals.ties])
    starts = np.append(0, counts[:, 0].cumsum())
    missing = np.nonzero(side.marginals.ties == 0)[1].astype(np.uint32)
    return side.marginals.ties, counts.astype(np.int32), side.marginals.n_distinct, missing, starts


@compiled
def _ranked_anew(left: tuple, right: tuple, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Spearman's correlation with ranks within each overlap, in O(n) a pair."""
    ties_x, counts_x, distinct_x, missing_x, starts_x = left
    ties_y, counts_y, distinct_y, missing_y, starts_y = right
    ranks_x, ranks_y = np.zeros(counts_x.shape[1], np.int32), np.zeros(counts_y.shape[1], np.int32)
    spare = np.empty(max(len(ranks_x), len(ranks_y)), np.int32)
    found = np.empty(len(xs))
    for pair in range(len(xs)):
        x, y = xs[pair], ys[pair]
        a, b = ties_x[x], ties_y[y]
        lost_x, lost_y = (
            missing_y[starts_y[y] : starts_y[y + 1]],
            missing_x[starts_x[x] : starts_x[x + 1]],
        )
        squares = _rank(a, counts_x[x], lost_x, spare[: distinct_x[x] + 1], ranks_x)
        squares *= _rank(b, counts_y[y], lost_y, spare[: distinct_y[y] + 1], ranks_y)
        cross = 0.0
        for i in range(len(a)):
            cross += np.float64(ranks_x[a[i]]) * ranks_y[b[i]]
        found[pair] = cross / math.sqrt(squares)
    return found


@inner
def _rank(
    ties: np.ndarray, counts: np.ndarray, lost: np.ndarray, kept: np.ndarray, ranks: np.ndarray
) -> float:
    """Twice each distinct value's centred midrank without the `lost` samples; the sum of squares.

    A missing value keeps the rank 0, and so drops out of products.
    """
    for k in range(len(kept)):
        kept[k] = counts[k]
    for sample in lost:
        kept[ties[sample]] -= 1
    kept[0] = balance = 0  # The samples below a value, less those above.
    for k in range(len(kept)):
        balance -= kept[k]
    for k in range(len(kept)):
        ranks[k] = balance + kept[k]
        balance += 2 * kept[k]
    ranks[0], squares = 0, 0.0
    for k in range(len(kept)):
        squares += np.float64(ranks[k]) * ranks[k] * kept[k]
    return squares
