"""Screen from a bucket to a bucket on a scheduler and two workers that share no folder.

    python benchmarks/bucket.py [SAMPLES VARIABLES [options of `hsicscreen run`]]

moto serves as S3 on loopback, on the same cores. The driver, the scheduler and each worker have a
mount namespace, with an empty disk of their own for their working, home and temporary folders.
Every screen must have exactly the rows of a local one.
"""

import os
import resource
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import mean

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
from cloud import Cloud, assert_same_rows, can_mount
from interruptions import running, write_table

#: A process is hit as this many results of tiles have been saved.
MIDWAY = 3


def finish(process: object) -> None:
    _, said = process.communicate()
    assert process.returncode == 0, said


def midway(cloud: Cloud) -> threading.Event:
    reached, saved = threading.Event(), []

    def watch(_key: str, method: str, path: str) -> None:
        if method == "PUT" and "/tested-" in path:
            saved.append(path)
        if len(saved) >= MIDWAY:
            reached.set()

    cloud.watch = watch
    return reached


def cpu_seconds(processes: list) -> float:
    """Of this process, which is the store, of its children that have ended, and of `processes`."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    living = (sum(psutil.Process(p.pid).cpu_times()[:2]) for p in processes)
    return sum(usage.ru_utime + usage.ru_stime for usage in usages) + sum(living)


def main(cloud: Cloud, samples: int, variables: int, options: list[str]) -> None:
    table = write_table(cloud.directory / "table.parquet", samples, variables)
    cloud.s3.put_object(Bucket="lab", Key="table", Body=table.read_bytes())
    small = write_table(cloud.directory / "small.parquet", samples, 20)
    cloud.s3.put_object(Bucket="lab", Key="small", Body=small.read_bytes())
    cluster = [cloud.start_scheduler(), *map(cloud.start_worker, ["worker-1", "worker-2"])]
    with cloud.running("small", "warm", *options) as driver:  # The cluster has started.
        finish(driver)
    local = cloud.directory / "local"

    def screen(out: str) -> None:
        with cloud.running("table", out, *options) as driver:
            finish(driver)

    def screen_locally() -> None:
        with running(table, local, *options, "--workers", "2", until=None) as driver:
            finish(driver)

    def timed(run: object) -> tuple[float, float]:
        start, cpu = time.perf_counter(), cpu_seconds(cluster)
        run()
        return time.perf_counter() - start, cpu_seconds(cluster) - cpu

    def compare(out: str, title: str) -> None:
        assert_same_rows(cloud.download(out), local)
        print(f"{title}: same rows", flush=True)

    wall, cpu = timed(screen_locally)
    print(f"Local, on two threads: {wall:.1f} s, {cpu:.1f} s of CPU")
    cloud.requests.clear()
    own, (seconds, used) = time.process_time(), timed(lambda: screen("unbroken"))
    fetches = cloud.fetches("/block-")
    print(
        f"From a bucket to a bucket: {seconds:.1f} s ({seconds / wall:.2f} times), {used:.1f} s of"
        f" CPU, of which {time.process_time() - own:.1f} s are moto's. {cloud.requests.total()}"
        f" requests. A worker fetched a block {mean(fetches):.2f} times, at most {max(fetches)}."
    )
    compare("unbroken", "Unbroken")

    cloud.failing_share = 1 / 20
    with cloud.running("table", "broken", *options) as driver:
        midway(cloud).wait()
    with cloud.running("table", "broken", *options) as driver:
        midway(cloud).wait()
        cluster[1].kill()
        finish(driver)
    compare("broken", f"A killed driver, a killed worker and {cloud.n_failed} failed requests")

    cloud.failing_share = 0
    cloud.start_worker("worker-3")
    with cloud.running("table", "stale", *options, "--seed", "1") as stale:
        midway(cloud).wait()
        stale.send_signal(signal.SIGSTOP)
        with cloud.running("table", "stale", *options, "--overwrite") as driver:
            finish(driver)
        stale.send_signal(signal.SIGCONT)
        assert "taken over" in stale.communicate()[1]
    compare("stale", "A driver that was stopped, replaced and woken")


if __name__ == "__main__":
    assert can_mount(), "This needs `unshare -rm`."
    samples, variables, *options = sys.argv[1:] or ["1000", "12000", "--max-q", "0.05"]
    with tempfile.TemporaryDirectory() as name, Cloud(Path(name)) as cloud:
        main(cloud, int(samples), int(variables), options)
