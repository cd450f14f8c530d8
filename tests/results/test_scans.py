"""A genome scan is shown by its leads and loci, with the alleles of its variants."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from building import screened
from genomes import genotypes, sample_ids, write_bed, write_vcf
from hsicscreen import InputError
from hsicscreen.cli import main

N = 300
RNG = np.random.default_rng(0)
DOSAGES = genotypes(RNG, N, 450, rarest=0.4, linkage=0.9)
CHROMOSOMES, BASES = np.repeat(["10", "2", "X"], 150), np.tile(np.arange(1, 151) * 40_000, 3)
#: Two loci for the first trait, dominance for the second, spread for the third, and nothing.
VALUES = RNG.normal(size=(4, N))
VALUES[0] += 1.2 * DOSAGES[20] - 0.8 * DOSAGES[130]
VALUES[1] += 1.2 * (DOSAGES[200] == 1)
VALUES[2] *= 2.2 ** DOSAGES[260]
PLACES = [22, 195, 262, 400]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    vcf = write_vcf(folder / "g.vcf", DOSAGES, CHROMOSOMES, BASES)
    return vcf, write_bed(folder / "e.bed", VALUES, CHROMOSOMES[PLACES], BASES[PLACES])


@pytest.fixture(scope="module")
def cis(tables):
    age = pd.DataFrame({"age": np.random.default_rng(1).normal(size=N)}, sample_ids(N))
    return screened(tables[0], against=tables[1], cis="500kb", samples=age, covariates="age")


@pytest.fixture(scope="module")
def whole(tables):
    """With no window, and the variants second."""
    return screened(tables[1], against=tables[0], alpha=0.001)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_top_gives_the_lead_of_each_trait_that_has_one(cis):
    hits, leads = cis.top(), cis.leads().set_index("variable")
    assert dict(zip(hits.y, hits.x, strict=True)) == {"g0": "v20", "g1": "v200", "g2": "v260"}
    assert hits.pvalue.tolist() == sorted(leads.pvalue[hits.y])
    assert sorted(cis.top(nonlinear=True).y) == ["g1", "g2"]
    assert cis.top(involving="g1").x.tolist() == ["v200"]
    assert cis.top(involving="v21").y.tolist() == ["g0"]
    assert len(cis.top(max_q=1)) == 4
    assert cis.top(every_pair=True).y.duplicated().any()


def test_top_gives_one_hit_for_each_locus_without_a_window(whole):
    hits = whole.top()
    assert whole.manifest.n_discoveries > 3 * len(hits)
    expected = [("g0", "v130"), ("g0", "v20"), ("g1", "v200"), ("g2", "v260")]
    assert sorted(zip(hits.x, hits.y, strict=True)) == expected
    assert hits.loc[0, ["y", "chromosome", "base", "effect_allele"]].tolist() == [
        "v20",
        "10",
        840_000,
        "T",
    ]
    assert sorted(whole.top(nonlinear=True).x) == ["g1", "g2"]
    assert whole.top(max_q=0).empty


def test_the_commands_show_alleles_and_export_leads(cis, tmp_path):
    said = CliRunner().invoke(main, ["top", str(cis.directory)]).output
    assert "10:840000" in said
    assert "C>T" in said
    file = tmp_path / "leads.csv"
    CliRunner().invoke(main, ["export", str(cis.directory), "leads", "-o", file, "--max-q", "0.05"])
    assert pd.read_csv(file).lead.tolist() == ["v20", "v200", "v260"]


def test_lambda_is_the_median_test_over_its_null_median(whole):
    expected = stats.chi2.isf(whole.pairs().pvalue.median(), 1) / stats.chi2.median(1)
    assert whole.genomic_lambda == pytest.approx(expected, rel=0.01)
    assert f"λ = {whole.genomic_lambda:.2f}" in whole.summary()


def test_a_manhattan_plot_has_the_chromosomes_in_order_and_names_its_peaks(whole):
    ax = whole.plot.manhattan("g0")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2", "10", "X"]
    assert [text.get_text() for text in ax.texts] == ["v20", "v130"]
    assert ax.texts[0].xy == pytest.approx((6.85, -np.log10(whole.pairs().pvalue.min())), abs=0.05)


def test_a_locus_is_coloured_by_linkage_with_its_lead(cis, whole):
    lines = {line.get_label(): line for line in cis.plot.locus("g0").lines}
    r2 = np.corrcoef(DOSAGES[10:35])[10] ** 2
    assert sorted(lines["≤ 0.2"].get_xdata()) == pytest.approx(BASES[10:35][r2 <= 0.2] / 1e6)
    assert whole.plot.locus("v130").get_xlim() == pytest.approx((4.24, 6), abs=0.05)


def test_a_variant_is_drawn_by_its_genotypes_also_where_the_trait_is_adjusted(cis):
    ticks = [label.get_text() for label in cis.plot.pair("v20", "g0").get_xticklabels()]
    counts = np.bincount(DOSAGES[20].astype(int))
    assert ticks == [f"{g}\n({n})" for g, n in zip(["C/C", "C/T", "T/T"], counts, strict=True)]


def test_the_report_is_arranged_for_a_scan(cis, tmp_path):
    page = cis.report(tmp_path / "report.html").read_text()
    assert "3 of 4 traits" in page
    assert page.index("A Manhattan plot") < page.index("<h2>Leads") < page.index("around a hit")
    assert "heatmap" not in page


def test_other_screens_have_no_genome_plots():
    result = screened(VALUES.T)
    with pytest.raises(InputError, match="needs a genome scan"):
        result.plot.manhattan()
