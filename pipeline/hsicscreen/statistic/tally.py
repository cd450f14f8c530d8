"""A variable's distinct values, and which of them each sample has."""

import math
from typing import NamedTuple

import numpy as np

from hsicscreen.statistic.compiled import compiled

#: A variable counts as continuous if two samples tie less often than this.
RARE_TIES = 0.05


class Tally(NamedTuple):
    #: Sorted distinct values, and how often each occurs.
    levels: np.ndarray
    counts: np.ndarray
    #: Each sample's level, from 1, or 0 where it is missing.
    rows: np.ndarray
    #: A table of each level's value and rank, for correlations. Both are centred on the median,
    #: so that any part of the samples keeps its digits, whatever outliers lie elsewhere.
    linear: np.ndarray
    #: Samples observed, and those at the commonest level.
    n: int
    commonest: int
    #: log10 of the number of distinct ways to order the values.
    arrangements: float

    @property
    def is_continuous(self) -> bool:
        return bool(self.counts @ self.counts - self.n < RARE_TIES * self.n**2)

    def values(self) -> np.ndarray:
        """Each sample's value, or NaN where it is missing."""
        return np.append(np.nan, self.levels)[self.rows]


def tally(values: np.ndarray) -> Tally:
    """Tally float64 values, in which NaN is missing."""
    size = len(values)
    levels, counts, rows = np.empty(size), np.zeros(size, np.int64), np.zeros(size, np.uint32)
    # The vectorised sort takes no NaN, and is several times as fast as the plain one.
    order = np.fmin(values, np.inf).argsort()
    distinct = _count(values.take(order), order, levels, counts, rows)
    return _completed(levels[:distinct], counts[:distinct], rows)


def tally_again(levels: np.ndarray, rows: np.ndarray) -> Tally:
    """The tally that had these levels and rows, which takes no sorting."""
    is_tie_free = len(levels) == np.count_nonzero(rows)
    counts = np.ones(len(levels), np.int64) if is_tie_free else np.bincount(rows)[1:]
    return _completed(levels.copy(), counts, rows)


def _completed(levels: np.ndarray, counts: np.ndarray, rows: np.ndarray) -> Tally:
    linear = np.zeros((len(levels) + 1, 2))
    return Tally(levels, counts, rows, linear, *_describe(levels, counts, linear))


@compiled
def _count(
    ordered: np.ndarray, order: np.ndarray, levels: np.ndarray, counts: np.ndarray, rows: np.ndarray
) -> int:
    distinct = 0
    for i in range(len(order)):
        value = ordered[i]
        if value == value:
            if distinct == 0 or value != levels[distinct - 1]:
                levels[distinct] = value
                distinct += 1
            counts[distinct - 1] += 1
            rows[order[i]] = distinct
    return distinct


@compiled
def _describe(levels: np.ndarray, counts: np.ndarray, linear: np.ndarray) -> tuple[int, int, float]:
    """Fill `linear`, and return the fields of `Tally` that follow it."""
    n, commonest = counts.sum(), 0
    if n == 0:
        return 0, 0, 0.0
    middle, reached = 0, counts[0]
    while reached <= n // 2:
        middle += 1
        reached += counts[middle]

    scale = 0.5 if levels[-1] - levels[0] == np.inf else 1.0
    median, span = scale * levels[middle], scale * levels[-1] - scale * levels[0]
    below, log_orders = 0, math.lgamma(n + 1.0)
    for k in range(len(levels)):
        count = counts[k]
        linear[k + 1, 0] = (scale * levels[k] - median) / span if span > 0 else 0.0
        linear[k + 1, 1] = (below + count / 2) / n - 0.5
        below += count
        commonest = count if count > commonest else commonest
        if count > 1:
            log_orders -= math.lgamma(count + 1.0)
    return n, commonest, log_orders / math.log(10.0)
