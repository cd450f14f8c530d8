"""From settings to workers that are ready for tasks."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

import hsicscreen
from hsicscreen.files import Location, Url
from hsicscreen.run.cluster.allotment import local_capacity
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

    They are those of `client`, or else of `settings.scheduler`, of `settings.cluster`, or of this
    machine. What is opened here is closed here, and nothing else is. `say` hears of a long wait.
    """
    with one_blas_thread(), ExitStack() as stack:
        lease = Lease(
            stack.enter_context(_leased(directory)), hsicscreen.__version__, settings.cache
        )
        if client is not None or settings.scheduler or settings.cluster or settings.processes:
            from hsicscreen.run.cluster.clients import dask_workers

            yield dask_workers(stack, settings, lease, client, say)
        else:
            capacity = local_capacity(settings)
            threads = ThreadPoolExecutor(capacity.threads, "hsicscreen")
            stack.callback(threads.shutdown, wait=False, cancel_futures=True)
            yield Workers(threads.submit, lambda: capacity, lease)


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
