"""A screen from start to finish."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hsicscreen
from hsicscreen.errors import InputError
from hsicscreen.nulls.pool import Counts
from hsicscreen.run.calibrating import calibrate
from hsicscreen.run.cluster import Workers, connect
from hsicscreen.run.factoring import factor_all
from hsicscreen.run.job import Job, Runner, is_categorical
from hsicscreen.run.progress import Progress
from hsicscreen.run.publishing import publish
from hsicscreen.run.reading import file_stamps, read_study, resamples_warning
from hsicscreen.run.sizes import (
    factor_task_bytes,
    least_rows,
    refuse_too_little_disk,
    tile_task_bytes,
)
from hsicscreen.run.tiling import first_cut, kept_share, screen_tiles
from hsicscreen.settings import Settings
from hsicscreen.statistic.design import Design
from hsicscreen.store import scratch
from hsicscreen.store.atomic import discard
from hsicscreen.store.folder import Folder, claim
from hsicscreen.store.manifest import Input, Manifest
from hsicscreen.tables import fingerprint
from hsicscreen.tables.study import Study

if TYPE_CHECKING:
    from distributed import Client


def run_screen(
    tables: dict[str, Any], settings: Settings, directory: Path, client: "Client | None"
) -> None:
    """Screen `tables`, which are named by role, into `directory`, or finish doing so."""
    stamps = {role: file_stamps(table) for role, table in tables.items()}
    with claim(directory, _manifest(tables, settings), overwrite=settings.overwrite) as folder:
        if folder.is_complete:
            return
        with (
            Progress(folder, settings.progress) as progress,
            connect(settings, folder.scratch, client, progress.say) as workers,
        ):
            with progress.stage("Reading", 1):
                if damaged := scratch.remove_damaged(folder.scratch):
                    progress.say(f"Damaged scratch files, whose work is done again: {damaged}")
                study, design = _study(tables, stamps, settings, folder, workers)
            job = Job.of(study, settings, folder.scratch)
            for message in (*study.warnings, *filter(None, [resamples_warning(job)])):
                progress.say(message)
            _stages(Runner(job, workers, progress), study, design, folder)
        folder.publish()


def _study(
    tables: dict[str, Any],
    stamps: dict[str, Any],
    settings: Settings,
    folder: Folder,
    workers: Workers,
) -> tuple[Study, Design]:
    path = folder.scratch / f"study{scratch.SUFFIX}"
    if path.exists():
        return scratch.load(path)
    for abandoned in folder.scratch.glob("values-*"):
        discard(abandoned)
    arguments = tables["table"], settings, folder.scratch
    if all(isinstance(table, Path) for table in tables.values()):
        read = workers.call(read_study, *arguments)
    else:  # A table in memory is here already.
        read = read_study(*arguments)
    for role, table in tables.items():
        if file_stamps(table) != stamps[role]:
            raise InputError(f"{table} changed while it was read. Run again once it is written.")
    values = folder.scratch.glob("values-*/**/*")
    scratch.save(path, read, filter(Path.is_file, values))
    return read


def _stages(runner: Runner, study: Study, design: Design, folder: Folder) -> None:
    job, manifest = runner.job, folder.manifest
    manifest.n_samples, manifest.n_variables = study.n_samples, job.layout.edges[-1]
    manifest.n_left, manifest.n_pairs = study.n_left, job.layout.n_pairs
    manifest.notes, manifest.read_as = list(study.notes), list(study.read_as)
    manifest.covariates = list(study.covariate_names)
    if design.adjusts:
        manifest.freedom = round(design.freedom * (1 - design.projected_share))
    manifest.layout = {"block_edges": job.layout.edges}
    refuse_too_little_disk(job, least_rows(job))
    runner.workers.capacity.tasks_at_once(factor_task_bytes(job))
    folder.begin()
    job.save(design, "design")

    factored = factor_all(runner, is_categorical(study))
    pilot = calibrate(runner, factored) if job.settings.null == "pooled" else Counts.sum([])
    cut = first_cut(job, pilot)
    share = kept_share(pilot, cut)
    if job.settings.top_k is None:
        refuse_too_little_disk(job, share * job.layout.n_pairs)
    outcome = screen_tiles(runner, cut, tile_task_bytes(job, factored.block_bytes, share))
    manifest.n_tests = int(outcome.adjusted.counts.sum())
    manifest.n_discoveries = outcome.adjusted.discoveries(job.settings.alpha)
    manifest.n_rows = publish(runner, study, factored, outcome, folder.staged)


def _manifest(tables: dict[str, Any], settings: Settings) -> Manifest:
    libraries = ("numpy", "scipy", "numba", "pyarrow", "pandas")
    return Manifest(
        format="hsicscreen",
        settings=settings.recorded(),
        estimator=settings.estimator,
        seed=settings.seed,
        inputs={
            role: Input(
                path=str(table) if isinstance(table, Path) else None, fingerprint=fingerprint(table)
            )
            for role, table in tables.items()
        },
        versions={
            "hsicscreen": hsicscreen.__version__,
            "python": platform.python_version(),
            **{name: version(name) for name in libraries},
        },
    )
