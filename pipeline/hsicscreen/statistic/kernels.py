"""The kernels, and the units in which each sees a variable."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hsicscreen.statistic.bandwidth import median_bandwidth

GAUSSIAN, LAPLACE, LINEAR, POLYNOMIAL, DISTANCE, DELTA = range(6)
KERNEL_CODES = {
    "gaussian": GAUSSIAN,
    "laplace": LAPLACE,
    "linear": LINEAR,
    "polynomial": POLYNOMIAL,
    "distance": DISTANCE,
    "delta": DELTA,
}
#: Kernels with a cusp, whose spectra fall slowly.
ROUGH = (LAPLACE, DISTANCE)
POLYNOMIAL_DEGREE = 3
#: The distance kernel's unit is free. Points this far apart can be squared in single precision.
_FARTHEST = 1e8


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
    """A variable's distinct values, ready for `evaluate`."""

    code: int
    values: np.ndarray
    #: What turns `evaluate` back into the variable's own units.
    amplitude: float = 1.0
    bandwidth: float = np.nan


@dataclass(frozen=True)
class Kernel:
    """A kernel for numeric variables, with the rule for its bandwidth."""

    name: str = "gaussian"
    bandwidth: float | None = None
    ranks: bool = False
    #: Multiplies the median rule.
    width: float = 1.0

    @property
    def is_bounded(self) -> bool:
        """Whether it is all one to the other samples how far away an outlier lies."""
        return self.ranks or KERNEL_CODES[self.name] in (GAUSSIAN, LAPLACE, DELTA)

    def points(self, levels: np.ndarray, counts: np.ndarray) -> Points:
        """Place sorted distinct values. They are centred first, so an offset costs no digits."""
        code = KERNEL_CODES[self.name]
        if code == DELTA:
            return Points(code, np.arange(len(levels), dtype=float))
        if self.ranks:
            levels = midranks(counts)
        if code in (LINEAR, POLYNOMIAL):
            standard, deviation = standardise(levels, counts)
            with np.errstate(over="ignore"):
                return Points(code, standard, deviation**2 if code == LINEAR else 1.0)
        unit = self.bandwidth or self.width * median_bandwidth(levels, counts)
        if code == DISTANCE:
            unit = max(unit, (levels[-1] - levels[0]) / _FARTHEST)
        cumulative = counts.cumsum()
        values = (levels - levels[cumulative.searchsorted(cumulative[-1] / 2)]) / unit
        if code == DISTANCE:
            return Points(code, values, amplitude=unit)
        return Points(code, values, bandwidth=unit)


#: Monotone trends, broad curves and fine structure.
MULTISCALE = {
    "monotone": Kernel("linear", ranks=True),
    "broad": Kernel("gaussian", width=2.0),
    "fine": Kernel("gaussian", ranks=True, width=0.25),
}


def kernels_for(name: str, bandwidth: float | None, ranks: bool) -> tuple[Kernel, ...]:
    """The scales of a named kernel: one, or those of `MULTISCALE`."""
    if name != "multiscale":
        return (Kernel(name, bandwidth, ranks),)
    return tuple(Kernel(k.name, None, ranks or k.ranks, k.width) for k in MULTISCALE.values())


def midranks(counts: np.ndarray) -> np.ndarray:
    """The average rank, from 1, of each distinct value."""
    return counts.cumsum() - (counts - 1) / 2


def standardise(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
    """Values with mean 0 and variance 1, and the standard deviation that they had."""
    shifted = values - values[0]
    span = np.abs(shifted).max()
    if span == 0:
        return shifted, 0.0
    shifted /= span  # Squares of the raw values might overflow.
    total = counts.sum()
    shifted -= shifted @ counts / total
    deviation = np.sqrt(shifted**2 @ counts / total)
    return shifted / deviation, deviation * span
