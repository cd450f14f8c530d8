"""Folders that go with their process, such as that of a screen that was given none."""

import os
import platform
import shutil
import tempfile
import weakref
import zlib
from pathlib import Path
from typing import Any, Self

import psutil

_PID_NAMESPACE = Path("/proc/self/ns/pid")


class TemporaryFolder(os.PathLike[str]):
    """A folder that lives as long as this object does in the process that made it.

    Copies share the folder. A pickle holds the files themselves, and unpacks into a new one.
    """

    def __init__(self, files: dict[str, bytes] | None = None) -> None:
        _remove_orphans()
        self.path = Path(tempfile.mkdtemp(prefix=f"{this_process()}-")).absolute()
        self.remove = weakref.finalize(self, _remove, self.path, os.getpid())
        for name, contents in (files or {}).items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(contents)

    def __fspath__(self) -> str:
        return str(self.path)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, bytes]]]:
        files = (path for path in self.path.rglob("*") if path.is_file())
        return type(self), ({f.relative_to(self.path).as_posix(): f.read_bytes() for f in files},)


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child inherits the object, but not the folder.
        shutil.rmtree(path, ignore_errors=True)
        _remove_orphans()


def _remove_orphans() -> None:
    """Remove the folders of dead processes: a pool kills its workers before they can tidy up."""
    for path in Path(tempfile.gettempdir()).glob(f"{_prefix()}*"):
        if has_ended(path.name):
            shutil.rmtree(path, ignore_errors=True)


def this_process() -> str:
    return f"{_prefix()}{os.getpid()}"


def has_ended(name: str) -> bool:
    """Whether a name starts with `this_process()` of one that was on this machine, and is gone."""
    owner = name.removeprefix(_prefix()).partition("-")[0]
    return owner.isdecimal() and not psutil.pid_exists(int(owner))


def _prefix() -> str:
    """Hosts and containers may share a temporary directory, but not their process numbers."""
    namespace = _PID_NAMESPACE.stat().st_ino if _PID_NAMESPACE.exists() else 0
    return f"hsicscreen-{zlib.crc32(f'{platform.node()} {namespace}'.encode()):08x}-"
