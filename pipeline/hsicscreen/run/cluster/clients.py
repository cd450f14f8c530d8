"""Workers behind a Dask client: the caller's, or one to a given, a batch or a local scheduler."""

import asyncio
import logging
import operator
import ssl
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import distributed
from distributed import Client, Security

from hsicscreen.errors import InputError, RunError, StoreError, require
from hsicscreen.run.cluster.allotment import Capacity, allotted_memory, local_capacity
from hsicscreen.run.cluster.batch import Jobs
from hsicscreen.run.cluster.connection import default_client, event_loop
from hsicscreen.run.cluster.private import private_client
from hsicscreen.run.cluster.tasks import Lease, PickledTask
from hsicscreen.run.cluster.workers import SCHEDULER_LOST, SURVEY_SECONDS, Workers
from hsicscreen.settings import Settings
from hsicscreen.store.status import format_duration

#: Dask pauses a worker that passes this share of its memory limit.
_USABLE_MEMORY = 0.8
_POLL_SECONDS = 0.02
#: A wait that is longer than a process takes to start deserves a word.
_SILENT_SECONDS = 5
#: Workers take seconds to start, but a busy queue can hold a job for hours.
_PATIENCE_SECONDS = 60
_QUEUE_PATIENCE_SECONDS = 6 * 3600


def dask_workers(
    stack: ExitStack,
    settings: Settings,
    lease: Lease,
    client: Client | None,
    say: Callable[[str], None],
) -> Workers:
    """Wait for the first worker. What has to be closed afterwards goes on `stack`."""
    stack.enter_context(_without_cancellations_logged())
    jobs = local = None
    is_private = client is None and not settings.scheduler
    if is_private and settings.dashboard:
        require("bokeh", "dashboard")
    if client is None and settings.scheduler:
        client = stack.enter_context(_scheduler_client(settings))
    elif client is None and (queue := settings.cluster):
        address = {"host": queue.host, "interface": None if queue.host else queue.interface}
        shared = _folder_for_dask(stack, lease, Path.cwd())  # The jobs read their key there.
        client = stack.enter_context(private_client(shared, 0, settings.dashboard, **address))
        jobs = stack.enter_context(closing(Jobs(queue, client, shared)))
    elif client is None:
        local = local_capacity(settings)
        # A worker that is silent here has not died: the laptop slept, or a reader holds the GIL.
        private = private_client(
            _folder_for_dask(stack, lease), local.threads, settings.dashboard, worker_ttl="365 days"
        )
        client = stack.enter_context(private)
    if client.status != "running" or client.asynchronous:
        raise InputError("The Dask client must be open, and not asynchronous.")
    if settings.dashboard:
        say(_dashboard_line(client, is_private))
    patience = settings.wait or (_QUEUE_PATIENCE_SECONDS if jobs else _PATIENCE_SECONDS)
    capacity: Capacity
    next_survey = 0.0

    def submit(tasks: list[PickledTask]) -> list[Future[bytes]]:
        keys = [f"{task.name}-{uuid.uuid4().hex}" for task in tasks]
        futures, loop = client.map(operator.call, tasks, key=keys), event_loop(client)
        return [asyncio.run_coroutine_threadsafe(_outcome(future), loop) for future in futures]

    def survey() -> Capacity:
        nonlocal capacity, next_survey
        if time.monotonic() >= next_survey:
            workers = _await_workers(client, jobs, patience, say)
            capacity = local or _capacity(workers, settings)
            next_survey = time.monotonic() + SURVEY_SECONDS
        return capacity

    survey()
    _check_workers(client, lease)
    if not is_private:  # Our own workers end with the run.
        stack.callback(_tidy_workers, client, lease)
    return Workers(submit, survey, lease)


async def _outcome(future: distributed.Future) -> bytes:
    try:
        return await future
    except CancelledError:
        raise RunError(SCHEDULER_LOST) from None
    finally:
        future.release()  # While it is held, Dask would compute it anew for a dead worker.


def _folder_for_dask(stack: ExitStack, lease: Lease, parent: Path | None = None) -> Path:
    """The lease's, or if that is in a store, a new one in `parent` or among temporary files."""
    if isinstance(lease.directory, Path):
        return lease.directory
    folder = TemporaryDirectory(prefix=".hsicscreen-", dir=parent, ignore_cleanup_errors=True)
    return Path(stack.enter_context(folder))


def _tidy_workers(client: Client, lease: Lease) -> None:
    """Leave no process and no copy of the data on workers that outlive the run."""
    if client.status == "running":
        with suppress(OSError):
            client.run(lease.tidy, on_error="ignore")


@contextmanager
def computing_client(settings: Settings, client: Client | None) -> Iterator[Client | None]:
    """Where a user's collections are computed. With None, Dask's own threads do that."""
    if client is None and settings.scheduler:
        with _scheduler_client(settings) as opened:
            yield opened
    else:
        yield client or default_client()


def _dashboard_line(client: Client, is_private: bool) -> str:
    if is_private:
        return (
            f"Dashboard: http://127.0.0.1:{client.scheduler_info()['services']['dashboard']}/status"
        )
    return f"The dashboard is that of your cluster, if it has one: {client.dashboard_link}"


@contextmanager
def _without_cancellations_logged() -> Iterator[None]:
    """Closing a client that has lost its scheduler logs a traceback of the cancelled retry."""

    def is_news(record: logging.LogRecord) -> bool:
        return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)

    logger = logging.getLogger("distributed.client")
    logger.addFilter(is_news)
    try:
        yield
    finally:
        logger.removeFilter(is_news)


class _Client(Client):
    def start(self, **kwargs: Any) -> None:
        """Close on failure. Dask leaves that to the end of the process, and then hangs there."""
        try:
            super().start(**kwargs)
        except BaseException:
            self.close()
            raise


def _scheduler_client(settings: Settings) -> Client:
    """Without TLS files, Dask's own configuration applies."""
    address, timeout = settings.scheduler, settings.wait or _PATIENCE_SECONDS
    try:
        return _Client(address, security=_security(settings), timeout=timeout, set_as_default=False)
    except TypeError as error:  # Dask found no TLS context.
        raise InputError(f"{address} uses TLS. Give --tls-ca-file and --tls-cert.") from error
    except (ValueError, RuntimeError, ssl.SSLError) as error:
        raise InputError(f"Cannot use the scheduler {address}: {error}") from error
    except OSError as error:
        reason = error.__cause__ or error
        raise RunError(f"Cannot reach the scheduler {address}: {reason}") from error


def _security(settings: Settings) -> Security | None:
    files = {
        "tls_ca_file": settings.tls_ca_file,
        "tls_client_cert": settings.tls_cert,
        "tls_client_key": settings.tls_key or settings.tls_cert,
    }
    paths = {role: file.expanduser() for role, file in files.items() if file}
    for path in paths.values():
        if not path.is_file():
            raise InputError(f"there is no file {path}")
    return Security(True, **{role: str(path) for role, path in paths.items()}) if paths else None


def _await_workers(
    client: Client, jobs: Jobs | None, patience: float, say: Callable[[str], None]
) -> list[dict]:
    start, has_said, demand = time.monotonic(), False, None
    while client.status == "running":
        workers = list(client.scheduler_info(n_workers=-1)["workers"].values())
        if jobs:
            jobs.replenish({worker["name"] for worker in workers})
        if workers:
            return workers
        # An adaptive cluster starts no worker until it has a task.
        demand = demand or client.submit(int, key=f"Waiting-{uuid.uuid4().hex}")
        waited = time.monotonic() - start
        if waited >= patience:
            raise RunError(
                f"The scheduler {client.scheduler.address} had no workers for"
                f" {format_duration(patience)}. --wait sets how long to wait."
                + (jobs.last_words if jobs else "")
            )
        if waited >= _SILENT_SECONDS and not has_said:
            has_said = True
            say(f"Waiting for workers, for up to {format_duration(patience)}")
        time.sleep(min(_POLL_SECONDS + waited / 20, SURVEY_SECONDS))
    raise RunError(SCHEDULER_LOST)


def _check_workers(client: Client, lease: Lease) -> None:
    """Every task makes the same check, for the workers that join later."""
    install = f"Install hsicscreen {lease.version} on the scheduler and on every worker."
    try:
        client.run_on_scheduler(lease.__repr__)  # It must unpickle our tasks.
    except (ImportError, AttributeError) as error:
        raise InputError(f"The scheduler cannot read our tasks: {error}. {install}") from None
    for address, problem in client.run(lease.check, on_error="return").items():
        if isinstance(problem, InputError | StoreError):
            raise InputError(f"{address}: {problem}")
        if problem and not isinstance(problem, OSError):  # That is a worker which has just died.
            raise InputError(f"The worker {address} cannot run our tasks: {problem}. {install}")


def _capacity(workers: list[dict], settings: Settings) -> Capacity:
    offered = sum(worker["nthreads"] for worker in workers)
    limits = [int(_USABLE_MEMORY * (w["memory_limit"] or 0)) or allotted_memory() for w in workers]
    return Capacity(
        threads=min(settings.workers or offered, offered),
        offered=offered,
        memory=min(settings.memory or sum(limits), sum(limits)),
        worker_memory=min(limits),
        processes=1,  # The others are there whether or not this run uses them.
        worker_threads=min(worker["nthreads"] for worker in workers),
    )
