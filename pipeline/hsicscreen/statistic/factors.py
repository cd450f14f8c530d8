"""From a variable's values to all that a tile needs of it."""

import math
import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hsicscreen.statistic.blocks import HEAD, Block, stack
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.kernels import Kernel, Points
from hsicscreen.statistic.moments import SUMMARY_LENGTH, summarise
from hsicscreen.statistic.recipe import CATEGORY_HEAD_CAP, Recipe
from hsicscreen.statistic.spectrum import (
    MOST_GRAM_SAMPLES,
    adjusted_spectrum,
    mixed,
    plain_spectrum,
    truncate,
)
from hsicscreen.statistic.tally import Tally, tally

#: More distinct values than this are merged on a grid this fine, in units of their spread.
_MOST_POINTS, _GRID_STEPS = 4096, 256
#: A variable counts as continuous if two samples tie less often than this.
_RARE_TIES = 0.05
_DELTA = Kernel("delta")
#: A short variable takes many brief steps. Threads that hand each other the GIL at every one of
#: them are slower together than one is alone. A forked process needs a lock of its own.
SHORT = 1500
_TAKING_TURNS: dict[int, threading.Lock] = defaultdict(threading.Lock)


def factor_block(
    values: Iterable[np.ndarray], categorical: Sequence[bool], recipe: Recipe, design: Design
) -> Block:
    """Factor the rows of `values`, which is (variables, samples) with NaN where missing."""
    order = slice(None) if design.order is None else design.order
    variables = zip(values, categorical, strict=True)
    with _TAKING_TURNS[os.getpid()] if design.n <= SHORT else nullcontext():
        return stack([_variable(v[order], c, recipe, design) for v, c in variables])


class _Adjustment(NamedTuple):
    """The design as one variable meets it. Adjusted features take a table row per sample."""

    design: Design
    basis: np.ndarray | None
    observed: np.ndarray
    rows: np.ndarray

    def apply(self, rows: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Features of points, which the samples take by `rows`, as adjusted features of samples."""
        return self.design.remove(features.take(rows[self.observed] - 1, axis=1), self.basis)


def _variable(values: np.ndarray, categorical: bool, recipe: Recipe, design: Design) -> dict:
    """The fields of `Block`, for one variable."""
    sample = raw = tally(values)
    n, linear = raw.n, raw.linear

    adjustment = None
    if design.adjusts:
        observed = raw.rows != 0
        own, levels = design.among(observed), raw.rows[observed] - 1
        rows = (observed.cumsum() * observed).astype(np.uint32)
        adjustment = _Adjustment(own, own.own_basis(linear[1:, 1][levels]), observed, rows)
        # Residuals would break up ties, and with them a sparse variable's low rank.
        if own.is_exhausted:
            sample = tally(values * 0)
        elif not categorical and raw.counts @ raw.counts - n < _RARE_TIES * n * n:
            values = values.copy()
            values[observed] = own.residual_values(values[observed])
            sample = tally(values)
        # Ranks are those of the residuals. Two functions of a covariate share their raw ranks, and
        # so whatever the adjustment leaves of those.
        both = np.array(
            [raw.linear[raw.rows[observed], 0], sample.linear[sample.rows[observed], 1]]
        )
        linear = _table(own.remove(both, adjustment.basis), float)

    kernels = recipe.kernels
    if categorical or len(sample.levels) == 1:
        kernels = (_DELTA,) * len(kernels)
    return {
        "scales": [_scale(sample, kernel, recipe, adjustment) for kernel in kernels],
        "observed": n,
        "categorical": categorical,
        "projected_share": adjustment.design.projected_share if adjustment else 0.0,
        "ties": raw.rows,
        "n_distinct": len(raw.levels),
        "n_uncommon": n - raw.commonest,
        "arrangements": raw.arrangements,
        "linear_rows": adjustment.rows if adjustment else raw.rows,
        "linear": linear.astype(recipe.dtype if recipe.least_observed == 1 else float),
        "levels": _table(raw.levels[None], float)
        if recipe.least_observed < 1
        else np.empty((1, 0)),
    }


def _scale(
    sample: Tally, kernel: Kernel, recipe: Recipe, adjustment: _Adjustment | None
) -> dict[str, Any]:
    """The fields of `Scale`, for one variable."""
    points = kernel.points(sample.levels, sample.counts)
    weights, rows = sample.counts.astype(float), sample.rows
    smooth_enough = points.family.is_radial and not recipe.exact
    if len(weights) > _MOST_POINTS and smooth_enough:
        points, weights, merged = _merge_close(points, weights)
        rows = np.append(0, merged + 1).astype(np.uint32)[rows]

    needs_factors = adjustment is not None or sample.n > MOST_GRAM_SAMPLES
    dtype, tolerance = recipe.dtype, recipe.tolerance(points.family, needs_factors)
    if adjustment is None:
        spectrum = plain_spectrum(points, weights, tolerance)
    else:
        adjust = partial(adjustment.apply, rows)
        spectrum = adjusted_spectrum(points, weights, tolerance, adjust)
        weights, rows = np.ones(sample.n), adjustment.rows
    head_rank = recipe.head_rank(kernel, spectrum.energies)
    if kernel.name == "delta" and head_rank == CATEGORY_HEAD_CAP:
        spectrum = mixed(spectrum)
    energies, factor, factored = spectrum
    norm = math.sqrt(energies @ energies)
    table, diagonals = truncate(spectrum, weights, head_rank, tolerance, recipe)

    # Moments are taken as if the variable had all samples, so that one form serves a whole tile.
    summary, filling = np.empty(SUMMARY_LENGTH), len(rows) / sample.n
    trace = summarise(factor[:head_rank], weights * filling, summary) / filling / (norm or 1)
    if adjustment is None:
        own_points = _table(points.values[None], float)
        null_weights: np.ndarray = np.empty((1, 0), dtype)
    else:
        own_points = np.empty((1, 0))
        null_weights = _table(
            adjustment.design.strata.null_weights(diagonals[1:, HEAD])[None], dtype
        )
    return {
        "rows": rows,
        "factor": table,
        "head_rank": head_rank,
        "trace": trace,
        "summary": summary,
        "diagonal": diagonals,
        "null_weights": null_weights,
        "norm": norm * points.amplitude,
        "factored": factored,
        "kernel": points.family.code,
        "points": own_points,
        "amplitude": points.amplitude,
        "bandwidth": points.bandwidth,
    }


def _merge_close(points: Points, weights: np.ndarray) -> tuple[Points, np.ndarray, np.ndarray]:
    """Replace sorted points that share a grid cell by their mean. The error is second order."""
    values = points.values
    low, high = values[len(values) // 4], values[-len(values) // 4]
    cells = np.floor(values * (_GRID_STEPS / min(1.0, high - low)))
    merged = np.cumsum(np.diff(cells, prepend=cells[0]) != 0)
    totals = np.bincount(merged, weights)
    means = np.bincount(merged, weights * values) / totals
    return replace(points, values=means), totals, merged


def _table(features: np.ndarray, dtype: type) -> np.ndarray:
    table = np.zeros((features.shape[1] + 1, len(features)), dtype)
    table[1:] = features.T
    return table
