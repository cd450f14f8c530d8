"""The kernels, each declared once: its formula, its traits, and the units that it sees."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

GAUSSIAN, LAPLACE, LINEAR, POLYNOMIAL, DISTANCE, DELTA = range(6)
#: In place of a code: a set, whose factor stands for its kernel.
FROM_FACTOR = -1
POLYNOMIAL_DEGREE = 3
#: The median rule looks at no more points of several columns than this: 8 million distances.
_MEDIAN_POINTS = 4000
#: The distance kernel's unit is free. Points this far apart can be squared in single precision.
_FARTHEST = 1e8


@dataclass(frozen=True)
class Family:
    """What the rest of the package may know of a kernel."""

    #: Selects the formula in `evaluate`.
    code: int
    #: How a methods paragraph names it.
    phrase: str
    #: It depends on distances alone, and not on inner products.
    is_radial: bool = False
    #: Such a kernel also stays below 1 in any units.
    has_bandwidth: bool = False
    #: It has a cusp, so its spectrum falls slowly.
    is_rough: bool = False


FAMILIES = {
    "gaussian": Family(GAUSSIAN, "a Gaussian kernel", is_radial=True, has_bandwidth=True),
    "laplace": Family(
        LAPLACE, "a Laplace kernel", is_radial=True, has_bandwidth=True, is_rough=True
    ),
    "linear": Family(LINEAR, "a linear kernel"),
    "polynomial": Family(POLYNOMIAL, "a polynomial kernel"),
    "distance": Family(
        DISTANCE,
        "the distance kernel, for which HSIC is squared distance covariance",
        is_radial=True,
        is_rough=True,
    ),
    "delta": Family(DELTA, "the delta kernel"),
}


def evaluate(code: int, x: Any, y: Any) -> Any:
    """k(x, y) for points in the kernel's own units: numbers, or arrays that broadcast."""
    if code == GAUSSIAN:
        return np.exp(-0.5 * (x - y) ** 2)
    if code == LAPLACE:
        return np.exp(-np.abs(x - y))
    if code == LINEAR:
        return x * y
    if code == POLYNOMIAL:
        return (1 + x * y) ** POLYNOMIAL_DEGREE
    if code == DISTANCE:  # Scaled so that HSIC is squared distance covariance.
        return np.abs(x) + np.abs(y) - np.abs(x - y)
    return (x == y) * 1.0


@dataclass(frozen=True)
class Points:
    """A variable's values in its kernel's own units: (points,), or (points, columns)."""

    family: Family
    values: np.ndarray
    #: What turns `evaluate` back into the variable's own units.
    amplitude: float = 1.0

    def gram(self, rows: slice = slice(None)) -> np.ndarray:
        """Some rows of the Gram matrix, in the kernel's own units."""
        code, points = self.family.code, self.values
        if points.ndim == 1:
            return evaluate(code, points[rows, None], points)
        if not self.family.is_radial:
            return evaluate(code, points[rows] @ points.T, 1.0)
        apart = distances(points[rows], points)
        return -apart if code == DISTANCE else evaluate(code, apart, 0.0)


@dataclass(frozen=True)
class Kernel:
    """A kernel, with the rule for its bandwidth."""

    name: str = "gaussian"
    bandwidth: float | None = None
    ranks: bool = False

    @classmethod
    def of_estimates(cls, name: str, bandwidth: float | None, ranks: bool) -> "Kernel":
        """The kernel that gives `hsic` and `nhsic` under a setting, which may be multiscale."""
        return cls(name if name in FAMILIES else "gaussian", bandwidth, ranks)

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    @property
    def resists_outliers(self) -> bool:
        """Whether it is all one to the other samples how far away an outlier lies."""
        return self.ranks or self.family.has_bandwidth or self.family.code == DELTA

    def points(self, levels: np.ndarray, counts: np.ndarray) -> Points:
        """Place sorted distinct values, which occur `counts` times each.

        They may be rows of several columns. One such column takes no compiled code, which suits
        a few points.
        """
        family = self.family
        if family.code == DELTA:
            return Points(family, np.arange(len(levels), dtype=float))
        if self.ranks:
            levels = midranks(counts) if levels.ndim == 1 else _column_ranks(levels, counts)
        elif _overflows(levels):
            halved = replace(self, bandwidth=self.bandwidth and self.bandwidth / 2)
            points, power = halved.points(levels / 2, counts), {DISTANCE: 1, LINEAR: 2}
            return replace(
                points, amplitude=float(points.amplitude) * 2 ** power.get(family.code, 0)
            )
        if not family.is_radial:
            standard, deviation = standardise(levels, counts)
            return Points(family, standard, deviation * deviation if family.code == LINEAR else 1.0)
        unit = self._unit(levels, counts)
        if not family.has_bandwidth:
            unit = max(unit, np.ptp(levels, axis=0).max() / _FARTHEST)
        cumulative = counts.cumsum()  # Centred first, so that an offset costs no digits.
        values = (levels - levels[cumulative.searchsorted(cumulative[-1] / 2)]) / unit
        return Points(family, values, 1.0 if family.has_bandwidth else unit)

    def bandwidth_of(self, levels: np.ndarray, counts: np.ndarray) -> float:
        """σ for one column's sorted distinct values, or NaN if the kernel has none."""
        if not self.family.has_bandwidth:
            return np.nan
        return self._unit(midranks(counts) if self.ranks else levels, counts)

    def bandwidths_of(self, levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The same for (variables, levels) of moderate size, which zero counts fill up."""
        from hsicscreen.statistic.distances import median_distances  # It imports numba.

        if not self.family.has_bandwidth or self.bandwidth:
            return np.full(len(levels), self.bandwidth or np.nan)
        return median_distances(midranks(counts) if self.ranks else levels, counts) / math.sqrt(2)

    def _unit(self, levels: np.ndarray, counts: np.ndarray) -> float:
        if _overflows(levels):
            return self.bandwidth or 2 * float(self._unit(levels / 2, counts))
        return self.bandwidth or _median_distance(levels, counts) / math.sqrt(2)


def midranks(counts: np.ndarray) -> np.ndarray:
    """The average rank, from 1, of each distinct value."""
    return counts.cumsum(axis=-1) - (counts - 1) / 2


def ranks_of(values: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    """The average rank, from 1, of values in any order that occur `counts` times each."""
    inverse = np.unique(values, return_inverse=True)[1]
    return midranks(np.bincount(inverse, counts))[inverse]


def standardise(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
    """Values with mean 0 and total variance 1, and the standard deviation that they had."""
    shifted = values - values[0]
    span = np.abs(shifted).max()
    if span == 0:
        return shifted, 0.0
    shifted /= span  # Squares of the raw values might overflow.
    total = counts.sum()
    shifted -= counts @ shifted / total
    deviation = math.sqrt(np.sum(counts @ shifted**2) / total)
    return shifted / deviation, deviation * float(span)


def _overflows(levels: np.ndarray) -> bool:
    """Whether one column's sorted values lie further apart than the largest float."""
    return levels.ndim == 1 and float(levels[-1]) - float(levels[0]) == math.inf


def _column_ranks(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.column_stack([ranks_of(column, counts) for column in levels.T])


def _median_distance(levels: np.ndarray, counts: np.ndarray) -> float:
    """The upper median of the non-zero distances, which stays positive on sparse data."""
    if levels.ndim == 1:
        from hsicscreen.statistic.distances import median_distance  # It imports numba.

        return median_distance(levels, counts)
    if len(levels) > _MEDIAN_POINTS:
        spaced = np.linspace(1, counts.sum(), _MEDIAN_POINTS).astype(int)
        chosen, counts = np.unique(counts.cumsum().searchsorted(spaced), return_counts=True)
        levels = levels[chosen]
    return upper_median(distances(levels, levels), counts)


def upper_median(matrix: np.ndarray, counts: np.ndarray) -> float:
    """Of the distances between different points, which occur `counts` times each."""
    apart = matrix[above := ~np.tri(len(matrix), dtype=bool)]
    if counts.max() == 1:
        return np.partition(apart, len(apart) // 2)[len(apart) // 2]
    order = apart.argsort()
    cumulative = np.outer(counts, counts)[above][order].cumsum()
    return apart[order[cumulative.searchsorted(cumulative[-1] // 2, side="right")]]


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.shape[1] == 1:
        return np.abs(first - second.T)
    from scipy.spatial.distance import cdist  # A slow import, which one column does without.

    return cdist(first, second)
