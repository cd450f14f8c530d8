"""A Dask cluster that only the holder of a run's key can use.

It lives in a fresh interpreter. Started from the driver, Dask's processes would import the user's
script again, and its scheduler would change the driver's environment and hang after a fork.
"""

import os
import pickle
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
import psutil
from distributed import Client, LocalCluster

from hsicscreen.errors import InputError, RunError
from hsicscreen.run.cluster import interpreters

#: Dask serves HTTP with no key even when its dashboard is off, so it gets no pages and no network.
HTTP_ADDRESS = "127.0.0.1:0"
_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # A worker that is slow to come back is still wanted.
    "distributed.deploy.lost-worker-timeout": "365 days",
    # Profiling takes the GIL from the tasks, and Dask's settings for malloc slow large arrays.
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ": {},
}
#: Dask's usual port, or any if that is taken.
_DASHBOARD_PORT = 8787


@contextmanager
def private_client(
    directory: Path, processes: int, dashboard: bool, **scheduler_options: Any
) -> Iterator[Client]:
    """Start a scheduler, and that many worker processes on loopback, and connect to it."""
    log = directory / "dask.log"
    with log.open("wb") as output, interpreters.start(_serve, output) as host:
        try:
            try:
                question = str(directory), processes, dashboard, scheduler_options
                address, security = interpreters.ask(host, question)
            except EOFError:
                reason = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise InputError(f"Cannot start Dask's scheduler. {reason}") from None
            with Client(address, security=security, set_as_default=False) as client:
                yield client
        except RunError as error:
            error.add_note(f"Dask's log:\n{log.read_text(errors='replace')}")
            raise
        finally:
            with suppress(psutil.NoSuchProcess):  # The others end with the host.
                for process in [host, *host.children(recursive=True)]:
                    process.terminate()


def _dashboard() -> dict[str, Any]:
    """Set Dask up for one, and return the scheduler's keywords."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name != "nt")
        try:
            probe.bind(("127.0.0.1", _DASHBOARD_PORT))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    own = [f"127.0.0.1:{port}", f"localhost:{port}"]
    dask.config.set(
        {
            "distributed.scheduler.http.routes": ["distributed.http.statics"],
            # By default, any site that the user has open could read it.
            "distributed.scheduler.dashboard.bokeh-application.allow_websocket_origin": own,
        }
    )
    return {"dashboard": True, "dashboard_address": own[0]}


def _serve() -> None:
    """Run the cluster until standard input closes, which it does however the driver ends."""
    answers = interpreters.own_output()
    directory, processes, dashboard, scheduler_options = pickle.load(sys.stdin.buffer)
    dask.config.set(_CONFIG)
    http = _dashboard() if dashboard else {"dashboard_address": HTTP_ADDRESS}
    cluster = LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        memory_limit=0,  # The driver's window bounds memory.
        local_directory=directory,
        security=True,
        dashboard_address=None,
        scheduler_kwargs=http | {"local_directory": directory} | scheduler_options,
    )
    interpreters.send(answers, (cluster.scheduler_address, cluster.security))
    cluster.scale(processes)
    sys.stdin.read()
    os._exit(0)
