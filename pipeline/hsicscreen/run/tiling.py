"""The stage that goes over all tiles, and adjusts the p-values that they count."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from hsicscreen.nulls.adjust import Adjusted, adjust, pvalue_of, step_of
from hsicscreen.nulls.pool import Counts
from hsicscreen.nulls.resampling import Resampling
from hsicscreen.run import tasks
from hsicscreen.run.budget import typical_effort
from hsicscreen.run.job import CALIBRATION, FACTOR_BYTES, PILOT, Job
from hsicscreen.run.pairset import LANE_BLOCKS, PairSet
from hsicscreen.run.rows import KEEP_ALL, TileTest
from hsicscreen.run.strongest import NO_BAR, Strongest, strength_of
from hsicscreen.run.swaths import (
    Bundle,
    SwathTest,
    Tested,
    bundles_of,
    new_ledger,
    numbered_rows,
    tiles_of,
)
from hsicscreen.run.tasks import Runner, Task, in_batches, summed
from hsicscreen.store.scratch import Key, Scratch

#: Under --max-q, tiles keep the rows up to this many times the p-value where the pilot puts the
#: cut. They always keep those up to this p-value, and about this many rows of null pairs.
_GENEROSITY, _LEAST_CUT, _SPARE_ROWS = 2.0, 1e-6, 30
#: Under --top-k swaths come in rounds, each of which raises the bars for the next. The first has
#: this many for each slot, and after each other one this many times as many are done.
_FIRST_ROUND, _ROUND_GROWTH = 4, 4


@dataclass(frozen=True)
class Outcome:
    """All that the tiles found, short of their rows."""

    adjusted: Adjusted
    #: Rows are published from this step on and, under --top-k, if they reach a variable's bar.
    cut: int
    bars: Key[np.ndarray] | None
    #: As in `Tested`.
    untested: np.ndarray


@dataclass(frozen=True)
class Standing:
    """What the driver learns of a lane's strongest partners."""

    bars: np.ndarray
    #: How many lie in each tile, by `PairSet.code`.
    tiles: Counts


OUTCOME, TESTED = Key[Outcome]("outcome"), Key[Tested]("tested")
#: The tiles that may have rows to publish, in order. Their `rows` do not depend on the workers.
LEDGER = Key[np.ndarray]("ledger")
#: By slots and round, and the last two also by lane.
_BARS, _STANDING, _BEST = Key[np.ndarray]("bars"), Key[Standing]("standing"), Key[Strongest]("best")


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
    settings, (cut, _), bars = job.settings, first_cut(job), None
    ledger = new_ledger(job.pairs.tiles(), cut)
    if settings.top_k and settings.top_k < job.pairs.fewest_partners:  # Or else all are kept.
        tested, bars = _test_in_rounds(job, run, ledger, settings.top_k)
    else:
        tested = summed(run, job.scratch, _swath_tasks(job, run, ledger, cut), Tested.sum)
    ledger[tested.ledger["number"]] = tested.ledger

    adjusted = adjust(tested.steps, settings.adjust)
    final = cut if settings.max_q is None else adjusted.first_step_within(settings.max_q)
    if len(short := ledger[ledger["dropped"] >= final]):  # They kept too few, and run again.
        short["cut"] = final
        again = summed(run, job.scratch, _swath_tasks(job, run, short, final), Tested.sum).ledger
        ledger[again["number"]] = again
    job.scratch.save(OUTCOME, Outcome(adjusted, final, bars, tested.untested))
    job.scratch.save(LEDGER, ledger[ledger["rows"] > 0])


def restore_bundles(
    job: Job,
    run: Runner,
    ledger: np.ndarray,
    needed: Collection[Key[Bundle]],
    bars: Key[np.ndarray] | None,
) -> None:
    """Test again the tiles of those needed bundles that were lost with a damaged file."""
    if lost := set(needed) - job.scratch.keys():
        restore, bundles = swath_test(job, bars).restore, bundles_of(ledger)
        calls = {key: partial(restore, bundles[key]) for key in lost}
        list(run({key: Task(key, 1, call, reports=False) for key, call in calls.items()}))


def swath_test(job: Job, bars: Key[np.ndarray] | None) -> SwathTest:
    settings = job.settings
    resampling = Resampling(settings.resamples, settings.null == "bootstrap", settings.early_stop)
    tile_test = partial(
        TileTest,
        scratch=job.scratch,
        recipe=job.recipe,
        resampling=None if job.is_pooled else resampling,
        unbiased=settings.estimator == "unbiased",
        factored=frozenset(job.blocks_worth_factoring if job.scratch.has(FACTOR_BYTES) else ()),
        min_samples=settings.min_samples,
        top_k=settings.top_k,
        has_r2=settings.has_r2,
        ranks_by_r2=settings.ranks_by_r2,
    )
    return SwathTest(job.scratch, job.pairs, job.budget().checking, tile_test, bars, job.origins)


def _swath_tasks(job: Job, run: Runner, ledger: np.ndarray, cut: int) -> list[Task[Tested]]:
    test = swath_test(job, None).test
    return in_batches(run, TESTED.at(cut), test, ledger, _seconds(job, ledger))


def pair_seconds(job: Job, kept_share: float) -> float:
    """The nominal time of a pair."""
    effort = typical_effort(job.n_samples, job.recipe, job.settings)
    estimate = tasks.SECONDS_PER_ESTIMATE + job.n_samples * tasks.SECONDS_PER_ESTIMATED_SAMPLE
    return effort * tasks.SECONDS_PER_EFFORT + kept_share * estimate


def _seconds(job: Job, ledger: np.ndarray) -> np.ndarray:
    pair = pair_seconds(job, first_cut(job)[1])
    return job.pairs.pairs_in(tiles_of(ledger)) * pair + tasks.SECONDS_PER_TILE


def _test_in_rounds(
    job: Job, run: Runner, ledger: np.ndarray, k: int
) -> tuple[Tested, Key[np.ndarray]]:
    """Test all tiles under --top-k. Returns what they found, and where the last bars are."""
    scratch, pairs, slots = job.scratch, job.pairs, run.batching.slots
    rounds, tested = _rounds(job, run, ledger), Tested.sum([])
    run.expect([task for some in rounds for task in some])
    scratch.save(bars := _BARS.at(slots, 0), np.full(pairs.n_variables, NO_BAR))
    for number, swaths in enumerate(rounds):
        found = summed(run, scratch, swaths, Tested.sum)
        standings = _merge_round(job, run, found.ledger, number, k)
        tested, bars = Tested.sum([tested, found]), _BARS.at(slots, number + 1)
        scratch.save(bars, np.concatenate([standing.bars for standing in standings]))
    # This bounds each tile's rows and, unlike the rows in scratch, no order of work changes it.
    best = Counts.sum(standing.tiles for standing in standings)
    codes = pairs.code(tiles_of(tested.ledger))
    order = codes.argsort()
    tested.ledger["rows"] = 0
    tested.ledger["rows"][order[codes.searchsorted(best.keys, sorter=order)]] = best.counts
    return tested, bars


def _rounds(job: Job, run: Runner, ledger: np.ndarray) -> list[list[Task[Tested]]]:
    """Each has swaths from all over, so that every variable's bar rises."""
    seconds, slots, rounds = _seconds(job, ledger), run.batching.slots, list[list[Task[Tested]]]()
    swaths = run.batching.batches(seconds)
    order, start, stop = np.random.default_rng(0).permutation(len(swaths)), 0, _FIRST_ROUND * slots
    while start < len(swaths):
        stop = len(swaths) if 2 * stop > len(swaths) else int(stop)
        test = swath_test(job, _BARS.at(slots, len(rounds))).test
        rounds.append(
            [
                Task(TESTED.at(0, s.start, s.stop), seconds[s].sum(), partial(test, ledger[s]))
                for s in (swaths[place] for place in sorted(order[start:stop]))
            ]
        )
        start, stop = stop, _ROUND_GROWTH * stop
    return rounds


def _merge_round(job: Job, run: Runner, ledger: np.ndarray, number: int, k: int) -> list[Standing]:
    """Add a round's rows to the strongest partners of each lane's variables."""
    scratch, pairs, slots = job.scratch, job.pairs, run.batching.slots
    kept, merges, needed = scratch.keys(), {}, set[Key[Bundle]]()
    lanes = tiles_of(ledger) // LANE_BLOCKS
    for lane, first in enumerate(pairs.blocks[::LANE_BLOCKS]):
        variables = pairs.span(first, pairs.blocks[first : first + LANE_BLOCKS][-1])
        bundles = list(bundles_of(ledger[(lanes[:, 0] == lane) | (lanes[:, 1] == lane)]))
        before = _BEST.at(slots, number - 1, lane) if number else None
        after = _BEST.at(slots, number, lane)
        call = partial(_merge, scratch, pairs, variables, k, bundles, before, after)
        merges[lane] = Task(_STANDING.at(slots, number, lane), 0, call, saves=after)
        needed.update(() if merges[lane].is_done(kept) else bundles)
    restore_bundles(job, run, ledger, needed, _BARS.at(slots, number))
    return [standing for _, standing in sorted(run(merges))]


def _merge(
    scratch: Scratch,
    pairs: PairSet,
    variables: range,
    k: int,
    bundles: list[Key[Bundle]],
    before: Key[Strongest] | None,
    after: Key[Strongest],
) -> Standing:
    best = scratch.load(before) if before else Strongest.none(variables, k)
    for key in bundles:
        for _, rows in numbered_rows(scratch, pairs, key):
            best.add(rows["x"], rows["y"], strength_of(rows))
    scratch.save(after, best)
    tiles = np.sort(pairs.block_of(best.pairs()), axis=1)
    return Standing(best.bars.copy(), Counts(*np.unique(pairs.code(tiles), return_counts=True)))
