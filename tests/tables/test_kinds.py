from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from hsicscreen import InputError
from hsicscreen.settings import resolve
from hsicscreen.tables import reread


@pytest.fixture(params=["frame", "csv", "parquet"])
def given(request, tmp_path):
    """The same table in memory, as text and as typed columns."""

    def given(frame):
        if request.param == "frame":
            return frame
        path = tmp_path / f"table.{request.param}"
        getattr(frame, f"to_{request.param}")(path, index=False)
        return path

    return given


def with_cells(values, **cells):
    values = list(map(str, values))
    for position, cell in cells.items():
        values[int(position[1:])] = cell
    return values


def test_stray_words_among_numbers_are_named(read, given, numbers):
    table = given(numbers.assign(b=with_cells(numbers.b, _3="<LOD", _8="n.d.")))
    with pytest.raises(InputError, match=r"'b'.*'<LOD' \(\w+ [45]\), 'n.d.'"):
        read(table)
    for fix in ({"numeric": "b"}, {"missing": "<LOD,n.d."}):
        np.testing.assert_array_equal(
            read(table, **fix).frame.b, numbers.b.drop([3, 8]).reindex(range(20))
        )
    assert read(table, exclude="b").left_out == {"b": "excluded"}
    assert read(table, categorical="b").kinds["b"] == "categorical"


@pytest.mark.parametrize(
    "cells",
    [
        [f"{k} kg" for k in range(20)],
        [f"{k}%" for k in range(20)],
        ["<0.1"] * 13 + list("1234567"),
        ["TRUE", *map(str, range(19))],
    ],
)
def test_numbers_in_disguise_do_not_become_categories(read, given, numbers, cells):
    with pytest.raises(InputError, match=r"'x' of .* looks numeric"):
        read(given(pd.concat([pd.Series(cells, name="x"), numbers], axis=1)))


@pytest.mark.parametrize(
    "levels",
    [("+", "-"), ("None", "Mild", "Severe"), ("AA", "Aa", "aa"), ("5mg", "10mg"), ("1", "B", "C")],
)
def test_odd_labels_stay_categories(read, given, numbers, levels):
    found = read(given(numbers.assign(x=np.resize(levels, 20))))
    assert found.kinds["x"] == "categorical"
    assert found.frame.x.tolist() == [levels.index(k) for k in np.resize(levels, 20)]


def test_one_category_typed_two_ways_is_put_to_the_user(read, given, numbers):
    with pytest.raises(InputError, match="'Male' and 'male'"):
        read(given(numbers.assign(sex=["Male", "male", "Female", "Female"] * 5)))


def test_free_text_is_left_out_and_listed(read, given):
    n = 3000
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 2)), columns=["a", "b"]).assign(
        seen=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(n) % 3, "D"),
        typed=[f"{1 + k % 28}.03.2021" for k in range(n)],
        remark=[f"remark {k % 2000}" for k in range(n)],
        ticket=[str(k) if k % 4 else f"A/5 {k}" for k in range(n)],
    )
    found = read(given(frame))
    assert found.left_out == {
        "remark": "free text",
        "ticket": "free text",
    }
    assert found.study.variables.n.eq(n).all()
    assert read(given(frame), categorical="seen").frame.seen.nunique() == 3
    assert read(given(frame), categorical="remark").frame.remark.nunique() == 2000
    with pytest.raises(InputError, match="over 1,000 categories"):
        read(given(frame), categorical="remark", covariates="remark")


def test_categories_beyond_the_limit_are_left_out_or_refused(read):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200_002, 2)))
    frame["code"] = np.char.add("k", (np.arange(len(frame)) % 100_001).astype(str))
    assert read(frame).left_out == {"code": "over 100,000 categories"}
    with pytest.raises(InputError, match="over 100,000 categories"):
        read(frame, categorical="code")


@pytest.mark.parametrize("spelling", [None, "%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y %H:%M"])
def test_dates_that_are_called_numeric_become_seconds(read, given, numbers, spelling):
    days = pd.Series(pd.to_datetime(40 * np.arange(20), unit="D")).mask(numbers.index == 3)
    table = given(numbers.assign(day=days.dt.strftime(spelling) if spelling else days))
    expected = np.where(days.isna(), np.nan, 40 * 86400 * np.arange(20))
    np.testing.assert_array_equal(read(table, numeric="day").frame.day, expected)


def test_dates_with_two_readings_are_not_converted(read, given, numbers):
    with pytest.raises(InputError, match=r"'day'.*like 2024-01-31"):
        read(given(numbers.assign(day=["01/02/2024", "03/01/2024"] * 10)), numeric="day")


def test_a_constant_column_mid_table_shifts_no_label(read, given, numbers):
    frame = numbers.copy()
    frame.insert(2, "flat", 1.5)
    found = read(given(frame.assign(empty=np.nan, scarce=[1, 2] + [np.nan] * 18)))
    pd.testing.assert_frame_equal(found.frame, numbers)
    assert found.left_out == {
        "flat": "constant",
        "empty": "no values",
        "scarce": "fewer than 10 values",
    }


def test_large_integers_equal_their_float_copies(read, given):
    large = 2**62 + 2**20 * np.random.default_rng(0).integers(0, 2**30, (20, 2))
    frame = pd.DataFrame(
        {"a": large[:, 0], "b": large[:, 1].astype(np.uint64), "c": 1e9 + large[:, 0] / 2**70}
    )
    pd.testing.assert_frame_equal(read(given(frame)).frame, frame.astype(float), check_exact=True)


def test_an_infinity_is_refused_unless_it_is_declared_missing(read, given, numbers):
    numbers.loc[4, "c"] = -np.inf
    with pytest.raises(InputError, match=r"'c' .* infinite value \(\w+ [56]\)"):
        read(given(numbers))
    assert read(given(numbers), missing="inf,-inf").frame.c.isna().sum() == 1
    assert np.isinf(numbers.c[4])


def test_a_sentinel_becomes_a_gap(read, given, numbers):
    numbers.loc[4, "c"] = -999
    assert read(given(numbers), missing="-999").frame.c.isna().sum() == 1


def test_numbers_can_be_read_as_categories_and_booleans_as_numbers(read, given, numbers):
    table = given(numbers.assign(zip1=[10, 2, 30, 2] * 5, flag=[True, False] * 10))
    found = read(table, categorical="zip*", numeric="flag")
    assert (found.kinds["zip1"], found.kinds["flag"]) == ("categorical", "numeric")
    assert found.frame[["zip1", "flag"]][:3].to_numpy().T.tolist() == [[0, 1, 2], [1, 0, 1]]
    with pytest.raises(InputError, match="both"):
        read(table, categorical="zip1", numeric="zip*")


def test_pandas_types_keep_their_meaning(read):
    cycle = [0, 1, None, 1] * 5
    columns = {
        "Int64": (pd.array(cycle, "Int64"), "numeric"),
        "Float32": (pd.array(cycle, "Float32"), "numeric"),
        "float16": (np.array(cycle, np.float16), "numeric"),
        "arrow": (pd.array(cycle, "int8[pyarrow]"), "numeric"),
        "sparse": (pd.arrays.SparseArray(np.array(cycle, float), fill_value=0), "numeric"),
        "object": (pd.Series(cycle, dtype=object), "numeric"),
        "decimal": ([k if k is None else Decimal(k) for k in cycle], "numeric"),
        "duration": (pd.to_timedelta(np.array(cycle, float), "s"), "numeric"),
        "text and numbers": (pd.Series([0, "1", "NA", 1.0] * 5), "numeric"),
        "boolean": (pd.array(cycle, "boolean"), "categorical"),
        "category": (pd.Categorical(cycle, [0, 1, 5]), "categorical"),
        "interval": (pd.cut(np.array(cycle, float), 2), "categorical"),
        "string": (pd.array(["a", "b", None, "b"] * 5, "string"), "categorical"),
    }
    frame = pd.DataFrame({name: values for name, (values, _) in columns.items()})
    found = read(frame.assign(lists=[["a", "b"]] * 20, period=pd.period_range("2020", periods=20)))
    np.testing.assert_array_equal(found.frame.T, [np.array(cycle, float)] * len(columns))
    kinds = {name: kind for name, (_, kind) in columns.items()}
    assert found.kinds == kinds | {"lists": "other", "period": "date"}


def test_repeated_names_are_kept_apart_and_traceable(read, save, numbers):
    frame = numbers.set_axis(["x", "y", "x", "x"], axis=1)
    for table in (frame, save(frame.to_csv(index=False))):
        found = read(table)
        assert found.names == ["x", "y", "x#2", "x#3"]
        np.testing.assert_array_equal(found.frame, numbers.iloc[:, found.study.variables.position])


def test_raw_values_come_back_with_labels_among_the_samples_of_the_run(given, mixed):
    settings = resolve({"samples": mixed[["sample_id", "age"]][:3:-1]})
    raw = reread(given(mixed), settings, ["site", "größe"]).values
    assert raw.site.tolist() == mixed.site[4:].tolist()
    np.testing.assert_array_equal(raw["größe"], mixed["größe"][4:])
    with pytest.raises(InputError, match="no variable named 'height'"):
        reread(given(mixed), settings, ["height"])


@pytest.mark.parametrize("dtype", [object, "category"])
def test_many_labels_are_categories_but_ids_and_prose_are_not(read, dtype):
    rng, n = np.random.default_rng(0), 6000
    drawn = rng.integers(0, 4000, n)
    columns = {
        "postcode": [f"{'Nn'[k % 2]}{k // 20} {k // 2 % 10}AB" for k in drawn],
        "order": [f"order-{k}" for k in rng.integers(0, 10 * n, n)],
        "review": [f"It came on day {k} and was just as I hoped" for k in drawn],
    }
    table = pd.DataFrame(rng.normal(size=(n, 2))).join(pd.DataFrame(columns, dtype=dtype))
    found = read(table)
    assert found.frame.postcode.nunique() == len(set(drawn))
    assert found.left_out == {"order": "free text", "review": "free text"}
