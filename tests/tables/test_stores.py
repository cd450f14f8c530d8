"""Every format from a store, with the files that belong to it."""

import gzip
import shutil
from dataclasses import replace
from pathlib import Path

import fsspec
import numpy as np
import pytest
from scipy import io, sparse

from buckets import Bucket, new_url, upload
from hsicscreen import InputError
from hsicscreen.files import cache, location
from hsicscreen.tables import fingerprint
from hsicscreen.tables.pieces import StoredValues

GENOTYPES = Path(__file__).parent / "cases" / "genotypes"


def write_10x(frame, path):
    path.mkdir()
    with gzip.open(path / "matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, sparse.coo_array(frame.T))
    (path / "features.tsv").write_text("\n".join(frame.columns))
    (path / "barcodes.tsv").write_text("\n".join(f"cell-{k}" for k in frame.index))


def cells(frame):
    return pytest.importorskip("anndata").AnnData(frame.rename(index=str))


def write_zarr(frame, path):
    group = pytest.importorskip("zarr").open_group(path.parent, mode="w")
    names = {"dimension_names": ["sample", "gene"]}
    group.create_array(path.name, data=frame.to_numpy(), chunks=(5, 1), shards=(10, 2), **names)
    group.create_array("gene", data=np.array([*frame], "T"), dimension_names=["gene"])


WRITERS = {
    **dict.fromkeys(["t.csv", "t.csv.gz", "t.csv.zip"], lambda frame, path: frame.to_csv(path)),
    "t.parquet": lambda frame, path: frame.to_parquet(path),
    "parts": lambda f, path: f.assign(k=["u", "v"] * 10).to_parquet(path, partition_cols=["k"]),
    "t.feather": lambda frame, path: frame.to_feather(path),
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "t.npy": lambda frame, path: np.save(path, frame),
    "t.h5ad": lambda frame, path: cells(frame).write_h5ad(path),
    "cells.zarr": lambda frame, path: cells(frame).write_zarr(path),
    "t.zarr/levels": write_zarr,
    "10x": write_10x,
    **dict.fromkeys(
        ["calls.bed", "calls.fam", "calls", "calls.vcf.gz", "calls.bcf", "dosages.pgen"],
        lambda _, path: shutil.copytree(GENOTYPES, path.parent, dirs_exist_ok=True),
    ),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_a_url_gives_the_values_and_the_fingerprint_of_its_file(read, tmp_path, numbers, name):
    (folder := tmp_path / "in").mkdir()
    WRITERS[name](numbers, folder / name)
    url = f"{upload(folder)}/{name}"
    Bucket.requests.clear()
    with cache.limited(10**6):
        assert fingerprint(url) == fingerprint(folder / name)
        read(url, min_samples=4).assert_same(read(folder / name, min_samples=4))
    assert {n for (request, _), n in Bucket.requests.items() if request == "get_file"} == {1}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("calls.bed", "needs calls.bim"),
        ("delta", "Delta"),
        ("delta/k=1", "Delta"),
        ("x", "No such"),
    ],
)
def test_what_cannot_be_read_from_a_folder_is_refused_from_a_store(
    read, tmp_path, numbers, name, message
):
    for folder in ("k=1", "_delta_log"):
        (tmp_path / "delta" / folder).mkdir(parents=True)
        numbers.to_parquet(tmp_path / "delta" / folder / "0.parquet")
    with pytest.raises(InputError, match=message):
        given = upload(Path(shutil.copy(GENOTYPES / "calls.bed", tmp_path)))
        read(given.replace("calls.bed", name))


@pytest.mark.parametrize("root", ["memory://", "memory:///"])
def test_a_table_may_lie_at_the_top_of_a_store(read, root, request):
    request.addfinalizer(lambda: fsspec.filesystem("memory").rm("/calls.*"))
    for file in GENOTYPES.glob("calls.[bf][eia]?"):
        fsspec.filesystem("memory").pipe_file(f"/{file.name}", file.read_bytes())
    read(f"{root}calls", min_samples=4).assert_same(read(GENOTYPES / "calls.bed", min_samples=4))


def test_values_that_are_reordered_twice_in_a_store_follow_both_orders():
    folder, values = replace(location(new_url()), era="one run"), np.arange(12.0).reshape(4, 3)
    saved = StoredValues.of(folder, 3, [StoredValues.save_piece(folder, 0, values)])
    twice = saved.reordered(np.array([3, 2, 1, 0])).reordered(np.array([1, 3]))
    assert twice.read(0, 2).tolist() == values[[2, 0]].tolist()
