"""Workers that a batch queue starts, through dask-jobqueue's job classes."""

import getpass
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from distributed import Client

from hsicscreen.errors import InputError, RunError, require
from hsicscreen.run.cluster.allotment import Capacity
from hsicscreen.run.cluster.execution import Lease
from hsicscreen.run.cluster.existing import existing_cluster
from hsicscreen.run.cluster.nodes import Worker, is_this_machine, new_key, private_client
from hsicscreen.run.cluster.workers import Cluster
from hsicscreen.settings import Settings
from hsicscreen.settings.resources import BatchCluster


class _Queue(NamedTuple):
    account_keyword: str
    #: How the line of a script's header that limits its time begins.
    time_directive: str
    #: With a user's name after it, prints a line that starts with each unfinished job's ID.
    listing: str
    #: Such a line shows a job that has failed, which another may replace, or one that is held or
    #: asks too much, which only a person can put right.
    failed: str
    stuck: str


_QUEUES = {
    "slurm": _Queue(
        "account",
        "#SBATCH -t",
        "squeue --all --noheader -o '%i %T %r' -u",
        failed=r"requeued held|SPECIAL_EXIT",
        stuck=r"Held|HOLD|Hold|NeverSatisfied|BadConstraints|Invalid|NotAllowed|QOSMin"
        r"|Partition(Config|TimeLimit)|Max\w*Per(Job|Node|Limit)",
    ),
    "pbs": _Queue("account", "#PBS -l walltime", "qstat -u", r" [CF] +\S+ *$", r" H +\S+ *$"),
    "sge": _Queue("project", "#$ -l h_rt", "qstat -u", r" Eh?R?qw ", r" hR?qw "),
    "lsf": _Queue("project", "#BSUB -W", "bjobs -u", r" (EXIT|ZOMBI) ", r" PSUSP "),
}
#: A busy queue can hold a job for hours.
_PATIENCE_SECONDS = 6 * 3600
#: While a job has no worker, the queue is asked about it: soon at first, then no more often than
#: administrators like.
_FIRST_POLL_SECONDS = 2.0
_LAST_POLL_SECONDS = 60.0
#: When this many jobs in a row end without starting a worker, the next would fare no better.
_MOST_BARREN_JOBS = 3
#: Some sites hold every new job for a moment. This many polls take about half a minute.
_MOST_STUCK_POLLS = 5


@contextmanager
def batch_cluster(queue: BatchCluster, settings: Settings, lease: Lease) -> Iterator[Cluster]:
    """Run the scheduler here, and keep `queue.jobs` jobs in the queue until the run ends."""
    key = new_key()
    key_file = lease.directory / "key.pem"
    key_file.touch(mode=0o600)
    key_file.write_text(key, encoding="ascii")
    address = {"host": queue.host} if queue.host else {"interface": queue.interface}
    with (
        private_client(key, lease.directory, **address) as client,
        closing(_Jobs(queue, client, key_file)) as jobs,
        existing_cluster(client, settings, lease) as cluster,
    ):

        def survey() -> Capacity | None:
            jobs.replenish()
            return cluster.survey()

        yield Cluster(client, survey, "The jobs did not leave the queue.", _PATIENCE_SECONDS)


def job_options(queue: BatchCluster, key_file: Path) -> dict[str, Any]:
    """Keywords of dask-jobqueue's job. It joins a command's words with spaces, so quote them."""
    worker = [f"--tls-{part}={key_file}" for part in ("ca-file", "cert", "key")]
    worker += [f"--worker-class={Worker.__module__}.{Worker.__name__}", "--no-dashboard"]
    if queue.host and is_this_machine(queue.host):
        worker.append(f"--host={queue.host}")
    return {
        "job_name": "hsicscreen",
        "cores": queue.cores,
        "memory": int(queue.memory),
        "processes": 1,
        "walltime": queue.time_limit,
        # Or dask-jobqueue would ask for 30 minutes.
        "job_directives_skip": [] if queue.walltime else [_QUEUES[queue.kind].time_directive],
        "queue": queue.queue,
        _QUEUES[queue.kind].account_keyword: queue.account,
        "job_extra_directives": list(queue.directives),
        "job_script_prologue": list(queue.prologue),
        "log_directory": queue.log_directory,
        "interface": queue.interface,
        "protocol": "tls",
        "python": shlex.quote(sys.executable),
        "worker_extra_args": list(map(shlex.quote, worker)),
    }


class _Jobs:
    """The jobs of one run. dask-jobqueue's clusters notice only the loss of a connected one."""

    def __init__(self, queue: BatchCluster, client: Client, key_file: Path) -> None:
        module = require(f"dask_jobqueue.{queue.kind}", "cluster")
        self._job_class = getattr(module, f"{queue.kind.upper()}Job")
        self._options = job_options(queue, key_file)
        self._queue = queue
        self._client = client
        self._names = (f"job-{number}" for number in count())
        self._ids: dict[str, str] = {}
        self._have_worked: set[str] = set()
        self._barren_jobs = self._stuck_polls = 0
        self._poll_seconds = _FIRST_POLL_SECONDS
        self._next_poll = 0.0

    def close(self) -> None:
        for name in list(self._ids):
            self._cancel(name)

    def replenish(self) -> None:
        """Submit jobs in place of those that have ended."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        connected = {worker["name"] for worker in workers}
        self._have_worked |= connected
        if len(connected) >= self._queue.jobs:
            self._poll_seconds = _FIRST_POLL_SECONDS
        elif time.monotonic() >= self._next_poll:
            lines = self._drop_ended(connected)
            if not connected:
                self._refuse_to_wait_in_vain(lines)
            self._submit_missing()
            self._next_poll = time.monotonic() + self._poll_seconds
            self._poll_seconds = min(1.5 * self._poll_seconds, _LAST_POLL_SECONDS)
        if connected:
            self._barren_jobs = self._stuck_polls = 0

    def _drop_ended(self, connected: set[str]) -> list[str]:
        """Returns what the queue says of the jobs that have no worker."""
        dialect = _QUEUES[self._queue.kind]
        listing = _run([*shlex.split(dialect.listing), getpass.getuser()])
        # A busy controller says nothing about the jobs. To LSF, having none is an error too.
        if listing.returncode and "No unfinished job" not in listing.stderr:
            return []
        lines = []
        for name in self._ids.keys() - connected:
            found = re.findall(rf"(?m)^ *{self._ids[name]}\b.*", listing.stdout)
            lines += found
            if not found or re.search(dialect.failed, found[0]):
                self._cancel(name)
                self._barren_jobs += name not in self._have_worked
        return lines

    def _refuse_to_wait_in_vain(self, lines: list[str]) -> None:
        stuck = [line for line in lines if re.search(_QUEUES[self._queue.kind].stuck, line)]
        self._stuck_polls = self._stuck_polls + 1 if len(stuck) == self._queue.jobs else 0
        if self._stuck_polls >= _MOST_STUCK_POLLS:
            raise RunError(f"The queue holds every job, or can never start it: {stuck[0].strip()}")
        if self._barren_jobs >= _MOST_BARREN_JOBS:
            raise RunError(
                f"{self._barren_jobs} jobs ended without starting a worker. The nodes must see the"
                f" output folder and {sys.executable}, and reach {self._client.scheduler.address}."
                f" The jobs' own output, in {self._queue.log_directory or Path.cwd()}, says more."
                + "".join(f"\n{line}" for line in lines[:_MOST_BARREN_JOBS])
            )

    def _submit_missing(self) -> None:
        for name in islice(self._names, self._queue.jobs - len(self._ids)):
            job = self._job_class(self._client.scheduler.address, name=name, **self._options)
            with job.job_file() as script, Path(script).open() as text:
                arguments = [] if getattr(job, "use_stdin", False) else [script]
                answer = _run([job.submit_command, *arguments], text)
            if not answer.returncode and (found := re.search(job.job_id_regexp, answer.stdout)):
                self._ids[name] = found["job_id"]
            elif self._have_worked:  # The queue may take it at the next poll.
                return
            else:
                words = (answer.stderr + answer.stdout).strip()
                raise InputError(f"Cannot submit a job to {self._queue.kind}: {words}")

    def _cancel(self, name: str) -> None:
        """This fails for a job that has ended. Any other job ends when it finds no scheduler."""
        _run([self._job_class.cancel_command, self._ids.pop(name)])


def _run(command: list[str], stdin: IO[str] | None = None) -> subprocess.CompletedProcess[str]:
    """Run a command of the queue. dask-jobqueue would throw away LSF's reason for a refusal."""
    try:
        return subprocess.run(command, stdin=stdin, capture_output=True, errors="replace")
    except OSError as error:
        raise InputError(f"Cannot run the queue's {command[0]}: {error.strerror}") from error
