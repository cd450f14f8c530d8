import gc
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import hsicscreen
from hsicscreen import InputError
from hsicscreen.results.scan import Chunk


@pytest.fixture(scope="module")
def rows(tiled):
    """The slow twin of every query: all rows, read by pandas alone."""
    return pd.read_parquet(tiled.directory / "pairs")


def assert_same_rows(found, expected):
    assert len(expected)
    assert_frame_equal(found[list(expected)], expected.reset_index(drop=True))


def test_pairs_are_the_rows_that_pandas_reads(tiled, rows):
    assert_frame_equal(tiled.pairs(), rows)
    assert_frame_equal(pd.concat(tiled.batches(), ignore_index=True), rows)


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ({"involving": "count"}, "x == 'count' or y == 'count'"),
        ({"involving": ["=1+1", "noise"]}, "x in ['=1+1', 'noise'] or y in ['=1+1', 'noise']"),
        ({"among": ["noise", "=1+1"]}, "x == '=1+1' and y == 'noise'"),
        (
            {"involving": "twin", "among": ["noise", "=1+1"]},
            "x == '=1+1' and y == 'twin' or x == 'twin' and y == 'noise'",
        ),
        ({"max_q": 0.01}, "qvalue <= 0.01"),
        ({"min_nhsic": 0.1, "involving": "twin"}, "nhsic >= 0.1 and (x == 'twin' or y == 'twin')"),
    ],
)
def test_filters_match_a_query_of_all_rows(tiled, rows, where, query):
    assert_same_rows(tiled.pairs(**where), rows.query(query))


@pytest.mark.parametrize("n", [1, 7, 1000])
@pytest.mark.parametrize("max_q", [None, 1])
def test_top_matches_a_sort_of_all_rows(tiled, rows, n, max_q):
    expected = rows[rows["qvalue"] <= (max_q or 0.05)].sort_values("nhsic", ascending=False)
    assert_same_rows(tiled.top(n, max_q=max_q, check=False), expected.head(n))


@pytest.mark.parametrize("n", [1, 1000])
def test_nonlinear_top_matches_a_sort_of_all_rows(tiled, rows, n):
    rows = rows.assign(
        excess=rows["nhsic"] - np.maximum(rows["pearson"] ** 2, rows["spearman"] ** 2)
    )
    listed = rows.query("qvalue <= 0.05 and excess > 5 / n + 0.001 and excess > nhsic / 5")
    expected = listed.nlargest(n, "excess")
    assert_same_rows(tiled.top(n, nonlinear=True, check=False), expected)


def test_partners_come_from_both_sides_strongest_first(tiled, rows):
    both = pd.concat([rows, rows.rename(columns={"x": "y", "y": "x"})])
    expected = both.query("x == 'twin'").sort_values("nhsic", ascending=False)
    expected = expected.drop(columns="x").rename(columns={"y": "partner"})
    assert_same_rows(tiled.partners("twin"), expected)
    assert len(tiled.partners("twin", 1000)) == tiled.manifest.n_variables - 1
    assert list(tiled.partners("twin", 2)["partner"]) == ["twin copy", "twin copy 2"]


@pytest.mark.parametrize("query", [lambda r: r.partners("twin"), lambda r: r.top(1, check=False)])
def test_row_groups_that_cannot_matter_are_not_read(tiled, monkeypatch, query):
    opened, read = set(), Chunk.read

    def spy(chunk, *arguments):
        opened.add((chunk.part, chunk.index))
        return read(chunk, *arguments)

    monkeypatch.setattr(Chunk, "read", spy)
    query(tiled)
    needed = len(opened)
    tiled.pairs()
    assert 0 < needed <= 0.6 * len(opened)


@pytest.mark.parametrize("column", ["nhsic", "qvalue"])
def test_matrix_equals_the_one_on_disk(tiled, targeted, column):
    for result in (tiled, targeted):
        written = pd.read_parquet(result.directory / "matrix" / f"{column}.parquet")
        assert_frame_equal(result.matrix(column), written)


def test_matrix_of_a_subset_keeps_the_order_asked_for(tiled):
    down, across = ["noise", "group", "twin"], ["twin", "=1+1"]
    whole = tiled.matrix("pearson")
    assert_frame_equal(tiled.matrix("pearson", down), whole.loc[down, down])
    assert_frame_equal(tiled.matrix("pearson", down, across), whole.loc[down, across])
    assert whole.loc["twin", "twin"] == 1
    assert whole.loc["group", "group"] == 1
    assert tiled.matrix("method").loc["late", "early"] == "untested"


def test_subset_of_one_side_is_set_against_the_whole_other_side(targeted):
    matrix = targeted.matrix("nhsic", ["noise"])
    assert (list(matrix.index), set(matrix)) == (["noise"], {"group", "$x_1$"})


def test_screen_without_rows_gives_empty_frames(nothing):
    assert nothing.pairs().empty
    assert "qvalue" in nothing.pairs()
    assert nothing.top().empty
    assert nothing.top(nonlinear=True).empty
    assert nothing.groups().empty
    assert nothing.matrix("qvalue").isna().all(axis=None)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda r: r.partners("twim"), "Did you mean 'twin'"),
        (lambda r: r.pairs("constant"), "'constant' was left out"),
        (lambda r: r.matrix("rho"), "no column 'rho'"),
        (lambda r: r.top(0), "1 or more"),
        (lambda r: r.pairs(max_q=5), "between 0 and 1"),
    ],
)
def test_bad_queries_are_explained(result, query, message):
    with pytest.raises(InputError, match=message):
        query(result)


def test_unfinished_screen_is_refused(moved):
    moved.manifest.model_copy(update={"state": "stopped"}).write(moved.directory)
    with pytest.raises(InputError, match="not finished"):
        hsicscreen.load(moved.directory)


def test_summary_says_what_was_screened_and_where_it_is(result):
    summary = result.summary()
    for fact in ("200 samples × 13 variables", "77 pairs; 1 more", "biased", "constant ("):
        assert fact in summary
        assert fact in result._repr_html_()
    assert f"{len(result.pairs(max_q=0.05))} at q <= 0.05" in summary
    assert str(result.directory) in summary


def test_lazy_things_keep_a_temporary_folder_alive(study):
    result = hsicscreen.screen(study[["twin", "noise"]], progress=False)
    folder, batches = result.directory, result.batches()
    del result
    gc.collect()
    assert len(next(batches)) == 1
    del batches
    assert not folder.exists()


def test_values_are_reread_from_the_input(result, study):
    assert_frame_equal(
        result.values(["late", "twin"]).reset_index(drop=True), study[["late", "twin"]]
    )


def test_changed_input_is_not_passed_off_as_the_original(moved, study, tmp_path):
    with pytest.raises(InputError, match=r"moved\.parquet is no longer"):
        moved.values("twin")
    study.assign(twin=study["noise"]).to_parquet(tmp_path / "moved.parquet")
    with pytest.raises(InputError, match="has changed"):
        moved.values("twin")
    assert np.array_equal(moved.values("twin", data=study)["twin"], study["twin"])


def test_values_of_two_tables_follow_the_matched_samples(study, tmp_path):
    second = study[["sample_id", "twin copy"]].rename(columns={"twin copy": "twin"})[:20:-1]
    tables = {"table": study[["sample_id", "twin", "noise"]], "against": second}
    hsicscreen.screen(**tables, out=tmp_path, progress=False)
    result = hsicscreen.load(tmp_path)
    with pytest.raises(InputError, match="passed from memory"):
        result.values("noise")
    hit = result.top(1, data=tables).iloc[0]
    x, y = result.values([hit["x"], hit["y"]], data=tables).to_numpy().T
    assert len(x) == hit["n"] == 179
    assert np.corrcoef(x, y)[0, 1] == pytest.approx(hit["pearson"], abs=1e-6)


def test_top_imports_nothing_heavy(result):
    script = (
        "import sys, hsicscreen; hsicscreen.load(sys.argv[1]).top(nonlinear=True);"
        "print(*{'numba', 'dask', 'matplotlib', 'jinja2', 'networkx'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, result.directory]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == ""


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t[1:],
        lambda t: t.assign(twin=t["noise"]),
        lambda t: t.assign(twin=t["early"]),
        lambda t: t.assign(twin=t["group"]),
    ],
)
def test_another_table_is_not_taken_for_the_input(result, study, change):
    with pytest.raises(InputError, match="not the table that was screened"):
        result.top(data=change(study))
    with pytest.raises(InputError, match="not the table that was screened"):
        result.plot.pair("twin", "twin copy", data=change(study))
    assert_frame_equal(result.top(data=study.assign(more=1)), result.top())


def test_another_table_is_noticed_under_strata(study):
    table = study[["twin", "twin copy", "group"]]
    result = hsicscreen.screen(table, strata="group", progress=False)
    assert result.top(data=table.copy())["fragile"].notna().all()
    with pytest.raises(InputError, match="other contents"):
        result.top(data=table.assign(twin=study["noise"]))


def test_a_frame_that_was_changed_after_its_screen_gives_no_marks(study):
    table = study[["twin", "twin copy"]].copy()
    result = hsicscreen.screen(table, progress=False)
    table["twin"] = study["noise"]
    assert "another correlation" in result.top().attrs["unchecked"]
