"""The cores and memory that a run may use, and how many tasks fit in them."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from hsicscreen.errors import InputError
from hsicscreen.settings import Settings

#: Python with NumPy, pandas, Arrow and numba loaded, before any task.
PROCESS_BYTES = 300 * 10**6
#: The process that holds Dask's scheduler and nannies.
_SCHEDULER_BYTES = 100 * 10**6

#: Where Slurm, PBS, SGE and LSF state a job's cores. Not every site also enforces them.
_CORE_VARIABLES = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NCPUS",
    "NSLOTS",
    "LSB_DJOB_NUMPROC",
)
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
#: The hard and the soft limit, in versions 2 and 1 of control groups.
_MEMORY_FILES = "memory.max", "memory.high", "memory.limit_in_bytes", "memory.soft_limit_in_bytes"


@dataclass(frozen=True)
class Capacity:
    """What the workers offer a run. Sizes are in bytes."""

    #: The most tasks at once, and the threads that would take more if they were sent.
    threads: int
    offered: int
    #: For the whole run, and for its smallest worker process.
    memory: int
    worker_memory: int
    processes: int
    #: Of the worker process with the fewest.
    worker_threads: int

    def tasks_at_once(self, task_bytes: int) -> int:
        """How many tasks with this peak can run together."""
        overhead = self.processes * PROCESS_BYTES
        if self.memory < overhead + task_bytes:
            raise _too_little("the run", self.memory, overhead + task_bytes, "--memory")
        return min(self.threads, (self.memory - overhead) // max(task_bytes, 1))

    def tasks_per_worker(self, task_bytes: int) -> int:
        """How many of them the smallest worker can hold."""
        if self.worker_memory < PROCESS_BYTES + task_bytes:
            setting = "the workers' memory limit (`memory` under [cluster], or --memory-limit)"
            raise _too_little("a worker", self.worker_memory, PROCESS_BYTES + task_bytes, setting)
        return (self.worker_memory - PROCESS_BYTES) // max(task_bytes, 1)

    def annexes_per_worker(self, task_bytes: int) -> int:
        """One for each of a worker's tasks but the first, as far as the tasks leave memory."""
        tasks = min(self.worker_threads, self.tasks_at_once(task_bytes))
        spare = min(self.worker_memory, self.memory * self.worker_threads // self.offered)
        return max(0, min(tasks - 1, (spare - tasks * task_bytes) // PROCESS_BYTES - 1))


def _too_little(who: str, has: int, needs: int, setting: str) -> InputError:
    return InputError(
        f"Not enough memory: {who} needs {needs / 1e6:,.0f} MB to run one task at a time, and may"
        f" use {has / 1e6:,.0f} MB. Raise {setting}."
    )


def local_capacity(settings: Settings) -> Capacity:
    """What this machine offers: the threads and memory asked for, or else those allotted."""
    threads = settings.workers or _allotted_cores()
    memory = int(settings.memory or allotted_memory())
    if not settings.has_local_cluster:
        return Capacity(threads, threads, memory, memory, processes=1, worker_threads=threads)
    # Leave at least half of the memory to the tasks themselves.
    threads = max(1, min(threads, memory // (2 * PROCESS_BYTES) - 1))
    memory = max(0, memory - _SCHEDULER_BYTES)
    return Capacity(threads, threads, memory, memory, processes=threads + 1, worker_threads=1)


def _allotted_cores() -> int:
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count()
    quotas = _cgroup_limits("cpu.max") + _cgroup_limits("cpu.cfs_quota_us", "cpu.cfs_period_us")
    shares = [math.ceil(quota / period) for quota, period in quotas]
    return min(filter(None, [cores, *shares, *map(_number_in, _CORE_VARIABLES)]), default=1)


def allotted_memory() -> int:
    """Bytes that are free on this machine, within the limits of a container or a batch job."""
    slurm_mib = _number_in("SLURM_MEM_PER_NODE") or (
        _number_in("SLURM_MEM_PER_CPU") * _number_in("SLURM_CPUS_ON_NODE")
    )
    limits = [psutil.virtual_memory().available + PROCESS_BYTES, slurm_mib * 2**20]
    limits += [limit for file in _MEMORY_FILES for [limit] in _cgroup_limits(file)]
    if psutil.LINUX:
        limits += psutil.Process().rlimit(psutil.RLIMIT_RSS)
    return min(limit for limit in limits if limit > 0)


def _number_in(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def _cgroup_limits(*files: str) -> list[list[int]]:
    """The numbers in these files, for each control group around this process that sets them."""
    limits = []
    memberships = _CGROUP_MEMBERSHIP.read_text().split("\n") if _CGROUP_MEMBERSHIP.exists() else []
    for membership in filter(None, memberships):
        _, controller, name = membership.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (_CGROUP_ROOT / controller / path for path in (group, *group.parents)):
            with suppress(OSError, ValueError):  # No such file, or "max".
                text = " ".join((folder / file).read_text() for file in files)
                limits.append([int(word) for word in text.split()])
    return [numbers for numbers in limits if min(numbers, default=0) > 0]
