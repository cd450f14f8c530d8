import numpy as np
import pandas as pd
import pytest

from hsicscreen.errors import InputError

CODES = np.arange(40) % 8
DONORS = [f"D{code}" for code in CODES]


@pytest.fixture
def frame():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=[*"abc"])


@pytest.fixture
def sheet():
    return pd.DataFrame({"donor": DONORS[:8], "age": 30.5 + np.arange(8)})[::-1]


@pytest.mark.parametrize(
    "name", ["subject_id", "Patient ID", "donor", "USUBJID", "host_subject_id", "sample_id"]
)
@pytest.mark.parametrize("labels", [DONORS, 100 + CODES])
def test_a_repeating_column_named_for_subjects_gives_them(read, frame, tmp_path, name, labels):
    frame.assign(**{name: labels}).to_csv(tmp_path / "t.csv")
    found = read(tmp_path / "t.csv")
    assert found.study.relations.subject.tolist() == CODES.tolist()
    assert found.names == [*"abc"]
    assert found.study.sampling.description == f"8 subjects by {name!r} (detected)"


def test_an_index_gives_subjects_whichever_level_counts_the_visits(read, frame):
    index = pd.MultiIndex.from_arrays([DONORS, np.arange(40) // 8], names=["who", "visit"])
    for each in (index, index.swaplevel(), index.set_names([None, None]), DONORS):
        relations = read(frame.set_axis(each)).study.relations
        assert relations.subject.tolist() == CODES.tolist() and relations.time is None


def test_donors_are_found_in_obs_and_above_their_specimens(read, frame, sheet):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"sample_id": np.arange(40) % 16, "donor": DONORS}).rename("cell{}".format)
    cells = anndata.AnnData(frame.to_numpy(), obs=obs)
    study = read(cells, samples=sheet, target="age").study
    assert study.relations.subject.tolist() == CODES.tolist()
    np.testing.assert_array_equal(study.values.read(3, 4)[0], 30.5 + CODES)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"donor": ["yes", "no"] * 20}, {}),
        ({"patient": [0, 1] * 20}, {}),
        ({"subject": ["Maths", "Art"] * 20}, {}),
        ({"donor": "D1"}, {}),
        ({"subject_id": np.arange(40)}, {}),
        ({"site_id": CODES, "patients": CODES}, {}),
        *(({"donor": DONORS}, {use: "donor"}) for use in ("target", "strata", "covariates")),
        ({"donor": DONORS}, {"independent_samples": True}),
    ],
)
def test_other_columns_and_other_uses_give_no_subjects(read, frame, columns, options):
    assert not read(frame.assign(**columns), **options).study.sampling.relates


def test_row_numbers_classes_and_barcodes_that_repeat_are_no_subjects(read, frame):
    barcodes = [f"{'ACGT'[k % 4] * 8}{'ACGT'[k // 4] * 8}-1" for k in CODES]
    for index in (CODES, ["setosa", "virginica"] * 20, barcodes):
        assert not read(frame.set_axis(index)).study.sampling.relates


def test_few_subjects_are_noted_and_lone_ones_stay(read, frame):
    found = read(frame.assign(donor=["D1"] * 20 + ["D2"] * 18 + ["D3", None]))
    assert np.bincount(found.study.relations.subject).tolist() == [20, 18, 1]
    assert "only 3 subjects" in found.notes and "lack of a subject: 1" in found.notes


@pytest.mark.parametrize("name", ["donor", "id", "patient_id"])
def test_a_table_with_a_row_for_each_subject_is_matched_to_their_rows(read, frame, sheet, name):
    long = frame.assign(**{name: DONORS})
    sheet = sheet.rename(columns={"donor": name}).reset_index(drop=True)
    for found in (read(long, against=sheet), read(sheet, against=long)):
        assert found.study.relations.subject.tolist() == CODES.tolist()
        pd.testing.assert_frame_equal(found.frame[[*"abc", "age"]], frame.assign(age=30.5 + CODES))
    found = read(long, samples=sheet[1:], covariates="age")
    assert found.study.covariates[:, 0].tolist() == (30.5 + CODES[CODES < 7]).tolist()


def test_tables_that_both_repeat_their_ids_are_not_matched(read, frame):
    with pytest.raises(InputError, match="repeats the sample IDs"):
        read(frame.set_axis(DONORS), against=frame.set_axis(DONORS[::-1]))


def test_several_strata_are_crossed_wherever_they_stand(read, frame):
    days = pd.to_datetime(np.arange(40) % 4, unit="D")
    table = frame.assign(sex=["f"] * 20 + ["m"] * 20).set_axis([days, np.arange(40)])
    found = read(table.rename_axis(["day", "tube"]), strata="day,sex")
    assert found.study.strata.tolist() == [0, 1, 2, 3] * 5 + [4, 5, 6, 7] * 5
    assert found.left_out == {"sex": "used as strata"} and not found.study.sampling.relates


def test_subjects_go_by_the_name_of_the_table_that_gives_one(read, frame, sheet):
    visits = frame.assign(id=DONORS).set_index("id")
    found = read(sheet.set_index("donor").rename_axis(None), against=visits)
    assert found.study.sampling.description == "8 subjects by 'id' (detected)"
