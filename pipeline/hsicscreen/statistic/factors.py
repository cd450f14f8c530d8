"""From a variable's values to what the estimates need of it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hsicscreen.statistic.adjustment import Prepared, tallied_batches
from hsicscreen.statistic.batches import BATCH_VALUES, PreparedBatch, assemble
from hsicscreen.statistic.blocks import Block, Factors, Tables, table_of
from hsicscreen.statistic.categories import has_many_levels, summed_fields
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.kernels import GAUSSIAN, Kernel, Points
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.spectrum import (
    MOST_GRAM_SAMPLES,
    adjusted_spectrum,
    kernel_points,
    many_factors,
    plain_spectrum,
    truncate,
)
from hsicscreen.statistic.tally import Tallies


def make_factors(
    values: Iterable[np.ndarray], categorical: Sequence[bool], recipe: Recipe, design: Design
) -> Factors:
    """Factor the rows of `values`, which is (variables, samples) with NaN where missing."""
    batches = tallied_batches(values, categorical, design, BATCH_VALUES)
    return _factors(batches, np.full(len(categorical), np.nan), recipe, design, _fields)


def factors_of(block: Block, variables: np.ndarray, recipe: Recipe, design: Design) -> Factors:
    """Factor some variables of a block, from the tallies that it holds.

    Those of many categories get no features, as `effects` sums over their levels.
    """
    size, raw = max(1, BATCH_VALUES // design.n), block.raw
    batches = (
        (Tallies.again(block.levels.padded(some), raw.ties[some]), raw.categorical[some])
        for some in np.split(variables, range(size, len(variables), size))
    )
    return _factors(batches, block.bandwidth[variables], recipe, design, _fields_or_sums)


def _factors(
    batches: Iterable[tuple[Tallies, np.ndarray]],
    bandwidths: np.ndarray,
    recipe: Recipe,
    design: Design,
    fields: Callable[[Prepared, Recipe, float], dict[str, Any]],
) -> Factors:
    """Finite `bandwidths` are those that the kernel's rule has given the variables already."""
    is_usual = recipe.kernel == Kernel() and not recipe.exact
    return assemble(
        Factors,
        batches,
        design,
        (lambda batch, some: _at_once(batch, bandwidths[some], recipe)) if is_usual else None,
        lambda variable, k: fields(variable, recipe, bandwidths.item(k)),
    )


def _at_once(
    batch: PreparedBatch, bandwidths: np.ndarray, recipe: Recipe
) -> tuple[Factors, np.ndarray]:
    """The factors of a batch, and which of them meet the tolerance."""
    raw, residual, adjusts = batch.raw, batch.residual, batch.design.adjusts
    if np.isnan(bandwidths).any():
        bandwidths = recipe.kernel.bandwidths_of(residual.levels, residual.counts)
    count, heights, rows = len(raw), batch.heights, batch.rows
    middle = (residual.counts.cumsum(axis=1) >= residual.n[:, None] / 2).argmax(axis=1)
    points = residual.levels - residual.levels[np.arange(count), middle, None]
    points /= np.where(bandwidths > 0, bandwidths, 1)[:, None]
    factor, diagonal, norm, is_met = many_factors(batch, points, recipe)

    linear, kept_points = raw.linear, Tables.empty(count, 1, float)
    if adjusts:
        values = raw.of_samples(raw.linear[:, None, 1:, 0])
        both = np.hstack([values, residual.of_samples(residual.linear[:, None, 1:, 1])])
        linear = np.zeros((count, heights[0], 2))
        linear[:, 1:] = batch.remove(both).mT
    else:
        kept_points = Tables.of_padded(np.pad(points, [(0, 0), (1, 0)])[:, :, None], heights)
    factors = Factors(
        marginals=batch.marginals,
        rows=rows,
        factor=factor,
        n_local=np.zeros(count, int),
        diagonal=diagonal,
        norm=norm,
        factored=np.ones(count, bool),
        adjusted=np.full(count, adjusts),
        kernel=np.full(count, GAUSSIAN),
        points=kept_points,
        amplitude=np.ones(count),
        linear_rows=rows,
        linear=Tables.of_padded(linear.astype(_linear_dtype(recipe)), heights),
    )
    return factors, is_met


def _fields(variable: Prepared, recipe: Recipe, bandwidth: float) -> dict[str, Any]:
    """The fields of `Factors`, for one variable."""
    tally, adjustment = variable.residual, variable.adjustment
    kernel = variable.kernel(recipe.kernel)
    if math.isfinite(bandwidth):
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
    return _besides_the_factor(variable, points, recipe) | {
        "rows": rows,
        "factor": factor,
        "n_local": len(spectrum.features) - len(spectrum.energies),
        "diagonal": diagonal,
        "norm": spectrum.norm * points.amplitude,
        "factored": spectrum.converged,
    }


def _fields_or_sums(variable: Prepared, recipe: Recipe, bandwidth: float) -> dict[str, Any]:
    if not has_many_levels(variable):
        return _fields(variable, recipe, bandwidth)
    points = variable.kernel(recipe.kernel).points(variable.raw.levels, variable.raw.counts)
    factor = summed_fields(variable, recipe.dtype) | {"n_local": 0, "factored": True}
    return factor | _besides_the_factor(variable, points, recipe)


def _besides_the_factor(variable: Prepared, points: Points, recipe: Recipe) -> dict[str, Any]:
    adjustment = variable.adjustment
    return {
        "marginals": variable.marginals,
        "adjusted": adjustment is not None,
        "kernel": points.family.code,
        "points": np.empty((1, 0)) if adjustment else table_of(points.values[None], float),
        "amplitude": points.amplitude,
        "linear_rows": adjustment.rows if adjustment else variable.raw.rows,
        "linear": _linear(variable).astype(_linear_dtype(recipe)),
    }


def _linear_dtype(recipe: Recipe) -> type:
    return recipe.dtype if recipe.least_observed == 1 else float


def _linear(variable: Prepared) -> np.ndarray:
    """The table of values and ranks.

    Adjusted ranks are those of the residuals. Two functions of a covariate share their raw ranks,
    and so whatever the adjustment leaves of those.
    """
    raw, residual, adjustment = variable.raw, variable.residual, variable.adjustment
    if adjustment is None:
        return raw.linear
    samples = adjustment.samples
    both = np.array([raw.linear[raw.rows[samples], 0], residual.linear[residual.rows[samples], 1]])
    return table_of(adjustment.design.remove(both, adjustment.basis), float)
