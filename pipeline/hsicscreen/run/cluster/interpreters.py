"""Fresh Python processes. Unlike `multiprocessing`'s, they never import the user's script."""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from subprocess import PIPE
from typing import IO, Any

import cloudpickle
import psutil


def start(serve: Callable[[], None], errors: IO[bytes] | None = None) -> psutil.Popen:
    """Run a function of this package, with pipes for its standard input and output."""
    name = serve.__name__
    return psutil.Popen(
        [sys.executable, "-P", "-c", f"from {serve.__module__} import {name}; {name}()"],
        stdin=PIPE,
        stdout=PIPE,
        stderr=errors,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        start_new_session=True,  # Ctrl-C is for the driver, which then ends these.
    )


def ask(process: psutil.Popen, question: Any) -> Any:
    """Raises EOFError if the process has ended."""
    try:
        send(process.stdin, question)
        return pickle.load(process.stdout)
    except (OSError, ValueError, pickle.UnpicklingError) as error:
        raise EOFError from error


def send(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickled(message))
    pipe.flush()


def pickled(value: Any) -> bytes:
    """For a process with another `__main__`. cloudpickle is slower, and seldom needed."""
    with suppress(pickle.PicklingError, AttributeError):
        if b"__main__" not in (plain := pickle.dumps(value, pickle.HIGHEST_PROTOCOL)):
            return plain
    return cloudpickle.dumps(value)


def own_output() -> IO[bytes]:
    """In such a process: the pipe for answers. Whatever is printed goes to standard error."""
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return pipe
