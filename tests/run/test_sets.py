"""Sets as variables: what their test finds, what their estimates are, and which pairs they make."""

import numpy as np
import pandas as pd
import pytest

import hsicscreen
from hsicscreen import InputError


def screen(table, **options):
    return hsicscreen.screen(table, progress=False, workers=1, **options)


def row(result, x, y):
    rows = result.pairs(among=[x, y])
    assert len(rows) == 1
    return rows.iloc[0]


def normal(n, seed=0, **widths):
    """A table of independent columns, and the sets that `widths` asks for."""
    sets = {name: [f"{name}{k}" for k in range(width)] for name, width in widths.items()}
    names = [member for members in sets.values() for member in members]
    values = np.random.default_rng(seed).normal(size=(n, len(names)))
    return pd.DataFrame(values, columns=names), sets


@pytest.mark.parametrize(("kernel", "n"), [("multiscale", 200), ("gaussian", 1000)])
def test_interactions_that_no_column_shows_are_found(kernel, n):
    table, sets = normal(n, a=2, b=3, c=3)
    table["xor"] = (table.a0 > 0) ^ (table.a1 > 0)
    table["parity"] = np.sign(table.b0 * table.b1 * table.b2)
    found = screen(table, sets=sets, kernel=kernel).pairs(max_q=1e-4)
    assert {*zip(found.x, found.y, strict=True)} == {("xor", "a"), ("parity", "b")}
    assert found[["pearson", "spearman"]].isna().all(axis=None)
    pairs = {f"b{i}{j}": [f"b{i}", f"b{j}"] for i, j in ((0, 1), (0, 2), (1, 2))}
    assert screen(table, sets=pairs, target="parity").pairs(max_q=0.05).empty


def test_a_shared_component_is_found_by_the_first_view_whatever_the_units():
    table, sets = normal(100, a=40, b=40)
    shared, *own = np.random.default_rng(1).normal(size=(3, 100, 1))
    for name, part in zip("ab", own, strict=True):
        table[sets[name]] += shared + part
    found = row(screen(table, sets=sets), "a", "b")
    assert (found.scale, found.pvalue < 1e-4) == ("monotone", True)
    rescaled = table.assign(a0=1e9 * table.a0, b1=np.exp(table.b1))
    assert row(screen(rescaled, sets=sets), "a", "b").pvalue == found.pvalue


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ranks": True},
        {"estimator": "unbiased"},
        {"exact": True},
        {"kernel": "gaussian", "bandwidth": 3.0},
        *({"kernel": kernel} for kernel in ("laplace", "linear", "polynomial", "distance")),
    ],
    ids=str,
)
def test_estimates_are_those_of_hsic_on_the_same_columns(options):
    table, sets = normal(90, a=2, b=30)
    table["b0"], table["y"] = 5 * table.a0**2, table.a1 + table.b1
    table.loc[:5, "a1"] = table.loc[80:, "b3"] = np.nan
    table[sets["a"]] = table[sets["a"]].round(1)
    columns, alike = sets | {"y": ["y"]}, {k: v for k, v in options.items() if k != "exact"}
    for pair in screen(table, sets=sets, **options).pairs().itertuples():
        x, y = table[columns[pair.x]], table[columns[pair.y]]
        close = 1e-7 if options.get("exact") else 2e-3
        nhsic = hsicscreen.hsic(x, y, normalised=True, **alike)
        assert pair.nhsic == pytest.approx(nhsic, abs=close)
        assert pair.hsic == pytest.approx(pair.nhsic / nhsic * hsicscreen.hsic(x, y, **alike), 0.02)
        assert pair.n == len(x.join(y).dropna())


@pytest.mark.parametrize("gaps", [0, 200])
def test_a_tall_set_is_estimated_from_landmarks(gaps):
    table, sets = normal(1300, a=3, b=60, c=60)
    table[sets["c"]] += table[sets["b"]].to_numpy()
    table[sets["b"][:3]] += 4 * table[sets["a"]].to_numpy() ** 2
    table.iloc[:gaps, 0] = np.nan
    for pair in screen(table, sets=sets).pairs().itertuples():
        x, y = table[sets[pair.x]], table[sets[pair.y]]
        assert pair.nhsic == pytest.approx(hsicscreen.hsic(x, y, normalised=True), abs=0.005)


def test_a_one_hot_group_and_a_lone_member_are_the_variables_that_they_stand_for():
    rng = np.random.default_rng(0)
    city = pd.Series(rng.choice([*"abcde"], 200), name="city")
    plain = pd.DataFrame({"x": rng.normal(size=200), "city": city})
    plain["y"] = plain.x**2 + (city == "c") + rng.normal(size=200)
    table = plain.drop(columns="city").join(pd.get_dummies(city, prefix="city"))
    with_sets, without = screen(table, sets={"town": "city_*", "lone": ["x"]}), screen(plain)
    for name, column in (("town", "city"), ("lone", "x")):
        ours, theirs = row(with_sets, name, "y"), row(without, column, "y")
        assert [ours.z, ours.nhsic] == pytest.approx([theirs.z, theirs.nhsic], rel=5e-3)
        assert np.isnan(ours.spearman)


def test_no_p_value_is_below_the_chance_of_the_table_of_rows():
    table = pd.DataFrame(np.zeros((50, 3)), columns=["a0", "a1", "y"])
    table.loc[0], table.loc[1, "a1"] = 1, 0
    found = row(screen(table, sets={"a": ["a0", "a1"]}), "a", "y")
    assert found.pvalue >= 0.999 / 50
    assert found[["pearson", "spearman"]].isna().all()


@pytest.mark.parametrize("options", [{}, {"max_q": 0.5}, {"top_k": 2}, {"null": "permutation"}])
def test_sets_that_share_a_member_are_no_pair(options):
    table, _ = normal(60, g=13)
    table.iloc[:4, 3] = np.nan
    sets = {f"s{k}": [f"g{k}", f"g{k + 1}"] for k in range(11)}
    result = screen(table, sets=sets, resamples=99, **options)
    pairs = result.pairs().query("x != 'g12'")
    assert (pairs.y.str[1:].astype(int) - pairs.x.str[1:].astype(int) > 1).all()
    assert result.manifest.n_pairs == result.manifest.n_tests == 66 - 10
    assert result.pvalue_counts["count"].sum() == 66 - 10
    assert "share a member, and are no test: 10" in result.summary()
    with pytest.raises(InputError, match="share a member"):
        screen(table[["g0", "g1", "g2"]], sets={"a": "g[01]*", "b": ["g1", "g2"]})


def test_a_partner_with_wild_values_is_trimmed_and_the_set_is_not():
    table, sets = normal(80, a=3)
    table["y"] = table.a0 + table.a1
    table.loc[0, ["a2", "y"]] = np.nan, 1e12
    nhsic = hsicscreen.hsic(table[sets["a"]], table.y, normalised=True)
    assert row(screen(table, sets=sets), "a", "y").nhsic == pytest.approx(nhsic, abs=2e-3)


#: Of 150 samples, in groups of unequal sizes.
GROUP = np.arange(30).repeat(np.tile([2, 2, 11], 10))


def _related(design, n, rng):
    """What a design's members share, as a matrix that mixes samples, and its options."""
    group = GROUP
    if design == "time":
        lags = np.subtract.outer(np.arange(n), np.arange(n))
        return 0.5 * np.tril(0.85 ** np.abs(lags)), {"time": "rows"}
    if design == "covariates":
        return np.c_[np.eye(n), np.sin(group / 9), group / 20], {"covariates": "group"}
    mixing = np.c_[np.eye(n), np.eye(30)[group]]
    if design == "kinship":
        return mixing, {"kinship": (mixing @ mixing.T) / 2}
    return mixing, {design: "group"}


@pytest.mark.parametrize("design", ["strata", "covariates", "subject", "time", "kinship"])
def test_wide_sets_keep_their_level_and_their_power_under_a_design(design):
    rng, n = np.random.default_rng(0), 150
    mixing, options = _related(design, n, rng)
    sets = {f"s{k}": [f"{k}_{j}" for j in range(200)] for k in range(20)} | {"two": ["a", "b"]}
    names = [member for members in sets.values() for member in members]
    table = pd.DataFrame(mixing @ rng.normal(size=(mixing.shape[1], len(names))), columns=names)
    table[["a", "b"]] = rng.normal(size=(n, 2))
    table = table.assign(y=table.a * table.b, group=GROUP)
    result = screen(table, sets=sets, exclude="group", **options)
    assert row(result, "two", "y").pvalue < 1e-6
    null = result.pairs(among=[*sets][:-1])
    assert (null.pvalue < 0.05).mean() < 0.12
    assert null.nhsic.between(0, 1).all()


@pytest.mark.parametrize("options", [{}, {"covariates": "z"}], ids=str)
def test_r2_says_how_far_a_set_determines_a_target(options):
    table, sets = normal(600, a=10, b=10, z=1)
    signal, noise = table[sets["a"]].sum(axis=1), np.random.default_rng(1).normal(size=600)
    table["half"], table["classes"] = signal + 10**0.5 * noise, pd.qcut(signal, 3, [*"abc"])
    table = table.rename(columns={"z0": "z"}).assign(half=table.half.mask(table.index < 50))
    result = screen(table, sets={k: sets[k] for k in "ab"}, target="half,classes", **options)
    assert row(result, "a", "half").r2_y == pytest.approx(0.5, abs=0.08)
    assert row(result, "a", "classes").r2_y > 0.35
    assert result.pairs(involving="b").r2_y.max() < 0.02
    assert result.pairs(involving=["a", "b"]).r2_x.isna().all()


def test_far_clusters_and_huge_units_cost_no_accuracy():
    table, sets = normal(80, a=2, b=2)
    table["y"], table.loc[:9, "a0"] = table.a1 + table.b1, 1e12
    result = screen(table.assign(b0=1e200 * table.b0, b1=1e200 * table.b1), sets=sets)
    for name, members in sets.items():
        nhsic = hsicscreen.hsic(table[members], table.y, normalised=True)
        assert row(result, name, "y").nhsic == pytest.approx(nhsic, abs=1e-3)


def test_what_sets_cannot_do_is_refused():
    table, sets = normal(4200, a=2, b=2)
    with pytest.raises(InputError, match="--sets cannot be combined with --cis"):
        screen(table, sets=sets, cis=1000)
    with pytest.raises(InputError, match="--exact takes sets of up to 4,096"):
        screen(table, sets=sets, exact=True)
    with pytest.raises(InputError, match="5,001 members, and the limit is 5,000"):
        screen(normal(12, a=5001, b=1)[0], sets={"all": "a*"})


def test_results_show_sets(tmp_path):
    table, sets = normal(120, a=3, b=4, c=1)
    table[sets["b"]] += table[["a0"]].to_numpy() * 3
    table["b3"], table["y"] = 7.0, table.b0**2
    result = screen(table, sets=sets)
    about = result.variables.set_index("name")
    assert about.loc["b", ["kind", "n_members", "n"]].tolist() == ["set", 3, 120]
    assert about.left_out[["b0", "b3"]].tolist() == ["in a set", "constant"]
    assert result.values("b").b.corr(table.b0) > 0.9
    assert result.top().fragile.isna().all()
    assert result.plot.pair("b", "y").get_xlabel() == "PC1 of b"
    result.report(tmp_path / "report.html")
    assert "A set of columns was one variable" in (tmp_path / "report.html").read_text()
    assert hsicscreen.plan(table, sets=sets).n_pairs == 6

    changed = table.assign(y=np.random.default_rng(5).permutation(table.y))
    found = hsicscreen.compare(result, screen(changed, sets=sets | {"a": ["a0", "a1"]}))
    assert ["a", "of another kind", "set of 2"] in found.variables.to_numpy()[:, :3].tolist()
