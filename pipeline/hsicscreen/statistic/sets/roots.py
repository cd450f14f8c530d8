"""The root of a set's Gram matrix, under the kernel that `hsic` gives the same columns.

A set of few levels gets the whole root. A taller one gets Nyström's, from some *landmarks*. Those
cannot span the many directions of a wide set, so the Gaussian kernel's first two Taylor terms,
which are nearly all of it there, are taken exactly, and the landmarks serve for the rest.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hsicscreen.errors import InputError
from hsicscreen.statistic.kernels import (
    DELTA,
    DISTANCE,
    FAMILIES,
    GAUSSIAN,
    LINEAR,
    POLYNOMIAL,
    Kernel,
    Points,
    distances,
    evaluate,
    midranks,
    upper_median,
)
from hsicscreen.statistic.recipe import EXACT_TOLERANCE, Recipe
from hsicscreen.statistic.sets.cloud import Cloud, tallied

#: The most levels that get a whole root: as a rule, and under --exact.
_WHOLE_LEVELS, _EXACT_LEVELS = 1024, 4096
#: Of a taller set: its landmarks, and the samples that set its bandwidth and its rotation.
_LANDMARKS, _MEDIAN_SAMPLES, _ROTATED_SAMPLES = 512, 2048, 4096
#: A root stops where the diagonal has this share left. Of a rotated one, features of this norm,
#: relative to ‖A‖, are dropped.
_DIAGONAL_TOLERANCE, _TOLERANCE = 1e-5, 3e-3
#: As for `hsic`, categories get the delta kernel if they have no more combinations than this.
_MOST_COMBINATIONS = 1000
#: Products give distances to eight digits among points this near the centre. None lies farther
#: than the second number, whose square is finite.
_NEAR, _FARTHEST = 1e4, 1e100
#: The Taylor series is about the mean of the points within this many median distances.
_BULK = 3
#: Points that meet the landmarks at a time.
_STRIP = 2048


class Root(NamedTuple):
    """A = amplitude · (F'F + diag(dropped)), but for what is dropped off the diagonal."""

    #: (features, levels), centred.
    features: np.ndarray
    dropped: np.ndarray
    amplitude: float


def bandwidth_of(cloud: Cloud, kernel: Kernel) -> float:
    """σ, or NaN if the set's kernel has none."""
    if _takes_delta(cloud) or not kernel.family.has_bandwidth:
        return np.nan
    return kernel.bandwidth or _unit(_levels(cloud, kernel), cloud.variable.raw.counts)


def highest_rank(n: int, width: int, recipe: Recipe) -> int:
    """Of a set of so many samples and columns."""
    return n if n <= _whole_levels(recipe) else min(1 + width + _LANDMARKS, n)


def _whole_levels(recipe: Recipe) -> int:
    return _EXACT_LEVELS if recipe.exact else _WHOLE_LEVELS


def root_of(cloud: Cloud, recipe: Recipe) -> Root:
    counts, points = cloud.variable.raw.counts, _points(cloud, recipe.kernel)
    code, values, dropped = points.family.code, points.values, np.zeros(len(counts))
    if code == LINEAR:
        features: np.ndarray = values.T.astype(recipe.dtype, order="C")
    elif code == DELTA:
        features = np.eye(len(counts), dtype=recipe.dtype)
    elif len(counts) <= _whole_levels(recipe):
        gram = _gram(code, values, values, recipe.exact)
        tolerance = EXACT_TOLERANCE if recipe.exact else _DIAGONAL_TOLERANCE
        features = _cholesky(gram, tolerance)[0].astype(recipe.dtype)
    elif recipe.exact:
        raise InputError(
            f"--exact takes sets of up to {_EXACT_LEVELS:,} distinct rows, and one has"
            f" {len(counts):,}. Drop --exact, or use hsicscreen.hsic for single pairs."
        )
    else:
        features, dropped = _from_landmarks(code, values, counts, recipe.dtype)
    features -= (np.einsum("ai,i->a", features, counts / counts.sum()))[:, None]
    return Root(features, dropped, points.amplitude)


def _takes_delta(cloud: Cloud) -> bool:
    return len(cloud.firsts) <= (_MOST_COMBINATIONS if cloud.is_categorical else 1)


def _levels(cloud: Cloud, kernel: Kernel) -> np.ndarray:
    """(levels, columns), ranked if the kernel asks for that."""
    columns = cloud.columns
    if kernel.ranks:
        columns = np.empty(columns.shape)
        for some, tallies in tallied(cloud.columns):
            columns[some] = tallies.of_samples(midranks(tallies.counts)[:, None])[:, 0]
    return cloud.at_levels(columns).T


def _points(cloud: Cloud, kernel: Kernel) -> Points:
    counts = cloud.variable.raw.counts
    if _takes_delta(cloud):
        return Points(FAMILIES["delta"], np.arange(len(counts)))
    levels = _levels(cloud, kernel)
    if not kernel.family.is_radial:
        return replace(kernel, ranks=False).points(levels, counts)
    unit = kernel.bandwidth or _unit(levels, counts)
    with np.errstate(over="ignore"):
        values = levels - _centre(levels[_sample(counts, _MEDIAN_SAMPLES)[0]])
        values /= unit
    values.clip(-_FARTHEST, _FARTHEST, out=values)
    return Points(kernel.family, values, 1.0 if kernel.family.has_bandwidth else unit)


def _sample(counts: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The levels of some samples, and how many of those have each. If they are few, all are."""
    if len(counts) <= size:
        return np.arange(len(counts)), counts
    samples = np.random.default_rng(size).choice(counts.sum(), size, replace=False)
    return np.unique(counts.cumsum().searchsorted(samples, side="right"), return_counts=True)


def _centre(levels: np.ndarray) -> np.ndarray:
    """Each column's upper median."""
    return np.partition(levels, len(levels) // 2, axis=0)[len(levels) // 2]


def _unit(levels: np.ndarray, counts: np.ndarray) -> float:
    """The median rule."""
    some, counts = _sample(counts, _MEDIAN_SAMPLES)
    if len(some) == 1:  # Nearly all samples have one level.
        some, counts = _sample(np.ones(len(levels), int), _MEDIAN_SAMPLES)
    points = levels[some] - _centre(levels[some])
    typical = np.median(np.abs(points).max(axis=1))
    with np.errstate(over="ignore"):
        points = (points / typical).clip(-_FARTHEST, _FARTHEST)
    return float(typical * upper_median(_distances(points, points), counts) / math.sqrt(2))


def _distances(first: np.ndarray, second: np.ndarray, exact: bool = False) -> np.ndarray:
    """From one matrix product, except where that would cancel."""
    if exact:
        return distances(first, second)
    squares = np.vecdot(first, first), np.vecdot(second, second)
    found = first @ second.T
    found *= -2
    found += squares[0][:, None]
    found += squares[1]
    np.sqrt(found.clip(0, out=found), out=found)
    if (is_far := squares[0] > _NEAR**2).any():
        found[is_far] = distances(first[is_far], second)
    return found


def _gram(code: int, first: np.ndarray, second: np.ndarray, exact: bool = False) -> np.ndarray:
    if code == POLYNOMIAL:
        return evaluate(code, first @ second.T, 1.0)
    apart = _distances(first, second, exact)
    if code == DISTANCE:
        return np.linalg.norm(first, axis=1)[:, None] + np.linalg.norm(second, axis=1) - apart
    return evaluate(code, apart, 0.0)


def _cholesky(gram: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """R of (rank, points) with gram ≈ R'R, and the pivots, at which R is triangular."""
    from scipy.linalg.lapack import dpstrf  # A slow import, which single columns do without.

    upper, order, rank, _ = dpstrf(gram, tol=tolerance * np.median(gram.diagonal()))
    return np.triu(upper[:rank])[:, order.argsort()], order[:rank] - 1


def _taylor(code: int, points: np.ndarray) -> np.ndarray:
    """(points, features) of the terms 1 + x·y in exp(x·y), under the Gaussian kernel alone."""
    if code != GAUSSIAN:
        return points[:, :0]
    height = np.exp(-0.5 * np.vecdot(points, points))[:, None]
    return np.hstack([height, height * points])


def _from_landmarks(
    code: int, points: np.ndarray, counts: np.ndarray, dtype: type
) -> tuple[np.ndarray, np.ndarray]:
    """Features of (features, points), and what they leave of the diagonal."""
    landmarks = points[_sample(counts, _LANDMARKS)[0]]
    reach = np.linalg.norm(landmarks, axis=1)
    middle = landmarks[reach <= _BULK * np.median(reach)].mean(axis=0)
    own = _taylor(code, landmarks - middle)
    root, pivots = _cholesky(_gram(code, landmarks, landmarks) - own @ own.T, _DIAGONAL_TOLERANCE)
    landmarks, own, inverse = landmarks[pivots], own[pivots], np.linalg.inv(root[:, pivots])
    # Features are linear in a point's Taylor terms and its kernel with the landmarks.
    mapping = np.block([[np.eye(own.shape[1]), -own.T @ inverse], [np.zeros(own.shape), inverse]])

    def terms(some: np.ndarray) -> np.ndarray:
        return np.hstack([_taylor(code, some - middle), _gram(code, some, landmarks)])

    some, weights = _sample(counts, _ROTATED_SAMPLES)
    sampled = terms(points[some]) @ mapping
    mean = weights @ sampled / weights.sum()
    sampled = (sampled - mean) * np.sqrt(weights)[:, None]
    energies, rotation = np.linalg.eigh(sampled.T @ sampled)
    is_kept = (energies**2).cumsum() > _TOLERANCE**2 * (energies @ energies)
    rotation = rotation[:, is_kept]
    kept, centre, towards_mean = mapping @ rotation, mean @ rotation, mapping @ mean

    features: np.ndarray = np.empty((len(centre), len(points)), dtype)
    dropped = np.empty(len(points))
    for first in range(0, len(points), _STRIP):
        strip = slice(first, first + _STRIP)
        found = terms(points[strip])
        features[:, strip] = (centred := found @ kept - centre).T
        diagonal = _diagonal(code, points[strip]) - 2 * found @ towards_mean + mean @ mean
        dropped[strip] = diagonal - np.vecdot(centred, centred)
    return features, dropped.clip(0)


def _diagonal(code: int, points: np.ndarray) -> np.ndarray:
    """The kernel of each point with itself."""
    lengths = np.linalg.norm(points, axis=1)
    return evaluate(code, lengths, lengths)
