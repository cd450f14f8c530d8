import numpy as np
import pandas as pd
import pytest

from hsicscreen.errors import InputError

N = 36
MONTHS = pd.date_range("2019-01-01", periods=N, freq="MS")


def seconds(dates):
    return np.asarray((dates - pd.Timestamp("1970-01-01", tz=dates.tz and "UTC")).total_seconds())


@pytest.fixture
def frame():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(N, 3)), columns=[*"abc"])


@pytest.fixture(params=["frame", "csv", "parquet"])
def saved(request, tmp_path):
    """A frame as pandas saves it, with its index."""

    def saved(frame):
        if request.param == "frame":
            return frame
        getattr(frame, f"to_{request.param}")(path := tmp_path / f"table.{request.param}")
        return path

    return saved


@pytest.mark.parametrize(
    "index", [MONTHS, MONTHS[::-1], MONTHS.tz_localize("CET"), MONTHS.to_period("M")]
)
def test_an_index_of_dates_makes_a_series(read, frame, saved, index):
    study = read(saved(frame.set_axis(index))).study
    starts = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    np.testing.assert_array_equal(study.relations.time, seconds(starts))
    assert study.sampling.description == "a series in order of 'index' (detected)"


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d %H:%M", "%d.%m.%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%b-%y"),
        *("%b %d, %Y", "%m/%d/%Y %I:%M %p", "%Y-%m", "%m/%Y", "%B %Y", "%b-%y", "%YM%m"),
    ],
)
def test_a_column_of_dates_that_orders_the_rows_makes_a_series(read, frame, tmp_path, spelling):
    frame.assign(seen=MONTHS.strftime(spelling)).to_csv(tmp_path / "t.csv", index=False)
    found = read(tmp_path / "t.csv")
    np.testing.assert_array_equal(found.study.relations.time, seconds(MONTHS))
    assert found.left_out == {"seen": "used as the time"}


def test_quarters_packed_dates_and_workbooks_are_read_as_dates(read, frame, tmp_path):
    quarters = pd.period_range("2001Q1", periods=N, freq="Q")
    study = read(frame.assign(when=quarters.astype(str))).study
    np.testing.assert_array_equal(study.relations.time, seconds(quarters.to_timestamp()))
    study = read(frame.assign(date=MONTHS.strftime("%Y%m%d").astype(int))).study
    np.testing.assert_array_equal(study.relations.time, seconds(MONTHS))
    assert read(frame.assign(visit_date=44000 + np.arange(N))).study.sampling.time == "visit_date"
    pytest.importorskip("openpyxl")
    frame.set_axis(MONTHS).to_excel(tmp_path / "t.xlsx")
    np.testing.assert_array_equal(read(tmp_path / "t.xlsx").study.relations.time, seconds(MONTHS))


def test_dates_above_the_columns_of_a_turned_table_make_a_series(read, frame, tmp_path):
    frame.set_axis(MONTHS).T.to_csv(tmp_path / "t.csv", index_label="name")
    study = read(tmp_path / "t.csv", variables_in="rows").study
    np.testing.assert_array_equal(study.relations.time, seconds(MONTHS))


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"seen": np.random.default_rng(0).permutation(MONTHS)}, {}),
        ({"seen": MONTHS[np.arange(N) // 2]}, {}),
        ({"date_of_birth": MONTHS}, {}),
        ({"time": np.arange(N) ** 2, "year": 1980 + np.arange(N)}, {}),
        ({"finish": [f"2:{k + 10}:00" for k in range(N)]}, {}),
        ({"seen": MONTHS}, {"covariates": "seen"}),
        ({"seen": MONTHS}, {"numeric": "seen"}),
        ({"seen": MONTHS}, {"independent_samples": True}),
    ],
)
def test_other_dates_and_other_uses_make_no_series(read, frame, columns, options):
    assert not read(frame.assign(**columns), **options).study.sampling.relates


def test_an_index_of_classes_or_of_ids_with_their_dates_makes_no_series(read, frame):
    years = pd.Index(2000 + np.arange(N) % 4, name="year")
    for index in (years, pd.MultiIndex.from_arrays([np.arange(N), MONTHS[np.arange(N) % 5]])):
        assert read(frame.set_axis(index)).study.relations.time is None


def test_a_date_in_the_index_is_a_covariate_in_seconds(read, frame, saved):
    study = read(saved(frame.set_axis(MONTHS.rename("day"))), covariates="day").study
    np.testing.assert_array_equal(study.covariates[:, 0], seconds(MONTHS))
    assert study.relations.time is None


def test_a_panel_is_found_in_either_order_of_its_index(read, frame, saved):
    index = pd.MultiIndex.from_product([MONTHS[:12], ["ann", "bob", "cy"]], names=["day", "who"])
    options = {} if not str(saved(frame)).endswith(".csv") else {"subject": "who"}
    for levels in (index, index.swaplevel()):
        relations = read(saved(frame.set_axis(levels)), **options).study.relations
        assert relations.subject.tolist() == relations.series.tolist() == [0, 1, 2] * 12
        np.testing.assert_array_equal(relations.time, seconds(MONTHS[:12]).repeat(3))


def test_a_time_repeats_only_across_subjects_or_strata(read, frame):
    table = frame.assign(t=np.arange(N) // 3, site=[*"xyz"] * 12)
    for group in ("subject", "strata"):
        study = read(table, time="t", **{group: "site"}).study
        assert study.relations.series.tolist() == [0, 1, 2] * 12
    with pytest.raises(InputError, match=r"24 samples have the same 't'.*--subject.*--time rows"):
        read(table, time="t")
    with pytest.raises(InputError, match="--independent-samples"):
        read(frame.set_axis(MONTHS[table.t]))


def test_strata_that_tell_no_times_apart_do_not_cut_a_series(read, frame):
    table = frame.assign(t=np.arange(N) // 2, site=[*"xy"] * 18, weekday=np.arange(N) // 2 % 3)
    assert read(table, time="rows", strata="weekday").study.relations.series is None
    for strata in ("site,weekday", "weekday,site"):
        assert read(table, time="t", strata=strata).study.relations.series.tolist() == [0, 1] * 18


def test_a_few_repeats_in_an_index_keep_their_order(read, frame):
    found = read(frame.set_axis(MONTHS[[0, 1, 1, *range(2, N - 1)]]))
    assert (np.diff(found.study.relations.time) > 0).all() and "repeat a time" in found.notes


def test_samples_without_a_time_are_dropped_and_a_stray_word_is_refused(read, frame):
    dates = MONTHS.strftime("%Y-%m-%d").tolist()
    found = read(frame.assign(seen=[None, *dates[1:]]), time="seen")
    assert found.study.n_samples == N - 1 and "lack of a time: 1" in found.notes
    with pytest.raises(InputError, match=r"'soon' \(row 1\)"):
        read(frame.assign(seen=["soon", *dates[1:]]), time="seen")


def test_shuffled_dates_with_two_readings_are_refused(read, frame):
    cells = np.random.default_rng(0).choice(144, N, replace=False)
    dates = [f"{1 + cell // 12}/{1 + cell % 12}/2020" for cell in cells]
    with pytest.raises(InputError, match="just one way"):
        read(frame.assign(seen=dates), time="seen")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "unbiased"}, r"unbiased with what the tables show.*--independent-samples"),
        ({"null": "bootstrap"}, r"bootstrap.*series in order of 'index'"),
        ({"time": "rows", "null": "bootstrap"}, "bootstrap does not hold its level with --time"),
        ({"time": "rows", "independent_samples": True}, "contradicts --time"),
        ({"subject": "a", "kinship": "genotypes"}, "--kinship cannot be combined with --subject"),
        ({"kinship": "genotypes"}, "needs a table of genotypes"),
    ],
)
def test_what_cannot_go_together_is_refused_by_name(read, frame, options, message):
    with pytest.raises(InputError, match=message):
        read(frame.set_axis(MONTHS), **options)
