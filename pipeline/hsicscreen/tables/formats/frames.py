"""DataFrames, arrays and sparse matrices."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.errors import InputError
from hsicscreen.tables.dates import FIRST_CELLS, dated
from hsicscreen.tables.formats.columnar import identify_typed, read_arrow, read_column, with_digits
from hsicscreen.tables.formats.lists import lists_to_arrow, series_holds_lists, with_embeddings
from hsicscreen.tables.identifiers import Named
from hsicscreen.tables.names import as_names
from hsicscreen.tables.numerals import spelled
from hsicscreen.tables.spools import SparseSpool
from hsicscreen.tables.table import BLOCK_VALUES, RawBatch, Request, Table, check_size

#: What turns the objects of other libraries into tables that are read, by package.
_CONVERSIONS = {"dask": ".compute()", "xarray": ".to_pandas()", "polars": ".collect()"}
_POLARS_SERIES = ("polars", "Series")


def is_sparse(table: Any) -> bool:
    from scipy import sparse

    return sparse.issparse(table)


def refuse_dask(given: Any) -> None:
    """NumPy and pandas would take a Dask collection, without its names and its index."""
    if package_of(given) == "dask":
        raise _unknown(given)


def as_known(given: Any) -> Any:
    """A table in memory as a frame, a Series, an array, a sparse matrix or an Arrow table."""
    if isinstance(given, dict) or (isinstance(given, np.ndarray) and given.dtype.names):
        return pd.DataFrame(given)
    if isinstance(given, pd.DataFrame | pd.Series | np.ndarray | pa.Table) or is_sparse(given):
        return given
    refuse_dask(given)
    if isinstance(given, pd.Index | pd.api.extensions.ExtensionArray | range):
        return pd.Series(given)
    if isinstance(given, list | tuple) and not any(hasattr(row, "keys") for row in given):
        return np.asarray(given)
    name = type(given).__name__
    if name in ("DataFrame", "RecordBatch") and hasattr(given, "__arrow_c_stream__"):
        return pa.table(given)
    if isinstance(given, pa.Array | pa.ChunkedArray) or (package_of(given), name) == _POLARS_SERIES:
        return given.to_pandas()
    raise _unknown(given)


def package_of(given: Any) -> str:
    return type(given).__module__.partition(".")[0].removesuffix("_expr")


def _unknown(given: Any) -> InputError:
    package, name = package_of(given), type(given).__name__
    if package in _CONVERSIONS:
        remedy = f"Call {_CONVERSIONS[package]} on it first."
        return InputError(f"The type {name} of {package.title()} is not read. {remedy}")
    return InputError(
        f"This {name} is not read as a table. Pass a path; a pandas, Dask or Polars DataFrame; a"
        " NumPy, Dask or Zarr array; a sparse matrix, an AnnData or an Arrow table."
    )


def unmasked(array: Any) -> Any:
    return np.ma.filled(array.astype(float), np.nan) if np.ma.isMA(array) else array


def reader_of(table: Any) -> Callable[[Any, Request], Table]:
    """The reader of what `as_known` returns."""
    if isinstance(table, pd.DataFrame):
        return read_frame
    if isinstance(table, pa.Table):
        return read_arrow
    if is_sparse(table):
        return read_sparse
    return read_vector if table.ndim == 1 else read_array


def read_frame(frame: pd.DataFrame, request: Request) -> Table:
    table, levels = frame_columns(frame, request), index_levels(frame)
    return identify_typed(table, lambda k: to_arrow(frame.iloc[:, k]), levels, request.settings)


def index_levels(frame: pd.DataFrame) -> list[Named]:
    names = as_names(name or "" for name in frame.index.names)
    return [(name, to_arrow(frame.index.get_level_values(k))) for k, name in enumerate(names)]


def are_plain(frame: pd.DataFrame) -> np.ndarray:
    """Which columns NumPy turns into floats with no Python for each."""
    return np.array([dtype.kind in "iuf" for dtype in frame.dtypes], bool)


def read_plain(frame: pd.DataFrame, positions: np.ndarray) -> RawBatch:
    numbers = frame.take(positions, axis=1).to_numpy(np.float64, na_value=np.nan).T
    return with_digits(numbers, lambda row: to_arrow(frame.iloc[:, positions[row]]))


def frame_columns(frame: pd.DataFrame, request: Request) -> Table:
    """Every column of a frame as a variable."""
    is_plain = are_plain(frame)

    def source(positions: np.ndarray) -> RawBatch:
        return read_plain(frame, positions[is_plain[positions]]).among(
            is_plain[positions],
            lambda row: read_column(to_arrow(frame.iloc[:, positions[row]]), request.settings),
        )

    dates = dated(is_plain, lambda k: to_arrow(frame.iloc[:FIRST_CELLS, k]))
    table = replace(named(frame.columns, len(frame), source, request), dates=dates)
    lists = (k for k in np.flatnonzero(~is_plain).tolist() if series_holds_lists(frame.iloc[:, k]))
    return with_embeddings(table, lists, lambda k: to_arrow(frame.iloc[:, k]))


def named(
    columns: pd.Index, n_samples: int, source: Callable[..., RawBatch], request: Request
) -> Table:
    labels = columns
    if labels.nlevels > 1:
        labels = ["_".join(filter(None, map(str, parts))) for parts in labels]
    names, is_bare = as_names(labels), columns.equals(pd.RangeIndex(len(columns)))
    table = Table(request.title, names, np.arange(len(names)), n_samples, source)
    return replace(table, has_header=not is_bare or columns.name is not None)


def to_arrow(column: pd.Series | pd.Index) -> pa.Array:
    values = pd.Series(np.asarray(column) if isinstance(column.dtype, pd.SparseDtype) else column)
    if isinstance(values.dtype, pd.CategoricalDtype):
        # Arrow has no text for some categories, such as the intervals of pandas.cut.
        labels = pa.array(list(map(str, values.cat.categories)), pa.string())
        codes = values.cat.codes.to_numpy()
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), labels)
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if series_holds_lists(values):
        return lists_to_arrow(values)
    try:
        converted = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        converted = pa.array(list(map(spelled, values)), pa.string(), mask=values.isna().to_numpy())
    return converted.combine_chunks() if isinstance(converted, pa.ChunkedArray) else converted


def read_vector(vector: Any, request: Request) -> Table:
    """One variable: a Series, or anything else with one dimension."""
    series = pd.Series(vector)
    frame = series.to_frame("y" if series.name is None else series.name)
    table = frame_columns(frame, request)
    if not isinstance(vector, pd.Series):
        return table
    return replace(table, identifiers=read_frame(frame.iloc[:, :0], request).identifiers)


def read_npy(path: Path, request: Request) -> Table:
    array = as_known(np.load(path, mmap_mode="r"))
    return reader_of(array)(array, request)


def check_matrix(array: Any, title: str) -> None:
    if array.ndim != 2:
        raise InputError(f"{title} has {array.ndim} dimensions, where a table has two.")
    if array.dtype.kind == "c":
        raise InputError(f"{title} holds complex numbers, which cannot be screened.")


def read_array(array: np.ndarray, request: Request) -> Table:
    check_matrix(array, request.title)
    if array.dtype.kind not in "biuf":
        return read_frame(pd.DataFrame(array), request)
    return read_numbers(array.shape, lambda positions: array[:, positions].T, request)


def read_numbers(
    shape: tuple[int, ...], values: Callable[[np.ndarray], np.ndarray], request: Request
) -> Table:
    """A matrix of which `values` gives some columns, as (variables, samples)."""

    def source(positions: np.ndarray) -> RawBatch:
        part = values(positions)
        numbers = np.asarray(unmasked(part))
        if part.dtype.kind not in "iu":
            return RawBatch(numbers)
        return with_digits(
            numbers, lambda row: pa.array(np.asarray(part)[row], mask=np.isnan(numbers[row]))
        )

    return unnamed(shape, source, request)


def read_sparse(matrix: Any, request: Request) -> Table:
    check_size(request.title, *matrix.shape)
    if matrix.format not in ("csr", "csc"):
        matrix = matrix.tocsc()
    parts = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    return read_compressed(parts, matrix.shape, matrix.format == "csr", request)


def read_compressed(parts: Any, shape: tuple[int, int], by_sample: bool, request: Request) -> Table:
    """The data, indices and indptr of a (samples, variables) matrix, in memory or in HDF5."""
    check_size(request.title, *shape)
    spool = SparseSpool(request.scratch, *shape[::-1])
    indptr = parts["indptr"][:].astype(np.int64)
    for start in range(0, indptr[-1], BLOCK_VALUES):
        stop = min(start + BLOCK_VALUES, indptr[-1])
        counts = np.diff(indptr.clip(start, stop))
        major = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        minor = parts["indices"][start:stop]
        spool.append(parts["data"][start:stop], *((minor, major) if by_sample else (major, minor)))
    return replace(unnamed(shape, spool, request), density=spool.density)


def unnamed(shape: tuple[int, ...], source: Callable[..., RawBatch], request: Request) -> Table:
    check_size(request.title, *shape)
    prefix = "" if request.is_first else "y"
    names = np.array([f"{prefix}{position}" for position in range(shape[1])], dtype=object)
    return Table(request.title, names, np.arange(shape[1]), shape[0], source, has_header=False)
