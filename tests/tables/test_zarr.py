import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from hsicscreen import InputError
from hsicscreen.tables import fingerprint

zarr = pytest.importorskip("zarr")


def add(group, name, values, *dimensions, **attributes):
    """An array as xarray stores it."""
    values = np.asarray(values)
    values = values.astype("T") if values.dtype.kind in "OU" else values
    names = {"dimension_names": dimensions}
    if group.metadata.zarr_format == 2:
        names, attributes = {}, attributes | {"_ARRAY_DIMENSIONS": dimensions}
    chunks = (7, 3)[: values.ndim]
    return group.create_array(name, data=values, chunks=chunks, attributes=attributes, **names)


@pytest.fixture(params=[2, 3])
def group(request, tmp_path, numbers):
    numbers.index = pd.Index([f"s{k}" for k in range(len(numbers))], name="sample")
    group = zarr.open_group(tmp_path / "t.zarr", zarr_format=request.param)
    add(group, "levels", numbers, "sample", "gene")
    add(group, "sample", numbers.index, "sample")
    add(group, "gene", numbers.columns, "gene")
    return group


@pytest.mark.parametrize("chunks", [(20, 1), (3, 4), (7, 3)])
def test_an_array_is_read_as_in_numpy_however_it_is_cut(read, numbers, monkeypatch, chunks):
    for module in ("table", "formats.zarrs", "formats.chunks"):
        monkeypatch.setattr(f"hsicscreen.tables.{module}.BLOCK_VALUES", 40)
    array = zarr.create_array({}, data=numbers.to_numpy(), chunks=chunks)
    read(array).assert_same(read(numbers.to_numpy()))


def test_coordinates_name_the_variables_and_match_the_samples(read, group, numbers, tmp_path):
    target = numbers.a[::-1].rename("target")
    for table in (group, group["levels"], tmp_path / "t.zarr", tmp_path / "t.zarr/levels"):
        read(table, against=target).assert_same(read(numbers, against=target))
    read(group, variables_in="rows", min_samples=4).assert_same(read(numbers.T, min_samples=4))


def test_a_group_offers_its_vectors_and_asks_which_matrix(read, group, numbers):
    add(group, "batch", [*"xy"] * 10, "sample")
    add(
        group,
        "packed",
        np.arange(80).reshape(20, 4),
        "sample",
        "gene",
        scale_factor=2,
        _FillValue=4,
    )
    with pytest.raises(InputError, match=r"'levels'.*'packed'.*--layer"):
        read(group)
    found = read(group, layer="packed", strata="batch")
    assert found.study.strata.tolist() == [0, 1] * 10
    np.testing.assert_equal(found.frame.a[:3].to_numpy(), [0, np.nan, 16])


def test_a_coordinate_of_dates_is_an_index_of_dates(read, numbers):
    group = zarr.open_group({})
    add(group, "day", np.arange(20) ** 2, "day", units="hours since 2020-01-01 00:00:00")
    for name, column in numbers.items():
        add(group, name, column, "day")
    numbers.index = pd.to_datetime(np.arange(20) ** 2, unit="h", origin="2020-01-01").rename("day")
    read(group, against=numbers.a[::-1]).assert_same(read(numbers, against=numbers.a[::-1]))


def test_a_fingerprint_follows_values_and_coordinates(group, tmp_path):
    tables = (group, group["levels"], tmp_path / "t.zarr", tmp_path / "t.zarr/levels")
    seen = {*map(fingerprint, tables)}
    for name, value in (("levels", 0.5), ("gene", "other")):
        group[name][3] = value
        seen |= {*map(fingerprint, tables)}
    assert len(seen) == 3 * len(tables)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_is_read_as_from_memory(read, tmp_path, numbers, kind):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"batch": [*"xy"] * 10}, [f"c{k}" for k in range(20)])
    cells = anndata.AnnData(kind(numbers.clip(0).to_numpy()), obs, pd.DataFrame(index=[*"abcd"]))
    cells.layers["twice"] = 2 * cells.X
    cells.write_zarr(tmp_path / "cells.zarr")
    options = {"layer": "twice", "strata": "batch"}
    read(tmp_path / "cells.zarr", **options).assert_same(read(cells, **options))


def test_a_damaged_or_pickled_array_is_refused(read, tmp_path, numbers):
    from numcodecs import Pickle

    zarr.create_array(tmp_path / "a", data=numbers.to_numpy())
    (tmp_path / "a/c/0/0").write_bytes(b"not a chunk")
    with pytest.raises(InputError, match="Cannot read a"):
        read(tmp_path / "a")
    zarr.create_array(tmp_path / "b", data=numbers.to_numpy(), zarr_format=2, compressors=Pickle())
    with pytest.raises(InputError, match="pickle"):
        read(tmp_path / "b")
