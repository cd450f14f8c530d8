"""This process's copies of files in stores. Past a bound, those that lay unused longest go."""

import os
import shutil
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from hsicscreen.files.temporary import TemporaryFolder

#: Holds the blocks of 1,000 samples × 400,000 variables.
DEFAULT_BYTES = 10**10
#: Whatever the bound, the cache takes no more of the disk that it finds free.
_MOST_OF_THE_DISK = 0.5

#: A copy that is not removed before the block ends.
Loan = AbstractContextManager[Path]


@dataclass
class _Copy:
    path: Path
    #: None until it has arrived.
    size: int | None = None
    borrowers: int = 0
    arriving: threading.Lock = field(default_factory=threading.Lock)


class _Copies:
    def __init__(self) -> None:
        self.folder = TemporaryFolder()
        self.room = _MOST_OF_THE_DISK * shutil.disk_usage(self.folder).free
        self.copies: OrderedDict[Hashable, _Copy] = OrderedDict()
        self.used = 0
        self.lock = threading.Lock()

    def trim(self, most: float, spared: _Copy | None = None) -> None:
        with self.lock:
            doomed = []
            for name, copy in self.copies.items():
                if self.used <= most:
                    break
                if not copy.borrowers and copy is not spared:
                    doomed.append(name)
                    self.used -= copy.size or 0
            for name in doomed:
                self.copies.pop(name).path.unlink(missing_ok=True)


#: By process: a forked child must not remove its parent's copies.
_caches: dict[int, _Copies] = {}
_bound = DEFAULT_BYTES
#: Calls a function in the process whose cache this one uses, if that is another.
_in_keeper: Callable[[Callable[[], None]], object] | None = None


def share(in_keeper: Callable[[Callable[[], None]], object]) -> None:
    """Use the cache of another process on this machine, so that the two fetch a file once."""
    global _in_keeper
    _in_keeper = in_keeper


def limit(most_bytes: int) -> None:
    global _bound
    _bound = most_bytes


def clear() -> None:
    """Remove all the copies that nobody is using."""
    if cache := _caches.get(os.getpid()):
        cache.trim(-1)


@contextmanager
def limited(most_bytes: int) -> Iterator[None]:
    """Begin and end with no copies: not every store says when a file has changed."""
    limit(most_bytes)
    clear()
    try:
        yield
    finally:
        clear()


def new_path() -> Path:
    """An unused name on the cache's disk."""
    return _own().folder.path / uuid.uuid4().hex


@contextmanager
def borrow(name: Hashable, fetch: Callable[[Path], object]) -> Iterator[Path]:
    """Of the threads that want a copy at once, one fetches it."""
    if _in_keeper:
        _in_keeper(partial(_lend, name, fetch, link := new_path()))
        try:
            yield link
        finally:
            link.unlink()
        return
    cache = _own()
    with cache.lock:
        copy = cache.copies.setdefault(name, _Copy(new_path()))
        cache.copies.move_to_end(name)
        copy.borrowers += 1
    try:
        with copy.arriving:
            if copy.size is None:
                fetch(copy.path)
                with cache.lock:
                    copy.size = copy.path.stat().st_size
                    cache.used += copy.size
        yield copy.path
    finally:
        with cache.lock:
            copy.borrowers -= 1
        cache.trim(min(_bound, cache.room), spared=copy)


def adopt(name: Hashable, file: Path) -> None:
    """Move a file from `new_path` into the cache. Until it is asked for, it is the first to go."""
    if _in_keeper:
        _in_keeper(partial(adopt, name, file))
        return
    with borrow(name, file.replace), (cache := _own()).lock:
        cache.copies.move_to_end(name, last=False)


def _lend(name: Hashable, fetch: Callable[[Path], object], link: Path) -> None:
    with borrow(name, fetch) as path:
        link.hardlink_to(path)


def _own() -> _Copies:
    return _caches.get(os.getpid()) or _caches.setdefault(os.getpid(), _Copies())
