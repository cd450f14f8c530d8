"""One real tile: test every pair, and estimate those that may be kept."""

import math
from dataclasses import dataclass

import numpy as np

from hsicscreen.nulls.adjust import step_of
from hsicscreen.nulls.calibration import Method
from hsicscreen.nulls.classes import ABSENT, UNTESTED
from hsicscreen.nulls.pool import Counts
from hsicscreen.nulls.pvalues import OwnTails, pooled_steps
from hsicscreen.nulls.resampling import Resampling, resampled_pvalues
from hsicscreen.nulls.tile import Scores, Scoring, score_tile
from hsicscreen.run.job import TILE_SEEDS, Job
from hsicscreen.run.layout import Tile
from hsicscreen.run.strongest import contenders
from hsicscreen.statistic.blocks import Block
from hsicscreen.statistic.effects import Pairs, effects
from hsicscreen.statistic.trimming import Part, parts_of

#: Columns of equal length: those of `pairs/`, with x and y as places in their blocks, and the
#: p-value as its step on the grid.
Rows = dict[str, np.ndarray]

#: As a cut on steps, this keeps even the untested pairs.
KEEP_ALL = UNTESTED
#: Lumpy pairs that a screen checks against their own permutations: this many, or this share.
_CHECKS, _CHECKS_PER_PAIR = 2000, 1e-5


@dataclass(frozen=True)
class Tested:
    """What the driver learns of a tile. Its rows are in a file of their own."""

    steps: Counts
    n_rows: int
    #: Under --top-k: x, y and nhsic of the rows.
    contenders: tuple[np.ndarray, ...] | None


def screen_tile(job: Job, tile: Tile, cut: int, bars: list[np.ndarray] | None = None) -> Tested:
    """Keep the rows from step `cut` on or, given `bars`, those that may be among the strongest."""
    counts, rows = _kept_rows(job, tile, cut, bars)
    if len(rows["x"]):
        job.save(rows, "rows", *tile, cut)
    found = None if bars is None else (rows["x"], rows["y"], rows["nhsic"])
    return Tested(Counts(counts.keys, counts.counts.astype(np.int32)), len(rows["x"]), found)


def restore_rows(job: Job, tile: Tile, cut: int, bars: list[np.ndarray] | None = None) -> None:
    job.save(_kept_rows(job, tile, cut, bars)[1], "rows", *tile, cut)


def _kept_rows(
    job: Job, tile: Tile, cut: int, bars: list[np.ndarray] | None
) -> tuple[Counts, Rows]:
    counts, rows = tile_rows(job, *job.blocks(tile), tile, cut)
    if bars is not None:
        assert job.settings.top_k is not None
        chosen = contenders(rows["x"], rows["y"], rows["nhsic"], bars, job.settings.top_k)
        rows = {name: column[chosen] for name, column in rows.items()}
    return counts, rows


def tile_rows(job: Job, left: Block, right: Block, tile: Tile, cut: int) -> tuple[Counts, Rows]:
    """The p-values of all pairs as counts, and the rows from step `cut` on."""
    design = job.design()
    scoring = Scoring(design.strata, job.settings.min_samples)
    parts = parts_of(left, right, job.recipe, design)
    steps, found = zip(*(_part_rows(job, part, scoring, tile, cut) for part in parts), strict=True)
    if len(found) == 1:
        return Counts.of(steps[0]).from_key(0), found[0]
    rows = {name: np.concatenate([part[name] for part in found]) for name in found[0]}
    order = np.argsort(rows["x"].astype(np.intp) * len(right) + rows["y"], kind="stable")
    counts = Counts.of(np.concatenate(steps)).from_key(0)
    return counts, {name: column[order] for name, column in rows.items()}


def _part_rows(
    job: Job, part: Part, scoring: Scoring, tile: Tile, cut: int
) -> tuple[np.ndarray, Rows]:
    """The steps of all of a part's pairs, and its rows."""
    left, right = part.left, part.right
    scores = score_tile(left, right, scoring)
    scores.null_class[part.elsewhere] = ABSENT
    steps, methods = _steps(job, left, right, scores, scoring, tile)

    chosen = steps >= cut
    everything = chosen.all()

    def column(matrix: np.ndarray) -> np.ndarray:
        return matrix.ravel() if everything else matrix[chosen]

    x, y = (
        column(np.broadcast_to(i, steps.shape)) for i in np.indices(steps.shape, np.int16, True)
    )
    pairs = Pairs(x, y, column(scores.n), column(scores.scale), scores.head_sums)
    rows = effects(left, right, pairs, job.settings.estimator == "unbiased")
    rows |= {"z": column(scores.z)}
    step = column(steps)
    if cut == KEEP_ALL and (untested := step < 0).any():
        for values in rows.values():
            values[untested] = np.nan
    rows |= {"x": part.x[x], "y": part.y[y], "n": pairs.n, "step": step, "method": column(methods)}
    if len(left.scales) > 1:
        rows["scale"] = pairs.scale
    if job.settings.kernel_is_bounded:
        rows["hsic"] = rows["hsic"].astype(job.recipe.dtype)
    return steps.ravel(), rows


def _steps(
    job: Job, left: Block, right: Block, scores: Scores, scoring: Scoring, tile: Tile
) -> tuple[np.ndarray, np.ndarray]:
    settings = job.settings
    identity = settings.seed, TILE_SEEDS, *tile
    if settings.null == "pooled":
        pairs = job.layout.pairs_in(tile)
        checks = math.ceil(pairs * max(_CHECKS / job.layout.n_pairs, _CHECKS_PER_PAIR))
        own = OwnTails(job.depth, checks, identity)
        return pooled_steps(left, right, scores, job.load("calibration"), scoring, own)
    resampling = Resampling(settings.resamples, settings.null == "bootstrap", settings.early_stop)
    pvalues = resampled_pvalues(left, right, scores.null_class, scoring, resampling, identity)
    tested = scores.null_class >= 0
    methods = np.where(tested, Method[settings.null.upper()], Method.UNTESTED).astype(np.int8)
    return np.where(tested, step_of(np.log(pvalues)), scores.null_class), methods
