"""Batch queues, with shell scripts for their commands. tests/slurm/ holds a run on real Slurm."""

import os
import shlex
import signal
import tomllib
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import toy_tasks as toys
from hsicscreen import InputError, RunError
from hsicscreen.run.cluster import batch, connect
from hsicscreen.settings import resolve

pytest.importorskip("dask_jobqueue")

CLUSTER = {"kind": "slurm", "jobs": 1, "cores": 1, "memory": "2GB", "host": "127.0.0.1"}
SAMPLE = tomllib.loads((Path(__file__).parents[2] / "configs/slurm.toml").read_text())["cluster"]

#: A job's ID is its process group, and a file of that name lists it while it lives.
COMMANDS = {
    "sbatch": """
        script=$(cat "$1")
        setsid bash -c "$script" >"$QUEUE/output" 2>&1 &
        echo $! | tee -a "$QUEUE/submitted"
    """,
    "squeue": """
        for job in $(cat "$QUEUE/submitted" 2>/dev/null); do
            grep -qs '^State:.[^Z]' /proc/$job/status && echo $job
        done; true
    """,
    "scancel": 'echo $1 >>"$QUEUE/cancelled"; kill -9 -- -$1',
}


def write_command(path, body):
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def queue(tmp_path, monkeypatch):
    directory = tmp_path / "queue"
    directory.mkdir()
    for name, body in COMMANDS.items():
        write_command(directory / name, body)
    monkeypatch.setenv("QUEUE", str(directory))
    monkeypatch.setenv("PATH", str(directory), prepend=os.pathsep)
    monkeypatch.setattr(batch, "_FIRST_POLL_SECONDS", 0)
    return directory


def jobs(queue, which):
    return [int(job) for job in (queue / which).read_text().split()]


def test_a_lost_job_is_replaced_and_the_rest_are_cancelled_at_the_end(queue, tmp_path):
    folder = tmp_path / "it's a $(folder); really"
    folder.mkdir()
    with connect(resolve({"cluster": CLUSTER, "wait": toys.DEADLINE_SECONDS}), folder) as workers:
        assert [oct(key.stat().st_mode)[-3:] for key in folder.rglob("key.pem")] == ["600"]
        [first] = jobs(queue, "submitted")
        worker = psutil.Process(workers.call(os.getpid))
        assert {connection.laddr.ip for connection in worker.net_connections()} == {"127.0.0.1"}
        assert toys.pages_served([worker, *psutil.Process().children()]) == {"/sitemap.json"}
        os.killpg(first, signal.SIGKILL)
        assert workers.call(os.getpgid, 0) == jobs(queue, "submitted")[1]
    assert jobs(queue, "cancelled") == jobs(queue, "submitted")
    assert not list(folder.iterdir())


def test_jobs_that_never_start_a_worker_are_reported_without_the_long_wait(queue, tmp_path):
    settings = resolve({"cluster": CLUSTER | {"prologue": ["exit 1"]}, "wait": 60})
    with pytest.raises(RunError, match="ended without starting a worker"):
        connect(settings, tmp_path).__enter__()


#: The commands that submit, list and cancel, the answer to a submission, and a line of the list.
DIALECTS = {
    "slurm": ("sbatch", "squeue", "scancel", "Submitted batch job $job", "$job {}"),
    "pbs": (
        *("qsub", "qstat", "qdel", "$job.head"),
        "$job.head  ada  workq  hsicscreen  --  1  1  2gb  04:00 {}   -- ",
    ),
    "sge": (
        *("qsub", "qstat", "qdel", "Your job $job (hsicscreen) has been submitted"),
        "   $job 0.55500 hsicscreen ada   {}   01/04/2027 11:00:00    1",
    ),
    "lsf": (
        *("bsub", "bjobs", "bkill", "Job <$job> is submitted to default queue <normal>."),
        "$job  ada  {} normal  head  hsicscreen Jan  4 11:00",
    ),
}


def idle_jobs(queue, kind, state="", /, **options):
    """Jobs of a queue that runs nothing, and lists each in the given state."""
    submit, listing, cancel, answer, line = DIALECTS[kind]
    (queue / "submitted").touch()
    commands = {
        submit: f"""cat $1 >"$QUEUE/script"; job=$((100 + $(wc -l <"$QUEUE/submitted")))
            echo $job >>"$QUEUE/submitted"; echo "{answer}" """,
        listing: f"""for job in $(cat "$QUEUE/submitted"); do echo "{line.format(state)}"; done""",
        cancel: 'echo $1 >>"$QUEUE/cancelled"',
    }
    for name, body in commands.items():
        write_command(queue / name, body)
    client = SimpleNamespace(
        scheduler=SimpleNamespace(address="tls://127.0.0.1:1"),
        security=SimpleNamespace(tls_worker_cert="", tls_worker_key=""),
    )
    cluster = resolve({"cluster": CLUSTER | {"kind": kind} | options}).cluster
    (queue / "a b; $(c)").mkdir()
    return batch.Jobs(cluster, client, queue / "a b; $(c)")


def poll(watched, times=8):
    with closing(watched):
        for _ in range(times):
            watched.replenish(set())


@pytest.mark.parametrize("kind", DIALECTS)
def test_a_refused_job_shows_the_words_of_the_queue(queue, kind):
    watched = idle_jobs(queue, kind)
    write_command(queue / DIALECTS[kind][0], "echo 'No such queue' >&2; exit 255")
    with pytest.raises(InputError, match="No such queue"):
        poll(watched)


def test_a_machine_without_the_queue_is_told_so(queue, monkeypatch):
    watched = idle_jobs(queue, "lsf")
    monkeypatch.setenv("PATH", str(queue / "nowhere"))
    with pytest.raises(InputError, match="Cannot run the queue's b"):
        poll(watched)


@pytest.mark.parametrize(
    ("kind", "state"),
    [("sge", "Eqw"), ("slurm", "PENDING launch failed requeued held"), ("pbs", "C")],
)
def test_failed_jobs_that_stay_listed_are_replaced_and_then_reported(queue, kind, state):
    with pytest.raises(RunError, match=f"(?s)3 jobs ended without starting a worker.* {state}"):
        poll(idle_jobs(queue, kind, state))
    assert jobs(queue, "cancelled") == jobs(queue, "submitted") == [100, 101, 102]


def test_lsf_with_no_jobs_left_is_not_taken_for_a_busy_queue(queue):
    watched = idle_jobs(queue, "lsf")
    write_command(queue / "bjobs", "echo 'No unfinished job found' >&2; exit 255")
    with pytest.raises(RunError, match="ended without starting a worker"):
        poll(watched)


@pytest.mark.parametrize(
    ("kind", "state"),
    [
        ("slurm", "PENDING JobHeldAdmin"),
        ("slurm", "PENDING PartitionTimeLimit"),
        ("slurm", "PENDING QOSMaxWallDurationPerJobLimit"),
        ("slurm", "PENDING DependencyNeverSatisfied"),
        ("pbs", "H"),
        ("sge", "hqw"),
        ("lsf", "PSUSP"),
    ],
)
def test_jobs_that_cannot_start_are_reported_and_not_submitted_again(queue, kind, state):
    with pytest.raises(RunError, match=f"(?s)holds every job.* {state}"):
        poll(idle_jobs(queue, kind, state, jobs=2))
    assert jobs(queue, "cancelled") == jobs(queue, "submitted") == [100, 101]


@pytest.mark.parametrize(
    ("kind", "state"),
    [
        ("slurm", "PENDING Priority"),
        ("slurm", "PENDING QOSMaxJobsPerUserLimit"),
        ("pbs", "Q"),
        ("sge", "qw"),
        ("lsf", "PEND"),
    ],
)
def test_a_job_that_waits_its_turn_is_left_to_wait(queue, kind, state):
    poll(idle_jobs(queue, kind, state))
    assert jobs(queue, "submitted") == [100]


def test_jobs_that_worked_and_ran_out_of_time_together_are_all_replaced(queue):
    watched = idle_jobs(queue, "pbs", "C", jobs=4)
    watched.replenish(set())
    watched.replenish({f"job-{number}" for number in range(4)})
    poll(watched, times=1)
    assert len(jobs(queue, "submitted")) == 8


def test_a_wait_that_runs_out_shows_what_the_queue_last_said(queue, tmp_path):
    idle_jobs(queue, "slurm", "PENDING ReqNodeNotAvail")
    with pytest.raises(RunError, match=r"(?s)no workers.*ReqNodeNotAvail"):
        connect(resolve({"cluster": CLUSTER, "wait": 0.3}), tmp_path).__enter__()
    assert jobs(queue, "cancelled") == [100]


@pytest.mark.parametrize("kind", DIALECTS)
def test_every_queue_gets_a_script_with_tls_and_quoted_paths(queue, kind):
    poll(idle_jobs(queue, kind, queue="long", account="lab42", walltime="02:00"), times=1)
    *header, command = (queue / "script").read_text().splitlines()
    assert all(word in "\n".join(header) for word in ("long", "lab42", "02:00"))
    assert f"--tls-key={queue / 'a b; $(c)' / 'key.pem'}" in shlex.split(command)


@pytest.mark.parametrize("kind", DIALECTS)
def test_no_walltime_leaves_the_limit_to_the_queue(queue, kind):
    poll(idle_jobs(queue, kind), times=1)
    assert "00:30" not in (queue / "script").read_text()


@pytest.mark.parametrize(
    ("walltime", "line"),
    [(SAMPLE["walltime"], "-W 4:00"), ("00:59:01", "-W 1:00"), ("90", "-W 90")],
)
def test_lsf_gets_its_time_in_hours_and_minutes(queue, walltime, line):
    poll(idle_jobs(queue, "lsf", walltime=walltime), times=1)
    assert f"#BSUB {line}\n" in (queue / "script").read_text()


@pytest.mark.parametrize("bad", [{"queue": "long\nrm x"}, {"directives": ["--qos=a\nrm x"]}])
def test_header_settings_cannot_become_commands(bad):
    with pytest.raises(InputError, match=r"Bad setting cluster\."):
        resolve({"cluster": CLUSTER | bad})
