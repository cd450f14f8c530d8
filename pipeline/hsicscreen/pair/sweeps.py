"""Exact sums over two columns' Laplace or distance Gram matrices, by sorting.

These kernels have full rank, but split at any point c between a and b:
exp(-|a - b|) = exp(-|a - c|) · exp(-|c - b|), and |a - b| = |a - c| + |c - b|.
So a product with the Gram matrix is one sweep over the sorted values, and Σ K_ij L_ij takes a
sweep for each level of a binary partition: n log² n in all.
"""

import math
from dataclasses import dataclass

import numpy as np

from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.kernels import DELTA, DISTANCE, Points

SWEPT = ("laplace", "distance", "delta")
#: Categories this far apart make the Laplace kernel the delta kernel, as exp(-1000) is 0.
_APART = 1000.0


@dataclass(frozen=True)
class SortedColumn:
    """One column under the kernel exp(-|a - b|), or else under -|a - b|."""

    points: np.ndarray
    decays: bool

    @classmethod
    def of(cls, points: Points) -> "SortedColumn":
        code = points.family.code
        return cls(points.values * (_APART if code == DELTA else 1), code != DISTANCE)

    def times(self, weights: np.ndarray, order: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Σ_j K_ij · weights_j over the others of i's group. `order` sorts by group, then point."""
        product = np.zeros(len(order))
        for direction in (order, order[::-1].copy()):
            _sweep(self.points, self.decays, weights, direction, groups, product)
        return product


def line_sums(x: SortedColumn, y: SortedColumn, unbiased: bool) -> list[float]:
    """The three sums that `centred_trace` takes."""
    n = len(x.points)
    by_x, by_y = x.points.argsort(), y.points.argsort()
    ones, place = np.ones(n), by_x.argsort()
    diagonal_x, diagonal_y = (float(line.decays and not unbiased) for line in (x, y))
    rows_x = x.times(ones, by_x, 0 * place) + diagonal_x
    rows_y = y.times(ones, by_y, 0 * place) + diagonal_y

    joint = n * diagonal_x * diagonal_y
    for level in range((n - 1).bit_length()):  # Two samples fall in two halves of just one group.
        groups, upper = place >> (level + 1), (place >> level) & 1
        middle = np.minimum((2 * groups + 1) << level, n - 1)
        gap = np.abs(x.points - x.points[by_x[middle]])
        order = by_y[groups[by_y].argsort(kind="stable")]
        if x.decays:
            near = np.exp(-gap)
            joint += 2 * (near * upper) @ y.times(near * (1 - upper), order, groups)
        else:
            for half in (upper, 1 - upper):
                joint -= 2 * (gap * half) @ y.times(1.0 - half, order, groups)
    return [joint, rows_x @ rows_y, rows_x.sum() * rows_y.sum()]


@compiled
def _sweep(
    points: np.ndarray,
    decays: bool,
    weights: np.ndarray,
    order: np.ndarray,
    groups: np.ndarray,
    product: np.ndarray,
) -> None:
    """Add to each sample's product the terms of those that come before it in its group."""
    passed = total = 0.0
    for k in range(1, len(order)):
        last, i = order[k - 1], order[k]
        step = abs(points[i] - points[last])
        if groups[i] != groups[last]:
            passed = total = 0.0
        elif decays:
            total = (total + weights[last]) * math.exp(-step)
        else:
            passed += weights[last]
            total -= passed * step
        product[i] += total
