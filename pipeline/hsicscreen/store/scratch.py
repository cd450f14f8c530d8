"""All that a run keeps until it is published. Readers and writers get their paths from here.

A value's file holds a checksum, a line of JSON, and the bytes of its arrays. Only a resumed run
reads the checksums, and only the version that wrote a file ever reads it.
"""

import json
import math
import mmap
import shutil
import uuid
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from hsicscreen.store.atomic import atomic, discard
from hsicscreen.store.encoding import decode, encode
from hsicscreen.store.folder import STAGED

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

    root: Path

    def has(self, key: Key) -> bool:
        return self._path(key).exists()

    def keys(self) -> set[Key]:
        """All that are kept, from one listing."""
        return {Key(path.name.removesuffix(_SUFFIX)) for path in self.root.glob(f"*{_SUFFIX}")}

    def remove(self, key: Key) -> None:
        self._path(key).unlink(missing_ok=True)

    def save(self, key: Key[T], value: T, files: Iterable[Path] = ()) -> None:
        """Keep a value. It counts as damaged if one of `files`, in other formats, is."""
        arrays: list[np.ndarray] = []
        header = {
            "value": encode(value, arrays),
            "arrays": [(dtype_to_descr(array.dtype), array.shape) for array in arrays],
            "files": {str(file.relative_to(self.root)): _checksum(file) for file in files},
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
        with self._path(key).open("rb") as file:
            file.seek(_CHECKSUM_BYTES)
            header, end, arrays = json.loads(file.readline()), file.tell(), []
            # Either way the arrays are writable, the kind that compiled code was built for.
            if mapped and self.size(key) >= _WORTH_MAPPING:
                contents = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
            else:
                contents = np.fromfile(file, np.uint8, offset=-end).data
        for dtype, shape in header["arrays"]:
            start = end + -end % _ALIGNMENT
            array = np.frombuffer(contents, descr_to_dtype(dtype), math.prod(shape), start)
            arrays.append(array.reshape(shape))
            end = start + array.nbytes
        return decode(header["value"], arrays)

    def size(self, key: Key) -> int:
        return self._path(key).stat().st_size

    def used_bytes(self, *keys: Key) -> int:
        """Of these keys at every index, and of the staged results."""
        patterns = [f"{STAGED}/*/*", *(f"{key.name}-*" for key in keys)]
        return sum(path.stat().st_size for some in patterns for path in self.root.glob(some))

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free

    def staged(self, name: str) -> Path:
        """Where to write the result file of this name."""
        path = self.root / STAGED / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def new_values_folder(self) -> Path:
        """An empty folder for ingested values, in place of any that a cut-off task left."""
        for abandoned in self.root.glob("values-*"):
            discard(abandoned)
        (folder := self.root / f"values-{uuid.uuid4().hex}").mkdir()
        return folder

    def values_files(self) -> list[Path]:
        return [path for path in self.root.glob("values-*/**/*") if path.is_file()]

    def remove_damaged(self) -> int:
        """Remove the values that a crash has spoilt. Returns how many."""
        damaged = [path for path in self.root.glob(f"*{_SUFFIX}") if not self._is_intact(path)]
        for path in damaged:
            path.unlink()
        return len(damaged)

    def _path(self, key: Key) -> Path:
        return self.root / f"{key.name}{_SUFFIX}"

    def _is_intact(self, path: Path) -> bool:
        try:
            with path.open("rb") as file:
                if int.from_bytes(file.read(_CHECKSUM_BYTES)) != _checksum(path, _CHECKSUM_BYTES):
                    return False
                files = json.loads(file.readline())["files"]
            return all(_checksum(self.root / name) == was for name, was in files.items())
        except (FileNotFoundError, ValueError):  # One of its files is gone, or it is empty.
            return False


def _checksum(path: Path, start: int = 0) -> int:
    checksum = 0
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
