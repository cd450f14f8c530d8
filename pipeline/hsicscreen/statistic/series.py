"""Samples that follow each other in time, and features with what their past predicts taken off."""

import math
from dataclasses import dataclass

import numpy as np

from hsicscreen.statistic.compiled import compiled, inner
from hsicscreen.statistic.seasons import take_off_seasons

#: A feature is regressed on up to √n of its own lags, and no more than span a day or a month.
_MOST_LAGS = 32
#: Spacings that are all this near to whole steps are those of a calendar, as months are.
_CALENDAR_SLACK = 0.15
#: Samples are classed by the time since the one before them, in powers of two up to this one.
_MOST_OCTAVES = 4
#: The classes of the usual spacing, and of a series' first sample.
_USUAL, _FIRST = _MOST_OCTAVES, 2 * _MOST_OCTAVES + 1
#: A class needs this many samples to be given a slope of its own, and is scaled by at most this.
_LEAST_FOR_SLOPE, _MOST_SCALING = 8, 4.0


@dataclass(frozen=True)
class Series:
    """One series, or several side by side. The arrays go series by series, each in time order."""

    #: Which sample stands in each place, and the series that it belongs to.
    order: np.ndarray
    number: np.ndarray
    #: Time since the earliest sample, in usual spacings.
    steps: np.ndarray
    #: Samples of different series that are close in time share a wave. Empty for one series.
    wave: np.ndarray

    @classmethod
    def of(cls, time: np.ndarray, series: np.ndarray) -> "Series":
        order = np.lexsort((time, series))
        number = np.unique(series[order], return_inverse=True)[1]
        times, place = np.unique(time[order], return_inverse=True)
        spacings = np.diff(time[order])[np.diff(number) == 0]
        gaps = np.diff(times) / (np.median(spacings) if len(spacings) else 1.0)
        if np.all((np.abs(gaps - gaps.round()) < _CALENDAR_SLACK) & (gaps > 0.5)):
            gaps = gaps.round()
        steps = np.append(0.0, gaps.cumsum())
        wave = np.unique(steps.round(), return_inverse=True)[1][place]
        return cls(order, number, steps[place], wave if number[-1] else wave[:0])

    @property
    def previous(self) -> np.ndarray:
        """For each sample, the one before it in its series. The first has itself."""
        places, previous = np.arange(len(self.order)), np.empty_like(self.order)
        previous[self.order] = self.order[places - (np.diff(self.number, prepend=-1) == 0)]
        return previous

    def whiten(self, features: np.ndarray, observed: np.ndarray, edges: np.ndarray) -> None:
        """Replace features of (features, samples) by what their own past does not predict.

        Variable k has the features edges[k] to edges[k + 1], which are 0 where not `observed[k]`.
        """
        in_time, observed = features.take(self.order, axis=1), observed.take(self.order, axis=1)
        centre_series(in_time, observed, edges, self.number)
        take_off_seasons(in_time, observed, edges, self.steps, evenly=True)
        _whiten(in_time, observed, edges, self.number, self.steps, self.wave, self.order, features)


@compiled
def centre_series(
    rows: np.ndarray, observed: np.ndarray, edges: np.ndarray, number: np.ndarray
) -> None:
    """Take each series' mean off rows that are in time order, where they are observed."""
    bounds = np.searchsorted(number, np.arange(number[-1] + 2))
    for variable in range(len(observed)):
        for s in range(len(bounds) - 1):
            seen = observed[variable][bounds[s] : bounds[s + 1]]
            count = max(np.count_nonzero(seen), 1)
            for a in range(edges[variable], edges[variable + 1]):
                part, total = rows[a][bounds[s] : bounds[s + 1]], 0.0
                for i in range(len(part)):
                    total += part[i]
                for i in range(len(part)):
                    part[i] -= total / count * seen[i]


@compiled
def _whiten(
    rows: np.ndarray,
    observed: np.ndarray,
    edges: np.ndarray,
    number: np.ndarray,
    steps: np.ndarray,
    wave: np.ndarray,
    order: np.ndarray,
    out: np.ndarray,
) -> None:
    """A variable's samples close up over its gaps, and zeros keep one series from the next."""
    for variable in range(len(observed)):
        seen = np.flatnonzero(observed[variable])
        if not len(seen):
            continue
        spacing = _spacing_classes(number[seen], steps[seen])
        starts, unusual = np.cumsum(spacing == _FIRST), np.flatnonzero(spacing != _USUAL)
        n, n_series = len(seen), starts[-1]
        lags = max(min(_MOST_LAGS, int(math.sqrt(n)), n // n_series // 2), 1)
        places, samples = np.arange(n) + lags * starts, order[seen]
        waves = wave[seen] if len(wave) else wave
        line, residual = np.zeros(places[-1] + 1), np.zeros(places[-1] + 1)
        for a in range(edges[variable], edges[variable + 1]):
            row, result = rows[a], out[a]
            for i in range(n):
                line[np.uint64(places[i])] = row[np.uint64(seen[i])]
            _predict(line, _coefficients(line, lags, n, n_series), residual)
            _even_out(line, residual, places, unusual, spacing)
            if len(waves):
                _shrink_waves(residual, places, waves)
            for i in range(n):
                result[np.uint64(samples[i])] = residual[np.uint64(places[i])]


@inner
def _spacing_classes(number: np.ndarray, steps: np.ndarray) -> np.ndarray:
    spacing, gaps = np.full(len(steps), _FIRST), np.diff(steps)
    follows = np.diff(number) == 0
    usual = np.median(gaps[follows]) if follows.any() else 1.0
    for i in np.flatnonzero(follows):
        octaves = 0 if gaps[i] == usual else round(math.log2(gaps[i] / usual))
        spacing[i + 1] = _USUAL + min(max(octaves, -_MOST_OCTAVES), _MOST_OCTAVES)
    return spacing


@inner
def _coefficients(line: np.ndarray, lags: int, n: int, n_series: int) -> np.ndarray:
    """Those of the autoregression whose order AIC prefers, by Levinson and Durbin's recursion."""
    covariances = np.empty(lags + 1)
    for lag in range(lags + 1):
        later, total = line[lag:], 0.0
        for i in range(len(later)):
            total += later[i] * line[i]
        covariances[lag] = total
    if covariances[0] <= 0 or n == n_series:
        return covariances[:0]
    # Centring a series takes the variance of its mean off every covariance.
    lost = covariances[0] * n_series / (n - n_series)
    covariances += lost * (1 - np.arange(lags + 1) * n_series / n)

    found, best, error, least = np.zeros(lags), covariances[:0], covariances[0], 0.0
    for order in range(1, lags + 1):
        reflection = covariances[order]
        for j in range(order - 1):
            reflection -= found[j] * covariances[order - 1 - j]
        reflection /= error
        if not abs(reflection) < 1:
            break
        for j in range(order // 2):
            k = order - 2 - j
            found[j], found[k] = found[j] - reflection * found[k], found[k] - reflection * found[j]
        found[order - 1] = reflection
        error *= 1 - reflection**2
        criterion = n * math.log(error / covariances[0]) + 2 * order
        if criterion < least:
            best, least = found[:order].copy(), criterion
    return best


@inner
def _predict(line: np.ndarray, coefficients: np.ndarray, residual: np.ndarray) -> None:
    for i in range(len(line)):
        residual[i] = line[i]
    for lag in range(1, len(coefficients) + 1):
        later, coefficient = residual[lag:], coefficients[lag - 1]
        for i in range(len(later)):
            later[i] -= coefficient * line[i]


@inner
def _even_out(
    line: np.ndarray,
    residual: np.ndarray,
    places: np.ndarray,
    unusual: np.ndarray,
    spacing: np.ndarray,
) -> None:
    """Give each unusual spacing the mean, the slope on the last value, and the spread of the rest.

    A long wait makes a large surprise in every variable at once.
    """
    energy = 0.0
    for i in range(len(places)):
        energy += residual[np.uint64(places[i])] ** 2
    # For each class: 1, the residual, the last value, and their products.
    sums = np.zeros((_FIRST + 1, 6))
    for i in unusual:
        r, last, own = residual[places[i]], line[places[i] - 1], sums[spacing[i]]
        for k, term in enumerate((1.0, r, last, r * r, r * last, last * last)):
            own[k] += term
    usual = (energy - sums[:, 3].sum()) / max(len(places) - len(unusual), 1)
    for i in unusual:
        count, r, last, rr, rl, ll = sums[spacing[i]]
        rr, rl, ll = rr - r * r / count, rl - r * last / count, ll - last * last / count
        slope = rl / ll if count >= _LEAST_FOR_SLOPE and ll > 0 else 0.0
        scale = math.sqrt(max(usual, 0.0) * count / max(rr - slope * rl, 1e-300))
        left = residual[places[i]] - r / count - slope * (line[places[i] - 1] - last / count)
        residual[places[i]] = left * min(max(scale, 1 / _MOST_SCALING), _MOST_SCALING)


@inner
def _shrink_waves(residual: np.ndarray, places: np.ndarray, waves: np.ndarray) -> None:
    """Shrink what the series share at each time, until it counts as one sample does."""
    counts, totals, energy = np.zeros(waves.max() + 1), np.zeros(waves.max() + 1), 0.0
    for i in range(len(places)):
        counts[waves[i]] += 1
        totals[waves[i]] += residual[places[i]]
        energy += residual[places[i]] ** 2
    n, n_waves = len(places), np.count_nonzero(counts)
    if n == n_waves:
        return
    between = (totals**2 / np.maximum(counts, 1)).sum()
    own = max(energy - between, 0.0) / (n - n_waves)
    shared = (between - n_waves * own) / n
    if shared > 0:
        for i in range(n):
            count = counts[waves[i]]
            kept = math.sqrt((own + 1e-6 * shared) / (own + count * shared))
            residual[places[i]] -= (1 - kept) * totals[waves[i]] / count
