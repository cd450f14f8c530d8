"""Scores that put different pairs' statistics on nearly one scale.

A view's *surprise* is about -log of the Pearson III tail at its z and skewness, less its penalty. A
pair's score is 256·√surprise of its most surprising view, and the integer parts of scores are the
bins of every histogram. A score only standardises: the p-value comes from where it falls among
permutations.
"""

import math
from typing import NamedTuple

import numpy as np

from hsicscreen.statistic.compiled import compiled, inlined, inner
from hsicscreen.statistic.views import Views

N_BINS = 8192
SCORE_PER_ROOT = 256
#: Rounding must not put a real pair above a draw that ties with it.
NEAR_TIE = 0.02

_F = np.float32
#: Below this relative variance, every permutation gives the same statistic.
_DEGENERATE = _F(1e-8)
_MOST_HALF_SKEWNESS, _MOST_Z = _F(1024), _F(1e6)
#: (u - log(1 + u))/u² is within 0.8% of (1 + au)/(2 + bu + au²), for these a and b.
_A, _B = _F(0.125), _F(1.525)
#: The bits of a float32, as a number, are within 0.03 of this line in its logarithm.
_LOG_PER_BIT, _LOG_OF_NO_BITS = _F(math.log(2) / 2**23), _F(-126.957 * math.log(2))
#: Halvings that find a threshold to the last digit of float32.
_HALVINGS = 40


class Moments(NamedTuple):
    """Arrays of (views, pairs): the statistic, and its law under permutation."""

    statistic: np.ndarray
    mean: np.ndarray
    #: The variance and third cumulant of the statistic over its mean.
    variance: np.ndarray
    third: np.ndarray


class Winner(NamedTuple):
    """Each pair's score, and the z and number of the view that gave it."""

    score: np.ndarray
    z: np.ndarray
    number: np.ndarray


def surprise_of(score: np.ndarray) -> np.ndarray:
    return (score / SCORE_PER_ROOT) ** 2


def winner_of(moments: Moments, views: Views) -> Winner:
    """Score pairs, or draws of one pair, that each come with their moments."""
    ratio = np.zeros(moments.statistic.shape, _F)
    np.divide(moments.statistic, moments.mean, ratio, where=moments.mean > 0)
    variance, third = (np.broadcast_to(a, ratio.shape).astype(_F, order="C") for a in moments[2:])
    winner = Winner(*(np.zeros(ratio.shape[1:], kind) for kind in (_F, _F, np.int8)))
    _score_list(ratio, variance, third, views.penalty, winner)
    return winner


def thresholds_at(score: np.ndarray, moments: Moments, views: Views) -> np.ndarray:
    """The statistic at which each view of each pair reaches that pair's score."""
    thresholds = np.empty(moments.mean.shape)
    for view, out in enumerate(thresholds):
        _ratios_at(score, moments.variance[view], moments.third[view], views.penalty[view], out)
    return np.multiply(thresholds, moments.mean, thresholds, where=np.isfinite(thresholds))


@inlined
def z_and_skewness(ratio: _F, variance: _F, third: _F) -> tuple[_F, _F]:
    """Those of a statistic, given over its mean. Both are 0 if no permutation changes it."""
    shrink = _F(1) / np.sqrt(variance) if variance > _DEGENERATE else _F(0)
    return (ratio - _F(1)) * shrink, third * shrink * shrink * shrink


@inlined
def surprise_at(ratio: _F, z: _F, skewness: _F) -> _F:
    """A statistic's surprise, before its penalty, in arithmetic that vectorises.

    Above the mean this is the leading term of the gamma tail (Lugannani and Rice, 1980): with s
    half the skewness and u = zs, (u - log(1 + u))/s² + log(z √(2π (1 + s²/6))), rounded off near
    z = 0. Below the mean it only has to keep the statistics in order.
    """
    s = min(max(skewness * _F(0.5), _F(0)), _MOST_HALF_SKEWNESS)
    above, below = min(max(z, _F(0)), _MOST_Z), min(z, _F(0))
    u = above * s
    square = (_F(2 * math.pi) + s * s * _F(math.pi / 3)) * (above * (above + _F(0.6)) + u + _F(0.7))
    log = _F(_F(square).view(np.int32)) * _LOG_PER_BIT + _LOG_OF_NO_BITS
    divisor = _F(2) + u * (_B + _A * u)
    surprise = above * above * (_F(1) + _A * u) + _F(0.5) * log * divisor
    surprise *= min(max(ratio, _F(0)), _F(1)) / (divisor + _F(2) * below * below)
    return _F(0) if (z == 0) & (skewness == 0) else surprise


@inner
def surprise_given(ratio: float, variance: float, third: float) -> _F:
    z, skewness = z_and_skewness(_F(ratio), _F(variance), _F(third))
    return surprise_at(_F(ratio), z, skewness)


@inlined
def score_of(surprise: _F) -> _F:
    return min(_F(SCORE_PER_ROOT) * np.sqrt(max(surprise, _F(0))), _F(N_BINS - 1))


@inlined
def challenge(winner: Winner, k: int, view: int, surprise: _F, z: _F) -> None:
    """Let a view contend for pair k. Until `finish`, `winner.score` holds surprises."""
    wins = (view == 0) | (surprise > winner.score[k])
    winner.score[k] = surprise if wins else winner.score[k]
    winner.z[k] = z if wins else winner.z[k]
    winner.number[k] = np.int8(view) if wins else winner.number[k]


@inlined
def finish(winner: Winner) -> None:
    for k in range(len(winner.score)):
        winner.score[k] = score_of(winner.score[k])


@inner
def ratio_at(score: float, variance: float, third: float, penalty: float) -> float:
    """The least statistic, over its mean, at which a view reaches a score."""
    if score <= 0:
        return -np.inf
    wanted = (score / SCORE_PER_ROOT) ** 2 + penalty
    low, high = 0.0, math.sqrt(1 + math.sqrt(max(variance, 0.0)) * _MOST_Z)
    if score >= N_BINS or surprise_given(high * high, variance, third) < wanted:
        return np.inf
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if surprise_given(middle * middle, variance, third) < wanted:
            low = middle
        else:
            high = middle
    return high * high


@compiled
def _score_list(
    ratio: np.ndarray, variance: np.ndarray, third: np.ndarray, penalty: np.ndarray, winner: Winner
) -> None:
    for view in range(len(ratio)):
        for k in range(ratio.shape[1]):
            z, skewness = z_and_skewness(ratio[view, k], variance[view, k], third[view, k])
            challenge(winner, k, view, surprise_at(ratio[view, k], z, skewness) - penalty[view], z)
    finish(winner)


@compiled
def _ratios_at(
    score: np.ndarray, variance: np.ndarray, third: np.ndarray, penalty: float, ratios: np.ndarray
) -> None:
    for k in range(len(ratios)):
        ratios[k] = ratio_at(score[k], variance[k], third[k], penalty)
