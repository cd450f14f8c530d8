"""From a variable's values to what the test needs of it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hsicscreen.statistic.adjustment import Prepared, prepared_batches, tallied_batches
from hsicscreen.statistic.batches import BATCH_VALUES, PreparedBatch, assemble
from hsicscreen.statistic.bits import next_bits
from hsicscreen.statistic.blocks import Block, Features, Tables, stack, table_of
from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.expansion import VANISHED, Expansion, expand
from hsicscreen.statistic.integers import LARGEST
from hsicscreen.statistic.moments import SUMMARY_LENGTH, summarise
from hsicscreen.statistic.polynomials import many_polynomials
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.relations import RelatedDesign
from hsicscreen.statistic.strata import Strata
from hsicscreen.statistic.tally import Tallies
from hsicscreen.statistic.units import OnUnits, on_units
from hsicscreen.statistic.views import DEGREES


def make_block(
    values: Iterable[np.ndarray] | Tallies,
    categorical: Sequence[bool],
    recipe: Recipe,
    design: Design,
) -> Block:
    """The block of the rows of `values`, which is (variables, samples) with NaN where missing."""
    if isinstance(design, RelatedDesign):
        batches = prepared_batches(values, categorical, design)
        return stack(Block, [own for some in batches for own in block_fields(some, recipe, design)])
    alike: dict[int, dict[str, Any]] = {}
    return assemble(
        Block,
        tallied_batches(values, categorical, design, BATCH_VALUES),
        design,
        (lambda batch, _: _at_once(batch, recipe)) if recipe.multiscale else None,
        lambda variable, _: _plain(variable, recipe, design, alike),
    )


def block_fields(variables: list[Prepared], recipe: Recipe, design: Design) -> list[dict[str, Any]]:
    """The fields of `Block`, for each of some variables."""
    if not isinstance(design, RelatedDesign):
        return [_plain(variable, recipe, design, {}) for variable in variables]
    units = design.units
    return [
        _fields(variable, on, _stored(on.expansion, recipe, on.marginals["ties"]), recipe, units)
        for variable, on in zip(variables, on_units(variables, recipe, design), strict=True)
    ]


def _at_once(batch: PreparedBatch, recipe: Recipe) -> tuple[Block, np.ndarray]:
    """The block of a batch, and which of its variables have lost no feature to the design."""
    residual, design, count = batch.residual, batch.design, len(batch.raw)
    features, ranks = many_polynomials(residual.counts)
    least = VANISHED**2 * np.vecdot(features**2, residual.counts[:, None])
    features, weights, heights = batch.adjusted(features), batch.weights, batch.heights
    is_whole = (np.vecdot(features**2, weights[:, None]) >= least).all(axis=1) & (ranks > 0)

    depths, rows, ones = np.minimum(DEGREES, ranks[:, None]), batch.rows, np.ones(count, int)
    ties = batch.raw.rows[:, : design.n * design.adjusts].copy()
    table = np.zeros((count, features.shape[2] + 1, features.shape[1]), np.int8)
    units, totals = np.zeros((2, count, 1, features.shape[1]), np.float32)
    energies = np.zeros((*table.shape[:2], len(DEGREES)), np.float32)
    trace, summary = np.empty(depths.shape), np.empty((*depths.shape, SUMMARY_LENGTH))
    stored = table, units, totals, energies, trace, summary
    _store_all(features, weights, heights, depths, ties, design.n, *stored)

    null_weights, freedom = np.empty((count, 0, 0), np.float32), design.freedom
    if design.adjusts:
        null_weights = design.strata.null_weights(energies[:, 1:], rows)
        freedom = batch.raw.n - np.logical_or.reduceat(rows, design.strata.bounds[:-1], 1).sum(1)
    block = Block(
        marginals=(marginals := batch.marginals),
        raw=marginals,
        levels=batch.levels,
        features=Features(
            rows,
            Tables.of_padded(table, heights, ranks),
            Tables.of_padded(units, ones, ranks),
            Tables.of_padded(totals, ones, ranks),
            depths,
        ),
        trace=trace,
        summary=summary,
        energies=Tables.of_padded(energies, heights)
        if recipe.has_gaps
        else Tables.empty(count, 0, np.float32),
        null_weights=null_weights,
        projected_share=design.projected_share * design.freedom / freedom * ones,
        is_between=np.zeros(count, bool),
        bandwidth=recipe.kernel.bandwidths_of(residual.levels, residual.counts),
        windows=np.empty((count, 0)),
        members=Tables.empty(count, 0, int),
    )
    return block, is_whole


def _plain(
    variable: Prepared, recipe: Recipe, design: Design, alike: dict[int, dict[str, Any]]
) -> dict[str, Any]:
    """Where the units are the samples. `alike` has what tie-free variables of one length share."""
    tally, adjustment, real = variable.residual, variable.adjustment, expand(variable, recipe)
    is_alike = recipe.multiscale and not (adjustment or variable.categorical)
    if is_alike and tally.commonest == 1:
        stored = alike.get(tally.n) or alike.setdefault(tally.n, _stored(real, recipe, None))
    else:
        stored = _stored(real, recipe, adjustment and variable.raw.rows)
    tested = OnUnits(
        real, variable.marginals, adjustment.design.projected_share if adjustment else 0.0
    )
    return _fields(variable, tested, stored, recipe, design.strata if adjustment else None)


def _fields(
    variable: Prepared,
    tested: OnUnits,
    stored: dict[str, Any],
    recipe: Recipe,
    strata: Strata | None,
) -> dict[str, Any]:
    """The fields of `Block`. `strata` are those of the units, if features are adjusted."""
    rows, tally = tested.expansion.rows, variable.residual
    nothing = np.empty((0, 0), np.float32)
    return stored | {
        "marginals": tested.marginals,
        "raw": variable.marginals,
        "levels": variable.raw.levels[:, None],
        "features": stored["features"] | {"rows": rows},
        "energies": stored["energies"] if recipe.has_gaps else nothing,
        "null_weights": strata.null_weights(stored["energies"][rows], rows) if strata else nothing,
        "projected_share": tested.projected_share,
        "is_between": tested.is_between,
        "bandwidth": variable.kernel(recipe.kernel).bandwidth_of(tally.levels, tally.counts),
        "windows": (),
        "members": np.empty((0, 0), int),
    }


def _stored(real: Expansion, recipe: Recipe, dithered_by: np.ndarray | None) -> dict[str, Any]:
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
def _store_all(
    features: np.ndarray,
    weights: np.ndarray,
    heights: np.ndarray,
    depths: np.ndarray,
    ties: np.ndarray,
    n_samples: int,
    tables: np.ndarray,
    units: np.ndarray,
    totals: np.ndarray,
    energies: np.ndarray,
    trace: np.ndarray,
    summary: np.ndarray,
) -> None:
    """`_stored` for each variable of a batch. It fills the last six."""
    for k in range(len(features)):
        rank, points = depths[k, -1], heights[k] - 1
        own, unit, total = features[k, :rank, :points].copy(), np.empty(rank), np.empty(rank)
        _round(own, ties[k], unit)
        for a in range(rank):
            for i in range(points):
                tables[k, i + 1, a] = own[a, i]
        outputs = total, energies[k], trace[k], summary[k]
        _describe(tables[k], unit, weights[k][:points], depths[k], n_samples, *outputs)
        for a in range(rank):
            units[k, 0, a], totals[k, 0, a] = unit[a], total[a]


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
