"""A series' values without their trend and seasons or, where it wanders, its changes.

Ranks of the values as they come would mostly tell the time. Whitening the features makes the test
hold; this step gives it the fluctuations to look at, and the estimates too.
"""

import math

import numpy as np

from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.regression import dot
from hsicscreen.statistic.scaling import scaled, unscaled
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
    in_time, powers = scaled(values[numeric].take(series.order, axis=1))
    pending = np.arange(len(in_time))
    for round_ in range(_MOST_DIFFERENCES + 1):
        some = in_time[pending]
        is_changed = _steady(some, series, may_difference=round_ < _MOST_DIFFERENCES)
        in_time[pending], pending = some, pending[is_changed]
        if not len(pending):
            break
    result[numeric[:, None], series.order] = unscaled(in_time, powers)
    return result


def _steady(values: np.ndarray, series: Series, may_difference: bool) -> np.ndarray:
    """One round, in place. Returns which variables may need another."""
    observed, edges = ~np.isnan(values), np.arange(len(values) + 1)
    n, (tame, is_continuous) = observed.sum(axis=1), _clipped(values, observed)
    means = centre_series(tame, observed, edges, series.bounds)
    trends, left = _trends(tame, observed, series)
    (energy, r), (rest, r_left) = _persistence(tame, observed), _persistence(left, observed)
    is_curve = rest <= _VANISHED**2 * energy
    wanders = ((1 - r) * n < _WANDERING) & ((1 - r_left) * n < _WANDERING_DETRENDED)
    varies = energy > _VANISHED**2 * n  # Or else it is constant in each series.
    wanders &= (r > _PERSISTENT) & ~is_curve & varies & may_difference
    _difference(values, np.flatnonzero(wanders), series.number, series.steps)

    # Taking a curve off values that often tie would turn their ties into a copy of that curve.
    fitted = np.flatnonzero(is_continuous & varies & ~wanders)
    effective = n * np.minimum((1 - r_left) / (1 + r_left + 1e-9), 1)
    is_evident = ((energy - rest) * effective > _EVIDENT * rest) | is_curve
    # Where most series have one sample, few changes are left to show a trend.
    n_series = np.logical_or.reduceat(observed, series.bounds[:-1], axis=1).sum(axis=1)
    freedom = np.maximum(n - n_series - _DEGREE, 1e-3)
    is_evident = (is_evident & (rest < energy * np.exp(-_EVIDENT / freedom)))[fitted]
    steady = left[fitted]
    has_seasons = series.take_off_seasons(steady, observed[fitted], edges[: len(fitted) + 1], False)
    for k in np.flatnonzero(has_seasons | is_evident):
        variable = fitted[k]
        row, seen = values[variable], observed[variable]
        row -= left[variable] - steady[k]
        if is_evident[k]:
            row -= _anchored(trends[variable], means[variable], seen, series)
        if is_curve[variable]:  # Only rounding tells the samples of a series apart.
            row[seen] = _series_means(row, seen, series)[series.number[seen]]
        row *= np.nanstd(row) > _VANISHED * tame[variable].std()
    wanders[fitted[has_seasons]] = True
    return wanders


def _clipped(values: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values within an interquartile range of the bulk, or 0, and which are continuous."""
    ordered, n = np.sort(np.fmin(values, np.inf)), observed.sum(axis=1)
    places = (np.maximum(n - 1, 0)[:, None] * [_CLIPPED, 0.25, 0.75, 1 - _CLIPPED]).round()
    low, first, third, high = np.take_along_axis(ordered, places.astype(np.intp), 1).T[..., None]
    with np.errstate(invalid="ignore"):
        tame = np.where(observed, values.clip(low - (third - first), high + (third - first)), 0)
    return tame, _tied_pairs(ordered, n) < RARE_TIES * n**2


def _trends(
    tame: np.ndarray, observed: np.ndarray, series: Series
) -> tuple[np.ndarray, np.ndarray]:
    """Each variable's polynomial in time, fitted within the series, and what it leaves there."""
    time = 2 * series.steps / max(series.steps.max(), 1.0) - 1
    seen = observed[:1] if observed.all() else observed
    powers = np.cumprod(np.broadcast_to(time, (_DEGREE, len(time))), axis=0)
    centred = powers * seen[:, None]
    edges = np.arange(len(seen) + 1) * _DEGREE
    centre_series(centred.reshape(-1, len(time)), seen, edges, series.bounds)
    gram = centred @ centred.mT + 1e-12 * np.eye(_DEGREE)
    coefficients = np.linalg.solve(gram, centred @ tame[..., None]).mT
    return coefficients[:, 0] @ powers, tame - (coefficients @ centred)[:, 0]


def _anchored(trend: np.ndarray, means: np.ndarray, seen: np.ndarray, series: Series) -> np.ndarray:
    """A trend by the calendar or from each series' start, whichever brings their means closer.

    Patients who recover in the weeks after they enrol show a steep trend. Carried across the years
    in which they enrol, it would turn every such variable into a copy of the date.
    """
    starts = trend[series.bounds[:-1]]
    if not np.ptp(starts):
        return trend
    present = np.unique(series.number[seen])
    by_calendar = (means - _series_means(trend, seen, series))[present]
    is_own = (by_calendar + starts[present]).var() < by_calendar.var()
    return trend - is_own * starts[series.number]


def _series_means(row: np.ndarray, seen: np.ndarray, series: Series) -> np.ndarray:
    sums, counts = np.add.reduceat([np.where(seen, row, 0), seen], series.bounds[:-1], axis=1)
    return sums / np.maximum(counts, 1)


@compiled
def _tied_pairs(ordered: np.ndarray, n: np.ndarray) -> np.ndarray:
    pairs = np.empty(len(ordered))
    for k in range(len(ordered)):
        pairs[k] = run = 0
        for i in range(1, n[k]):
            run = run + 1 if ordered[k, i] == ordered[k, i - 1] else 0
            pairs[k] += 2 * run
    return pairs


@compiled
def _persistence(rows: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Each row's energy, and its lag-1 correlation as the size of its changes shows it."""
    found = np.empty((2, len(rows)))
    for k in range(len(rows)):
        row, changes, last = rows[k], 0.0, np.nan
        for i in range(len(row)):
            if observed[k, i]:
                changes, last = changes + ((row[i] - last) ** 2 if last == last else 0.0), row[i]
        found[0, k] = energy = dot(row, row)
        found[1, k] = 1 - changes / (2 * energy) if energy > 0 else 0.0
    return found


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
