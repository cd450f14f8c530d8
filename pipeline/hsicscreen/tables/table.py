"""One opened input, whatever its format."""

import errno
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.errors import InputError, StoreError
from hsicscreen.settings import Settings

#: Several times the largest cell atlas or imputed genotype panel that is screened in practice.
MAX_SAMPLES = 50_000_000
MAX_VARIABLES = 50_000_000

#: Values handled at once: 32 MB as float64.
BLOCK_VALUES = 4_000_000
#: Arrow spends a few kilobytes on each column of a block, however short it is.
BLOCK_VARIABLES = 5_000

#: (variables, samples): a NumPy array with NaN where missing, or a SciPy CSR array.
Matrix = Any


@dataclass(frozen=True)
class Column:
    """Values as read, most often those of one variable."""

    #: NaN for a gap or a word.
    numbers: np.ndarray
    #: Null for a gap, and for a number unless it is a label or may be one, as 007 and very long
    #: ones may. None if all are null.
    words: pa.Array | None = None
    #: The kind that the format itself gives the variable, as a pandas category does.
    declared: str | None = None


@dataclass(frozen=True)
class RawBatch:
    """Some variables as read. Most have no words, and so cost no Python of their own."""

    numbers: Matrix
    #: By row of `numbers`, and as in a `Column`.
    words: dict[int, pa.Array] = field(default_factory=dict)
    declared: dict[int, str | None] = field(default_factory=dict)

    def among(self, is_own: np.ndarray, other: Callable[[int], Column]) -> "RawBatch":
        """Spread these variables over the rows that `is_own`, and fill each other row singly."""
        if is_own.all():
            return self
        own = np.flatnonzero(is_own).tolist()
        words = {own[row]: found for row, found in self.words.items()}
        batch = RawBatch(np.empty((len(is_own), self.numbers.shape[1])), words)
        batch.numbers[is_own] = self.numbers
        for row in np.flatnonzero(~is_own).tolist():
            column = other(row)
            batch.numbers[row], batch.declared[row] = column.numbers, column.declared
            if column.words is not None:
                batch.words[row] = column.words
        return batch


#: Reads the columns at some increasing positions.
Source = Callable[[np.ndarray], RawBatch]
#: Reads a matrix of (samples, members), dense or sparse. None if its rows differ in length.
Embedding = Callable[[], Any]


@dataclass(frozen=True)
class Identifiers:
    """What a table offers to match its samples by."""

    ids: pa.Array | None = None
    #: The column that they came from.
    column: str | None = None
    #: Row numbers, as R and pandas add them. They are the IDs too, if nothing else is.
    numbering: pa.Array | None = None
    #: Columns that were not taken for IDs but might be, by name.
    spare: dict[str, pa.Array] = field(default_factory=dict)
    #: PLINK's FID and IID, or else two unnamed first columns, which may prove to be those.
    pedigree: tuple[pa.Array, pa.Array] | None = None
    #: The name and the typed values of each level of a frame's index, unless it only counts rows.
    levels: tuple[tuple[str, pa.Array], ...] = ()

    @property
    def are_real(self) -> bool:
        return self.ids is not None and self.ids is not self.numbering


@dataclass(frozen=True)
class Table:
    """Named variables over the same samples, read on demand."""

    #: How messages call the table.
    title: str
    #: The name of every column of `source`, as an object array.
    names: np.ndarray
    #: The columns that are variables.
    positions: np.ndarray
    n_samples: int
    source: Source
    identifiers: Identifiers = field(default_factory=Identifiers)
    #: False if the names were made up, as for an array.
    has_header: bool = True
    #: The share of the values that a sparse source stores.
    density: float = 1.0
    holds_genotypes: bool = False
    #: Says where a user finds a sample in the input.
    locate: Callable[[int], str] = lambda sample: f"row {sample + 1}"
    #: What the format says about each sample, such as AnnData's obs.
    own_sheet: "Table | None" = None
    #: What is known about the variables: a row for each name. `Study.variables` has the columns.
    annotations: pd.DataFrame | None = None
    #: The columns of `source` that start with dates, as far as the format shows that cheaply.
    dates: tuple[int, ...] = ()
    #: How many columns come before the samples, if the format says so.
    n_leading: int | None = None
    #: Which columns were taken for what, if the table was turned. It shows no sample's ID.
    read_as: str | None = None
    notes: tuple[str, ...] = ()
    #: Columns of lists and the entries of AnnData's obsm, by name. Each is a set.
    embeddings: dict[str, Embedding] = field(default_factory=dict)

    def read(self, positions: np.ndarray) -> RawBatch:
        with unreadable(self.title):
            return self.source(positions)

    def with_blanks_named(self) -> "Table":
        names = self.names.copy()
        for position in self.positions[names[self.positions] == ""]:
            names[position] = f"unnamed {position + 1}"
        return replace(self, names=names)

    def batches(self, positions: np.ndarray, *, dense: bool = False) -> list[np.ndarray]:
        """Split positions into runs that are comfortable to hold in memory."""
        step = variables_per_batch(self.n_samples * (1 if dense else self.density))
        return [positions[start : start + step] for start in range(0, len(positions), step)]


@dataclass(frozen=True)
class Request:
    """Everything that a reader is told besides the input itself."""

    title: str
    settings: Settings
    #: An empty folder for whatever cannot be read by variable where it lies.
    scratch: Path
    #: The setting that gave the table: "table", "against" or "samples".
    role: str = "table"
    variables_in: str = "columns"
    #: What the user calls a row of the input.
    unit: str = "line"

    @property
    def is_first(self) -> bool:
        return self.role == "table"

    def is_told(self, setting: str) -> bool:
        """Whether a setting was given for this very table, and not just for any that it fits."""
        if self.is_first:
            return bool(getattr(self.settings, setting))
        return setting in self.settings.layout_of(self.role)

    def option(self, option: str) -> str:
        """An option and its value, such as --header no, as it is typed for this table."""
        if self.is_first:
            return option
        return f"--{self.role}-layout {option[2:].replace(' ', '=', 1)}"

    def at(self, line: int) -> str:
        return f"{self.unit} {line:,}"

    def skipping(self, lines: object) -> str:
        """The option that skips some lines besides those that are skipped already."""
        return f"--skip-lines {','.join([*self.settings.skip_lines, str(lines)])}"

    def remedy(self, *options: str) -> str:
        """The end of a sentence that asks the user to edit a file."""
        return f", or pass {' or '.join(map(self.option, options))}."


def variables_per_batch(n_stored: float) -> int:
    return int(np.clip(BLOCK_VALUES // max(1, n_stored), 1, BLOCK_VARIABLES))


def check_size(title: str, n_samples: int, n_variables: int) -> None:
    for count, limit, noun in (
        (n_samples, MAX_SAMPLES, "samples"),
        (n_variables, MAX_VARIABLES, "variables"),
    ):
        if count > limit:
            raise InputError(f"{title} has over {limit:,} {noun}, the most that a screen takes.")


#: What the libraries of the formats raise at a damaged file.
_DAMAGE = (
    OSError,
    ValueError,
    EOFError,
    KeyError,
    pa.ArrowNotImplementedError,
    pa.ArrowTypeError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def unreadable(title: str) -> Iterator[None]:
    """Report a damaged input as the user's to fix. A full disk or a failing store is not."""
    try:
        yield
    except _DAMAGE as error:
        is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if is_full or isinstance(error, InputError | StoreError):
            raise
        raise InputError(f"Cannot read {title}: {error}") from error
