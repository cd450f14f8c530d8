import gc
import json
import shutil
from collections import namedtuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from scipy.stats import false_discovery_control

import hsicscreen
import naive
import scenarios
from building import awkward, rows, screened
from hsicscreen.nulls.adjust import LAST_STEP
from hsicscreen.nulls.calibration import Method
from hsicscreen.run import budget, factoring, tiling
from hsicscreen.store.schema import METHODS


@pytest.fixture(scope="module")
def table():
    return scenarios.planted(np.random.default_rng(0), "skewed", 60, 90)[0]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(budget, "_MOST_VARIABLES", 20)


def test_the_folder_holds_every_pair_once_in_plain_parquet(table, tmp_path, small_blocks):
    screened(pd.DataFrame(table).add_prefix("v"), out=tmp_path)
    pairs = pd.read_parquet(tmp_path / "pairs")
    x, y = (pairs[side].str[1:].astype(int) for side in "xy")
    assert sorted(zip(x, y, strict=True)) == list(zip(*np.triu_indices(90, 1), strict=True))
    assert " ".join(pairs) == "x y n hsic nhsic z pvalue qvalue pearson spearman method scale"
    np.testing.assert_allclose(pairs.qvalue, false_discovery_control(pairs.pvalue), rtol=1e-12)
    for k in range(0, len(pairs), 97):
        expected = naive.hsic(table[:, x[k]], table[:, y[k]])
        assert (pairs.hsic[k], pairs.nhsic[k]) == pytest.approx(expected, abs=1e-3)

    for column in ("nhsic", "qvalue"):
        matrix = pd.read_parquet(tmp_path / "matrix" / f"{column}.parquet").to_numpy()
        assert (matrix[x, y] == pairs[column]).all()
        assert (matrix[y, x] == pairs[column]).all()
    counts = pd.read_parquet(tmp_path / "pvalue_counts.parquet").set_index("pvalue")["count"]
    assert counts.to_dict() == pairs.pvalue.value_counts().to_dict()
    assert json.loads((tmp_path / "manifest.json").read_text())["n_tests"] == 4005
    assert pq.read_schema(next((tmp_path / "pairs").iterdir())).metadata[b"estimator"] == b"biased"


@pytest.mark.parametrize("adjust", ["bh", "by"])
def test_max_q_changes_no_row_that_it_keeps(table, adjust, small_blocks):
    everything, kept = rows(table, adjust=adjust), rows(table, adjust=adjust, max_q=0.05)
    expected = false_discovery_control(everything.pvalue, method=adjust)
    np.testing.assert_allclose(everything.qvalue, expected, rtol=1e-12)
    assert 10 < len(kept) < 100
    pd.testing.assert_frame_equal(kept, everything.query("qvalue <= 0.05"), atol=1e-6)


@pytest.mark.parametrize("form", ["complete", "gaps", "covariate"])
def test_factoring_only_the_variables_of_kept_rows_changes_none_of_them(
    form, monkeypatch, small_blocks
):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.lognormal(size=(80, 120))).add_prefix("v")
    table["v7"] += 3 * table.v110
    table["v50"] = pd.qcut(table.v51, 4, labels=list("bdac"))
    options = {"covariates": "v0"} if form == "covariate" else {}
    if form == "gaps":
        table = table.mask(rng.random(table.shape) < 0.1)
    expected = rows(table, **options).query("qvalue <= 0.05")
    assert {("v7", "v110"), ("v50", "v51")} <= set(expected.index)
    monkeypatch.setattr(factoring, "_tiles_factor_fewer", lambda _: True)
    monkeypatch.setattr(factoring, "_factor", None)
    pd.testing.assert_frame_equal(rows(table, max_q=0.05, **options), expected, atol=1e-6)


def test_rows_lost_to_a_poor_first_cut_are_recovered(table, monkeypatch, small_blocks):
    expected = rows(table, max_q=0.05)
    monkeypatch.setattr(tiling, "first_cut", lambda *_: (LAST_STEP, 0))
    pd.testing.assert_frame_equal(rows(table, max_q=0.05), expected, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"max_q": 0.05}, {"estimator": "unbiased"}])
def test_top_k_keeps_either_variables_strongest_partners(table, options, small_blocks):
    everything = rows(table, **options | {"max_q": None})
    both_ways = pd.concat([everything.nhsic, everything.nhsic.swaplevel()])
    best = both_ways.groupby(level=0, group_keys=False).nlargest(3).index
    expected = everything[everything.index.isin(best) | everything.index.isin(best.swaplevel())]
    expected = expected[expected.qvalue <= options.get("max_q", 1)]
    pd.testing.assert_frame_equal(rows(table, top_k=3, **options), expected)


def test_the_top_ten_of_five_columns_are_all_four_partners(table):
    assert len(rows(table[:, :5], top_k=10)) == 10


def test_a_screen_with_nothing_to_keep_still_has_its_columns(table):
    result = screened(table[:, -4:], max_q=1e-9)
    assert result.pairs().empty
    assert "qvalue" in pd.read_parquet(result.directory / "pairs")
    assert result.manifest.n_tests == 6


def test_targets_are_adjusted_over_their_own_pairs(table, small_blocks):
    found = rows(table, target=["0", "50"])
    assert len(found) == 2 * 88
    assert set(found.index.get_level_values("y")) == {"0", "50"}
    np.testing.assert_allclose(found.qvalue, false_discovery_control(found.pvalue), rtol=1e-12)


def test_units_offsets_and_order_do_not_matter():
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    y = x**2 + 2.5 * noise
    forms = ({"x": x, "y": y}, {"x": x, "y": 1000 * y}, {"x": x, "y": y + 1e9}, {"y": y, "x": x})
    found = pd.concat([rows(pd.DataFrame(form)) for form in forms])
    np.testing.assert_allclose(found.nhsic, found.nhsic.iloc[0], atol=1e-6)
    np.testing.assert_allclose(found.pvalue, found.pvalue.iloc[0], rtol=0.25)


def test_a_pair_with_no_sample_in_common_is_untested_and_uncounted():
    table = awkward(80)[["normal", "square", "cauchy", "uniform"]]
    table.loc[:39, "cauchy"] = table.loc[40:, "uniform"] = np.nan
    found = rows(table)
    lost, rest = found.loc["cauchy", "uniform"], found.drop(("cauchy", "uniform"))
    assert (lost.method, lost.n) == ("untested", 0)
    assert lost.drop(["method", "n"]).isna().all()
    np.testing.assert_allclose(rest.qvalue, false_discovery_control(rest.pvalue), rtol=1e-12)


def test_a_variable_that_the_strata_determine_is_untested():
    table = awkward(60)[["normal", "square"]].assign(batch=np.arange(60) % 3)
    found = rows(table.assign(copy=table.batch * 2.5), strata="batch")
    assert found.method.eq("untested").tolist() == [True, False, True]


def test_categories_get_the_delta_kernel_and_no_correlations():
    x = np.random.default_rng(0).normal(size=120)
    codes = (np.abs(x) * 3).astype(int)
    table = pd.DataFrame({"x": x, "kind": pd.Categorical(codes.astype(str))})
    (row,) = rows(table).itertuples()
    assert row.nhsic == pytest.approx(naive.hsic(x, codes, kernel_y="delta")[1], abs=1e-3)
    assert row.pvalue < 1e-8
    assert np.isnan([row.pearson, row.spearman]).all()


def test_a_fixed_bandwidth_and_ranks_are_those_of_the_textbook():
    table = awkward(80)[["skewed", "square"]]
    fixed, ranked = rows(table, bandwidth=0.3, exact=True), rows(table, ranks=True, exact=True)
    assert fixed.hsic.item() == pytest.approx(naive.hsic(*table.T.to_numpy(), sigma=0.3)[0])
    assert ranked.hsic.item() == pytest.approx(naive.hsic(*table.rank().T.to_numpy())[0])


def test_a_bandwidth_alone_means_the_gaussian_kernel_and_multiscale_refuses_it(table):
    alone, named = (rows(table[:, :5], bandwidth=2, **k) for k in ({}, {"kernel": "gaussian"}))
    pd.testing.assert_frame_equal(alone, named, check_exact=True)
    assert "scale" not in alone
    with pytest.raises(hsicscreen.InputError, match="multiscale kernel takes no bandwidth"):
        screened(table, kernel="multiscale", bandwidth=2)


def test_multiscale_names_the_scale_that_won():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(-1, 1, 400), rng.normal(size=(3, 400))
    shapes = {"x": x, "line": x, "bowl": 2 * x**2, "ripple": 2 * np.sin(14 * x)}
    table = pd.DataFrame(shapes) + 1.4 * np.vstack([np.zeros(400), noise]).T
    found = rows(table).loc["x"]
    assert found.scale.to_dict() == {"line": "monotone", "bowl": "broad", "ripple": "fine"}
    assert (found.qvalue < 1e-4).all()


def test_rows_that_would_not_fit_the_disk_are_refused_at_the_start(table, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(50_000))
    with pytest.raises(hsicscreen.InputError, match="--max-q or --top-k"):
        screened(table, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_temporary_folder_goes_with_its_result_but_its_report_stays(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = screened(table[:, :3])
    directory, report = result.directory, result.report()
    assert directory.is_dir()
    del result
    gc.collect()
    assert not directory.exists()
    assert report.exists()


def test_methods_are_stored_under_their_own_names():
    assert tuple(method.name.lower() for method in Method) == METHODS


@pytest.mark.parametrize("options", [{}, {"max_q": 0.05}, {"null": "permutation", "top_k": 2}])
def test_a_plan_counts_the_pairs_and_foresees_the_rows(table, options):
    plan, result = hsicscreen.plan(table, **options), screened(table, **options)
    assert (plan.n_samples, plan.n_variables, plan.n_pairs) == (60, 90, 4005)
    assert plan.n_rows == pytest.approx(result.manifest.n_rows, rel=0.5)
    assert plan.test_rank == pytest.approx(result.variables["rank"].mean(), rel=0.05)
    assert "4,005" in str(plan)


def test_the_sex_linked_probes_are_a_discovery_in_leukemia(data):
    expression = pd.read_parquet(data / "leukemia" / "expression.parquet").select_dtypes("number")
    found = rows(expression[[*expression.columns[:50], "38446_at", "41214_at"]], max_q=0.05)
    assert found.nhsic["38446_at", "41214_at"] == pytest.approx(0.768, abs=1e-3)


def test_dependence_in_the_rarer_of_many_categories_is_found():
    rng = np.random.default_rng(0)
    codes = np.concatenate([np.arange(80).repeat(25), np.arange(80, 200).repeat(10)])
    y = np.where(codes < 80, rng.normal(size=len(codes)), rng.normal(size=200)[codes])
    (row,) = rows(pd.DataFrame({"kind": pd.Categorical(codes.astype(str)), "y": y})).itertuples()
    assert row.pvalue < 1e-4
    assert row.nhsic == pytest.approx(naive.hsic(y, codes, kernel_y="delta")[1], abs=1e-3)


def test_pearson_keeps_its_digits_on_a_distant_subgroup():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    inside = np.arange(200) < 40
    table = pd.DataFrame({"x": x + 1e4 * inside, "y": np.where(inside, x + noise, np.nan)})
    assert rows(table).pearson.item() == pytest.approx(table.x.corr(table.y), abs=1e-5)


def test_a_stopped_screen_resumes_after_its_folder_has_moved(table, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(factoring, "factor_blocks", lambda *_: 1 / 0)
        screened(table, out=tmp_path / "old")
    assert len(rows(table, out=(tmp_path / "old").rename(tmp_path / "new"))) == 4005


@pytest.mark.parametrize("names", [["a", "b", "c"], ["1", "variable", "_"]])
def test_matrices_are_labelled_whatever_the_names(table, names):
    result = screened(pd.DataFrame(table[:, :3], columns=names))
    matrix = pd.read_parquet(result.directory / "matrix" / "nhsic.parquet")
    assert list(matrix.index) == list(matrix.columns) == names
    assert (np.diag(matrix) == 1).all()
