"""Nulls that resample each pair on its own: permutations and the bootstrap.

One variable is resampled many times, and one matrix product meets those copies with all of its
partners. Each pair's p-value rests on its own draws alone.

The bootstrap's p-values are several times too small on few samples or rare values, so a pair is
permuted too and keeps the larger p-value.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hsicscreen.nulls.overlap import Pair
from hsicscreen.nulls.scores import level_table, score_list, statistics_at
from hsicscreen.nulls.shuffles import below, next_bits, seeds_for
from hsicscreen.nulls.tile import Scoring, deflation
from hsicscreen.statistic.blocks import Block
from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.products import patch_sums

#: Besag and Clifford (1991): stopping at this many exceedances keeps p valid, to within 10%.
STOP_AT = 100
#: Draws in one product, and a cap on its entries for tall tables.
_BATCH, _BATCH_ENTRIES = 128, 2**24
#: Draws this close to the observed statistic, relative to it and its mean, count as ties.
_NEAR_TIE = 1e-5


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
    null_class: np.ndarray,
    scoring: Scoring,
    resampling: Resampling,
    identity: tuple[int, ...],
) -> np.ndarray:
    """The p-value of every pair of a tile that has a class, and 1 elsewhere."""
    pvalues = np.ones(null_class.shape)
    schemes = [resampling, replace(resampling, bootstrap=False)][: 1 + resampling.bootstrap]
    for x, partners in _same_overlap(left, right, null_class >= 0):
        pairs = Pair.with_each(left, x, right, partners.tolist(), scoring.strata)
        deflations = deflation(left, x, right, partners, pairs[0].strata.n)
        bars = np.array([_bars(pair, d) for pair, d in zip(pairs, deflations, strict=True)]).T
        own = (*identity, x, partners[0])
        pvalues[x, partners] = np.max([_pvalues(pairs, bars, s, own) for s in schemes], axis=0)
    return pvalues


def null_draws(pair: Pair, count: int, bootstrap: bool, seed: int) -> np.ndarray:
    """The statistic of one pair's resamples: (scales, count)."""
    batches = enumerate(_batch_sizes(pair, count))
    draws = [
        _draws(pair, _Partners.of([pair]), seeds_for(size, seed, k), bootstrap)
        for k, size in batches
    ]
    return np.concatenate(draws, axis=1)[:, :, 0]


def _same_overlap(
    left: Block, right: Block, tested: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Each x with the partners that it meets on one and the same set of samples."""
    observed = np.packbits(right.scales[0].rows != 0, axis=1)
    for x, row in enumerate(tested):
        overlaps = observed & np.packbits(left.scales[0].rows[x] != 0)
        groups: dict[bytes, list[int]] = {}
        for y in np.flatnonzero(row).tolist():
            groups.setdefault(overlaps[y].tobytes(), []).append(y)
        yield from ((x, np.array(partners)) for partners in groups.values())


def _bars(pair: Pair, shrinking: float) -> np.ndarray:
    """For each scale, the statistic at which a draw equals the pair's best score."""
    statistic, mean, spread, skewness = np.ascontiguousarray(pair.moments().T)
    bars = statistic * shrinking
    if len(bars) > 1 and (mean > 0).all():
        scored = np.empty((2, len(bars)), np.float32)
        score_list(bars / mean, spread, skewness, level_table(), scored)
        best = scored[1].argmax()
        for k in np.flatnonzero(np.arange(len(bars)) != best):
            bars[k] = statistics_at(scored[1, best], mean[k], spread[k], skewness[k])
    return bars * (1 - _NEAR_TIE) - _NEAR_TIE * mean


@dataclass(frozen=True)
class _Partners:
    """For each scale, the stacked features of some partners, and where each one's begin."""

    features: list[np.ndarray]
    offsets: list[np.ndarray]

    @classmethod
    def of(cls, pairs: list[Pair]) -> "_Partners":
        scales = list(zip(*(pair.y for pair in pairs), strict=True))
        return cls(
            [np.concatenate(scale, dtype=np.float32, casting="same_kind") for scale in scales],
            [np.cumsum([0, *map(len, scale)]) for scale in scales],
        )


def _pvalues(
    pairs: list[Pair], bars: np.ndarray, resampling: Resampling, identity: tuple[int, ...]
) -> np.ndarray:
    pvalues, exceedances = np.empty(len(pairs)), np.zeros(len(pairs), np.int64)
    active, partners, drawn = np.arange(len(pairs)), _Partners.of(pairs), 0
    for batch, size in enumerate(_batch_sizes(pairs[0], resampling.resamples)):
        draws = _draws(pairs[0], partners, seeds_for(size, *identity, batch), resampling.bootstrap)
        running = exceedances[active] + (draws >= bars[:, None, active]).any(axis=0).cumsum(axis=0)
        exceedances[active] = running[-1]
        stopped = (running[-1] >= STOP_AT) & resampling.early_stop
        if stopped.any():
            pvalues[active[stopped]] = STOP_AT / (drawn + 1 + (running < STOP_AT).sum(0)[stopped])
            active = active[~stopped]
            if not len(active):
                break
            partners = _Partners.of([pairs[k] for k in active])
        drawn += size
    pvalues[active] = (1 + exceedances[active]) / (1 + resampling.resamples)
    return pvalues


def _batch_sizes(pair: Pair, count: int) -> Iterator[int]:
    size = max(1, min(_BATCH, _BATCH_ENTRIES // max(1, *(x.size for x in pair.x))))
    return (min(size, count - first) for first in range(0, count, size))


def _draws(pair: Pair, partners: _Partners, seeds: np.ndarray, bootstrap: bool) -> np.ndarray:
    """The statistic for each (scale, seed, partner), with `pair.x` as the resampled variable."""
    draws = []
    for x, y, offsets in zip(pair.x, partners.features, partners.offsets, strict=True):
        copies = np.empty((len(seeds), *x.shape), np.float32)
        _resample(x.astype(np.float32), pair.strata.bounds, seeds, bootstrap, copies)
        product = copies.reshape(-1, x.shape[1]) @ y.T
        draws.append(patch_sums(product, len(x) * np.arange(len(seeds) + 1), offsets))
    return np.array(draws)


@compiled
def _resample(
    x: np.ndarray, bounds: np.ndarray, seeds: np.ndarray, bootstrap: bool, copies: np.ndarray
) -> None:
    """Fill `copies` so that each, times an untouched G, is F'G of one resample.

    The bootstrap draws samples of x and of y independently. Adding each drawn sample of x, centred
    anew, onto the drawn sample of y that it meets leaves y itself as it is.
    """
    n = x.shape[1]
    from_x, onto_y = np.empty(n, np.uint32), np.empty(n, np.uint32)
    for draw in range(len(seeds)):
        state = seeds[draw]
        if bootstrap:
            for i in range(n):
                state, bits = next_bits(state)
                from_x[i] = below(bits, n)
                state, bits = next_bits(state)
                onto_y[i] = below(bits, n)
        else:
            for stratum in range(len(bounds) - 1):
                first = bounds[stratum]
                for i in range(first, bounds[stratum + 1]):
                    state, bits = next_bits(state)
                    place = np.uint64(first) + below(bits, i + 1 - first)
                    from_x[i] = from_x[place]
                    from_x[place] = i
        for a in range(len(x)):
            feature, copy = x[a], copies[draw, a]
            if bootstrap:
                mean = 0.0
                for i in range(n):
                    copy[i] = 0
                    mean += feature[from_x[i]]
                mean /= n
                for i in range(n):
                    copy[onto_y[i]] += feature[from_x[i]] - mean
            else:
                for i in range(n):
                    copy[i] = feature[from_x[i]]
