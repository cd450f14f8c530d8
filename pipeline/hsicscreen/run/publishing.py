"""The stages that attach q-values to the rows, and write the result files."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.nulls.adjust import pvalue_of
from hsicscreen.run.job import DESCRIBED, NAMES, Job
from hsicscreen.run.pairset import PairSet, Tile
from hsicscreen.run.rows import ROWS, Columns, joined
from hsicscreen.run.strongest import clears
from hsicscreen.run.tasks import Runner, Task
from hsicscreen.run.tiling import OUTCOME, TILE_RUNS, Outcome, tile_tasks
from hsicscreen.statistic.views import SCALES
from hsicscreen.store.pairs import labels, write_frame, write_matrix, write_part
from hsicscreen.store.schema import MATRIX_COLUMNS, METHODS, pairs_schema
from hsicscreen.store.scratch import Key, Scratch

#: The rows that are published: in all, and by part.
N_ROWS, _MATRIX = Key[int]("written"), Key[None]("matrix")


def recover_rows(job: Job, run: Runner) -> None:
    """Test again the tiles whose rows were cut too short, or were lost with a damaged file."""
    scratch = job.scratch
    unwritten = [
        tiles for k, tiles in enumerate(scratch.load(TILE_RUNS)) if not scratch.has(N_ROWS.at(k))
    ]
    cuts = {tile: cut for tiles in unwritten for tile, cut in tiles.cuts.items()}
    lost = {tile: cut for tile, cut in cuts.items() if not scratch.has(ROWS.at(*tile, cut))}
    tasks = tile_tasks(job, lost, scratch.load(OUTCOME).bars)
    list(run({t: replace(task, saves=ROWS.at(*t, lost[t])) for t, task in tasks.items()}))


def write_pairs(job: Job, run: Runner) -> None:
    scratch, settings, recipe = job.scratch, job.settings, job.recipe
    is_bounded = recipe.kernel.family.has_bandwidth
    schema = pairs_schema(
        exact=recipe.exact, bounded_kernel=is_bounded, multiscale=recipe.multiscale
    )
    schema = schema.with_metadata({"estimator": settings.estimator, "kernel": recipe.kernel.name})
    runs, tasks, n_rows = scratch.load(TILE_RUNS), {}, 0
    for k, tiles in enumerate(runs):
        path = scratch.staged(f"pairs/part-{k:06}.parquet")
        write = partial(_write_part, scratch, job.pairs, tiles.cuts, schema, path)
        tasks[k] = Task(N_ROWS.at(k), 1 + tiles.most_rows, write, writes=path)
    for k, written in run(tasks):
        n_rows += written
        for tile, cut in runs[k].cuts.items():
            scratch.remove(ROWS.at(*tile, cut))
    scratch.save(N_ROWS, n_rows)


def write_matrices(job: Job, run: Runner) -> None:
    names, tasks = job.scratch.load(NAMES)["name"].to_pylist(), {}
    n_left = job.pairs.shape[0]
    for k, column in enumerate(MATRIX_COLUMNS):
        parts, path = job.scratch.staged("pairs"), job.scratch.staged(f"matrix/{column}.parquet")
        write = partial(write_matrix, parts, path, column, names[:n_left], names[n_left:] or None)
        tasks[column] = Task(_MATRIX.at(k), 1, write, writes=path)
    list(run(tasks))


def expected_rows(job: Job) -> float:
    """The rows of a job, going by the p-values in its scratch, which may be those of a trial."""
    settings, adjusted, rows = (
        job.settings,
        job.scratch.load(OUTCOME).adjusted,
        float(job.pairs.n_pairs),
    )
    if settings.max_q:
        rows *= adjusted.discoveries(settings.max_q) / max(1, adjusted.counts.sum())
    # Some pairs are among the strongest of both their variables.
    return min(rows, 0.75 * settings.top_k * job.pairs.n_variables) if settings.top_k else rows


def write_summaries(scratch: Scratch, variables: pd.DataFrame) -> None:
    """The tables of all input variables, and of all p-values."""
    described, adjusted = scratch.load(DESCRIBED), scratch.load(OUTCOME).adjusted
    screened = variables.index[variables["left_out"].isna()]
    listing = variables.drop(columns="left_out").assign(
        n_uncommon=pd.Series(described.n_uncommon, screened, "Int64"),
        bandwidth=pd.Series(described.bandwidth, screened),
        rank=pd.Series(described.depths[:, -1], screened, "Int32"),
        left_out=variables["left_out"].astype("string"),
    )
    write_frame(scratch.staged("variables.parquet"), listing)
    counts = {
        "pvalue": pvalue_of(adjusted.steps),
        "qvalue": adjusted.qvalues,
        "count": adjusted.counts,
    }
    write_frame(scratch.staged("pvalue_counts.parquet"), pd.DataFrame(counts)[::-1])


def _write_part(
    scratch: Scratch, pairs: PairSet, cuts: dict[Tile, int], schema: pa.Schema, path: Path
) -> int:
    outcome, names = scratch.load(OUTCOME, mapped=True), scratch.load(NAMES, mapped=True)["name"]
    columns = {field.name: pa.array([], field.type) for field in schema}
    spans = [pairs.span(min(side), max(side)) for side in zip(*cuts, strict=True)] or [range(0)] * 2
    if cuts:
        found = [
            _published(scratch.load(ROWS.at(*t, cut), mapped=True), pairs, t, outcome)
            for t, cut in cuts.items()
        ]
        columns |= joined(found)
        for side, span in zip("xy", spans, strict=True):
            columns[side] = labels(
                columns[side] - span.start, names.chunk(0)[span.start : span.stop]
            )
        columns["pvalue"], columns["qvalue"] = outcome.adjusted.look_up(columns["step"])
        columns["method"] = labels(columns["method"], METHODS)
        if "scale" in columns:
            columns["scale"] = labels(pa.array(columns["scale"], mask=columns["step"] < 0), SCALES)
    ranges = {f"{side}_range": (s.start, s.stop) for side, s in zip("xy", spans, strict=True)}
    write_part(
        path, columns, schema, ranges | {k.decode(): v.decode() for k, v in schema.metadata.items()}
    )
    return len(columns["x"])


def _published(rows: Columns, pairs: PairSet, tile: Tile, outcome: Outcome) -> Columns:
    """Those of a tile's rows that are published, with x and y as the screen numbers them."""
    for side, block in zip("xy", tile, strict=True):
        rows[side] = rows[side] + np.int32(pairs.edges[block])
    chosen = rows["step"] >= outcome.cut
    if (bars := outcome.bars) is not None:
        chosen &= clears(rows["x"], rows["y"], rows["nhsic"], bars[rows["x"]], bars[rows["y"]])
    if chosen.all():
        return rows
    places = np.flatnonzero(chosen)
    return {name: column[places] for name, column in rows.items()}
