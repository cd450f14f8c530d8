"""Score every pair of a tile. Real tiles and shuffled ones take this same path."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hsicscreen.nulls import classes
from hsicscreen.nulls.classes import ABSENT, QUIET, UNTESTED, kind_of, skewness_part
from hsicscreen.nulls.gaps import Gaps, Overlaps
from hsicscreen.nulls.overlap import overlap_moments
from hsicscreen.nulls.scores import (
    SCORE_PER_ROOT,
    Winner,
    challenge,
    finish,
    surprise_at,
    winner_of,
    z_and_skewness,
)
from hsicscreen.nulls.shuffles import joint_seeds, shuffled
from hsicscreen.statistic.bands import Strip, strips
from hsicscreen.statistic.blocks import Block
from hsicscreen.statistic.compiled import bare, inlined
from hsicscreen.statistic.members import share_members
from hsicscreen.statistic.moments import cumulants, moment_form
from hsicscreen.statistic.strata import Strata
from hsicscreen.statistic.views import Views
from hsicscreen.statistic.windows import meet

#: An irregular pair that shows anything (this is p ≈ 0.12) is scored on its own overlap.
_WORTH_RESCORING = SCORE_PER_ROOT * np.sqrt(1.8)
#: Under strata, an overlap can be unfair within each and look fair as a whole. So from this score
#: (p ≈ 0.001) a pair is scored there too, and takes that score if it is under this share.
_WORTH_CHECKING, _REFUTED = SCORE_PER_ROOT * np.sqrt(7), 0.9
#: Rescoring is dear, so a shard draws on its own overlap only one irregular pair in this many, or
#: as many as make up this many samples.
_PAIRS_PER_OWN_DRAW, _OWN_DRAW_SAMPLES = 10, 100_000
#: Samples in one product of null weights, which bounds memory on tall tables.
_WEIGHED_SAMPLES = 4096


@dataclass(frozen=True)
class Scoring:
    """What a tile's test needs to know beyond its two blocks."""

    strata: Strata
    views: Views
    min_samples: int = 10


@dataclass(frozen=True)
class Scores:
    """Arrays of (left variables, right variables)."""

    n: np.ndarray
    null_class: np.ndarray
    winner: Winner

    @classmethod
    def absent(cls, n: np.ndarray) -> "Scores":
        """Room for scores, with no pair there yet.

        It is one piece, which malloc keeps for the next tile. Smaller ones go back to the system.
        """
        kinds = {"score": np.float32, "z": np.float32, "null_class": np.int16, "number": np.int8}
        room = np.zeros((), [(name, kind, n.shape) for name, kind in kinds.items()])
        room["null_class"] = ABSENT
        return cls(n, room["null_class"], Winner(*(room[name] for name in Winner._fields)))


def deflation(left: Block, x: Any, right: Block, y: Any, n: Any) -> np.ndarray:
    """What makes the real statistic of pairs that share n samples comparable with shuffled ones."""
    lost_x, lost_y = (np.sqrt(b.projected_share / b.marginals.observed) for b in (left, right))
    lost = n * lost_x[x] * lost_y[y]
    if left.is_between.any() or right.is_between.any():  # What subjects lose, their partners do.
        own_x, own_y = (b.projected_share * b.is_between for b in (left, right))
        lost = np.maximum(lost, np.maximum(own_x[x], own_y[y]))
    return np.maximum(1 - lost, 1e-6)


def score_tile(left: Block, right: Block, scoring: Scoring) -> Scores:
    """Score the real pairs: those whose windows meet. Where `left is right`, only half are."""
    deflate = bool(left.projected_share.any() or right.projected_share.any())
    scores = _score(left, right, scoring, deflate)
    if left is right:
        scores.null_class[np.tri(len(left), dtype=bool)] = ABSENT
    if left.windows.size and right.windows.size:
        scores.null_class[~meet(left.windows, right.windows)] = ABSENT
    _leave_out_sharing(left, right, scores)
    if _have_gaps(left, right):
        wanted = (kind_of(scores.null_class) == QUIET) & (scores.winner.score > _WORTH_RESCORING)
        x, y = np.nonzero(wanted)
        _rescore(left, right, x, y, scoring, scores, seeds=None)
        if len(scoring.strata) > 1:
            _check_fair(left, right, scoring, scores)
    return scores


def _leave_out_sharing(left: Block, right: Block, scores: Scores) -> None:
    """Sets with a member in common depend on each other by their making, and are no pair."""
    if left.holds_sets and right.holds_sets:
        scores.null_class[share_members(left.members, right.members)] = ABSENT


def _check_fair(left: Block, right: Block, scoring: Scoring, scores: Scores) -> None:
    """Lower the high scores that the overlap itself refutes. They need a shift of both sides."""
    kind, winner = kind_of(scores.null_class), scores.winner
    lost = scores.n < np.minimum.outer(left.marginals.observed, right.marginals.observed)
    x, y = np.nonzero((kind >= 0) & (kind < QUIET) & lost & (winner.score > _WORTH_CHECKING))
    own = Scores.absent(scores.n)
    _rescore(left, right, x, y, scoring, own, seeds=None)
    refuted = (own.null_class >= 0) & (own.winner.score < _REFUTED * winner.score)
    for whole, part in zip(winner, own.winner, strict=True):
        whole[refuted] = part[refuted]


def score_shard(
    left: Block, right: Block, scoring: Scoring, seeds: tuple[np.ndarray, np.ndarray]
) -> list[Scores]:
    """Score the pairs with each variable shuffled by its seed.

    A shuffle makes any overlap a random sample of both variables, which a real one need not be.
    So a second set of scores holds some irregular pairs, permuted within their real overlaps.
    """
    a, b = (
        replace(block, features=shuffled(block.features, own, scoring.strata))
        for block, own in zip((left, right), seeds, strict=True)
    )
    scores = _score(a, b, scoring, deflate=False)
    _leave_out_sharing(left, right, scores)
    if not _have_gaps(left, right):
        return [scores]

    # Each draw stands for its real pair. A fair overlap is drawn only by shuffles that keep it so.
    drawn, real = scores.null_class, _score(left, right, scoring, deflate=False).null_class
    irregular = (kind_of(real) == QUIET) & (drawn != ABSENT)
    counted = (drawn >= 0) & (irregular | (kind_of(drawn) == kind_of(real)))
    drawn[...] = np.where(counted, classes.with_overlap_of(drawn, real), ABSENT)

    x, y = np.nonzero(irregular)
    joint = joint_seeds(seeds[0][x], seeds[1][y])
    count = max(len(x) // _PAIRS_PER_OWN_DRAW, _OWN_DRAW_SAMPLES // scoring.strata.n)
    some, own = np.sort(joint.argsort()[:count]), Scores.absent(scores.n)
    _rescore(left, right, x[some], y[some], scoring, own, joint[some])
    return [scores, own]


def _have_gaps(left: Block, right: Block) -> bool:
    return not (left.marginals.complete and right.marginals.complete)


def _score(left: Block, right: Block, scoring: Scoring, deflate: bool) -> Scores:
    """Scores from each pair's exact null mean, and its variables' own higher moments."""
    shape, n_samples, views = (len(left), len(right)), scoring.strata.n, scoring.views
    gaps = Gaps(left, right) if _have_gaps(left, right) else None
    n = np.zeros(shape, np.int32) if gaps else np.broadcast_to(np.int32(n_samples), shape)
    scores, means = Scores.absent(n), _NullMeans(left, right, scoring, deflate)
    weighted = (left.summary @ moment_form(n_samples)).astype(np.float32)
    summary = right.summary.transpose(1, 2, 0).astype(np.float32, order="C")
    lumps = [classes.arrangement_part(block.marginals.arrangements) for block in (left, right)]

    found = strips(left.features, right.features, views, has_gaps=bool(gaps), upper=left is right)
    for strip in found:
        across, down = places = strip.across, strip.down
        overlaps = gaps.overlaps(strip) if gaps else None
        rest = np.minimum(lumps[0][across, None], lumps[1][down])
        if overlaps:
            n[places] = strip.n
            rest += classes.overlap_part(overlaps.kind, strip.n)
        work = np.empty((2 + len(strip.sums), rest.shape[1]), np.float32)
        variables = weighted[across], summary[..., down].copy(), across.start, down.start
        sums = strip.sums, *means.of(strip, overlaps), rest
        _score_strip(*sums, *variables, views, scores.winner, scores.null_class, work)
    return scores


class _NullMeans:
    """Each view's exact mean under shuffles. It is 0 for a pair that cannot be tested."""

    def __init__(self, left: Block, right: Block, scoring: Scoring, deflate: bool) -> None:
        self._blocks, self._scoring, self._deflate = (left, right), scoring, deflate
        views, self._within = scoring.views, None
        self._weights: tuple[np.ndarray, np.ndarray] | None = None
        self._of_x = (left.trace[:, views.x_depth] / (scoring.strata.n - 1)).astype(np.float32, "C")
        self._of_y = right.trace.T[views.y_depth, None].astype(np.float32)
        if left.null_weights.size and _have_gaps(left, right):
            self._within = _within_strata(left, right, scoring)
        elif left.null_weights.size:  # A strip's own product stays in cache.
            weights = left.null_weights * scoring.strata.sizes.astype(np.float32)
            self._weights = (
                weights.transpose(1, 0, 2)[views.x_depth],
                right.null_weights.transpose(1, 2, 0)[views.y_depth],
            )

    def of(self, strip: Strip, overlaps: Overlaps | None) -> tuple[np.ndarray, np.ndarray]:
        """Two factors: of (x, views), and of (views, x, y) or, if alike in x, (views, 1, y)."""
        (left, right), views, across = self._blocks, self._scoring.views, strip.across
        if overlaps is None:
            if self._weights is None:
                return self._of_x[across], self._of_y[..., strip.down].copy()
            means = self._weights[0][:, across] @ self._weights[1][..., strip.down]
        else:
            enough = (strip.n >= self._scoring.min_samples) / np.maximum(strip.n - 1, np.float32(1))
            means = overlaps.trace_x[views.x_depth] * (overlaps.trace_y * enough)[views.y_depth]
            if self._within is not None:
                # An irregular overlap may hold far less energy than its strata promise.
                within, strata = self._within[:, across, strip.down], self._scoring.strata
                least = np.minimum(within, means * np.float32(strata.n / max(strata.freedom, 1)))
                means = np.where(overlaps.kind == QUIET, least, within * (means > 0))
        n = strip.n if overlaps else self._scoring.strata.n
        if self._deflate:
            means /= deflation(left, (across, None), right, strip.down, n).astype(np.float32)
        return np.ones_like(self._of_x[across]), means


def _within_strata(left: Block, right: Block, scoring: Scoring) -> np.ndarray:
    """Each view's sum of the products of null weights, over the samples that a pair shares."""
    strata, views = scoring.strata, scoring.views
    stratum = np.repeat(np.arange(len(strata)), strata.sizes)
    sums = np.zeros((len(views.x_depth), len(left), len(right)), np.float32)
    for run in (slice(i, i + _WEIGHED_SAMPLES) for i in range(0, strata.n, _WEIGHED_SAMPLES)):
        x, y = (
            b.null_weights.take(stratum[run], 2) * (b.features.rows[:, None, run] != 0)
            for b in (left, right)
        )
        for view, total in enumerate(sums):
            total += x[:, views.x_depth[view]] @ y[:, views.y_depth[view]].T
    return sums


@bare
def _score_strip(
    sums: np.ndarray,
    mean_factors: np.ndarray,
    means: np.ndarray,
    rest_of_class: np.ndarray,
    weighted: np.ndarray,
    summary: np.ndarray,
    first_x: int,
    first_y: int,
    views: Views,
    winners: Winner,
    null_class: np.ndarray,
    work: np.ndarray,
) -> None:
    """Fill a strip's part of `winners` and `null_class`. The last axis of `summary` is y."""
    width = sums.shape[2]
    surprise, z, skewness = work[0], work[1], work[2:]
    for x in range(sums.shape[1]):
        row, down, line = first_x + x, slice(first_y, first_y + width), min(x, means.shape[1] - 1)
        winner = Winner(winners.score[row][down], winners.z[row][down], winners.number[row][down])
        for view in range(len(sums)):
            statistics = sums[view, x], mean_factors[x, view], means[view, line]
            summaries = weighted[x, views.x_depth[view]], summary[views.y_depth[view]]
            _standardise_row(*statistics, *summaries, surprise, z, skewness[view])
            penalty = views.penalty[view]
            for y in range(width):
                challenge(winner, y, view, surprise[y] - penalty, z[y])
        finish(winner)
        found, skew, factor = null_class[row][down], skewness[views.classing], mean_factors[x, 0]
        for y in range(width):
            tested = factor * means[0, line, y] > 0
            found[y] = rest_of_class[x, y] + skewness_part(skew[y]) if tested else UNTESTED


@inlined
def _standardise_row(
    sums: np.ndarray,
    mean_factor: np.float32,
    means: np.ndarray,
    w: np.ndarray,
    s: np.ndarray,
    surprise: np.ndarray,
    z: np.ndarray,
    skewness: np.ndarray,
) -> None:
    """One view of one x, whose weighted summary is w. Each short loop keeps the processor full."""
    own = w[0], w[1], w[2], w[3], w[4], w[5], w[6]
    for y in range(len(sums)):
        other = s[0, y], s[1, y], s[2, y], s[3, y], s[4, y], s[5, y], s[6, y]
        z[y], skewness[y] = cumulants(own, other)
    for y in range(len(sums)):
        mean = mean_factor * means[y]
        surprise[y] = sums[y] / mean if mean > 0 else np.float32(0)
        z[y], skewness[y] = z_and_skewness(surprise[y], z[y], skewness[y])
    for y in range(len(sums)):
        surprise[y] = surprise_at(surprise[y], z[y], skewness[y])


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
    n, strata, views = scores.n[x, y], scoring.strata, scoring.views
    moments = overlap_moments(left.features, right.features, x, y, n, strata, views, seeds)
    if seeds is None:
        moments.statistic[...] *= deflation(left, x, right, y, n)
    for whole, part in zip(scores.winner, winner_of(moments, views), strict=True):
        whole[x, y] = part
    variance, third = moments.variance[views.classing], moments.third[views.classing]
    skewness = third / np.maximum(variance, 1e-30) ** 1.5
    per_sample = [b.marginals.arrangements / b.marginals.observed for b in (left, right)]
    arrangements = n * np.minimum(per_sample[0][x], per_sample[1][y])
    scores.null_class[x, y] = classes.on_own_overlap(skewness, arrangements, n)
