"""The estimate of one pair, in double precision and at full rank."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from hsicscreen.errors import InputError
from hsicscreen.pair.grams import gram_of, shared_points, strips
from hsicscreen.pair.inputs import Inputs, KernelChoice, Variable, read_inputs
from hsicscreen.pair.sweeps import SWEPT, Line, line_sums
from hsicscreen.settings import resolve
from hsicscreen.statistic.blocks import Block
from hsicscreen.statistic.design import make_design
from hsicscreen.statistic.estimators import centred_trace, divisor, unless_rounding
from hsicscreen.statistic.factors import Recipe, factor_block
from hsicscreen.statistic.kernels import Kernel
from hsicscreen.statistic.products import Side, overlap_sums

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
        "gaussian", "laplace", "linear", "polynomial", "distance" or "delta". With "precomputed",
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
    if len(inputs.scales) > 1:
        raise InputError("multiscale picks a scale by testing. Use hsic_test, or name one kernel.")
    value, nhsic = Estimates(inputs).at(0, unbiased)
    return nhsic if normalised else value


@dataclass(frozen=True)
class Estimates:
    """Finds a pair's estimates by sorting or from factors where it can, or else from strips."""

    inputs: Inputs

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """x and y as an exact screen factors them, if a screen could hold them."""
        if not all(variable.is_column for variable in self.inputs.scales[0]):
            return ()
        return tuple(map(_factored, zip(*self.inputs.scales, strict=True)))

    def at(self, scale: int, unbiased: bool) -> tuple[float, float]:
        """hsic and nhsic."""
        if self.inputs.is_constant:
            return 0.0, np.nan
        n, units = len(self.inputs.shared), 1.0
        if self._can_sweep(scale):
            columns = [shared_points(v, self.inputs.shared) for v in self.inputs.scales[scale]]
            lines = [Line.of(column) for column in columns]
            sums = np.array([line_sums(lines[a], lines[b], unbiased) for a, b in _TRACES])
            units = columns[0].amplitude * columns[1].amplitude
        elif self.blocks and all(block.scales[scale].factored[0] for block in self.blocks):
            sums = self._factor_sums(scale, unbiased)
            units = np.prod([block.scales[scale].norm for block in self.blocks])
        else:
            sums = self._strip_sums(scale, unbiased)
        joint, row_sums, totals = sums.T
        traces = centred_trace(joint, row_sums, totals, n, unbiased)
        cross = traces[0] if unbiased else max(traces[0], 0.0)
        own = np.sqrt(unless_rounding(traces[1:], joint[1:], np.float64))
        nhsic = np.clip(cross / own.prod(), -1, 1)
        return float(cross * units / divisor(n, unbiased)), float(nhsic)

    def _can_sweep(self, scale: int) -> bool:
        return all(
            v.is_column and isinstance(v.kernel, Kernel) and v.kernel.name in SWEPT
            for v in self.inputs.scales[scale]
        )

    def _factor_sums(self, scale: int, unbiased: bool) -> np.ndarray:
        """For each of `_TRACES`, the three sums that `centred_trace` takes."""
        sides = [
            Side(part.rows.take(self.inputs.shared, axis=1), part.factor, 2 if unbiased else 1)
            for part in (block.scales[scale] for block in self.blocks)
        ]
        found = (overlap_sums(sides[a], sides[b]).ravel() for a, b in _TRACES)
        return np.array([[joint, row_sums, a * b] for joint, row_sums, a, b in found])

    def _strip_sums(self, scale: int, unbiased: bool) -> np.ndarray:
        shared = self.inputs.shared
        grams = [gram_of(variable, shared) for variable in self.inputs.scales[scale]]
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
        return np.column_stack([joint, rest])


def _factored(scales: tuple[Variable, ...]) -> Block:
    values = scales[0].values.T
    kernels = tuple(scale.kernel for scale in scales if isinstance(scale.kernel, Kernel))
    recipe = Recipe(kernels, exact=True, exact_test=True)
    return factor_block(values, [False], recipe, make_design(values.size))
