"""From settings to workers that are ready for tasks."""

import re
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import hsicscreen
from hsicscreen.errors import InputError, RunError
from hsicscreen.files import Location, Url
from hsicscreen.run.cluster.allotment import local_capacity
from hsicscreen.run.cluster.annexes import close_annexes
from hsicscreen.run.cluster.tasks import Lease, one_blas_thread
from hsicscreen.run.cluster.workers import Workers
from hsicscreen.settings import Settings
from hsicscreen.store.atomic import discard, temporary_path

if TYPE_CHECKING:
    from distributed import Client


def is_remote(settings: Settings, client: "Client | None" = None) -> bool:
    """Whether workers may run on other machines, which cannot see a temporary folder."""
    address = client.scheduler.address if client and client.scheduler else settings.scheduler
    return not is_this_machine(address) if address else settings.cluster is not None


def is_this_machine(address: str) -> bool:
    """Whether a host or a Dask address is one that no other machine can reach."""
    return bool(re.match(r"inproc://|(\w+://)?(127(\.\d+){3}|localhost|\[::1\])(:|$)", address))


@contextmanager
def connect(
    settings: Settings,
    directory: Location,
    client: "Client | None" = None,
    say: Callable[[str], None] = lambda _: None,
) -> Iterator[Workers]:
    """Workers that can write in `directory`, until the block ends.

    They are those of `client`, or else of `settings.scheduler`, of `settings.cluster`, of a default
    client whose workers are fit, or of this machine. What is opened here is closed here, and
    nothing else is. `say` hears of a long wait, and of a dashboard.
    """
    with one_blas_thread(), ExitStack() as stack:
        lease = Lease(
            stack.enter_context(_leased(directory)), hsicscreen.__version__, settings.cache
        )
        workers = None
        if client is not None or settings.scheduler or settings.cluster:
            workers = _dask_workers(stack, settings, lease, client, say)
        elif not settings.processes and (default := default_client()):
            try:
                workers = _dask_workers(stack, settings, lease, default, say)
            except (InputError, RunError) as error:
                say(f"Running on this machine, and not on the default Dask client. {error}")
        if workers is None and settings.has_local_cluster:
            workers = _dask_workers(stack, settings, lease, None, say)
        yield workers or _threads(stack, settings, lease)


def _dask_workers(*arguments: Any) -> Workers:
    from hsicscreen.run.cluster.clients import dask_workers

    return dask_workers(*arguments)


def _threads(stack: ExitStack, settings: Settings, lease: Lease) -> Workers:
    capacity = local_capacity(settings)
    threads = ThreadPoolExecutor(capacity.threads, "hsicscreen")
    stack.callback(close_annexes, lease.run)
    stack.callback(threads.shutdown, wait=False, cancel_futures=True)
    return Workers(
        lambda tasks: list(map(threads.submit, tasks)), lambda: capacity, lease, are_here=True
    )


def default_client() -> "Client | None":
    """The one that Dask's collections would compute on, if a screen can wait for it here."""
    if "distributed" not in sys.modules:
        return None
    from dask.base import get_scheduler
    from distributed import Client, get_worker

    with suppress(ValueError):
        get_worker()
        return None  # This is a task, and might hold the only slot.
    try:
        client = getattr(get_scheduler(), "__self__", None)
    except RuntimeError:  # Dask is set to use a client, and has none.
        return None
    if not isinstance(client, Client) or client.status != "running":
        return None
    # A forked child inherits a client, but not the thread that serves it.
    threads = {thread.ident for thread in threading.enumerate()}
    return client if event_loop(client)._thread_id in threads else None


def event_loop(client: Any) -> Any:
    return client.loop.asyncio_loop


@contextmanager
def _leased(directory: Location) -> Iterator[Location]:
    if isinstance(directory, Url):
        (mark := temporary_path(directory, "lease")).write_bytes(b"")
        try:
            yield mark
        finally:
            with suppress(OSError):  # The next run removes it.
                mark.unlink()
        return
    (folder := temporary_path(directory.resolve(), "lease")).mkdir()
    try:
        yield folder
    finally:
        discard(folder)
