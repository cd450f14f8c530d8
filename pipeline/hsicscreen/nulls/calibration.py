"""From a pool and its tails to a table that gives any score its p-value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from hsicscreen.nulls.adjust import step_of
from hsicscreen.nulls.classes import N_CLASSES
from hsicscreen.nulls.pool import TOP_DRAWS, Counts, Pool, draw_seeds
from hsicscreen.nulls.scores import N_BINS, NEAR_TIE, surprise_of
from hsicscreen.statistic.compiled import compiled


class Method(IntEnum):
    """How a p-value was found."""

    POOL = 0
    TAIL = 1
    EXTRAPOLATED = 2
    FLOOR = 3
    PERMUTATION = 4
    BOOTSTRAP = 5
    UNTESTED = 6
    BOUND = 7


#: A class with fewer draws than this is thin, and its whole curve comes from its own pairs.
_THIN = 4 * TOP_DRAWS
#: The fewest draws on which a splice may rest.
_LEAST_ANCHOR = 32
#: The slope for extrapolating is taken over this last stretch of log p.
_SLOPE_STRETCH = 6.0
#: In place of a step: a pair of a class that the pool never met.
UNCALIBRATED = -3

_UNTESTED = int(Method.UNTESTED)
_SURPRISES = surprise_of(np.arange(N_BINS))


def splice(pool: Pool, null_class: int) -> tuple[int, float, np.ndarray]:
    """Where a class's tail takes over: the bin, its p-value, and the draws there or above.

    The draws come in random order. Each is a fair sample of a pair and a permutation, given that
    the bin is reached, so pairs with heavier tails turn up as often as they should.
    """
    draws = pool.top[pool.top["null_class"] == null_class]
    exceedances = pool.exceedances(null_class)
    start = 0
    if exceedances[0] >= _THIN:
        start = int(draws["bin"].min())
        if np.count_nonzero(draws["bin"] > start) >= _LEAST_ANCHOR:
            start += 1
    draws = draws[draws["bin"] >= start]
    return (
        start,
        (1 + exceedances[start]) / (1 + exceedances[0]),
        draws[draw_seeds(draws).argsort()],
    )


def continued(survival: np.ndarray) -> tuple[np.ndarray, int]:
    """log of one pair's measured tail, continued past its end, and the last bin measured.

    The continuation is a straight line in the surprise, and never steeper than Pearson III itself.
    """
    end = len(survival) - 1
    log_p = np.empty(N_BINS)
    log_p[: end + 1] = np.log(survival)
    first = int(np.argmax(log_p[: end + 1] <= log_p[end] + _SLOPE_STRETCH))
    slope = 1.0
    if log_p[first] - log_p[end] > _SLOPE_STRETCH / 2:
        slope = min((log_p[first] - log_p[end]) / (_SURPRISES[end] - _SURPRISES[first]), 1.0)
    log_p[end + 1 :] = log_p[end] - slope * (_SURPRISES[end + 1 :] - _SURPRISES[end])
    return log_p, end


@dataclass(frozen=True)
class Tail:
    """The sum of some pairs' conditional tails."""

    log_sum: np.ndarray
    #: The last bin that each pair measured.
    ends: tuple[int, ...]

    @classmethod
    def of(cls, survivals: Sequence[np.ndarray]) -> "Tail":
        curves, ends = zip(*map(continued, survivals), strict=True)
        return cls(_log_sum(np.array(curves)), ends)


def _log_sum(logs: np.ndarray) -> np.ndarray:
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))


@dataclass(frozen=True)
class Calibration:
    """For each class that the pool met, the step and the method of every bin."""

    row_of_class: np.ndarray
    steps: np.ndarray
    methods: np.ndarray

    @classmethod
    def of(cls, pool: Pool, tails: Mapping[int, Sequence[Tail]]) -> "Calibration":
        """Splice each class's mean tail onto its pool. Without a tail, the pool stands alone."""
        classes = pool.classes
        row_of_class = np.full(N_CLASSES, -1)
        row_of_class[classes] = np.arange(len(classes))
        steps = np.empty((len(classes), N_BINS), np.int32)
        methods = np.full(steps.shape, Method.POOL, np.int8)
        for row, null_class in enumerate(classes):
            exceedances = pool.exceedances(null_class)
            log_p = np.log((1 + exceedances) / (1 + exceedances[0]))
            if parts := tails.get(null_class):
                start, ends = splice(pool, null_class)[0], np.concatenate([p.ends for p in parts])
                mean = _log_sum(np.array([part.log_sum for part in parts])) - np.log(len(ends))
                log_p[start + 1 :] = log_p[start] + mean[start + 1 :]
                methods[row, start + 1 :] = Method.TAIL
                methods[row, max(start, int(np.quantile(ends, 0.9))) + 1 :] = Method.EXTRAPOLATED
            steps[row] = np.maximum.accumulate(step_of(log_p))
        return cls(row_of_class, steps, methods)

    def steps_of(self, scores: Counts) -> Counts:
        """Turn counts by class and bin into counts by step."""
        null_class, bins = np.divmod(scores.keys, N_BINS)
        steps, _ = self.look_up(bins.astype(np.float32) + 0.5, null_class.astype(np.int16))
        return Counts.sum([Counts(steps, scores.counts)]).from_key(0)

    def look_up(self, score: np.ndarray, null_class: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's step and method. A negative class stands as the step."""
        steps, methods = np.empty(score.shape, np.int32), np.empty(score.shape, np.int8)
        tables = self.row_of_class, self.steps, self.methods
        _look_up(score.ravel(), null_class.ravel(), *tables, steps.ravel(), methods.ravel())
        return steps, methods


@compiled
def observed_bin(score: float) -> int:
    """The bin in which a real pair's exceedances are counted."""
    return max(int(score - NEAR_TIE), 0)


@compiled
def _look_up(
    score: np.ndarray,
    null_class: np.ndarray,
    row_of_class: np.ndarray,
    step_table: np.ndarray,
    method_table: np.ndarray,
    steps: np.ndarray,
    methods: np.ndarray,
) -> None:
    for k in range(len(score)):
        row = row_of_class[np.uint64(max(null_class[k], 0))]
        if null_class[k] < 0:
            steps[k], methods[k] = null_class[k], _UNTESTED
        elif row < 0:
            steps[k], methods[k] = UNCALIBRATED, _UNTESTED
        else:
            at = np.uint64(row), np.uint64(observed_bin(score[k]))
            steps[k], methods[k] = step_table[at], method_table[at]
