"""The stage that goes over all tiles, and adjusts the p-values that they count."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from hsicscreen.nulls.adjust import LAST_STEP, Adjusted, adjust, pvalue_of, step_of
from hsicscreen.nulls.pool import Counts
from hsicscreen.nulls.resampling import Resampling
from hsicscreen.run.job import CALIBRATION, FACTOR_BYTES, PILOT, Job
from hsicscreen.run.pairset import PairSet, Tile
from hsicscreen.run.rows import KEEP_ALL, Tested, TileTest, screen_tile
from hsicscreen.run.strongest import Strongest
from hsicscreen.run.tasks import Runner, Task
from hsicscreen.store.scratch import Key

#: Under --max-q, tiles keep the rows up to this many times the p-value where the pilot puts the
#: cut. They always keep those up to this p-value, and about this many rows of null pairs.
_GENEROSITY, _LEAST_CUT, _SPARE_ROWS = 2.0, 1e-6, 30
#: Tiles with few rows share a part of `pairs/`, up to this many rows or tiles.
PART_ROWS, _PART_TILES = 500_000, 512


@dataclass(frozen=True)
class Outcome:
    """All that the tiles found, short of their rows."""

    adjusted: Adjusted
    #: Rows are published from this step on and, under --top-k, if they reach a variable's bar.
    cut: int
    bars: np.ndarray | None


@dataclass
class TileRun:
    """The tiles whose rows make one part of `pairs/`, each with the cut that it keeps them from."""

    cuts: dict[Tile, int]
    most_rows: int


OUTCOME, TILE_RUNS = Key[Outcome]("outcome"), Key[list[TileRun]]("runs")
TESTED = Key[Tested]("tested")


def first_cut(job: Job) -> tuple[int, float]:
    """The step from which tiles keep rows before the q-values are known, and the share kept."""
    settings, pilot = job.settings, Counts.sum([])
    if settings.top_k is not None or settings.max_q is None:
        return 0 if settings.top_k else KEEP_ALL, 1.0
    if job.is_pooled:
        pilot = job.scratch.load(CALIBRATION).steps_of(job.scratch.load(PILOT))
    loosest = int(step_of(np.log(settings.max_q)))  # No q-value is below its p-value.
    if not pilot.total:
        return loosest, float(pvalue_of(np.array(loosest)))
    expected = adjust(pilot, settings.adjust).first_step_within(settings.max_q)
    spare = int(step_of(np.log(max(_LEAST_CUT, _SPARE_ROWS / job.n_tests))))
    cut = max(loosest, min(spare, expected - int(step_of(-np.log(_GENEROSITY)))))
    return cut, pilot.from_key(cut).total / pilot.total


def screen_tiles(job: Job, run: Runner) -> None:
    pairs, settings, (cut, _) = job.pairs, job.settings, first_cut(job)
    strongest = None
    if settings.top_k and settings.top_k < pairs.fewest_partners:  # Or else every pair is kept.
        strongest = Strongest(pairs.n_variables, settings.top_k)
    bars = strongest.bars if strongest else None  # A task takes them as they are when it is sent.

    counts, n_rows, best_dropped = np.zeros(LAST_STEP + 1, np.int64), {}, {}
    for tile, tested in run(tile_tasks(job, dict.fromkeys(pairs.tiles(), cut), bars)):
        counts[tested.steps.keys] += tested.steps.counts
        n_rows[tile] = tested.n_rows
        best_dropped[tile] = tested.steps.keys[tested.steps.keys < cut].max(initial=KEEP_ALL - 1)
        if strongest and (rows := tested.contenders):
            first_x, first_y = (np.int64(pairs.edges[block]) for block in tile)
            strongest.add(first_x + rows["x"], first_y + rows["y"], rows["nhsic"])

    occurring = np.flatnonzero(counts)
    adjusted = adjust(Counts(occurring, counts[occurring]), settings.adjust)
    final = cut if settings.max_q is None else adjusted.first_step_within(settings.max_q)
    cuts = {tile: final if step >= final else cut for tile, step in best_dropped.items()}
    for tile in (tile for tile in cuts if cuts[tile] != cut):  # It kept too few, and runs again.
        n_rows[tile] = job.scratch.load(TESTED.at(*tile, cut)).steps.from_key(final).total
    job.scratch.save(OUTCOME, Outcome(adjusted, final, bars))
    job.scratch.save(
        TILE_RUNS, _runs(_strongest_rows(pairs, strongest) if strongest else n_rows, cuts)
    )


def tile_tasks(
    job: Job, cuts: dict[Tile, int], bars: np.ndarray | None
) -> dict[Tile, Task[Tested]]:
    pairs, settings, budget, tasks = job.pairs, job.settings, job.budget(), {}
    resampling = Resampling(settings.resamples, settings.null == "bootstrap", settings.early_stop)
    by_block = [] if bars is None else np.split(bars, pairs.edges[1:-1])
    is_factored = job.scratch.has(FACTOR_BYTES)
    for tile, cut in cuts.items():
        test = TileTest(
            scratch=job.scratch,
            tile=tile,
            cut=cut,
            recipe=job.recipe,
            resampling=None if job.is_pooled else resampling,
            own_tails=budget.own_tails(tile, pairs.pairs_in(tile)),
            unbiased=settings.estimator == "unbiased",
            is_factored=is_factored,
            top_k=settings.top_k,
            bars=[by_block[block] for block in tile] if by_block else None,
        )
        tasks[tile] = Task(TESTED.at(*tile, cut), pairs.pairs_in(tile), partial(screen_tile, test))
    return tasks


def _strongest_rows(pairs: PairSet, strongest: Strongest) -> Mapping[Tile, int]:
    """A bound on each tile's rows which, unlike those in scratch, no order of work changes."""
    n_rows: Counter[Tile] = Counter()
    for a in pairs.blocks:
        for b, count in enumerate(np.bincount(pairs.block_of(strongest.partners(pairs.span(a))))):
            n_rows[min(a, b), max(a, b)] += int(count)
    return n_rows


def _runs(n_rows: Mapping[Tile, int], cuts: dict[Tile, int]) -> list[TileRun]:
    """There is always one, so that `pairs/` has a schema."""
    runs = [TileRun({}, 0)]
    for tile in sorted(tile for tile in n_rows if n_rows[tile]):
        is_full = runs[-1].most_rows + n_rows[tile] > PART_ROWS or len(runs[-1].cuts) == _PART_TILES
        if runs[-1].cuts and is_full:
            runs.append(TileRun({}, 0))
        runs[-1].cuts[tile] = cuts[tile]
        runs[-1].most_rows += n_rows[tile]
    return runs
