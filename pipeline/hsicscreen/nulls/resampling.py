"""Nulls that resample each pair on its own: permutations and the bootstrap.

One variable is resampled many times, and those copies meet all of its partners as one side of a
tile does the other. Each pair's p-value rests on its own draws alone.

The bootstrap's p-values are several times too small on few samples or rare values, so a pair is
permuted too and keeps the larger p-value.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hsicscreen.nulls.overlap import Pair, overlap_moments
from hsicscreen.nulls.scores import Moments, thresholds_at, winner_of
from hsicscreen.nulls.shuffles import bootstrapped, seeds_for, shuffled
from hsicscreen.nulls.tile import Scoring, deflation
from hsicscreen.statistic.bands import strips
from hsicscreen.statistic.blocks import Block, Features, take
from hsicscreen.statistic.views import Views

#: Besag and Clifford (1991): stopping at this many exceedances keeps p valid, to within 10%.
STOP_AT = 100
#: Batches of draws double from the first size to the last, within this many values of features.
_FIRST_BATCH, LAST_BATCH, BATCH_VALUES = 192, 1536, 2**24
#: Draws this close to the observed statistic, relative to it and its mean, count as ties.
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Resampling:
    """How each pair is resampled."""

    resamples: int
    bootstrap: bool = False
    early_stop: bool = True


def expected_draws(resamples: int, early_stop: bool) -> float:
    """The draws that an independent pair takes, on average."""
    if not early_stop or resamples <= STOP_AT:
        return resamples
    return STOP_AT * (1 + math.log(resamples / STOP_AT))


def resampled_pvalues(
    left: Block,
    right: Block,
    tested: np.ndarray,
    scoring: Scoring,
    resampling: Resampling,
    identity: tuple[int, ...],
) -> np.ndarray:
    """The p-value of every pair of a tile that is `tested`, and 1 elsewhere."""
    pvalues, strata, views = np.ones(tested.shape), scoring.strata, scoring.views
    schemes = [resampling, replace(resampling, bootstrap=False)][: 1 + resampling.bootstrap]
    for x, ys, shared in _same_overlap(left.features, right.features, tested):
        xs, n = np.full_like(ys, x), np.full_like(ys, len(shared))
        moments = overlap_moments(left.features, right.features, xs, ys, n, strata, views, None)
        moments.statistic[...] *= deflation(left, x, right, ys, len(shared))
        thresholds = exceedance_thresholds(moments, views)
        pair = Pair.of(left.features, x, right.features, ys[0], strata, views)
        partners = take(right.features, ys)
        partners = replace(partners, rows=partners.rows.take(shared, axis=1))
        found = [_pvalues(pair, partners, thresholds, s, (*identity, x, ys[0])) for s in schemes]
        pvalues[x, ys] = np.max(found, axis=0)
    return pvalues


def exceedance_thresholds(moments: Moments, views: Views) -> np.ndarray:
    """For each view and pair, the statistic from which a draw scores as much as the pair does."""
    winner = winner_of(moments, views)
    thresholds = thresholds_at(winner.score, moments, views)
    won = winner.number, np.arange(len(winner.number))
    thresholds[won] = moments.statistic[won]
    return thresholds * (1 - _ROUNDING) - _ROUNDING * moments.mean


def null_draws(pair: Pair, count: int, bootstrap: bool, seed: int) -> np.ndarray:
    """The statistics of one pair's resamples: (views, count)."""
    batches = _batches(pair, Resampling(count, bootstrap), (seed,))
    return np.hstack([_statistics(copies, pair.y, pair.views)[:, :, 0] for copies in batches])


def _same_overlap(
    left: Features, right: Features, tested: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each x with the partners that it meets on one and the same set of samples, and those."""
    observed = np.packbits(right.rows != 0, axis=1)
    for x, row in enumerate(tested):
        overlaps = observed & np.packbits(left.rows[x] != 0)
        groups: dict[bytes, list[int]] = {}
        for y in np.flatnonzero(row).tolist():
            groups.setdefault(overlaps[y].tobytes(), []).append(y)
        for partners in groups.values():
            yield x, np.array(partners), np.flatnonzero(np.unpackbits(overlaps[partners[0]]))


def _pvalues(
    pair: Pair,
    partners: Features,
    thresholds: np.ndarray,
    resampling: Resampling,
    identity: tuple[int, ...],
) -> np.ndarray:
    """The p-values of `pair.x` with each partner."""
    pvalues, exceedances = np.empty(len(partners)), np.zeros(len(partners), np.int64)
    active, drawn = np.arange(len(partners)), 0
    for copies in _batches(pair, resampling, identity):
        draws = _statistics(copies, take(partners, active), pair.views)
        exceeds = (draws >= thresholds[:, None, active]).any(axis=0)
        running = exceedances[active] + exceeds.cumsum(axis=0)
        exceedances[active] = running[-1]
        stopped = (running[-1] >= STOP_AT) & resampling.early_stop
        pvalues[active[stopped]] = STOP_AT / (drawn + 1 + (running < STOP_AT).sum(0)[stopped])
        active, drawn = active[~stopped], drawn + len(copies)
        if not len(active):
            break
    pvalues[active] = (1 + exceedances[active]) / (1 + resampling.resamples)
    return pvalues


def _batches(pair: Pair, resampling: Resampling, identity: tuple[int, ...]) -> Iterator[Features]:
    """Resampled copies of x. They are centred, so that their partners need not be."""
    centred, drawn = pair.centred(pair.x), 0
    original = Features.of([centred], pair.x.depths)
    while drawn < resampling.resamples:
        size = min(max(_FIRST_BATCH, drawn), LAST_BATCH, max(1, BATCH_VALUES // centred.size))
        seeds = seeds_for(min(size, resampling.resamples - drawn), *identity, drawn)
        copies = take(original, np.zeros(len(seeds), np.intp))
        if resampling.bootstrap:
            yield Features.of(list(bootstrapped(centred, seeds)), copies.depths)
        else:
            yield shuffled(copies, seeds, pair.strata)
        drawn += len(seeds)


def _statistics(copies: Features, partners: Features, views: Views) -> np.ndarray:
    """(views, copies, partners)."""
    statistics = np.empty((len(views.x_depth), len(copies), len(partners)), np.float32)
    for strip in strips(copies, partners, views, has_gaps=False):
        statistics[:, strip.across, strip.down] = strip.sums
    return statistics
