import errno
import logging
import os
import re
import socket
import ssl
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from itertools import count, islice
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Security, get_worker

import hsicscreen
import toy_tasks as toys
from hsicscreen import InputError, RunError
from hsicscreen.run.cluster import PROCESS_BYTES, Workers, connect
from hsicscreen.settings import resolve

GB = 10**9
GET = b"GET / HTTP/1.0\r\n\r\n"


@pytest.fixture
def workers(tmp_path):
    with connect(resolve({"workers": 4, "memory": PROCESS_BYTES + 4 * GB}), tmp_path) as workers:
        yield workers


def family():
    return psutil.Process().children(recursive=True)


def first_reply(address, context, request=b""):
    """What a server sends to a stranger: nothing, if it refuses."""
    try:
        with (
            socket.create_connection(address, timeout=toys.DEADLINE_SECONDS) as plain,
            context.wrap_socket(plain) if context else plain as connection,
        ):
            connection.sendall(request)
            return connection.recv(4)
    except (ssl.SSLError, ConnectionError):
        return b""


def test_processes_listen_on_loopback_and_serve_nobody_without_the_key(tmp_path, capfd):
    keyless = ssl.create_default_context()
    keyless.check_hostname, keyless.verify_mode = False, ssl.CERT_NONE
    wrong = Security.temporary().get_connection_args("client")["ssl_context"]
    wrong.verify_mode = ssl.CERT_NONE  # So that it is the server that refuses.

    others, environment = set(family()), dict(os.environ)
    with connect(resolve({"workers": 1, "processes": True}), tmp_path) as workers:
        security = workers.call(lambda: get_worker().security)
        right = security.get_connection_args("client")["ssl_context"]
        started = set(family()) - others
        opened = toys.listening(started)
        assert {address.ip for address in opened} == {"127.0.0.1"}
        assert toys.pages_served(started) == {"/sitemap.json"}
        # The scheduler, the worker and its nanny. The other two ports are those of HTTP.
        secured = [address for address in opened if first_reply(address, None, GET) != b"HTTP"]
        assert (len(secured), len(opened)) == (3, 5)
        for address in secured:
            assert first_reply(address, right)
            assert not first_reply(address, keyless)
            assert not first_reply(address, wrong)
        assert workers.call(toys.blas_threads) == {1}
        with pytest.raises(RunError, match="ZeroDivisionError"):
            workers.call(toys.fail, ZeroDivisionError())
    toys.wait_until(lambda: not any(is_alive(process.pid) for process in started))
    assert (dict(os.environ), capfd.readouterr()) == (environment, ("", ""))
    assert not list(tmp_path.iterdir())


def test_the_dashboard_is_on_loopback_and_announced(tmp_path):
    pytest.importorskip("bokeh")
    others, said = set(family()), []
    with connect(resolve({"workers": 1, "dashboard": True}), tmp_path, say=said.append):
        assert {address.ip for address in toys.listening(set(family()) - others)} == {"127.0.0.1"}
        host, port = re.fullmatch(r"Dashboard: http://(.+):(\d+)/status", said[0]).groups()
        with closing(HTTPConnection(host, int(port), timeout=toys.DEADLINE_SECONDS)) as connection:
            connection.request("GET", "/status")
            assert b"bokeh" in connection.getresponse().read()


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_scheduler_that_cannot_start_is_explained(tmp_path):
    cluster = {"kind": "slurm", "jobs": 1, "cores": 1, "memory": "1GB", "interface": "absent0"}
    with pytest.raises(InputError, match="'absent0' is not a valid network interface"):
        connect(resolve({"cluster": cluster}), tmp_path).__enter__()


def test_arguments_and_results_arrive_as_they_were_sent(workers):
    sent = {"looks like a task": (len, "abc"), "array": np.arange(3), 1: [(1, 2)]}
    received = workers.call(toys.identity, sent)
    np.testing.assert_equal(received, sent)
    received["array"] += 1  # A read-only view of a message would refuse.


def test_reads_arguments_through_a_bounded_window(workers):
    drawn = count()
    results = workers.map(toys.identity, ((number,) for number in drawn), task_bytes=1)
    assert all(arguments == (result,) for arguments, result in islice(results, 30))
    assert next(drawn) <= 30 + 2 * workers.capacity.threads


def test_many_cores_and_little_memory_run_fewer_tasks(workers, tmp_path):
    tasks = [(tmp_path, number) for number in range(12)]
    company = [n for _, n in workers.map(toys.count_company, tasks, task_bytes=2 * GB)]
    assert len(company) == 12
    assert max(company) <= 2


def test_a_task_that_cannot_fit_is_refused_with_the_setting_named(workers):
    with pytest.raises(InputError, match="--memory"):
        list(workers.map(toys.identity, [(1,)], task_bytes=5 * GB))


@pytest.mark.parametrize(
    ("error", "kind", "message"),
    [
        (ZeroDivisionError("no rows"), RunError, r"\(fail\) failed. ZeroDivisionError: no rows"),
        (InputError("Bad cell."), InputError, "^Bad cell.$"),
    ],
)
def test_a_failed_task_fails_the_run_with_its_cause(workers, error, kind, message):
    with pytest.raises(kind, match=message):
        workers.call(toys.fail, error)


@pytest.mark.parametrize(
    "error",
    [OSError(errno.ENOSPC, "No space left on device"), OSError("4096 requested and 12 written")],
)
def test_a_task_that_fills_the_disk_is_explained(tmp_path, monkeypatch, error):
    def fill_the_disk(self, function, *_, **__):
        return run(self, toys.fail, [(error,)], task_bytes=0)

    run = Workers.map
    monkeypatch.setattr(Workers, "map", fill_the_disk)
    with pytest.raises(RunError, match=r"is full.*resume"):
        hsicscreen.screen(np.random.default_rng(0).normal(size=(30, 3)), tmp_path, progress=False)


def test_a_task_that_outlives_its_run_neither_delays_it_nor_writes(tmp_path, monkeypatch):
    monkeypatch.setattr("hsicscreen.run.cluster.workers._AT_A_TIME", 1)

    def interrupted():
        yield (tmp_path,)
        toys.wait_until((tmp_path / "started").exists)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), connect(resolve({}), tmp_path) as workers:
        list(workers.map(toys.write_when_told, interrupted(), task_bytes=1))
    assert not (tmp_path / "ended").exists()
    (tmp_path / "go").touch()
    toys.wait_until((tmp_path / "ended").exists)
    assert not (tmp_path / "part").exists()


def test_a_dead_worker_costs_only_its_tasks(tmp_path):
    with connect(resolve({"workers": 1, "processes": True}), tmp_path) as workers:
        tasks = [(tmp_path, number, 10) for number in range(15)]
        results = [result for _, result in workers.map(toys.die_once, tasks, task_bytes=1)]
    assert sorted(results) == list(range(15))
    repeated = {file.stem for file in tmp_path.glob("*.attempts") if file.read_text() != "."}
    assert "10" in repeated
    assert len(repeated) <= 2  # The window.


def test_a_dead_scheduler_ends_the_run_with_its_log_and_no_traceback(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("distributed.client"), "handlers", [caplog.handler])
    with (
        pytest.raises(RunError, match=r"(?s)scheduler is gone.*Dask's log"),
        connect(resolve({"workers": 1, "processes": True}), tmp_path) as workers,
    ):
        workers.call(lambda: (os.kill(os.getppid(), 9), time.sleep(toys.DEADLINE_SECONDS)))
    assert not caplog.records


def test_processes_need_no_main_guard_and_die_with_a_killed_driver(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, pathlib, psutil\n"
        "from hsicscreen.run.cluster import connect\n"
        "from hsicscreen.settings import resolve\n"
        "with connect(resolve({'workers': 1, 'processes': True}), pathlib.Path()) as workers:\n"
        "    workers.call(os.getpid)\n"
        "    print(*(p.pid for p in psutil.Process().children(recursive=True)), flush=True)\n"
        "    os.kill(os.getpid(), 9)\n"
    )
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, timeout=toys.DEADLINE_SECONDS
    )
    assert (done.returncode, done.stderr) == (-9, b"")
    orphans = list(map(int, done.stdout.split()))
    assert len(orphans) >= 2
    toys.wait_until(lambda: not any(map(is_alive, orphans)))


def test_python_exits_only_after_the_tasks_that_a_failure_left_running(tmp_path):
    script = """
import pathlib, sys
import toy_tasks as toys
from hsicscreen.run.cluster import connect, workers
from hsicscreen.settings import resolve

workers._AT_A_TIME = 1
here = pathlib.Path(sys.argv[1])

def arguments():
    yield (here,)
    toys.wait_until((here / "started").exists)
    (here / "go").touch()
    sys.exit(3)

with connect(resolve({}), here) as workers:
    list(workers.map(toys.write_when_told, arguments(), task_bytes=1))
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], cwd=Path(toys.__file__).parent)
    assert done.returncode == 3
    assert (tmp_path / "ended").exists()
