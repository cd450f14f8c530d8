"""The stage that goes over all tiles, and adjusts the p-values that they count."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from hsicscreen.nulls.adjust import LAST_STEP, Adjusted, adjust, pvalue_of, step_of
from hsicscreen.nulls.pool import Counts
from hsicscreen.run.job import Job, Runner, Step
from hsicscreen.run.layout import Layout, Tile
from hsicscreen.run.rows import KEEP_ALL, screen_tile
from hsicscreen.run.strongest import Strongest

#: Under --max-q, tiles keep the rows up to this many times the p-value where the pilot puts the
#: cut. They always keep those up to this p-value, and about this many rows of null pairs.
_GENEROSITY, _LEAST_CUT, _SPARE_ROWS = 2.0, 1e-5, 30


@dataclass(frozen=True)
class Outcome:
    """All that the tiles found, short of their rows."""

    adjusted: Adjusted
    #: Rows from this step on are published.
    cut: int
    #: The most rows that each tile publishes, if any.
    n_rows: dict[Tile, int]
    #: The step from which each tile kept its rows.
    cuts: dict[Tile, int]
    strongest: Strongest | None
    task_bytes: int


def first_cut(job: Job, pilot: Counts) -> int:
    """The step from which tiles keep rows, before the q-values are known."""
    settings = job.settings
    if settings.top_k is not None:
        return 0
    if settings.max_q is None:
        return KEEP_ALL
    loosest = int(step_of(np.log(settings.max_q)))  # No q-value is below its p-value.
    if not pilot.total:
        return loosest
    expected = adjust(pilot, settings.adjust).first_step_within(settings.max_q)
    spare = int(step_of(np.log(max(_LEAST_CUT, _SPARE_ROWS / job.layout.n_pairs))))
    return max(loosest, min(spare, expected - int(step_of(-np.log(_GENEROSITY)))))


def kept_share(pilot: Counts, cut: int) -> float:
    """The share of pairs that tiles estimate. Without a pilot, that of independent pairs."""
    if cut <= 0:
        return 1.0
    return (
        pilot.from_key(cut).total / pilot.total if pilot.total else float(pvalue_of(np.array(cut)))
    )


def screen_tiles(runner: Runner, cut: int, task_bytes: int) -> Outcome:
    job = runner.job
    layout, settings = job.layout, job.settings
    strongest = None
    if settings.top_k and settings.top_k < layout.fewest_partners:  # Or else every pair is kept.
        strongest = Strongest(layout.edges[-1], settings.top_k)

    def steps(tiles: list[Tile], cut: int) -> list[Step]:
        return [Step(tile, layout.pairs_in(tile), (tile, cut)) for tile in tiles]

    def bars(step: Step) -> tuple:
        return ([strongest.bars(layout.span(block)) for block in step.key],) if strongest else ()

    counts = np.zeros(LAST_STEP + 1, np.int64)
    n_rows, best_dropped = {}, {}
    everything = steps(list(layout.tiles()), cut)
    for step, tested in runner.stage(
        "Testing pairs", screen_tile, everything, task_bytes, late=bars
    ):
        tile = step.arguments[0]
        counts[tested.steps.keys] += tested.steps.counts
        n_rows[tile] = tested.n_rows
        best_dropped[tile] = tested.steps.keys[tested.steps.keys < cut].max(initial=KEEP_ALL - 1)
        if strongest and tested.contenders:
            x, y, nhsic = tested.contenders
            first_x, first_y = (np.int64(layout.edges[block]) for block in tile)
            strongest.add(first_x + x, first_y + y, nhsic)

    occurring = np.flatnonzero(counts)
    adjusted = adjust(Counts(occurring, counts[occurring]), settings.adjust)
    final = cut if settings.max_q is None else adjusted.first_step_within(settings.max_q)
    short = steps([tile for tile, step in best_dropped.items() if step >= final], final)
    for step, tested in runner.stage(
        "Recovering rows", screen_tile, short, task_bytes, kind="redo"
    ):
        n_rows[step.arguments[0]] = tested.n_rows
    cuts = dict.fromkeys(n_rows, cut) | {step.arguments[0]: final for step in short}
    if strongest:
        n_rows = _strongest_rows(layout, strongest)
    n_rows = {tile: count for tile, count in sorted(n_rows.items()) if count}
    return Outcome(adjusted, final, n_rows, cuts, strongest, task_bytes)


def _strongest_rows(layout: Layout, strongest: Strongest) -> dict[Tile, int]:
    """A bound on each tile's rows which, unlike those in scratch, no order of work changes."""
    n_rows: Counter[Tile] = Counter()
    for a in range(layout.n_blocks):
        blocks = np.searchsorted(layout.edges, strongest.partners(layout.span(a)), "right") - 1
        for b, count in enumerate(np.bincount(blocks).tolist()):
            n_rows[min(a, b), max(a, b)] += count
    return n_rows
