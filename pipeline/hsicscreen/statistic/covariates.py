"""Numeric covariates on scales that a regression can use, whatever units they came in."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from hsicscreen.statistic.kernels import ranks_of
from hsicscreen.statistic.scaling import scaled

#: A value is wild beyond this many robust standard deviations from the median.
_FENCE = 5.0
#: Over this many covariates are *many*. Some sample then lies far out in one of them as a matter of
#: course, as in principal components, and no two samples are neighbours in all.
MANY, _FENCE_AMONG_MANY = 10, 15.0
#: The median absolute deviation of a standard normal variable.
_NORMAL_MAD = 0.6745
#: Wild samples are set aside up to this share of all. More of them are a tail or a group.
_MOST_WILD = 0.05
#: The share at either end that has no say in a covariate's shape, as it may be wild.
_TRIMMED = 0.05
#: Fewer distinct values than this show no shape.
_LEAST_FOR_SHAPE = 20
#: A less usual scale must bring the values this much nearer normal, in r².
_WORTH_RESCALING = 0.04


class Covariate(NamedTuple):
    """A covariate over the samples that are not set aside. Each term has mean 0 and spread 1."""

    #: A monotone function of it with no long tail, along which curves are fitted.
    even: np.ndarray
    #: The further terms that it takes to remove an effect that is linear in its own units.
    raw: list[np.ndarray]


def tame(columns: list[np.ndarray], n: int) -> tuple[np.ndarray, list[Covariate]]:
    """Which samples to set aside, and the covariates that vary among the others.

    A wild value, such as a code for "unknown", says nothing of its sample, which therefore has no
    neighbours and cannot be adjusted.
    """
    robust = [_robust_scores(_most_normal(column)) for column in columns]
    wildness, room = np.zeros(n), math.ceil(_MOST_WILD * n)
    fence = _FENCE_AMONG_MANY if len(columns) > MANY else _FENCE
    for distance in map(np.abs, robust):
        wildness = np.maximum(wildness, np.where(_wildest(distance, room, fence), distance, 0))
    aside = _wildest(wildness, room, fence)
    kept = [
        (column[~aside], scores[~aside]) for column, scores in zip(columns, robust, strict=True)
    ]
    return aside, [_covariate(*pair, fence) for pair in kept if pair[0].min() < pair[0].max()]


def _wildest(distance: np.ndarray, room: int, fence: float) -> np.ndarray:
    """Which samples lie beyond the fence, up to `room` of them. Ties go together or not at all."""
    return distance > max(fence, np.sort(distance)[::-1][min(room, len(distance) - 1)])


def _covariate(values: np.ndarray, scores: np.ndarray, fence: float) -> Covariate:
    scales = [np.clip(scores, -fence, fence), values]
    if len(np.unique(values[np.abs(scores) > fence])) > 2:  # More than a code at either end.
        scales.insert(0, ndtri(ranks_of(values) / (len(values) + 1)))
    even, *others = (_standard(scale) for scale in scales if scale.min() < scale.max())
    return Covariate(even, [term for term in others if not np.allclose(term, even)])


def _most_normal(values: np.ndarray) -> np.ndarray:
    """The values, or the logarithm, root or logit of them that is plainly nearer normal.

    Normal scores would suit any shape, but they are rough: a variable that follows the covariate
    closely keeps that roughness in its residual, and shares it with every other that does.
    """
    levels = np.unique(values)
    if len(levels) < _LEAST_FOR_SHAPE:
        return values
    cut = math.ceil(_TRIMMED * len(levels))
    normal = _standard(ndtri(np.arange(1, len(levels) + 1) / (len(levels) + 1))[cut:-cut])
    low, high, sign = levels[0], levels[-1], np.sign(levels[cut])
    scales: list[Callable[[np.ndarray], np.ndarray]] = [
        lambda c: c,
        lambda c: np.log(np.maximum(sign * c, 0)),
        np.cbrt,
        lambda c: np.log(c - low),
        lambda c: np.log(high - c),
        lambda c: np.log(c - low) - np.log(high - c),
    ]
    best, best_fit = scales[0], -math.inf
    with np.errstate(all="ignore"):  # A scale that fails on the bulk has a fit of NaN.
        for scale in scales:
            fit = np.mean(_standard(scale(levels[cut:-cut])) * normal) ** 2
            if fit > best_fit + _WORTH_RESCALING:
                best, best_fit = scale, fit
        return best(values)


def _robust_scores(values: np.ndarray) -> np.ndarray:
    """Distances from the median, in a spread of the distinct values, which ties cannot shrink."""
    halves = values / 2  # Their differences cannot overflow.
    levels = np.unique(halves[np.isfinite(halves)])
    centre = levels[len(levels) // 2]
    spread = np.sort(np.abs(levels - centre))[len(levels) // 2] or 1.0
    with np.errstate(over="ignore"):
        return np.nan_to_num((halves - centre) / spread * _NORMAL_MAD)


def _standard(values: np.ndarray) -> np.ndarray:
    """Mean 0 and spread 1, with no overflow or underflow in any units."""
    unit, _ = scaled(values)
    unit -= unit.mean()
    return (unit - unit.mean()) / unit.std()
