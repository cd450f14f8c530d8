"""A small pair whose score has nearly the law of a large one's, for a tail to follow in its place.

That law hangs on how the features covary, and on how often the heavy samples of x meet those of y.
So a tall pair is thinned, but its heavy samples less than the others, and they are scaled down to
match. A tail's cost then grows with neither the rows nor a variable's categories.
"""

import math
from typing import NamedTuple

import numpy as np

from hsicscreen.nulls.overlap import Pair
from hsicscreen.statistic.blocks import Features
from hsicscreen.statistic.strata import Strata

#: With this many samples and features, a score's law has settled: more barely change it.
AMPLE_SAMPLES, AMPLE_RANK = 1024, 16
#: A pair with more samples than this is tall, and worth thinning.
TALL_SAMPLES = 2 * AMPLE_SAMPLES
#: A variable is lumpy if fewer than one sample in this many matters. Two such stay as lumpy as
#: one in the second number, unless more than the third number of samples would then matter.
_LUMPY, _KEPT_LUMPINESS, _MOST_HEAVY = 6, 32, 700
#: However seldom heavy samples meet, several do far out in the tail, and must not run short there.
_CHANCE_MEETINGS = 3
#: Each side keeps this many heavy samples, or all that it has.
_LEAST_HEAVY = 10
#: Strata that are alike merge into this many.
_MERGED_STRATA = 16


class _Points(NamedTuple):
    """One side's table of centred features, and the share of the samples that take each row."""

    features: np.ndarray
    shares: np.ndarray
    #: Each row's weight, with mean 1: half in the shallowest view, and half in all.
    weights: np.ndarray

    @classmethod
    def of(cls, side: Features) -> "_Points":
        shallow, deep = side.depths[0, [0, -1]]
        features = side.tables.of(0)[:, :deep] * side.units.of(0)[:, :deep].astype(float)
        shares = np.bincount(side.rows[0], minlength=len(features)) / side.rows.shape[1]
        features -= shares @ features
        return cls(features, shares, weights_of(features.T, shallow, shares))

    @property
    def kurtosis(self) -> float:
        """The samples, over those that matter."""
        return float(self.shares @ self.weights**2)


def weights_of(features: np.ndarray, shallow: int, shares: np.ndarray) -> np.ndarray:
    """See `_Points.weights`, for centred features of (features, points)."""
    parts = (np.einsum("ai,ai->i", some, some) + 1e-300 for some in (features[:shallow], features))
    return np.mean([part / (shares @ part) for part in parts], axis=0)


def stand_in(pair: Pair, rng: np.random.Generator) -> Pair:
    """The pair itself if it is small, or else a smaller one in a random permutation."""
    smaller = pair
    if max(side.depths[0, -1] for side in (pair.x, pair.y)) > AMPLE_RANK:
        smaller = pair.leading(AMPLE_RANK)
    if pair.strata.n > TALL_SAMPLES:
        smaller = _thinned(smaller, rng)
    return pair if smaller is pair else smaller.permuted(rng.integers(2**64, dtype=np.uint64))


def _thinned(pair: Pair, rng: np.random.Generator) -> Pair:
    n, x, y = pair.strata.n, _Points.of(pair.x), _Points.of(pair.y)
    meetings = n / (x.kurtosis * y.kurtosis)
    count = max(AMPLE_SAMPLES, _LEAST_HEAVY**2 / meetings)
    if min(x.kurtosis, y.kurtosis) > _LUMPY:
        heavy = min(_KEPT_LUMPINESS * (meetings + _CHANCE_MEETINGS), _MOST_HEAVY)
        count = max(count, heavy**2 / meetings)
    if 2 * count >= n:
        return pair

    # Between them the sides make up for the thinning, in shares that leave them equally lumpy.
    enrich_x = float(np.clip(math.sqrt(n / count * x.kurtosis / y.kurtosis), 1, n / count))
    group = _merged_strata(pair, x, y)
    sizes = np.ceil(np.bincount(group) * (count / n)).astype(int)
    sides = [
        Features.of([_sampled(rows, side.rows[0], group, sizes, most, rng)], side.depths)
        for side, rows, most in ((pair.x, x, enrich_x), (pair.y, y, n / count / enrich_x))
    ]
    return Pair(sides[0], sides[1], Strata.of_sizes(sizes.tolist()), pair.views)


def _merged_strata(pair: Pair, x: _Points, y: _Points) -> np.ndarray:
    """Each sample's group of strata. Strata go in order of their share in the null mean."""
    strata = pair.strata
    if len(strata) <= _MERGED_STRATA:
        return np.repeat(np.arange(len(strata)), strata.sizes)
    sides = x.weights[pair.x.rows[0]], y.weights[pair.y.rows[0]]
    order = (np.add.reduceat(sides, strata.bounds[:-1], axis=1) / strata.sizes).prod(0).argsort()
    group = np.empty(len(strata), int)
    group[order] = (strata.sizes[order].cumsum() - 1) * _MERGED_STRATA // strata.n
    return np.unique(group, return_inverse=True)[1].repeat(strata.sizes)


def _sampled(
    rows: _Points,
    taken: np.ndarray,
    group: np.ndarray,
    sizes: np.ndarray,
    most: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Features of `sizes` evenly spaced samples of each group, heavy ones up to `most` as often."""
    parts, enrichment = [], rows.weights.clip(1, most)
    for number, size in enumerate(sizes):
        counts = np.bincount(taken if len(sizes) == 1 else taken[group == number])
        present = np.flatnonzero(counts)
        present = present[rows.weights[present].argsort(kind="stable")]
        cumulative = np.cumsum(counts[present] * enrichment[present])
        picks = present[
            cumulative.searchsorted((np.arange(size) + rng.random()) / size * cumulative[-1])
        ]
        scale = np.sqrt(cumulative[-1] / counts.sum() / enrichment[picks])
        parts.append(rows.features[picks].T * scale)
    return np.hstack(parts)
