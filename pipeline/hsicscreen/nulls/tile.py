"""Score every pair of a tile. Real tiles and shuffled ones take this same path."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hsicscreen.nulls.classes import ABSENT, UNTESTED, classify, on_own_overlap
from hsicscreen.nulls.overlap import overlap_moments
from hsicscreen.nulls.scores import LEVELS_PER_ROOT, level_table, score_grid, score_list
from hsicscreen.nulls.shuffles import joint_seeds, shuffled
from hsicscreen.statistic.blocks import HEAD, Block, Scale
from hsicscreen.statistic.estimators import centred_trace
from hsicscreen.statistic.moments import moment_form
from hsicscreen.statistic.products import Side, inner_products, overlap_sums, squared_norms
from hsicscreen.statistic.strata import Strata

#: A pair's overlap is irregular if it is under this part of the samples, or if either variable's
#: spread on it is off by this much. The variables' own moments then describe the pair badly.
_SMALL_OVERLAP, _UNTYPICAL_SPREAD = 0.8, 0.04
#: An irregular pair that shows anything (a score of 1.5 is p ≈ 0.22) is scored on its own overlap.
_WORTH_RESCORING = LEVELS_PER_ROOT * np.sqrt(1.5)
#: That is dear, so a shard draws on its own overlap only one irregular pair in this many, or as
#: many as make up this many samples.
_PAIRS_PER_OWN_DRAW, _OWN_DRAW_SAMPLES = 10, 2_000_000
#: A variable that keeps less of its energy than this on an overlap is constant there.
_CONSTANT = {np.dtype(np.float32): 1e-5, np.dtype(np.float64): 1e-12}


@dataclass(frozen=True)
class Scoring:
    """What a tile's test needs to know beyond its two blocks."""

    strata: Strata
    min_samples: int = 10


def deflation(left: Block, x: Any, right: Block, y: Any, n: Any) -> np.ndarray:
    """What makes the real statistic of pairs that share n samples comparable with shuffled ones."""
    lost_x, lost_y = (np.sqrt(b.projected_share / b.observed) for b in (left, right))
    return 1 - n * lost_x[x] * lost_y[y]


@dataclass(frozen=True)
class Scores:
    """Arrays of (left variables, right variables)."""

    n: np.ndarray
    null_class: np.ndarray
    z: np.ndarray
    level: np.ndarray
    #: The scale with the highest level, to which `z` and `level` belong.
    scale: np.ndarray
    head_sums: tuple[np.ndarray, ...]


def score_tile(left: Block, right: Block, scoring: Scoring) -> Scores:
    """Score the real pairs. Where `left is right`, only those above the diagonal are there."""
    scores, irregular = _score(left, right, scoring, deflate=bool(left.projected_share.any()))
    if left is right:
        scores.null_class[np.tri(len(left), dtype=bool)] = ABSENT
    if irregular is not None:
        wanted = irregular & (scores.null_class >= 0) & (scores.level > _WORTH_RESCORING)
        x, y = np.nonzero(wanted)
        _rescore(left, right, x, y, scoring, scores, seeds=None)
    return scores


def score_shard(
    left: Block, right: Block, scoring: Scoring, seeds: tuple[np.ndarray, np.ndarray]
) -> list[Scores]:
    """Score the pairs with each variable shuffled by its seed.

    A shuffle makes any overlap a random sample of both variables, which a real one need not be.
    So a second set of scores holds some irregular pairs, permuted within their real overlaps.
    """
    sides = shuffled(left, seeds[0], scoring.strata), shuffled(right, seeds[1], scoring.strata)
    scores, _ = _score(*sides, scoring, deflate=False)
    if left.complete and right.complete:
        return [scores]

    n, (first, second) = scores.n, (block.scales[len(block.scales) // 2] for block in (left, right))
    totals = (
        overlap_sums(Side(first.rows, first.head, 1), _masks(second))[2],
        overlap_sums(_masks(first), Side(second.rows, second.head, 1))[3],
    )
    traces = _overlap_traces(first, second, n, totals)
    tested = (n >= scoring.min_samples) & (traces[0] > 0) & (traces[1] > 0)
    x, y = np.nonzero(_irregular(left, right, n, traces) & tested)
    joint = joint_seeds(seeds[0][x], seeds[1][y])
    count = max(len(x) // _PAIRS_PER_OWN_DRAW, _OWN_DRAW_SAMPLES // scoring.strata.n)
    some = np.sort(joint.argsort()[:count])
    blank = np.zeros_like(scores.z), np.zeros_like(scores.level), np.zeros_like(scores.scale)
    own = Scores(n, np.full_like(scores.null_class, ABSENT), *blank, head_sums=())
    _rescore(left, right, x[some], y[some], scoring, own, joint[some])
    return [scores, own]


def _score(
    left: Block, right: Block, scoring: Scoring, deflate: bool
) -> tuple[Scores, np.ndarray | None]:
    """Scores from each variable's own moments and, with gaps, which pairs are irregular."""
    shape, n_samples = (len(left), len(right)), scoring.strata.n
    complete = left.complete and right.complete
    n = np.full((1, 1), n_samples, np.int32)
    if not complete:
        n = inner_products(_masks(left.scales[0]), _masks(right.scales[0])).astype(np.int32)
    untested = np.broadcast_to(n < scoring.min_samples, shape).copy()

    scored = np.empty((len(left.scales), 3, *shape), np.float32)
    middle, head_sums, irregular = len(scored) // 2, [], None
    for k, (first, second) in enumerate(zip(left.scales, right.scales, strict=True)):
        with np.errstate(divide="ignore", invalid="ignore"):
            if complete:
                sums, mean = _complete_sums(first, second)
            else:
                sums, traces = _gap_sums(first, second, n)
                mean = traces[0] * traces[1] / (n - 1)
                irregular = _irregular(left, right, n, traces) if k == middle else irregular
            if first.null_weights.width.any():
                weights = (Side(scale.rows, scale.null_weights) for scale in (first, second))
                mean = np.where(mean > 0, inner_products(*weights), 0)
            untested |= ~(mean > 0)
            ratio = np.divide(sums, mean, out=mean).astype(np.float32, copy=False)
        if deflate:
            ratio *= deflation(left, np.s_[:, None], right, np.s_[:], n)
        weighted = first.summary @ moment_form(n_samples)
        score_grid(ratio, weighted, second.summary, level_table(), scored[k])
        head_sums.append(sums)

    arrangements = left.arrangements[:, None], right.arrangements
    null_class = classify(scored[middle, 2], arrangements, n, irregular)
    null_class[untested] = UNTESTED
    best = _best_scale(scored)
    return Scores(np.broadcast_to(n, shape), null_class, *best, tuple(head_sums)), irregular


def _masks(scale: Scale) -> Side:
    return Side(scale.rows, scale.factor.columns(0, 0), 1)


def _complete_sums(left: Scale, right: Scale) -> tuple[np.ndarray, np.ndarray]:
    """The statistic tr(AB) and its null mean."""
    sides = Side(left.rows, left.head), Side(right.rows, right.head)
    sums = squared_norms(*sides, upper=left is right)
    traces = left.trace / (left.rows.shape[1] - 1), right.trace
    return sums, np.outer(*(trace.astype(sums.dtype) for trace in traces))


def _gap_sums(left: Scale, right: Scale, n: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The statistic, and the traces of A and B, all centred on each pair's overlap."""
    sides = Side(left.rows, left.head, 1), Side(right.rows, right.head, 1)
    joint, row_sums, total_x, total_y = overlap_sums(*sides, upper=left is right)
    sums = centred_trace(joint, row_sums, total_x * total_y, n.astype(float), unbiased=False)
    return sums, _overlap_traces(left, right, n, (total_x, total_y))


def _overlap_traces(
    left: Scale, right: Scale, n: np.ndarray, totals: tuple[np.ndarray, np.ndarray]
) -> list[np.ndarray]:
    """tr A and tr B on each overlap, with 0 where a variable is constant there."""
    lengths = [Side(scale.rows, scale.diagonal.columns(HEAD, 1)) for scale in (left, right)]
    energies = inner_products(lengths[0], _masks(right)), inner_products(_masks(left), lengths[1])
    traces = []
    for energy, total in zip(energies, totals, strict=True):
        trace = energy - total / np.maximum(n, 1)
        traces.append(trace * (trace > _CONSTANT[energy.dtype] * energy))
    return traces


def _irregular(left: Block, right: Block, n: np.ndarray, traces: list[np.ndarray]) -> np.ndarray:
    irregular = n < _SMALL_OVERLAP * left.ties.shape[1]
    typical = [b.scales[len(b.scales) // 2].trace / b.observed for b in (left, right)]
    for trace, per_sample in zip(traces, (typical[0][:, None], typical[1]), strict=True):
        expected = n * per_sample
        irregular |= np.abs(trace - expected) > _UNTYPICAL_SPREAD * expected
    return irregular


def _rescore(
    left: Block,
    right: Block,
    x: np.ndarray,
    y: np.ndarray,
    scoring: Scoring,
    scores: Scores,
    seeds: np.ndarray | None,
) -> None:
    """Score some pairs anew, with exact moments on their overlaps. `seeds` permutes them first."""
    if not len(x):
        return
    n, observed = scores.n[x, y], (left.observed[x], right.observed[y])
    moments = overlap_moments(left, right, x, y, n, scoring.strata, seeds)
    shrinking = deflation(left, x, right, y, n) if seeds is None else 1.0
    scored = np.empty((len(moments), 2, len(x)), np.float32)
    for (statistic, mean, spread, skewness), out in zip(moments, scored, strict=True):
        ratio = np.divide(statistic * shrinking, mean, np.zeros(len(x)), where=mean > 0)
        score_list(ratio, spread, skewness, level_table(), out)
    scores.z[x, y], scores.level[x, y], scores.scale[x, y] = _best_scale(scored)
    arrangements = left.arrangements[x] * n / observed[0], right.arrangements[y] * n / observed[1]
    scores.null_class[x, y] = on_own_overlap(moments[len(moments) // 2, 3], arrangements, n)


def _best_scale(scored: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """z and level at the scale with the highest level, and that scale."""
    z, level = scored[0, :2]
    scale = np.zeros(z.shape, np.int8)
    for k in range(1, len(scored)):
        better = scored[k, 1] > level
        z, level = np.where(better, scored[k, 0], z), np.maximum(scored[k, 1], level)
        scale = np.maximum(scale, better * np.int8(k))
    return z, level, scale
