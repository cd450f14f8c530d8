"""From a variable's values to what the test needs of it."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from hsicscreen.statistic.adjustment import Prepared, stack_prepared
from hsicscreen.statistic.bits import next_bits
from hsicscreen.statistic.blocks import Block, table_of
from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.integers import LARGEST
from hsicscreen.statistic.kernels import DELTA, Kernel
from hsicscreen.statistic.moments import SUMMARY_LENGTH, summarise
from hsicscreen.statistic.polynomials import rank_polynomials
from hsicscreen.statistic.recipe import MOST_TESTED_RANK, Recipe
from hsicscreen.statistic.spectrum import kernel_points, leading_features, rows_after
from hsicscreen.statistic.views import DEGREES

#: A feature that keeps less of its length than this is determined by the strata and covariates.
_VANISHED = 1e-6


class _Real(NamedTuple):
    """Features of (features, points) as they are before rounding, and who takes each point."""

    features: np.ndarray
    weights: np.ndarray
    rows: np.ndarray
    #: How many features lie within each depth.
    depths: np.ndarray


def make_block(
    values: Iterable[np.ndarray], categorical: Sequence[bool], recipe: Recipe, design: Design
) -> Block:
    """The block of the rows of `values`, which is (variables, samples) with NaN where missing."""
    fields_of = partial(_fields, recipe=recipe, design=design, alike={})
    return stack_prepared(Block, fields_of, values, categorical, design)


def _fields(
    variable: Prepared, recipe: Recipe, design: Design, alike: dict[int, dict[str, Any]]
) -> dict[str, Any]:
    """The fields of `Block`. `alike` holds those that tie-free variables of one length share."""
    tally, adjustment = variable.residual, variable.adjustment
    kernel = variable.kernel(recipe.kernel)
    real = _real_features(variable, kernel, recipe)
    is_alike = recipe.multiscale and not (adjustment or variable.categorical)
    if is_alike and tally.commonest == 1:
        shared = alike.get(tally.n) or alike.setdefault(tally.n, _stored(real, recipe, None))
    else:
        shared = _stored(real, recipe, adjustment and variable.raw.rows)

    null_weights = np.empty((0, 0), np.float32)
    if adjustment:
        null_weights = design.strata.null_weights(shared["energies"], real.rows)
    return shared | {
        "marginals": variable.marginals,
        "levels": variable.raw.levels[:, None],
        "features": shared["features"] | {"rows": real.rows},
        "energies": shared["energies"] if recipe.least_observed < 1 else np.empty((0, 0), "f4"),
        "null_weights": null_weights,
        "projected_share": adjustment.design.projected_share if adjustment else 0.0,
        "bandwidth": kernel.bandwidth_of(tally.levels, tally.counts),
    }


def _real_features(variable: Prepared, kernel: Kernel, recipe: Recipe) -> _Real:
    """A single kernel has one depth. Categories have no order, so all lie in every depth."""
    tally, adjustment = variable.residual, variable.adjustment
    depths = np.full(len(DEGREES) if recipe.multiscale else 1, MOST_TESTED_RANK)
    if kernel.family.code == DELTA:
        features, weights, rows = _indicators(tally.counts), tally.counts.astype(float), tally.rows
    elif recipe.multiscale:
        features, weights, point_of = rank_polynomials(tally.counts)
        rows, depths = rows_after(point_of, tally.rows), np.array(DEGREES)
    else:
        points, weights, rows = kernel_points(tally, kernel, recipe)
        adjust = adjustment and partial(adjustment.apply, rows)
        features = leading_features(points, weights, recipe, adjust)
        if adjustment:
            weights, rows = np.ones(tally.n), adjustment.rows
        return _Real(features, weights, rows, np.minimum(depths, len(features)))
    if adjustment is None:
        return _Real(features, weights, rows, np.minimum(depths, len(features)))

    adjusted = adjustment.apply(rows, features)
    left = np.vecdot(adjusted, adjusted) > _VANISHED**2 * (features**2 @ weights)
    depths = np.minimum(depths, np.count_nonzero(left))
    return _Real(adjusted[left], np.ones(tally.n), adjustment.rows, depths)


def _indicators(counts: np.ndarray) -> np.ndarray:
    """Features of the delta kernel: commonest category first, or else random mixes of them all."""
    if len(counts) > MOST_TESTED_RANK:
        return _mixes(len(counts))
    if len(counts) > 2:
        return np.eye(len(counts))[np.argsort(-counts, kind="stable")]
    return math.sqrt(2) * np.eye(len(counts))[1:]


@lru_cache(maxsize=8)
def _mixes(count: int) -> np.ndarray:
    mixes = np.linalg.qr(np.random.default_rng(0).normal(size=(count, MOST_TESTED_RANK)))[0]
    return np.ascontiguousarray(mixes.T) * math.sqrt(count / MOST_TESTED_RANK)


def _stored(real: _Real, recipe: Recipe, dithered_by: np.ndarray | None) -> dict[str, Any]:
    """The fields that follow from the features as they are stored, after any rounding."""
    features, weights = real.features, real.weights
    units = np.ones(len(features))
    if recipe.multiscale:
        features = features.copy()
        _round(features, real.rows[:0] if dithered_by is None else dithered_by, units)
    table = table_of(features, np.int8 if recipe.multiscale else np.float32)

    n_depths = len(real.depths)
    totals, energies = np.empty(len(features)), np.zeros((len(table), n_depths), np.float32)
    trace, summary = np.empty(n_depths), np.empty((n_depths, SUMMARY_LENGTH))
    _describe(table, units, weights, real.depths, len(real.rows), totals, energies, trace, summary)
    return {
        "features": {
            "tables": table,
            "units": units.astype(np.float32)[None],
            "totals": totals.astype(np.float32)[None],
            "depths": real.depths,
        },
        "trace": trace,
        "summary": summary,
        "energies": energies,
    }


@compiled
def _round(features: np.ndarray, ties: np.ndarray, units: np.ndarray) -> None:
    """Round each feature in place to whole multiples of its unit.

    Given `ties` to seed it, rounding is up or down at random. Adjusted features need that: errors
    that followed their values would bring back a little of the strata that were taken out.
    """
    state = np.uint64(0)
    for tie in ties:
        state = state * np.uint64(0x100000001B3) + np.uint64(tie)
    for a in range(len(features)):
        feature, largest = features[a], 1e-300
        for i in range(len(feature)):
            largest = max(largest, abs(feature[i]))
        units[a] = largest / LARGEST
        for i in range(len(feature)):
            state, bits = next_bits(state)
            offset = np.int32(bits >> np.uint64(44)) * 2.0**-20 if len(ties) else 0.5
            rounded = np.floor(feature[i] * (LARGEST / largest) + offset)
            feature[i] = min(max(rounded, -LARGEST), LARGEST)


@compiled
def _describe(
    table: np.ndarray,
    units: np.ndarray,
    weights: np.ndarray,
    depths: np.ndarray,
    n_samples: int,
    totals: np.ndarray,
    energies: np.ndarray,
    trace: np.ndarray,
    summary: np.ndarray,
) -> None:
    """Fill the last four. Moments are as if on all samples, so that one form serves a tile."""
    centred, lengths = np.empty((len(units), len(weights))), np.zeros(len(weights))
    n, done = weights.sum(), 0
    filled = weights * (n_samples / n)
    for depth in range(len(depths)):
        for a in range(done, depths[depth]):
            feature, total = centred[a], 0.0
            for i in range(len(weights)):
                feature[i] = table[i + 1, a]
            for i in range(len(weights)):
                total += weights[i] * feature[i]
                lengths[i] += (feature[i] * units[a]) ** 2
            for i in range(len(weights)):
                feature[i] = (feature[i] - total / n) * units[a]
            totals[a] = total
        for i in range(len(weights)):
            energies[i + 1, depth] = lengths[i]
        done = depths[depth]
    summarise(centred, filled, depths, trace, summary)
    for depth in range(len(depths)):
        trace[depth] *= n / n_samples
