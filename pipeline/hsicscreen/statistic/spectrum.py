"""The eigenvalues and features of one variable's centred Gram matrix."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hsicscreen.errors import InputError
from hsicscreen.statistic.blocks import HEAD, KEPT, WHOLE
from hsicscreen.statistic.cholesky import pivoted_cholesky
from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.kernels import DELTA, Points
from hsicscreen.statistic.recipe import EXACT_TOLERANCE, TOLERANCE, Recipe

#: The Cholesky root takes this part of the tolerance.
_ROOT_SHARE = 0.3
#: Past these ranks Gram matrices are the cheaper way. Rough kernels reach that point on all but
#: tall tables, so for them the root need only be good enough for the test.
_SMOOTH_RANK, _RANK_PER_ROOT_SAMPLE = 160, 4
_ROUGH_RANK, _TALL_ROUGH_RANK, MOST_GRAM_SAMPLES = 48, 2000, 10_000
MOST_ROOT_ENTRIES = 10**8
#: A variable that keeps less of ‖A‖ than this is determined by the strata and covariates.
_VANISHED = 1e-9


class Spectrum(NamedTuple):
    """A ≈ F'F, for orthogonal features F of (rank, points) with the strongest first."""

    energies: np.ndarray
    features: np.ndarray
    #: False where the rank was too high to meet the tolerance.
    converged: bool = True


def plain_spectrum(points: Points, weights: np.ndarray, tolerance: float) -> Spectrum:
    """The spectrum of HKH, where each point stands for `weights` samples."""
    n = weights.sum()
    worthwhile = max(_SMOOTH_RANK, int(_RANK_PER_ROOT_SAMPLE * math.sqrt(n)))
    if points.family.is_rough:
        through_grams = n <= MOST_GRAM_SAMPLES or tolerance < TOLERANCE
        worthwhile = _ROUGH_RANK if through_grams else _TALL_ROUGH_RANK
    elif points.family.code == DELTA:
        worthwhile = len(weights)
    return _centred_spectrum(points, weights, tolerance, worthwhile)


def adjusted_spectrum(
    points: Points,
    weights: np.ndarray,
    tolerance: float,
    adjust: Callable[[np.ndarray], np.ndarray],
) -> Spectrum:
    """The same after `adjust`, which turns features of points into features of samples.

    That may leave so little of the variable that it has to be factored again, with more digits.
    """
    wanted = tolerance if points.family.is_rough else tolerance / 4
    while True:
        energies, features, converged = _centred_spectrum(points, weights, wanted, len(weights))
        before = math.sqrt(energies @ energies)
        remaining = np.sqrt((energies[::-1] ** 2).cumsum()[::-1])
        features = features[remaining > _ROOT_SHARE * wanted * before]
        if not converged or len(features) * weights.sum() > 2 * MOST_ROOT_ENTRIES:
            raise InputError(
                "With strata or covariates, a variable needs too many features for so many samples."
                " Drop --exact, use the Gaussian kernel with --ranks, or merge rare categories."
            )
        adjusted = adjust(features)
        energies, features = _rotate(adjusted, adjusted @ adjusted.T)
        after = math.sqrt(energies @ energies)
        if after <= _VANISHED * before:
            return Spectrum(energies[:0], features[:0])
        if wanted * before <= 1.5 * tolerance * after or wanted <= EXACT_TOLERANCE:
            return Spectrum(energies, features)
        wanted = tolerance * after / before


def mixed(spectrum: Spectrum) -> Spectrum:
    """The same matrix in randomly rotated features, of which any few hold a part of every one.

    The strongest features of many categories would leave the rarer ones out of the test.
    """
    energies = spectrum.energies[spectrum.energies > _VANISHED * spectrum.energies[0]]
    rank = len(energies)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(rank, rank)))[0]
    even = np.full(rank, math.sqrt(energies @ energies / rank))
    return Spectrum(even, rotation @ spectrum.features[:rank])


def truncate(
    spectrum: Spectrum, weights: np.ndarray, least: int, tolerance: float, recipe: Recipe
) -> tuple[np.ndarray, np.ndarray]:
    """Tables of the fewest features that meet `tolerance`, scaled to ‖A‖ = 1, and of `diagonal`."""
    energies, features, converged = spectrum
    table: np.ndarray = np.zeros((len(weights) + 1) * len(features), recipe.dtype)
    diagonals: np.ndarray = np.zeros((len(weights) + 1, 3), recipe.dtype)
    limits = least, tolerance if converged else np.inf, recipe.restores_diagonal
    rank = _truncate(energies, features, weights, *limits, np.zeros(len(weights)), table, diagonals)
    return table[: len(diagonals) * rank].reshape(len(diagonals), rank).copy(), diagonals


@compiled
def _truncate(
    energies: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    least: int,
    tolerance: float,
    restored: bool,
    dropped: np.ndarray,
    table: np.ndarray,
    diagonals: np.ndarray,
) -> int:
    """Where estimates restore the dropped diagonal, it does not count against the tolerance.

    That spares a feature for each isolated outlier.
    """
    whole = lost = 0.0
    for energy in energies:
        whole += energy * energy
    rank = len(features)
    while rank > least:
        lost += energies[rank - 1] ** 2
        on_diagonal = 0.0
        for i in range(len(weights)):
            on_diagonal += weights[i] * (dropped[i] + features[rank - 1, i] ** 2) ** 2
        if lost - restored * on_diagonal > tolerance**2 * whole:
            break
        rank -= 1
        for i in range(len(weights)):
            dropped[i] += features[rank, i] ** 2

    scale = whole**-0.25 if whole > 0 else 0.0
    for i in range(len(weights)):
        length = 0.0
        for a in range(rank):
            table[(i + 1) * rank + a] = value = scale * features[a, i]
            length += value * value
            if a + 1 == least:
                diagonals[i + 1, HEAD] = length
        diagonals[i + 1, KEPT] = length
        diagonals[i + 1, WHOLE] = length + dropped[i] * scale * scale
    return rank


def _centred_spectrum(points: Points, weights: np.ndarray, tolerance: float, most: int) -> Spectrum:
    most = min(most, MOST_ROOT_ENTRIES // len(weights))
    root, converged = pivoted_cholesky(
        points.family.code, points.values, weights, _ROOT_SHARE * tolerance, most
    )
    return Spectrum(*_rotate(root, (root * weights) @ root.T), converged)


def _rotate(root: np.ndarray, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    energies, rotation = np.linalg.eigh(-gram)
    return np.maximum(-energies, 0), rotation.T @ root
