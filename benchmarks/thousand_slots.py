"""A simulation: how busy the driver and Dask's scheduler keep 1,000 slots.

    python benchmarks/thousand_slots.py [SAMPLESxVARIABLES ...] [--stretch K]

The scheduler, 20 worker processes of 50 threads, the driver's code and its scratch files are real.
So are the tasks that merge results and write rows. Every other task sleeps for as long as its
arithmetic would take, and returns a copy of a real result. Both come from a small real screen with
the same samples and blocks. No table is read and no block is fetched, and all processes share this
machine's cores for their own work. --stretch makes every sleep K times as long, which stands for K
times the CPU in all of them.
"""

import argparse
import asyncio
import logging
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import dask
import numpy as np
import psutil
from distributed import Worker
from measure import normal_table

from hsicscreen.nulls.pool import Counts
from hsicscreen.run import screen
from hsicscreen.run.cluster import connect, one_blas_thread
from hsicscreen.run.cluster.private import private_client
from hsicscreen.run.job import Described
from hsicscreen.run.progress import Progress
from hsicscreen.run.reading import read_tables
from hsicscreen.run.rows import KEEP_ALL
from hsicscreen.run.stages import stages_of
from hsicscreen.run.swaths import Bundle, Tested, bundles_of
from hsicscreen.run.tasks import Batching, ResumingRunner, run_task
from hsicscreen.settings import resolve
from hsicscreen.store.folder import claim
from hsicscreen.store.scratch import Key, Scratch

WORKERS, THREADS = 20, 50
SLOTS = WORKERS * THREADS
SHAPES = "100x1000000", "1000x200000"
OPTIONS = {"max_q": 0.05, "progress": False}
#: Two blocks of the largest size, on either side of the small screen.
SMALL_SIDE = 3072
#: The tasks that sleep, by the first word of their keys.
SLEEPERS = "described", "pool", "pilot", "tails", "factored", "tested"


def kind_of(task):
    return task.key.name.partition("-")[0]


class Rehearsal:
    """Runs tasks here, and notes for each kind its CPU time, its work and a result."""

    batching = Batching(slots=1)

    def __init__(self, scratch):
        self.scratch, self.seconds, self.work, self.results = scratch, Counter(), Counter(), {}

    def expect(self, tasks):
        pass

    def __call__(self, tasks):
        for subject, task in tasks.items():
            start, result = time.thread_time(), run_task(self.scratch, replace(task, spends=()))
            self.seconds[kind_of(task)] += time.thread_time() - start
            self.work[kind_of(task)] += task.work
            self.results.setdefault(kind_of(task), result)
            yield subject, result


def rehearse(n, folder):
    """The small screen, once it is read, and its second run: the first loads compiled code."""
    table, scratch = normal_table(n, 2 * SMALL_SIDE), Scratch(folder)
    table[:, SMALL_SIDE : SMALL_SIDE + 10] += 3 * table[:, 100:110]
    settings = resolve(OPTIONS | {"against": table[:, SMALL_SIDE:]})
    ingested = read_tables(table[:, :SMALL_SIDE], settings, scratch)
    job = ingested.start(settings, scratch)
    for rehearsal in Rehearsal(scratch), Rehearsal(scratch):
        for stage in stages_of(job):
            stage.run(job, rehearsal)
    print(f"A tile of {n:,} samples takes {rehearsal.seconds['tested'] / job.pairs.n_tiles:.3f} s")
    return ingested, rehearsal


def enlarged(ingested, variables):
    listing = ingested.study.variables.iloc[np.zeros(variables, int)].reset_index(drop=True)
    listing["name"] = [f"v{k}" for k in range(variables)]
    return replace(
        ingested,
        study=replace(ingested.study, variables=listing, n_left=None),
        genome=replace(ingested.genome, design=np.zeros(variables, np.int16)),
    )


def pretend(scratch, key, seconds, call, saves):
    """In place of a task's arithmetic. Making up its result is a part of those seconds."""
    end = time.monotonic() + seconds
    time.sleep(seconds / 2)
    result = made_up(scratch, key, call, saves)
    time.sleep(max(0, end - time.monotonic()))
    return result


def made_up(scratch, key, call, saves):
    """Swaths save the rows of one real tile, too."""
    result = scratch.load(key)
    if saves:
        scratch.save(saves, None)
    if isinstance(result, Described):
        some = np.arange(len(call.args[3])) % len(result.depths)
        arrays = {k: v[some] for k, v in vars(result).items() if isinstance(v, np.ndarray)}
        return replace(result, **arrays)
    if isinstance(result, Tested):
        ledger, rows = call.args[0].copy(), scratch.load(Key("real-rows"))
        ledger["dropped"], ledger["rows"][0] = KEEP_ALL - 1, len(rows["x"])
        ledger["first"][0] = ledger["last"][0] = ledger["number"][0]
        scratch.save(*bundles_of(ledger), Bundle(ledger[:1], rows))
        return Tested(
            Counts(result.steps.keys, result.steps.counts * len(ledger)), ledger, result.untested
        )
    return result


def sleeping_runner(rehearsal, stretch, slept, n_tasks):
    class Sleeping(ResumingRunner):
        def __call__(self, tasks):
            self.is_apart = False  # Sleep holds no GIL.
            n_tasks[self.title] += len(tasks)
            return super().__call__({s: self.asleep(task) for s, task in tasks.items()})

        def asleep(self, task):
            if (kind := kind_of(task)) not in SLEEPERS:
                return task
            like = kind if rehearsal.work[kind] else "described"
            seconds = stretch * task.work * rehearsal.seconds[like] / rehearsal.work[like]
            slept[self.title] += seconds
            real = Key(f"real-{kind}")
            return replace(
                task, call=partial(pretend, self.scratch, real, seconds, task.call, task.saves)
            )

    return Sleeping


def simulate(n, variables, stretch, client, folder):
    (folder / "small").mkdir(parents=True)
    ingested, rehearsal = rehearse(n, folder / "small")
    settings, slept, n_tasks = resolve(OPTIONS), Counter(), Counter()
    screen.ResumingRunner = sleeping_runner(rehearsal, stretch, slept, n_tasks)
    with claim(folder / "out", screen._manifest({}, settings), overwrite=False) as out:
        scratch = Scratch(out.scratch)
        for kind, result in ({"factored": 1} | rehearsal.results).items():
            scratch.save(Key(f"real-{kind}"), result)
        bundle = min(bundles_of(rehearsal.results["tested"].ledger), key=str)
        scratch.save(Key("real-rows"), rehearsal.scratch.load(bundle).columns)
        job = enlarged(ingested, variables).start(settings, scratch)
        with Progress(out, False) as progress, connect(settings, scratch.root, client) as workers:
            start, before = time.perf_counter(), cpu_seconds()
            screen._run_stages(job, workers, progress)
            wall, cpu = time.perf_counter() - start, cpu_seconds() - before
        print(f"{n:,} × {variables:,}: {job.pairs.n_tiles:,} tiles")
        for title, seconds in out.manifest.timings.items():
            busy = slept[title] / SLOTS / seconds
            print(f"  {title:<18}{n_tasks[title]:>6,} tasks{seconds:7.2f} s{busy:5.0%} busy")
    print(f"  All stages: {wall:.1f} s, {sum(slept.values()) / SLOTS / wall:.0%} busy")
    print("  CPU seconds: driver {:.1f}, scheduler {:.1f}, workers {:.1f}".format(*cpu))
    print(f"  The driver's peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


def cpu_seconds():
    """Of the driver, of the scheduler, and of all workers."""
    driver = psutil.Process()
    groups = [driver], driver.children(), driver.children(recursive=True)
    own, children, all_below = (sum(sum(p.cpu_times()[:2]) for p in group) for group in groups)
    return np.array([own, children, all_below - children])


def work(address, security, folder):
    async def serve():
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
        options |= {"nthreads": THREADS, "memory_limit": 0, "local_directory": folder}
        async with Worker(address, security=security, **options) as worker:
            await worker.finished()

    dask.config.set(
        {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
    )
    logging.disable(logging.WARNING)
    with one_blas_thread():
        Counts.sum([])  # A worker's first compiled call is start-up.
        asyncio.run(serve())


@contextmanager
def cluster(folder):
    forks = multiprocessing.get_context("forkserver")
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    forks.set_forkserver_preload([__name__, "scipy.linalg"])
    with private_client(folder, 0, dashboard=False, host="127.0.0.1") as client:
        arguments = client.scheduler.address, client.security, folder
        workers = [forks.Process(target=work, args=arguments) for _ in range(WORKERS)]
        try:
            for worker in workers:
                worker.start()
            client.wait_for_workers(WORKERS, timeout=300)
            yield client
        finally:
            for worker in workers:
                worker.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    parser.add_argument("--stretch", type=float, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, cluster(Path(name)) as client:
        for shape in arguments.shapes:
            simulate(*map(int, shape.split("x")), arguments.stretch, client, Path(name) / shape)


if __name__ == "__main__":
    import thousand_slots  # Tasks then name their functions, as real ones do.

    thousand_slots.main()
