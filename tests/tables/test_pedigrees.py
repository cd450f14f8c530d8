import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hsicscreen import InputError

pytest.importorskip("bed_reader")
CASE = Path(__file__).parent / "cases/plink-pheno-no-header"
TRAIT = np.arange(40) + 0.5


def text(frame, **options):
    return frame.to_csv(sep=" ", index=False, **options)


@pytest.fixture
def genotypes(tmp_path):
    """Give forty genotyped samples these FIDs and IIDs."""

    def genotypes(people):
        for suffix in ("bed", "bim"):
            shutil.copy(CASE / f"geno.{suffix}", tmp_path)
        (tmp_path / "geno.fam").write_text(text(people.assign(a=0, b=0, c=1, d=-9), header=False))
        return tmp_path / "geno.bed"

    return genotypes


def test_a_phenotype_file_with_no_header_is_matched_on_its_second_column(read):
    found = read(CASE / "geno.bed", against=CASE / "pheno.txt")
    assert found.frame.shape == (40, 6)
    traits = pd.read_csv(CASE / "pheno.txt", sep=" ", names=["FID", "id", "2"])[["id", "2"]]
    found.assert_same(read(CASE / "geno.bed", against=traits))


PEOPLE = {
    "words": ([f"F{k}" for k in range(40)], [f"I{k}" for k in range(40)]),
    "numbers": (np.arange(40) // 4, 1000 + np.arange(40)),
    "twice the same": (range(1, 41), range(1, 41)),
    "repeated across families": (np.arange(40) // 4, np.arange(40) % 4),
}


@pytest.mark.parametrize("header", [["FID", "IID", "y"], ["#FID", "IID", "y"], False])
@pytest.mark.parametrize("ids", PEOPLE)
def test_the_family_is_no_trait_and_minus_nine_is_missing(read, save, genotypes, ids, header):
    people = pd.DataFrame(dict(zip(["FID", "IID"], PEOPLE[ids], strict=True)))
    traits = people.assign(y=np.where(TRAIT < 5, -9, TRAIT))[::-1]
    found = read(genotypes(people), against=save(text(traits, header=header)))
    assert found.frame.shape == (40, 6)
    np.testing.assert_array_equal(found.frame.iloc[:, -1], np.where(TRAIT < 5, np.nan, TRAIT))


def test_ids_that_repeat_in_only_one_of_the_files_are_matched_by_family(read, save, genotypes):
    people = pd.DataFrame({"FID": np.arange(40) // 20, "IID": np.arange(40) % 20})
    found = read(genotypes(people), against=save(text(people.assign(y=TRAIT)[20:])))
    np.testing.assert_array_equal(found.frame.y, TRAIT[20:])

    people = pd.DataFrame({"FID": "A", "IID": range(40)})
    traits = pd.concat([people.assign(FID="B", y=-TRAIT), people.assign(y=TRAIT)])
    found = read(genotypes(people), against=save(text(traits)))
    np.testing.assert_array_equal(found.frame.y, TRAIT)


def test_a_covariate_file_gives_families_for_strata(read, save, genotypes):
    people = pd.DataFrame({"FID": np.arange(40) // 10, "IID": range(40)})
    sheet = save(text(people.assign(age=[-9, *TRAIT[1:]])))
    study = read(genotypes(people.assign(FID=0)), samples=sheet, strata="FID", covariates="*").study
    assert study.covariate_names == ("age",)
    np.testing.assert_array_equal(study.strata, people.FID[1:])


def test_minus_nine_is_a_value_in_any_other_table(read, save, numbers):
    frame = numbers.assign(a=range(20), b=range(-10, 10))
    for header in (True, False):
        np.testing.assert_array_equal(read(save(text(frame, header=header))).frame, frame)
    bare = save(text(frame, header=False))
    assert read(bare, against=bare).frame.shape == (20, 8)


def test_two_files_with_no_header_are_matched_on_both_columns(read, save):
    people = pd.DataFrame({"FID": [f"F{k // 4}" for k in range(40)], "IID": np.arange(40) % 4})
    one = save(text(people.assign(x=TRAIT), header=False), "one.txt")
    found = read(one, against=save(text(people.assign(y=TRAIT)[::-1], header=False)))
    np.testing.assert_array_equal(found.frame, np.c_[TRAIT, TRAIT])


@pytest.mark.parametrize(
    ("ids", "name"),
    [("words", "t.txt"), ("numbers", "t.eigenvec"), ("repeated across families", "t.pheno")],
)
def test_a_lone_file_with_no_header_keeps_no_id_as_a_variable(read, save, ids, name):
    families, individuals = PEOPLE[ids]
    for fid in (families, np.arange(40) // 4):
        table = pd.DataFrame({"FID": fid, "IID": individuals, "x": TRAIT, "y": -TRAIT})
        found = read(save(text(table, header=False), name))
        np.testing.assert_array_equal(found.frame, table[["x", "y"]])


def test_whole_numbers_that_may_be_ids_are_put_to_the_user(read, save):
    table = pd.DataFrame(np.transpose(PEOPLE["numbers"])).assign(x=TRAIT, y=-TRAIT)
    path = save(text(table, header=False))
    with pytest.raises(InputError, match=r"--id-column 1 .* --numeric 1"):
        read(path)
    np.testing.assert_array_equal(read(path, id_column="1").frame, table[["x", "y"]])
    np.testing.assert_array_equal(read(path, numeric="1").frame, table)
