"""The files of a finished screen, for as long as its folder holds that screen."""

from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hsicscreen.errors import InputError
from hsicscreen.store.manifest import Manifest, locate
from hsicscreen.store.paths import local_path
from hsicscreen.store.temporary import TemporaryFolder


class FinishedFolder:
    """Opens one screen's files, and never those of a screen that has replaced it."""

    def __init__(self, directory: str | PathLike[str]) -> None:
        self.is_temporary = isinstance(directory, TemporaryFolder)
        self._place = directory if self.is_temporary else local_path(directory).absolute()
        self.manifest = Manifest.read(self.path)
        if self.manifest.state != "complete":
            raise InputError(
                f"The screen in {self.path} is not finished: it is marked {self.manifest.state}."
                " Unless it is still running, repeat the command that started it."
            )
        parts = locate(self.path, "pairs").glob("part-*.parquet")
        self.parts = sorted(f"pairs/{part.name}" for part in parts)
        if not self.parts:
            raise InputError(f"The screen has lost its rows: {self.path / 'pairs'} has no parts.")

    @property
    def path(self) -> Path:
        return Path(self._place)

    @property
    def adjusts(self) -> bool:
        """Whether the screen had strata or covariates."""
        return bool(self.manifest.settings["strata"] or self.manifest.settings["covariates"])

    def variables(self) -> pd.DataFrame:
        return self.frame("variables.parquet")

    def open(self, name: str) -> pa.MemoryMappedFile:
        """A screen's manifest is replaced before its files are, so it is checked after opening."""
        try:
            return pa.memory_map(str(locate(self.path, name)))
        except FileNotFoundError:
            raise InputError(f"The screen in {self.path} has lost its file {name}.") from None
        finally:
            self.check()

    def frame(self, name: str) -> pd.DataFrame:
        # pandas.read_parquet would import pyarrow.dataset, a noticeable share of `top`.
        with self.open(name) as file:
            return pq.ParquetFile(file).read().to_pandas()

    def check(self) -> None:
        """Refuse to go on if the folder no longer holds this screen."""
        current = Manifest.read(self.path)
        if (current.id, current.state) != (self.manifest.id, "complete"):
            raise InputError(
                f"The screen in {self.path} has been replaced since this result was opened."
                " Open the new one with hsicscreen.load."
            )
