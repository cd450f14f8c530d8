"""A variable's distinct values, and which of them each sample has."""

import math
from typing import NamedTuple

import numpy as np

from hsicscreen.statistic.compiled import compiled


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


def tally(values: np.ndarray) -> Tally:
    """Tally float64 values, in which NaN is missing."""
    size = len(values)
    rows, linear = np.zeros(size, np.uint32), np.zeros((size + 1, 2))
    levels, counts = np.empty(size), np.zeros(size, np.int64)
    # The vectorised sort takes no NaN, and is several times as fast as the plain one.
    order = np.fmin(values, np.inf).argsort()
    found = _tally(np.ascontiguousarray(values), order, levels, counts, rows, linear)
    distinct, facts = found[0], found[1:]
    return Tally(levels[:distinct], counts[:distinct], rows, linear[: distinct + 1], *facts)


@compiled
def _tally(
    values: np.ndarray,
    order: np.ndarray,
    levels: np.ndarray,
    counts: np.ndarray,
    rows: np.ndarray,
    linear: np.ndarray,
) -> tuple[int, int, int, float]:
    distinct = n = commonest = 0
    for sample in order:
        value = values[sample]
        if value == value:
            if distinct == 0 or value != levels[distinct - 1]:
                levels[distinct] = value
                distinct += 1
            counts[distinct - 1] += 1
            rows[sample] = distinct
            n += 1

    scale = 0.5 if levels[distinct - 1] - levels[0] == np.inf else 1.0
    median, lowest = scale * values[order[n // 2]], scale * levels[0]
    span = scale * levels[distinct - 1] - lowest
    below, log_orders = 0, math.lgamma(n + 1.0)
    for k in range(distinct):
        count = counts[k]
        linear[k + 1, 0] = (scale * levels[k] - median) / span if span > 0 else 0.0
        linear[k + 1, 1] = (below + count / 2) / n - 0.5
        below += count
        commonest = count if count > commonest else commonest
        if count > 1:
            log_orders -= math.lgamma(count + 1.0)
    return distinct, n, commonest, log_orders / math.log(10.0)
