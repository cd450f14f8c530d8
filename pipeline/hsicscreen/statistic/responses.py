"""A variable as `r2` sees it: tamed of wild values, and without what the design explains."""

from typing import NamedTuple

import numpy as np

from hsicscreen.statistic.batches import BATCH_VALUES, has_few_gaps, removed
from hsicscreen.statistic.blocks import Block, Tables
from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.expansion import VANISHED
from hsicscreen.statistic.tally import tally

#: Values are drawn in to this many standard deviations of what then results, so that no variance
#: is that of a few samples. At either end that moves at most this share of the uncommon ones.
_REACH, _MOST_MOVED = 5.0, 0.05
#: Each round lets the bounds out by up to `_REACH` times.
_ROUNDS = 16
#: Adjusted classes take a column each, and beyond this many they share them, with random signs.
MOST_COLUMNS = 16
#: A number with more levels than this is a measurement. The design shifts one that keeps less than
#: this share of its variance, for each degree of freedom.
_FEW_LEVELS, _SHIFTED = 16, 0.95


class Responses(NamedTuple):
    """Some variables. Three or more classes have no columns, unless they are adjusted."""

    #: See `Marginals`.
    ties: np.ndarray
    observed: np.ndarray
    n_distinct: np.ndarray
    unordered: np.ndarray
    #: (columns, samples), with 0 in gaps. Variable k has those from first[k] to first[k + 1].
    columns: np.ndarray
    first: np.ndarray
    #: ‖Σ‖²/tr²Σ, of the covariance of a variable's columns: 1 over how many they are worth.
    concentration: np.ndarray
    #: Whether it is a measurement of which the design explains much.
    is_shifted: np.ndarray


def responses_of(block: Block, variables: np.ndarray, design: Design) -> Responses:
    raw = block.raw
    ties, n_distinct, unordered = (a[variables] for a in (raw.ties, raw.n_distinct, raw.unordered))
    widths = np.where(unordered, np.minimum(n_distinct, MOST_COLUMNS) * design.adjusts, 1)
    first, concentration = np.append(0, widths.cumsum()), np.ones(len(variables))
    columns, numbers = np.zeros((first[-1], design.n), np.float32), np.flatnonzero(~unordered)
    is_wild = _fill(block.levels, raw.ties, variables[numbers], first[numbers], columns)
    is_shifted = np.zeros(len(variables), bool)
    if design.adjusts:
        energies = np.vecdot(columns, columns)
        # Drawing in a value that a covariate explains would leave a kink that none does.
        is_batched = ~is_wild | (n_distinct[numbers] <= _FEW_LEVELS)
        is_batched &= has_few_gaps(raw.observed[variables[numbers]], design)
        batched, size = numbers[is_batched], max(1, BATCH_VALUES // design.n)
        for some in (batched[start : start + size] for start in range(0, len(batched), size)):
            before = columns[first[some]].astype(float)
            after = removed(before[:, None], ties[some] == 0, design)[:, 0]
            columns[first[some]] = _unless_vanished(after, before)
        for k in np.setdiff1d(np.arange(len(variables)), batched).tolist():
            seen, own = ties[k] != 0, columns[first[k] : first[k + 1]]
            own[:, seen] = _adjusted(
                block.values(variables[k])[seen], unordered[k], design.among(seen)
            )
            covariance = (own @ own.T).astype(float)
            concentration[k] = np.vdot(covariance, covariance) / (covariance.trace() ** 2 or 1)
        by_chance = design.freedom / design.n * (1 - design.projected_share)
        is_shifted = (np.vecdot(columns, columns) < _SHIFTED * by_chance * energies)[first[:-1]]
        is_shifted &= ~unordered & (n_distinct > _FEW_LEVELS) & design.shifts_values
    known = ties, raw.observed[variables], n_distinct, unordered
    return Responses(*known, columns, first, concentration, is_shifted)


def by_residuals(
    responses: Responses, block: Block, variables: np.ndarray, design: Design
) -> Responses:
    """The same variables, with the levels of their residuals if the design shifts them."""
    if not responses.is_shifted.any():
        return responses
    ties, n_distinct = responses.ties.copy(), responses.n_distinct.copy()
    for k in np.flatnonzero(responses.is_shifted).tolist():
        seen = ties[k] != 0
        residual = tally(design.among(seen).residual_values(block.values(variables[k])[seen]))
        ties[k, seen], n_distinct[k] = residual.rows, len(residual.levels)
    return responses._replace(ties=ties, n_distinct=n_distinct)


def _adjusted(values: np.ndarray, unordered: bool, design: Design) -> np.ndarray:
    """The columns of one variable, on the samples where it is observed."""
    own = tally(values)
    if unordered:
        rank = np.argsort(-own.counts, kind="stable").argsort()[own.rows - 1]
        before = np.zeros((min(len(own.counts), MOST_COLUMNS), own.n))
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(own.counts))
        before[rank % MOST_COLUMNS, np.arange(own.n)] = signs[rank]
    else:
        if len(own.counts) > _FEW_LEVELS and design.shifts_values:
            own = tally(design.residual_values(values))
        before = _tamed(own.levels, own.counts)[0][None, own.rows - 1]
    return _unless_vanished(design.remove(before, design.basis), before)


def _unless_vanished(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    return after * (np.vecdot(after, after) > VANISHED**2 * np.vecdot(before, before))[:, None]


@compiled
def _fill(
    levels: Tables, ties: np.ndarray, variables: np.ndarray, places: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Put the tamed values of some variables in those places. Returns which had wild ones."""
    is_wild = np.zeros(len(variables), np.bool_)
    for k, variable in enumerate(variables):
        start, height, rows = levels.start[variable], levels.height[variable], ties[variable]
        counts, table = np.zeros(height + 1, np.int64), np.zeros(height + 1, np.float32)
        for row in rows:
            counts[row] += 1
        tamed, is_wild[k] = _tamed(levels.values[start : start + height], counts[1:])
        for level in range(height):
            table[level + 1] = tamed[level]
        column = columns[places[k]]
        for i in range(len(rows)):
            column[i] = table[rows[i]]
    return is_wild


@compiled
def _tamed(levels: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, bool]:
    """Rising levels, centred and in a unit near their spread, and whether any was drawn in."""
    n, commonest = 0, 0
    for count in counts:
        n, commonest = n + count, max(commonest, count)
    low, high = 0, len(levels) - 1
    below = above = _MOST_MOVED * (n - commonest)
    while low < high and counts[low] <= below:
        below, low = below - counts[low], low + 1
    while low < high and counts[high] <= above:
        above, high = above - counts[high], high - 1
    tamed = np.zeros(len(levels))
    if low >= high:
        return tamed, False
    for k in range(len(levels)):
        tamed[k] = (levels[k] / 2 - levels[low] / 2) / (levels[high] / 2 - levels[low] / 2)

    least, most, mean = 0.0, 1.0, 0.0
    for _ in range(_ROUNDS):
        mean = square = 0.0
        for k in range(len(levels)):
            value = min(max(tamed[k], least), most)
            mean, square = mean + counts[k] * value / n, square + counts[k] * value * value / n
        reach = _REACH * np.sqrt(max(square - mean * mean, 0.0))
        least, most = min(least, mean - reach), max(most, mean + reach)
        if least <= tamed[0] and tamed[-1] <= most:
            break
    is_wild = tamed[0] < least or most < tamed[-1]
    for k in range(len(levels)):
        tamed[k] = min(max(tamed[k], least), most) - mean
    return tamed, is_wild
