"""How sets are read: from --sets, from columns of lists, and from obsm."""

import gzip

import anndata
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from hsicscreen import InputError
from hsicscreen.run.lazy import computed
from hsicscreen.settings import resolve
from hsicscreen.tables import fingerprint, ingest, reread

VALUES = np.random.default_rng(0).normal(size=(30, 6))
TABLE = pd.DataFrame(VALUES, columns=[*"abcdef"])
SETS = {"one": ["a", "b"], "two": ["b", "c", "absent"]}
ROWS = [(name, member) for name, members in SETS.items() for member in members]
GMT = "one\thttp://x\ta\tb\ntwo\t\tb\tc\tabsent\t\t\n"


@pytest.fixture
def read(tmp_path_factory):
    def study(table=TABLE, **options):
        return ingest(table, resolve(options), tmp_path_factory.mktemp("values"))

    return study


def members(study):
    """The screened variables in order, and each set's values."""
    kept = study.variables[study.variables.left_out.isna()]
    is_set = (kept.kind == "set").to_numpy()
    found = dict(zip(kept.name[is_set], study.sets.of(np.flatnonzero(is_set)), strict=True))
    return kept.name.tolist(), {name: each.values.T for name, each in found.items()}


def assert_usual(study):
    names, values = members(study)
    assert names == ["d", "e", "f", "one", "two"]
    np.testing.assert_array_equal(np.hstack([*values.values()]), VALUES[:, [0, 1, 1, 2]])


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("sets.gmt", GMT.encode()),
        ("sets.gmt.gz", gzip.compress(GMT.encode())),
        ("windows.GMT", (GMT + "\n" + GMT).replace("\n", "\r\n").encode("utf-8-sig")),
        ("unicode.gmt", GMT.encode("utf-16")),
        ("enrichr.txt", GMT.encode()),
        ("bare.tsv", "".join(f"{s}\t{m}\n" for s, m in ROWS).encode()),
        ("header.csv", ("term,gene\n" + "".join(f"{s},{m}\n" for s, m in ROWS)).encode()),
        ("turned.csv", ("id;set\n" + "".join(f"{m};{s}\n" for s, m in ROWS)).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_of_sets_are_read_as_people_save_them(read, tmp_path, name, contents):
    (tmp_path / name).write_bytes(contents)
    assert_usual(study := read(sets=tmp_path / name))
    assert study.read_as[-1] == f"{name}: 2 sets; 3 of their 4 members found, and not 'absent'"


@pytest.mark.parametrize(
    "sets", [SETS, {"one": {"b", "a"}, "two": ("c", "b")}, pd.DataFrame(ROWS), ROWS], ids=type
)
def test_sets_may_come_from_memory(read, sets):
    assert_usual(read(sets=sets))


def test_members_go_by_name_then_by_label_then_as_patterns(read):
    table = TABLE.set_axis(["ENSG01.4", "p2", "p3", "TP53", "x_1", "x_2"], axis=1)
    labels = {"p2": "MYC", "p3": "MYC", "x_1": "TP53"}
    study = read(table, annotations=labels, sets={"s": ["ENSG01", "MYC", "TP53"], "t": "x_*"})
    assert [each.shape[1] for each in members(study)[1].values()] == [4, 2]


def test_unusable_members_and_sets_are_left_out_with_their_reasons(read):
    table = TABLE.assign(b=1.0, c=np.where(np.arange(30) < 15, np.nan, TABLE.c))
    table["d"] = table.d.where(table.c.isna())
    sets = {"a": ["a", "b"], "flat": ["b"], "apart": ["c", "d"], "lost": ["z"], "half": ["c", "e"]}
    study = read(table, sets=sets)
    about = study.variables.set_index("name").query("kind == 'set'")
    assert about.left_out.fillna("").to_dict() == {
        "a:set": "",
        "flat": "no members",
        "apart": "fewer than 10 samples with all its members",
        "half": "",
        "lost": "no members",
    }
    assert about.loc[["a:set", "half"], ["n_members", "n"]].to_numpy().tolist() == [
        [1, 30],
        [2, 15],
    ]
    assert "at most samples for 'apart'" in study.notes[-1]


@pytest.mark.parametrize(
    ("options", "names", "n_left", "sizes"),
    [
        ({"target": "two"}, ["d", "e", "f", "one", "two"], 4, [2, 2]),
        ({"target": "b"}, ["d", "e", "f", "one", "two", "b"], 5, [1, 1]),
        ({"target": "two,c", "include": "d"}, ["d", "one", "c", "two"], 2, [1, 2]),
        ({"include": "one,f"}, ["f", "one"], None, [2]),
        ({"include": "b,c,f"}, ["f", "one", "two"], None, [1, 2]),
        ({"exclude": "two,a"}, ["d", "e", "f", "one"], None, [1]),
        ({"covariates": "a"}, ["d", "e", "f", "one", "two"], None, [1, 2]),
        ({"against": TABLE[["c", "b"]]}, [*"def", "one", "two", "one#2", "two#2"], 5, [2, 2, 1, 2]),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_options_that_name_variables_name_sets(read, options, names, n_left, sizes):
    found, values = members(study := read(sets=SETS, **options))
    assert (found, study.n_left) == (names, n_left)
    assert [each.shape[1] for each in values.values()] == sizes


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("one\t\tx\ty\n", "No member in sets.gmt .* --annotations"),
        ("one\t\ta\tb\none\t\tc\n", "two different sets named 'one'"),
        ("one a b\n", "Line 1 of sets.gmt is not GMT"),
        ("", "No member"),
    ],
)
def test_a_faulty_file_is_refused(read, tmp_path, contents, message):
    (tmp_path / "sets.gmt").write_text(contents)
    with pytest.raises(InputError, match=message):
        read(sets=tmp_path / "sets.gmt")


def _lists(values=VALUES):
    return pd.DataFrame({"y": values[:, 0], "text": [None, *values[1:, 1:]]})


def _parquet(folder):
    _lists().to_parquet(folder / "lists.parquet")
    return folder / "lists.parquet"


@pytest.mark.parametrize(
    "make",
    [
        lambda _: _lists(),
        lambda _: _lists().assign(text=[[], *VALUES[1:, 1:].tolist()]),
        _parquet,
        lambda folder: pd.read_parquet(_parquet(folder), dtype_backend="pyarrow"),
        lambda folder: pa.table(
            pl.read_parquet(_parquet(folder)).cast({"text": pl.Array(float, 5)})
        ),
        lambda folder: pl.read_parquet(_parquet(folder)),
        lambda folder: pl.scan_parquet(_parquet(folder)),
        lambda folder: dd.read_parquet(_parquet(folder)).repartition(npartitions=2),
    ],
    ids=["arrays", "lists", "parquet", "arrow types", "fixed", "polars", "lazy", "dask"],
)
def test_a_column_of_lists_is_a_set(read, tmp_path, make):
    table = computed({"table": make(tmp_path)}, resolve({}))["table"]
    names, values = members(read(table))
    assert names == ["y", "text"]
    np.testing.assert_array_equal(values["text"], np.r_[[[np.nan] * 5], VALUES[1:, 1:]])
    assert reread(table, resolve({}), ["text"]).values.text.count() == 29
    assert fingerprint(table)


def test_lists_that_are_no_embedding_are_left_out(read):
    table = TABLE.assign(ragged=[[1] * (1 + k % 3) for k in range(30)], words=[["a", "b"]] * 30)
    about = read(table).variables.set_index("name").left_out
    assert about[["ragged", "words"]].tolist() == [
        "lists of unequal length",
        "neither numbers nor categories",
    ]
    with pytest.raises(InputError, match=r"'text' of `table` holds an infinite value \(row 3\)"):
        read(_lists(np.where(VALUES[2, 3] == VALUES, np.inf, VALUES)))


@pytest.mark.parametrize("is_file", [False, True])
def test_obsm_entries_are_sets_beside_those_of_sparse_genes(read, tmp_path, is_file):
    genes = np.where(VALUES > 0, VALUES, 0)
    adata = anndata.AnnData(sparse.csr_matrix(genes), var=pd.DataFrame(index=[*"abcdef"]))
    adata.obsm.update(X_pca=VALUES[:, :3], counts=sparse.csr_matrix(genes[:, :2]))
    adata.write_h5ad(tmp_path / "cells.h5ad")
    names, values = members(
        read(tmp_path / "cells.h5ad" if is_file else adata, sets={"s": "[af]*"})
    )
    assert names == [*"bcde", "X_pca", "counts", "s"]
    np.testing.assert_array_equal(values["X_pca"], VALUES[:, :3])
    np.testing.assert_array_equal(values["s"], genes[:, [0, 5]])


def test_fingerprints_cover_sets_and_every_digit_of_an_embedding():
    nudged = VALUES + 1e-12 * (VALUES[5, 3] == VALUES)
    adatas = [anndata.AnnData(VALUES, obsm={"X_pca": each}) for each in (VALUES, nudged)]
    lazy = [
        computed({"table": pl.from_pandas(_lists(v)).lazy()}, resolve({})) for v in (VALUES, nudged)
    ]
    listed = [resolve({"sets": sets}).sets for sets in (SETS, SETS | {"one": ["a"]})]
    for pair in (adatas, map(_lists, (VALUES, nudged)), (each["table"] for each in lazy), listed):
        assert len({*map(fingerprint, pair)}) == 2
