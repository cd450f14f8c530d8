"""What a screen will cost, from a short trial on its own data."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hsicscreen.run import sizes
from hsicscreen.run.cluster import PROCESS_BYTES, local_capacity, one_blas_thread
from hsicscreen.run.job import Job, is_categorical
from hsicscreen.run.publishing import PART_ROWS
from hsicscreen.run.reading import read_study, resamples_warning
from hsicscreen.run.trial import Trial, try_out, warm_up
from hsicscreen.settings import Settings
from hsicscreen.statistic.factors import SHORT
from hsicscreen.store.schema import MATRIX_LIMIT
from hsicscreen.store.status import format_duration

#: Variables on either side of the trial's tile: enough for products to run at their usual speed.
_TRIAL_SIDE = 500
#: Importing the libraries, and starting and closing a cluster.
_START_SECONDS = 2.5
_SECONDS_PER_MATRIX_COLUMN = 2e-4


@dataclass(frozen=True)
class Plan:
    """The estimated cost of a screen. Printing it gives a summary."""

    n_samples: int
    n_variables: int
    n_pairs: int
    #: Mean features per variable, for the test and for the estimates.
    test_rank: float
    rank: float
    n_rows: int
    #: Tasks at once, and the peak memory of all of them together.
    workers: int
    memory_bytes: int
    #: At the peak, with scratch files, and when the screen is complete.
    disk_bytes: int
    output_bytes: int
    seconds: float
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        peak, output = sizes.readable(self.disk_bytes), sizes.readable(self.output_bytes)
        lines = {
            "Data": f"{self.n_samples:,} samples × {self.n_variables:,} variables",
            "Pairs": f"{self.n_pairs:,}, of which about {self.n_rows:,} are kept",
            "Ranks": f"{self.test_rank:.1f} features each to test, {self.rank:.1f} to estimate",
            "Memory": f"{sizes.readable(self.memory_bytes)} at the peak",
            "Disk": f"{peak} at the peak, {output} at the end",
            "Time": f"{format_duration(self.seconds)}, with {self.workers} tasks at once",
        }
        return "\n".join([*(f"{name:<8}{text}" for name, text in lines.items()), *self.warnings])


def plan_screen(table: Any, settings: Settings, directory: Path) -> Plan:
    """Read the table into `directory`, which must be empty, and try a tile of it."""
    start = time.perf_counter()
    study, design = read_study(table, settings, directory)
    reading = time.perf_counter() - start
    job = Job.of(study, settings, directory)
    value_bytes = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())

    left, right = _trial_variables(job)
    sides = [np.vstack([job.values.read(v, v + 1) for v in side]) for side in (left, right)]
    categorical = is_categorical(study)[[*left, *right]]
    with one_blas_thread():
        warm_up(job)
        trial = try_out(job, design, (sides[0], sides[1]), categorical)

    layout, n_variables = job.layout, job.layout.edges[-1]
    bytes_per_variable = trial.factored.block_bytes / max(len(left), len(right))
    task_bytes = _task_bytes(job, trial, int(bytes_per_variable * layout.block_size))
    workers, processes = _workers(job, task_bytes)
    in_scratch = sizes.least_rows(job) if settings.top_k else trial.kept_share * layout.n_pairs
    n_rows = trial.published_share * layout.n_pairs
    if settings.top_k:
        n_rows = min(n_rows, 0.75 * settings.top_k * n_variables)
    disk_bytes = value_bytes + int(bytes_per_variable * n_variables)
    disk_bytes += sizes.scratch_row_bytes(job, in_scratch) + sizes.count_bytes(job)
    output_bytes, matrix_seconds = sizes.parquet_bytes(job, n_rows), 0.0
    if layout.longest_side <= MATRIX_LIMIT:
        output_bytes += sizes.matrix_bytes(job, n_rows)
        matrix_seconds = _SECONDS_PER_MATRIX_COLUMN * n_variables
    disk_bytes += output_bytes - sizes.parquet_bytes(job, n_rows)

    warnings = [*study.warnings, *study.notes, *filter(None, [resamples_warning(job)])]
    if disk_bytes > (free := shutil.disk_usage(Path.cwd()).free):
        warnings.append(f"This disk has only {sizes.readable(free)} free. See --max-q and --top-k.")
    return Plan(
        n_samples=study.n_samples,
        n_variables=n_variables,
        n_pairs=layout.n_pairs,
        test_rank=float(trial.factored.head_rank.sum(axis=0).mean()),
        rank=float(trial.factored.rank.sum(axis=0).mean()),
        n_rows=round(n_rows),
        workers=workers,
        memory_bytes=processes * PROCESS_BYTES + workers * task_bytes,
        disk_bytes=disk_bytes,
        output_bytes=output_bytes,
        seconds=_START_SECONDS + reading + matrix_seconds + _shared(job, trial, workers, processes),
        warnings=tuple(warnings),
    )


def _trial_variables(job: Job) -> tuple[np.ndarray, np.ndarray]:
    layout, rng = job.layout, np.random.default_rng(0)
    if layout.left_blocks is None:
        sides = np.array_split(rng.permutation(layout.edges[-1]), 2)
    else:
        whole = np.split(np.arange(layout.edges[-1]), [layout.edges[layout.left_blocks]])
        sides = [rng.permutation(side) for side in whole]
    most = min(_TRIAL_SIDE, layout.block_size)
    return sides[0][:most], sides[1][:most]


def _task_bytes(job: Job, trial: Trial, block_bytes: int) -> int:
    share = trial.kept_share
    part_rows = min(share * job.layout.n_pairs, max(PART_ROWS, share * job.layout.tile_pairs))
    return max(
        sizes.factor_task_bytes(job, block_bytes),
        sizes.shard_task_bytes(job, block_bytes),
        sizes.tile_task_bytes(job, block_bytes, share),
        sizes.publish_task_bytes(part_rows),
    )


def _workers(job: Job, task_bytes: int) -> tuple[int, int]:
    """Tasks at once, and the processes that run them."""
    if cluster := job.settings.cluster:
        each = min(cluster.cores, max(1, (cluster.memory - PROCESS_BYTES) // task_bytes))
        return cluster.jobs * each, cluster.jobs
    capacity = local_capacity(job.settings)
    return capacity.tasks_at_once(task_bytes), capacity.processes


def _shared(job: Job, trial: Trial, workers: int, processes: int) -> float:
    """The stages' time when the workers share them."""
    layout, seconds = job.layout, dict(trial.seconds)
    factoring = min(workers, layout.n_blocks, processes if job.n_samples <= SHORT else workers)
    factors = seconds.pop("factors") / factoring
    pairs = seconds.pop("pairs") / min(workers, max(1, layout.n_pairs / layout.tile_pairs))
    return factors + pairs + sum(seconds.values()) / workers
