"""A series' values without their trend and seasons or, where it wanders, its changes.

Ranks of the values as they come would mostly tell the time. Whitening the features makes the test
hold; this step gives it the fluctuations to look at, and the estimates too.
"""

import math

import numpy as np

from hsicscreen.statistic.compiled import compiled, inner
from hsicscreen.statistic.seasons import take_off_seasons
from hsicscreen.statistic.series import Series, centre_series
from hsicscreen.statistic.tally import RARE_TIES

#: A variable wanders if its lag-1 correlation r is above the first, and (1 - r)·n is below the
#: second as it stands and below the third without its trend. 99 random walks in 100 pass.
_PERSISTENT, _WANDERING, _WANDERING_DETRENDED = 0.5, 25, 45
#: A smooth curve's changes wander too.
_MOST_DIFFERENCES = 2
#: A trend is a polynomial of this degree. It is evident from this chi-squared on.
_DEGREE, _EVIDENT = 2, 14.0
#: The share at either end that is clipped for every decision and fit, as it may be wild.
_CLIPPED = 0.01
#: A variable that keeps less of its spread than this is a function of time.
_VANISHED = 1e-9


def steadied(values: np.ndarray, categorical: np.ndarray, series: Series) -> np.ndarray:
    """Values of (variables, samples), with NaN where missing. Categories stay as they are."""
    result, numeric = values.copy(), np.flatnonzero(~categorical)
    in_time = values[numeric].take(series.order, axis=1)
    # In these units no sum overflows.
    powers = np.frexp(np.fmax.reduce(np.abs(in_time), axis=1, initial=0))[1][:, None]
    in_time = np.ldexp(in_time, -powers)
    pending = np.arange(len(in_time))
    for round_ in range(_MOST_DIFFERENCES + 1):
        some = in_time[pending]
        is_changed = _steady(some, series, may_difference=round_ < _MOST_DIFFERENCES)
        in_time[pending], pending = some, pending[is_changed]
        if not len(pending):
            break
    with np.errstate(over="ignore"):
        in_time = np.ldexp(in_time, powers).clip(np.finfo(float).min, np.finfo(float).max)
    result[numeric[:, None], series.order] = in_time
    return result


def _steady(values: np.ndarray, series: Series, may_difference: bool) -> np.ndarray:
    """One round, in place. Returns which variables may need another."""
    observed, edges = ~np.isnan(values), np.arange(len(values) + 1)
    tame, is_continuous = np.zeros(values.shape), np.empty(len(values), bool)
    _clip(values, np.sort(np.fmin(values, np.inf)), observed, tame, is_continuous)
    centre_series(tame, observed, edges, series.number)
    trends, wanders, is_evident = np.zeros(values.shape), *np.zeros((2, len(values)), bool)
    _judge(tame, observed, series.number, series.steps, trends, wanders, is_evident)
    wanders &= may_difference
    _difference(values, np.flatnonzero(wanders), series.number, series.steps)

    # Taking a curve off values that often tie would turn their ties into a copy of that curve.
    fitted = np.flatnonzero(is_continuous & ~wanders)
    left = tame[fitted] - trends[fitted]
    detrended = left.copy()
    has_seasons = take_off_seasons(left, observed[fitted], edges[: len(left) + 1], series.steps, evenly=False)
    for k in np.flatnonzero(has_seasons | is_evident[fitted]):
        row, spread = values[fitted[k]], tame[fitted[k]].std()
        row -= detrended[k] - left[k] + is_evident[fitted[k]] * trends[fitted[k]]
        if np.nanstd(row) < _VANISHED * spread:
            row *= 0
    wanders[fitted[has_seasons]] = True
    return wanders


@compiled
def _clip(
    values: np.ndarray,
    ordered: np.ndarray,
    observed: np.ndarray,
    tame: np.ndarray,
    is_continuous: np.ndarray,
) -> None:
    """Fill the last two. Values within an interquartile range of the clipped bulk are kept."""
    for k in range(len(values)):
        n = np.count_nonzero(observed[k])
        levels, cut = ordered[k][:n], int(_CLIPPED * n)
        ties = run = 0
        for i in range(1, n):
            run = run + 1 if levels[i] == levels[i - 1] else 0
            ties += 2 * run
        is_continuous[k] = n > 0 and ties < RARE_TIES * n * n
        if n:
            margin = levels[3 * n // 4] - levels[n // 4]
            low, high = levels[cut] - margin, levels[n - 1 - cut] + margin
            for i in range(values.shape[1]):
                tame[k, i] = min(max(values[k, i], low), high) if observed[k, i] else 0.0


@compiled
def _judge(
    tame: np.ndarray,
    observed: np.ndarray,
    number: np.ndarray,
    steps: np.ndarray,
    trends: np.ndarray,
    wanders: np.ndarray,
    is_evident: np.ndarray,
) -> None:
    """Fill the last three, for variables that are centred in each series."""
    time = 2 * steps / max(steps.max(), 1.0) - 1
    curves, centred = np.empty((_DEGREE, len(time))), np.empty((_DEGREE, len(time)))
    for k in range(len(tame)):
        row, trend, seen = tame[k], trends[k], observed[k]
        if k == 0 or (seen != observed[k - 1]).any():
            _fill_curves(time, observed[k : k + 1], number, curves, centred)
            places = np.flatnonzero(seen)
        left = row.copy()
        for degree in range(_DEGREE):
            share = (centred[degree] * row).sum()
            left -= share * centred[degree]
            trend += share * curves[degree]
        n, (energy, r), (rest, r_left) = len(places), _lag(row, places), _lag(left, places)
        is_curve = rest <= _VANISHED**2 * energy
        is_slow = (1 - r) * n < _WANDERING and (1 - r_left) * n < _WANDERING_DETRENDED
        wanders[k] = is_slow and r > _PERSISTENT and not is_curve
        effective = n * min((1 - r_left) / (1 + r_left + 1e-9), 1.0)
        is_evident[k] = (energy - rest) * effective > _EVIDENT * rest or is_curve


@inner
def _fill_curves(
    time: np.ndarray, seen: np.ndarray, number: np.ndarray, curves: np.ndarray, centred: np.ndarray
) -> None:
    """Polynomials in time that are orthonormal once centred in each series, and those centred."""
    for degree in range(_DEGREE):
        curves[degree] = time ** (degree + 1) * seen[0]
        curves[degree] -= curves[degree].sum() / max(seen.sum(), 1) * seen[0]
    centred[:] = curves
    centre_series(centred, seen, np.array([0, _DEGREE]), number)
    for degree in range(_DEGREE):
        for lower in range(degree):
            share = (centred[degree] * centred[lower]).sum()
            centred[degree] -= share * centred[lower]
            curves[degree] -= share * curves[lower]
        energy = (centred[degree] ** 2).sum()
        scale = 1 / math.sqrt(energy) if energy > 1e-12 else 0.0
        centred[degree] *= scale
        curves[degree] *= scale


@inner
def _lag(row: np.ndarray, places: np.ndarray) -> tuple[float, float]:
    """A row's energy and its lag-1 correlation, from the size of its changes."""
    energy = changes = 0.0
    for i in range(len(row)):
        energy += row[i] ** 2
    for i in range(1, len(places)):
        changes += (row[np.uint64(places[i])] - row[np.uint64(places[i - 1])]) ** 2
    return energy, 1 - changes / (2 * energy) if energy > 0 else 0.0


@compiled
def _difference(
    values: np.ndarray, variables: np.ndarray, number: np.ndarray, steps: np.ndarray
) -> None:
    """A walk's changes grow with the root of the time. A series starts with its first change."""
    for k in variables:
        row, last, value, is_first = values[k], -1, 0.0, True
        for i in range(len(row)):
            if row[i] == row[i]:
                before, value, row[i] = value, row[i], 0.0
                if last >= 0 and number[last] == number[i]:
                    row[i] = (value - before) / math.sqrt(steps[i] - steps[last])
                    row[last] = row[i] if is_first else row[last]
                is_first, last = last < 0 or number[last] != number[i], i
