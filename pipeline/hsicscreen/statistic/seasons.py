"""Seasons of any period, found as lines in a spectrum and taken off by regression."""

import math

import numpy as np
from scipy import fft

from hsicscreen.statistic.compiled import compiled, inner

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


def take_off_seasons(
    rows: np.ndarray, observed: np.ndarray, edges: np.ndarray, steps: np.ndarray, watched: int
) -> np.ndarray:
    """Take off each variable's rows the lines of its first `watched`. Returns which had any.

    Rows are centred, in time order, and 0 where not observed. `edges` says whose they are.
    """
    span = steps.max() + 1
    width = max(1.0, span / (_MOST_PLACES * len(steps)))
    places = (steps / width).round().astype(np.intp)
    length = fft.next_fast_len(_FINENESS * (int(places.max()) + 1), real=True)
    per_cycle = length * width / span
    first, reach = math.ceil(_LEAST_CYCLES * per_cycle), round(_NEIGHBOURS * per_cycle)

    owner = np.repeat(np.arange(len(observed)), np.diff(edges))
    active = np.flatnonzero(np.arange(len(rows)) - edges[owner] < watched)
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
        _take_off(rows, observed, edges, steps, variables, active[leading], angles[leading])
    return found


@compiled
def _fill_grid(rows: np.ndarray, active: np.ndarray, places: np.ndarray, grid: np.ndarray) -> None:
    """Each row on an even grid, less what its last value predicts, which flattens its spectrum."""
    for k in range(len(active)):
        row, line, energy, product = rows[active[k]], grid[k], 1e-300, 0.0
        for i in range(1, len(row)):
            energy += row[i] * row[i]
            product += row[i] * row[i - 1]
        slope, unit = product / energy, 1 / math.sqrt(energy)
        for i in range(1, len(row)):
            line[np.uint64(places[i])] += (row[i] - slope * row[i - 1]) * unit


@compiled
def _peaks(log_power: np.ndarray, first: int, reach: int, least_ratio: float) -> np.ndarray:
    """The highest of each row's frequencies that stand so far above their neighbours, or -1."""
    peaks, size = np.full(len(log_power), -1), log_power.shape[1]
    sums = np.zeros(size + 1)
    for k in range(len(log_power)):
        row, highest = log_power[k], -20.0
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
) -> None:
    time, waves = steps - steps.max() / 2, np.empty((4, len(steps)))
    most = math.pi / (steps.max() + 1)
    for k in range(len(variables)):
        seen, angle = observed[variables[k]], angles[k]
        for _ in range(_REFINEMENTS):
            _fill_waves(angle, time, seen, waves)
            a, b, c, d = _coefficients(waves, rows[leading[k]])
            angle += min(max((c * b - d * a) / (a * a + b * b + 1e-300), -most), most)
        _fill_waves(angle, time, seen, waves)
        for row in rows[edges[variables[k]] : edges[variables[k] + 1]]:
            a, b = _coefficients(waves[:2], row)
            for i in range(len(row)):
                row[i] -= a * waves[0, i] + b * waves[1, i]


@inner
def _fill_waves(angle: float, time: np.ndarray, seen: np.ndarray, waves: np.ndarray) -> None:
    """The cosine, the sine, and each times the time, which is how they change with the angle."""
    for i in range(len(time)):
        waves[0, i], waves[1, i] = math.cos(angle * time[i]), math.sin(angle * time[i])
        waves[2, i], waves[3, i] = waves[0, i] * time[i], waves[1, i] * time[i]
    for wave in waves:
        total = count = 0.0
        for i in range(len(time)):
            total, count = total + wave[i] * seen[i], count + seen[i]
        for i in range(len(time)):
            wave[i] = (wave[i] - total / count) * seen[i]


@inner
def _coefficients(waves: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Least squares. A slight ridge serves the fastest season, which has only one wave."""
    system = np.empty((len(waves), len(waves) + 1))
    for a in range(len(waves)):
        for b in range(len(waves) + 1):
            other, total = waves[b] if b < len(waves) else row, 0.0
            for i in range(len(row)):
                total += waves[a, i] * other[i]
            system[a, b] = total
    for a in range(len(waves)):
        system[a, a] += 1e-9 * (system[a, a] + system[a ^ 1, a ^ 1]) + 1e-300
    for a in range(len(waves)):  # Gauss-Jordan elimination.
        for b in range(len(waves)):
            factor = system[b, a] / system[a, a] * (b != a)
            for k in range(len(waves) + 1):
                system[b, k] -= factor * system[a, k]
    return np.array([system[a, -1] / system[a, a] for a in range(len(waves))])
