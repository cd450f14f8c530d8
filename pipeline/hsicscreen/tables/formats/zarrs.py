"""Zarr arrays and groups, with the names that xarray or AnnData gave them."""

import base64
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.errors import InputError, require
from hsicscreen.files import Location, Url
from hsicscreen.tables.dates import dated
from hsicscreen.tables.formats import chunks, frames, singlecell
from hsicscreen.tables.formats.columnar import identify_typed, typed_source
from hsicscreen.tables.identifiers import Named
from hsicscreen.tables.names import listed
from hsicscreen.tables.table import BLOCK_VALUES, Request, Table

#: A folder that holds one of these is an array or a group, of version 3 or 2.
MARKERS = ("zarr.json", ".zgroup", ".zarray")
#: How the CF conventions, and so xarray, store dates.
_SINCE = re.compile(r"(day|hour|minute|(?:milli|micro|nano)?second)s? since (.+)")


def is_zarr(table: Any) -> bool:
    if isinstance(table, Location):
        return table.is_dir() and any((table / marker).is_file() for marker in MARKERS)
    return frames.package_of(table) == "zarr" and hasattr(table, "attrs")


def zarr_files(path: Location) -> list[Location]:
    """Those of a group, or of an array and of the coordinates beside it."""
    node = _opened(path)
    named = [] if _is_group(node) else _coordinates(node)
    folders = [path, *(path.parent / array.basename for array in named if array is not None)]
    return sorted({file for folder in folders for file in folder.rglob("*") if file.is_file()})


def zarr_contents(node: Any) -> Iterator[Any]:
    """All that a group holds, or an array and its coordinates, a chunk at a time."""
    nodes = _nodes(node) if _is_group(node) else [node, *_coordinates(node)]
    for each in (each for each in nodes if each is not None):
        yield repr((each.path.removeprefix(node.path), sorted(each.attrs.items()))).encode()
        if _is_group(each):
            continue
        _refuse_pickles(each)
        yield repr((each.shape, each.dtype, each.fill_value, _dimensions(each))).encode()
        for place in np.ndindex(each.cdata_shape):
            span = tuple(slice(k * n, k * n + n) for k, n in zip(place, each.chunks, strict=True))
            with _decompressing():
                values = np.ascontiguousarray(each[span])
            yield values if values.dtype.kind in "biuf" else repr(values.tolist()).encode()


def reader_of(table: Any) -> Any:
    node = _opened(table)
    if _is_group(node):
        return read_cells if "obs" in node and "var" in node else read_zarr
    return read_vector if node.ndim == 1 else read_zarr


def read_cells(table: Any, request: Request) -> Table:
    group = _checked(table)
    with _decompressing():
        return singlecell.read_elements(group, request)


def read_vector(table: Any, request: Request) -> Table:
    array = _checked(table)
    index = [pd.Index(values.to_pandas(), name=name) for name, values in _index(array)]
    series = pd.Series(_decoded(array), *index, name=array.basename or None)
    return frames.read_vector(series if index or series.name else series.to_numpy(), request)


def read_zarr(table: Any, request: Request) -> Table:
    """An array; or a group's matrix, or else its vectors."""
    node = _checked(table)
    if not _is_group(node):
        return _read_matrix(node, request)
    if encoding := node.attrs.get("encoding-type"):
        raise InputError(f"{request.title} is a {encoding} of AnnData. Pass the group around it.")
    arrays = {name: a for name, a in sorted(node.arrays()) if _dimensions(a) != (name,)}
    vectors = [array for array in arrays.values() if array.ndim == 1]
    matrices = {name: array for name, array in arrays.items() if array.ndim > 1}
    if not matrices and not request.settings.layer:
        if not vectors:
            raise InputError(f"{request.title} holds no array. Pass one of the groups within it.")
        return _read_vectors(vectors, request)
    only = next(iter(matrices.values())) if len(matrices) == 1 else None
    matrix = only if only is not None and not request.settings.layer else None
    if matrix is None and (matrix := matrices.get(request.settings.layer or "")) is None:
        raise InputError(
            f"{request.title} holds the matrices {listed(list(matrices))}. Choose one with"
            f" {request.option('--layer NAME')}."
        )
    table = _read_matrix(matrix, request)
    along = _dimensions(matrix)[:1]
    sheet = [v for v in vectors if _dimensions(v) == along and v.shape == matrix.shape[:1]]
    return replace(table, own_sheet=_columns(sheet, request) if sheet else None)


def _read_matrix(array: Any, request: Request) -> Table:
    frames.check_matrix(array, request.title)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{request.title} holds {array.dtype}, where a Zarr matrix has numbers.")
    n_samples, width = array.shape[0], array.chunks[1]
    with _decompressing():  # Wide chunks would be decompressed again for each batch of variables.
        copy = chunks.spooled(array, request) if n_samples * width > BLOCK_VALUES else None

    def values(positions: np.ndarray) -> np.ndarray:
        with _decompressing():
            stored = copy.values(positions) if copy else array.oindex[:, positions].T
        return _unpacked(stored, array)

    def column(position: int) -> pa.Array:
        return pa.array(values(np.array([position]))[0], from_pandas=True)

    table = frames.read_numbers(array.shape, values, request)
    if (names := _coordinates(array)[1]) is not None:
        columns = pd.Index(_decoded(names), name=names.basename)
        table = frames.named(columns, n_samples, table.source, request)
    index = _index(array)
    is_bare = names is None and not index
    return table if is_bare else identify_typed(table, column, index, request.settings)


def _read_vectors(vectors: list[Any], request: Request) -> Table:
    if len({(vector.shape, _dimensions(vector)) for vector in vectors}) > 1:
        raise InputError(f"The arrays of {request.title} differ in their length or dimension.")
    table, index = _columns(vectors, request), _index(vectors[0])
    return identify_typed(table, lambda k: _column(vectors[k]), index, request.settings)


def _columns(vectors: list[Any], request: Request) -> Table:
    n_samples = vectors[0].shape[0]
    source = typed_source(lambda k: _column(vectors[k]), n_samples, request.settings)
    names = pd.Index([vector.basename for vector in vectors])
    is_plain = np.array([v.dtype.kind in "biuf" and "units" not in v.attrs for v in vectors])
    dates = dated(is_plain, lambda position: _column(vectors[position]))
    return replace(frames.named(names, n_samples, source, request), dates=dates)


def _index(array: Any) -> list[Named]:
    labels = _coordinates(array)[0]
    if labels is None:
        return []
    # xarray calls an index that has no name so.
    return [("" if labels.basename in ("index", "dim_0") else labels.basename, _column(labels))]


def _column(vector: Any) -> pa.Array:
    return frames.to_arrow(pd.Series(_decoded(vector)))


def _decoded(vector: Any) -> Any:
    _refuse_pickles(vector)
    with _decompressing():
        stored = vector[:]
    if stored.dtype.kind not in "biuf":
        return stored if stored.dtype.kind in "mM" else stored.astype(object)
    values = _unpacked(stored, vector)
    if since := _SINCE.fullmatch(str(vector.attrs.get("units"))):
        offsets = pd.to_timedelta(values, since[1])
        return (pd.Timestamp(since[2]).tz_localize(None) + offsets).to_numpy()
    return values


def _unpacked(stored: np.ndarray, array: Any) -> np.ndarray:
    """Gaps, truth values and scaled integers, as the CF conventions and xarray store them."""
    attrs = array.attrs
    if attrs.get("dtype") == "bool":
        return stored.astype(bool)
    fill = attrs.get("_FillValue")
    if isinstance(fill, str):
        fill = np.frombuffer(base64.b64decode(fill), "<f8")[0]
    elif fill is None and "_ARRAY_DIMENSIONS" in attrs and stored.dtype != bool:
        fill = array.metadata.fill_value or None  # Zero is only Zarr's default.
    for gap in (gap for gap in (fill, attrs.get("missing_value")) if gap is not None):
        if (is_gap := np.isin(stored, np.array(gap).astype(stored.dtype))).any():
            stored = np.where(is_gap, np.nan, stored)
    if "scale_factor" in attrs or "add_offset" in attrs:
        return stored * np.float64(attrs.get("scale_factor", 1)) + attrs.get("add_offset", 0)
    return stored


def _dimensions(array: Any) -> tuple[str, ...]:
    named = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return tuple(named or ())


def _coordinates(array: Any) -> list[Any]:
    """For each axis, the array beside this one that has its dimension's name, or None."""
    if not (array.path and any(dimensions := _dimensions(array))):
        return [None] * array.ndim
    above = "/".join(PurePosixPath(array.path).parts[:-1])
    group = require("zarr", "zarr").open_group(array.store, path=above, mode="r")
    found = [group.get(name) if name and name != array.basename else None for name in dimensions]
    return [
        each if getattr(each, "shape", None) == (length,) else None
        for each, length in zip(found, array.shape, strict=True)
    ]


def _opened(table: Any) -> Any:
    if not isinstance(table, Location):
        return table
    zarr = require("zarr", "zarr")
    root, name = (table.parent, table.name) if is_zarr(table.parent) else (table, "")
    store: Any = root
    if isinstance(root, Url):
        from hsicscreen.files.zarrs import ListedStore

        store = ListedStore(root)
    # Consolidated metadata is a copy, which misses whatever was written since.
    return zarr.open(store, path=name, mode="r", use_consolidated=False)


def _checked(table: Any) -> Any:
    node = _opened(table)
    for each in _nodes(node) if _is_group(node) else [node]:
        _refuse_pickles(each)
    return node


def _refuse_pickles(node: Any) -> None:
    described = {} if _is_group(node) else node.metadata.to_dict()
    if "pickle" in repr([described.get(key) for key in ("codecs", "filters", "compressor")]):
        raise InputError(f"The Zarr array {node.name} is pickled, and reading it could run code.")


def _nodes(group: Any) -> list[Any]:
    return [group, *(node for _, node in sorted(group.members(max_depth=None)))]


def _is_group(node: Any) -> bool:
    return not hasattr(node, "shape")


@contextmanager
def _decompressing() -> Iterator[None]:
    """Zarr's codecs tell of a damaged chunk by a RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        raise ValueError(error) from error
