"""Follow one pair's permutation tail by multilevel splitting, as fgsea does for gene sets.

A set of permutations, the particles, is held above a cut. In each round the lower half is dropped,
which halves the probability, and is replaced by copies of the upper half that have taken a random
walk above the new cut. Ties within a bin are broken by a random key, so the cut's own bin is only
partly allowed; the walk integrates that key out.
"""

import math
from dataclasses import dataclass

import numpy as np

from hsicscreen.nulls.overlap import Pair
from hsicscreen.nulls.scores import N_BINS, Moments, ratio_at, score_of, surprise_given
from hsicscreen.nulls.standin import AMPLE_SAMPLES, TALL_SAMPLES, stand_in
from hsicscreen.nulls.walk import (
    Walk,
    plan_walk,
    statistic_of,
    swaps_per_walk,
    wander,
)
from hsicscreen.statistic.bits import next_bits
from hsicscreen.statistic.compiled import compiled, inner

PARTICLES = 51
#: The particles start as one, and take this many walks to part.
_FIRST_WALKS = 2
#: A pair that has not reached `start` at this probability is given up.
_RAREST_START = 1e-7


@dataclass(frozen=True)
class Reach:
    """Where to start and when to stop."""

    #: The pair as given lies in this bin or above, and probabilities are conditional on that.
    start: int
    #: Stop below this probability, or once this bin is measured.
    least_p: float
    last_bin: int = N_BINS - 1
    #: Go on to this probability, if that takes no more than this many swaps.
    wished_p: float = 1.0
    spare_swaps: float = 0.0


def follow_tail(
    pair: Pair,
    reach: Reach,
    seed: np.uint64,
    particles: int = PARTICLES,
    assumed: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """P(bin >= b | bin >= start) for every bin b up to the last that the walk got to.

    `assumed` has the variance and third cumulant that a tile scores the pair by, if not its own.
    """
    rng = np.random.default_rng(seed)
    walked = stand_in(pair, rng)
    is_itself = walked is pair
    if is_itself and reach.start == 0:
        walked = pair.permuted(rng.integers(2**64, dtype=np.uint64))
    law = Moments(*(part.ravel() for part in walked.moments()))
    if assumed and is_itself:
        law = law._replace(variance=assumed[0], third=assumed[1])
    walk = plan_walk(walked, rng)
    affordable = 0.5 ** min(reach.spare_swaps / (particles / 2 * walk.swaps), 1000)
    least_p = min(reach.least_p, max(reach.wished_p, affordable))

    states = np.tile(np.arange(len(walk.x), dtype=np.uint32), (particles, 1))
    entries = np.tile(np.einsum("ik,ik->k", walk.x, walk.y), (particles, 1))
    survival, limits = np.zeros(N_BINS), (reach.start, reach.last_bin, float(least_p))
    end = _split(walk, law, pair.views.penalty, states, entries, *limits, np.uint64(seed), survival)
    if end < reach.start:
        return np.ones(reach.start + 1)
    return np.minimum(survival[: end + 1] / survival[reach.start], 1.0)


def expected_swaps(n: int, least_p: float) -> float:
    """The swaps that it takes to follow the tail of two diffuse variables down to that p-value."""
    return (
        PARTICLES
        * (_FIRST_WALKS - math.log2(least_p) / 2)
        * swaps_per_walk(n if n <= TALL_SAMPLES else AMPLE_SAMPLES, n)
    )


@compiled
def _split(
    walk: Walk,
    law: Moments,
    penalty: np.ndarray,
    states: np.ndarray,
    entries: np.ndarray,
    start: int,
    last_bin: int,
    least_p: float,
    seed: np.uint64,
    survival: np.ndarray,
) -> int:
    """Fill `survival`, and return the last bin that a particle reached."""
    particles = len(states)
    dropped = particles // 2 + 1
    bins, order = np.empty(particles, np.int64), np.empty(particles, np.int64)
    keys = np.empty(particles)
    thresholds = np.empty((len(penalty), 2))
    # A stand-in starts anywhere, and has to climb to `start` first.
    cut = start if _bin_of(walk, law, penalty, entries[0]) >= start else 0
    allowed, mass, walks = 1.0, 1.0, _FIRST_WALKS
    for b in range(cut + 1):
        survival[b] = 1.0
    for k in range(particles):
        order[k] = k

    movers = particles
    while True:
        for view in range(len(penalty)):
            for above in range(2):
                ratio = ratio_at(cut + above, law.variance[view], law.third[view], penalty[view])
                thresholds[view, above] = ratio * max(law.mean[view], 1e-300)
        for k in range(movers):
            mover = order[k]
            for _ in range(walks):
                seed = wander(walk, states[mover], entries[mover], thresholds, allowed, seed)
            bins[mover] = max(cut, _bin_of(walk, law, penalty, entries[mover]))

        for k in range(particles):  # Insertion sort, by bin and then by falling key.
            seed, bits = next_bits(seed)
            keys[k] = bits * 2.0**-64 * (allowed if bins[k] == cut else 1.0)
            place = k
            while place > 0:
                other = order[place - 1]
                if bins[other] < bins[k] or (bins[other] == bins[k] and keys[other] > keys[k]):
                    break
                order[place] = other
                place -= 1
            order[place] = k
        end = cut
        for k in range(particles):
            while end < bins[order[k]]:
                end += 1
                survival[end] = mass * (particles - k) / particles

        cut, allowed = bins[order[dropped - 1]], keys[order[dropped - 1]]
        mass *= 1 - dropped / particles
        if cut >= last_bin or mass < least_p * max(survival[start], _RAREST_START):
            return end
        for b in range(cut + 1, end + 1):  # The next round measures these better.
            survival[b] = 0.0
        seed, bits = next_bits(seed)
        for k in range(dropped):
            parent = order[dropped + (k + np.int64(bits >> np.uint64(40))) % (particles - dropped)]
            for i in range(states.shape[1]):
                states[order[k], i] = states[parent, i]
            for i in range(entries.shape[1]):
                entries[order[k], i] = entries[parent, i]
        movers, walks = dropped, 1


@inner
def _bin_of(walk: Walk, law: Moments, penalty: np.ndarray, entries: np.ndarray) -> int:
    best = np.float32(0)
    for view in range(len(penalty)):
        if law.mean[view] > 0:
            ratio = statistic_of(walk, view, entries) / law.mean[view]
            surprise = surprise_given(ratio, law.variance[view], law.third[view])
            best = max(best, surprise - penalty[view])
    return int(score_of(best))
