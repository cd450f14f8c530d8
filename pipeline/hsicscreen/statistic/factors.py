"""From a variable's values to what the estimates need of it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hsicscreen.statistic.adjustment import Prepared, prepared_batches, taking_turns
from hsicscreen.statistic.blocks import Block, Factors, stack, table_of
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.spectrum import (
    MOST_GRAM_SAMPLES,
    adjusted_spectrum,
    kernel_points,
    plain_spectrum,
    truncate,
)
from hsicscreen.statistic.tally import Tally, tally_again


def make_factors(
    values: Iterable[np.ndarray | Tally],
    categorical: Sequence[bool],
    recipe: Recipe,
    design: Design,
    bandwidths: Iterable[float] = (),
) -> Factors:
    """Factor the rows of `values`, which is (variables, samples) with NaN where missing.

    Finite `bandwidths` are those that the kernel's rule has given them already.
    """
    known, batches = iter(bandwidths), prepared_batches(values, categorical, design)
    with taking_turns(design):
        return stack(Factors, [_fields(v, recipe, known) for batch in batches for v in batch])


def factors_of(block: Block, variables: np.ndarray, recipe: Recipe, design: Design) -> Factors:
    """Factor some variables of a block, from the tallies that it holds."""
    categorical = block.raw.categorical[variables].tolist()
    tallies = (tally_again(block.levels.of(k)[:, 0], block.raw.ties[k]) for k in variables)
    return make_factors(tallies, categorical, recipe, design, block.bandwidth[variables].tolist())


def _fields(variable: Prepared, recipe: Recipe, bandwidths: Iterator[float]) -> dict[str, Any]:
    """The fields of `Factors`, for the next variable."""
    tally, adjustment = variable.residual, variable.adjustment
    kernel = variable.kernel(recipe.kernel)
    if math.isfinite(bandwidth := next(bandwidths, math.nan)):
        kernel = replace(kernel, bandwidth=bandwidth)
    points, weights, rows = kernel_points(tally, kernel, recipe)
    needs_factors = adjustment is not None or tally.n > MOST_GRAM_SAMPLES
    tolerance = recipe.tolerance(points.family, needs_factors)
    if adjustment is None:
        split = recipe.restores_diagonal and not needs_factors
        spectrum = plain_spectrum(points, weights, tolerance, split)
    else:
        spectrum = adjusted_spectrum(points, weights, tolerance, partial(adjustment.apply, rows))
        weights, rows = np.ones(tally.n), adjustment.rows
    factor, diagonal = truncate(spectrum, weights, tolerance, recipe)
    return {
        "marginals": variable.marginals,
        "rows": rows,
        "factor": factor,
        "n_local": len(spectrum.features) - len(spectrum.energies),
        "diagonal": diagonal,
        "norm": spectrum.norm * points.amplitude,
        "factored": spectrum.converged,
        "adjusted": adjustment is not None,
        "kernel": points.family.code,
        "points": np.empty((1, 0)) if adjustment else table_of(points.values[None], float),
        "amplitude": points.amplitude,
        "linear_rows": adjustment.rows if adjustment else variable.raw.rows,
        "linear": _linear(variable).astype(recipe.dtype if recipe.least_observed == 1 else float),
    }


def _linear(variable: Prepared) -> np.ndarray:
    """The table of values and ranks.

    Adjusted ranks are those of the residuals. Two functions of a covariate share their raw ranks,
    and so whatever the adjustment leaves of those.
    """
    raw, residual, _, adjustment = variable
    if adjustment is None:
        return raw.linear
    samples = adjustment.samples
    both = np.array([raw.linear[raw.rows[samples], 0], residual.linear[residual.rows[samples], 1]])
    return table_of(adjustment.design.remove(both, adjustment.basis), float)
