"""The features of the multiscale test: polynomials in a variable's ranks."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from hsicscreen.statistic.compiled import compiled, inner
from hsicscreen.statistic.kernels import midranks
from hsicscreen.statistic.views import DEGREES

#: Ranks become tanh(normal score / this): nearly normal scores in the bulk, which suit a line or a
#: parabola best, and bounded, so that no high power rests on one sample.
_SPREAD = 1.6
#: More distinct values than this are merged on an even grid of this many points.
MOST_POINTS = 4096
#: A power that is this near to a sum of the lower ones adds only rounding error.
_DEPENDENT = 1e-7
#: A higher power of a count may rest on one rare value. Two of those that meet by chance give a
#: tail that no moment foretells, so a sample's square is capped, at so many times the variance.
_LEAST_CAP, _CAP_PER_ROOT = 6.0, 0.2


def rank_polynomials(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Features of (degrees, points), orthonormal but for a cap, of values that occur so often.

    Also returns each point's weight and, if values were merged, the point of each.
    """
    if len(counts) <= MOST_POINTS and counts.max() == 1:
        return _tie_free(len(counts))
    return _polynomials(counts)


@lru_cache(maxsize=64)
def _tie_free(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    return _polynomials(np.ones(n, np.int64))


def _polynomials(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    points, weights, point_of = bounded_scores(counts), counts.astype(float), None
    if len(points) > MOST_POINTS:
        points, weights, point_of = merged(points, weights, 2 / MOST_POINTS)
    features, rank = _capped_powers(points[None], weights[None])
    return features[0, : rank[0]], weights, point_of


def many_polynomials(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for (variables, levels), of which none are merged, and each variable's rank.

    Zeros fill up the counts, and the features of (variables, degrees, levels).
    """
    return _capped_powers(bounded_scores(counts), counts.astype(float))


def normal_scores(counts: np.ndarray) -> np.ndarray:
    """Of sorted values that occur so often."""
    return ndtri((midranks(counts) - 0.5) / counts.sum(axis=-1, keepdims=True))


def bounded_scores(counts: np.ndarray) -> np.ndarray:
    return np.tanh(normal_scores(counts) / _SPREAD)


def largest_entry(n: float) -> float:
    """The cap on a feature of length 1 over n samples."""
    return math.sqrt(max(_LEAST_CAP, _CAP_PER_ROOT * math.sqrt(n)) / n)


_largest_entry = inner(largest_entry)


@compiled
def _capped_powers(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    features = np.zeros((len(points), min(DEGREES[-1], points.shape[1] - 1), points.shape[1]))
    ranks = np.empty(len(points), np.int64)
    for k in range(len(points)):
        count, n = int(np.count_nonzero(weights[k])), weights[k].sum()
        powers = np.empty((min(DEGREES[-1] + 1, count), count))
        ranks[k] = _orthonormal_powers(points[k][:count], weights[k][:count], powers) - 1
        for a in range(ranks[k]):
            most = _largest_entry(n) if a else np.inf
            for i in range(count):
                features[k, a, i] = min(max(powers[a + 1, i], -most), most)
    return features, ranks


@compiled
def merged(
    points: np.ndarray, weights: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Replace sorted points within `width` by their mean: points, weights, and where each went."""
    point_of, last = np.zeros(len(points), np.uint32), 0
    for i in range(1, len(points)):
        last += np.floor(points[i] / width) != np.floor(points[i - 1] / width)
        point_of[i] = last
    means, totals = np.zeros(last + 1), np.zeros(last + 1)
    for i in range(len(points)):
        means[point_of[i]] += weights[i] * points[i]
        totals[point_of[i]] += weights[i]
    for point in range(len(means)):
        means[point] /= totals[point]
    return means, totals, point_of


@inner
def _orthonormal_powers(points: np.ndarray, weights: np.ndarray, features: np.ndarray) -> int:
    """Fill `features` from the constant up, by Gram-Schmidt. Returns how many there are."""
    for degree in range(len(features)):
        new = features[degree]
        for i in range(len(new)):
            new[i] = points[i] * features[degree - 1, i] if degree else 1.0
        for lower in range(degree):
            share = 0.0
            for i in range(len(new)):
                share += weights[i] * new[i] * features[lower, i]
            for i in range(len(new)):
                new[i] -= share * features[lower, i]
        energy = 0.0
        for i in range(len(new)):
            energy += weights[i] * new[i] * new[i]
        if energy < _DEPENDENT**2:
            return degree
        for i in range(len(new)):
            new[i] /= math.sqrt(energy)
    return len(features)
