"""Workers that a batch queue starts, from dask-jobqueue's scripts."""

import getpass
import re
import shlex
import subprocess
import sys
import time
from itertools import count, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from distributed import Client

from hsicscreen.errors import InputError, RunError, require
from hsicscreen.run.cluster.connection import is_this_machine
from hsicscreen.run.cluster.private import HTTP_ADDRESS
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
#: While a job has no worker, the queue is asked about it: soon at first, then no more often than
#: administrators like.
_FIRST_POLL_SECONDS = 2.0
_LAST_POLL_SECONDS = 60.0
#: When this many jobs in a row end without starting a worker, the next would fare no better.
_MOST_BARREN_JOBS = 3
#: Some sites hold every new job for a moment. This many polls take about half a minute.
_MOST_STUCK_POLLS = 5


def _job_options(queue: BatchCluster, key_file: Path) -> dict[str, Any]:
    """Keywords of dask-jobqueue's job. It joins a command's words with spaces, so quote them."""
    worker = [f"--tls-{part}={key_file}" for part in ("ca-file", "cert", "key")]
    worker += ["--no-dashboard", f"--dashboard-address={HTTP_ADDRESS}"]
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
        "python": shlex.join(["env", "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES=[]", sys.executable]),
        "worker_extra_args": list(map(shlex.quote, worker)),
    }


class Jobs:
    """The jobs of one run. dask-jobqueue's clusters notice only the loss of a connected one."""

    def __init__(self, queue: BatchCluster, client: Client, directory: Path) -> None:
        key_file = directory / "key.pem"
        key_file.touch(mode=0o600)
        key_file.write_text(client.security.tls_worker_cert + client.security.tls_worker_key)
        module = require(f"dask_jobqueue.{queue.kind}", "cluster")
        self._job_class = getattr(module, f"{queue.kind.upper()}Job")
        self._options = _job_options(queue, key_file)
        self._queue = queue
        self._scheduler = client.scheduler.address
        self._names = (f"job-{number}" for number in count())
        self._ids: dict[str, str] = {}
        self._have_worked: set[str] = set()
        self._barren_jobs = self._stuck_polls = 0
        self._poll_seconds = _FIRST_POLL_SECONDS
        self._next_poll = 0.0
        #: What the queue said at the last poll, a line for each job that has no worker.
        self.last_words = ""

    def close(self) -> None:
        for name in list(self._ids):
            self._cancel(name)

    def replenish(self, connected: set[str]) -> None:
        """Submit jobs in place of those that have ended, given the names of the workers."""
        self._have_worked |= connected
        if len(connected) >= self._queue.jobs:
            self._poll_seconds = _FIRST_POLL_SECONDS
        elif time.monotonic() >= self._next_poll:
            self._drop_ended(connected)
            if not connected:
                self._refuse_to_wait_in_vain()
            self._submit_missing()
            self._next_poll = time.monotonic() + self._poll_seconds
            self._poll_seconds = min(1.5 * self._poll_seconds, _LAST_POLL_SECONDS)
        if connected:
            self._barren_jobs = self._stuck_polls = 0

    def _drop_ended(self, connected: set[str]) -> None:
        dialect = _QUEUES[self._queue.kind]
        listing = _run([*shlex.split(dialect.listing), getpass.getuser()])
        self.last_words = f"\n{listing.stderr}".rstrip()
        # A busy controller says nothing about the jobs. To LSF, having none is an error too.
        if listing.returncode and "No unfinished job" not in listing.stderr:
            return
        for name in self._ids.keys() - connected:
            line = "".join(re.findall(rf"(?m)^ *{self._ids[name]}\b.*", listing.stdout))
            self.last_words += line and f"\n{line}"
            if not line or re.search(dialect.failed, line):
                self._cancel(name)
                self._barren_jobs += name not in self._have_worked

    def _refuse_to_wait_in_vain(self) -> None:
        stuck = _QUEUES[self._queue.kind].stuck
        n_stuck = sum(bool(re.search(stuck, line)) for line in self.last_words.splitlines())
        self._stuck_polls = self._stuck_polls + 1 if n_stuck == len(self._ids) > 0 else 0
        if self._stuck_polls >= _MOST_STUCK_POLLS:
            raise RunError(f"The queue holds every job, or can never start it:{self.last_words}")
        if self._barren_jobs >= _MOST_BARREN_JOBS:
            raise RunError(
                f"{self._barren_jobs} jobs ended without starting a worker. The nodes must see the"
                f" output folder and {sys.executable}, and reach {self._scheduler}. The jobs' own"
                f" output, in {self._queue.log_directory or Path.cwd()}, says more."
                + self.last_words
            )

    def _submit_missing(self) -> None:
        for name in islice(self._names, self._queue.jobs - len(self._ids)):
            job = self._job_class(self._scheduler, name=name, **self._options)
            with job.job_file() as script, Path(script).open() as text:
                arguments = [] if getattr(job, "use_stdin", False) else [script]
                answer = _run([job.submit_command, *arguments], text)
            if not answer.returncode and (found := re.search(job.job_id_regexp, answer.stdout)):
                self._ids[name] = found["job_id"]
                continue
            refusal = (answer.stderr + answer.stdout).strip()
            if not self._have_worked:
                raise InputError(f"Cannot submit a job to {self._queue.kind}: {refusal}")
            self.last_words += f"\n{refusal}"  # The queue may take it at the next poll.
            return

    def _cancel(self, name: str) -> None:
        """This fails for a job that has ended. Any other job ends when it finds no scheduler."""
        _run([self._job_class.cancel_command, self._ids.pop(name)])


def _run(command: list[str], stdin: IO[str] | None = None) -> subprocess.CompletedProcess[str]:
    """Run a command of the queue. dask-jobqueue would throw away LSF's reason for a refusal."""
    try:
        return subprocess.run(command, stdin=stdin, capture_output=True, errors="replace")
    except OSError as error:
        raise InputError(f"Cannot run the queue's {command[0]}: {error.strerror}") from error
