"""The pooled p-value of every pair of a real tile."""

from dataclasses import dataclass

import numpy as np

from hsicscreen.nulls.adjust import step_of
from hsicscreen.nulls.calibration import UNCALIBRATED, Calibration, Method, continued, observed_bin
from hsicscreen.nulls.classes import OWN, kind_of
from hsicscreen.nulls.floor import log_table_probabilities, lumpy
from hsicscreen.nulls.overlap import Pair
from hsicscreen.nulls.pool import draw_seeds
from hsicscreen.nulls.scores import N_BINS
from hsicscreen.nulls.shuffles import seeds_for, shuffled
from hsicscreen.nulls.splitting import PARTICLES, Reach, follow_tail
from hsicscreen.nulls.tile import Scores, Scoring
from hsicscreen.statistic.blocks import Block
from hsicscreen.statistic.moments import cumulants, moment_form

#: Larger p-values than this are left unfloored.
_FLOORED_FROM = step_of(np.log(0.05))
#: One pair's tail is not averaged with others, so it takes more particles. A score that is off
#: the scale does not: it gets only a bound on its p-value, nearly always the smallest on the grid.
_OWN_PARTICLES = 151
#: Lumpy pairs on this few samples have so few permutations that, between these p-values, one may
#: differ tenfold from its class.
_FEW_SAMPLES, _CHECKED_FROM, _CHECKED_TO = 60, 2e-5, 1e-11


@dataclass(frozen=True)
class OwnTails:
    """How far a tile may go in following single pairs' tails."""

    least_p: float
    #: The most lumpy pairs to check. With more hits than that, BH's cut lies far above them all.
    checks: int
    identity: tuple[int, ...]


def pooled_steps(
    left: Block,
    right: Block,
    scores: Scores,
    calibration: Calibration,
    scoring: Scoring,
    own: OwnTails,
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's step on the p-value grid, and its method. Steps are negative without a test."""
    steps, methods = calibration.look_up(scores.winner.score, scores.null_class)

    def own_step(x: int, y: int, least_p: float) -> tuple[np.ndarray, Method]:
        pair = Pair.of(left.features, x, right.features, y, scoring.strata, scoring.views)
        seed = seeds_for(1, *own.identity, x, y)
        log_p, method = own_tail(pair, scores.winner.score[x, y], least_p, seed[0])
        return step_of(log_p), method

    if steps.min() == UNCALIBRATED:  # So rare a class that the pool never met it.
        for x, y in zip(*np.nonzero(steps == UNCALIBRATED), strict=True):
            steps[x, y], methods[x, y] = own_step(x, y, own.least_p)

    lumpy_x, lumpy_y = lumpy(left.marginals), lumpy(right.marginals)
    if not (lumpy_x.any() or lumpy_y.any()):
        return steps, methods
    xs, ys = np.nonzero((steps >= _FLOORED_FROM) & (lumpy_x[:, None] | lumpy_y))
    floors = step_of(
        log_table_probabilities(left.marginals, right.marginals, xs, ys, scoring.strata)
    )
    raised = floors < steps[xs, ys]
    steps[xs[raised], ys[raised]] = floors[raised]
    methods[xs[raised], ys[raised]] = Method.FLOOR

    found = steps[xs, ys]
    first, last = step_of(np.log([_CHECKED_FROM, _CHECKED_TO]))
    doubtful = np.flatnonzero(
        (scores.n[xs, ys] <= _FEW_SAMPLES) & (found >= first) & (found <= last)
    )
    nearest_floor_first = doubtful[np.argsort((floors - found)[doubtful], kind="stable")]
    for k in nearest_floor_first[: own.checks]:
        step, method = own_step(xs[k], ys[k], _CHECKED_TO)
        if step < found[k]:
            steps[xs[k], ys[k]], methods[xs[k], ys[k]] = step, method
    return steps, methods


def drawn_tail(
    left: Block, right: Block, draw: np.ndarray, scoring: Scoring, reach: Reach, seed: np.uint64
) -> np.ndarray:
    """Follow the tail of two single variables, permuted and scored as a draw of the pool was."""
    strata, views = scoring.strata, scoring.views
    if kind_of(draw["null_class"]) == OWN:
        pair = Pair.of(left.features, 0, right.features, 0, strata, views)
        return follow_tail(pair.permuted(np.uint64(draw_seeds(draw))), reach, seed)
    x = shuffled(left.features, np.array([draw["seed_x"]]), strata)
    y = shuffled(right.features, np.array([draw["seed_y"]]), strata)
    weighted = left.summary[0, views.x_depth] @ moment_form(strata.n)
    assumed = cumulants.py_func(weighted.T, right.summary[0, views.y_depth].T)  # type: ignore[attr-defined]
    return follow_tail(Pair.of(x, 0, y, 0, strata, views), reach, seed, assumed=assumed)


def own_tail(pair: Pair, score: float, least_p: float, seed: np.uint64) -> tuple[float, Method]:
    """log p of a score, from the pair's own permutations alone."""
    at, particles = observed_bin(score), _OWN_PARTICLES if score < N_BINS - 1 else PARTICLES
    log_p, end = continued(follow_tail(pair, Reach(0, least_p, at), seed, particles))
    return log_p[at], Method.TAIL if at <= end else Method.EXTRAPOLATED
