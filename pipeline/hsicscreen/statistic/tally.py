"""A variable's distinct values, and which of them each sample has."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hsicscreen.statistic.compiled import bare, compiled, inner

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
        return bool(_seldom_tie(self.counts, self.n))

    def values(self) -> np.ndarray:
        """Each sample's value, or NaN where it is missing."""
        return np.append(np.nan, self.levels)[self.rows]


@dataclass(frozen=True)
class Tallies:
    """The fields of `Tally` for many variables, filled up with zeros to the most levels."""

    levels: np.ndarray
    counts: np.ndarray
    rows: np.ndarray
    linear: np.ndarray
    n: np.ndarray
    commonest: np.ndarray
    arrangements: np.ndarray
    n_distinct: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Tallies":
        """Tally float64 values of (variables, samples), in which NaN is missing."""
        levels, rows = np.zeros(values.shape), np.zeros(values.shape, np.uint32)
        # The vectorised sort takes no NaN, and is several times as fast as the plain one.
        most = _number_levels(values, np.fmin(values, np.inf).argsort(), levels, rows)
        return cls.again(np.ascontiguousarray(levels[:, :most]), rows)

    @classmethod
    def again(cls, levels: np.ndarray, rows: np.ndarray) -> "Tallies":
        """The tallies that had these levels and rows, which takes no sorting."""
        counts, linear = (
            np.zeros(levels.shape, np.int64),
            np.zeros((len(rows), levels.shape[1] + 1, 2)),
        )
        n, commonest, n_distinct = np.empty((3, len(rows)), np.int64)
        tallies = cls(levels, counts, rows, linear, n, commonest, np.empty(len(rows)), n_distinct)
        _complete(*vars(tallies).values())
        return tallies

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, k: int) -> Tally:
        count = self.n_distinct.item(k)
        arrays = (
            self.levels[k, :count],
            self.counts[k, :count],
            self.rows[k],
            self.linear[k, : count + 1],
        )
        return Tally(*arrays, self.n.item(k), self.commonest.item(k), self.arrangements.item(k))

    def take(self, variables: np.ndarray) -> "Tallies":
        """Some of the variables, given in rising order."""
        if len(variables) == len(self):
            return self
        return Tallies.again(
            self.levels[variables, : self.n_distinct[variables].max()].copy(), self.rows[variables]
        )

    @property
    def is_continuous(self) -> np.ndarray:
        return _seldom_tie(self.counts, self.n)

    def of_samples(self, features: np.ndarray) -> np.ndarray:
        """Features of (variables, features, levels) as those of the samples, with 0 in gaps."""
        found = np.empty((*features.shape[:2], self.rows.shape[1]))
        gather(np.ascontiguousarray(features), self.rows, found)
        return found

    def values(self) -> np.ndarray:
        return np.where(self.rows, self.of_samples(self.levels[:, None])[:, 0], np.nan)


def tally(values: np.ndarray) -> Tally:
    """Tally float64 values, in which NaN is missing."""
    return Tallies.of(np.array([values], float))[0]


def _seldom_tie(counts: np.ndarray, n: Any) -> np.ndarray:
    return np.vecdot(counts, counts) - n < RARE_TIES * n**2


@bare
def _number_levels(
    values: np.ndarray, order: np.ndarray, levels: np.ndarray, rows: np.ndarray
) -> int:
    """Fill the last two. Returns the most levels that a variable has."""
    most = 0
    for k in range(len(values)):
        distinct, last = 0, np.nan
        for i in range(order.shape[1]):
            sample = np.uint64(order[k, i])
            value = values[k, sample]
            if value == value:
                if value != last:
                    levels[k, distinct] = last = value
                    distinct += 1
                rows[k, sample] = distinct
        most = max(most, distinct)
    return most


@compiled
def _complete(
    levels: np.ndarray,
    counts: np.ndarray,
    rows: np.ndarray,
    linear: np.ndarray,
    n: np.ndarray,
    commonest: np.ndarray,
    arrangements: np.ndarray,
    n_distinct: np.ndarray,
) -> None:
    """Fill the other fields of `Tallies` from `levels` and `rows`."""
    for k in range(len(rows)):
        last = 0
        for row in rows[k]:
            if row:
                counts[k, np.uint64(row - 1)] += 1
                last = max(last, row)
        n[k], commonest[k], arrangements[k] = _describe(
            levels[k][:last], counts[k][:last], linear[k]
        )
        n_distinct[k] = last


@bare
def gather(features: np.ndarray, rows: np.ndarray, found: np.ndarray) -> None:
    """See `Tallies.of_samples`."""
    for k in range(len(rows)):
        for a in range(features.shape[1]):
            for i in range(rows.shape[1]):
                found[k, a, i] = features[k, a, np.uint64(rows[k, i] - 1)] if rows[k, i] else 0.0


@inner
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
