"""The files of a finished screen, for as long as its folder holds that screen."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hsicscreen.errors import InputError
from hsicscreen.files import Location, PathOrUrl, Url, location, location_beside
from hsicscreen.files.temporary import TemporaryFolder
from hsicscreen.files.urls import concurrently
from hsicscreen.store.contents import PAIRS, SCRATCH, STAGED, marked
from hsicscreen.store.manifest import Manifest, locate

#: A part's footer takes about 2 kB, and ends in its length and four letters.
_FOOTER_BYTES, _TRAILER_BYTES = 2**14, 8


class FinishedFolder:
    """Opens one screen's files, and never those of a screen that has replaced it."""

    def __init__(
        self, directory: PathOrUrl, storage_options: Mapping[str, Any] | None = None
    ) -> None:
        self.is_temporary = isinstance(directory, TemporaryFolder)
        place = location(directory, storage_options)
        place = place.absolute() if isinstance(place, Path) else place
        self._options = storage_options or {}
        self._place: Any = directory if self.is_temporary else place
        self.manifest = Manifest.read(self.path)
        if not self.manifest.is_whole:
            raise InputError(
                f"The screen in {self.path} is not finished: it is marked {self.manifest.state}."
                " Unless it is still running, repeat the command that started it."
            )
        self.parts = self._find_parts()
        self.check()
        if not self.parts:
            raise InputError(f"The screen has lost its rows: {self.path / PAIRS} has no parts.")
        self._footers: list[pq.FileMetaData] = []

    @property
    def path(self) -> Location:
        return Path(self._place) if self.is_temporary else self._place

    def location(self, given: PathOrUrl) -> Location:
        """Another path or URL. The storage options go with it if they can be meant for it."""
        return location_beside(self.path, given, self._options)

    @property
    def adjusts(self) -> bool:
        """Whether the screen had strata, covariates, or samples that were not independent."""
        return self.changes_values or self.manifest.sampling.relates

    @property
    def changes_values(self) -> bool:
        """Whether its estimates are not those of the raw values, as with subjects they are."""
        settings, sampling = self.manifest.settings, self.manifest.sampling
        return bool(settings["strata"] or settings["covariates"] or sampling.time or sampling.sex)

    def variables(self) -> pd.DataFrame:
        return self.frame("variables.parquet")

    def open(self, name: str) -> pa.MemoryMappedFile:
        """A screen's manifest is replaced before its files are, so it is checked after opening."""
        *earlier, last = self._homes(name)
        for file in earlier:
            with suppress(FileNotFoundError):
                return self._map(file)
        try:
            return self._map(last)
        except FileNotFoundError:
            self.check()
            raise InputError(f"The screen in {self.path} has lost its file {name}.") from None

    def footers(self) -> Iterable[pq.FileMetaData]:
        """Of all the parts. From a store they are fetched together, once, and without the rows."""
        if isinstance(self.path, Path):
            return map(self._footer, self.parts)
        self._footers = self._footers or concurrently(self._footer, self.parts)
        self.check()
        return self._footers

    def frame(self, name: str) -> pd.DataFrame:
        # pandas.read_parquet would import pyarrow.dataset, a noticeable share of `top`.
        with self.open(name) as file:
            return pq.ParquetFile(file).read().to_pandas()

    def check(self) -> None:
        """Refuse to go on if the folder no longer holds this screen."""
        current = Manifest.read(self.path)
        if current.id != self.manifest.id or not current.is_whole:
            raise InputError(
                f"The screen in {self.path} has been replaced since this result was opened."
                " Open the new one with hsicscreen.load."
            )

    def _homes(self, name: str) -> list[Location]:
        """Where to look for a file, in order. A staged one goes only once its copy is in place."""
        staged = self.path / SCRATCH / self.manifest.id / STAGED / name
        return [*([staged] if self.manifest.is_publishing else []), locate(self.path, name)]

    def _find_parts(self) -> list[str]:
        """Those that are marked as this screen's, or else those with no mark."""
        names = {part.name for home in self._homes(PAIRS) for part in home.glob("part-*.parquet")}
        own = [name for name in names if name == marked(name, self.manifest.id)]
        unmarked = [name for name in names if name == marked(name, None)]
        return sorted(f"{PAIRS}/{name}" for name in own or unmarked)

    def _map(self, file: Location) -> pa.MemoryMappedFile:
        if isinstance(file, Url):
            with replace(file, era=self.manifest.id).fetched(lambda _: self.check()) as copy:
                return pa.memory_map(str(copy))
        mapped = pa.memory_map(str(file))
        self.check()
        return mapped

    def _footer(self, part: str) -> pq.FileMetaData:
        if isinstance(file := self._homes(part)[0], Url):
            with suppress(FileNotFoundError):
                tail = file.read_bytes(-_FOOTER_BYTES)
                if int.from_bytes(tail[-_TRAILER_BYTES:][:4], "little") + _TRAILER_BYTES <= len(
                    tail
                ):
                    return pq.read_metadata(pa.BufferReader(tail))
        with self.open(part) as mapped:
            return pq.read_metadata(mapped)
