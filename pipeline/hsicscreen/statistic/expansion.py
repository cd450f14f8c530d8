"""A variable's features as real numbers, before they are rounded."""

import math
import zlib
from functools import partial
from typing import NamedTuple

import numpy as np

from hsicscreen.statistic.adjustment import Prepared
from hsicscreen.statistic.kernels import DELTA
from hsicscreen.statistic.polynomials import rank_polynomials
from hsicscreen.statistic.recipe import MOST_TESTED_RANK, Recipe
from hsicscreen.statistic.spectrum import kernel_points, leading_features, rows_after
from hsicscreen.statistic.tally import Tally, gather
from hsicscreen.statistic.views import DEGREES

#: A feature that keeps less of its length than this is determined by the design.
VANISHED = 1e-6
#: Random mixes of more categories than this are nearly orthogonal as they come.
_MOST_ORTHOGONALISED = 1000


class Expansion(NamedTuple):
    """Features of (features, points), and who takes each point."""

    features: np.ndarray
    weights: np.ndarray
    rows: np.ndarray
    #: How many features lie within each depth.
    depths: np.ndarray

    def of_samples(self, out: np.ndarray | None = None) -> np.ndarray:
        """(features, samples), with 0 where the variable is missing."""
        out = np.empty((len(self.features), len(self.rows))) if out is None else out
        gather(np.ascontiguousarray(self.features)[None], self.rows[None], out[None])
        return out


def depths_of(variable: Prepared, recipe: Recipe, rank: int) -> np.ndarray:
    """A single kernel has one depth. Categories have no order, so all lie in every depth."""
    if variable.joint:
        return np.minimum(variable.joint.depths, rank)
    if recipe.multiscale and not variable.categorical:
        return np.minimum(DEGREES, rank)
    return np.full(len(DEGREES) if recipe.multiscale else 1, rank)


def expand(variable: Prepared, recipe: Recipe) -> Expansion:
    """The features of a variable's points or, if it has an adjustment, of its samples."""
    tally, adjustment, kernel = (
        variable.residual,
        variable.adjustment,
        variable.kernel(recipe.kernel),
    )
    if variable.joint:
        features = variable.joint.features.take(tally.levels.astype(np.intp), axis=1)
        weights, rows = tally.counts.astype(float), tally.rows
    elif kernel.family.code == DELTA:
        features, weights, rows = _indicators(tally), tally.counts.astype(float), tally.rows
    elif recipe.multiscale:
        features, weights, point_of = rank_polynomials(tally.counts)
        rows = rows_after(point_of, tally.rows)
    else:
        points, weights, rows = kernel_points(tally, kernel, recipe)
        adjust = adjustment and partial(adjustment.apply, rows)
        features = leading_features(points, weights, recipe, adjust)
        if adjustment:  # Its features have been adjusted.
            weights, rows, adjustment = np.ones(tally.n), adjustment.rows, None
    if adjustment:
        adjusted = adjustment.apply(rows, features)
        left = np.vecdot(adjusted, adjusted) > VANISHED**2 * (features**2 @ weights)
        features, weights, rows = adjusted[left], np.ones(tally.n), adjustment.rows
    return Expansion(features, weights, rows, depths_of(variable, recipe, len(features)))


def _indicators(tally: Tally) -> np.ndarray:
    """Features of the delta kernel: commonest category first, or else random mixes of them all."""
    if len(counts := tally.counts) > MOST_TESTED_RANK:
        return _mixes(len(counts), zlib.crc32(tally.rows.tobytes()))
    if len(counts) > 2:
        return np.eye(len(counts))[np.argsort(-counts, kind="stable")]
    return math.sqrt(2) * np.eye(len(counts))[1:]


def _mixes(count: int, seed: int) -> np.ndarray:
    """Each variable has its own: codes follow the rows, so two with the same would look alike."""
    rng = np.random.default_rng(seed)
    if count > _MOST_ORTHOGONALISED:
        signs = rng.integers(0, 2, (MOST_TESTED_RANK, count), np.int8) * 2 - 1
        return signs / math.sqrt(MOST_TESTED_RANK)
    mixes = np.linalg.qr(rng.normal(size=(count, MOST_TESTED_RANK)))[0]
    return np.ascontiguousarray(mixes.T) * math.sqrt(count / MOST_TESTED_RANK)
