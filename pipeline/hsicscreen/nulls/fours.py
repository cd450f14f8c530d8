"""A bound on the p-value of a dependence that is spread over many categories.

Random mixes see only a few directions of thousands. So samples are also drawn into disjoint
*fours* of one stratum: a and a' of one level, and b and b' of another. With the partner's kernel
k, a four scores D = k(a, a') + k(b, b') - k(a, b') - k(b, a'). To swap a with b turns its sign, so
under the null the signs are those of fair coins, and p ≤ exp(-(ΣD)²/2ΣD²) (Hoeffding, 1963).
"""

import math

import numpy as np

from hsicscreen.nulls.adjust import step_of
from hsicscreen.nulls.calibration import Method
from hsicscreen.statistic.blocks import Block
from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.recipe import MOST_TESTED_RANK
from hsicscreen.statistic.strata import Strata

#: The bound is multiplied by this, so that a second try adds at most 1% to the level.
_PRICE = 100


def lower_to_bounds(
    left: Block,
    right: Block,
    strata: Strata,
    seed: tuple[int, ...],
    steps: np.ndarray,
    methods: np.ndarray,
) -> None:
    """Give each tested pair with a mixed variable its bound, where that is below its p-value."""
    a, b = (side.raw.n_distinct * _are_mixed(side) for side in (left, right))
    if not (a.any() or b.any()):
        return
    # In the order of a sorted table, neighbours of a level would be alike whatever the levels.
    order = np.random.default_rng(seed).permutation(strata.n)
    order = order[np.argsort(strata.bounds.searchsorted(order, "right"), kind="stable")]
    for x, y in zip(*np.nonzero((steps >= 0) & (a[:, None] + b > 0)), strict=True):
        (grouped, k), (partner, m) = [(left.raw, x), (right.raw, y)][:: 1 if a[x] >= b[y] else -1]
        ties = grouped.ties[k], partner.ties[m]
        log_p = _log_bound(*ties, partner.categorical[m], order, strata.bounds.copy())
        if (step := step_of(log_p + math.log(_PRICE))) > steps[x, y]:
            steps[x, y], methods[x, y] = step, Method.BOUND


def _are_mixed(side: Block) -> np.ndarray:
    return side.raw.categorical & (side.raw.n_distinct > MOST_TESTED_RANK) & (not side.holds_sets)


@compiled
def _log_bound(
    levels: np.ndarray, ranks: np.ndarray, is_delta: bool, order: np.ndarray, bounds: np.ndarray
) -> float:
    """The partner's kernel is the delta kernel, or else the product of its `ranks`."""
    waiting, total, squares = np.full(levels.max() + 1, -1), 0.0, 0.0
    for stratum in range(len(bounds) - 1):
        held, b, b2 = 0, 0.0, 0.0
        for place in range(bounds[stratum], bounds[stratum + 1]):
            level, a2 = levels[order[place]], float(ranks[order[place]])
            if level == 0 or a2 == 0:
                continue
            if waiting[level] < bounds[stratum]:
                waiting[level] = place
                continue
            a, waiting[level] = float(ranks[order[waiting[level]]]), -1
            if held == 0:
                held, b, b2 = level, a, a2
            elif held != level:
                matches = 1.0 * (a == a2) + (b == b2) - (a == b2) - (b == a2)
                score = matches if is_delta else (a - b) * (a2 - b2)
                held, total, squares = 0, total + score, squares + score**2
    return -(total**2) / (2 * squares) if total > 0 else 0.0
