import gzip

import numpy as np
import pandas as pd
import pytest

from hsicscreen.errors import InputError
from hsicscreen.tables import fingerprint

N = 12
IDS = [f"{1000 + k}" for k in range(N)]
DOSAGES = np.random.default_rng(0).integers(0, 3, (N, 6))
KINSHIP = np.cov(np.random.default_rng(1).normal(size=(N, 40))).astype(np.float32).astype(float)
ORDER = np.random.default_rng(2).permutation(N)
SHUFFLED = pd.DataFrame(KINSHIP, IDS, IDS).iloc[ORDER, ORDER]
PAIRS = [f"f{k // 2}" for k in range(N)]


@pytest.fixture
def scan(read, tmp_path):
    """Read genotypes with some fields of their .fam, against a trait."""
    to_bed = pytest.importorskip("bed_reader").to_bed
    traits = pd.DataFrame({"id": IDS, "weight": np.random.default_rng(3).normal(size=N)})[::-1]

    def scan(fields=(), **options):
        to_bed(tmp_path / "g.bed", DOSAGES.astype(float), {"iid": IDS, **dict(fields)})
        return read(tmp_path / "g.bed", **{"against": traits, **options})

    return scan


def lines(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def test_every_form_of_a_matrix_gives_the_same_kinship(scan, save):
    matrix, lower = SHUFFLED.to_numpy(), np.tril_indices(N)
    save(lines([("#IID",), *zip(SHUFFLED.index)]), "k.rel.id")
    for stem in ("t.rel", "z.rel", "k.grm"):
        save(lines((0, iid) for iid in SHUFFLED.index), f"{stem}.id")
    listing = lines((i + 1, j + 1, 40, matrix[i, j]) for i, j in zip(*lower, strict=True))
    for given in (
        SHUFFLED,
        SHUFFLED[IDS],
        KINSHIP,
        save(SHUFFLED.to_csv()),
        save(SHUFFLED.add_prefix("X").to_csv(sep="\t"), "from_r.tsv"),
        save(lines(KINSHIP), "k.cXX.txt"),
        save(lines(matrix), "k.rel"),
        save(lines(row[: k + 1] for k, row in enumerate(matrix)), "t.rel"),
        save(lines(np.tril(matrix)), "z.rel"),
        save(matrix.tobytes(), "k.rel.bin"),
        save(matrix[lower].astype("<f4").tobytes(), "k.grm.bin"),
        save(gzip.compress(listing.encode()), "k.grm.gz"),
    ):
        study = scan(kinship=given).study
        np.testing.assert_allclose(study.relations.kinship, KINSHIP, rtol=1e-12)
        assert (study.sampling.kinship, study.sampling.detected) == ("matrix", ())


def test_samples_that_the_matrix_lacks_are_dropped(scan):
    found = scan(kinship=SHUFFLED.drop(index=IDS[0], columns=IDS[0]))
    np.testing.assert_array_equal(found.study.relations.kinship, KINSHIP[1:, 1:])
    assert "1 of the 12 samples" in found.notes


def test_the_ids_of_a_matrix_are_part_of_its_fingerprint(save):
    path, _ = save(lines(KINSHIP), "k.rel"), save(lines(zip(IDS)), "k.rel.id")
    before, _ = fingerprint(path), save(lines(zip(IDS[::-1])), "k.rel.id")
    assert fingerprint(path) != before


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (KINSHIP[:, 1:], "square"),
        (KINSHIP[1:, 1:], "must follow the 12 samples"),
        (KINSHIP + np.tri(N) / 10, "not symmetric"),
        (1 - np.eye(N), "Distances"),
        (np.where(np.eye(N, k=1), np.nan, KINSHIP), "gaps"),
    ],
)
def test_what_is_no_kinship_is_refused(scan, matrix, message):
    with pytest.raises(InputError, match=message):
        scan(kinship=matrix)


def test_the_limit_is_met_before_any_value_is_read(scan, save, monkeypatch):
    for name in ("big.csv", "big.cXX.txt"):
        with pytest.raises(InputError, match="limited to 20,000"):
            scan(kinship=save("\t".join("x" * 20_005), name))
    monkeypatch.setattr("hsicscreen.tables.kinship.MAX_RELATED_SAMPLES", N - 1)
    with pytest.raises(InputError, match=r"g\.bed has 12 samples.*--independent-samples"):
        scan({"fid": PAIRS})


@pytest.mark.parametrize(
    ("fields", "options", "is_related"),
    [
        ({"fid": PAIRS}, {}, True),
        ({"fid": PAIRS}, {"strata": "family"}, True),
        ({"fid": IDS, "father": PAIRS}, {}, True),
        ({"fid": IDS, "mother": [IDS[1]] + ["0"] * (N - 1)}, {}, True),
        ({"fid": IDS}, {"kinship": "genotypes"}, True),
        ({"fid": IDS}, {}, False),
        ({}, {}, False),
        ({"fid": ["all"] * N, "father": ["1"] * N}, {}, False),
        ({"fid": PAIRS}, {"against": None}, False),
        ({"fid": PAIRS}, {"independent_samples": True}, False),
        ({"fid": PAIRS}, {"subject": "family"}, False),
    ],
)
def test_relatives_in_a_scan_give_kinship(scan, fields, options, is_related):
    assert scan(fields, **options).study.relations.kinship_from_genotypes == is_related


def test_relatives_with_repeated_rows_need_a_choice(scan):
    traits = pd.DataFrame({"id": IDS * 2, "weight": np.random.default_rng(0).normal(size=2 * N)})
    with pytest.raises(InputError, match="--subject NAME or --kinship genotypes"):
        scan({"fid": PAIRS}, against=traits)
    assert scan(against=traits).study.sampling.n_subjects == N


def test_variants_on_x_are_adjusted_for_sex_unless_an_option_uses_it(scan):
    fields = {"sex": [1, 2, 0] * 4, "chromosome": ["1"] * 5 + ["23"]}
    assert scan(fields).study.relations.sex.tolist() == [1, 0, 0.5] * 4
    assert scan(fields, covariates="sex", min_samples=4).study.relations.sex is None
    assert scan(fields | {"chromosome": ["1"] * 6}).study.relations.sex is None
    assert "not adjusted for sex" in scan(fields | {"sex": [0] * N}).notes
    sheet = pd.DataFrame({"id": IDS, "Sex": ["female", "male"] * 6})
    assert scan(fields | {"sex": [0] * N}, samples=sheet).study.relations.sex.tolist() == [0, 1] * 6
