"""The memory that features and factors will take, foreseen from the values at little cost.

A radial kernel needs a feature or two for each stretch of about a bandwidth that holds a value, so
heavy tails have high ranks. The constants were fitted to normal, lognormal, t and Cauchy samples.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hsicscreen.statistic.categories import MOST_FACTORED_LEVELS, count_probes
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.kernels import POLYNOMIAL_DEGREE, Kernel
from hsicscreen.statistic.recipe import MOST_TESTED_RANK, TOLERANCE, Recipe
from hsicscreen.statistic.relations import RelatedDesign
from hsicscreen.statistic.sets.roots import highest_rank
from hsicscreen.statistic.spectrum import MOST_GRAM_SAMPLES, MOST_ROOT_ENTRIES, ROOT_PER_TESTED
from hsicscreen.statistic.views import DEGREES

#: A smooth kernel's features: this many, and this many for each stretch. More digits double them.
_SMOOTH_RANK, _RANK_PER_STRETCH = 6, 1.2
#: At the usual tolerance, a stretch with less than this share of the samples keeps no feature.
_NEGLIGIBLE = 5e-5
#: What a cusp adds where Gram matrices cannot serve, with and without a bandwidth.
_CUSP_RANK, _DISTANCE_RANK = 240, 90
#: The Cholesky root has this many times the features that are kept, for smooth and rough kernels.
_SMOOTH_ROOT, _ROUGH_ROOT = 1.4, 6
#: The most features that are adjusted for each one that is kept.
_ADJUSTED_PER_KEPT = 3.5
#: Of many distinct values, those this close, in stretches, are merged.
_MERGED_WITHIN, _MOST_UNMERGED = 1 / 400, 4096
#: The columns of a table of factors besides the features.
_OTHER_COLUMNS = 4
#: Copies in float64 that exist at once: of the root, of adjusted features, and of the values.
_ROOT_COPIES, _ADJUSTED_COPIES, _VALUE_COPIES = 3, 3.3, 16
#: And of the features of a batch of variables, while they are whitened.
_WHITENED_COPIES = 3
#: Of a set: copies of its members, of a square matrix as wide as its root, and of its features.
_MEMBER_COPIES, _SQUARE_COPIES, _TESTED_COPIES = 4, 16, 6
#: Bytes of a sample besides its features, in a block or in factors: row numbers, and its value.
_SAMPLE_BYTES = 16


class Bytes(NamedTuple):
    """What a variable takes when it is stored, on average and at most, and at most to make."""

    mean: float
    most: float
    working: float


@dataclass(frozen=True)
class Footprint:
    features: Bytes
    factors: Bytes
    #: The features that a variable's test uses, at most and on average, and that estimates do.
    test_rank: int
    mean_test_rank: float
    rank: float
    #: Whether tiles make the probes of some variable of many categories, however it is factored.
    has_probes: bool = False


def footprint(
    variables: Iterable[tuple[np.ndarray, bool]], recipe: Recipe, design: Design
) -> Footprint:
    """Of some variables, each given with whether it is categorical."""
    features, factors, ranks, adjusts = [], [], [], design.adjusts
    is_related, has_probes = isinstance(design, RelatedDesign), False
    for values, categorical in variables:
        n, kernel = len(values), Kernel("delta") if categorical else recipe.kernel
        points, rank, root = _sizes(np.sort(values[~np.isnan(values)]), kernel, recipe, adjusts)
        rooting = _ROOT_COPIES * min(root * points, MOST_ROOT_ENTRIES)
        adjusting = _ADJUSTED_COPIES * min(root, _ADJUSTED_PER_KEPT * rank) * n * adjusts
        height, item_bytes = n if adjusts else points, recipe.dtype().itemsize
        factors.append((height * (rank + _OTHER_COLUMNS) * item_bytes, max(rooting, adjusting)))

        tested = DEGREES[-1] if recipe.multiscale else recipe.most_tested
        tested = min(points, MOST_TESTED_RANK if categorical else tested)
        rooted = tested if recipe.multiscale or categorical else min(root, ROOT_PER_TESTED * tested)
        row_bytes = tested + 4 * len(DEGREES) if recipe.multiscale else 4 * (tested + 1)
        units = design.units.n if recipe.adjusts else points
        whitened = _WHITENED_COPIES * tested * max(n, design.batch_values) * is_related
        features.append((units * row_bytes, _ADJUSTED_COPIES * rooted * units + whitened))
        ranks.append((tested, rank))
        has_probes |= bool(adjusts and categorical and points > MOST_FACTORED_LEVELS)

    def summed(sizes: Sequence[tuple[float, float]]) -> Bytes:
        stored, floats = np.array(sizes, float).T
        stored += _SAMPLE_BYTES * n
        return Bytes(stored.mean(), stored.max(), 8 * (floats.max() + _VALUE_COPIES * n))

    most_tested = int(np.max(ranks, axis=0)[0])
    mean_tested, mean_rank = np.mean(ranks, 0).tolist()
    return Footprint(
        summed(features), summed(factors), most_tested, mean_tested, mean_rank, has_probes
    )


def with_sets(
    columns: Footprint, widths: np.ndarray, n: int, in_a_block: int, recipe: Recipe
) -> Footprint:
    """Given each variable's columns as a set, or 0. A block of sets counts as one variable."""
    sets = widths[widths > 0]
    ranks = np.array([highest_rank(n, width, recipe) for width in sets.tolist()])
    width, rank, tested = int(sets.max()), int(ranks.max()), min(MOST_TESTED_RANK, n)
    values = 8 * (_MEMBER_COPIES * width * n + _SQUARE_COPIES * rank**2)
    stored = n * ((1 if recipe.multiscale else 4) * tested + 4 * len(DEGREES) + _SAMPLE_BYTES)
    factor = n * (rank + _OTHER_COLUMNS) * recipe.dtype().itemsize

    def joined(own: Bytes, each: float, working: float) -> Bytes:
        most = max(own.most, min(in_a_block, len(sets)) * each)
        return Bytes(own.mean, most, max(own.working, values + working))

    share, testing = len(sets) / len(widths), 8 * _TESTED_COPIES * tested * n
    return Footprint(
        joined(columns.features, stored, testing + 6 * factor * (not recipe.multiscale)),
        joined(columns.factors, factor, 2 * factor),
        max(columns.test_rank, tested),
        (1 - share) * columns.mean_test_rank + share * tested,
        (1 - share) * columns.rank + share * float(ranks.mean()),
        columns.has_probes,
    )


def _sizes(
    values: np.ndarray, kernel: Kernel, recipe: Recipe, adjusts: bool
) -> tuple[int, float, float]:
    """The points of sorted values, their features, and those of the root that these come from."""
    family, n, points = kernel.family, len(values), _distinct(values)
    if kernel.name == "delta":
        columns = (
            points if points <= MOST_FACTORED_LEVELS else max(1, adjusts * count_probes(points, n))
        )
        return points, columns, columns
    if not family.is_radial:
        return points, POLYNOMIAL_DEGREE, POLYNOMIAL_DEGREE + 1
    if kernel.ranks:
        values = values.searchsorted(values) * 1.0
    with np.errstate(all="ignore"):
        levels, counts = np.unique(
            values, return_counts=True
        )  # Ties do not narrow the median rule.
        spread = levels[len(levels) * 3 // 4] - levels[len(levels) // 4]
        places = levels / (kernel.bandwidth or spread)
        crowds = np.bincount(np.unique(np.floor(places), return_inverse=True)[1], counts)
        if points > _MOST_UNMERGED and not recipe.exact:
            points = _distinct(np.floor(places / _MERGED_WITHIN))
    whole = _SMOOTH_RANK + _RANK_PER_STRETCH * len(crowds)
    rank = whole - _RANK_PER_STRETCH * int(np.count_nonzero(crowds < _NEGLIGIBLE * n))
    needs_factors = adjusts or n > MOST_GRAM_SAMPLES
    if family.is_rough and needs_factors:
        rank += _CUSP_RANK + rank if family.has_bandwidth else _DISTANCE_RANK
        return points, min(rank, points), min(_ROUGH_ROOT * rank, points)
    if recipe.tolerance(family, needs_factors) < TOLERANCE:
        rank = whole = whole * (2 if recipe.exact else math.sqrt(2))
    return points, min(rank, points), min(_SMOOTH_ROOT * whole, points)


def _distinct(ordered: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
