"""Level, power and cost where samples are not independent.

    python benchmarks/related_samples.py series [--runs 3]
    python benchmarks/related_samples.py discoveries [--runs 3]
    python benchmarks/related_samples.py panels
    python benchmarks/related_samples.py weather --data FOLDER
    python benchmarks/related_samples.py donors
    python benchmarks/related_samples.py mice --data FOLDER       (needs gemma)
    python benchmarks/related_samples.py mice_time --data FOLDER  (needs gemma)
    python benchmarks/related_samples.py cost

FOLDER holds the public tables named in docs/calibration.md.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import chi2, mannwhitneyu

import hsicscreen

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import related
import scenarios

#: Of p ≤ 0.001, about 45 are expected among so many variables.
VARIABLES = 300
#: The kinds of series that are screened several times, for their false discovery rate.
MAIN_KINDS = ("AR 0.9", "random walk", "GARCH", "counts", "two states", "trend", "season")
#: Polygenic causes lie on chromosomes up to the first, and planted ones up to the second.
LAST_POLYGENIC, LAST_PLANTED = 9, 13
GENOME_WIDE = 5e-8


def row(*cells):
    print(
        "| " + " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )


def null_screen(table, **options):
    """How many times too often p ≤ 0.001, and whether anything is discovered."""
    result = hsicscreen.screen(table, max_q=1e-9, progress=False, **options)
    return scenarios.excess(result, [1e-3])[0], result.manifest.n_discoveries > 0


def series(arguments):
    rng, lengths, found = np.random.default_rng(0), (100, 500, 5000), []
    row("Series", *(f"n = {n:,}" for n in lengths))
    cases = [(kind, None) for kind in related.SERIES]
    cases += [(kind, how) for kind in MAIN_KINDS[:2] for how in related.SAMPLINGS]
    for kind, how in cases:
        is_main, ratios = kind in MAIN_KINDS and not how, []
        for n in lengths:
            tables = (
                related.series(rng, kind, n, VARIABLES, how)
                for _ in range(arguments.runs if is_main else 1)
            )
            runs = np.array([null_screen(table) for table in tables])
            ratios.append(runs[:, 0].mean())
            found += [(is_main, hit) for hit in runs[:, 1]]
        row(f"{kind}, {how}" if how else kind, *ratios)
    for is_main, runs in pd.DataFrame(found).groupby(0)[1]:
        print(
            f"{'Main' if is_main else 'Other'} kinds: discoveries in {runs.sum():.0f}/{len(runs)}"
        )


def discoveries(arguments):
    """Ten true pairs among 100 series."""
    rng = np.random.default_rng(1)
    row("Series", "FDR", "Standard error", "Power")
    for kind in MAIN_KINDS:
        shares, powers = [], []
        for n in (100, 500, 5000) * arguments.runs:
            table = related.series(rng, kind, n, 100)
            table.iloc[:, 10:20] += table.iloc[:, :10].to_numpy()
            pairs = hsicscreen.screen(table, max_q=0.05, progress=False).pairs()
            x, y = (pairs[side].astype(str).str[1:].astype(int) for side in "xy")
            true = int(((x < 10) & (y == x + 10)).sum())
            shares.append((len(pairs) - true) / max(len(pairs), 1))
            powers.append(true / 10)
        error = np.std(shares, ddof=1) / np.sqrt(len(shares))
        row(kind, f"{np.mean(shares):.3f}", f"{error:.3f}", np.mean(powers))
    row("Noise beside the parabola", "Power at p ≤ 0.001", "With independent samples")
    for noise in (2, 4, 6):
        powers = []
        for coefficient, options in ((0.9, {"time": "rows"}), (0, {})):
            x, other = (related.autoregressive(rng, 500, 200, coefficient) for _ in range(2))
            result = hsicscreen.screen(x, against=x**2 + noise * other, progress=False, **options)
            powers.append((np.diag(result.matrix("pvalue")) <= 1e-3).mean())
        row(noise, *powers)


def panels(_):
    rng, shapes = np.random.default_rng(2), ((3, 300), (10, 100), (100, 8), (200, 3))
    row("Panel", *(f"{subjects} × {length}" for subjects, length in shapes))
    for kind in ("AR 0.9", "random walk", "two states", "season"):
        tables = (related.panel(rng, kind, *shape, VARIABLES) for shape in shapes)
        row(kind, *(null_screen(t, time="date", subject="subject")[0] for t in tables))


def weather(arguments):
    """Stretches of the first half of a year against those of the second, from the same hour."""
    table = pd.read_csv(arguments.data / "flights" / "weather.csv.gz", parse_dates=["time_hour"])
    measures = ["temp", "dewp", "humid", "wind_dir", "wind_speed", "precip", "pressure", "visib"]
    hours = table.pivot_table(measures, "time_hour", "origin").asfreq("h").to_numpy()
    row("Hours", "Pairs", "As a series", "Discoveries", "As independent samples")
    for n, step in ((100, 144), (500, 504), (2000, 1008), (4000, 4008)):
        first, second = (
            np.hstack([hours[k : k + n] for k in range(start, start + 4200 - n, step)])
            for start in (0, 4464)
        )
        ratio, any_found = null_screen(first, against=second, time="rows")
        plain = null_screen(first, against=second, independent_samples=True)[0]
        row(
            n,
            f"{first.shape[1] * second.shape[1]:,}",
            ratio,
            "some" if any_found else "none",
            plain,
        )


def donors(_):
    rng, genes, targets = np.random.default_rng(3), 1000, 90
    row(
        "Donors", "Values", "Targets between", "Within", "All pairs", "At p ≤", "Power", "Rank test"
    )
    for count, shift, level in ((8, 2.5, 0.05), (24, 1.8, 1e-3), (100, 0.8, 1e-3)):
        for counts in (False, True):
            sizes = np.ceil(rng.lognormal(0, 0.8, count) * 1000 / count + 2).astype(int)
            table, donor = related.donors(rng, sizes, genes, counts)
            sheet = {"samples": pd.DataFrame({"donor": donor})}
            groups = rng.random((count, targets)).argsort(axis=0) % rng.choice(
                [2, 3, count], targets
            )
            within = related.donors(rng, sizes, targets, counts)[0].add_prefix("target_")
            ratios = [null_screen(table, against=t, **sheet)[0] for t in (groups[donor], within)]
            ratios.append(null_screen(table.iloc[:, :VARIABLES], **sheet)[0])

            table = related.donors(rng, sizes, genes, counts, shift)[0]
            means = table.groupby(donor).mean()
            ranked = mannwhitneyu(means[::2], means[1::2]).pvalue
            ours = (
                hsicscreen.screen(table, against=donor % 2, progress=False, **sheet).pairs().pvalue
            )
            powers = ((pvalues <= level).mean() for pvalues in (ours, ranked))
            row(count, "counts" if counts else "normal", *ratios, str(level), *powers)


def _timed(*command, folder):
    """Seconds on the clock, and of CPU."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(list(map(str, command)), cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return np.array([time.perf_counter() - start, sum(after[:2]) - sum(before[:2])])


def _mouse_traits(bed, rng, count):
    """Traits with 500 small causes, and the four larger ones that each has on one chromosome."""
    dosages, chromosome = bed.read(dtype="float32"), bed.chromosome.astype(int)
    scores = np.nan_to_num(dosages - np.nanmean(dosages, axis=0))
    is_common = (scores.std(axis=0) > 0.3) & (bed.bp_position >= 0)
    scores /= scores.std(axis=0) + 1e-9
    traits, planted = pd.DataFrame(index=pd.Index(bed.iid, name="sample_id")), {}
    for k in range(count):
        small = rng.choice(np.flatnonzero(is_common & (chromosome <= LAST_POLYGENIC)), 500)
        large = rng.choice(np.flatnonzero(is_common & (chromosome == LAST_PLANTED - k % 4)), 4)
        inherited, share = scores[:, small] @ rng.normal(size=500), (0.3, 0.5, 0.7)[k % 3]
        trait = inherited * np.sqrt(share) / inherited.std() + 0.12 * scores[:, large].sum(axis=1)
        traits[f"t{k}"] = trait + rng.normal(size=len(trait)) * np.sqrt(1 - share)
        planted[f"t{k}"] = bed.sid[large].tolist()
    return traits, planted


def _found(pvalues):
    return (np.asarray(pvalues) <= GENOME_WIDE).mean(), chi2.isf(pvalues, 1).mean()


def mice(arguments):
    from bed_reader import open_bed

    prefix = (arguments.data / "mouse" / "genotypes").absolute()
    bed = open_bed(f"{prefix}.bed")
    traits, planted = _mouse_traits(bed, np.random.default_rng(4), 24)
    chromosome = pd.Series(bed.chromosome.astype(int), bed.sid)
    row("Scan", "λ with no cause", "p ≤ 0.001 there", "Planted effects found", "Their mean χ²")
    for name, options in (("Default", {}), ("As independent", {"independent_samples": True})):
        pairs = hsicscreen.screen(
            f"{prefix}.bed", against=traits, progress=False, **options
        ).pairs()
        null = pairs.pvalue[pairs.x.astype(str).map(chromosome) > LAST_PLANTED]
        hits = pairs.set_index(["x", "y"]).pvalue[[(x, y) for y in planted for x in planted[y]]]
        inflation = chi2.isf(null.median(), 1) / chi2.isf(0.5, 1)
        row(name, inflation, (null <= 1e-3).mean() / 1e-3, *_found(hits))

    with tempfile.TemporaryDirectory() as name:
        folder, gemma = Path(name), ["gemma", "-bfile", prefix, "-p", "traits"]
        traits.to_csv(folder / "traits", sep="\t", header=False, index=False)
        for scan, leaves_out in (("GEMMA", False), ("GEMMA, chromosome left out", True)):
            pvalues, left_out = [], None
            for trait, variants in sorted(planted.items(), key=lambda t: chromosome[t[1][0]]):
                if left_out != (left_out := chromosome[variants[0]] * leaves_out):
                    (folder / "snps").write_text(
                        "\n".join(chromosome.index[chromosome != left_out])
                    )
                    _timed(*gemma, "-snps", "snps", "-gk", folder=folder)
                    _timed(*gemma, "-k", "output/result.cXX.txt", "-eigen", folder=folder)
                (folder / "snps").write_text("\n".join(variants))
                eigen = "-d", "output/result.eigenD.txt", "-u", "output/result.eigenU.txt"
                column = traits.columns.get_loc(trait) + 1
                _timed(*gemma, *eigen, "-snps", "snps", "-n", column, "-lmm", 1, folder=folder)
                found = pd.read_csv(folder / "output/result.assoc.txt", sep="\t", index_col="rs")
                pvalues += found.p_wald[variants].tolist()
            row(scan, "", "", *_found(pvalues))


def mice_time(arguments):
    """One trait, from the files to the results. GEMMA leaves out no chromosome."""
    prefix = (arguments.data / "mouse" / "genotypes").absolute()
    with tempfile.TemporaryDirectory() as name:
        folder, gemma = Path(name), ["gemma", "-bfile", prefix, "-p", "trait"]
        ids = pd.read_csv(f"{prefix}.fam", sep="\t", header=None)[1].rename("sample_id")
        trait = pd.DataFrame({"trait": np.random.default_rng(0).normal(size=len(ids))}, ids)
        trait.to_csv(folder / "trait", header=False, index=False)
        trait.to_csv(folder / "trait.csv")
        theirs = _timed(*gemma, "-gk", folder=folder)
        theirs += _timed(*gemma, "-k", "output/result.cXX.txt", "-lmm", 1, folder=folder)
        run = sys.executable, "-m", "hsicscreen", "run", f"{prefix}.bed", "--against", "trait.csv"
        row("Program", "Seconds", "CPU seconds")
        row("hsicscreen", *_timed(*run, "-o", "screen", folder=folder))
        row("GEMMA", *theirs)


def cost(_):
    rng, n = np.random.default_rng(5), 1000
    noise, donor = related.donors(rng, [10] * 100, 10_000)
    cases = {
        "Plain": (rng.normal(size=noise.shape), {}),
        "Time": (related.autoregressive(rng, n, 10_000), {"time": "rows"}),
        "100 subjects": (noise.to_numpy(), {"samples": pd.DataFrame({"donor": donor})}),
    }
    row("Rows kept", *cases, "Ratios")
    for kept, keeping in (("q ≤ 0.05", {"max_q": 0.05}), ("All", {})):
        seconds = []
        for table, options in cases.values():
            hsicscreen.screen(table[:, :50], progress=False, **options)
            start = time.perf_counter()
            hsicscreen.screen(table, progress=False, **options, **keeping)
            seconds.append(time.perf_counter() - start)
        row(kept, *seconds, ", ".join(f"{s / seconds[0]:.2f}" for s in seconds[1:]))


if __name__ == "__main__":
    suites = {
        f.__name__: f for f in (series, discoveries, panels, weather, donors, mice, mice_time, cost)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parsed = parser.parse_args()
    suites[parsed.suite](parsed)
