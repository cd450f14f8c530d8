import numpy as np
import pandas as pd
import pytest

from hsicscreen import InputError


@pytest.fixture
def left(mixed):
    return mixed[["sample_id", "age", "größe"]]


@pytest.fixture
def right(mixed):
    return mixed[["sample_id", "site", "income", "smoker"]]


def test_shuffled_ids_are_matched_as_text(read, save, mixed, left, right):
    shuffled = right.sample(frac=1, random_state=0).to_csv(index=False, lineterminator="\r\n")
    found = read(left, against=save(shuffled))
    found.assert_same(read(mixed))
    assert (found.study.n_left, found.study.notes) == (2, ())
    assert found.study.variables.source.tolist() == ["table"] * 2 + ["against"] * 3


def test_lost_leading_zeros_show_ids_from_both_sides(read, left, right):
    with pytest.raises(InputError, match=r"no sample in common.*'01000'.*'1000'"):
        read(left, against=right.astype({"sample_id": int}))


def test_unmatched_samples_are_counted_shown_and_dropped_first(read, mixed, left, right):
    left = left.assign(flat=[1, 2] + [0] * 22)
    found = read(left[:-1], against=right[2:])
    pd.testing.assert_frame_equal(found.frame, read(mixed[2:-1]).frame)
    assert found.left_out == {"flat": "constant"}
    assert "2 of the 23 samples" in found.notes and "01000" not in found.notes
    assert "'01000', '01007'" in found.study.warnings[0]


def test_repeated_ids_are_refused_where_they_must_be_matched(read, left, right):
    repeated = pd.concat([right, right[:1]], ignore_index=True)
    with pytest.raises(InputError, match="repeats the sample IDs '01000'"):
        read(left, against=repeated)
    assert "more than once" in read(repeated).notes


def test_repeated_ids_are_noted_where_only_an_index_is_matched(read, left):
    repeated = pd.concat([left, left[:1]], ignore_index=True)[::-1]
    assert "more than once" in read(repeated.drop(columns="age"), against=repeated.age).notes


def test_tables_without_ids_match_by_position_only_at_equal_length(read, numbers):
    found = read(numbers, against=np.arange(20))
    assert "matched by position" in found.notes
    assert found.names == [*"abcd", "y"]
    with pytest.raises(InputError, match=r"has 20 samples and .* has 19"):
        read(numbers, against=numbers[:19])


def test_a_series_cut_from_a_frame_is_matched_by_its_index(read, mixed):
    for frame in (mixed.sample(20, random_state=0), mixed.iloc[:, 1:].sample(20, random_state=0)):
        found = read(frame.drop(columns="smoker"), against=frame.smoker[::-1])
        found.assert_same(read(frame))


def test_an_index_that_repeats_after_a_concat_is_no_set_of_ids(read, numbers):
    frame = pd.concat([numbers, numbers + 1])
    assert read(frame.iloc[:, :3], against=frame.d).study.notes == ()


def test_ids_further_into_a_sheet_are_not_matched_by_position(read, left):
    ids = "P" + left.sample_id
    sheet = pd.DataFrame({"batch": [0] * 8 + [1] * 16, "donor": ids[::-1].to_numpy()})
    options = {"samples": sheet, "strata": "batch"}
    with pytest.raises(InputError, match="--id-column donor"):
        read(left.assign(sample_id=ids), **options)
    strata = read(left.assign(sample_id=ids), id_column="donor", **options).study.strata
    assert strata.tolist() == [0] * 16 + [1] * 8


def test_a_reordered_index_is_not_matched_by_position(read, numbers):
    with pytest.raises(InputError, match="another order"):
        read(numbers, against=numbers.a[::-1])


def test_ids_under_an_unknown_name_are_not_matched_by_position(read, save, numbers):
    frame = numbers.set_axis(pd.Index(range(500, 520), name="mouse"))
    one, other = save(frame.to_csv(), "one.csv"), save(frame[::-1].to_csv(), "other.csv")
    with pytest.raises(InputError, match="--id-column mouse"):
        read(one, against=other)
    found = read(one, against=other, id_column="mouse").frame
    np.testing.assert_array_equal(found.a, found["a#2"])


@pytest.mark.parametrize(
    ("name", "cells", "is_id"),
    [
        ("", range(20), True),
        ("ID", range(20), True),
        ("PassengerId", range(20), True),
        ("country", [f"land {k}" for k in range(20)], True),
        ("code", [f"{k:03}" for k in range(20)], True),
        ("year", range(20), False),
        ("lipid", range(20), False),
        ("store_id", [1, 2] * 10, False),
        ("group", ["u", "v"] * 10, False),
    ],
)
def test_the_first_column_is_an_id_by_its_name_or_its_text(read, save, numbers, name, cells, is_id):
    frame = pd.concat([pd.Series(cells, name=name), numbers], axis=1)
    for table in (frame, save(frame.to_csv(index=False))):
        assert read(table).names == [name] * (not is_id) + [*"abcd"]


def test_a_transposed_second_table_is_called_that(read, mixed, left, numbers):
    turned = mixed.set_index("sample_id")[["income"]].T
    with pytest.raises(InputError, match="`against` seems to be transposed"):
        read(left, against=turned)
    assert read(left, against=turned, against_variables_in="rows").names[-1] == "income"
    with pytest.raises(InputError, match="transposed"):
        read(numbers, against=numbers.to_numpy().T)


def test_targets_come_last(read, mixed):
    found = read(mixed, target="site,age")
    assert found.names == ["größe", "income", "smoker", "age", "site"]
    assert found.study.n_left == 3
    pd.testing.assert_frame_equal(found.frame, read(mixed).frame[found.names])


def test_targets_narrow_a_second_table(read, left, right):
    assert read(left, against=right, target="income").names == ["age", "größe", "income"]


@pytest.mark.parametrize(
    "option", ["target", "strata", "covariates", "include", "exclude", "numeric", "id_column"]
)
def test_a_mistyped_name_gets_a_suggestion(read, mixed, option):
    with pytest.raises(InputError, match=r"'Incom'.*Did you mean 'income'"):
        read(mixed, **{option: "Incom"})


def test_a_target_that_cannot_be_tested_is_reported(read, numbers):
    with pytest.raises(InputError, match=r"no target.*'e' \(constant\)"):
        read(numbers.assign(e=1), target="e")
    assert "'e' is left out" in read(numbers.assign(e=1), target="d,e").notes


def test_strata_and_covariates_follow_the_order_of_the_table(read, mixed, left, right):
    study = read(left, samples=right[::-1], strata="site", covariates="smoker,income").study
    np.testing.assert_array_equal(study.strata, pd.factorize(mixed.site)[0])
    np.testing.assert_array_equal(study.covariates.T, [pd.factorize(mixed.smoker)[0], mixed.income])
    assert study.covariate_is_categorical == (True, False)


def test_samples_without_a_place_in_the_design_are_dropped_and_counted(read, mixed):
    batch = [None, 0.5, *[1.5, 2.5] * 11]
    found = read(mixed.assign(batch=batch), strata="batch", covariates="größe")
    kept = mixed[2:].dropna()
    np.testing.assert_array_equal(found.frame.age, kept.age)
    np.testing.assert_array_equal(found.study.strata, kept.index % 2)
    assert found.left_out == {"batch": "used as strata", "größe": "used as a covariate"}
    assert "covariate: 4." in found.notes and "stratum: 1." in found.notes


def test_a_pattern_of_covariates_takes_nothing_from_the_table(read, numbers):
    sheet = numbers[["a", "b"]].set_axis(["PC1", "PC2"], axis=1)
    found = read(numbers.rename(columns={"c": "PCNA"}), samples=sheet, covariates="PC*")
    assert found.study.covariates.shape == (20, 2)
    assert "PCNA" in found.names


def test_faults_in_unused_columns_of_a_sheet_do_no_harm(read, left, right):
    sheet = right.assign(weight=["heavy", *map(str, range(23))])
    assert read(left, samples=sheet, covariates="income").study.n_samples == 24
    with pytest.raises(InputError, match="'heavy'"):
        read(left, samples=sheet, covariates="weight")


def test_only_the_samples_asked_for_are_kept(read, save, mixed, left, right):
    wanted = mixed.sample_id[3:18].tolist()
    listing = save("\n".join([*wanted, "absent"]), "ids.txt")
    found = read(left, against=right[:0:-1], keep_samples=f"@{listing}")
    found.assert_same(read(mixed[3:18]))
    assert found.study.warnings == ("No sample matches 'absent' (--keep-samples).",)
    assert "dropped" not in found.notes
    assert read(mixed, keep_samples="010*").study.n_samples == 15


def test_samples_are_kept_by_the_ids_of_any_table(read, mixed, numbers):
    options = {"keep_samples": "010*"}
    assert read(numbers, samples=mixed[:20], **options).study.n_samples == 15
    with pytest.raises(InputError, match="needs sample IDs"):
        read(numbers, **options)
    with pytest.raises(InputError, match=r"No sample matches '9\*'"):
        read(mixed, keep_samples="9*")


@pytest.mark.parametrize("role", ["against", "samples"])
def test_advice_on_a_further_table_names_an_option_that_reaches_it(read, save, left, right, role):
    header, *rows = right.to_csv(index=False).splitlines()
    options = {role: save("\n".join([header, rows[0], "oops,1", *rows[1:]])), "target": "income"}
    with pytest.raises(InputError, match=f"--{role}-layout skip-lines=3"):
        read(left, **options)
    for layout in ("skip-lines=3", ["header=yes", "skip-lines=3"], {"skip_lines": [3]}):
        assert read(left, **options, **{f"{role}_layout": layout}).study.n_samples == 24


def test_each_table_may_have_its_own_id_column(read, left, right):
    sheet = right.rename(columns={"sample_id": "tube"}).iloc[::-1, ::-1].reset_index(drop=True)
    found = read(left, against=sheet, against_layout="id-column=tube")
    np.testing.assert_array_equal(found.frame.income, right.income)


@pytest.mark.parametrize(
    ("layout", "message"),
    [("kernel=linear", "one of"), ("header=maybe", "'yes'"), ("header=no", "not given")],
)
def test_a_layout_that_cannot_apply_is_refused(read, left, layout, message):
    with pytest.raises(InputError, match=message):
        read(left, samples_layout=layout)


@pytest.mark.parametrize("layout", ["%Y-%m-%d", "%d-%b-%Y", "%m/%d/%Y", "%Y-%m-%dT%H:%M"])
def test_dates_match_however_they_are_written(read, save, layout):
    days = pd.date_range("2024-01-01", periods=40, name="date")
    sales = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), days, ["units", "price"])
    found = read(sales[["units"]], against=save(sales.price[:4:-1].to_csv(date_format=layout)))
    np.testing.assert_allclose(found.frame, sales[5:])


def test_times_with_a_zone_do_not_match_those_without(read):
    hours = pd.date_range("2024-01-01", periods=40, freq="h")
    local = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), hours, ["a", "b"])
    zoned = local.tz_localize("Asia/Tokyo")
    assert read(zoned[["a"]].tz_convert("UTC"), against=zoned.b).study.n_samples == 40
    with pytest.raises(InputError, match="no sample in common"):
        read(local[["a"]], against=zoned.b)
