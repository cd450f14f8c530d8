"""The stages that attach q-values to the rows, and write the result files."""

from collections import Counter
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.files import Location
from hsicscreen.nulls.adjust import pvalue_of
from hsicscreen.run.job import DESCRIBED, NAMES, Job
from hsicscreen.run.pairset import PairSet
from hsicscreen.run.rows import Columns, joined
from hsicscreen.run.strongest import clears, strength_of
from hsicscreen.run.swaths import bundles_of, numbered_rows
from hsicscreen.run.tasks import Runner, Task
from hsicscreen.run.tiling import LEDGER, OUTCOME, Outcome, restore_bundles
from hsicscreen.statistic.views import SCALES
from hsicscreen.store.pairs import labels, write_frame, write_matrix, write_part
from hsicscreen.store.schema import MATRIX_COLUMNS, METHODS, pairs_schema
from hsicscreen.store.scratch import Key, Scratch

#: The rows that are published: in all, and by part.
N_ROWS, _MATRIX = Key[int]("written"), Key[None]("matrix")
#: Tiles with few rows share a part of `pairs/`, up to this many rows or tiles.
PART_ROWS, _PART_TILES = 500_000, 512
#: Down to this many tiles each, parts are smaller if that gives more workers one to write.
_FEWEST_PART_TILES, _ENOUGH_PARTS = 64, 256


def recover_rows(job: Job, run: Runner) -> None:
    """Test again the tiles whose rows were lost with a damaged file."""
    ledger, kept = job.scratch.load(LEDGER), job.scratch.keys()
    unwritten = [part for k, part in enumerate(_parts(ledger)) if N_ROWS.at(k) not in kept]
    needed = bundles_of(np.concatenate([ledger[:0], *unwritten]))
    restore_bundles(job, run, ledger, needed, job.scratch.load(OUTCOME).bars)


def write_pairs(job: Job, run: Runner) -> None:
    scratch, settings, recipe = job.scratch, job.settings, job.recipe
    is_bounded = recipe.kernel.family.has_bandwidth
    schema = pairs_schema(
        exact=recipe.exact,
        bounded_kernel=is_bounded,
        multiscale=recipe.multiscale,
        r2=settings.has_r2,
    )
    schema = schema.with_metadata({"estimator": settings.estimator, "kernel": recipe.kernel.name})
    parts, tasks = _parts(scratch.load(LEDGER)), {}
    bundles = [list(bundles_of(part)) for part in parts]
    readers = Counter(key for some in bundles for key in some)
    for k, part in enumerate(parts):
        path = scratch.staged(f"pairs/part-{k:06}.parquet")
        write = partial(_write_part, scratch, job.pairs, part, schema, path)
        spends = tuple(key for key in bundles[k] if readers[key] == 1)
        tasks[k] = Task(N_ROWS.at(k), 1 + part["rows"].sum(), write, writes=path, spends=spends)
    scratch.save(N_ROWS, sum(written for _, written in run(tasks)))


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


def _parts(ledger: np.ndarray) -> list[np.ndarray]:
    """The tiles of each part of `pairs/`. There is always one, so that it has a schema."""
    before, starts = np.append(0, ledger["rows"].cumsum()), [0]
    most = min(max(len(ledger) // _ENOUGH_PARTS, _FEWEST_PART_TILES), _PART_TILES)
    while (start := starts[-1]) < len(ledger):
        stop = before.searchsorted(before[start] + PART_ROWS, side="right") - 1
        starts.append(min(max(stop, start + 1), start + most))
    return [ledger[start:stop] for start, stop in pairwise(starts)] or [ledger]


def _write_part(
    scratch: Scratch, pairs: PairSet, ledger: np.ndarray, schema: pa.Schema, path: Location
) -> int:
    outcome, names = scratch.load(OUTCOME, mapped=True), scratch.load(NAMES, mapped=True)["name"]
    columns = {field.name: pa.array([], field.type) for field in schema}
    spans = [range(0)] * 2
    if len(ledger):
        spans = [pairs.span(ledger[side].min(), ledger[side].max()) for side in "ab"]
        columns |= _published(scratch, pairs, ledger, outcome)
        for side, span in zip("xy", spans, strict=True):
            columns[side] = _named(columns[side], span, names.chunk(0))
        columns["pvalue"], columns["qvalue"] = outcome.adjusted.look_up(columns["step"])
        columns["method"] = labels(columns["method"], METHODS)
        if "scale" in columns:
            columns["scale"] = labels(pa.array(columns["scale"], mask=columns["step"] < 0), SCALES)
    ranges = {f"{side}_range": (s.start, s.stop) for side, s in zip("xy", spans, strict=True)}
    write_part(
        path, columns, schema, ranges | {k.decode(): v.decode() for k, v in schema.metadata.items()}
    )
    return len(columns["x"])


def _named(variables: np.ndarray, span: range, names: pa.Array) -> pa.Array:
    """Parquet stores all the names that a column is given, so few rows get only their own."""
    if len(variables) < len(span):
        used, codes = np.unique(variables, return_inverse=True)
        return labels(codes.astype(np.int32), names.take(used))
    return labels(variables - span.start, names[span.start : span.stop])


def _published(scratch: Scratch, pairs: PairSet, ledger: np.ndarray, outcome: Outcome) -> Columns:
    """Those rows of some tiles that are published."""
    bars, found = scratch.load(outcome.bars, mapped=True) if outcome.bars else None, {}
    for key, entries in bundles_of(ledger).items():
        wanted = set(entries[["a", "b"]].tolist())
        for tile, rows in numbered_rows(scratch, pairs, key):
            if tile in wanted:
                found[tile] = _chosen(rows, outcome.cut, bars)
    return joined([found[tile] for tile in ledger[["a", "b"]].tolist()])


def _chosen(rows: Columns, cut: int, bars: np.ndarray | None) -> Columns:
    chosen = rows["step"] >= cut
    if bars is not None:
        chosen &= clears(rows["x"], rows["y"], strength_of(rows), bars[rows["x"]], bars[rows["y"]])
    if chosen.all():
        return rows
    places = np.flatnonzero(chosen)
    return {name: column[places] for name, column in rows.items()}
