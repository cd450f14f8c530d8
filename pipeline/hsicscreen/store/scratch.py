"""Scratch files: any Python object, with a checksum that only a resumed run reads.

Only the version that wrote a scratch file ever reads it.
"""

import mmap
import pickle
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hsicscreen.store.atomic import atomic

SUFFIX = ".kept"
_ALIGNMENT = 64
_CHECKSUM_BYTES = 4
_CHUNK_BYTES = 2**20
#: Smaller files are read sooner than they are mapped.
_WORTH_MAPPING = 2**19


def save(path: Path, value: Any, attached: Iterable[Path] = ()) -> None:
    """Write a checksum, the pickle and each array's bytes.

    The file vouches for those `attached`, which are in other formats and lie under its folder.
    """
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    checksums = {str(file.relative_to(path.parent)): _checksum(file) for file in attached}
    header = pickle.dumps((checksums, body, [buffer.raw().nbytes for buffer in buffers]))
    with atomic(path) as temporary, temporary.open("wb") as file:
        file.seek(_CHECKSUM_BYTES)
        checksum = 0
        for piece in (memoryview(header), *(buffer.raw() for buffer in buffers)):
            file.write(piece)
            file.write(padding := bytes(-file.tell() % _ALIGNMENT))
            checksum = zlib.crc32(padding, zlib.crc32(piece, checksum))
        file.seek(0)
        file.write(checksum.to_bytes(_CHECKSUM_BYTES))


def load(path: Path, *, mapped: bool = False) -> Any:
    """Read what `save` wrote. If `mapped`, arrays cost memory only where they are touched.

    Windows cannot remove a mapped file, so only tasks map.
    """
    with path.open("rb") as file:
        file.seek(_CHECKSUM_BYTES)
        _, body, sizes = pickle.load(file)
        end = file.tell()
        file.seek(0)
        # Either way the arrays are writable, the kind that compiled code was built for.
        if mapped and sum(sizes) >= _WORTH_MAPPING:
            contents = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        else:
            contents = memoryview(bytearray(file.read()))
    buffers = []
    for size in sizes:
        start = end + -end % _ALIGNMENT
        buffers.append(contents[start : (end := start + size)])
    return pickle.loads(body, buffers=buffers)


def remove_damaged(directory: Path) -> int:
    """Remove the files that a crash has spoilt, or whose attached files. Returns how many."""
    damaged = [path for path in directory.glob(f"*{SUFFIX}") if not _is_intact(path)]
    for path in damaged:
        path.unlink()
    return len(damaged)


def _is_intact(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            if int.from_bytes(file.read(_CHECKSUM_BYTES)) != _checksum(path, _CHECKSUM_BYTES):
                return False
            checksums, _, _ = pickle.load(file)
        return all(_checksum(path.parent / name) == was for name, was in checksums.items())
    except (FileNotFoundError, EOFError):
        return False


def _checksum(path: Path, start: int = 0) -> int:
    checksum = 0
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
