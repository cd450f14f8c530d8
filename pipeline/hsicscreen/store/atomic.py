"""Files that are either whole or absent."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from hsicscreen.files import Location, Url, writable

Place = TypeVar("Place", Path, Url)

TEMPORARY_GLOB = ".*." + "[0-9a-f]" * 32 + ".tmp"

#: NumPy reports a short write in words alone, with no error number.
_NUMPY_DISK_FULL = ("requested and", "Not enough free space")

_staging: ContextVar[Path | None] = ContextVar("staging", default=None)


@contextmanager
def atomic(path: Location) -> Iterator[Path]:
    """Yield a temporary path, and move what was written there to `path`."""
    if isinstance(path, Url):
        with writable(path) as draft:
            yield draft
        return
    temporary = temporary_path(_staging.get() or path.parent, path.name)
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def writing_through(directory: Location) -> Iterator[None]:
    """Stage every atomic file in `directory`, so that removing it cuts this thread off."""
    token = _staging.set(directory if isinstance(directory, Path) else None)
    try:
        yield
    finally:
        _staging.reset(token)


def sync(path: Path) -> None:
    """Force a file, or the names in a directory, to disk."""
    is_windows = os.name == "nt"
    if is_windows and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):  # It cannot here.
            raise
    finally:
        os.close(descriptor)


def temporary_path(directory: Place, purpose: str) -> Place:
    """A new hidden name, which `sweep` knows."""
    return directory / f".{purpose}.{uuid.uuid4().hex}.tmp"


def discard(path: Path) -> None:
    """Remove a file or a directory, if it exists, so that nobody sees a part of it."""
    doomed = temporary_path(path.parent, "discarded")
    try:
        path.rename(doomed)
    except FileNotFoundError:
        return
    if doomed.is_dir() and not doomed.is_symlink():
        # NFS refuses while a straggling task has a file open; a later sweep takes what is left.
        shutil.rmtree(doomed, ignore_errors=True)
    else:
        doomed.unlink()


def sweep(directory: Path, *, deep: bool) -> None:
    """Remove the temporary files and directories that a killed run left."""
    for stray in list((directory.rglob if deep else directory.glob)(TEMPORARY_GLOB)):
        discard(stray)


def is_disk_full(error: BaseException) -> bool:
    """Whether a write failed for lack of space or quota."""
    return isinstance(error, OSError) and (
        error.errno in (errno.ENOSPC, errno.EDQUOT)
        or any(words in str(error) for words in _NUMPY_DISK_FULL)
    )
