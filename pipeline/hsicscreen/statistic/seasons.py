"""Seasons of any period, found as lines in a spectrum and taken off by regression."""

import math

import numpy as np
from scipy import fft

from hsicscreen.statistic.compiled import compiled, inner
from hsicscreen.statistic.regression import dot, fit, regress_out

#: A profile of twelve months, or of a day's hours and a week's days, takes this many lines.
_MOST_LINES = 16
#: A slower line than this many cycles is a trend.
_LEAST_CYCLES = 2.5
#: A line stands above its neighbours by this much more than the highest of them would by chance.
_PROMINENCE = 5.0
#: The frequencies on either side that count as neighbours, in cycles.
_NEIGHBOURS = 16
#: Frequencies that are tried for each cycle, and the most places of the grid for each sample.
_FINENESS, _MOST_PLACES = 2, 8
#: Steps of Gauss and Newton's method, from the nearest frequency that was tried.
_REFINEMENTS = 2
#: Lines are sought in a variable's first rows, which follow its level and its spread.
_WATCHED, _WATCHED_ONCE_FOUND = 2, 4
#: A season's steady swell or fading is fitted from this chi-squared on.
_EVIDENT = 4.0
#: No phase counts as having less than this share of a row's variance.
_LEAST_VARIANCE = 0.2


def take_off_seasons(
    rows: np.ndarray, observed: np.ndarray, edges: np.ndarray, steps: np.ndarray, evenly: bool
) -> np.ndarray:
    """Take each variable's seasons off all its rows, and return which variables had any.

    Rows are centred, in time order, and 0 where not observed. `edges` says whose they are.
    `evenly` also divides them by the season of their spread.
    """
    span = steps.max() + 1
    width = max(1.0, span / (_MOST_PLACES * len(steps)))
    places = (steps / width).round().astype(np.intp)
    length = fft.next_fast_len(_FINENESS * (int(places.max()) + 1), real=True)
    per_cycle = length * width / span
    first, reach = math.ceil(_LEAST_CYCLES * per_cycle), round(_NEIGHBOURS * per_cycle)

    owner = np.repeat(np.arange(len(observed)), np.diff(edges))
    place = np.arange(len(rows)) - edges[owner]
    active = np.flatnonzero(place < _WATCHED)
    found = np.zeros(len(observed), bool)
    for _ in range(_MOST_LINES if length // 2 > first + 2 * per_cycle else 0):
        grid = np.zeros((len(active), length), np.float32)
        _fill_grid(rows, active, places, grid)
        with np.errstate(divide="ignore"):
            log_power = 2 * np.log(np.abs(fft.rfft(grid)[:, 1:]))
        peaks = _peaks(log_power, first - 1, reach, math.log(span / width / 2) + _PROMINENCE) + 1
        active, angles = active[peaks > 0], 2 * math.pi * peaks[peaks > 0] / (length * width)
        if not len(active):
            break
        # One line at a time for each variable, since its rows mostly show the same one.
        variables, leading = np.unique(owner[active], return_index=True)
        found[variables] = True
        _take_off(
            rows, observed, edges, steps, variables, active[leading], angles[leading], span, evenly
        )
        active = np.flatnonzero(np.isin(owner, variables) & (place < _WATCHED_ONCE_FOUND))
    return found


@compiled
def _fill_grid(rows: np.ndarray, active: np.ndarray, places: np.ndarray, grid: np.ndarray) -> None:
    """Each row on an even grid, less what its last value predicts, which flattens its spectrum."""
    for k in range(len(active)):
        row, line = rows[active[k]], grid[k]
        energy = dot(row, row) + 1e-300
        slope, unit = dot(row[1:], row) / energy, 1 / math.sqrt(energy)
        for i in range(1, len(row)):
            line[np.uint64(places[i])] += (row[i] - slope * row[i - 1]) * unit


@compiled
def _peaks(log_power: np.ndarray, first: int, reach: int, least_ratio: float) -> np.ndarray:
    """The highest of each row's frequencies that stand so far above their neighbours, or -1."""
    peaks, size = np.empty(len(log_power), np.intp), log_power.shape[1]
    sums = np.empty(size + 1)
    for k in range(len(log_power)):
        row, highest, peaks[k], sums[0] = log_power[k], -20.0, -1, 0.0
        for j in range(size):
            sums[j + 1] = sums[j] + max(row[j], -20.0)
        for j in range(first, size):
            low, high = max(j - reach, 0), min(j + reach + 1, size)
            # The mean log of noise's power lies Euler's constant below the log of its mean.
            needed = (high - low) * (row[j] - math.log(least_ratio) - np.euler_gamma)
            if needed > sums[high] - sums[low] and row[j] > highest:
                peaks[k], highest = j, row[j]
    return peaks


@compiled
def _take_off(
    rows: np.ndarray,
    observed: np.ndarray,
    edges: np.ndarray,
    steps: np.ndarray,
    variables: np.ndarray,
    leading: np.ndarray,
    angles: np.ndarray,
    span: float,
    evenly: bool,
) -> None:
    half = span / 2
    time, waves = np.empty(len(steps)), np.empty((4, len(steps)))
    for i in range(len(steps)):
        time[i] = steps[i] / half - 1
    for k in range(len(variables)):
        seen, angle, leader = observed[variables[k]], angles[k] * half, rows[leading[k]]
        for _ in range(_REFINEMENTS):
            _fill_waves(angle, time, seen, waves)
            a, b, c, d, _ = fit(waves, leader)
            angle += min(max((c * b - d * a) / (a * a + b * b + 1e-300), -math.pi / 2), math.pi / 2)
        n = _fill_waves(angle, time, seen, waves)
        swells = n * fit(waves[:2], leader)[2] > (n + _EVIDENT) * fit(waves, leader)[4]
        for row in range(edges[variables[k]], edges[variables[k] + 1]):
            regress_out(waves[: 4 if swells else 2], rows[row])
            if evenly:
                _even_out(rows[row], waves[:2], n)


@inner
def _even_out(row: np.ndarray, waves: np.ndarray, n: float) -> None:
    squares, energy = np.empty(len(row)), dot(row, row)
    for i in range(len(row)):
        squares[i] = row[i] ** 2
    a, b, _ = fit(waves, squares)
    for i in range(len(row) if energy > 0 else 0):
        variance = 1 + (a * waves[0, i] + b * waves[1, i]) * n / energy
        row[i] /= math.sqrt(max(variance, _LEAST_VARIANCE))


@inner
def _fill_waves(angle: float, time: np.ndarray, seen: np.ndarray, waves: np.ndarray) -> float:
    """The cosine, the sine, and each times the time, all centred. Returns the samples seen."""
    count = 0.0
    for i in range(len(time)):
        waves[0, i], waves[1, i] = math.cos(angle * time[i]), math.sin(angle * time[i])
        waves[2, i], waves[3, i] = waves[0, i] * time[i], waves[1, i] * time[i]
        count += seen[i]
    for a in range(len(waves)):
        mean = dot(waves[a], seen) / count
        for i in range(len(time)):
            waves[a, i] = (waves[a, i] - mean) * seen[i]
    return count
