"""The eigenvalues and features of one variable's centred Gram matrix."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hsicscreen.errors import InputError
from hsicscreen.statistic.batches import PreparedBatch
from hsicscreen.statistic.blocks import ALL, KEPT, Tables
from hsicscreen.statistic.cholesky import many_roots, pivoted_cholesky
from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.kernels import DELTA, GAUSSIAN, Kernel, Points
from hsicscreen.statistic.polynomials import merged
from hsicscreen.statistic.recipe import EXACT_TOLERANCE, TOLERANCE, Recipe
from hsicscreen.statistic.tally import Tally

#: The Cholesky root takes this part of the tolerance, and more under a rough kernel.
_ROOT_SHARE, _ROUGH_ROOT_SHARE = 0.3, 0.5
#: Past these ranks Gram matrices are the cheaper way. Rough kernels reach that point on all but
#: tall tables, so their root is given up early.
_SMOOTH_RANK, _RANK_PER_ROOT_SAMPLE = 160, 4
_ROUGH_RANK, _TALL_ROUGH_RANK, MOST_GRAM_SAMPLES = 48, 4000, 10_000
MOST_ROOT_ENTRIES = 10**8
#: A variable that keeps less of ‖A‖ than this is determined by the strata and covariates.
_VANISHED = 1e-9
#: It is factored again if the root's error has grown past this many tolerances of what is left.
_SLACK = 1.5
#: More distinct values than this are merged on a grid this fine, in units of their spread.
_MOST_POINTS, _GRID_STEPS = 4096, 256
#: The test's features are picked from a root of this many times as many.
ROOT_PER_TESTED = 6
#: A *local* feature has one value at the middle point and at all but this share of the samples.
#: Heavy tails make many, and products skip that value. A shorter root is not worth splitting.
_LOCAL_SHARE, _LEAST_TO_SPLIT = 0.1, 24
#: Differences from that value count as none below this many tolerances of a typical entry.
_FAINT = 0.3


class Spectrum(NamedTuple):
    """A ≈ F'F, for features F of (rank, points): any local ones, and then orthogonal ones."""

    #: Of the orthogonal features, which have the strongest first.
    energies: np.ndarray
    features: np.ndarray
    #: ‖F'F‖.
    norm: float
    #: False where the rank was too high to meet the tolerance.
    converged: bool = True


def kernel_points(
    tally: Tally, kernel: Kernel, recipe: Recipe
) -> tuple[Points, np.ndarray, np.ndarray]:
    """A variable's points, their weights, and the point that each sample takes, from 1.

    Merging the close values of a tall variable makes an error of second order.
    """
    points, weights = kernel.points(tally.levels, tally.counts), tally.counts.astype(float)
    if len(weights) <= _MOST_POINTS or recipe.exact or not points.family.is_radial:
        return points, weights, tally.rows
    values = points.values
    spread = min(1.0, values[-len(values) // 4] - values[len(values) // 4])
    values, weights, point_of = merged(values, weights, spread / _GRID_STEPS)
    return replace(points, values=values), weights, rows_after(point_of, tally.rows)


def rows_after(point_of: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """Each sample's row, after its value has gone to a point with others."""
    return rows if point_of is None else np.append(np.uint32(0), point_of + 1)[rows]


def leading_features(
    points: Points,
    weights: np.ndarray,
    recipe: Recipe,
    adjust: Callable[[np.ndarray], np.ndarray] | None,
) -> np.ndarray:
    """The strongest features, on which a single kernel's test rests, in the kernel's own units."""
    tolerance = recipe.tolerance(points.family, needs_factors=True)
    most = ROOT_PER_TESTED * recipe.most_tested
    if adjust is None:
        spectrum = _rotate(_root(points, weights, tolerance, most)[0], weights)
    else:
        spectrum = adjusted_spectrum(points, weights, tolerance, adjust, most)
    return spectrum.features[: recipe.tested_rank(spectrum.energies, recipe.most_tested)]


def plain_spectrum(points: Points, weights: np.ndarray, tolerance: float, split: bool) -> Spectrum:
    """The spectrum of HKH, where each point stands for `weights` samples.

    With `split`, local features are kept apart.
    """
    n = weights.sum()
    worthwhile = max(_SMOOTH_RANK, int(_RANK_PER_ROOT_SAMPLE * math.sqrt(n)))
    if points.family.is_rough:
        through_grams = n <= MOST_GRAM_SAMPLES or tolerance < TOLERANCE
        worthwhile = _ROUGH_RANK if through_grams else _TALL_ROUGH_RANK
    elif points.family.code == DELTA:
        worthwhile = len(weights)
    root, converged = _root(points, weights, tolerance, worthwhile)
    if split and converged and points.family.code == GAUSSIAN and len(root) >= _LEAST_TO_SPLIT:
        return _split(root, weights, tolerance)
    return _rotate(root, weights, converged)


def adjusted_spectrum(
    points: Points,
    weights: np.ndarray,
    tolerance: float,
    adjust: Callable[[np.ndarray], np.ndarray],
    most: int | None = None,
) -> Spectrum:
    """The same after `adjust`, which turns features of points into features of samples.

    That may leave so little of the variable that it has to be factored again, with more digits.
    Given the `most` features to find, it need not meet the tolerance.
    """
    wanted = tolerance if points.family.is_rough else tolerance / 4
    while True:
        root, converged = _root(points, weights, wanted, most or len(weights))
        energies, features, before, _ = _rotate(root, weights)
        del root
        remaining = np.sqrt((energies[::-1] ** 2).cumsum()[::-1])
        features = features[remaining > _ROOT_SHARE * wanted * before]
        if not (converged or most) or len(features) * weights.sum() > 2 * MOST_ROOT_ENTRIES:
            raise InputError(
                "With strata or covariates, a variable needs too many features for so many samples."
                " Drop --exact, use the Gaussian kernel with --ranks, or merge rare categories."
            )
        spectrum = _rotate(adjust(features))
        after = spectrum.norm
        if after <= _VANISHED * before:
            return Spectrum(energies[:0], spectrum.features[:0], 0.0)
        if (
            wanted * before <= _SLACK * tolerance * after
            or wanted <= EXACT_TOLERANCE
            or not converged
        ):
            return spectrum
        wanted = tolerance * after / before


def many_factors(
    batch: PreparedBatch, points: np.ndarray, recipe: Recipe
) -> tuple[Tables, Tables, np.ndarray, np.ndarray]:
    """`truncate` of the spectra of a batch's points, under the Gaussian kernel.

    Also returns their norms, and which of them met the tolerance with a short root.
    """
    tolerance, counts = recipe.tolerance(recipe.kernel.family, True), batch.residual.counts * 1.0
    wanted = tolerance / 4 if batch.design.adjusts else tolerance
    root, is_met = many_roots(GAUSSIAN, points, counts, _ROOT_SHARE * wanted, _LEAST_TO_SPLIT - 1)
    before = np.linalg.norm(root * counts[:, None] @ root.mT, axis=(1, 2))
    root, weights, heights = batch.adjusted(root), batch.weights, batch.heights
    energies, rotation = np.linalg.eigh(-(root * weights[:, None] @ root.mT))
    energies = np.maximum(-energies, 0)
    norm, features = np.linalg.norm(energies, axis=1), rotation.mT @ root
    is_met &= wanted * before < _SLACK * tolerance * norm

    tables: np.ndarray = np.zeros((heights * root.shape[1]).sum(), recipe.dtype)
    diagonals: np.ndarray = np.zeros((len(root), root.shape[2] + 1, 2), recipe.dtype)
    limits = norm, tolerance, recipe.restores_diagonal
    ranks = _truncate_all(energies, features, weights, heights, *limits, tables, diagonals)
    ends = (heights * ranks).cumsum()
    factor = Tables(tables[: ends[-1]], ends - heights * ranks, heights, ranks, ranks)
    return factor, Tables.of_padded(diagonals, heights), norm, is_met


def truncate(
    spectrum: Spectrum, weights: np.ndarray, tolerance: float, recipe: Recipe
) -> tuple[np.ndarray, np.ndarray]:
    """Tables of the fewest features that meet `tolerance`, scaled to ‖A‖ = 1, and of `diagonal`."""
    energies, features, norm, converged = spectrum
    table: np.ndarray = np.zeros((len(weights) + 1) * len(features), recipe.dtype)
    diagonals: np.ndarray = np.zeros((len(weights) + 1, 2), recipe.dtype)
    limits = norm, tolerance if converged else np.inf, recipe.restores_diagonal
    rank = _truncate(energies, features, weights, *limits, np.zeros(len(weights)), table, diagonals)
    return table[: len(diagonals) * rank].reshape(len(diagonals), rank).copy(), diagonals


@compiled
def _truncate_all(
    energies: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    heights: np.ndarray,
    norm: np.ndarray,
    tolerance: float,
    restored: bool,
    tables: np.ndarray,
    diagonals: np.ndarray,
) -> np.ndarray:
    """Fill `tables` with one table after the other. Returns their ranks."""
    ranks, start = np.empty(len(norm), np.int64), 0
    for k in range(len(norm)):
        own, limits = weights[k][: heights[k] - 1], (norm[k], tolerance, restored)
        outputs = np.zeros(len(own)), tables[start:], diagonals[k]
        ranks[k] = _truncate(energies[k], features[k], own, *limits, *outputs)
        start += ranks[k] * heights[k]
    return ranks


@compiled
def _truncate(
    energies: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    norm: float,
    tolerance: float,
    restored: bool,
    dropped: np.ndarray,
    table: np.ndarray,
    diagonals: np.ndarray,
) -> int:
    """Where estimates restore the dropped diagonal, it does not count against the tolerance.

    That spares a feature for each isolated outlier.
    """
    rank, n_local, lost = len(features), len(features) - len(energies), 0.0
    while rank > n_local + (norm > 0):
        lost += energies[rank - 1 - n_local] ** 2
        on_diagonal = 0.0
        for i in range(len(weights)):
            on_diagonal += weights[i] * (dropped[i] + features[rank - 1, i] ** 2) ** 2
        if lost - restored * on_diagonal > (tolerance * norm) ** 2:
            break
        rank -= 1
        for i in range(len(weights)):
            dropped[i] += features[rank, i] ** 2

    scale = norm**-0.5 if norm > 0 else 0.0
    for i in range(len(weights)):
        length = 0.0
        for a in range(rank):
            table[(i + 1) * rank + a] = value = scale * features[a, i]
            length += value * value
        diagonals[i + 1, KEPT] = length
        diagonals[i + 1, ALL] = length + dropped[i] * scale * scale
    return rank


def _root(
    points: Points, weights: np.ndarray, tolerance: float, most: int
) -> tuple[np.ndarray, bool]:
    most = min(most, MOST_ROOT_ENTRIES // len(weights))
    tolerance *= _ROUGH_ROOT_SHARE if points.family.is_rough else _ROOT_SHARE
    return pivoted_cholesky(points.family.code, points.values, weights, tolerance, most)


def _rotate(
    root: np.ndarray, weights: np.ndarray | None = None, converged: bool = True
) -> Spectrum:
    weighted = root if weights is None else root * np.sqrt(weights)
    energies, rotation = np.linalg.eigh(-(weighted @ weighted.T))
    energies = np.maximum(-energies, 0)
    return Spectrum(energies, rotation.T @ root, math.sqrt(energies @ energies), converged)


def _split(root: np.ndarray, weights: np.ndarray, tolerance: float) -> Spectrum:
    """A rotation would spread local features over all samples, so it leaves them out."""
    n, norm = weights.sum(), float(np.linalg.norm((root * weights) @ root.T))
    local = root - root[:, len(weights) // 2, None]
    local[np.abs(local) < _FAINT * tolerance * math.sqrt(norm / n)] = 0
    is_local = (local != 0) @ weights < _LOCAL_SHARE * n
    local, spread = local[is_local], _rotate(root[~is_local], weights)
    local -= (local @ weights / n)[:, None]
    return Spectrum(spread.energies, np.vstack([local, spread.features]), norm)
