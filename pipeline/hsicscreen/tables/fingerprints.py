"""Content hashes, by which a screen recognises its input."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.files import Location, Url, is_path, location, readable
from hsicscreen.files.urls import concurrently
from hsicscreen.tables.formats import files_of, frames, lists, resolve_table, singlecell, zarrs
from hsicscreen.tables.formats.chunks import Chunks
from hsicscreen.tables.formats.partitions import Partitions
from hsicscreen.tables.table import BLOCK_VALUES, unreadable


def fingerprint(table: Any) -> str:
    """A hash of all that is in a table: its files wherever they lie, or its values in memory."""
    digest = hashlib.sha256()
    with unreadable(str(location(table)) if is_path(table) else f"this {type(table).__name__}"):
        table = resolve_table(table)
        for part in _files(table) if isinstance(table, Location) else _contents(table):
            digest.update(part)
    return digest.hexdigest()


def _files(path: Any) -> Iterator[bytes]:
    members, is_folder, is_zarr = files_of(path), path.is_dir(), zarrs.is_zarr(path)
    digests = (concurrently if isinstance(path, Url) else map)(_digest, members)
    for member, digest in zip(members, digests, strict=True):
        if is_zarr:  # A chunk's name is its place.
            yield os.path.relpath(str(member), str(path)).encode()
        elif is_folder:  # The names of a dataset's folders hold values.
            yield member.parent.relative_to(path).as_posix().encode()
        yield digest


def _digest(file: Location) -> bytes:
    with readable(file) as here, here.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").digest()


def _contents(table: Any) -> Iterator[Any]:
    table = getattr(table, "group", table) if hasattr(table, "to_memory") else table
    if isinstance(table, Partitions | Chunks):
        yield from table.contents()
    elif isinstance(table, singlecell.Cells):
        for part in (table.obs, table.var, table.matrix, table.obsm):
            yield from _contents(part)
    elif zarrs.is_zarr(table):
        yield from zarrs.zarr_contents(table)
    elif singlecell.is_anndata(table):
        raw = () if table.raw is None else (table.raw.X, table.raw.var)
        for part in (table.obs, table.var, table.X, table.layers, *raw, singlecell.obsm_of(table)):
            yield from _contents(part)
    elif isinstance(table, pd.DataFrame | pd.Series):
        yield from _frame(pd.DataFrame(table))
    elif frames.is_sparse(table):
        matrix = table if table.format in ("csr", "csc") else table.tocsr()
        yield f"{matrix.format}{matrix.shape}".encode()
        for part in (matrix.data, matrix.indices, matrix.indptr):
            yield from _array(part)
    elif isinstance(table, Mapping):
        for key in table:
            yield repr(key).encode()
            yield from _contents(table[key])
    elif isinstance(table, pa.Table):
        yield repr((table.column_names, table.schema.types, table.schema.pandas_metadata)).encode()
        for batch in table.to_batches(max(1, BLOCK_VALUES // max(1, table.num_columns))):
            yield batch.serialize()
        for column in table.columns:  # A batch is serialised without its categories.
            if pa.types.is_dictionary(column.type):
                yield repr([chunk.dictionary.to_pylist() for chunk in column.chunks]).encode()
    elif frames.package_of(table) != "dask":  # A layer that is read has been computed by now.
        is_array = isinstance(getattr(table, "dtype", None), np.dtype)
        yield from _array(table if is_array else np.asarray(table))


def _array(array: Any) -> Iterator[Any]:
    yield f"{array.dtype}{array.shape}".encode()
    if array.dtype.kind not in "biuf" or not array.shape:
        yield repr(np.asarray(array).tolist()).encode()
        return
    step = max(1, BLOCK_VALUES * array.shape[0] // max(1, array.size))
    for start in range(0, array.shape[0], step):
        yield np.ascontiguousarray(frames.unmasked(array[start : start + step]))


def _frame(frame: pd.DataFrame) -> Iterator[Any]:
    is_plain = frames.are_plain(frame)
    yield repr((frame.columns.tolist(), frame.index.names, frame.shape)).encode()
    yield is_plain
    plain, step = np.flatnonzero(is_plain), max(1, BLOCK_VALUES // max(1, len(frame)))
    for start in range(0, len(plain), step):
        block = frames.read_plain(frame, plain[start : start + step])
        yield np.ascontiguousarray(block.numbers)
        yield from (repr(words.to_pylist()).encode() for words in block.words.values())
    for column in (frame.index, *(frame.iloc[:, k] for k in np.flatnonzero(~is_plain))):
        yield str(column.dtype).encode()
        if isinstance(column, pd.Series) and lists.series_holds_lists(column):
            yield from lists.list_contents(frames.to_arrow(column))
            continue
        is_nested = pa.types.is_nested(getattr(column.dtype, "pyarrow_dtype", pa.null()))
        hashable = (
            column.astype(object).map(repr) if is_nested or column.dtype == object else column
        )
        yield pd.util.hash_pandas_object(hashable, index=False).to_numpy()
