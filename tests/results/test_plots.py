import importlib

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy.spatial.distance import pdist

import hsicscreen
from building import screened
from hsicscreen.results.plots.network import layout
from hsicscreen.results.plots.scatter import draw_pair

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")

PLOTS = {
    "pair": ("$x_1$", "group"),
    "null": ("$x_1$", "group"),
    "heatmap": (),
    "network": (),
    "versus_spearman": (),
    "pvalues": (),
    "qq": (),
}


@pytest.mark.parametrize("name", PLOTS)
def test_plots_draw_on_the_axes_given(result, targeted, name):
    for screen in (result, targeted):
        _, ax = plt.subplots()
        assert getattr(screen.plot, name)(*PLOTS[name], ax=ax) is ax
        assert ax.has_data()


@pytest.mark.parametrize("name", ["pair", "null", "heatmap", "network", "top"])
def test_names_are_not_typeset(result, name):
    figure = np.ravel(getattr(result.plot, name)(*PLOTS.get(name, ())))[0].figure
    figure.canvas.draw()  # It would fail on the category $\broken{$.
    texts = [text for text in figure.findobj(Text) if "$x_1$" in text.get_text()]
    assert texts
    assert not any(text.get_parse_math() for text in texts)


def test_grid_shows_the_top_pairs_in_order_and_hides_spare_panels(result, study):
    _, axes = plt.subplots(2, 2)
    panels = result.plot.top(2, nonlinear=True, axes=axes)
    hits = result.top(2, nonlinear=True)
    assert [[ax.get_xlabel(), ax.get_ylabel()] for ax in panels[:2]] == hits[
        ["x", "y"]
    ].values.tolist()
    assert np.array_equal(panels[0].collections[0].get_offsets(), study[["<u>a</u>", "$x_1$"]])
    assert [ax.axison for ax in panels] == [True, True, False, False]


def test_too_few_axes_are_refused(result):
    with pytest.raises(hsicscreen.InputError, match="3 pairs need"):
        result.plot.top(3, axes=plt.subplots(2)[1])


def test_counts_get_one_bubble_for_each_spot(result, study):
    bubbles = result.plot.pair("count", "other count").collections[0]
    counts = study.value_counts(["count", "other count"]).sort_index()
    assert bubbles.get_offsets().tolist() == [list(spot) for spot in counts.index]
    assert np.corrcoef(bubbles.get_sizes(), counts)[0, 1] == pytest.approx(1)


def test_rare_categories_are_pooled():
    labels = [f"c{i:02}" for i in range(30) for _ in range(i + 1)]
    ax = draw_pair(plt.subplots()[1], pd.DataFrame({"x": labels, "y": np.arange(len(labels))}))
    ticks = [tick.get_text() for tick in ax.get_xticklabels()]
    assert ticks == [*(f"c{i}" for i in range(18, 30)), "(18 more)"]
    assert len(ax.collections[0].get_offsets()) == len(labels)


def test_heatmap_puts_alike_variables_side_by_side(result):
    ax = result.plot.heatmap(["twin", "=1+1", "twin copy", "<u>a</u>"])
    order = [tick.get_text() for tick in ax.get_yticklabels()]
    assert {"twin", "twin copy"} in (set(order[:2]), set(order[2:]))
    assert np.array_equal(ax.images[0].get_array(), result.matrix("nhsic", order))


def test_heatmap_of_a_wide_screen_picks_the_strongest_variables(result, monkeypatch):
    monkeypatch.setattr(importlib.import_module("hsicscreen.results.plots"), "HEATMAP_VARIABLES", 3)
    names = {tick.get_text() for tick in result.plot.heatmap().get_yticklabels()}
    assert names == {"twin", "twin copy", "twin copy 2"}


def test_density_counts_every_numeric_pair_once(tiled):
    dots = tiled.plot.versus_spearman().collections[0]
    assert dots.get_array().sum() == tiled.pairs()["spearman"].notna().sum()


def test_histogram_covers_tests_whose_rows_were_dropped(nothing, result):
    assert sum(bar.get_height() for bar in nothing.plot.pvalues().patches) == pytest.approx(1)
    share = (result.pairs()["pvalue"].dropna() <= 0.05).mean()
    assert result.plot.pvalues().patches[0].get_height() == pytest.approx(share)


def test_null_marks_the_hsic_that_a_gaussian_screen_reported(study):
    result = screened(study[["<u>a</u>", "$x_1$"]], kernel="gaussian")
    ax = result.plot.null("<u>a</u>", "$x_1$", resamples=99)
    assert ax.lines[0].get_xdata()[0] == pytest.approx(result.pairs()["hsic"][0], rel=0.01)
    assert ax.get_xlabel() == "HSIC (biased)"


def test_null_marks_the_surprise_behind_the_pvalue_of_a_default_screen(result):
    ax = result.plot.null("count", "other count", resamples=99)
    pvalue = result.pairs(among=["count", "other count"])["pvalue"][0]
    assert ax.lines[0].get_xdata()[0] == pytest.approx(-np.log(pvalue), rel=0.2)
    assert "surprise" in ax.get_xlabel()


def test_network_layout_keeps_nodes_apart():
    clique = [(i, j) for i in range(8) for j in range(i)]
    star = [(8, leaf) for leaf in range(9, 20)]
    couples = [(i, i + 1) for i in range(20, 40, 2)]
    assert pdist(layout(np.array(clique + star + couples), 40)).min() > 0.5


@pytest.mark.parametrize("name", ["top", "network", "versus_spearman"])
def test_plots_of_no_rows_say_so(nothing, name):
    ax = np.ravel(getattr(nothing.plot, name)())[0]
    assert ax.texts[0].get_text().startswith("No pairs")
