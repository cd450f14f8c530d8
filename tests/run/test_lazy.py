"""Dask's collections and Polars's lazy frames, in and out."""

import gc
import pickle
from collections import Counter
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hsicscreen
from building import screened
from hsicscreen import InputError
from hsicscreen.run import lazy
from hsicscreen.run.lazy import computed
from hsicscreen.settings import resolve
from hsicscreen.tables import fingerprint, ingest

N = 60


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=N)
    columns = {
        "x": x,
        "square": np.where(np.arange(N) % 9 == 0, np.nan, x**2),
        "count": rng.poisson(2, N),
        "grade": pd.Categorical(np.repeat([3, 1, 2], N // 3)),
        "site": np.where(np.arange(N) < 25, None, rng.choice(["Oslo", "Zürich"], N)),
        "smoker": x > 0,
        "key": 2**62 + rng.integers(3, size=N),
    }
    return pd.DataFrame(columns, pd.Index([f"s{k:02}" for k in range(N)], name="sample"))


def cut(whole, *edges):
    """Partitions exactly as pandas has them, which `from_pandas` would sort and convert."""
    return of_parts([whole.iloc[a:b] for a, b in zip((0, *edges), (*edges, None), strict=True)])


def of_parts(parts):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(lambda k: parts[k], range(len(parts)), meta=parts[0].iloc[:0])


def on_disk(table):
    return computed({"table": table}, resolve({}))["table"]


@pytest.fixture
def assert_read_alike(tmp_path_factory):
    def read(table, **options):
        settings = resolve(options)
        tables = computed({"table": table} | settings.tables, settings)
        table = tables.pop("table")
        return ingest(table, resolve(options | tables), tmp_path_factory.mktemp("study"))

    def check(table, twin, lazy_options=None, **options):
        found, expected = read(table, **options | (lazy_options or {})), read(twin, **options)
        pd.testing.assert_frame_equal(found.variables, expected.variables)
        np.testing.assert_equal(found.values.read(0, 999), expected.values.read(0, 999))
        for name in ("strata", "covariates", "read_as", "notes"):
            np.testing.assert_equal(getattr(found, name), getattr(expected, name))
        np.testing.assert_equal(*(s.relations and vars(s.relations) for s in (found, expected)))
        return found

    return check


def test_one_table_gives_the_same_rows_from_pandas_dask_polars_and_zarr(frame, tmp_path):
    polars, zarr = pytest.importorskip("polars"), pytest.importorskip("zarr")
    frame = frame[["count", "site", "smoker", "square", "x"]].fillna({"site": ""})
    frame, group = frame.reset_index(drop=True), zarr.open_group(tmp_path / "t.zarr")
    for name, column in frame.items():
        group.create_array(name, data=column.to_numpy("T" if name == "site" else None), chunks=(7,))
    eager, expected = polars.from_pandas(frame), screened(frame).pairs()
    for table in (dd.from_pandas(frame, 4), eager, eager.lazy(), tmp_path / "t.zarr"):
        pd.testing.assert_frame_equal(screened(table).pairs(), expected, check_exact=True)


@pytest.mark.parametrize("edges", [(), (0, 1, 20, 20, 45, N)])
def test_a_frame_is_read_as_in_pandas_wherever_it_is_cut(assert_read_alike, frame, edges):
    assert_read_alike(cut(frame, *edges), frame)
    assert fingerprint(on_disk(cut(frame, *edges))) == fingerprint(on_disk(cut(frame, 33)))


def test_partitions_may_differ_in_categories_types_and_order(assert_read_alike, frame):
    first, second = frame[:20].copy(), frame[20:][frame.columns[::-1]].copy()
    first["grade"], first["site"] = first.grade.cat.remove_unused_categories(), np.nan
    second["grade"] = second.grade.cat.remove_unused_categories()
    second["count"] = second["count"].astype(object)
    assert_read_alike(of_parts([first, second]), frame)
    with pytest.raises(InputError, match="the column 'x'"):
        on_disk(of_parts([first, second.drop(columns="x")]))


def test_dates_and_levels_of_the_index_describe_the_samples(assert_read_alike, frame):
    days = pd.date_range("2020-01-01", periods=N, name="day")
    series = frame.set_axis(days)
    assert assert_read_alike(cut(series, 25), series, time="day").relations.time is not None
    levels = pd.MultiIndex.from_product([range(20), range(3)], names=["subject", "visit"])
    panel = frame.set_axis(levels)
    assert assert_read_alike(cut(panel, 25), panel, subject="subject").relations.subject.max() == 19


def test_row_numbers_that_start_again_are_not_repeated_samples(assert_read_alike, frame, tmp_path):
    frame = frame[["x", "square", "count"]].round(3).reset_index(drop=True)
    for k in range(3):
        frame[20 * k : 20 * k + 20].to_csv(tmp_path / f"{k}.csv", index=False)
    assert_read_alike(dd.read_csv(tmp_path / "*.csv"), frame)


def test_every_role_is_matched_by_its_index(assert_read_alike, frame):
    table, target, sheet = frame[["x", "count"]], frame.square[::-1], frame[["grade"]][5:]
    lazily = {"against": cut(target, 7), "samples": cut(sheet, 30)}
    assert_read_alike(cut(table, 9), table, lazily, against=target, samples=sheet, strata="grade")


def test_arrays_are_read_with_unknown_sparse_or_masked_chunks(assert_read_alike):
    counts = np.random.default_rng(0).poisson(0.7, (N, 7))
    array, is_kept = da.from_array(counts, (25, 3)), counts[:, 0] > 0
    assert_read_alike(array[array[:, 0] > 0], counts[is_kept])
    assert_read_alike(array.map_blocks(sparse.csr_matrix), counts)
    assert_read_alike((array > 0).map_blocks(sparse.coo_array), sparse.csr_array(counts > 0))
    assert_read_alike(da.ma.masked_equal(array, 2), np.ma.masked_equal(counts, 2))
    assert_read_alike(array, counts, {"against": array[:, 1] ** 2}, against=counts[:, 1] ** 2)
    assert fingerprint(on_disk(array)) == fingerprint(on_disk(array.rechunk((11, 7))))
    assert fingerprint(on_disk(array)) != fingerprint(on_disk(array[::-1]))
    with pytest.raises(InputError, match="3 dimensions"):
        on_disk(da.ones((4, 4, 4)))


def test_anndata_may_hold_a_dask_array(assert_read_alike, frame):
    anndata = pytest.importorskip("anndata")
    counts = np.random.default_rng(0).poisson(0.7, (N, 5)).astype(float)
    cells, twin = (anndata.AnnData(x, frame[["grade"]]) for x in (da.from_array(counts, 9), counts))
    assert_read_alike(cells, twin, strata="grade")


def test_shared_work_is_done_once_even_for_plots_and_checks(frame):
    calls = Counter()

    def draw(k):
        calls[k] += 1
        x = np.random.default_rng([k, calls[k]]).normal(size=20)
        return pd.DataFrame({"x": x, "y": x**2}, range(20 * k, 20 * k + 20))

    table = dd.from_map(draw, range(3), meta={"x": float, "y": float})
    result = screened(table[["x"]], against=table.y)
    assert not result.top().fragile.isna().any()
    values = result.values(["x", "y"])
    np.testing.assert_array_equal(values.y, values.x**2)
    assert calls == {0: 1, 1: 1, 2: 1}


def test_the_same_graph_over_changed_files_is_another_table(frame, tmp_path):
    frame.to_pickle(file := tmp_path / "table.pkl")
    table = dd.from_map(pd.read_pickle, [file], meta=frame[:0])
    first = screened(table, out=tmp_path / "out")
    assert screened(table, out=tmp_path / "out").manifest.id == first.manifest.id
    values = hsicscreen.load(tmp_path / "out").values("x", data=table)
    np.testing.assert_array_equal(values.x, frame.x)
    frame.assign(site=frame.site.to_numpy()[::-1]).to_pickle(file)
    with pytest.raises(InputError, match="other contents"):
        screened(table, out=tmp_path / "out")


def test_a_worker_that_cannot_see_the_folder_hands_back_its_files(monkeypatch, frame):
    expected, keep = fingerprint(on_disk(cut(frame, 30))), lazy._keep
    monkeypatch.setattr(lazy, "_keep", lambda save, stem, rows: keep(save, f"/no{stem}", rows))
    assert fingerprint(on_disk(cut(frame, 30))) == expected


def test_a_computation_that_fails_or_gives_no_rows_is_bad_input(frame):
    with pytest.raises(InputError, match=r"Computing `table` failed. ZeroDivisionError"):
        screened(dd.from_map(lambda k: 1 / k, [0], meta=frame[:0]))
    with pytest.raises(InputError, match="no samples"):
        screened(cut(frame[:0], 0))


def test_a_lazy_frame_of_polars_is_streamed_once(assert_read_alike, frame, monkeypatch):
    polars, seen = pytest.importorskip("polars"), []
    monkeypatch.setattr(lazy, "BLOCK_VALUES", 1)
    monkeypatch.setattr(lazy, "_LEAST_ROWS", 25)
    eager = polars.from_pandas(frame.astype({"grade": str}).reset_index())
    eager = eager.with_columns(
        polars.col("key").shift(), polars.col("grade").cast(polars.Categorical)
    )
    query = eager.lazy().map_batches(lambda rows: seen.append(len(rows)) or rows, streamable=True)
    assert_read_alike(query, eager)
    assert sum(seen) == N


def test_a_frame_of_the_rows_keeps_a_temporary_screen_alive(frame):
    result = screened(frame)
    expected, folder = result.pairs(max_q=0.5), result.directory
    rows, none = result.to_dask(max_q=0.5), result.to_dask(min_nhsic=2)
    strong = rows[rows.nhsic > 0.2][["x", "nhsic"]]
    assert len(pickle.dumps(strong)) < sum(f.stat().st_size for f in folder.rglob("*.parquet"))
    pd.testing.assert_frame_equal(rows.compute(), expected, check_dtype=False)
    assert (len(rows), len(none), list(none.columns)) == (len(expected), 0, list(expected))
    del result, rows
    gc.collect()
    assert strong.compute().x.tolist() == expected.x[expected.nhsic > 0.2].tolist()


@pytest.mark.parametrize("folder", sorted(Path(__file__).parents[1].glob("results/format-*")))
def test_every_stored_format_goes_to_dask(folder):
    result = hsicscreen.load(folder)
    pd.testing.assert_frame_equal(result.to_dask().compute(), result.pairs(), check_dtype=False)
