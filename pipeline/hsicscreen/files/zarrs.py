"""Zarr's view of a folder in a store. It needs the `zarr` extra."""

import asyncio
from typing import Any

from zarr.core.buffer import default_buffer_prototype
from zarr.storage import MemoryStore

from hsicscreen.files.urls import Url


class ListedStore(MemoryStore):
    """Knows its keys from one listing, and fetches a chunk when it is read.

    Zarr's own store for fsspec would neither repeat a request nor keep secrets out of its errors.
    """

    def __init__(self, root: Url) -> None:
        self._files: dict[str, Any] = {str(file.relative_to(root)): file for file in root.files()}
        super().__init__(self._files, read_only=True)

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        if key not in self._files:
            return None
        prototype = prototype or default_buffer_prototype()
        whole = prototype.buffer.from_bytes(await asyncio.to_thread(_contents, self._files[key]))
        return await MemoryStore({key: whole}).get(key, prototype, byte_range)


def _contents(file: Url) -> bytes:
    with file.open() as copy:
        return copy.read()
