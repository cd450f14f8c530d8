"""AnnData, and the count matrices of 10x Genomics."""

import io
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.errors import InputError, require
from hsicscreen.files import Location
from hsicscreen.tables.annotation_columns import understood
from hsicscreen.tables.formats import chunks, frames
from hsicscreen.tables.formats.columnar import as_string
from hsicscreen.tables.formats.delimited import open_bytes, split_lines
from hsicscreen.tables.identifiers import as_ids
from hsicscreen.tables.names import as_names, find, listed, matching
from hsicscreen.tables.spools import SparseSpool
from hsicscreen.tables.table import BLOCK_VALUES, Identifiers, Request, Table

#: GEO puts an accession before each of the three names.
_MATRIX = re.compile(r"(.*?)(matrix)?\.mtx(\.gz)?", re.IGNORECASE)
#: About half the length of a line of a matrix.mtx, which costs more in memory than a value does.
_ENTRY_CHARACTERS = 6
#: Antibodies, hashtags, guides and peaks are counted in the same matrix as genes.
_GENES = "Gene Expression"


@dataclass(frozen=True)
class Cells:
    """What is read of an AnnData, with a matrix on disk in place of one of Dask's."""

    matrix: chunks.Chunks
    obs: pd.DataFrame
    var: pd.DataFrame
    obsm: dict[str, Any]

    @classmethod
    def of(cls, adata: Any, matrix: chunks.Chunks, layer: str | None) -> Self:
        return cls(matrix, adata.obs, _genes(adata, layer), obsm_of(adata))


def is_anndata(table: Any) -> bool:
    return isinstance(table, Cells) or any(k.__name__ == "AnnData" for k in type(table).__mro__)


def layers_of(adata: Any) -> dict[str, Any]:
    """Its matrices, by the names that --layer takes."""
    layers = {} if adata.X is None else {"X": adata.X}
    layers |= {name: adata.layers[name] for name in adata.layers if name is not None}
    return layers | ({} if adata.raw is None else {"raw": adata.raw.X})


def obsm_of(adata: Any) -> dict[str, Any]:
    return _matrices(adata.obsm)


def _matrices(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are matrices of numbers, as arrays or sparse ones."""
    found = {}
    for name, entry in entries.items():
        if isinstance(entry, pd.DataFrame) and all(kind.kind in "biuf" for kind in entry.dtypes):
            entry = entry.to_numpy(float, na_value=np.nan)
        if getattr(entry, "ndim", 0) == 2 and getattr(entry, "dtype", np.dtype("O")).kind in "biuf":
            found[name] = entry.tocsc() if frames.is_sparse(entry) else np.asarray(entry)
    return found


def _genes(adata: Any, layer: str | None) -> pd.DataFrame:
    is_raw = layer == "raw" and adata.raw is not None
    return _raw_var(adata.raw.var, adata.var) if is_raw else adata.var


def _raw_var(raw: pd.DataFrame, var: pd.DataFrame) -> pd.DataFrame:
    """The genes of raw, with what was found out since, such as which are highly variable."""
    is_newer = ~var.columns.isin(raw.columns) | (var.dtypes == "bool")
    newer = var.loc[~var.index.duplicated(), is_newer].convert_dtypes().reindex(raw.index)
    return pd.concat([raw.drop(columns=newer.columns, errors="ignore"), newer], axis=1)


def read_anndata(adata: Any, request: Request) -> Table:
    if isinstance(adata, Cells):
        return _annotated(adata.matrix, adata.obs, adata.var, adata.obsm, request)
    matrix = _choose_layer(layers_of(adata), request)
    var = _genes(adata, request.settings.layer)
    return _annotated(matrix, adata.obs, var, obsm_of(adata), request)


def read_h5ad(path: Path, request: Request) -> Table:
    anndata, h5py = require("anndata", "singlecell"), require("h5py", "singlecell")
    with h5py.File(path) as file:
        if "encoding-type" in file["obs"].attrs:
            return read_elements(file, request)
    # A file from before anndata 0.7 can only be read whole, and with warnings about its age.
    with warnings.catch_warnings(action="ignore"):
        return read_anndata(anndata.read_h5ad(path), request)


def read_elements(group: Any, request: Request) -> Table:
    """AnnData in HDF5 or Zarr. anndata would load every layer, even in its backed mode."""
    read = require("anndata", "singlecell").io.read_elem
    stored = group.get("layers", {})
    layers = {name: stored[name] for name in stored}
    if layers and stored.attrs.get("encoding-version") == "0.2.0":
        keys = layers["keys"]
        names = (keys.asstr() if hasattr(keys, "asstr") else keys)[:].tolist()
        layers = {name: layers[f"item_{k}"] for k, name in enumerate(names)}
    own = {"X": group["X"]} if "X" in group else {}
    raw = {"raw": group["raw/X"]} if "raw/X" in group else {}
    matrix = _choose_layer(own | layers | raw, request)
    var = read(group["var"])
    var = _raw_var(read(group["raw/var"]), var) if matrix is raw.get("raw") else var
    obsm = _matrices(read(group["obsm"])) if "obsm" in group else {}
    return _annotated(matrix, read(group["obs"]), var, obsm, request)


def _choose_layer(choices: dict[str, Any], request: Request) -> Any:
    name = request.settings.layer or "X"
    if name not in choices:
        raise InputError(
            f"{request.title} has no layer {name!r}. Give --layer one of {listed(list(choices))}."
        )
    return choices[name]


def _annotated(
    matrix: Any, obs: pd.DataFrame, var: pd.DataFrame, obsm: dict[str, Any], request: Request
) -> Table:
    frames.refuse_dask(matrix)
    shape = (len(obs), len(var))
    matrix = getattr(matrix, "group", matrix)  # A backed sparse matrix wraps an HDF5 group.
    if frames.is_sparse(matrix):
        table = frames.read_sparse(matrix, request)
    elif isinstance(matrix, np.ndarray):
        table = frames.read_array(matrix, request)
    elif hasattr(matrix, "keys"):
        by_sample = matrix.attrs["encoding-type"] == "csr_matrix"
        table = frames.read_compressed(matrix, shape, by_sample, request)
    else:
        is_saved = isinstance(matrix, chunks.Chunks)
        table = chunks.read_chunks(matrix if is_saved else chunks.spooled(matrix, request), request)
    identifiers = Identifiers()
    if (column := request.settings.id_column) in obs.columns:
        identifiers = Identifiers(as_ids(as_string(frames.to_arrow(obs[column]))), column)
    elif not obs.index.equals(pd.RangeIndex(len(obs)).astype(str)):
        identifiers = Identifiers(as_ids(frames.to_arrow(obs.index)))
    table = replace(
        table,
        own_sheet=frames.frame_columns(obs, request),
        annotations=understood(var),
        embeddings={name: partial(obsm.get, name) for name in sorted(obsm)},
    )
    return replace(table, names=as_names(var.index), has_header=True, identifiers=identifiers)


def _counts(table: Table, barcodes: Any, features: pd.DataFrame, request: Request) -> Table:
    """Name a matrix, and keep the types of feature that were asked for: by default the genes.

    The columns of `features` are 0 for the IDs, and if known 1 for the symbols and 2 for the types.
    """
    types = as_names(features.get(2, [_GENES] * len(features)))
    if 1 not in features:
        names, about = features[0], pd.DataFrame(index=features.index)
    elif request.settings.gene_names == "symbol":
        names, about = features[1], features[0].to_frame("id")
    else:
        names, about = features[0], features[1].to_frame("label")
    table = replace(table, annotations=understood(about))
    asked = request.settings.feature_types or ((_GENES,) if _GENES in types else ("*",))
    if absent := sorted({*asked} - {*find(types, asked)}):
        raise InputError(
            f"{table.title} has no features of the type {listed(absent)} (--feature-types),"
            f" only {listed(pd.unique(types))}."
        )
    is_kept = matching(types, asked)
    note = (
        f"{table.title}: {(~is_kept).sum():,} features of the types"
        f" {listed(pd.unique(types[~is_kept]))} are left out. See --feature-types."
    )
    ids = Identifiers(as_ids(pa.array(as_names(barcodes), pa.string())))
    table = replace(table, names=as_names(names), has_header=True, identifiers=ids)
    return replace(table, positions=np.flatnonzero(is_kept), notes=() if is_kept.all() else (note,))


def read_10x_h5(path: Path, request: Request) -> Table:
    with require("h5py", "singlecell").File(path) as file:
        if "obs" in file and "var" in file:
            return read_h5ad(path, request)
        # Before Cell Ranger 3, the group had the name of the genome.
        groups = [each for each in file.values() if hasattr(each, "keys") and "barcodes" in each]
        if len(groups) != 1:
            raise InputError(
                f"{request.title} is HDF5, but neither AnnData nor one count matrix of Cell Ranger."
                " Save the table as Parquet or CSV."
            )
        group = groups[0]
        keys = ("features/id", "features/name") if "features" in group else ("genes", "gene_names")
        columns = enumerate((*keys, "features/feature_type"))
        genes = pd.DataFrame(
            {k: group[key].asstr("utf-8")[:] for k, key in columns if key in group}
        )
        barcodes = group["barcodes"].asstr("utf-8")[:]
        table = frames.read_compressed(group, (len(barcodes), len(genes)), True, request)
    return _counts(table, barcodes, genes, request)


def find_matrix(folder: Location) -> Location | None:
    matrices = sorted(path for path in folder.iterdir() if _MATRIX.fullmatch(path.name))
    if len({path.name.removesuffix(".gz") for path in matrices}) > 1:
        names = listed([path.name for path in matrices])
        raise InputError(f"The folder {folder} holds several matrices: {names}. Name one.")
    return matrices[0] if matrices else None


def companions(matrix: Location) -> list[Location]:
    """The files that list the barcodes and the genes of a matrix."""
    prefix = _MATRIX.sub(r"\1", matrix.name, count=1)
    found = []
    for stems in (["barcodes"], ["features", "genes"]):
        names = [f"{p}{s}.tsv{z}" for p in (prefix, "") for s in stems for z in ("", ".gz")]
        present = [path for name in names if (path := matrix.with_name(name)).is_file()]
        if not present:
            raise InputError(f"{matrix} needs {stems[0]}.tsv beside it, compressed or not.")
        found.append(present[0])
    return found


def read_10x_mtx(path: Path, request: Request) -> Table:
    from scipy.io import mminfo

    barcodes, features = (
        pd.read_csv(each, sep="\t", header=None, dtype=str, keep_default_na=False)
        for each in companions(path)
    )
    n_genes, n_barcodes, n_entries, layout, field, symmetry = mminfo(path)
    if (layout, symmetry) != ("coordinate", "general") or field not in ("integer", "real"):
        raise InputError(f"{request.title} is a {layout} {field} {symmetry} matrix, not counts.")
    if (n_genes, n_barcodes) != (len(features), len(barcodes)):
        raise InputError(
            f"{request.title} has {n_genes:,} rows and {n_barcodes:,} columns, but the files beside"
            f" it list {len(features):,} genes and {len(barcodes):,} barcodes."
        )
    spool = SparseSpool(request.scratch, n_genes, n_barcodes)
    # SciPy's reader would hold every entry at once.
    with io.TextIOWrapper(open_bytes(path), "latin-1") as file:
        next(line for line in file if line.strip() and not line.startswith("%"))  # The sizes.
        while lines := file.readlines(_ENTRY_CHARACTERS * BLOCK_VALUES):
            cells = split_lines(lines, " ").values
            numbers = cells.filter(pc.not_equal(cells, "")).cast(pa.float64()).to_numpy()
            genes, samples, values = numbers[: len(numbers) // 3 * 3].reshape(-1, 3).T
            spool.append(values, genes.astype(np.int32) - 1, samples.astype(np.int32) - 1)
    if spool.n_stored != n_entries:
        raise InputError(f"{request.title} holds {spool.n_stored:,} of its {n_entries:,} entries.")
    table = replace(frames.unnamed((n_barcodes, n_genes), spool, request), density=spool.density)
    return _counts(table, barcodes[0], features, request)
