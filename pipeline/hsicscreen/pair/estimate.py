"""The estimate of one pair, in double precision and at full rank."""

from typing import Any, Literal, NamedTuple

import numpy as np

from hsicscreen.pair.grams import gram_of, shared_points, strips
from hsicscreen.pair.inputs import Inputs, KernelChoice, read_inputs
from hsicscreen.pair.sweeps import SWEPT, SortedColumn, line_sums
from hsicscreen.settings import resolve
from hsicscreen.statistic.design import make_design
from hsicscreen.statistic.estimators import centred_trace, divisor, unless_rounding
from hsicscreen.statistic.factors import make_factors
from hsicscreen.statistic.products import MASK, MASK_AND_LENGTH, Side, overlap_sums
from hsicscreen.statistic.recipe import Recipe

Estimator = Literal["biased", "unbiased"]
Bandwidth = float | tuple[float | None, float | None] | None

#: The unbiased estimator averages over sets of four distinct samples.
FEWEST_UNBIASED = 4
#: The three traces that nhsic needs: x with y, x with x, and y with y.
_TRACES = ((0, 1), (0, 0), (1, 1))


def hsic(
    x: Any,
    y: Any,
    *,
    kernel: KernelChoice | tuple[KernelChoice, KernelChoice] = "gaussian",
    bandwidth: Bandwidth = None,
    ranks: bool = False,
    estimator: Estimator = "biased",
    normalised: bool = False,
) -> float:
    """The Hilbert-Schmidt independence criterion of x and y.

    For single columns this is what ``screen(..., exact=True)`` reports. No n × n matrix is formed.

    Parameters
    ----------
    x, y : array_like, Series or DataFrame, of shape (n,) or (n, columns)
        Rows are paired by position. Those with a missing value in either are left out. Labels,
        booleans and pandas categories get the delta kernel.
    kernel : str or callable, or a pair of them for x and y
        "gaussian", "laplace", "linear", "polynomial", "distance" or "delta". "multiscale" is a
        test, and gives the Gaussian kernel's estimate. With "precomputed",
        the variable is its own Gram matrix. A function takes arrays of shapes (m, columns) and
        (k, columns), and returns the kernel between their rows, of shape (m, k).
    bandwidth : float, or a pair for x and y, optional
        Sigma of the Gaussian or Laplace kernel. By default, the median non-zero distance over √2.
    ranks : bool
        Rank each column first.
    estimator : {"biased", "unbiased"}
        The unbiased estimate may be negative, and needs four samples.
    normalised : bool
        Return nhsic, which is HSIC(x, y) / √(HSIC(x, x) HSIC(y, y)). It is NaN if x or y is
        constant.

    Returns
    -------
    float

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(-1, 1, 101)
    >>> round(hsic(x, x**2, normalised=True), 2)
    0.42
    >>> round(hsic(x, x**2, kernel="linear", normalised=True), 2)
    0.0
    """
    unbiased = resolve({"estimator": estimator}).estimator == "unbiased"
    inputs = read_inputs(x, y, kernel, bandwidth, ranks, FEWEST_UNBIASED if unbiased else 2)
    value, nhsic = estimates(inputs, unbiased)
    return nhsic if normalised else value


def estimates(inputs: Inputs, unbiased: bool) -> tuple[float, float]:
    """hsic and nhsic: by sorting or from factors where that can be done, or else from strips."""
    if inputs.is_constant:
        return 0.0, np.nan
    n = len(inputs.shared)
    found = (
        _swept(inputs, unbiased) or _factored(inputs, unbiased) or _from_strips(inputs, unbiased)
    )
    joint, row_sums, totals = found.sums.T
    traces = centred_trace(joint, row_sums, totals, n, unbiased)
    cross = traces[0] if unbiased else max(traces[0], 0.0)
    own = np.sqrt(unless_rounding(traces[1:], joint[1:], np.float64))
    nhsic = np.clip(cross / own.prod(), -1, 1)
    return float(cross * found.unit / divisor(n, unbiased)), float(nhsic)


class _Sums(NamedTuple):
    #: For each of `_TRACES`, the three sums that `centred_trace` takes.
    sums: np.ndarray
    #: What turns the first trace into the variables' own units.
    unit: float = 1.0


def _swept(inputs: Inputs, unbiased: bool) -> _Sums | None:
    if not all(v.column_kernel and v.column_kernel.name in SWEPT for v in inputs.variables):
        return None
    columns = [shared_points(variable, inputs.shared) for variable in inputs.variables]
    lines = [SortedColumn.of(column) for column in columns]
    sums = np.array([line_sums(lines[a], lines[b], unbiased) for a, b in _TRACES])
    return _Sums(sums, columns[0].amplitude * columns[1].amplitude)


def _factored(inputs: Inputs, unbiased: bool) -> _Sums | None:
    """From x and y as an exact screen factors them, if a screen could hold them."""
    sides, unit = [], 1.0
    for variable in inputs.variables:
        if not (kernel := variable.column_kernel):
            return None
        design = make_design(len(variable.values))
        factors = make_factors(variable.values.T, [False], Recipe(kernel, exact=True), design)
        if not factors.factored[0]:
            return None
        rows = factors.rows.take(inputs.shared, axis=1)
        sides.append(Side(rows, factors.factor, MASK_AND_LENGTH if unbiased else MASK))
        unit *= factors.norm[0]
    found = (overlap_sums(sides[a], sides[b]).ravel() for a, b in _TRACES)
    return _Sums(np.array([[joint, row_sums, a * b] for joint, row_sums, a, b in found]), unit)


def _from_strips(inputs: Inputs, unbiased: bool) -> _Sums:
    shared = inputs.shared
    grams = [gram_of(variable, shared) for variable in inputs.variables]
    # No estimator sees a constant, and taking one off saves digits under a wide bandwidth.
    offsets = [gram(slice(0, 1)).mean() for gram in grams]
    joint, row_sums = np.zeros(len(_TRACES)), np.empty((2, len(shared)))
    for rows in strips(len(shared)):
        parts = [gram(rows) for gram in grams]
        for part, offset, sums in zip(parts, offsets, row_sums, strict=True):
            part -= offset
            if unbiased:
                np.fill_diagonal(part[:, rows], 0)
            sums[rows] = part.sum(axis=1)
        joint += [np.vdot(parts[a], parts[b]) for a, b in _TRACES]
    totals = row_sums.sum(axis=1)
    rest = [[row_sums[a] @ row_sums[b], totals[a] * totals[b]] for a, b in _TRACES]
    return _Sums(np.column_stack([joint, rest]))
