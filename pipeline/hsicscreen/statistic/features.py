"""From a variable's values to what the test needs of it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hsicscreen.statistic.adjustment import Prepared, prepared_batches, taking_turns
from hsicscreen.statistic.bits import next_bits
from hsicscreen.statistic.blocks import Block, stack, table_of
from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.expansion import Expansion, expand
from hsicscreen.statistic.integers import LARGEST
from hsicscreen.statistic.moments import SUMMARY_LENGTH, summarise
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.relations import RelatedDesign
from hsicscreen.statistic.strata import Strata
from hsicscreen.statistic.tally import Tally
from hsicscreen.statistic.units import OnUnits, on_units


def make_block(
    values: Iterable[np.ndarray | Tally],
    categorical: Sequence[bool],
    recipe: Recipe,
    design: Design,
) -> Block:
    """The block of the rows of `values`, which is (variables, samples) with NaN where missing."""
    batches = prepared_batches(values, categorical, design)
    if isinstance(design, RelatedDesign):
        units = design.units
        fields = [
            _fields(
                variable,
                tested,
                _stored(tested.expansion, recipe, tested.marginals["ties"]),
                recipe,
                units,
            )
            for batch in batches
            for variable, tested in zip(batch, on_units(batch, recipe, design), strict=True)
        ]
        return stack(Block, fields)
    alike: dict[int, dict[str, Any]] = {}
    with taking_turns(design):
        return stack(Block, [_plain(v, recipe, design, alike) for batch in batches for v in batch])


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
        "null_weights": strata.null_weights(stored["energies"], rows) if strata else nothing,
        "projected_share": tested.projected_share,
        "is_between": tested.is_between,
        "bandwidth": variable.kernel(recipe.kernel).bandwidth_of(tally.levels, tally.counts),
        "windows": (),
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
