import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hsicscreen import InputError, hsic_test, screen
from hsicscreen.settings import resolve
from hsicscreen.tables import reread

CODES = np.arange(20) % 10
LONG = 202401150000000001 + CODES


@pytest.fixture
def stored(tmp_path):
    def stored(frame, form):
        """A table in some form, and the options that read it."""
        path = tmp_path / f"t.{form}"
        if form in ("csv", "parquet", "xlsx"):
            getattr(frame, f"to_{form}".replace("xlsx", "excel"))(path, index=False)
            return path, {}
        if form == "rows":
            frame.set_axis([f"s{k}" for k in frame.index]).astype(object).T.to_csv(path)
            return path, {"variables_in": "rows"}
        return pa.table(frame) if form == "arrow" else frame, {}

    return stored


@pytest.mark.parametrize(
    ("form", "kind"),
    [(form, kind) for form in ("frame", "parquet") for kind in ("int64", "str", "category")]
    + [("frame", "UInt64"), ("frame", object), ("arrow", "int64")]
    + [("csv", "int64"), ("rows", "int64"), ("xlsx", "str")],
)
def test_long_labels_are_not_rounded(read, stored, numbers, form, kind):
    table, options = stored(numbers.assign(g=pd.Series(LONG).astype(kind)), form)
    for codes in (
        read(table, strata="g", **options).study.strata,
        read(table, categorical="g", **options).frame.g,
        read(table, **options).frame.g,
        read(table, covariates="g", **options).study.covariates[:, 0],
    ):
        np.testing.assert_array_equal(codes, CODES)


def test_long_labels_are_kept_in_arrays_and_in_obs(read, numbers):
    array = np.c_[np.arange(40).reshape(20, 2), LONG]
    for table, options in ((array, {}), (array.tolist(), {}), (array.T, {"variables_in": "rows"})):
        np.testing.assert_array_equal(read(table, strata="2", **options).study.strata, CODES)
    obs = pd.DataFrame({"g": LONG}, numbers.index.astype(str))
    adata = pytest.importorskip("anndata").AnnData(numbers.to_numpy(), obs)
    np.testing.assert_array_equal(read(adata, strata="g").study.strata, CODES)


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "xlsx"])
def test_labels_that_were_rounded_before_are_refused(read, stored, numbers, form):
    table, _ = stored(numbers.assign(g=LONG.astype(float)), form)
    for option in ("strata", "categorical"):
        with pytest.raises(InputError, match=r"'g'.*lost their last digits"):
            read(table, **{option: "g"})


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_long_ids_are_not_rounded(read, stored, numbers, form):
    frame = numbers.assign(id=LONG[0] + np.arange(20))
    found = read(stored(frame, form)[0], against=frame[["id", "a"]][::-1]).frame
    np.testing.assert_array_equal(found["a#2"], numbers.a)


def test_one_pair_keeps_long_labels_apart(numbers):
    expected = hsic_test(CODES, numbers.a, kernel=("delta", "gaussian"), rng=0)
    for labels in (LONG, LONG.astype(str), pd.array(LONG, "Int64"), pd.Categorical(LONG)):
        assert hsic_test(labels, numbers.a, kernel=("delta", "gaussian"), rng=0) == expected
    with pytest.raises(InputError, match="lost digits"):
        hsic_test(LONG.astype(float), numbers.a, kernel=("delta", "gaussian"))


@pytest.mark.parametrize("form", ["frame", "csv", "rows", "parquet", "xlsx"])
@pytest.mark.parametrize("labels", [("1", "01", "001", "0"), ("1.1", "1.10", "1.0", "1.00")])
def test_labels_are_compared_as_written(read, stored, numbers, form, labels):
    table, options = stored(numbers.assign(g=labels * 5), form)
    assert read(table, strata="g", **options).study.strata.tolist() == [0, 1, 2, 3] * 5
    assert read(table, **options).frame.g.tolist() == list(map(float, labels)) * 5


@pytest.mark.parametrize("form", ["frame", "csv"])
def test_a_dash_among_numbered_strata_is_a_gap(read, stored, numbers, form):
    table, _ = stored(numbers.assign(g=["1", "2", "-", "2"] * 5), form)
    assert read(table, strata="g").study.strata.tolist() == [0, 1, 1] * 5


def test_a_sample_whose_numbers_are_stored_as_text_stays_a_sample(read, numbers):
    turned = numbers.set_axis([f"s{k}" for k in range(20)]).T
    turned = pd.concat([turned, turned.add_prefix("twice ", axis=0) * 2])
    expected = read(turned, variables_in="rows")
    for columns in (["s0"], ["s19"], turned.columns):
        as_text = turned.astype(dict.fromkeys(columns, str))
        read(as_text, variables_in="rows").assert_same(expected)


def test_lists_are_no_strata(read, numbers):
    with pytest.raises(InputError, match=r"'g'.*cannot serve as labels"):
        read(numbers.assign(g=[["a"], ["b"]] * 10), strata="g")
    with pytest.raises(InputError, match="'g' is a set, and --strata takes single columns"):
        read(numbers.assign(g=[[1], [2]] * 10), strata="g")


def test_categories_are_shown_in_order(numbers):
    table = numbers.assign(g=["b", "10", "a", "9"] * 5)
    shown = reread(table, resolve({"categorical": "g"}), ["g"]).values.g
    assert shown.tolist() == table.g.tolist()
    assert shown.cat.categories.tolist() == ["9", "10", "a", "b"]


@pytest.mark.parametrize("seed", range(3))
def test_relabelling_strata_and_categories_changes_nothing(seed):
    rng, n = np.random.default_rng(seed), 120
    sizes = {"stratum": 4, "site": 3, "two": 2, "five": 5, "twenty": 20}
    codes = {name: rng.integers(size, size=n) for name, size in sizes.items()}
    numbers = {name: codes[name] + rng.normal(size=n) for name in ("site", "two", "five")}
    has_gap = rng.random(n) < 0.1

    def pairs(alphabet):
        labels = {name: rng.permutation(alphabet)[values] for name, values in codes.items()}
        table = pd.DataFrame(labels).join(pd.DataFrame(numbers).add_prefix("near_"))
        table["five"] = table.five.astype(object).mask(has_gap)
        design = {"strata": "stratum", "covariates": "site", "categorical": list(sizes)}
        return screen(table, progress=False, **design).pairs()

    first = pairs([f"label {k}" for k in range(20)])
    assert len(first) == 15 and first.pvalue.nunique() > 5
    pd.testing.assert_frame_equal(pairs(LONG[0] + np.arange(20)), first, check_exact=True)
