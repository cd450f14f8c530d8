"""A screen from start to finish."""

import math
import platform
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hsicscreen
from hsicscreen.errors import InputError
from hsicscreen.files import Location, cache
from hsicscreen.nulls.adjust import Adjusted
from hsicscreen.run import disk, memory
from hsicscreen.run.cluster import Workers, connect
from hsicscreen.run.job import NAMES, Job
from hsicscreen.run.leading import write_leads
from hsicscreen.run.progress import Progress
from hsicscreen.run.publishing import N_ROWS, write_summaries
from hsicscreen.run.reading import Ingested, input_files, read_tables, resamples_warnings
from hsicscreen.run.stages import dearest_stage, kept_share, stages_of, task_bytes
from hsicscreen.run.tasks import ResumingRunner
from hsicscreen.run.tiling import OUTCOME
from hsicscreen.settings import Settings
from hsicscreen.store.folder import claim
from hsicscreen.store.manifest import GapLeak, Input, Manifest, UntestedPair
from hsicscreen.store.scratch import Key, Scratch
from hsicscreen.tables import fingerprint
from hsicscreen.tables.formats import is_shared
from hsicscreen.tables.sharing import Readers

if TYPE_CHECKING:
    from distributed import Client

_INGESTED = Key[Ingested]("ingested")
#: Cores are idle while a table is opened, so a large one has some annexes start meanwhile.
_BYTES_PER_EARLY_ANNEX = 40 * 10**6


def run_screen(
    tables: dict[str, Any], settings: Settings, directory: Location, client: "Client | None"
) -> None:
    """Screen `tables`, which are named by role, into `directory`, or finish doing so."""
    with cache.limited(settings.cache):
        _run(tables, settings, directory, client)


def _run(
    tables: dict[str, Any], settings: Settings, directory: Location, client: "Client | None"
) -> None:
    files = input_files(tables)  # Before the fingerprints, which must be of what is then read.
    with claim(directory, _manifest(tables, settings), overwrite=settings.overwrite) as folder:
        if folder.is_complete:
            return
        scratch = Scratch(folder.scratch)
        with (
            Progress(folder, settings.progress) as progress,
            connect(settings, scratch.root, client, progress.say) as workers,
        ):
            with progress.stage("Reading", 1):
                if damaged := scratch.remove_damaged():
                    progress.say(f"Damaged scratch files, whose work is done again: {damaged}")
                if not scratch.has(_INGESTED):
                    _read(tables, files, settings, scratch, workers)
            ingested = scratch.load(_INGESTED)
            job = ingested.start(settings, scratch)
            for message in (*ingested.study.warnings, *resamples_warnings(job)):
                progress.say(message)
            _record_job(folder.manifest, job, ingested)
            task_bytes(workers.capacity, *dearest_stage(job), memory.driver(job))
            disk.refuse_too_little(job, kept_share(job, unknown=0))
            folder.begin()
            _run_stages(job, workers, progress)
            write_summaries(scratch, ingested.study.variables)
            _record_outcome(folder.manifest, job)
            if job.has_leads:
                _record_leads(folder.manifest, job, write_leads(job, ingested.study.variables))
        folder.publish()


def _read(
    tables: dict[str, Any], files: dict, settings: Settings, scratch: Scratch, workers: Workers
) -> None:
    input_bytes = sum(stamp.size for stamp in files.values())
    input_bytes += sum(4 * math.prod(getattr(table, "shape", [0])) for table in tables.values())
    peak = task_bytes(workers.capacity, "Reading", memory.reading(input_bytes), {})
    workers.start_annexes(input_bytes // _BYTES_PER_EARLY_ANNEX, peak)
    paths = [table for table in tables.values() if isinstance(table, Location)]
    read = partial(read_tables, tables["table"], settings, scratch)
    if not workers.can_see([file for file in files if isinstance(file, Path)]):
        ingested = read()
    elif len(paths) < len(tables) or (workers.capacity.threads > 1 and is_shared(tables["table"])):
        ingested = read(_readers(workers, peak))  # A table in memory is here already.
    else:
        ingested = workers.call(read, name="Reading")
    if changed := input_files(tables).items() ^ files.items():
        first = min(str(file) for file, _ in changed)
        raise InputError(f"{first} changed while it was read. Run again once it is written.")
    scratch.save(_INGESTED, ingested, scratch.values_files())


def _readers(workers: Workers, peak: int) -> Readers:
    def in_order(function: Callable[..., Any], calls: list[tuple]) -> list[Any]:
        found = workers.map(function, calls, task_bytes=peak, name="Reading")
        results = {id(call): result for call, result in found}
        return [results[id(call)] for call in calls]

    return Readers(in_order, workers.capacity.tasks_at_once(peak), workers.are_here)


def _run_stages(job: Job, workers: Workers, progress: Progress) -> None:
    stages = stages_of(job)
    are_apart = [stage.is_apart(job, workers.capacity.worker_threads) for stage in stages]
    for k, (stage, is_apart) in enumerate(zip(stages, are_apart, strict=True)):
        if not any(are_apart[k:]):
            workers.close_annexes()
        terms = stage.memory(job, kept_share(job, unknown=1))
        peak = task_bytes(workers.capacity, stage.title, terms, memory.driver(job))
        memory.make_room(peak)
        with ResumingRunner(job.scratch, workers, progress, stage.title, peak, is_apart) as runner:
            stage.run(job, runner)
        disk.refuse_too_little(job, kept_share(job, unknown=0))


def _record_job(manifest: Manifest, job: Job, ingested: Ingested) -> None:
    study, design = ingested.study, ingested.design
    manifest.n_samples, manifest.n_variables = study.n_samples, job.pairs.n_variables
    manifest.n_left, manifest.n_pairs = study.n_left, job.n_pairs
    manifest.notes, manifest.read_as = list(study.notes), list(study.read_as)
    if study.sets and (sharing := replace(job.pairs, near=None).n_pairs - job.pairs.n_pairs):
        manifest.notes.append(f"Pairs of sets that share a member, and are no test: {sharing:,}.")
    manifest.covariates, manifest.sampling = list(study.covariate_names), study.sampling
    manifest.gap_leaks = [GapLeak(variable=x, target=y, r2=r2) for x, y, r2 in study.leaks]
    manifest.layout = {"block_edges": job.pairs.edges}
    if design.adjusts:
        manifest.freedom = round(design.freedom * (1 - design.projected_share))


def _record_outcome(manifest: Manifest, job: Job) -> None:
    outcome, names = job.scratch.load(OUTCOME), job.scratch.load(NAMES)["name"]
    adjusted = outcome.adjusted
    manifest.untested = [
        UntestedPair(x=names[x].as_py(), y=names[y].as_py(), n=n)
        for x, y, n in outcome.untested.tolist()
    ]
    manifest.n_tests, manifest.n_rows = int(adjusted.counts.sum()), job.scratch.load(N_ROWS)
    manifest.n_discoveries = adjusted.discoveries(job.settings.alpha)


def _record_leads(manifest: Manifest, job: Job, adjusted: Adjusted) -> None:
    manifest.n_leads = int(adjusted.counts.sum())
    manifest.n_lead_discoveries = adjusted.discoveries(job.settings.alpha)


def _manifest(tables: dict[str, Any], settings: Settings) -> Manifest:
    libraries = ("numpy", "scipy", "numba", "pyarrow", "pandas")
    return Manifest(
        format="hsicscreen",
        settings=settings.recorded(),
        estimator=settings.estimator,
        seed=settings.seed,
        has_r2=settings.has_r2,
        inputs={
            role: Input(
                path=str(table) if isinstance(table, Location) else None,
                fingerprint=fingerprint(table),
            )
            for role, table in tables.items()
        },
        versions={
            "hsicscreen": hsicscreen.__version__,
            "python": platform.python_version(),
            **{name: import_module(name).__version__ for name in libraries},
        },
    )
