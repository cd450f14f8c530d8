"""A reader for each format, and the choice among them."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hsicscreen.errors import InputError
from hsicscreen.files import Location, PathOrUrl, Url, gathered, is_path, location
from hsicscreen.tables.formats import (
    chunks,
    columnar,
    delimited,
    excel,
    foreign,
    frames,
    partitions,
    phenotypes,
    plink,
    relationships,
    singlecell,
    vcf,
    zarrs,
)
from hsicscreen.tables.sharing import SharedSource
from hsicscreen.tables.table import Request, Table, check_size, unreadable
from hsicscreen.tables.transpose import transpose

#: Readers by suffix, of formats that say for themselves which axis holds the samples.
_ORIENTED = {
    ".h5ad": singlecell.read_h5ad,
    ".h5": singlecell.read_10x_h5,
    ".mtx": singlecell.read_10x_mtx,
    ".bed": plink.read_bed,
    ".pgen": plink.read_pgen,
}
_ORIENTED_OBJECTS = (
    *(singlecell.read_anndata, zarrs.read_cells),
    *(frames.read_vector, partitions.read_series, zarrs.read_vector),
)
#: Readers whose tables give any batch of variables without reading the others.
_SHARED = (
    columnar.read_parquet,
    plink.read_bed,
    plink.read_pgen,
    zarrs.read_zarr,
    zarrs.read_cells,
)
#: Anything else is Parquet, or is taken for delimited text.
_READERS = {
    **_ORIENTED,
    **dict.fromkeys((".feather", ".arrow", ".ipc"), columnar.read_feather),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), excel.read_workbook),
    ".npy": frames.read_npy,
}


def is_text(path: Location) -> bool:
    return _reader_of(path) is delimited.read_text


def is_shared(path: Location) -> bool:
    """Whether workers can share the reading of a table."""
    with unreadable(str(path)):
        return _reader_of(resolve_path(path)) in _SHARED


def resolve_table(given: Any) -> Any:
    """The path or the object that a table is read from. What cannot be read is refused."""
    if not is_path(given):
        is_stored = isinstance(given, partitions.Partitions | chunks.Chunks) or zarrs.is_zarr(given)
        return given if is_stored or singlecell.is_anndata(given) else frames.as_known(given)
    path = resolve_path(given)
    if zarrs.is_zarr(path):
        return path
    if path.is_dir() or is_text(path):
        foreign.refuse(path)
    if path.is_dir() and not columnar.parquet_files(path):
        raise InputError(f"The folder {path} holds neither Parquet files nor a 10x matrix.mtx.")
    return path


def resolve_path(given: PathOrUrl) -> Location:
    """The main file of a table that was named by its folder, its prefix or a companion."""
    path = location(given)
    path = path.looked_up() if isinstance(path, Url) else path
    if genotypes := plink.find_genotypes(path):
        return genotypes
    if not path.exists():
        raise InputError(f"No such file: {path}")
    if path.is_dir():
        return singlecell.find_matrix(path) or path
    if not path.is_file():
        raise InputError(f"{path} is not a file. A screen reads its input twice: save it first.")
    return path


def files_of(path: Location) -> list[Location]:
    """Every file that the table at a resolved path is read from."""
    if path.is_dir():
        return zarrs.zarr_files(path) if zarrs.is_zarr(path) else columnar.parquet_files(path)
    reader = _reader_of(path)
    if reader in (plink.read_bed, plink.read_pgen):
        return [path, *plink.companions(path)]
    if reader is relationships.read_relationship:
        return [path, *relationships.companions(path)]
    if reader is singlecell.read_10x_mtx:
        return [path, *singlecell.companions(path)]
    return [path]


def open_table(given: Any, request: Request) -> Table:
    """Open a path or a table in memory."""
    with unreadable(request.title):
        given = resolve_table(given)
        start, original = time.monotonic(), given
        reader = _reader_of(given := _here(given, request.scratch))
        is_bed = request.role != "annotations" and phenotypes.is_phenotype_bed(given)
        request = replace(request, variables_in="rows") if is_bed else request
        table = reader(given, request)
        if isinstance(given, Location) and reader in _SHARED:
            bare = replace(request, settings=request.settings.without_tables())
            source = SharedSource(partial(_reopen, original, bare), time.monotonic() - start)
            source.opened, table = table.source, replace(table, source=source)
        check_size(table.title, table.n_samples, len(table.positions))
        is_oriented = reader in (*_ORIENTED.values(), *_ORIENTED_OBJECTS)
        if request.variables_in == "rows" and not (is_oriented or table.holds_genotypes):
            table = (phenotypes.turn if is_bed else transpose)(table, request)
    if request.role == "annotations" and not len(table.positions):
        raise InputError(
            f"{table.title} needs a column of variables' names, and at least one more."
        )
    if not table.n_samples or not (len(table.positions) or table.embeddings):
        raise InputError(f"{table.title} has no {'variables' if table.n_samples else 'samples'}.")
    return table.with_blanks_named()


def _here(table: Any, folder: Path) -> Any:
    """A copy of a table in a store, unless its reader fetches what it needs."""
    is_copied = isinstance(table, Url) and not zarrs.is_zarr(table)
    return gathered(table, files_of(table), folder) if is_copied else table


def _reopen(path: Location, request: Request, folder: Path) -> Table:
    here = _here(path, folder)
    return _reader_of(here)(here, replace(request, scratch=folder))


def _reader_of(table: Any) -> Any:
    if zarrs.is_zarr(table):
        return zarrs.reader_of(table)
    if isinstance(table, partitions.Partitions):
        return partitions.read_series if table.ndim == 1 else partitions.read_partitions
    if isinstance(table, chunks.Chunks):
        return chunks.read_chunks
    if not isinstance(table, Location):
        return singlecell.read_anndata if singlecell.is_anndata(table) else frames.reader_of(table)
    if relationships.is_relationship(table):
        return relationships.read_relationship
    if table.is_dir() or columnar.is_parquet(table):
        return columnar.read_parquet
    suffix = ".mtx" if table.name.lower().endswith(".mtx.gz") else table.suffix.lower()
    if suffix == ".bed" and not plink.is_bed(table):
        return delimited.read_text
    return _READERS.get(suffix) or (vcf.read_vcf if vcf.is_vcf(table) else delimited.read_text)
