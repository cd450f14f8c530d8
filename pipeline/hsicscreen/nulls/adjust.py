"""Benjamini-Hochberg and Benjamini-Yekutieli for any number of tests, without sorting them.

Every p-value is rounded up onto a grid with steps of 0.1%, and that is the value reported. Counts
per grid point then give exact q-values. A point is named by its *step*: p = 1.001^-step.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma

from hsicscreen.nulls.pool import Counts

_LOG_RATIO = np.log(1.001)
#: The smallest p-value reported is about 1e-300.
LAST_STEP = int(300 * np.log(10) / _LOG_RATIO)


def step_of(log_p: np.ndarray | float) -> np.ndarray:
    """The grid point at or above a p-value, from its natural logarithm."""
    return np.clip(-np.asarray(log_p) / _LOG_RATIO, 0, LAST_STEP).astype(np.int32)


def log_pvalue_of(steps: np.ndarray) -> np.ndarray:
    return -_LOG_RATIO * steps


def pvalue_of(steps: np.ndarray) -> np.ndarray:
    return np.exp(log_pvalue_of(steps))


@dataclass(frozen=True)
class Adjusted:
    """The steps that occur, from the largest p-value to the smallest, with counts and q-values."""

    steps: np.ndarray
    counts: np.ndarray
    qvalues: np.ndarray

    def first_step_within(self, q: float) -> int:
        """Pairs at this step or beyond are those with a q-value of at most `q`."""
        return int(self.steps[self.qvalues <= q].min(initial=LAST_STEP + 1))

    def discoveries(self, q: float) -> int:
        return int(self.counts[self.qvalues <= q].sum())

    def look_up(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The p-value and q-value of each step. Both are NaN for step -1, which is no test."""
        table = np.empty((2, self.steps.max(initial=0) + 2))
        table[:, self.steps] = pvalue_of(self.steps), self.qvalues
        table[:, -1] = np.nan
        return table[0, steps], table[1, steps]


def inflation(tests: int, method: str) -> float:
    """What a method multiplies BH's q-values by: 1, or the harmonic number of the tests."""
    return float(digamma(tests + 1) + np.euler_gamma) if method == "by" else 1.0


def adjust(steps: Counts, method: str) -> Adjusted:
    """q-values from the counts of all tests.

    Examples
    --------
    >>> steps = Counts.of(step_of(np.log([0.01, 0.04, 0.9])))
    >>> adjust(steps, "bh").qvalues.round(3)
    array([0.9 , 0.06, 0.03])
    """
    at_most = steps.counts[::-1].cumsum()[::-1]
    scaled = pvalue_of(steps.keys) * (steps.total / at_most) * inflation(steps.total, method)
    return Adjusted(steps.keys, steps.counts, np.minimum(np.minimum.accumulate(scaled), 1.0))
