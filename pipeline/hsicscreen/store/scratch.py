"""All that a run keeps until it is published. Readers and writers get their paths from here.

A value's file holds a checksum, a line of JSON, and the bytes of its arrays. The checksum is read
by a resumed run, or as the file is fetched from a store. Only the version that wrote it reads it.
"""

import json
import math
import mmap
import shutil
import uuid
import zlib
from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from hsicscreen.errors import RunError
from hsicscreen.files import Location, Url, cache, size_of
from hsicscreen.store.atomic import atomic, discard
from hsicscreen.store.contents import STAGED, marked
from hsicscreen.store.encoding import decode, encode, inside

T = TypeVar("T")

_SUFFIX = ".kept"
_ALIGNMENT, _CHECKSUM_BYTES, _CHUNK_BYTES = 64, 4, 2**20
#: Smaller files are read sooner than they are mapped.
_WORTH_MAPPING = 2**19


@dataclass(frozen=True)
class Key(Generic[T]):
    """The name of a kept value, with its type."""

    name: str

    def at(self, *index: int) -> "Key[T]":
        return Key("-".join([self.name, *map(str, index)]))


@dataclass(frozen=True)
class Scratch:
    """The values that a run keeps, and the files that it stages."""

    root: Location
    #: How often this copy of it has saved each value. Caches tell a value's versions by that.
    _saves: Counter[Key] = field(default_factory=Counter, compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.root, Counter({k: n for k, n in self._saves.items() if n > 1}))

    def has(self, key: Key) -> bool:
        """This fetches the value from a store, so ask `keys` about many or large ones."""
        with suppress(FileNotFoundError), self._here(key) as path:
            return path.exists()
        return False

    def keys(self) -> set[Key]:
        """Of all the values that are kept at this moment."""
        names = (file.name for file in self.root.iterdir())
        return {Key(name.removesuffix(_SUFFIX)) for name in names if name.endswith(_SUFFIX)}

    def remove(self, key: Key) -> None:
        """Free the disk of a value that has served. A store keeps it until the end of the run."""
        if isinstance(path := self._path(key), Path):
            path.unlink(missing_ok=True)

    def save(self, key: Key[T], value: T, files: Iterable[Location] = ()) -> None:
        """Keep a value. On a disk it counts as damaged if one of `files`, in other formats, is."""
        if isinstance(self.root, Url):
            self._saves[key] += 1
        arrays: list[np.ndarray] = []
        header = {
            "value": encode(value, arrays),
            "arrays": [(dtype_to_descr(array.dtype), array.shape) for array in arrays],
            "files": {self._name_of(f): _checksum(f) for f in files if isinstance(f, Path)},
        }
        line, checksum = np.frombuffer(f"{json.dumps(header)}\n".encode(), np.uint8), 0
        with atomic(self._path(key)) as temporary, temporary.open("wb") as file:
            file.seek(_CHECKSUM_BYTES)
            for array in (line, *arrays):
                file.write(contents := array.ravel().view(np.uint8).data)
                file.write(padding := bytes(-file.tell() % _ALIGNMENT))
                checksum = zlib.crc32(padding, zlib.crc32(contents, checksum))
            file.seek(0)
            file.write(checksum.to_bytes(_CHECKSUM_BYTES))

    def load(self, key: Key[T], *, mapped: bool = False) -> T:
        """If `mapped`, arrays cost memory only where they are touched.

        Windows cannot remove a mapped file, so only tasks map.
        """
        with self._here(key) as path, path.open("rb") as file:
            file.seek(_CHECKSUM_BYTES)
            header, end, arrays = json.loads(file.readline()), file.tell(), []
            # Either way the arrays are writable, the kind that compiled code was built for.
            if mapped and size_of(path) >= _WORTH_MAPPING:
                contents = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
            else:
                contents = np.fromfile(file, np.uint8, offset=-end).data
        for dtype, shape in header["arrays"]:
            start = end + -end % _ALIGNMENT
            array = np.frombuffer(contents, descr_to_dtype(dtype), math.prod(shape), start)
            arrays.append(array.reshape(shape))
            end = start + array.nbytes
        return decode(header["value"], arrays, self.root)

    def size(self, key: Key) -> int:
        with self._here(key) as path:
            return size_of(path)

    def used_bytes(self, *keys: Key) -> int:
        """Of these keys at every index, and of the staged results."""
        patterns = [f"{STAGED}/*/*", *(f"{key.name}-*" for key in keys)]
        return sum(size_of(path) for some in patterns for path in self.root.glob(some))

    def free_bytes(self) -> float:
        return shutil.disk_usage(self.root).free if isinstance(self.root, Path) else math.inf

    def staged(self, name: str) -> Location:
        """Where to write the result file of this name."""
        if isinstance(self.root, Url):
            return self.root / STAGED / marked(name, self.root.name)
        path = self.root / STAGED / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def new_values_folder(self) -> Location:
        """An empty folder for ingested values. A disk loses any that a cut-off task left."""
        folder = self.root / f"values-{uuid.uuid4().hex}"
        if isinstance(folder, Path):
            for abandoned in folder.parent.glob("values-*"):
                discard(abandoned)
            folder.mkdir()
        return folder

    def values_files(self) -> list[Location]:
        folders = self.root.glob("values-*")
        return [path for folder in folders for path in folder.rglob("*") if path.is_file()]

    def remove_damaged(self) -> int:
        """Remove the values that a crash has spoilt on a disk. Returns how many."""
        if isinstance(self.root, Url):
            return 0
        damaged = [path for path in self.root.glob(f"*{_SUFFIX}") if not _is_intact(path)]
        for path in damaged:
            path.unlink()
        return len(damaged)

    def _path(self, key: Key) -> Location:
        path = inside(self.root, f"{key.name}{_SUFFIX}")
        if isinstance(path, Url) and self._saves[key] > 1:
            return replace(path, era=f"{path.era}-{self._saves[key]}")
        return path

    def _here(self, key: Key) -> cache.Loan:
        path = self._path(key)
        return path.fetched(partial(_vet, path)) if isinstance(path, Url) else nullcontext(path)

    def _name_of(self, file: Any) -> str:
        return file.relative_to(self.root).as_posix()


def _vet(original: Url, copy: Path) -> None:
    if not _is_intact(copy):
        original.unlink()
        raise RunError(f"{original} was damaged. Run the same command to make it again.")


def _is_intact(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            if int.from_bytes(file.read(_CHECKSUM_BYTES)) != _checksum(path, _CHECKSUM_BYTES):
                return False
            files = json.loads(file.readline())["files"]
        return all(_checksum(inside(path.parent, name)) == was for name, was in files.items())
    except (FileNotFoundError, ValueError):  # One of its files is gone, or it is empty.
        return False


def _checksum(path: Location, start: int = 0) -> int:
    checksum = 0
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
