"""One real tile: test every pair, and estimate those that may be kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from hsicscreen.nulls.adjust import pvalue_of, step_of
from hsicscreen.nulls.calibration import Method
from hsicscreen.nulls.classes import ABSENT, UNTESTED
from hsicscreen.nulls.fours import lower_to_bounds
from hsicscreen.nulls.pool import Counts
from hsicscreen.nulls.pvalues import OwnTails, pooled_steps
from hsicscreen.nulls.resampling import Resampling, resampled_pvalues
from hsicscreen.nulls.tile import Scores, score_tile
from hsicscreen.run.job import BLOCK, CALIBRATION, DESIGN, FACTORS, SCORING, load_sides
from hsicscreen.run.pairset import Tile
from hsicscreen.run.strongest import contenders, strength_of
from hsicscreen.statistic.blocks import Block, Factors, take
from hsicscreen.statistic.constancy import either_is_constant
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.direction import r2_of
from hsicscreen.statistic.effects import Pairs, effects
from hsicscreen.statistic.factors import factors_of
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.relations import RelatedDesign
from hsicscreen.statistic.trimming import Part, parts_of
from hsicscreen.statistic.windows import cropped
from hsicscreen.store.schema import determination
from hsicscreen.store.scratch import Scratch

#: Columns of equal length: those of `pairs/`, with x and y as places in their blocks, and the
#: p-value as its step on the grid.
Columns = dict[str, np.ndarray]
#: As a cut on steps, this keeps even the untested pairs.
KEEP_ALL = UNTESTED
#: A screen names this many untested pairs, whichever rows it keeps.
_UNTESTED_NAMED = 5


class Screened(NamedTuple):
    """What a tile gives."""

    #: The p-values of all pairs.
    counts: Counts
    rows: Columns
    #: The x, y and n of the first few pairs that could not be tested.
    untested: np.ndarray


@dataclass(frozen=True, slots=True)
class TileTest:
    """All that the test of a tile needs."""

    scratch: Scratch
    tile: Tile
    design: int
    #: Rows are kept from this step on.
    cut: int
    recipe: Recipe
    #: None for the pooled null.
    resampling: Resampling | None
    own_tails: OwnTails
    unbiased: bool
    #: The blocks whose factors are in scratch.
    factored: frozenset[int]
    min_samples: int
    top_k: int | None
    has_r2: bool
    ranks_by_r2: bool
    #: Under --top-k, what a pair must reach for each variable of either block.
    bars: list[np.ndarray] | None
    #: `Job.origins`, of either block.
    origins: list[np.ndarray] | None


def screen_tile(test: TileTest) -> Screened:
    """With the rows that may be published."""
    counts, rows, untested = tile_rows(test, lambda _part, _scores, steps: steps >= test.cut)
    if rows and test.ranks_by_r2:
        pvalues = pvalue_of(rows["step"].clip(0))
        rows["strength"] = determination(rows["r2_y"], rows["nhsic"], pvalues)
    if rows and test.bars and test.top_k:
        chosen = contenders(rows["x"], rows["y"], strength_of(rows), test.bars, test.top_k)
        rows = {name: column[chosen] for name, column in rows.items()}
    return Screened(counts, rows, untested)


def first_few(pairs: list[np.ndarray]) -> np.ndarray:
    """Of some arrays of x, y and n, in the order of x and y."""
    return np.unique(np.vstack([np.empty((0, 3), int), *pairs]), axis=0)[:_UNTESTED_NAMED]


def joined(parts: list[Columns]) -> Columns:
    """The rows of all parts. A single part is not copied."""
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def tile_rows(test: TileTest, choose: Callable[[Part, Scores, np.ndarray], np.ndarray]) -> Screened:
    """With the rows to `choose` by scores and steps."""
    (left, xs), (right, ys) = cropped(*load_sides(test.scratch, BLOCK, test.tile, test.design))
    design, counts, found = test.scratch.load(DESIGN.at(test.design), mapped=True), [], []
    untested = []
    parts = parts_of(left, right, test.recipe, design)
    if test.origins:
        parts = _without(parts, test.origins[0][xs, None] == test.origins[1][ys])
    for part in parts:
        scores, steps, methods = _test(test, part, design)
        a, b = np.divmod(np.flatnonzero(steps == UNTESTED)[:_UNTESTED_NAMED], steps.shape[1])
        untested.append(np.column_stack([xs[part.x][a], ys[part.y][b], scores.n[a, b]]))
        counts.append(Counts.of(steps.ravel()).from_key(0))
        rows = _kept(scores, steps, methods, choose(part, scores, steps), test)
        del scores, steps, methods  # Estimates need the room.
        if len(rows["x"]):
            x, y = xs[part.x], ys[part.y]
            originals = (
                x if part.left is left or left.holds_sets else None,
                y if part.right is right or right.holds_sets else None,
            )
            rows |= _estimates(test, part, rows, design, originals)
            found.append(rows | {"x": x[rows["x"]], "y": y[rows["y"]]})
    if len(found) > 1:
        rows = joined(found)
        order = np.argsort((rows["x"].astype(np.int32) << 16) + rows["y"], kind="stable")
        found = [{name: column[order] for name, column in rows.items()}]
    total = Counts.sum(counts) if counts[1:] else counts[0]
    return Screened(total, found[0] if found else {}, first_few(untested))


def _without(parts: Iterator[Part], is_no_pair: np.ndarray) -> Iterator[Part]:
    for part in parts:
        absent = is_no_pair[np.ix_(part.x, part.y)]
        yield replace(part, elsewhere=absent if part.elsewhere is None else absent | part.elsewhere)


def _kept(
    scores: Scores, steps: np.ndarray, methods: np.ndarray, chosen: np.ndarray, test: TileTest
) -> Columns:
    """What the test says of the chosen pairs."""
    places = slice(None) if chosen.all() else np.flatnonzero(chosen)
    matrices = {"n": scores.n, "z": scores.winner.z, "step": steps, "method": methods}
    matrices["x"], matrices["y"] = np.broadcast_arrays(*np.indices(steps.shape, np.int16, True))
    if test.recipe.multiscale:
        matrices["scale"] = scores.winner.number
    if isinstance(places, slice) or len(places) > steps.size / 8:
        rows = {name: matrix.ravel()[places] for name, matrix in matrices.items()}
    else:  # Some are only broadcast, and would be dear to spell out.
        rows = {name: matrix.flat[places] for name, matrix in matrices.items()}
    if test.recipe.multiscale:
        rows["scale"] = test.recipe.views.scale.take(rows["scale"])
    return rows


def _estimates(
    test: TileTest,
    part: Part,
    rows: Columns,
    design: Design,
    originals: tuple[np.ndarray | None, np.ndarray | None],
) -> Columns:
    """The effect sizes of some rows, and their z. All are NaN for a pair that was not tested.

    `originals` are either side's places in the tile's block, unless it is a trimmed copy.
    """
    load = cache(lambda number: test.scratch.load(FACTORS.at(number, test.design), mapped=True))

    def factors(side: int, block: Block, variables: np.ndarray) -> tuple[Factors, np.ndarray]:
        """With the places of the variables among them."""
        if test.tile[side] in test.factored and (places := originals[side]) is not None:
            whole = load(test.tile[side])
            return whole if len(places) == len(whole) else take(whole, places), variables
        some, variables = np.unique(variables, return_inverse=True)
        return factors_of(block, some, test.recipe, design), variables

    (left, x), (right, y) = factors(0, part.left, rows["x"]), factors(1, part.right, rows["y"])
    found = effects(left, right, Pairs(x, y, rows["n"]), test.unbiased, design) | {"z": rows["z"]}
    if test.has_r2:
        found |= r2_of(part.left, part.right, rows["x"], rows["y"], design, test.recipe.exact)
    if test.cut == KEEP_ALL and (untested := rows["step"] < 0).any():
        for values in found.values():
            values[untested] = np.nan
    if test.recipe.kernel.family.has_bandwidth:  # It stays below 1.
        found["hsic"] = found["hsic"].astype(test.recipe.dtype)
    return found


def _test(test: TileTest, part: Part, design: Design) -> tuple[Scores, np.ndarray, np.ndarray]:
    """Every pair's score, step and method."""
    left, right, own, scoring = part.left, part.right, test.own_tails, test.scratch.load(SCORING)
    scores = score_tile(left, right, scoring)
    told = scores
    if test.recipe.has_subjects:  # Rows count samples, and not the test's units.
        told = replace(scores, n=left.raw.shared_with(right.raw))
        scores.null_class[(told.n < test.min_samples) & (scores.null_class >= 0)] = UNTESTED
    if isinstance(design, RelatedDesign) and not (left.raw.complete and right.raw.complete):
        # Its features still vary there, by the other samples that they were whitened with.
        is_constant = either_is_constant(left.raw, right.raw, told.n)
        scores.null_class[is_constant & (scores.null_class >= 0)] = UNTESTED
    if isinstance(design, RelatedDesign):  # Each series would count as a new sample of such a pair.
        are_common = np.outer(*(design.are_common(side.raw) for side in (left, right)))
        scores.null_class[are_common & (scores.null_class >= 0)] = UNTESTED
    if part.elsewhere is not None:
        scores.null_class[part.elsewhere] = ABSENT
    if test.resampling is None:
        calibration = test.scratch.load(CALIBRATION, mapped=True)
        found = pooled_steps(left, right, scores, calibration, scoring, own)
        if design.basis is None and not isinstance(design, RelatedDesign):  # Raw values shuffle.
            lower_to_bounds(left, right, design.strata, own.identity, *found)
        return told, *found
    classes = scores.null_class
    pvalues = resampled_pvalues(left, right, classes >= 0, scoring, test.resampling, own.identity)
    method = Method.BOOTSTRAP if test.resampling.bootstrap else Method.PERMUTATION
    methods = np.where(classes >= 0, method, Method.UNTESTED).astype(np.int8)
    return told, np.where(classes >= 0, step_of(np.log(pvalues)), classes), methods
