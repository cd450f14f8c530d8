import numpy as np
import pandas as pd
import pytest

import hsicscreen

N = 120
RNG = np.random.default_rng(0)
DAYS = pd.Series(pd.to_datetime(RNG.integers(18_300, 19_500, N), unit="D"))
CLOCK = pd.Series(pd.to_timedelta(RNG.integers(0, 1440, N), unit="min"))
NOISE = pd.DataFrame(RNG.normal(size=(N, 2)), columns=["a", "b"])


def seconds(times):
    return (
        times - (pd.Timestamp(0) if times.dtype.kind == "M" else pd.Timedelta(0))
    ).dt.total_seconds()


@pytest.mark.parametrize(
    "layout",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%Y/%m/%d", "%d-%b-%Y", "%d%b%Y"),
        *("%B %d, %Y", "%A, %d %B %Y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p"),
    ],
)
def test_dates_in_text_are_variables(read, layout):
    when = DAYS + CLOCK * ("%M" in layout)
    text = when.dt.strftime(layout).tolist()
    text[3], text[4] = None, "-"
    found = read(NOISE.assign(when=text))
    assert found.kinds["when"] == "date"
    np.testing.assert_array_equal(found.frame.when, seconds(when).mask(when.index.isin([3, 4])))


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_zones_periods_durations_and_times_of_day_are_the_same_in_any_format(read, tmp_path, form):
    when, months = DAYS + CLOCK, DAYS.dt.to_period("M")
    zoned = when.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    table = NOISE.assign(zoned=zoned, paid=months, took=3 * CLOCK, at=when.dt.time)
    if form != "frame":
        getattr(table, f"to_{form}")(table := tmp_path / f"table.{form}", index=False)
    found = read(table)
    expected = {"zoned": when, "paid": months.dt.to_timestamp(), "took": 3 * CLOCK, "at": CLOCK}
    for name, times in expected.items():
        np.testing.assert_array_equal(found.frame[name], seconds(times))
    assert [found.kinds[name] for name in expected] == ["date", "date", "numeric", "time of day"]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["01/02/2024", "03/02/2024", "02/05/2023"], "two ways, as day first or not"),
        (["12/25/55", "01/31/72", "06/15/01"], "two ways, for lack of the century"),
        (["2024-01-31", "2024-02-01", "soon"], "some cannot be read"),
        (["2024-01-31", "2024-02-30", "2024-03-01"], "some cannot be read"),
    ],
)
def test_doubtful_dates_are_left_out_and_stop_nothing(read, cells, reason):
    assert reason in read(NOISE.assign(when=np.resize(cells, N))).left_out["when"]


@pytest.mark.parametrize("cells", [["2011-12", "2012-13"], ["Mar-01", "Sep-02"], ["a:b", "1:100"]])
def test_labels_that_only_resemble_periods_stay_categories(read, cells):
    assert read(NOISE.assign(season=np.resize(cells, N))).kinds["season"] == "categorical"


def test_sorted_dates_do_not_make_a_table_serial(read):
    ordered = pd.Series(pd.to_datetime(np.arange(N) // 2, unit="D"))
    drift = pd.to_timedelta(np.sin(np.arange(N) / 4) * 30, unit="D").round("D")
    table = NOISE[["a"]].assign(ordered=ordered, due=ordered + drift, paid=ordered - drift)
    assert read(table).names == ["a", "ordered", "due", "paid"]


def test_a_date_that_only_tells_the_time_of_a_series_again_is_left_out(read):
    hours = pd.Series(pd.date_range("2024-01-01", periods=N, freq="h"))
    found = read(NOISE.assign(at=hours, day=hours.dt.floor("D"), built=DAYS))
    assert found.left_out == {"at": "used as the time", "day": "dates that keep step with the time"}


def test_values_and_plots_show_dates_as_dates():
    table = NOISE.assign(when=DAYS.mask(DAYS.index == 5), at=(DAYS + CLOCK).dt.time)
    result = hsicscreen.screen(table.assign(a=NOISE.a + DAYS.dt.year), progress=False)
    assert result.top().loc[0, ["x", "y"]].tolist() == ["a", "when"]
    values = result.values(["when", "at"])
    pd.testing.assert_series_equal(values["when"], table["when"].dt.as_unit("us"))
    assert (values["at"] == CLOCK).all()
    ax = result.plot.pair("when", "at")
    ax.figure.canvas.draw()
    assert "2022" in [label.get_text() for label in ax.get_xticklabels()]
    assert "12:00" in [label.get_text() for label in ax.get_yticklabels()]
