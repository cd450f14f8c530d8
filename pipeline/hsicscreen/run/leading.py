"""The stages that find each trait's best pair under --cis, and its p-value as the best of a window.

The traits are the second side. `nulls.leads` has the method.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from hsicscreen.nulls.adjust import Adjusted, adjust, log_pvalue_of, pvalue_of, step_of
from hsicscreen.nulls.leads import (
    DECOYS,
    MOST_ORIGINALS,
    bare_steps,
    decoys_of,
    flattening_of,
    window_draws,
    window_log_pvalues,
    without_twins,
)
from hsicscreen.nulls.pool import Counts
from hsicscreen.nulls.tile import Scores, score_tile
from hsicscreen.run import tasks
from hsicscreen.run.job import BLOCK, CALIBRATION, DESCRIBED, DESIGN, SCORING, Job, load_sides
from hsicscreen.run.pairset import Tile
from hsicscreen.run.rows import Columns, joined, tile_rows
from hsicscreen.run.swaths import SwathTest
from hsicscreen.run.tasks import Runner, Task, in_batches
from hsicscreen.run.tiling import swath_test
from hsicscreen.statistic.blocks import Block, take
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.relations import RelatedDesign
from hsicscreen.statistic.slopes import slopes_of
from hsicscreen.statistic.trimming import Part
from hsicscreen.statistic.views import SCALES
from hsicscreen.statistic.windows import cropped, meet
from hsicscreen.store.pairs import write_frame
from hsicscreen.store.schema import OF_VARIANT
from hsicscreen.store.scratch import Key, Scratch
from hsicscreen.tables.windows import EMPTY_WINDOW

#: What `leads.parquet` takes from the lead's pair.
_OF_PAIR = ("slope", "slope_se", "n", "nhsic", "pearson", "spearman")


@dataclass(frozen=True)
class Contenders:
    """What some tiles know of their traits. A trait has an entry for each tile."""

    #: Their places on the second side.
    traits: np.ndarray
    n_tests: np.ndarray
    #: The best of the `bare_steps` in each trait's window: its own, and (traits, decoys).
    best: np.ndarray
    draws: np.ndarray
    #: The best pair of each trait that has any, with x and y as the screen numbers them.
    rows: Columns


#: Each trait's profile, and the decoys by profile and design.
_PROFILES, _DECOYS = Key[np.ndarray]("profiles"), Key[Block]("decoys")
_CONTENDERS = Key[list[Contenders]]("contenders")
#: The best pair of each trait, with `n_tests`, and the `window_step` of the trait's p-value.
_LEADS = Key[Columns]("leads")


def make_decoys(job: Job, run: Runner) -> None:
    pairs, scratch, budget, calls = job.pairs, job.scratch, job.budget(), {}
    first, profiles = pairs.shape[0], scratch.load(DESCRIBED).profile
    scratch.save(_PROFILES, profiles[first:])
    blocks = [(b, design) for b, design in pairs.copies().tolist() if b in pairs.sides[1]]
    wanted = {
        (profile, design) for b, design in blocks for profile in profiles[pairs.span(b)].tolist()
    }
    for profile, design in sorted(wanted):
        traits = first + np.flatnonzero(profiles[first:] == profile)
        originals = traits[:: -(-len(traits) // MOST_ORIGINALS)]
        sources = [
            (b, d, originals[pairs.block_of(originals) == b] - pairs.edges[b])
            for b, d in dict(blocks).items()
        ]
        seeds = budget.decoy_seeds(profile)
        calls[_DECOYS.at(profile, design)] = partial(
            _decoys, scratch, sources, seeds, job.recipe, design
        )
    list(run({key: Task(key, 1, call, reports=False) for key, call in calls.items()}))


def find_leads(job: Job, run: Runner) -> None:
    pairs, tiles = job.pairs, job.pairs.tiles()
    first, count = pairs.shape
    pair = job.budget().pair_effort * tasks.SECONDS_PER_EFFORT
    seconds = (pairs.sizes(tiles)[:, 0] * DECOYS + pairs.pairs_in(tiles)) * pair
    call = partial(_contend, swath_test(job, None))
    batches = in_batches(run, _CONTENDERS, call, tiles, seconds + tasks.SECONDS_PER_TILE)

    (n_tests, best), draws = np.zeros((2, count), int), np.zeros((count, DECOYS), np.int32)
    rows: list[Columns] = []
    for found in (some for _, batch in run(dict(enumerate(batches))) for some in batch):
        n_tests[found.traits] += found.n_tests
        best[found.traits] = np.maximum(best[found.traits], found.best)
        draws[found.traits] = np.maximum(draws[found.traits], found.draws)
        rows += [found.rows] if found.rows else []
    leads = _best(joined(rows)) if rows else {}
    if leads:
        traits, profiles = leads["y"] - first, job.scratch.load(DESCRIBED).profile[leads["y"]]
        leads |= {"n_tests": n_tests[traits], "window_step": np.empty(len(traits), np.int32)}
        for profile in np.unique(profiles):
            some, flattening = profiles == profile, flattening_of(profile, job.design)
            own = traits[some]
            bonferroni = log_pvalue_of(leads["step"][some]) + np.log(n_tests[own])
            log_p = window_log_pvalues(best[own], draws[own], bonferroni, flattening)
            leads["window_step"][some] = np.minimum(step_of(log_p), leads["step"][some])
    job.scratch.save(_LEADS, leads)


def write_leads(job: Job, variables: pd.DataFrame) -> Adjusted:
    """Write a row for each trait, also if it has nothing to be tested against."""
    screened = variables[variables["left_out"].isna()].reset_index(drop=True)
    traits = screened[job.pairs.shape[0] :]
    empty = {name: np.empty(0, int) for name in ("x", "y", "step", "n_tests", "window_step")}
    rows = job.scratch.load(_LEADS) or empty
    adjusted = adjust(Counts.of(rows["window_step"]), job.settings.adjust)
    pvalues, qvalues = adjusted.look_up(rows["window_step"])
    variants = screened.take(rows["x"]).set_axis(rows["y"])
    found = pd.DataFrame(rows, rows["y"])
    leads = pd.DataFrame(
        {
            "n_tests": found["n_tests"],
            "lead": variants["name"].astype("string"),
            "pvalue": pvalues,
            "qvalue": qvalues,
            **variants.reindex(columns=OF_VARIANT),
            "distance": _distances(variants, screened.take(rows["y"])),
            **found.reindex(columns=_OF_PAIR).astype({"n": "Int32"}),
            "pair_pvalue": pvalue_of(rows["step"]),
        }
    )
    if "scale" in rows:
        leads["scale"] = pd.array(np.take(SCALES, rows["scale"]), "string")
    alone = variables[variables["left_out"] == EMPTY_WINDOW]
    leads = leads.reindex(range(traits.index[0], len(screened) + len(alone)))
    leads.insert(0, "variable", [*traits["name"], *alone["name"]])
    leads["n_tests"] = leads["n_tests"].fillna(0).astype(int)
    write_frame(job.scratch.staged("leads.parquet"), leads)
    return adjusted


def _distances(variants: pd.DataFrame, traits: pd.DataFrame) -> pd.Series:
    """Negative where the variant lies before the trait's first base, and 0 within the trait."""
    before, after = variants["end"] - traits["base"], variants["base"] - traits["end"]
    return before.clip(upper=0) + after.clip(lower=0)


def _decoys(
    scratch: Scratch,
    sources: list[tuple[int, int, np.ndarray]],
    seeds: np.ndarray,
    recipe: Recipe,
    design: int,
) -> Block:
    """Each source is a block, any design that it has, and the places of the originals in it."""
    originals = []
    for number, its_design, places in (source for source in sources if len(source[2])):
        block = scratch.load(BLOCK.at(number, its_design), mapped=True)
        originals += [take(block, place) for place in places[:, None]]
    return decoys_of(originals, seeds, recipe, scratch.load(DESIGN.at(design), mapped=True))


def _contend(swath: SwathTest, tiles: np.ndarray) -> list[Contenders]:
    return [_contenders(swath, (a, b)) for a, b in tiles.tolist()]


def _contenders(swath: SwathTest, tile: Tile) -> Contenders:
    scratch, first_x, first_y = swath.scratch, *(swath.pairs.edges[block] for block in tile)
    test = replace(swath.of_tile(tile, 0), resampling=None)
    blocks = load_sides(scratch, BLOCK, tile, test.design)
    (left, _), (right, ys) = cropped(*blocks)
    traits = first_y - swath.pairs.shape[0] + ys.astype(int)
    (n_tests, best), calibration = (
        np.zeros((2, len(ys)), int),
        scratch.load(CALIBRATION, mapped=True),
    )
    draws = _draws(scratch, left, right.windows, scratch.load(_PROFILES)[traits], test.design)

    def strongest(part: Part, scores: Scores, steps: np.ndarray) -> np.ndarray:
        np.add.at(n_tests, part.y, np.count_nonzero(steps >= 0, axis=0))
        np.maximum.at(best, part.y, bare_steps(scores, calibration).max(axis=0))
        z = np.where((steps >= 0) & (steps == steps.max(axis=0)), scores.winner.z, -np.inf)
        return (z > -np.inf) & (z == z.max(axis=0))

    if rows := tile_rows(test, strongest)[1]:
        rows["apart"] = np.abs(blocks[0].windows[rows["x"], 0] - blocks[1].windows[rows["y"], 0])
        rows = _best(rows)
        rows |= _slopes(blocks, rows, scratch.load(DESIGN.at(test.design), mapped=True))
        rows |= {"x": first_x + rows["x"].astype(int), "y": first_y + rows["y"].astype(int)}
    return Contenders(traits, n_tests, best, draws, rows)


def _draws(
    scratch: Scratch, variants: Block, windows: np.ndarray, profiles: np.ndarray, design: int
) -> np.ndarray:
    """Of the traits that have these windows and profiles."""
    scoring, calibration = scratch.load(SCORING), scratch.load(CALIBRATION, mapped=True)
    inside, draws = meet(variants.windows, windows), np.empty((len(profiles), DECOYS), np.int32)
    inside = without_twins(variants, inside)
    for profile in np.unique(profiles).tolist():
        own = inside[:, profiles == profile]
        xs = np.flatnonzero(own.any(axis=1))
        decoys = scratch.load(_DECOYS.at(profile, design), mapped=True)
        steps = bare_steps(score_tile(take(variants, xs), decoys, scoring), calibration)
        draws[profiles == profile] = window_draws(steps, own[xs])
    return draws


def _slopes(blocks: list[Block], rows: Columns, design: Design) -> Columns:
    """Three or more categories have no slope, as they have no correlation."""
    x, y = (np.array([*map(b.values, rows[side])]) for b, side in zip(blocks, "xy", strict=True))
    slope, error = np.where(np.isnan(rows["pearson"]), np.nan, slopes_of(x, y, design))
    is_related = isinstance(design, RelatedDesign)  # Least squares would overstate its precision.
    return {"slope": slope, "slope_se": np.where(is_related, np.nan, error)}


def _best(rows: Columns) -> Columns:
    """Each trait's best row. Of variants that are equally good, the nearest wins."""
    order = np.lexsort((rows["x"], rows["apart"], -rows["z"], -rows["step"], rows["y"]))
    best = order[np.unique(rows["y"][order], return_index=True)[1]]
    return {name: column[best] for name, column in rows.items()}
