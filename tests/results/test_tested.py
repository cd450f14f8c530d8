import json
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import hsicscreen
from building import screened

STEPS = np.random.default_rng(0).normal(size=(3, 200))
STEPS[1] += STEPS[0]
DONOR = np.arange(200) % 10


@pytest.fixture(scope="module")
def walks():
    days = pd.date_range("2020", periods=200, name="day")
    return screened(pd.DataFrame(STEPS.cumsum(axis=1).T, days, [*"xyz"]))


@pytest.fixture(scope="module")
def cells():
    table = pd.DataFrame({"donor": DONOR, "x": STEPS[0] + DONOR, "y": STEPS[1], "age": DONOR**2})
    return table.assign(site=np.where(DONOR < 4, "$north$", "south"))


@pytest.fixture(scope="module")
def donors(cells):
    return screened(cells)


def points(ax):
    return np.asarray(ax.collections[0].get_offsets())


def test_a_series_is_drawn_raw_as_its_changes_and_over_time(walks):
    tested = walks.plot.pair("x", "y")
    raw, _, *lines = tested.figure.axes
    np.testing.assert_array_equal(points(raw), STEPS[:2].cumsum(axis=1).T)
    assert np.corrcoef(points(tested)[-199:, 0], STEPS[0, 1:])[0, 1] > 0.99
    for ax, steps in zip(lines, STEPS[:2], strict=True):
        np.testing.assert_array_equal(ax.lines[0].get_ydata(), steps.cumsum())
        assert ax.lines[0].get_xdata()[0] == pd.Timestamp("2020")


def test_adjusted_values_have_the_correlation_that_the_screen_reports(walks, cells):
    adjusted = screened(cells, strata="site", covariates="donor,age")
    for result in (walks, adjusted):
        found = result.values(["x", "y"], adjusted=True).corr().iat[0, 1]
        assert found == pytest.approx(result.pairs(among=["x", "y"])["pearson"][0], abs=1e-3)


def test_subjects_are_drawn_within_and_by_their_means(donors, cells):
    means = cells.groupby("donor")[["x", "y", "age"]].mean()
    _, within, between = donors.plot.pair("x", "y").figure.axes
    np.testing.assert_allclose(points(between), means[["x", "y"]])
    np.testing.assert_allclose(points(within)[:, 0], cells.x - means.x.to_numpy()[DONOR])
    steady = donors.plot.pair("x", "age", ax=plt.subplots()[1])
    np.testing.assert_allclose(points(steady), means[["x", "age"]])
    assert len(points(donors.plot.pair("site", "x"))) == 10
    with pytest.raises(hsicscreen.InputError, match="has 'raw', 'between'"):
        donors.plot.pair("x", "age", show="within")


def test_any_column_colours_the_samples(donors, walks):
    ax = donors.plot.pair("x", "age", color="site")
    is_north = points(ax)[:, 1] < 16
    colors = ax.collections[0].get_facecolors()
    assert ((colors == colors[is_north][0]).all(axis=1) == is_north).all()
    assert not any(text.get_parse_math() for text in ax.figure.legends[0].get_texts())
    assert walks.plot.top(1, color="day")[0].figure.axes[-1].get_ylabel() == "day"
    with pytest.raises(hsicscreen.InputError, match="Did you mean 'site'"):
        donors.plot.pair("x", "y", color="sites")


def test_only_a_series_can_be_drawn_over_time(donors):
    with pytest.raises(hsicscreen.InputError, match="no series"):
        donors.plot.series("x")


def test_summary_report_and_methods_say_how_the_samples_were_taken(walks, donors, tmp_path):
    assert "10 subjects by 'donor' (detected)" in donors.summary()
    page = walks.report(tmp_path / "report.html").read_text()
    assert "formed a time series, in order of day" in page and "Over time" in page
    assert "tested afresh" not in page


def test_a_frame_that_changed_since_a_screen_of_subjects_is_refused(cells):
    result = screened(table := cells.copy())
    table["y"] = table["y"].to_numpy()[::-1]
    with pytest.raises(hsicscreen.InputError, match="another correlation"):
        result.values(["x", "y"])


def test_a_folder_that_recorded_one_stratum_by_name_is_reopened(cells, tmp_path):
    result = screened(cells, strata="donor")
    folder = shutil.copytree(result.directory, tmp_path / "out")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["settings"]["strata"] = "donor"
    for name in ("time", "subject", "kinship", "independent_samples"):
        del manifest["settings"][name]
    del manifest["sampling"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert hsicscreen.screen(cells, folder, strata="donor").manifest.id == result.manifest.id


def test_a_pair_with_a_variant_on_x_is_shown_without_sex(tmp_path):
    male, rng = np.arange(200) % 2, np.random.default_rng(0)
    dosages = rng.binomial(2 - male[:, None], 0.4, (200, 2)).astype(float)
    fields = {"sex": 2 - male, "chromosome": ["1", "X"], "bp_position": [1, 1]}
    pytest.importorskip("bed_reader").to_bed(tmp_path / "g.bed", dosages, fields)
    result = screened(tmp_path / "g.bed", against=2 * male + STEPS[0])
    for x, y, pearson in result.pairs()[["x", "y", "pearson"]].to_numpy():
        shown = result.values([x, y], adjusted=True)
        assert shown.corr().iat[0, 1] == pytest.approx(pearson, abs=1e-3)
