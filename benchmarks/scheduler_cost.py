"""What running tasks costs a screen: starting, one round trip, and CPU time for each task.

    python benchmarks/scheduler_cost.py

With worker processes, the driver holds a client and another process holds the scheduler, as under
a batch queue. The CPU time of each for a task bounds how many tasks a cluster can be fed.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from hsicscreen.run.cluster import Workers, connect
from hsicscreen.settings import Settings, resolve

STARTS, TASKS = 5, 2000
#: A screen's task carries the settings and block edges, and returns counts of p-values.
SENT_BYTES, RETURNED_BYTES = 5_000, 50_000


def task(_: bytes) -> bytes:
    return bytes(RETURNED_BYTES)


def first_result(settings: Settings, directory: Path) -> float:
    """Seconds to start, run one task and close."""
    start = time.perf_counter()
    with connect(settings, directory) as workers:
        workers.call(task, b"")
    return time.perf_counter() - start


def run(workers: Workers, n_tasks: int) -> np.ndarray:
    """Milliseconds for each task: on the wall, of the driver's CPU, and of the scheduler's."""
    schedulers = psutil.Process().children()

    def clocks() -> np.ndarray:
        scheduling = sum(sum(process.cpu_times()[:2]) for process in schedulers)
        return np.array([time.perf_counter(), time.process_time(), scheduling])

    start = clocks()
    for _ in workers.map(task, ((bytes(SENT_BYTES),) for _ in range(n_tasks)), task_bytes=0):
        pass
    return (clocks() - start) / n_tasks * 1e3


def main(directory: Path) -> None:
    for kind in ("threads", "processes"):
        settings = resolve({"processes": kind == "processes"})
        seconds = statistics.median(first_result(settings, directory) for _ in range(STARTS))
        with connect(settings, directory) as workers:
            alone = statistics.median(run(workers, 1)[0] for _ in range(50))
            before = psutil.Process().memory_info().rss
            wall, driver, scheduler = run(workers, TASKS)
            growth = (psutil.Process().memory_info().rss - before) / 1e6
        print(
            f"{kind}: starting, one task and closing {seconds * 1e3:.1f} ms; one task alone"
            f" {alone:.2f} ms; among {TASKS:,}, each takes {wall:.2f} ms, {scheduler:.2f} ms of the"
            f" scheduler's CPU and {driver:.2f} ms of the driver's, which grows by {growth:.0f} MB"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
