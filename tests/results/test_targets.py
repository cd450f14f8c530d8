import numpy as np
import pandas as pd
import pytest

import hsicscreen
from hsicscreen import InputError
from pages import read


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    n = 1500
    score, noise, level = rng.normal(size=n), rng.normal(size=n), rng.integers(150, size=n)
    rare = score > np.quantile(score, 0.99)
    return pd.DataFrame(
        {
            "noise": rng.normal(size=n),
            "flag": rare ^ (rng.random(n) < 0.01),
            "<u>score</u>": score,
            "zip": [f"z{k}" for k in level],
            "region": [f"$r{k % 15}$" for k in level],
            "later": np.where(rare, np.nan, noise),
            "weak": np.sin(level % 15) + 2 * noise,
            "rare": rare,
            "amount": np.sin(level % 15) + np.cos(level) / 2,
        }
    )


@pytest.fixture(scope="module")
def screened(table):
    return hsicscreen.screen(table, target=["rare", "amount"], progress=False)


@pytest.fixture(scope="module")
def paired(table):
    return hsicscreen.screen(table, r2=True, progress=False)


def test_what_fixes_a_target_ranks_first(screened):
    for target, feature in ("rare", "<u>score</u>"), ("amount", "zip"):
        best, partners = screened.top(involving=target).iloc[0], screened.partners(target)
        assert (best["x"], partners["partner"][0]) == (feature, feature)
        assert best["r2_y"] == partners["r2_y"][0] > 0.99
        assert partners.query("r2_y == 0")["pvalue"].is_monotonic_increasing


def test_r2_is_there_only_with_a_target_or_on_request(table, result, paired):
    assert "r2_y" not in result.pairs()
    assert "r2_y" not in hsicscreen.screen(table, target="rare", r2=False, progress=False).top()
    assert paired.top()["nhsic"].is_monotonic_decreasing
    with pytest.raises(InputError, match="--r2"):
        result.groups(min_r2=0.9)


def test_top_k_keeps_each_target_s_best_by_r2(table, screened):
    cut = hsicscreen.screen(table, target=["rare", "amount"], top_k=1, progress=False).pairs()
    every = screened.top(100, max_q=1, check=False)
    best = pd.concat([every.drop_duplicates("x"), every.drop_duplicates("y")])
    assert set(zip(cut.x, cut.y, strict=True)) == set(zip(best.x, best.y, strict=True))


def test_direction_survives_matrices_partners_and_graphs(paired):
    matrix = paired.matrix("r2_y")
    assert matrix.loc["zip", "region"] == pytest.approx(1)
    assert matrix.loc["region", "zip"] < 0.15
    pd.testing.assert_frame_equal(paired.matrix("r2_x").T, matrix, check_names=False)
    for name in "zip", "region":
        partners = paired.partners(name).set_index("partner")["r2_y"]
        np.testing.assert_array_equal(partners, matrix.loc[partners.index, name])
    assert paired.to_networkx().edges["region", "zip"]["r2_y_from"] == "zip"


def test_groups_gather_what_one_variable_determines(paired, screened):
    groups = paired.groups(min_r2=0.95).set_index("name")["representative"]
    assert groups[["region", "amount", "rare"]].tolist() == ["zip", "zip", "<u>score</u>"]
    assert screened.groups(min_r2=0.95)["name"].tolist() == ["zip", "region"]


def test_leaks_come_first_in_the_summary_and_the_report(screened):
    leaks = set(screened.leaks()[["x", "through"]].itertuples(index=False, name=None))
    assert leaks == {("later", "gaps"), ("<u>score</u>", "values"), ("zip", "values")}
    summary = screened.summary()
    assert summary.index("later") < summary.index("region for amount") < summary.index("Tests")
    page = read(screened.report())
    assert page.text.index("give the target away") < page.text.index("The discoveries, by")
    assert "region (1.00)" in page.text
    assert "u" not in page.tags
    assert len(page.pictures) >= 6


def test_a_profile_shows_the_rate_in_the_tail_and_in_the_gaps(screened):
    rates = screened.plot.target("<u>score</u>").lines[0].get_ydata()
    assert (rates[-1], rates[:-1].max()) == (1, 0)
    ax = screened.plot.target("later", target="rare")
    assert ax.get_xticklabels()[-1].get_text() == "missing"
    assert [line.get_ydata().tolist() for line in ax.lines if line.get_marker() == "D"] == [[1]]
    assert screened.plot.target("amount")[0].get_xlabel() == "zip (12 of 150)"


def test_the_shares_of_many_classes_fill_each_bin(table):
    ax = hsicscreen.screen(table, target="region", progress=False).plot.target("amount")
    heights = np.array([[bar.get_height() for bar in bars] for bars in ax.containers])
    np.testing.assert_allclose(heights.sum(axis=0), 1)
    assert ax.get_legend().get_texts()[-1].get_text() == "(5 more)"


def test_no_report_has_an_empty_figure_or_a_thin_heatmap(table, nothing):
    barren = hsicscreen.screen(table[["noise", "rare"]], target="rare", alpha=1e-9, progress=False)
    classes = hsicscreen.screen(table[["zip"]], against=table[["region", "amount"]], progress=False)
    for screen in nothing, barren, classes:
        html = screen.report().read_text(encoding="utf-8")
        assert "heatmap" not in html
        assert not any("No " in picture for picture in read(screen.report()).pictures)


def test_a_target_without_r2_is_reported_by_nhsic(table):
    plain = hsicscreen.screen(table[["flag", "rare"]], target="rare", r2=False, progress=False)
    assert "largest nhsic" in read(plain.report()).text


def test_score_functions_rank_by_r2_on_request(table):
    X = table[["noise", "flag", "<u>score</u>"]].astype(float)
    scores, _ = hsicscreen.hsic_classif(X, table["rare"], r2=True)
    assert scores.argsort().tolist() == [0, 1, 2]
