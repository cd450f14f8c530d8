"""The stage that attaches q-values to the rows, and writes the result files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.nulls.adjust import Adjusted, pvalue_of
from hsicscreen.run.factoring import Factored
from hsicscreen.run.job import Job, Runner, Step, kept
from hsicscreen.run.layout import Tile
from hsicscreen.run.rows import Rows, restore_rows
from hsicscreen.run.sizes import matrix_task_bytes, publish_task_bytes
from hsicscreen.run.strongest import clears
from hsicscreen.run.tiling import Outcome
from hsicscreen.statistic.kernels import MULTISCALE
from hsicscreen.store.pairs import labels, write_frame, write_matrix, write_part
from hsicscreen.store.schema import MATRIX_COLUMNS, MATRIX_LIMIT, METHODS, pairs_schema
from hsicscreen.tables.study import Study

#: Tiles with few rows share a part, up to this many rows or tiles.
PART_ROWS, _PART_TILES = 500_000, 512


def publish(
    runner: Runner, study: Study, factored: Factored, outcome: Outcome, staged: Path
) -> int:
    """Write every result file under `staged`. Returns the number of rows."""
    job = runner.job
    names = kept(study)["name"].tolist()
    bars = outcome.strongest.bars(range(len(names))) if outcome.strongest else None
    job.save((pa.array(names, pa.string()), outcome.adjusted, outcome.cut, bars), "outcome")

    n_rows = _write_parts(runner, outcome, staged / "pairs")
    write_frame(staged / "variables.parquet", _variables(study, factored))
    write_frame(staged / "pvalue_counts.parquet", _pvalue_counts(outcome.adjusted))
    sides = (names[: study.n_left], names[study.n_left :] if study.n_left else None)
    if job.layout.longest_side <= MATRIX_LIMIT:
        (staged / "matrix").mkdir(exist_ok=True)
        steps = [
            Step((k,), 1, (staged, name, *sides), (staged / "matrix" / f"{name}.parquet",))
            for k, name in enumerate(MATRIX_COLUMNS)
        ]
        list(runner.stage("Writing matrices", spread_rows, steps, matrix_task_bytes(job)))
    return n_rows


def _write_parts(runner: Runner, outcome: Outcome, directory: Path) -> int:
    job, steps = runner.job, []
    directory.mkdir(exist_ok=True)
    for k, (tiles, n_rows) in enumerate(_parts(outcome.n_rows)):
        path, cuts = directory / f"part-{k:06}.parquet", {t: outcome.cuts[t] for t in tiles}
        steps.append(Step((k,), 1 + n_rows, (cuts, path), (path,)))

    def bars(step: Step) -> tuple:
        best = outcome.strongest
        return ([best.bars(job.layout.span(block)) for block in step.key],) if best else ()

    lost = [
        Step(tile, job.layout.pairs_in(tile), (tile, cut), (job.path("rows", *tile, cut),))
        for step in steps
        if not runner.is_done("write_rows", step)
        for tile, cut in step.arguments[0].items()
        if not job.path("rows", *tile, cut).exists()
    ]
    list(runner.stage("Recovering rows", restore_rows, lost, outcome.task_bytes, late=bars))

    task_bytes = publish_task_bytes(max(int(step.work) for step in steps))
    n_rows = 0
    for step, written in runner.stage("Writing pairs", write_rows, steps, task_bytes):
        n_rows += written
        for tile, cut in step.arguments[0].items():
            job.path("rows", *tile, cut).unlink(missing_ok=True)
    return n_rows


def write_rows(job: Job, tiles: dict[Tile, int], path: Path) -> int:
    names, adjusted, cut, bars = job.load("outcome")
    chosen = [_published(job, tile, kept_from, cut, bars) for tile, kept_from in tiles.items()]
    spans = [job.layout.span(block) for tile in tiles for block in tile] or [range(0)] * 2
    ranges = [(min(s.start for s in spans[k::2]), max(s.stop for s in spans[k::2])) for k in (0, 1)]
    rows = {
        name: np.concatenate([some[name] for some in chosen]) if chosen[1:] else column
        for name, column in (chosen[0].items() if chosen else ())
    }
    write_pairs(job, rows, names, adjusted, ranges, path)
    return len(rows.get("x", ()))


def write_pairs(
    job: Job, rows: Rows, names: pa.Array, adjusted: Adjusted, ranges: list[tuple], path: Path
) -> None:
    """Write rows whose x and y number the variables of the whole screen."""
    settings = job.settings
    multiscale = settings.kernel == "multiscale"
    schema = pairs_schema(
        exact=settings.exact, bounded_kernel=settings.kernel_is_bounded, multiscale=multiscale
    )
    columns = dict(zip(schema.names, (pa.array([], field.type) for field in schema), strict=True))
    if rows:
        columns |= rows
        for side, (start, stop) in zip("xy", ranges, strict=True):
            columns[side] = labels(rows[side] - start, names[start:stop])
        columns["pvalue"], columns["qvalue"] = adjusted.look_up(rows["step"])
        columns["method"] = labels(rows["method"], METHODS)
        if multiscale:
            columns["scale"] = labels(pa.array(rows["scale"], mask=rows["step"] < 0), [*MULTISCALE])
    metadata = {"estimator": settings.estimator, "kernel": settings.kernel}
    write_part(path, columns, schema, metadata | {"x_range": ranges[0], "y_range": ranges[1]})


def spread_rows(job: Job, staged: Path, column: str, rows: list, columns: list | None) -> None:
    write_matrix(staged / "pairs", staged / "matrix" / f"{column}.parquet", column, rows, columns)


def _published(job: Job, tile: Tile, kept_from: int, cut: int, bars: np.ndarray | None) -> Rows:
    rows = job.load("rows", *tile, kept_from)
    for side, block in zip("xy", tile, strict=True):
        rows[side] = rows[side] + np.int32(job.layout.edges[block])
    chosen = rows["step"] >= cut
    if bars is not None:
        chosen &= clears(rows["x"], rows["y"], rows["nhsic"], bars[rows["x"]], bars[rows["y"]])
    if chosen.all():
        return rows
    places = np.flatnonzero(chosen)
    return {name: column[places] for name, column in rows.items()}


def _parts(n_rows: dict[Tile, int]) -> Iterator[tuple[list[Tile], int]]:
    """Runs of tiles with their rows. There is always one, so that `pairs/` has a schema."""
    tiles: list[Tile] = []
    total = 0
    for tile, count in n_rows.items():
        if tiles and (total + count > PART_ROWS or len(tiles) == _PART_TILES):
            yield tiles, total
            tiles, total = [], 0
        tiles.append(tile)
        total += count
    yield tiles, total


def _variables(study: Study, factored: Factored) -> pd.DataFrame:
    variables = study.variables.reset_index(drop=True)
    screened = variables.index[variables["left_out"].isna()]
    middle = len(factored.rank) // 2
    return variables.drop(columns="left_out").assign(
        bandwidth=pd.Series(factored.bandwidth[middle], screened),
        rank=pd.Series(factored.rank[middle], screened, "Int32"),
        left_out=variables["left_out"].astype("string"),
    )


def _pvalue_counts(adjusted: Adjusted) -> pd.DataFrame:
    columns = pvalue_of(adjusted.steps), adjusted.qvalues, adjusted.counts
    return pd.DataFrame(
        {n: c[::-1] for n, c in zip(("pvalue", "qvalue", "count"), columns, strict=True)}
    )
