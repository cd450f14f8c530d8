"""The memory that variables' factors will take, foreseen from their values at little cost.

A radial kernel needs a feature or two for each stretch of about a bandwidth that holds a value, so
heavy tails have high ranks. The constants were fitted to normal, lognormal, t and Cauchy samples.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hsicscreen.statistic.kernels import POLYNOMIAL_DEGREE, Kernel
from hsicscreen.statistic.recipe import CATEGORY_HEAD_CAP, TOLERANCE, Recipe
from hsicscreen.statistic.spectrum import MOST_GRAM_SAMPLES, MOST_ROOT_ENTRIES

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
#: The test's features for a numeric variable, and the columns of a table besides the features.
_TEST_RANK, _OTHER_COLUMNS = 8, 4
#: Copies in float64 that exist at once: of the root, of adjusted features, and of the values.
_ROOT_COPIES, _ADJUSTED_COPIES, _VALUE_COPIES = 3, 3.3, 16
#: Bytes of a sample in a block besides its features: row numbers, its value and its rank.
_SAMPLE_BYTES = 16


@dataclass(frozen=True)
class Footprint:
    #: In a block: the mean of the variables, and the largest.
    mean_bytes: float
    most_bytes: float
    #: To factor the dearest variable.
    working_bytes: float
    #: The most features that a variable's test uses.
    test_rank: int


def footprint(
    variables: Iterable[tuple[np.ndarray, bool]], recipe: Recipe, adjusts: bool
) -> Footprint:
    """Of some variables, each given with whether it is categorical."""
    stored, working, test_rank = [], [], _TEST_RANK
    item_bytes = recipe.dtype().itemsize
    for values, categorical in variables:
        n, observed = len(values), np.sort(values[~np.isnan(values)])
        stored.append(float(_SAMPLE_BYTES * n))
        for kernel in recipe.kernels:
            points, rank, root = _sizes(
                observed, Kernel("delta") if categorical else kernel, recipe, adjusts
            )
            stored[-1] += (n if adjusts else points) * (rank + _OTHER_COLUMNS) * item_bytes
            rooting = _ROOT_COPIES * min(root * points, MOST_ROOT_ENTRIES)
            adjusting = _ADJUSTED_COPIES * min(root, _ADJUSTED_PER_KEPT * rank) * n * adjusts
            working.append(8 * (max(rooting, adjusting) + _VALUE_COPIES * n))
            if categorical or recipe.exact_test:
                test_rank = max(test_rank, min(int(rank), CATEGORY_HEAD_CAP))
    return Footprint(float(np.mean(stored)), max(stored), max(working), test_rank)


def _sizes(
    values: np.ndarray, kernel: Kernel, recipe: Recipe, adjusts: bool
) -> tuple[int, float, float]:
    """The points of sorted values, their features, and those of the root that these come from."""
    family, n, points = kernel.family, len(values), _distinct(values)
    if kernel.name == "delta":
        return points, points, points
    if not family.is_radial:
        return points, POLYNOMIAL_DEGREE, POLYNOMIAL_DEGREE + 1
    if kernel.ranks:
        values = values.searchsorted(values) * 1.0
    with np.errstate(all="ignore"):
        levels, counts = np.unique(
            values, return_counts=True
        )  # Ties do not narrow the median rule.
        spread = levels[len(levels) * 3 // 4] - levels[len(levels) // 4]
        places = levels / (kernel.bandwidth or kernel.width * spread)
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
