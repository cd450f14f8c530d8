"""A frame that was computed a partition at a time, and is kept on disk to be read by variable."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import ipc

from hsicscreen.errors import InputError
from hsicscreen.tables.dates import dated
from hsicscreen.tables.formats import frames
from hsicscreen.tables.formats.columnar import as_string, identify_typed, read_column
from hsicscreen.tables.formats.lists import holds_lists, list_contents, with_embeddings
from hsicscreen.tables.identifiers import Named
from hsicscreen.tables.numerals import are_long
from hsicscreen.tables.pieces import load_dense, save
from hsicscreen.tables.table import BLOCK_VALUES, RawBatch, Request, Table


class Partition(NamedTuple):
    """Some rows on disk: a piece of their plain numbers, and an Arrow file of the rest."""

    stem: str
    n_rows: int
    #: The columns that are not plain numbers. The levels of the index follow them in the file.
    typed: np.ndarray
    levels: tuple[str, ...]


def save_partition(stem: Path, rows: Any, columns: pd.Index) -> Partition:
    frame = pd.DataFrame(rows)
    if isinstance(rows, pd.DataFrame) and len(frame):
        frame = _in_order(frame, columns)
    is_plain = frames.are_plain(frame)
    block = frames.read_plain(frame, plain := np.flatnonzero(is_plain))
    is_plain[plain[list(block.words)]] = False  # Their digits would be lost.
    save(stem, block.numbers[is_plain[plain]] if block.words else block.numbers)
    typed, levels = np.flatnonzero(~is_plain), frames.index_levels(frame)
    arrays = [*(frames.to_arrow(frame.iloc[:, k]) for k in typed), *(a for _, a in levels)]
    rest = pa.table(arrays, [str(k) for k in range(len(arrays))])
    with ipc.new_file(str(stem.with_suffix(".arrow")), rest.schema) as file:
        file.write(rest)
    return Partition(stem.name, len(frame), typed, tuple(name for name, _ in levels))


def _in_order(frame: pd.DataFrame, columns: pd.Index) -> pd.DataFrame:
    if frame.columns.equals(columns):
        return frame
    if len(odd := frame.columns.symmetric_difference(columns, sort=False)):
        raise InputError(f"A partition and its frame's meta disagree on the column {odd[0]!r}.")
    return frame[columns]


@dataclass(frozen=True)
class Partitions:
    """The rows of a frame or of a Series, in `folder`, which lasts as long as this does."""

    folder: PathLike[str]
    columns: pd.Index
    #: None is empty.
    parts: list[Partition]
    ndim: int = 2

    @property
    def shape(self) -> tuple[int, int]:
        return sum(part.n_rows for part in self.parts), len(self.columns)

    @cached_property
    def is_plain(self) -> np.ndarray:
        """Partitions may differ in a column's type, whatever the frame's meta says."""
        is_plain = np.ones(len(self.columns), bool)
        for part in self.parts:
            is_plain[part.typed] = False
        return is_plain

    def numbers(self, positions: np.ndarray) -> np.ndarray:
        """Plain columns, as (variables, samples)."""
        pieces = [self._numbers(part, positions) for part in self.parts]
        return np.hstack([np.empty((len(positions), 0)), *pieces])

    def column(self, position: int) -> pa.Array:
        return _joined([self._column(part, position) for part in self.parts])

    def lists(self) -> Iterator[int]:
        """The columns that hold lists of numbers."""
        for part in self.parts:
            with pa.memory_map(str(Path(self.folder, part.stem).with_suffix(".arrow"))) as file:
                kinds = ipc.open_file(file).schema.types
            yield from (k for k, kind in zip(part.typed, kinds, strict=False) if holds_lists(kind))

    def index(self) -> list[Named]:
        """Its levels. Row numbers that start again in each partition only count the rows."""
        if len(names := {part.levels for part in self.parts} or {()}) > 1:
            raise InputError("The partitions of this frame differ in the names of their index.")
        pieces = [
            (name, [self._stored(part, len(part.typed) + k) for part in self.parts])
            for k, name in enumerate(names.pop())
        ]
        levels = [(name, _joined(arrays)) for name, arrays in pieces]
        if [name for name, _ in levels] == [""] and pa.types.is_integer(levels[0][1].type):
            has_repeats = [len(a.unique()) < len(a) for a in (levels[0][1], *pieces[0][1])]
            if has_repeats[0] and not any(has_repeats[1:]):
                return [("", pa.array(np.arange(self.shape[0])))]
        return levels

    def contents(self) -> Iterator[Any]:
        """All that is in it, in a form that does not depend on where it was cut."""
        index = self.index()
        yield repr((self.columns.tolist(), [name for name, _ in index], self.shape)).encode()
        yield self.is_plain
        plain, step = np.flatnonzero(self.is_plain), max(1, BLOCK_VALUES // max(1, self.shape[0]))
        for start in range(0, len(plain), step):
            yield self.numbers(plain[start : start + step])
        for _, level in index:
            yield from _contents(level)
        for position in np.flatnonzero(~self.is_plain).tolist():
            yield from _contents(self.column(position))

    def _numbers(self, part: Partition, positions: np.ndarray) -> np.ndarray:
        rows = positions - part.typed.searchsorted(positions)
        return load_dense(Path(self.folder, part.stem), rows)

    def _column(self, part: Partition, position: int) -> pa.Array:
        if position in part.typed:
            return self._stored(part, int(part.typed.searchsorted(position)))
        numbers = self._numbers(part, np.array([position]))[0].astype(np.float64)
        column = pa.array(numbers, from_pandas=True)
        with suppress(pa.ArrowInvalid):
            return column if are_long(numbers).any() else column.cast(pa.int64())
        return column

    def _stored(self, part: Partition, field: int) -> pa.Array:
        with pa.memory_map(str(Path(self.folder, part.stem).with_suffix(".arrow"))) as file:
            reader = ipc.open_file(file, options=ipc.IpcReadOptions(included_fields=[field]))
            return reader.read_all().column(0).combine_chunks()


def _joined(pieces: list[pa.Array]) -> pa.Array:
    """One column, of a type that holds every piece. A piece with no values has no say in that."""
    if any(pa.types.is_dictionary(piece.type) for piece in pieces):
        return pa.concat_arrays(list(map(as_string, pieces))).dictionary_encode()
    tables = [pa.table({"": p if p.null_count < len(p) else pa.nulls(len(p))}) for p in pieces]
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.concat_tables(tables, promote_options="permissive").column(0).combine_chunks()
    return pa.chunked_array(list(map(as_string, pieces)), pa.string()).combine_chunks()


def _contents(column: pa.Array) -> Iterator[Any]:
    yield str(column.type).encode()
    yield np.asarray(column.is_null())
    yield from list_contents(column)
    with suppress(pa.ArrowNotImplementedError):  # Other nested values are never screened.
        text = as_string(column).fill_null("")
        yield pd.util.hash_array(text.to_numpy(zero_copy_only=False), categorize=False)


def read_partitions(frame: Partitions, request: Request) -> Table:
    return identify_typed(_columns(frame, request), frame.column, frame.index(), request.settings)


def read_series(series: Partitions, request: Request) -> Table:
    """Its one column is a variable, whatever it is called."""
    table = _columns(series, request)
    bare = replace(table, names=table.names[:0], positions=table.positions[:0])
    found = identify_typed(bare, series.column, series.index(), request.settings)
    return replace(table, identifiers=found.identifiers)


def _columns(frame: Partitions, request: Request) -> Table:
    def source(positions: np.ndarray) -> RawBatch:
        is_plain = frame.is_plain[positions]
        return RawBatch(frame.numbers(positions[is_plain])).among(
            is_plain, lambda row: read_column(frame.column(positions[row]), request.settings)
        )

    table = frames.named(frame.columns, frame.shape[0], source, request)
    table = replace(table, dates=dated(frame.is_plain, frame.column))
    return with_embeddings(table, frame.lists(), frame.column)
