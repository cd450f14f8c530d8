"""What a screen will cost, from a short trial on its own data."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hsicscreen.files import size_of
from hsicscreen.run import disk, memory
from hsicscreen.run.cluster import PROCESS_BYTES, Capacity, local_capacity
from hsicscreen.run.job import DESCRIBED, FACTOR_BYTES, Job
from hsicscreen.run.publishing import expected_rows
from hsicscreen.run.reading import read_tables, resamples_warnings
from hsicscreen.run.stages import dearest_stage, has_matrices, kept_share, stages_of, task_bytes
from hsicscreen.run.trial import try_out
from hsicscreen.settings import Settings
from hsicscreen.statistic.adjustment import SHORT
from hsicscreen.store.scratch import Scratch
from hsicscreen.store.status import format_duration

#: Importing the libraries, and loading compiled code.
_START_SECONDS = 1.3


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
        peak, output = disk.readable(self.disk_bytes), disk.readable(self.output_bytes)
        lines = {
            "Data": f"{self.n_samples:,} samples × {self.n_variables:,} variables",
            "Pairs": f"{self.n_pairs:,}, of which about {self.n_rows:,} are kept",
            "Ranks": f"{self.test_rank:.1f} features each to test, {self.rank:.1f} to estimate",
            "Memory": f"{disk.readable(self.memory_bytes)} at the peak",
            "Disk": f"{peak} at the peak, {output} at the end",
            "Time": f"{format_duration(self.seconds)}, with {self.workers} tasks at once",
        }
        return "\n".join([*(f"{name:<8}{text}" for name, text in lines.items()), *self.warnings])


def plan_screen(table: Any, settings: Settings, directory: Path) -> Plan:
    """Read the table into `directory`, which must be empty, and try a tile of it."""
    scratch, start = Scratch(directory), time.perf_counter()
    ingested = read_tables(table, settings, scratch)
    job, reading = ingested.start(settings, scratch), time.perf_counter() - start
    _workers(job)  # A trial, too, must fit in memory.
    seconds = try_out(job)

    pairs, described = job.pairs, scratch.load(DESCRIBED)
    share, n_rows = kept_share(job, unknown=1), expected_rows(job)
    workers, processes, memory_bytes = _workers(job)
    factoring = min(workers, len(pairs.blocks), processes if job.n_samples <= SHORT else workers)
    working = (seconds.pop("Making features") + seconds.pop("Factoring")) / factoring
    working += sum(seconds.values()) / min(workers, pairs.n_tiles)

    matrix_bytes = disk.matrix_bytes(job, n_rows) if has_matrices(job) else 0
    disk_bytes = sum(map(size_of, scratch.values_files())) + matrix_bytes
    block_bytes = described.block_bytes + (scratch.has(FACTOR_BYTES) and scratch.load(FACTOR_BYTES))
    disk_bytes += block_bytes * pairs.n_variables // max(pairs.widest)
    disk_bytes += disk.rows_bytes(job, share)
    warnings = [*ingested.study.warnings, *ingested.study.notes, *resamples_warnings(job)]
    if disk_bytes > (free := shutil.disk_usage(Path.cwd()).free):
        warnings.append(f"This disk has only {disk.readable(free)} free. See --max-q and --top-k.")
    return Plan(
        n_samples=job.n_samples,
        n_variables=pairs.n_variables,
        n_pairs=job.n_pairs,
        test_rank=float(described.depths[:, -1].mean()),
        rank=job.footprint.rank,
        n_rows=round(n_rows),
        workers=workers,
        memory_bytes=memory_bytes,
        disk_bytes=disk_bytes,
        output_bytes=disk.parquet_bytes(job, n_rows) + matrix_bytes,
        seconds=_START_SECONDS + reading + working,
        warnings=tuple(warnings),
    )


def _workers(job: Job) -> tuple[int, int, int]:
    """Tasks at once, the processes that run them, and the peak memory of all."""
    title, terms = dearest_stage(job)
    if cluster := job.settings.cluster:
        peak, copies = int(sum(terms.values())), cluster.jobs
        usable = max(cluster.memory, PROCESS_BYTES + peak)
        capacity = Capacity(cluster.cores, cluster.cores, usable, usable, 1, cluster.cores)
    else:
        capacity, copies = local_capacity(job.settings), 1
        peak = task_bytes(capacity, title, terms, memory.driver(job))
    is_apart = any(stage.is_apart(job, capacity.worker_threads) for stage in stages_of(job))
    workers = copies * capacity.tasks_at_once(peak)
    processes = copies * (capacity.processes + is_apart * capacity.annexes_per_worker(peak))
    return workers, processes, processes * PROCESS_BYTES + workers * peak
