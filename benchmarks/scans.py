"""Scans in cis: against QTLtools, their level and power, and a large one.

    python benchmarks/scans.py qtltools FOLDER [--timed]
    python benchmarks/scans.py levels [--genes 10000] [--only sparse]
    python benchmarks/scans.py planted [--runs 4]
    python benchmarks/scans.py large [--variants 2000000]

FOLDER holds the GEUVADIS files named in docs/genome-scans.md. --timed also runs QTLtools.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import measure
import numpy as np
import pandas as pd
from scipy import stats

import hsicscreen

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import genomes

N, VARIANTS, WINDOW_VARIANTS, COVARIATES = 300, 4000, 200, 40
THRESHOLDS = 0.5, 0.05, 0.01, 0.001, 0.0001
#: Each gives a gene from its variant's dosages and standard normal noise.
EFFECTS = {
    "additive": lambda g, noise: noise + 0.27 * (g - g.mean()) / g.std(),
    "overdominant": lambda g, noise: noise + 0.7 * (g == 1),
    "variance": lambda g, noise: noise * 1.5**g,
}


def cpu_seconds(*command):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    subprocess.run(command, check=True, capture_output=True)
    return spent() - before


def qtltools(folder, timed):
    vcf, bed, covariates = (
        folder / name for name in ("genotypes.vcf.gz", "expression.bed.gz", "covariates.txt.gz")
    )
    with tempfile.TemporaryDirectory() as out:
        ours = [sys.executable, "-m", "hsicscreen", "run", vcf, "-o", out, "--against", bed]
        seconds = cpu_seconds(*ours, "--samples", covariates, "--covariates", "*", "--cis", "1Mb")
        result = hsicscreen.load(out)
        theirs = pd.read_csv(folder / "qtltools.tsv", sep="\t")
        both = theirs.merge(result.leads(), left_on="gene", right_on="variable")
        signs = theirs.merge(result.pairs(), left_on=["lead", "gene"], right_on=["x", "y"])
        print(f"hsicscreen: {seconds:.1f} CPU s")
        if timed:
            options = "--permute", "1000", "--normal", "--seed", "1", "--chunk", "1", "1"
            files = "--vcf", vcf, "--bed", bed, "--cov", covariates, "--out", f"{out}/theirs.txt"
            print(f"QTLtools: {cpu_seconds('QTLtools', 'cis', *files, *options):.1f} CPU s")
    found, known = both.qvalue <= 0.05, stats.false_discovery_control(both.pvalue_gene) <= 0.05
    same = both[both.lead_x == both.lead_y]
    print(f"Genes: {found.sum()}, of which {(found & known).sum()} are among their {known.sum()}")
    print(f"Windows of the same size: {(both.n_tests == both.n_variants).sum()} of {len(both)}")
    print(f"Same lead: {len(same)}, with the same sign: {(same.slope_x * same.slope_y > 0).sum()}")
    print(f"Same sign of spearman at their leads: {(signs.slope * signs.spearman > 0).sum()}")


def leads_of(dosages, values, places, covariates=None, **options):
    """Variants lie one base apart."""
    table, traits = pd.DataFrame(dosages.T).add_prefix("v"), pd.DataFrame(values.T).add_prefix("g")
    bases = 1 + np.append(np.arange(len(dosages)), places)
    options["annotations"] = pd.DataFrame({"id": [*table, *traits], "chr": "1", "pos": bases})
    if covariates is not None:
        options |= {"samples": pd.DataFrame(covariates).add_prefix("z"), "covariates": "*"}
    options |= {"cis": WINDOW_VARIANTS // 2, "max_q": 1e-9, "progress": False}
    leads = hsicscreen.screen(table, against=traits, **options).leads()
    return leads.set_index("variable").reindex(traits.columns)


def levels(genes, only):
    print("| Genes | Covariates | " + " | ".join(f"{t:g}" for t in THRESHOLDS) + " |")
    for cell, (name, shape) in enumerate(genomes.TRAITS.items()):
        for count in (0, COVARIATES) if only in (None, name) else ():
            rng = np.random.default_rng([cell, count, genes])
            dosages, z = genomes.genotypes(rng, N, VARIANTS, 0.01), rng.normal(size=(N, count))
            latent = stats.zscore(
                rng.normal(size=(genes, N)) + rng.normal(0, 0.1, (genes, count)) @ z.T, axis=1
            )
            values = np.array([shape(row, rng) for row in latent])
            places = rng.integers(VARIANTS, size=genes)
            p = leads_of(dosages, values, places, z if count else None).pvalue.dropna()
            ratios = " | ".join(f"{np.mean(p <= t) / t:.2f}" for t in THRESHOLDS)
            print(f"| {name} | {count} | {ratios} |", flush=True)


def planted(runs):
    """Of 1,000 genes, 100 have each effect, from a variant with a frequency of at least 0.2."""
    kinds, outcomes = np.repeat([*EFFECTS, "none"], [100] * len(EFFECTS) + [700]), []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        dosages, z = genomes.genotypes(rng, N, VARIANTS, 0.01), rng.normal(size=(N, 10))
        causes = rng.choice(np.flatnonzero(dosages.mean(axis=1) >= 0.4), len(kinds))
        values = rng.normal(size=(len(kinds), N))
        for k in np.flatnonzero(kinds != "none"):
            values[k] = EFFECTS[kinds[k]](dosages[causes[k]], values[k])
        values += rng.normal(0, 0.3, (len(kinds), 10)) @ z.T
        for kernel in "multiscale", "linear":
            found = leads_of(dosages, values, causes, z, kernel=kernel, seed=seed).qvalue <= 0.05
            power = found.groupby(kinds).mean()[[*EFFECTS]]
            outcomes.append({"kernel": kernel, "FDR": np.mean(kinds[found] == "none"), **power})
    print(pd.DataFrame(outcomes).groupby("kernel").agg(["mean", "sem"]).round(3).to_string())


def large(variants):
    """500 samples in PLINK's format. A variant for each 1,500 bases, and a gene for each 200."""
    rng, n, each = np.random.default_rng(0), 500, variants // 20
    chromosomes, bases = 1 + np.arange(variants) // each, 1 + 1500 * (np.arange(variants) % each)
    with tempfile.TemporaryDirectory() as folder:
        stem = Path(folder) / "genotypes"
        codes = np.array([3, 2, 0], np.uint8)[genomes.genotypes(rng, n, 2000).astype(int)]
        with stem.with_suffix(".bed").open("wb") as file:
            file.write(bytes([0x6C, 0x1B, 1]))
            for _ in range(variants // len(codes)):
                quads = codes[:, rng.permutation(n)].reshape(len(codes), -1, 4)
                file.write((quads @ np.array([1, 4, 16, 64], np.uint8)).tobytes())
        names = pd.RangeIndex(variants).map("v{}".format)
        sites = {"c": chromosomes, "name": names, "cm": 0, "base": bases, "a": "T", "b": "C"}
        pd.DataFrame(sites).to_csv(stem.with_suffix(".bim"), sep="\t", header=False, index=False)
        lines = (f"{name} {name} 0 0 0 -9\n" for name in genomes.sample_ids(n))
        stem.with_suffix(".fam").write_text("".join(lines))
        places, values = slice(100, None, 200), rng.normal(size=(variants // 200, n)).round(5)
        bed = genomes.write_bed(
            Path(folder) / "genes.bed", values, chromosomes[places], bases[places]
        )
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        run = measure.command_line(stem.with_suffix(".bed"), "--against", bed, "--cis", "1Mb")
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{run}\n{run.manifest['n_pairs']:,} pairs in {seconds:.0f} CPU s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["qtltools", "levels", "planted", "large"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--timed", action="store_true")
    parser.add_argument("--genes", type=int, default=10_000)
    parser.add_argument("--only", choices=list(genomes.TRAITS))
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--variants", type=int, default=2_000_000)
    options = parser.parse_args()
    if options.part == "qtltools":
        qtltools(options.folder, options.timed)
    elif options.part == "levels":
        levels(options.genes, options.only)
    elif options.part == "planted":
        planted(options.runs)
    else:
        large(options.variants)
