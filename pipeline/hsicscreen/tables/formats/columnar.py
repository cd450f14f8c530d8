"""Parquet, Feather and other Arrow data."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.errors import InputError
from hsicscreen.files import Location
from hsicscreen.settings import Settings
from hsicscreen.tables.dates import dated
from hsicscreen.tables.formats.lists import holds_lists, with_embeddings
from hsicscreen.tables.identifiers import Named, identify, whole_numbers
from hsicscreen.tables.kinds import CATEGORICAL, DATE, OTHER
from hsicscreen.tables.names import as_names
from hsicscreen.tables.numerals import Numerals, are_long
from hsicscreen.tables.table import Column, Identifiers, RawBatch, Request, Source, Table

#: Types that Arrow turns into a matrix with no Python for each column.
_PLAIN = {pa.from_numpy_dtype(code).id for code in "bhiqBHIQfd"}
_PERIOD = "pandas.period"
_SUFFIXES = (".parquet", ".pq", ".parq")
#: By default Thrift stops at the footer of a few hundred thousand columns.
_FOOTER_LIMITS = dict.fromkeys(
    ("thrift_string_size_limit", "thrift_container_size_limit"), 2**31 - 1
)


def is_parquet(path: Location) -> bool:
    """Hive and Trino give their parts no suffix."""
    if path.suffix.lower() in _SUFFIXES:
        return True
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15"


def parquet_files(folder: Any) -> list[Location]:
    """The parts of a dataset, without the markers that Spark and Dask leave beside them."""
    return sorted(
        path
        for path in folder.rglob("*")
        if not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
        and path.is_file()
        and is_parquet(path)
    )


def read_parquet(path: Path, request: Request) -> Table:
    if path.is_dir():
        return _read_dataset(path, request)
    from pyarrow import parquet

    file = parquet.ParquetFile(path, pre_buffer=False, **_FOOTER_LIMITS)
    schema = file.schema_arrow
    is_flat = file.metadata.num_columns == len(schema)

    def columns(positions: list[int]) -> pa.Table:
        if is_flat:
            return file.reader.read_all(column_indices=positions, use_threads=False)
        # A nested column takes several places in the file, so positions are of no use.
        return file.read([schema.field(k).name for k in positions], use_threads=False)

    return _table(schema, file.metadata.num_rows, columns, request)


def _read_dataset(folder: Path, request: Request) -> Table:
    from pyarrow import dataset

    open_parts = partial(
        dataset.dataset,
        list(map(str, parquet_files(folder))),
        format=dataset.ParquetFileFormat(**_FOOTER_LIMITS),
        partition_base_dir=str(folder),
    )
    found = open_parts(partitioning="hive")
    fragments = list(found.get_fragments())
    # By default the first file's schema would stand for all, and a folder batch=01 for batch=1.
    schema = pa.unify_schemas([f.physical_schema for f in fragments], promote_options="permissive")
    for name in found.schema.names[len(fragments[0].physical_schema) :]:
        schema = schema.append(pa.field(name, pa.string()))
    parts, names = open_parts(schema, partitioning="hive"), schema.names

    def columns(positions: list[int]) -> pa.Table:
        return parts.to_table([names[k] for k in positions], use_threads=False)

    name, _ = _range_index(schema)
    ranges = [_range_index(part.physical_schema)[1] for part in fragments] if name else []
    is_whole = all(len(r) == part.count_rows() for r, part in zip(ranges, fragments, strict=False))
    index = (name, np.concatenate(ranges)) if name and is_whole else ("", np.arange(0))
    table = _table(schema, parts.count_rows(), columns, request, index)
    is_matched = request.settings.against is not None or request.settings.samples is not None
    if is_matched and not is_whole and table.identifiers.ids is None:
        raise InputError(
            f"{request.title} lost its index {name!r} when it was split into parts, so its samples"
            " cannot be matched. Write it again with index=True."
        )
    return table


def read_feather(path: Path, request: Request) -> Table:
    from pyarrow import ipc

    def columns(positions: list[int]) -> pa.Table:
        options = ipc.IpcReadOptions(included_fields=positions, use_threads=False)
        with pa.memory_map(str(path)) as file:
            return ipc.open_file(file, options=options).read_all()

    with pa.memory_map(str(path)) as file:
        schema = ipc.open_file(file).schema
    return _table(schema, columns([0]).num_rows if len(schema) else 0, columns, request)


def read_arrow(table: pa.Table, request: Request) -> Table:
    return _table(table.schema, table.num_rows, table.select, request)


def _range_index(schema: pa.Schema) -> tuple[str, np.ndarray]:
    """The name and the values of a RangeIndex, which pandas keeps in the metadata alone."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict):
            values = np.arange(index["start"], index["stop"], index["step"])
            return str(index["name"] or ""), values
    return "", np.arange(0)


def _table(
    schema: pa.Schema,
    n_rows: int,
    columns: Callable[[list[int]], pa.Table],
    request: Request,
    range_index: tuple[str, np.ndarray] | None = None,
) -> Table:
    is_plain = np.array([kind.id in _PLAIN for kind in schema.types], bool)

    def source(positions: np.ndarray) -> RawBatch:
        part = columns(positions.tolist()).combine_chunks()
        plain = np.flatnonzero(is_plain[positions])
        numbers = np.empty((0, n_rows))
        if len(plain) and n_rows:
            batch = part.select(plain.tolist()).to_batches()[0]
            numbers = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T
        return with_digits(numbers, lambda row: part.column(int(plain[row])).chunk(0)).among(
            is_plain[positions],
            lambda row: read_column(_column(part, row), request.settings),
        )

    def column(position: int) -> pa.Array:
        return _column(columns([int(position)]), 0)

    # pandas stores an index after the columns.
    names, stored = as_names(schema.names), (schema.pandas_metadata or {}).get("index_columns", [])
    levels = [schema.get_field_index(name) for name in stored if name in schema.names]
    index = [(names[level], column(level)) for level in levels]
    name, values = range_index or _range_index(schema)
    if len(values) == n_rows:
        index = [(name, pa.array(values))]
    table = Table(request.title, names, np.delete(np.arange(len(names)), levels), n_rows, source)
    table = replace(table, dates=dated(is_plain, column))
    lists = (k for k in np.flatnonzero(~is_plain).tolist() if holds_lists(schema.field(k).type))
    return identify_typed(with_embeddings(table, lists, column), column, index, request.settings)


def _column(table: pa.Table, position: int) -> pa.Array:
    """pandas stores periods as counts, which become the times at which they start."""
    column, field = table.column(position).combine_chunks(), table.field(position)
    # The type is an extension only once pandas has registered it.
    about = field.metadata or {}
    if isinstance(column, pa.ExtensionArray) and column.type.extension_name == _PERIOD:
        column, frequency = column.storage, column.type.freq
    elif about.get(b"ARROW:extension:name") == _PERIOD.encode():
        frequency = json.loads(about[b"ARROW:extension:metadata"])["freq"]
    else:
        return column
    counts = np.asarray(column.fill_null(pd.NaT.value))
    return pa.array(pd.PeriodIndex.from_ordinals(counts, freq=frequency).to_timestamp())


def typed_source(column: Callable[[int], pa.Array], n_samples: int, settings: Settings) -> Source:
    """A source whose columns are each read by their type."""

    def source(positions: np.ndarray) -> RawBatch:
        return RawBatch(np.empty((0, n_samples))).among(
            np.zeros(len(positions), bool),
            lambda row: read_column(column(positions[row]), settings),
        )

    return source


def identify_typed(
    table: Table, column: Callable[[int], pa.Array], levels: list[Named], settings: Settings
) -> Table:
    """Find the IDs among typed columns, or in the `levels` of a pandas index."""
    index = None
    if levels:
        names, arrays = zip(*levels, strict=True)
        index = "_".join(names), pc.binary_join_element_wise(*map(as_string, arrays), "_")
        is_counting = names == ("",) and arrays[0].type.id in _PLAIN
        if is_counting and np.array_equal(arrays[0], np.arange(table.n_samples)):
            table, index = replace(table, identifiers=Identifiers(numbering=index[1])), None
        else:
            table = replace(table, identifiers=Identifiers(levels=tuple(levels)))
    return identify(table, lambda position: as_text(column(position)), settings, index)


def as_text(column: pa.Array) -> pa.Array | None:
    """A column as IDs would be written, or None if it cannot hold any."""
    if pa.types.is_floating(column.type):
        return whole_numbers(column.to_numpy(zero_copy_only=False))
    return None if pa.types.is_nested(column.type) else as_string(column)


def as_string(column: pa.Array) -> pa.Array:
    """A column as text. Bytes that are none are written as a UUID or in hexadecimal."""
    if pa.types.is_dictionary(column.type):
        return as_string(column.dictionary).take(column.indices)
    if isinstance(column, pa.ExtensionArray):
        return as_string(column.storage)
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        keys = column.cast(pa.binary()).to_pylist()
        text = [key and (str(UUID(bytes=key)) if len(key) == 16 else key.hex()) for key in keys]
        return pa.array(text, pa.string())


def with_digits(numbers: np.ndarray, column: Callable[[int], pa.Array]) -> RawBatch:
    """Keep the digits of integers that are too long for a float, since they may be labels."""
    if numbers.dtype == np.float32:  # Long integers come as float64.
        return RawBatch(numbers)
    long = np.flatnonzero(are_long(numbers).any(axis=1)).tolist()
    columns = zip(long, map(column, long), strict=True)
    words = {row: as_string(c) for row, c in columns if not pa.types.is_floating(c.type)}
    return RawBatch(numbers, words)


def read_column(column: pa.Array, settings: Settings) -> Column:
    """The numbers and the words of a column of any type."""
    kind, types = column.type, pa.types
    if types.is_duration(kind):
        return Column(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    if any(test(kind) for test in (types.is_integer, types.is_floating, types.is_decimal)):
        numbers = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return Column(numbers, with_digits(numbers[None], lambda _: column).words.get(0))
    gaps = np.full(len(column), np.nan)
    try:
        text = pc.utf8_trim_whitespace(as_string(column))
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return Column(gaps, pc.if_else(column.is_valid(), "", None), OTHER)
    if types.is_temporal(kind):
        return Column(gaps, text, DATE)
    parsed = Numerals(settings).parse(text, are_labels=True)
    if types.is_dictionary(kind):
        is_missing = pc.is_in(text, pa.array(["", *settings.missing]))
        return Column(parsed.numbers, pc.if_else(is_missing, None, text), CATEGORICAL)
    return parsed
