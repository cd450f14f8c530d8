"""What is new in each sample of a feature: its residual on its own past.

Series that run side by side may move together. What they share is then a series of its own, with a
sample for each wave, and is predicted from its own past.
"""

import math
from typing import NamedTuple

import numpy as np

from hsicscreen.statistic.compiled import compiled, inner
from hsicscreen.statistic.regression import dot, fit, subtract

#: Samples are classed by the time since the one before them, in powers of two up to this one.
MOST_OCTAVES = 4
#: A class of spacings needs the first number of samples for a slope of its own. A wave, or a step
#: of many series, needs the second to be fitted.
_LEAST_FOR_SLOPE, _LEAST_TO_FIT = 8, 30
#: Neither is scaled by more than this.
_MOST_SCALING = 4.0
#: A feature is regressed on up to √n of its own lags, and no more than span a day or a month.
_MOST_LAGS = 32
#: A series is taken to forget at least this share of its past in a step.
_LEAST_FORGETTING = 0.05
#: Features past the first few soon forget their past, and get fewer.
_DEEP_FEATURES, _FEW_LAGS = 4, 12


class Line(NamedTuple):
    """Series laid end to end, with `lags` empty places before each."""

    starts: np.ndarray
    lengths: np.ndarray
    lags: int
    #: Each sample's place, and 1 at those places.
    places: np.ndarray
    ones: np.ndarray

    @classmethod
    def of(cls, lengths: np.ndarray) -> "Line":
        n, count = int(lengths.sum()), np.arange(1, len(lengths) + 1)
        lags = max(min(_MOST_LAGS, math.isqrt(n), n // max(len(lengths), 1) // 2), 1)
        places = np.arange(n) + lags * count.repeat(lengths)
        ones = np.bincount(places).astype(float)
        return cls(lengths.cumsum() - lengths + lags * count, lengths, lags, places, ones)


class Timeline(NamedTuple):
    """When a variable is observed."""

    #: Where each sample is read, and where it is written.
    seen: np.ndarray
    samples: np.ndarray
    #: The series that it has samples in, and their line.
    series: np.ndarray
    own: Line
    #: The places that come sooner or later than is usual, and the class of each.
    unusual: np.ndarray
    spacing: np.ndarray
    #: The line of the waves, and each sample's place on it. Both are empty for one series.
    common: Line
    waves: np.ndarray
    #: Functions of the covariates, along the variable's own line.
    regressors: np.ndarray


class _Autoregression(NamedTuple):
    coefficients: np.ndarray
    #: The share of the spread that they leave, by which a series' first sample is scaled.
    left: float


class _Model(NamedTuple):
    own: _Autoregression
    common: _Autoregression
    #: The variance of what series share, over that of what they do not.
    ratio: float
    #: What `own` makes of a constant.
    level: np.ndarray


@compiled
def innovate(features: np.ndarray, means: np.ndarray, timeline: Timeline, out: np.ndarray) -> None:
    """Write the innovations of features, which have had these means taken off each series."""
    places, regressors = timeline.own.places, timeline.regressors
    work, filtered = np.zeros((2, regressors.shape[1])), np.empty(regressors.shape)
    line, residual = work[0], work[1]
    for a in range(len(features) if len(places) else 0):
        feature, result = features[a], out[a]
        for i in range(len(places)):
            line[np.uint64(places[i])] = feature[np.uint64(timeline.seen[i])]
        for _ in range(2 if len(regressors) else 1):  # As Cochrane and Orcutt do.
            model = _model(line, timeline, _MOST_LAGS if a < _DEEP_FEATURES else _FEW_LAGS)
            _apply(model, line, timeline, residual)
            for k in range(len(regressors)):
                _apply(model, regressors[k], timeline, filtered[k])
            slopes = fit(filtered, residual)
            for k in range(len(regressors)):
                subtract(line, slopes[k], regressors[k])
                subtract(residual, slopes[k], filtered[k])
        _even_out(line, residual, timeline)
        _shrink_waves(residual, timeline)
        _take_off_means(residual, means[a], timeline.own)
        for i in range(len(places)):
            result[np.uint64(timeline.samples[i])] = residual[np.uint64(places[i])]


@inner
def _model(line: np.ndarray, timeline: Timeline, most: int) -> _Model:
    _, _, variance, shared = _wave_sums(line, timeline)
    ratio, level = shared / (variance + 1e-6 * shared + 1e-300), np.empty(len(line))
    rest, common = _parts(line, ratio, timeline)
    own = _autoregression(rest, timeline.own, most)
    _filter(own, timeline.own.ones, timeline.own, level)
    return _Model(own, _autoregression(common, timeline.common, most), ratio, level)


@inner
def _apply(model: _Model, line: np.ndarray, timeline: Timeline, residual: np.ndarray) -> None:
    rest, common = _parts(line, model.ratio, timeline)
    shared = np.empty(len(common))
    _filter(model.own, rest, timeline.own, residual)
    _filter(model.common, common, timeline.common, shared)
    for i in range(len(timeline.waves)):
        residual[timeline.own.places[i]] += shared[timeline.waves[i]]
    _take_off_levels(residual, model.level, timeline.own)


@inner
def _parts(line: np.ndarray, ratio: float, timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
    """What is the series' own, and the best estimate of what they share."""
    counts, common, _, _ = _wave_sums(line, timeline)
    rest = line.copy() if len(common) else line
    for wave in range(len(common)):
        common[wave] *= ratio / (1 + counts[wave] * ratio)
    for i in range(len(timeline.waves)):
        rest[timeline.own.places[i]] -= common[timeline.waves[i]]
    return rest, common


@inner
def _wave_sums(line: np.ndarray, timeline: Timeline) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Each wave's samples and their sum; the variance within waves, and that which they share."""
    waves, n_waves = timeline.waves, len(timeline.common.places)
    counts, totals = np.zeros(len(timeline.common.ones)), np.zeros(len(timeline.common.ones))
    for i in range(len(waves)):
        counts[waves[i]] += 1
        totals[waves[i]] += line[timeline.own.places[i]]
    if n_waves == len(waves):
        return counts, totals, 0.0, 0.0
    between = 0.0
    for wave in timeline.common.places:
        between += float(totals[wave] ** 2 / counts[wave])
    variance = max(dot(line, line) - between, 0.0) / (len(waves) - n_waves)
    return counts, totals, variance, max(between - n_waves * variance, 0.0) / len(waves)


@inner
def _autoregression(values: np.ndarray, line: Line, most: int) -> _Autoregression:
    """That of the order which AIC prefers, by Levinson and Durbin's recursion.

    Covariances come from the mean squared change at each lag, which centring does not bias.
    """
    lags, n, energy = min(line.lags, most), len(line.places), dot(values, values)
    changes, variance, ends, pairs = np.zeros(lags + 1), energy / max(n, 1), 0.0, n
    for lag in range(1, lags + 1):
        for s in range(len(line.starts)):
            start, length = line.starts[s], line.lengths[s]
            if lag <= length:
                ends += values[start + lag - 1] ** 2 + values[start + length - lag] ** 2
                pairs -= 1
        changes[lag] = (energy - ends / 2 - dot(values[lag:], values)) / max(pairs, 1)
        variance = max(variance, float(changes[lag])) if len(line.starts) > 1 else variance
    if len(line.starts) > 1 and lags > 1 and changes[1] > 0:  # Short series show only part of it.
        variance = max(variance, changes[1] / max(2 - changes[2] / changes[1], _LEAST_FORGETTING))

    found, best = np.zeros(lags), np.zeros(lags)
    left, best_left, best_order, least = 1.0, 1.0, 0, 0.0
    for order in range(1, lags + 1):
        reflection = variance - changes[order]
        for j in range(order - 1):
            reflection -= found[j] * (variance - changes[order - 1 - j])
        reflection /= variance * left
        if not abs(reflection) < 1:
            break
        for j in range(order // 2):
            k = order - 2 - j
            found[j], found[k] = found[j] - reflection * found[k], found[k] - reflection * found[j]
        found[order - 1], left = reflection, left * (1 - reflection**2)
        if n * math.log(left) + 2 * order < least:
            best_left, best_order, least = left, order, n * math.log(left) + 2 * order
            for j in range(order):
                best[j] = found[j]
    return _Autoregression(best[:best_order], math.sqrt(best_left))


@inner
def _filter(model: _Autoregression, values: np.ndarray, line: Line, residual: np.ndarray) -> None:
    for i in range(len(values)):
        residual[i] = values[i]
    for lag in range(1, len(model.coefficients) + 1):
        subtract(residual[lag:], model.coefficients[lag - 1], values)
    for i in range(len(values)):
        residual[i] *= line.ones[i]
    for start in line.starts:
        residual[start] *= model.left


@inner
def _take_off_levels(residual: np.ndarray, level: np.ndarray, line: Line) -> None:
    """Project each series off what the filter makes of its level, and reflect that onto a constant.

    The rest is then as white samples are once they are centred, however short the series.
    """
    for s in range(len(line.starts)):
        some = slice(line.starts[s], line.starts[s] + line.lengths[s])
        part, own, ones = residual[some], level[some], line.ones[some]
        length, root = math.sqrt(dot(own, own)), math.sqrt(len(part))
        subtract(part, dot(part, own) / length**2, own)
        turn = dot(part, ones) / (root + dot(own, ones) / length)
        subtract(part, turn / length, own)
        subtract(part, turn / root, ones)


@inner
def _even_out(line: np.ndarray, residual: np.ndarray, timeline: Timeline) -> None:
    """Give each unusual spacing the mean, the slope on the last value, and the spread of the rest.

    A long wait makes a large surprise in every variable at once.
    """
    # For each class: 1, the residual, the last value, and their products.
    sums, usual = np.zeros((2 * MOST_OCTAVES + 1, 6)), dot(residual, residual)
    for i in range(len(timeline.unusual)):
        r, last = residual[timeline.unusual[i]], line[timeline.unusual[i] - 1]
        for k, term in enumerate((1.0, r, last, r * r, r * last, last * last)):
            sums[timeline.spacing[i], k] += term
        usual -= r * r
    usual /= len(timeline.seen) - len(timeline.unusual)
    for i in range(len(timeline.unusual)):
        place, own = timeline.unusual[i], sums[timeline.spacing[i]]
        count, mean, last = own[0], own[1] / own[0], own[2] / own[0]
        product, spread = own[4] / count - mean * last, own[5] / count - last**2
        slope = product / spread if count >= _LEAST_FOR_SLOPE and spread > 0 else 0.0
        left = residual[place] - mean - slope * (line[place - 1] - last)
        residual[place] = left * _scale(usual, own[3] / count - mean**2 - slope * product)


@inner
def _shrink_waves(residual: np.ndarray, timeline: Timeline) -> None:
    """Shrink what the series share until a wave counts as one sample. Large ones get one spread."""
    waves, places = timeline.waves, timeline.own.places
    counts, totals, variance, shared = _wave_sums(residual, timeline)
    squares = np.zeros(len(counts))
    for i in range(len(waves)):
        squares[waves[i]] += (residual[places[i]] - totals[waves[i]] / counts[waves[i]]) ** 2
    for i in range(len(waves)):
        count, mean = counts[waves[i]], totals[waves[i]] / counts[waves[i]]
        kept = (
            math.sqrt((variance + 1e-6 * shared) / (variance + count * shared)) if shared else 1.0
        )
        own = squares[waves[i]] / (count - 1) if count >= _LEAST_TO_FIT else variance
        residual[places[i]] = (residual[places[i]] - mean) * _scale(variance, own) + kept * mean


@inner
def _take_off_means(residual: np.ndarray, means: np.ndarray, line: Line) -> None:
    """A short walk's steps make its mean. Means are tested too, and must not count twice."""
    centre = dot(means, line.lengths) / len(line.places)
    for step in range(2 * line.lags + 1):
        count = product = energy = 0.0
        for s in range(len(means)):
            if step < line.lengths[s]:
                count, energy = count + 1, energy + (means[s] - centre) ** 2
                product += (means[s] - centre) * residual[line.starts[s] + step]
        for s in range(len(means) if count >= _LEAST_TO_FIT and energy > 0 else 0):
            if step < line.lengths[s]:
                residual[line.starts[s] + step] -= product / energy * (means[s] - centre)


@inner
def _scale(wanted: float, variance: float) -> float:
    scale = math.sqrt((max(wanted, 0.0) + 1e-300) / (max(variance, 0.0) + 1e-300))
    return min(max(scale, 1 / _MOST_SCALING), _MOST_SCALING)
