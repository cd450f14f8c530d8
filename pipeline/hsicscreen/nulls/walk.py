"""A random walk over one pair's permutations that stays above a cut."""

from typing import NamedTuple

import numpy as np

from hsicscreen.nulls.overlap import Pair
from hsicscreen.nulls.shuffles import swap_partners
from hsicscreen.nulls.standin import weights_of
from hsicscreen.statistic.bits import below, next_bits
from hsicscreen.statistic.compiled import inlined, inner

#: Even a tiny or sparse pair makes this many swaps, as few of them succeed far out in the tail.
_LEAST_SWAPS = 96
#: Samples are picked from a list with this many places for each.
_PLACES_EACH = 4


class Walk(NamedTuple):
    """The swaps that are open to a pair. A state is y's order of samples.

    The *entries* are those of F'G that some view sums.
    """

    #: (samples, entries): the feature that each side brings to each entry.
    x: np.ndarray
    y: np.ndarray
    #: (views, entries): 1 where the view holds the entry.
    members: np.ndarray
    #: Samples of x, in proportion to their weight, and the run of samples that each may swap with.
    picks: np.ndarray
    firsts: np.ndarray
    counts: np.ndarray
    #: Swaps after which a state has little to do with the one before them.
    swaps: int


def plan_walk(pair: Pair, rng: np.random.Generator) -> Walk:
    """A walk whose first state, the samples in order, is the pair as it is."""
    f, g = pair.centred(pair.x), pair.centred(pair.y)
    rows, columns = pair.x.depths[0, pair.views.x_depth], pair.y.depths[0, pair.views.y_depth]
    members = (np.arange(len(f))[:, None] < rows[:, None, None]) & (
        np.arange(len(g)) < columns[:, None, None]
    )
    a, b = np.nonzero(members.any(axis=0))

    # Picking samples by their weight pays most on the lumpier variable, so that one is x.
    sides = (
        (*_weights(f, rows.min()), f.T.take(a, 1)),
        (*_weights(g, columns.min()), g.T.take(b, 1)),
    )
    (size, weights, x), (_, _, y) = sorted(sides, key=lambda side: side[0])
    places = _PLACES_EACH * len(x)
    picks = weights.cumsum()[:-1].searchsorted((np.arange(places) + rng.random()) / places)
    firsts, counts = (part.astype(np.uint64) for part in swap_partners(pair.strata, picks))
    swaps = swaps_per_walk(len(x), size)
    return Walk(
        x,
        y,
        members[:, a, b].astype(float, order="C"),
        picks.astype(np.uint64),
        firsts,
        counts,
        swaps,
    )


def swaps_per_walk(n: int, size: float) -> int:
    """For n samples, of which `size` matter."""
    return max(_LEAST_SWAPS, min(n // 2, int(2 * size)))


def _weights(features: np.ndarray, shallow: int) -> tuple[float, np.ndarray]:
    """How many samples matter, and each one's share of the weight."""
    n = features.shape[1]
    weights = weights_of(features, shallow, np.full(n, 1 / n)) / n
    return 1 / (weights @ weights), weights


@inlined
def statistic_of(walk: Walk, view: int, entries: np.ndarray) -> float:
    total = 0.0
    for k in range(len(entries)):
        total += walk.members[view, k] * entries[k] * entries[k]
    return total


@inner
def wander(
    walk: Walk,
    state: np.ndarray,
    entries: np.ndarray,
    thresholds: np.ndarray,
    allowed: float,
    seed: np.uint64,
) -> np.uint64:
    """Metropolis swaps for the uniform law above the cut's bin, times `allowed` inside it.

    `thresholds` has each view's statistic at the foot of that bin, and at the foot of the next.
    """
    x, y, tried = walk.x, walk.y, np.empty(len(entries))
    height, leader = _height(walk, entries, thresholds, 0)
    for _ in range(walk.swaps):
        seed, bits = next_bits(seed)
        pick = below(bits, len(walk.picks))
        i, j = walk.picks[pick], walk.firsts[pick] + below(bits << np.uint64(32), walk.counts[pick])
        old, new = state[i], state[j]
        for k in range(len(entries)):  # A swap changes F'G by (F_i - F_j)(G_j - G_i)'.
            tried[k] = entries[k] + (x[i, k] - x[j, k]) * (y[new, k] - y[old, k])
        reached, view = _height(walk, tried, thresholds, leader)
        if reached == _INSIDE and height == _ABOVE:
            seed, bits = next_bits(seed)
            reached = _INSIDE if float(bits) * 2.0**-64 < allowed else _BELOW
        if reached != _BELOW:
            state[i], state[j], height, leader = new, old, reached, view
            for k in range(len(entries)):
                entries[k] = tried[k]
    return seed


_BELOW, _INSIDE, _ABOVE = range(3)


@inlined
def _height(
    walk: Walk, entries: np.ndarray, thresholds: np.ndarray, leader: int
) -> tuple[int, int]:
    """Where a state lies about the cut's bin, and by which view. `leader` is tried first."""
    height, found, view = _BELOW, leader, leader
    for _ in range(len(thresholds)):
        statistic = statistic_of(walk, view, entries)
        if statistic >= thresholds[view, 1]:
            return _ABOVE, view
        if statistic >= thresholds[view, 0]:
            height, found = _INSIDE, view
        view = view + 1 if view + 1 < len(thresholds) else 0
    return height, found
