"""With variables in rows: which columns are samples. No header here is one that is known."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from hsicscreen import InputError

N_GENES = 80
NUMBERED = [f"S{k}" for k in range(12)]
TISSUES = "liver lung heart brain kidney spleen skin gut bone blood muscle fat".split()  # noqa: SIM905
ROWS = {"variables_in": "rows"}


def counts(ids):
    rng = np.random.default_rng(0)
    means = rng.lognormal(4, 1.5, (N_GENES, 1)) * rng.gamma(8, 1 / 8, (N_GENES, len(ids)))
    return pd.DataFrame(1 + rng.poisson(means), [f"g{k}" for k in range(N_GENES)], ids)


def noise(ids):
    values = np.random.default_rng(0).normal(9e4, 9e3, (N_GENES, len(ids))).round(1)
    return pd.DataFrame(values, [f"g{k}" for k in range(N_GENES)], ids)


ANNOTATIONS = {
    "mass": lambda rng, table: rng.uniform(100, 900, N_GENES).round(4),
    "retention time": lambda rng, table: rng.uniform(1, 15, N_GENES).round(2),
    "length": lambda rng, table: rng.integers(300, 9000, N_GENES),
    "position": lambda rng, table: np.sort(rng.integers(1e6, 1e9, N_GENES)),
    "centimorgans": lambda rng, table: np.sort(rng.uniform(0, 90, N_GENES)).round(1),
    "row number": lambda rng, table: np.arange(N_GENES),
    "total": lambda rng, table: table.sum(axis=1),
    "mean": lambda rng, table: table.mean(axis=1).round(2),
    "p-value": lambda rng, table: rng.random(N_GENES),
}


def read_as_advised(read, table):
    try:
        return read(table, **ROWS)
    except InputError as error:
        advised = re.search(r"--skip-columns (.*)\.$", str(error))[1]
        return read(table, skip_columns=shlex.split(advised)[0], **ROWS)


@pytest.mark.parametrize("annotation", ANNOTATIONS)
@pytest.mark.parametrize(
    ("make", "ids", "place"), [(counts, NUMBERED, 0), (counts, TISSUES, 12), (noise, NUMBERED, 12)]
)
def test_a_numeric_annotation_is_left_out_or_named(read, annotation, make, ids, place):
    table = make(ids)
    table.insert(place, "x, y", ANNOTATIONS[annotation](np.random.default_rng(1), table))
    np.testing.assert_array_equal(read_as_advised(read, table).frame, make(ids).T)


@pytest.mark.parametrize("factor", [0.02, 1000])
@pytest.mark.parametrize(
    ("make", "ids"), [(counts, TISSUES), (counts, ["Pool", *NUMBERED]), (noise, NUMBERED)]
)
def test_a_sample_of_another_depth_is_a_sample(read, make, ids, factor):
    table = make(ids)
    table[ids[0]] = (table[ids[0]] * factor).round()
    np.testing.assert_array_equal(read(table, **ROWS).frame, table.T)


def test_a_column_that_scale_alone_sets_apart_is_put_to_the_user(read):
    table = noise(["Pool", *NUMBERED])
    table["Pool"] = (table.Pool * 1000).round()
    with pytest.raises(InputError, match=r"'Pool'.*--keep-samples NAMES, where '\*'"):
        read(table, **ROWS)
    assert read(table, keep_samples="*", **ROWS).study.n_samples == 13
    assert read(table.to_numpy(), **ROWS).study.n_samples == 13


@pytest.mark.parametrize("ids", [NUMBERED, TISSUES])
def test_two_measures_of_each_sample_are_not_twice_the_samples(read, ids):
    table = counts(ids)
    both = table.add_suffix(" count").join((table / 7.3).add_suffix(" tpm")).sort_index(axis=1)
    with pytest.raises(InputError, match="--keep-samples"):
        read(both, **ROWS)
    assert read(both, keep_samples="* tpm", **ROWS).study.n_samples == 12


@pytest.mark.parametrize("ids", [NUMBERED, TISSUES])
def test_a_series_that_repeats_the_samples_is_told_from_a_second_group(read, ids):
    raw = counts(ids).add_prefix("Intensity ")
    scaled = (counts(ids) * np.linspace(0.5, 2, 12)).round().add_prefix("LFQ intensity ")
    with pytest.raises(InputError, match="--keep-samples"):
        read(raw.join(scaled), **ROWS)
    groups = counts([*raw.columns, *scaled.columns])
    assert read(groups, **ROWS).study.n_samples == 24


def test_samples_on_both_sides_of_an_annotation_are_not_lost(read):
    table = counts(TISSUES)
    table.insert(4, "remark", ["checked", "new"] * (N_GENES // 2))
    with pytest.raises(InputError, match="'liver'"):
        read(table, **ROWS)
    assert read(table, keep_samples="*", **ROWS).study.n_samples == 12


def test_a_heterozygous_line_among_inbred_ones_is_a_sample(read):
    table = (noise(TISSUES) > 9e4).astype(float)
    table["liver"] = [0.5, 0.5, 0.5, 1, 0] * (N_GENES // 5)
    assert read(table, **ROWS).study.n_samples == 12


def test_columns_beside_genotypes_in_letters_are_not_samples(read, save):
    rng = np.random.default_rng(0)
    calls = pd.DataFrame(rng.choice(["AA", "AC", "CC"], (30, 12)), columns=TISSUES)
    about = {"rs#": [f"rs{k}" for k in range(30)], "alleles": "A/C", "c": 1, "p": range(5, 95, 3)}
    table = pd.DataFrame(about).assign(strand="+", center="NA", panel="maize").join(calls)
    found = read(save(table.to_csv(sep="\t", index=False)), **ROWS)
    found.assert_same(read(calls.set_axis(about["rs#"]).T))


def test_the_summary_says_what_was_taken_and_shows_no_id(read, save):
    table = counts(NUMBERED).rename_axis("gene")
    table.insert(0, "rank", range(N_GENES))
    sheet = save(pd.DataFrame({"id": NUMBERED, "age": range(12)}).to_csv(index=False), "s.csv")
    study = read(save(table.to_csv()), samples=sheet, skip_columns="S11", **ROWS).study
    assert study.read_as == (
        "table.csv: 11 samples (columns 3 to 13), IDs in the header; 80 variables in rows, named"
        " by 'gene'; annotations 'rank'; 1 column left out as asked",
        "s.csv: 12 samples (line 2 to line 13), IDs in 'id'; 1 variable",
    )
    assert not re.search(r"S\d", " ".join(study.read_as + study.notes))
