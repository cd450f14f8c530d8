"""One real tile: test every pair, and estimate those that may be kept."""

from dataclasses import dataclass

import numpy as np

from hsicscreen.nulls.adjust import step_of
from hsicscreen.nulls.calibration import Method
from hsicscreen.nulls.classes import ABSENT, UNTESTED
from hsicscreen.nulls.pool import Counts
from hsicscreen.nulls.pvalues import OwnTails, pooled_steps
from hsicscreen.nulls.resampling import Resampling, resampled_pvalues
from hsicscreen.nulls.tile import Scores, score_tile
from hsicscreen.run.job import CALIBRATION, DESIGN, SCORING, load_blocks
from hsicscreen.run.pairset import Tile
from hsicscreen.run.strongest import contenders
from hsicscreen.statistic.effects import Pairs, effects
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.trimming import Part, parts_of
from hsicscreen.store.scratch import Key, Scratch

#: Columns of equal length: those of `pairs/`, with x and y as places in their blocks, and the
#: p-value as its step on the grid.
Columns = dict[str, np.ndarray]
#: By tile and cut.
ROWS = Key[Columns]("rows")
#: As a cut on steps, this keeps even the untested pairs.
KEEP_ALL = UNTESTED


@dataclass(frozen=True)
class Tested:
    """What the driver learns of a tile. Its rows are kept apart."""

    steps: Counts
    n_rows: int
    #: Under --top-k: x, y and nhsic of the rows.
    contenders: Columns | None


@dataclass(frozen=True, slots=True)
class TileTest:
    """All that the task of a tile needs."""

    scratch: Scratch
    tile: Tile
    #: Rows are kept from this step on.
    cut: int
    recipe: Recipe
    #: None for the pooled null.
    resampling: Resampling | None
    own_tails: OwnTails
    unbiased: bool
    #: Whether `hsic` stays below 1, and so fits the type of the other estimates.
    bounded: bool
    top_k: int | None
    #: Under --top-k, what a pair must reach for each variable of either block.
    bars: list[np.ndarray] | None

    @property
    def rows_key(self) -> Key[Columns]:
        return ROWS.at(*self.tile, self.cut)


def screen_tile(test: TileTest) -> Tested:
    counts, rows = _tile_rows(test)
    found = None
    if test.bars and test.top_k:
        chosen = contenders(rows["x"], rows["y"], rows["nhsic"], test.bars, test.top_k)
        rows = {name: column[chosen] for name, column in rows.items()}
        found = {name: rows[name] for name in ("x", "y", "nhsic")}
    if len(rows["x"]):
        test.scratch.save(test.rows_key, rows)
    return Tested(Counts(counts.keys, counts.counts.astype(np.int32)), len(rows["x"]), found)


def _tile_rows(test: TileTest) -> tuple[Counts, Columns]:
    """The p-values of all pairs as counts, and the rows from the cut on."""
    left, right = load_blocks(test.scratch, test.tile)
    parts = parts_of(left, right, test.recipe, test.scratch.load(DESIGN, mapped=True))
    steps, found = zip(*(_part_rows(test, part) for part in parts), strict=True)
    if len(found) == 1:
        return Counts.of(steps[0]).from_key(0), found[0]
    rows = {name: np.concatenate([part[name] for part in found]) for name in found[0]}
    order = np.argsort(rows["x"].astype(np.intp) * len(right) + rows["y"], kind="stable")
    counts = Counts.of(np.concatenate(steps)).from_key(0)
    return counts, {name: column[order] for name, column in rows.items()}


def _part_rows(test: TileTest, part: Part) -> tuple[np.ndarray, Columns]:
    """The steps of all of a part's pairs, and its rows."""
    scores, steps, methods = _test(test, part)
    chosen = steps >= test.cut
    everything = chosen.all()

    def column(matrix: np.ndarray) -> np.ndarray:
        return matrix.ravel() if everything else matrix[chosen]

    x, y = (
        column(np.broadcast_to(i, steps.shape)) for i in np.indices(steps.shape, np.int16, True)
    )
    pairs = Pairs(x, y, column(scores.n), column(scores.scale), scores.head_sums)
    rows = effects(part.left, part.right, pairs, test.unbiased) | {"z": column(scores.z)}
    step = column(steps)
    if test.cut == KEEP_ALL and (untested := step < 0).any():
        for values in rows.values():
            values[untested] = np.nan
    rows |= {"x": part.x[x], "y": part.y[y], "n": pairs.n, "step": step, "method": column(methods)}
    if len(test.recipe.kernels) > 1:
        rows["scale"] = pairs.scale
    if test.bounded:
        rows["hsic"] = rows["hsic"].astype(test.recipe.dtype)
    return steps.ravel(), rows


def _test(test: TileTest, part: Part) -> tuple[Scores, np.ndarray, np.ndarray]:
    """Every pair's score, step and method."""
    left, right, own, scoring = part.left, part.right, test.own_tails, test.scratch.load(SCORING)
    scores = score_tile(left, right, scoring)
    scores.null_class[part.elsewhere] = ABSENT
    if test.resampling is None:
        calibration = test.scratch.load(CALIBRATION, mapped=True)
        return scores, *pooled_steps(left, right, scores, calibration, scoring, own)
    classes = scores.null_class
    pvalues = resampled_pvalues(left, right, classes, scoring, test.resampling, own.identity)
    method = Method.BOOTSTRAP if test.resampling.bootstrap else Method.PERMUTATION
    methods = np.where(classes >= 0, method, Method.UNTESTED).astype(np.int8)
    return scores, np.where(classes >= 0, step_of(np.log(pvalues)), classes), methods
