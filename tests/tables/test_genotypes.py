"""VCF, BCF and pgen. bcftools 1.16 and plink2 2.00a3.5 made cases/genotypes from its two .vcf."""

import bz2
import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hsicscreen import InputError
from hsicscreen.tables import fingerprint

pytest.importorskip("cyvcf2")
pytest.importorskip("pgenlib")

CASES = Path(__file__).parent / "cases" / "genotypes"
CALLS = (CASES / "calls.vcf").read_bytes()
GAP = np.nan


def vcf(*records, header=""):
    """Records of ID, ALT, FORMAT and four calls, then a plain one. No contig is declared."""
    lines = [
        "##fileformat=VCFv4.2",
        *header.splitlines(),
        "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT " + " ".join("abcdefgh"),
    ]
    for k, record in enumerate([*records, "last G GT 0/0 0/1 1/1 0/0"], 1):
        name, alternates, fields, *calls = record.split()
        lines.append(f"1 {k} {name} A {alternates} . . . {fields} {' '.join(calls * 2)}")
    return "".join(line.replace(" ", "\t") + "\n" for line in lines)


def declaring(kind):
    return f'##FORMAT=<ID=DS,Number=A,Type={kind},Description="Dosage">'


@pytest.mark.parametrize("name", ["calls.vcf.gz", "calls.bcf", "calls.pgen", "calls.bed"])
def test_every_format_gives_the_same_variables(read, small_blocks, name):
    found, expected = read(CASES / name), read(CASES / "calls.vcf")
    found.assert_same(expected)
    pd.testing.assert_frame_equal(found.study.variables, expected.study.variables)
    assert found.names[:6] == ["rs1", "1:200", "rs3", "rs3#2", "rs4", "rs4#2"]
    assert found.study.variables.effect_allele[:6].tolist() == ["G", "T", "G", "T", "AT", "C"]


@pytest.mark.parametrize("name", ["calls.vcf", "calls.pgen", "dosages.vcf", "dosages.pvar.zst"])
def test_frequencies_are_those_of_plink2(read, name):
    theirs = pd.read_table(CASES / f"{name.partition('.')[0]}.afreq", dtype=str).ALT_FREQS
    expected = theirs.str.split(",").explode().astype(float)
    np.testing.assert_allclose(read(CASES / name).study.variables.frequency, expected, atol=2e-5)


def test_dosages_are_those_that_plink2_imports(read):
    ours, theirs = (read(CASES / f"dosages.{suffix}").frame for suffix in ("vcf", "pgen"))
    pd.testing.assert_frame_equal(ours, theirs, atol=2**-14, rtol=0)
    assert ours.isna().any(axis=None) and (ours % 1 > 0).any(axis=None)


@pytest.mark.parametrize("name", ["calls.vcf", "calls.bcf", "calls.pgen", "calls.bed"])
def test_min_maf_filters_genotypes_on_either_side(read, name):
    traits = np.random.default_rng(0).normal(size=(24, 2))
    for found in (
        read(CASES / name, against=traits, min_maf=0.12),
        read(traits, against=CASES / name, min_maf=0.12),
    ):
        variants = found.study.variables.query("is_variant")
        is_rare = np.minimum(variants.frequency, 1 - variants.frequency) < 0.12
        assert is_rare.any() and variants.left_out.notna().tolist() == is_rare.tolist()


@pytest.mark.parametrize(
    ("record", "header", "expected"),
    [
        ("G GT 0|1 1/0 1|1 0/0", "", [[1, 1, 2, 0]]),
        ("G GT ./1 0/. 1/1 0/0", "", [[GAP, GAP, 2, 0]]),
        ("G GT 0 1 . 0/1", "", [[0, 2, GAP, 1]]),
        ("G GT 0 1 . 1", "", [[0, 2, GAP, 2]]),
        ("G GT 0/0/0/1 0/1/1/1 0/0/0/0 0/1", "", [[0.5, 1.5, 0, 1]]),
        ("G,T GT 1/2 2/2 0/1 2", "", [[1, 0, 1, 0], [1, 2, 0, 2]]),
        ("G GT:DS 0/1:0.75 1:0.75 1/1:. ./.:0.25", declaring("Float"), [[0.75, 1.5, 2, 0.25]]),
        ("G GT:DS 0/1:0.75 0/0 1/1:2.001 .", "", [[0.75, 0, 2, GAP]]),
        ("G DS 0.5 . 2 1", declaring("String"), [[0.5, GAP, 2, 1]]),
        ("G DS 0 . 2 1", declaring("Integer"), [[0, GAP, 2, 1]]),
        ("G,T DS 0.5,1 . 2,0 0,0.25", "", [[0.5, GAP, 2, 0], [1, GAP, 0, 0.25]]),
        ("G,T GT:DS 1/2:2 2/2:2 0/1:1 0/0:0", "", [[1, 0, 1, 0], [1, 2, 0, 0]]),
    ],
)
def test_calls_and_dosages_run_from_0_to_2(read, save, capfd, record, header, expected):
    found = read(save(vcf(f"v {record}", header=header), "t.vcf"), min_samples=4)
    np.testing.assert_array_equal(found.frame.iloc[:4, :-1].T, expected)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.txt", CALLS),
        ("t.vcf", CALLS.replace(b"\n", b"\r\n")),
        ("t.vcf", CALLS.rstrip()),
        ("t.vcf", CALLS + b"\n\n"),
        ("t.vcf.gz", gzip.compress(CALLS)),
        ("t.vcf.bz2", bz2.compress(CALLS)),
    ],
    ids=["suffix", "crlf", "no last newline", "blank lines", "gzip", "bzip2"],
)
def test_a_vcf_is_read_however_it_was_saved(read, save, name, content):
    read(save(content, name), variables_in="rows").assert_same(read(CASES / "calls.vcf"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (vcf().split("\tFORMAT")[0] + "\n1\t5\t.\tA\tG\t.\t.\t.\n", "sites only"),
        (vcf().split("\n1\t")[0] + "\n", "no variants"),
        (vcf().replace("\tb\t", "\ta\t"), "repeats no sample"),
        (vcf().replace("\n1", "\n\n1"), "blank on line 3"),
        (vcf("v G GP 1 1 1 1"), "neither calls .* at 1:1"),
        (vcf("v G GT 0/2 0/0 0/1 0/0"), "ALT does not list at 1:1"),
        (vcf("v G DS 0 1 2 3"), "above the ploidy of its call at 1:1"),
        (vcf("v G GT:DS 1:2 0:0 0:0 0:0"), "above the ploidy"),
        (vcf("u G GT 0 1 0 1", "v G GT 0/1 0/0 0/1"), "15 columns on line 4"),
        (vcf("u G GT 0 1 0 1", "v G GT 0/1 A/G 0/1 0/0"), "after the variant at 1:1"),
        (vcf("v G GT 0/1 0/0 0/1 0/0 0/0"), "19 columns on line 3"),
        (vcf("v G GT 0/1 A/G 0/1 0/0"), "at its first variant"),
    ],
)
def test_a_faulty_vcf_is_refused_by_cause(read, save, content, message):
    with pytest.raises(InputError, match=message):
        read(save(content, "t.vcf"), min_samples=4)


@pytest.mark.parametrize(
    "name", ["calls.vcf", "calls.vcf.gz", "calls.bcf", "plain.vcf.gz", "raw.bcf"]
)
def test_a_file_that_is_cut_short_is_never_read(read, save, name):
    made = {
        "plain.vcf.gz": gzip.compress(CALLS),
        "raw.bcf": gzip.decompress((CASES / "calls.bcf").read_bytes()),
    }
    whole = made.get(name) or (CASES / name).read_bytes()
    # Text that is cut at the end of a line is a whole file.
    for lost in (2, 3, 4, 5, 9, 28, 29, 60, 110, 115, 120):
        with pytest.raises(InputError):
            read(save(whole[:-lost], name))


@pytest.fixture
def pgen(tmp_path):
    for suffix in (".pgen", ".pvar", ".psam"):
        shutil.copy(CASES / f"calls{suffix}", tmp_path / f"g.v1{suffix}")
    return tmp_path / "g.v1.pgen"


def test_a_pgen_goes_by_its_prefix_or_any_of_its_files(pgen):
    prints = {fingerprint(pgen.with_suffix(end)) for end in ("", ".pgen", ".pvar", ".psam")}
    assert len(prints) == 1
    pgen.with_suffix(".pvar").write_text(pgen.with_suffix(".pvar").read_text().replace("rs", "s"))
    assert fingerprint(pgen) not in prints


def test_a_psam_describes_the_samples(read, pgen):
    rows = (f"F{k // 4} S{k} {1 + k % 2} {20 + k if k else -9}\n" for k in range(24))
    pgen.with_suffix(".psam").write_text("#FID IID SEX age\n" + "".join(rows))
    study = read(pgen, strata="family", covariates="sex,age").study
    assert study.n_samples == 23 and len(set(study.strata)) == 6
    assert study.covariates[:, 1].tolist() == list(range(21, 44))


@pytest.mark.parametrize("suffix", [".pgen", ".pvar", ".psam"])
def test_a_pgen_must_fit_the_files_beside_it(read, pgen, suffix):
    part = pgen.with_suffix(suffix)
    whole = part.read_bytes()
    part.write_bytes(whole[:-10] if suffix == ".pgen" else b"".join(whole.splitlines(True)[:-1]))
    with pytest.raises(InputError, match="damaged, or does not fit"):
        read(pgen)
    part.unlink()
    with pytest.raises(InputError, match=part.name):
        read(pgen)
