"""Tasks that show what a cluster does with them. Worker processes import them from here."""

import json
import os
import signal
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

import psutil
import scipy.linalg  # noqa: F401  (loads both BLAS libraries)
from threadpoolctl import threadpool_info

from hsicscreen.files import cache
from hsicscreen.store.atomic import atomic

#: Only a failing test waits this long.
DEADLINE_SECONDS = 60


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


def identity(value):
    return value


def fail(error):
    raise error


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def listening(processes):
    connections = [c for process in processes for c in process.net_connections()]
    return {c.laddr for c in connections if c.status == psutil.CONN_LISTEN}


def pages_served(processes):
    """What these processes offer over HTTP, by Dask's own list of its pages."""
    pages = set()
    for address in listening(processes):
        connection = HTTPConnection(*address, timeout=DEADLINE_SECONDS)
        with closing(connection), suppress(HTTPException, ConnectionError):  # It speaks TLS.
            connection.request("GET", "/sitemap.json")
            pages.update(json.load(connection.getresponse())["paths"])
    return pages


def count_company(directory, number):
    """How many tasks, this one included, were running halfway through it."""
    mark = directory / f"{number}.running"
    mark.touch()
    time.sleep(0.03)
    company = len(list(directory.glob("*.running")))
    mark.unlink()
    return company


def die_once(directory, number, fatal):
    """Note this attempt, and kill the worker at the first attempt of task `fatal`."""
    attempts = directory / f"{number}.attempts"
    with attempts.open("a") as file:
        file.write(".")
    if number == fatal and attempts.read_text() == ".":
        os.kill(os.getpid(), signal.SIGKILL)
    return number


def write_when_told(directory):
    """Start, wait for the file `go`, and then write `part`."""
    (directory / "started").touch()
    try:
        wait_until((directory / "go").exists)
        time.sleep(0.3)  # Longer than Python takes to exit.
        with atomic(directory / "part") as temporary:
            temporary.write_text("late")
    finally:
        (directory / "ended").touch()


def meet(directory, number, function, *arguments):
    """Call a function once two tasks are running."""
    (directory / str(number)).touch()
    wait_until(lambda: len(list(directory.iterdir())) == 2)
    return function(*arguments)


def fail_in(pid, error):
    if os.getpid() == pid:
        raise error


def read_through_cache(fetches):
    def fetch(copy):
        with fetches.open("a") as file:
            file.write(".")
        copy.write_text("a block")

    with cache.borrow("block", fetch) as path:
        return os.getpid(), path.read_text()
