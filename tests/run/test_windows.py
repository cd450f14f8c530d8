"""--cis: only the pairs within a window, and a lead for each trait."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hsicscreen
from buckets import new_url, upload
from building import screened
from genomes import genotypes, sample_ids, write_bed, write_vcf
from hsicscreen import InputError, RunError
from hsicscreen.run import budget, leading
from hsicscreen.settings import resolve
from interruptions import assert_same_results

N, DISTANCE = 120, 2000
RNG = np.random.default_rng(0)
DOSAGES = genotypes(RNG, N, 90, rarest=0.15, linkage=0.7)
VARIANTS = pd.DataFrame(
    {"chromosome": np.repeat(["1", "2"], 45), "base": np.tile(np.arange(1, 46) * 250, 2)},
    [f"v{k}" for k in range(90)],
)
#: g0 has a variant at just the distance, g1 spans many bases, and g4 and g5 have none near.
GENES = pd.DataFrame(
    {
        "chromosome": ["1", "1", "2", "2", "2", "3"],
        "base": [3000, 4001, 499, 9000, 50_000, 3000],
        "end": [3000, 7000, 499, 9000, 50_000, 3000],
    },
    [f"g{k}" for k in range(6)],
)
AGE = RNG.normal(size=N)
VALUES = RNG.normal(size=(6, N)) + AGE
VALUES[0] -= 1.5 * DOSAGES[10]
VALUES[2] += 2.5 * (DOSAGES[48] == 1)
SHEET = pd.DataFrame({"age": AGE, "batch": np.arange(N) % 3}, sample_ids(N))


def files(folder, dosages=DOSAGES, values=VALUES, variants=slice(None), genes=slice(None)):
    sites, spans = VARIANTS.iloc[variants], GENES.iloc[genes]
    return (
        write_vcf(folder / "g.vcf", dosages[variants], sites.chromosome, sites.base, sites.index),
        write_bed(
            folder / "e.bed",
            values[genes],
            *("chr" + spans.chromosome.to_numpy(), *spans[["base", "end"]].to_numpy().T),
            names=spans.index,
        ),
    )


def near_pairs():
    return {
        (v.Index, g.Index)
        for v in VARIANTS.itertuples()
        for g in GENES.itertuples()
        if v.chromosome == g.chromosome and g.base - DISTANCE <= v.base <= g.end + DISTANCE
    }


def pairs_of(result):
    return result.pairs().set_index(["x", "y"]).sort_index()


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return files(tmp_path_factory.mktemp("genome"))


@pytest.fixture(scope="module", autouse=True)
def _small_blocks():
    """Windows then cross the edges of blocks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(budget, "_MOST_VARIABLES", 16)
        patch.setattr(budget, "_MOST_VARIABLES_COSTLY", 16)
        patch.setattr(budget, "_MOST_SMALL_DRAWS", 20_000)
        yield


@pytest.fixture(scope="module")
def scan(tables):
    def run(**options):
        adjusted = {"samples": SHEET, "covariates": "age", "cis": DISTANCE}
        return screened(tables[0], against=tables[1], **adjusted | options)

    return run


@pytest.fixture(scope="module")
def result(scan):
    return scan()


def test_only_pairs_within_the_distance_are_tested_and_counted(result, scan):
    rows, everything = pairs_of(result), pairs_of(scan(cis=None))
    assert set(rows.index) == near_pairs()
    assert result.manifest.n_pairs == result.manifest.n_tests == len(rows)
    np.testing.assert_allclose(rows.qvalue, stats.false_discovery_control(rows.pvalue))
    columns = ["n", "nhsic", "z", "pearson", "spearman"]
    np.testing.assert_allclose(rows[columns], everything.loc[rows.index, columns], atol=1e-4)


def test_each_trait_has_its_best_pair_as_lead_and_pays_for_its_window(result):
    leads, rows = result.leads().set_index("variable"), result.pairs()
    assert leads.n_tests.to_dict() == {"g4": 0, "g5": 0} | rows.y.value_counts().to_dict()
    assert leads.loc[["g4", "g5"], ["lead", "pvalue", "qvalue"]].isna().all(axis=None)
    leads = leads.dropna(subset="lead")
    assert leads.pair_pvalue.to_dict() == rows.groupby("y").pvalue.min().to_dict()
    assert leads.lead[["g0", "g2"]].tolist() == ["v10", "v48"]
    assert (leads.pvalue > leads.pair_pvalue).all()
    np.testing.assert_allclose(leads.qvalue, stats.false_discovery_control(leads.pvalue))
    assert leads.index[leads.qvalue <= 0.05].tolist() == ["g0", "g2"]
    assert (result.manifest.n_leads, result.manifest.n_lead_discoveries) == (4, 2)


def test_the_slope_is_that_of_a_linear_model_for_each_effect_allele(result):
    lead = result.leads().iloc[0]
    terms = np.column_stack([DOSAGES[10], AGE, np.ones(N)])
    fitted, squares = np.linalg.lstsq(terms, VALUES[0])[:2]
    error = np.sqrt(squares[0] / (N - 3) * np.linalg.inv(terms.T @ terms)[0, 0])
    np.testing.assert_allclose([lead.slope, lead.slope_se], [fitted[0], error], rtol=1e-6)
    assert (lead.effect_allele, lead.other_allele, lead.chromosome) == ("T", "C", "1")
    assert (lead.base, lead.distance) == (2750, -250)
    assert lead.frequency == pytest.approx(DOSAGES[10].mean() / 2)


@pytest.mark.parametrize(
    "options", [{"max_q": 1e-12}, {"top_k": 1}, {"null": "permutation", "resamples": 19}]
)
def test_leads_do_not_depend_on_the_rows_that_are_kept_or_on_their_null(result, scan, options):
    other = scan(**options)
    pd.testing.assert_frame_equal(other.leads(), result.leads())
    assert set(pairs_of(other).index) <= near_pairs()
    assert other.manifest.n_tests == len(near_pairs())


def test_unsorted_tables_in_the_other_order_give_the_same_rows(result, tmp_path):
    order = np.r_[RNG.permutation(45), 45 + RNG.permutation(45)]
    vcf, bed = files(tmp_path, variants=order, genes=[5, 3, 1, 4, 0, 2])
    other = screened(bed, against=vcf, samples=SHEET, covariates="age", cis="2kb")
    pd.testing.assert_frame_equal(pairs_of(other), pairs_of(result))
    pd.testing.assert_frame_equal(other.leads()[:4], result.leads()[:4])


@pytest.mark.parametrize("options", [{"strata": "batch"}, {"kernel": "gaussian"}])
def test_windows_go_with_gaps_strata_and_other_kernels(tmp_path, options):
    dosages, values = DOSAGES.copy(), VALUES.copy()
    dosages[RNG.random(dosages.shape) < 0.02] = values[0, :20] = np.nan
    values[3, np.isnan(dosages[80])] = 1e9  # Its partners with that gap meet a trimmed copy.
    vcf, bed = files(tmp_path, dosages, values)
    found = screened(vcf, against=bed, samples=SHEET, cis=DISTANCE, **options)
    assert sorted(pairs_of(found).index) == sorted(near_pairs())
    leads = found.leads()
    assert leads.n_tests.sum() == len(near_pairs())
    assert leads.lead[leads.qvalue <= 0.01].tolist() == ["v10", "v48"]


def test_one_table_is_paired_within_itself_and_has_no_leads(tables):
    found = screened(tables[0], cis=500)
    expected = {(a, b) for a in range(90) for b in (a + 1, a + 2) if a // 45 == b // 45}
    assert set(pairs_of(found).index) == {(f"v{a}", f"v{b}") for a, b in expected}
    assert found.manifest.n_pairs == len(expected)
    with pytest.raises(InputError, match="--cis and two tables"):
        found.leads()


def test_a_scan_that_fails_while_finding_leads_resumes_to_the_same_files(scan, tmp_path):
    scan(out=tmp_path / "whole", workers=2)
    contenders, calls = leading._contenders, iter(range(100))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(RunError):
        patch.setattr(leading, "_contenders", lambda *a: 1 / (3 - next(calls)) and contenders(*a))
        scan(out=tmp_path / "broken", workers=1)
    scan(out=tmp_path / "broken", workers=1)
    assert_same_results(tmp_path / "broken", tmp_path / "whole")
    scan(out=tmp_path / "broken", cis=None, overwrite=True)
    assert not (tmp_path / "broken" / "leads.parquet").exists()


def test_a_plan_counts_only_the_pairs_in_windows(tables):
    plan = hsicscreen.plan(tables[0], against=tables[1], cis=DISTANCE)
    assert plan.n_pairs == plan.n_rows == len(near_pairs())


def test_windows_are_refused_without_positions_or_pairs(tables, tmp_path):
    with pytest.raises(InputError, match=r"--cis needs a chromosome.*'age'.*--annotations"):
        screened(tables[0], against=SHEET, cis=DISTANCE)
    with pytest.raises(InputError, match=r"no pair to test.*'1', '2', against '3'"):
        screened(tables[0], against=files(tmp_path, genes=[5])[1], cis=DISTANCE)


def test_a_distance_may_have_a_unit():
    spellings = [10**6, 1e6, "1000000", "1e6", "1,000,000", "1Mb", "1000 kb", "1M"]
    assert {resolve({"cis": spelling}).cis for spelling in spellings} == {10**6}
    for bad in (-1, "1.5", "far", True):
        with pytest.raises(InputError, match="Bad setting cis"):
            resolve({"cis": bad})


@pytest.mark.parametrize("kinship", ["genotypes", "kinship.csv"])
def test_a_store_gives_the_same_leads_with_every_table_at_a_url(tmp_path, kinship):
    variants, traits = files(tmp_path)
    SHEET.to_csv(sheet := tmp_path / "sheet.csv")
    families = np.kron(np.eye(N // 4), np.full((4, 4), 0.5)) + np.eye(N) / 2
    pd.DataFrame(families, SHEET.index, SHEET.index).to_csv(tmp_path / "kinship.csv")
    tables = {"against": traits, "samples": sheet}
    tables |= {} if kinship == "genotypes" else {"kinship": tmp_path / kinship}
    options = {"cis": DISTANCE, "covariates": "age", "kinship": kinship}
    local = screened(variants, **options | tables)
    urls = {role: upload(table) for role, table in tables.items()}
    screened(upload(variants), out=(out := new_url()), **options | urls)
    stored = hsicscreen.load(out)
    pd.testing.assert_frame_equal(stored.leads(), local.leads(), check_exact=True)
    pd.testing.assert_frame_equal(stored.top(), local.top(), check_exact=True)


@pytest.mark.parametrize("options", [{"kinship": "genotypes"}, {"subject": "donor"}])
def test_related_samples_have_leads_but_no_standard_errors(tmp_path, options):
    dosages = DOSAGES[:, ::2].repeat(2, axis=1) if "subject" in options else DOSAGES
    values = VALUES + 1.5 * (DOSAGES[10] - dosages[10]) * (np.arange(6) == 0)[:, None]
    vcf, bed = files(tmp_path, dosages, values)
    sheet = SHEET.assign(donor=np.arange(N) // 2) if "subject" in options else None
    leads = screened(vcf, against=bed, samples=sheet, cis=DISTANCE, **options).leads()
    assert leads.n_tests.sum() == len(near_pairs())
    assert (leads.lead[0], leads.qvalue[0] < 0.01, leads.slope[0] < -1) == ("v10", True, True)
    assert leads.slope_se.isna().all()
