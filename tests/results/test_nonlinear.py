import numpy as np
import pandas as pd
import pytest

import hsicscreen
from hsicscreen.results.fragility import surviving_share
from hsicscreen.results.text import remarks


def named(hits):
    return set(zip(hits["x"], hits["y"], strict=True))


def test_five_parabolas_come_first_among_1770_stronger_lines():
    rng = np.random.default_rng(0)
    n = 300
    lines = rng.normal(size=(n, 1)) + 0.3 * rng.normal(size=(n, 60))
    x = rng.normal(size=(n, 5))
    blocks = {"line": lines, "x": x, "y": x**2 + 0.9 * rng.normal(size=(n, 5))}
    table = pd.concat([pd.DataFrame(v).add_prefix(name) for name, v in blocks.items()], axis=1)
    result = hsicscreen.screen(table, progress=False)
    assert result.top(1770, check=False)["y"].str.startswith("line").sum() == 1770
    hits = result.top(5, nonlinear=True)
    assert named(hits) == {(f"x{i}", f"y{i}") for i in range(5)}
    assert not hits["fragile"].any()


@pytest.fixture(scope="module")
def shapes():
    rng = np.random.default_rng(0)
    n = 400
    normal = iter(rng.normal(size=(20, n)))
    a, b, c, angle = next(normal), next(normal), next(normal), rng.uniform(0, 2 * np.pi, n)
    cluster = 8.0 * (rng.random(n) < 0.15)
    rare = np.arange(n) < 4
    pairs = {
        "curve": (a, np.exp(2 * a + 0.3 * next(normal))),
        "step": (b, (b > 0) + 0.05 * next(normal)),
        "cluster": (cluster + next(normal), cluster + next(normal)),
        "rare": (rare * 1.0, rare * 2.0),
        "category": (c, np.where(c > 0, "high", "low")),
        "ring": (np.cos(angle) + 0.05 * next(normal), np.sin(angle) + 0.05 * next(normal)),
    }
    columns = {
        f"{name} {end}": v for name in pairs for end, v in zip("xy", pairs[name], strict=True)
    }
    return hsicscreen.screen(pd.DataFrame(columns), progress=False)


def test_curves_steps_shared_clusters_and_categories_are_not_nonlinear_hits(shapes):
    assert len(named(shapes.top(6)) & {(x, x[:-1] + "y") for x in shapes.variables["name"]}) == 6
    assert named(shapes.top(nonlinear=True)) == {("ring x", "ring y")}


def test_only_the_hit_on_four_samples_is_marked_fragile(shapes):
    assert named(shapes.top(6).query("fragile")) == {("rare x", "rare y")}


@pytest.mark.parametrize(
    ("size", "spread", "options"),
    [
        (2, 0, {"strata": "g"}),
        (3, 0, {"strata": "g"}),
        (5, 1, {"strata": "g"}),
        (2, 0.7, {"strata": "g"}),
        (2, 0, {"covariates": "c"}),
    ],
)
def test_under_a_design_parabolas_are_listed_and_lines_are_not(size, spread, options):
    rng = np.random.default_rng(0)
    n, slopes = 300, np.linspace(0.25, 0.95, 40)
    g, c = np.arange(n) // size, rng.normal(size=n)
    lines = slopes * rng.normal(size=(n, 1)) + np.sqrt(1 - slopes**2) * rng.normal(size=(n, 40))
    x = rng.uniform(-2, 2, n)
    table = pd.DataFrame(lines).assign(x=x, y=x**2 + 0.2 * rng.normal(size=n))
    table = table.mul(np.exp(spread * rng.normal(size=n))[g], axis=0)
    table = table.assign(g=g) if "strata" in options else table.add(c, axis=0).assign(c=c)
    result = hsicscreen.screen(table, progress=False, **options)
    assert result.manifest.n_discoveries > 300
    assert named(result.top(nonlinear=True)) == {("x", "y")}


def test_a_boolean_target_is_ranked_as_with_0_and_1():
    x = np.random.default_rng(0).normal(size=200)
    table = pd.DataFrame({"x": x, "flag": abs(x) > 1, "number": 1.0 * (abs(x) > 1)})
    result = hsicscreen.screen(table, target="flag,number", progress=False)
    hits = result.top(nonlinear=True)
    assert named(hits) == {("x", "flag"), ("x", "number")}
    assert hits["excess"][0] == pytest.approx(hits["excess"][1], abs=1e-3)
    assert "no order" not in " ".join(remarks(hits, result.stored))


def textbook_share(x, y, removed):
    """The linear kernel's share, from dense Gram matrices and one sample at a time."""

    def dependence(x, y):
        a, b = (np.outer(v - v.mean(), v - v.mean()) for v in (x, y))
        above_chance = (a * b).sum() - a.trace() * b.trace() / (len(x) - 1)
        return above_chance / np.linalg.norm(a) / np.linalg.norm(b), (a * b).sum(axis=1)

    before, influence = dependence(x, y)
    for _ in range(removed):
        x, y = np.delete(x, influence.argmax()), np.delete(y, influence.argmax())
        after, influence = dependence(x, y)
    return after / before


@pytest.mark.parametrize(("n", "removed"), [(20, 2), (200, 5)])
def test_surviving_share_matches_its_dense_twin(n, removed):
    rng = np.random.default_rng(n)
    x = rng.poisson(4, n).astype(float)
    y = x + rng.poisson(4, n)
    share = surviving_share(
        pd.DataFrame({"x": x, "y": y}), {"kernel": "linear", "ranks": False, "bandwidth": None}
    )
    assert share == pytest.approx(textbook_share(x, y, removed))


@pytest.mark.parametrize(
    "kernel", ["gaussian", "laplace", "multiscale", "linear", "polynomial", "distance"]
)
def test_shared_outliers_are_fragile_and_a_trend_is_not(kernel):
    settings = {"kernel": kernel, "ranks": False, "bandwidth": None}
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    outliers = 20.0 * (np.arange(100) < 4)
    assert surviving_share(pd.DataFrame({"x": x + outliers, "y": y + outliers}), settings) < 1 / 3
    assert surviving_share(pd.DataFrame({"x": x, "y": x + y / 3}) * 1e200, settings) > 1 / 2


@pytest.mark.filterwarnings("error")
def test_one_value_at_the_end_of_the_floats_does_not_upset_the_check():
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    pair = pd.DataFrame({"x": np.r_[3e307, x[1:] / 100], "y": x + y / 3})
    assert surviving_share(pair, {"kernel": "gaussian", "ranks": False, "bandwidth": None}) > 1 / 2


def test_remarks_say_which_pairs_the_ranking_could_not_see(study):
    table = study[["<u>a</u>", "$x_1$"]].assign(site=list("abcd") * 50)
    result = hsicscreen.screen(table, top_k=1, progress=False)
    said = " ".join(remarks(result.top(nonlinear=True), result.stored))
    assert "categories have no order" in said
    assert "--top-k" in said
    assert result.matrix("pearson")["site"].isna().all()


def test_top_without_its_input_ranks_the_same_and_says_what_is_missing(result, moved):
    hits = moved.top(nonlinear=True)
    assert named(hits) == named(result.top(nonlinear=True))
    assert hits["fragile"].isna().all()
    assert "moved.parquet" in hits.attrs["unchecked"]
