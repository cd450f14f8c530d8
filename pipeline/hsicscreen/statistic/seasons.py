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
        _take_off(rows, observed, edges, steps, variables, active[leading], angles[leading], evenly)
        active = np.flatnonzero(np.isin(owner, variables) & (place < _WATCHED_ONCE_FOUND))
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
    evenly: bool,
) -> None:
    time, waves = steps - steps.max() / 2, np.empty((4, len(steps)))
    most, squares = math.pi / (steps.max() + 1), np.empty(len(steps))
    for k in range(len(variables)):
        seen, angle, leader = observed[variables[k]], angles[k], rows[leading[k]]
        for _ in range(_REFINEMENTS):
            _fill_waves(angle, time, seen, waves)
            (a, b, c, d), _ = _fit(waves, leader)
            angle += min(max((c * b - d * a) / (a * a + b * b + 1e-300), -most), most)
        n = _fill_waves(angle, time, seen, waves)
        swells = n * (_fit(waves[:2], leader)[1] / _fit(waves, leader)[1] - 1) > _EVIDENT
        for row in rows[edges[variables[k]] : edges[variables[k] + 1]]:
            for wave, coefficient in enumerate(_fit(waves[: 4 if swells else 2], row)[0]):
                for i in range(len(row)):
                    row[i] -= coefficient * waves[wave, i]
            if evenly:
                _even_out(row, waves[:2], n, squares)


@inner
def _even_out(row: np.ndarray, waves: np.ndarray, n: float, squares: np.ndarray) -> None:
    energy = 0.0
    for i in range(len(row)):
        squares[i] = row[i] ** 2
        energy += squares[i]
    (a, b), _ = _fit(waves, squares)
    for i in range(len(row) if energy > 0 else 0):
        variance = 1 + (a * waves[0, i] + b * waves[1, i]) * n / energy
        row[i] /= math.sqrt(max(variance, _LEAST_VARIANCE))


@inner
def _fill_waves(angle: float, time: np.ndarray, seen: np.ndarray, waves: np.ndarray) -> float:
    """The cosine, the sine, and each times the time, all centred. Returns the samples seen."""
    for i in range(len(time)):
        waves[0, i], waves[1, i] = math.cos(angle * time[i]), math.sin(angle * time[i])
        waves[2, i], waves[3, i] = waves[0, i] * time[i], waves[1, i] * time[i]
    for wave in waves:
        total = count = 0.0
        for i in range(len(time)):
            total, count = total + wave[i] * seen[i], count + seen[i]
        for i in range(len(time)):
            wave[i] = (wave[i] - total / count) * seen[i]
    return count


@inner
def _fit(waves: np.ndarray, row: np.ndarray) -> tuple[np.ndarray, float]:
    """The coefficients of least squares, and the energy that they leave."""
    last = len(waves)
    system = np.empty((last + 1, last + 1))
    for a in range(last + 1):
        for b in range(a + 1):
            one, other, total = waves[a] if a < last else row, waves[b] if b < last else row, 0.0
            for i in range(len(row)):
                total += one[i] * other[i]
            system[a, b] = system[b, a] = total
    for a in range(last):  # A slight ridge serves the fastest season, which has only one wave.
        system[a, a] += 1e-9 * (system[a, a] + system[a ^ 1, a ^ 1]) + 1e-300
    for a in range(last):  # Gauss-Jordan elimination.
        for b in range(last + 1):
            factor = system[b, a] / system[a, a] * (b != a)
            for k in range(last + 1):
                system[b, k] -= factor * system[a, k]
    coefficients = np.empty(last)
    for a in range(last):
        coefficients[a] = system[a, last] / system[a, a]
    return coefficients, max(system[last, last], 1e-300)
