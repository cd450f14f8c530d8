import multiprocessing
import socket
from itertools import count, islice

import dask
import numpy as np
import pytest
from distributed import Client, Future, LocalCluster, Security, get_worker

import hsicscreen
import toy_tasks as toys
from building import screened
from hsicscreen import InputError, RunError
from hsicscreen.run.cluster import PROCESS_BYTES, connect, connection, is_remote
from hsicscreen.run.cluster.tasks import Lease
from hsicscreen.settings import resolve

GB = 10**9


@pytest.fixture(scope="module")
def security():
    return Security.temporary()


@pytest.fixture
def client(tmp_path, security):
    """A user's own client, whose scheduler has no workers yet."""
    with (
        LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            processes=False,
            host="127.0.0.1",
            protocol="tls",
            security=security,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def add_worker(client):
    def add(threads=1, memory=0):
        cluster, name = client.cluster, len(client.cluster.worker_spec)
        options = cluster.new_spec["options"] | {"nthreads": threads, "memory_limit": memory}
        cluster.worker_spec[name] = cluster.new_spec | {"options": options}
        cluster.scale(name + 1)
        return toys.wait_until(lambda: cluster.workers.get(name))

    return add


def test_a_borrowed_client_stays_open_and_gets_its_blas_threads_back(client, add_worker, tmp_path):
    add_worker()
    add_worker()
    before = toys.blas_threads()
    with connect(resolve({}), tmp_path, client) as workers:
        assert workers.capacity.threads == 2
        assert workers.call(toys.blas_threads) == {1}
    assert client.submit(toys.blas_threads).result() == before


def test_a_worker_that_joins_late_takes_over_with_one_blas_thread(client, add_worker, tmp_path):
    first = add_worker()
    with connect(resolve({}), tmp_path, client) as workers:
        client.sync(first.close)
        late = add_worker()
        assert workers.call(lambda: (get_worker().id, toys.blas_threads())) == (late.id, {1})


def test_a_scheduler_is_reached_over_tls(client, add_worker, security, tmp_path):
    add_worker()
    key_file = tmp_path / "key.pem"
    key_file.write_text(security.tls_client_cert + security.tls_client_key)
    tls = {"tls_ca_file": key_file, "tls_cert": key_file}
    with connect(resolve({"scheduler": client.scheduler.address, **tls}), tmp_path) as workers:
        assert workers.call(toys.identity, 7) == 7
    assert client.nthreads()


def test_a_tls_scheduler_without_credentials_is_explained(client, tmp_path):
    with pytest.raises(InputError, match="--tls-cert"):
        connect(resolve({"scheduler": client.scheduler.address}), tmp_path).__enter__()


def test_a_scheduler_that_is_not_there_is_reported(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(RunError, match="Cannot reach the scheduler"):
            connect(resolve({"scheduler": address, "wait": 0.2}), tmp_path).__enter__()


def test_tasks_that_the_scheduler_cancels_end_the_run(client, add_worker, tmp_path, monkeypatch):
    monkeypatch.setattr("hsicscreen.run.cluster.workers._AT_A_TIME", 1)

    def cancelled():
        yield (tmp_path,)
        toys.wait_until((tmp_path / "started").exists)
        client.cancel([Future(key, client) for key in client.futures])
        (tmp_path / "go").touch()

    add_worker()
    with (
        connect(resolve({}), tmp_path, client) as workers,
        pytest.raises(RunError, match="cancelled the tasks"),
    ):
        list(workers.map(toys.write_when_told, cancelled(), task_bytes=1))


def test_finished_and_abandoned_tasks_are_released(client, add_worker, tmp_path):
    add_worker()
    with connect(resolve({}), tmp_path, client) as workers:
        results = workers.map(toys.identity, ((number,) for number in count()), task_bytes=1)
        kept = list(islice(results, 20))
        results.close()
        assert len(kept) == 20
        toys.wait_until(lambda: not any(client.has_what().values()))
    assert set(client.cluster.scheduler.task_groups) <= {"identity", "Waiting"}


def test_no_workers_is_an_error_and_not_a_hang(client, tmp_path):
    with pytest.raises(RunError, match=r"no workers.*--wait"):
        connect(resolve({"wait": 0.1}), tmp_path, client).__enter__()


def test_losing_every_worker_is_an_error_and_not_a_hang(client, add_worker, tmp_path):
    only = add_worker()
    with connect(resolve({"wait": 0.1}), tmp_path, client) as workers:
        client.sync(only.close)
        with pytest.raises(RunError, match="no workers"):
            workers.call(toys.identity, 1)


@pytest.mark.parametrize(
    ("lease", "message"),
    [
        (lambda path, *_: Lease(path, "0.0.1"), r"has hsicscreen .* this run has 0\.0\.1"),
        (lambda *given: ElsewhereLease(*given), "cannot see"),
        (lambda *given: UnreadableLease(*given), "cannot run our tasks.*Install"),
    ],
)
def test_unfit_workers_are_reported_at_the_start(
    client, add_worker, tmp_path, monkeypatch, lease, message
):
    add_worker()
    monkeypatch.setattr("hsicscreen.run.cluster.connection.Lease", lease)
    with pytest.raises(InputError, match=message):
        connect(resolve({}), tmp_path, client).__enter__()


class UnreadableLease(Lease):
    def check(self):
        raise Exception("ModuleNotFoundError")  # As Dask relays it from a worker without us.


class ElsewhereLease(Lease):
    """Arrives on a worker as a path that does not exist there."""

    def __reduce__(self):
        return Lease, (self.directory / "unmounted", hsicscreen.__version__)


def test_each_worker_runs_only_the_tasks_that_its_own_memory_holds(client, add_worker, tmp_path):
    add_worker(threads=4, memory=(PROCESS_BYTES + 21 * GB) / 0.8)
    add_worker(threads=4, memory=(PROCESS_BYTES + 21 * GB) / 0.8)
    with connect(resolve({}), tmp_path, client) as workers:
        tasks = [(tmp_path, number) for number in range(12)]
        assert {n for _, n in workers.map(toys.count_company, tasks, task_bytes=11 * GB)} == {1}
        with pytest.raises(InputError, match="workers' memory limit"):
            list(workers.map(toys.identity, [(1,)], task_bytes=30 * GB))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, False),
        ({"scheduler": "tls://127.0.0.1:8786"}, False),
        ({"scheduler": "tls://head.example:8786"}, True),
        ({"cluster": {"kind": "slurm", "jobs": 1, "cores": 1, "memory": "1GB"}}, True),
    ],
)
def test_only_other_machines_count_as_remote(options, expected):
    assert is_remote(resolve(options)) is expected


TABLE = np.random.default_rng(0).normal(size=(30, 4))
QUICK = {"null": "permutation", "resamples": 99}


def stages_run_by(client):
    return set(client.cluster.scheduler.task_prefixes)


def test_a_default_client_is_used_with_tasks_named_for_their_stage(client, add_worker):
    add_worker()
    expected = screened(TABLE, **QUICK).pairs()
    assert not stages_run_by(client)
    with dask.config.set(scheduler=client):
        assert screened(TABLE, **QUICK).pairs().equals(expected)
    assert {"Making features", "Testing pairs", "Writing pairs"} <= stages_run_by(client)


def test_a_default_client_that_shares_no_disk_is_passed_over(
    client, add_worker, monkeypatch, capsys
):
    add_worker()
    monkeypatch.setattr("hsicscreen.run.cluster.connection.Lease", ElsewhereLease)
    with dask.config.set(scheduler=client):
        assert len(hsicscreen.screen(TABLE, **QUICK).pairs()) == 6
    assert "not on the default Dask client" in capsys.readouterr().err
    assert not stages_run_by(client)


def test_an_adaptive_cluster_is_woken_and_an_empty_default_one_is_passed_over(client, tmp_path):
    with dask.config.set(scheduler=client):
        assert len(screened(TABLE, wait=0.1, **QUICK).pairs()) == 6
    client.cluster.adapt(maximum=1, interval="50ms", wait_count=1000)
    with connect(resolve({}), tmp_path, client) as workers:
        assert workers.call(toys.identity, 7) == 7


def test_a_screen_in_a_task_does_not_wait_for_the_slot_that_it_holds(client, add_worker):
    add_worker()
    with dask.config.set(scheduler=client):
        rows = client.submit(lambda: len(screened(TABLE, **QUICK).pairs()))
        assert rows.result(toys.DEADLINE_SECONDS) == 6


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_child_does_without_the_default_client_that_it_inherits(client, add_worker):
    add_worker()
    with dask.config.set(scheduler=client), multiprocessing.get_context("fork").Pool(1) as pool:
        assert connection.default_client() is client
        assert pool.apply_async(connection.default_client).get(toys.DEADLINE_SECONDS) is None
