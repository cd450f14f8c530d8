"""The calibration study: false discovery rate and power, and how often null p-values are small.

    python benchmarks/calibration.py fdr [--runs 20] [--plot FILE]
    python benchmarks/calibration.py parabolas [--runs 20]
    python benchmarks/calibration.py mixture [--runs 1]
    python benchmarks/calibration.py levels [--data FOLDER] [--plot FILE]

FOLDER holds the public tables named in docs/calibration.md.
"""

import argparse
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import hsicscreen

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import scenarios

THRESHOLDS = 10.0 ** -np.arange(1, 7)
#: A threshold counts once this many null pairs are expected below it.
LEAST_EXPECTED = 100
BLUE, GREY = "#2a6fb0", "#888888"


def study_cells():
    """The name of each cell, and the arguments of `scenarios.planted` that make it."""
    for marginal in scenarios.MARGINALS:
        for n in (25, 100, 400):
            yield f"{marginal}, n = {n}", {"marginal": marginal, "n": n}
    yield "normal, n = 10", {"marginal": "normal", "n": 10}
    for size, groups, share in ((2, 2, "0.01%"), (10, 4, "0.9%"), (40, 3, "12%"), (140, 1, "49%")):
        yield f"mixed, {share} true", {"group_size": size, "groups": groups}
    for correlation in (0.9, 0.99):
        blocks = {"group_size": 10, "groups": 20, "correlation": correlation}
        yield f"blocks of 10, r = {correlation}", blocks
    for missing, n in ((0.05, 100), (0.5, 200), (0.85, 2000)):
        yield f"mixed, {missing:.0%} missing", {"gaps": "random", "missing": missing, "n": n}
    yield "mixed, missing together", {"gaps": "together", "n": 200}
    yield "mixed, recorded in top 10%", {"gaps": "selective", "n": 400}


def false_discoveries(runs, plot):
    print("| Cell | FDR | Standard error | Power |\n|---|--:|--:|--:|")
    rows = []
    for cell, (name, arguments) in enumerate(study_cells()):
        outcomes = []
        for seed in range(runs):
            table, group = scenarios.planted(np.random.default_rng([cell, seed]), **arguments)
            result = hsicscreen.screen(table, seed=seed, max_q=0.05, progress=False)
            outcomes.append(scenarios.outcome(result, group))
        proportions, powers = np.array(outcomes).T
        rows.append((name, proportions.mean(), proportions.std(ddof=1) / runs**0.5, powers.mean()))
        print("| {} | {:.3f} | {:.3f} | {:.2f} |".format(*rows[-1]), flush=True)
    if plot:
        names, rates, errors, powers = zip(*rows, strict=True)
        _, (left, right) = plt.subplots(1, 2, sharey=True, figsize=(9, 7), layout="constrained")
        left.errorbar(rates, names, xerr=2 * np.array(errors), fmt="o", color=BLUE, ms=4)
        left.axvline(0.05, color=GREY, ls="--")
        left.set(xlabel="False discovery rate at q ≤ 0.05, ± 2 s.e.", ylim=(len(rows), -1))
        left.set_xlim(left=-0.004)
        right.barh(names, powers, color=BLUE)
        right.set(xlabel="Power", xlim=(0, 1))
        plt.savefig(plot, dpi=100)


def parabolas(runs):
    """Five pairs y = x² + 0.9·noise, hidden among 730,000."""
    outcomes = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        x, noise = rng.normal(size=(2, 300, 5))
        others, _ = scenarios.planted(rng, n=300, variables=1200, groups=0)
        table, group = np.hstack([x, x**2 + 0.9 * noise, others]), np.r_[:5, :5, 5:1205]
        result = hsicscreen.screen(table, seed=seed, max_q=0.05, progress=False)
        outcomes.append(scenarios.outcome(result, group))
    proportions, powers = np.array(outcomes).T
    print(
        f"Found {5 * powers.sum():.0f} of {5 * runs}, with a mean false discovery proportion of"
        f" {proportions.mean():.3f} ± {proportions.std(ddof=1) / runs**0.5:.3f}"
    )


def mixture(runs):
    """1,800 dependent pairs among 100 million of mixed marginals."""
    for seed in range(runs):
        table, group = scenarios.planted(np.random.default_rng(seed), variables=14_143, groups=300)
        result = hsicscreen.screen(table, seed=seed, max_q=0.05, progress=False)
        proportion, power = scenarios.outcome(result, group)
        found = result.manifest.n_discoveries
        print(f"{found:,} discoveries, of which {proportion:.3f} are false. Power is {power:.2f}")


def null_tables(data, rng):
    """Tables with no dependence left to find, with their options."""
    if data:
        from bed_reader import open_bed

        real = {
            "leukemia": pd.read_parquet(data / "leukemia/expression.parquet"),
            "pbmc10x": pd.read_parquet(data / "pbmc10x/counts.parquet"),
            "pbmc68k": pd.read_parquet(data / "pbmc68k/counts.parquet"),
            "mouse": pd.DataFrame(open_bed(data / "mouse/genotypes.bed").read()),
        }
        real = {name: table.select_dtypes("number").to_numpy() for name, table in real.items()}
        for name, table in real.items():
            yield f"{name}, shuffled", rng.permuted(table, axis=0), {}
        credit = pd.read_csv(data / "small/credit.csv")
        copies = {f"{c}{k}": rng.permutation(credit[c]) for c in credit for k in range(40)}
        yield "credit, 40 shuffles of each column", pd.DataFrame(copies), {}
        for name, table in (("leukemia", real["leukemia"][:, :1500]), ("pbmc68k", real["pbmc68k"])):
            for missing in (0.05, 0.5, 0.85):
                shuffled = scenarios.with_gaps(rng, rng.permuted(table, axis=0), "random", missing)
                yield f"{name}, {missing:.0%} missing", shuffled, {}
            shuffled = scenarios.with_gaps(rng, rng.permuted(table, axis=0), "together")
            yield f"{name}, missing together", shuffled, {}
        shuffled = rng.permuted(real["pbmc68k"], axis=0)
        yield "pbmc68k, Gaussian kernel", shuffled, {"kernel": "gaussian"}
    independent = scenarios.planted(rng, n=1000, variables=1000, groups=0)[0]
    yield "mixed, n = 1,000, 85% missing", scenarios.with_gaps(rng, independent, "random", 0.85), {}
    yield "recorded in top 10%", *scenarios.selective(rng, 500, 1000)
    for name in scenarios.CONFOUNDERS:
        yield f"shared {name}", *scenarios.confounded(rng, name, 400, 1000)
    for share in (0.5, 0.9):
        tracked, first, second = rng.normal(size=(400, 1)), *rng.normal(size=(2, 400, 600))
        recorded = tracked[:, 0] > np.quantile(tracked, 1 - share)
        first += tracked
        first[recorded], second[~recorded] = rng.permuted(first[recorded], axis=0), np.nan
        yield f"recorded in top {share:.0%}", first, {"against": second}
    sparse = rng.poisson(np.geomspace(3e-4, 1, 1500), (20_000, 1500))
    yield "sparse counts, n = 20,000", sparse, {}


def levels(data, plot, seed):
    print("| Table | Tests | " + " | ".join(f"{t:g}" for t in THRESHOLDS) + " | Discoveries |")
    print("|---|" + "--:|" * (len(THRESHOLDS) + 2))
    _, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for name, table, options in null_tables(data, np.random.default_rng(seed)):
        result = hsicscreen.screen(table, seed=seed, max_q=0.05, progress=False, **options)
        tests, found = result.manifest.n_tests, result.manifest.n_discoveries
        fine = np.geomspace(min(LEAST_EXPECTED / tests, 0.5), 0.5, 40)
        axes.plot(fine, scenarios.excess(result, fine), color=BLUE, alpha=0.5, lw=1)
        cells = [
            f"{ratio:.2f}" if t * tests >= LEAST_EXPECTED else ""
            for t, ratio in zip(THRESHOLDS, scenarios.excess(result, THRESHOLDS), strict=True)
        ]
        print(f"| {name} | {tests:,} | {' | '.join(cells)} | {found} |", flush=True)
    axes.axhline(1, color=GREY, ls="--")
    axes.set(xscale="log", xlabel="t", ylabel="Null pairs with p ≤ t, over those expected")
    axes.set(ylim=(0, 1.6), title="One line for each table")
    if plot:
        plt.savefig(plot, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["fdr", "parabolas", "mixture", "levels"])
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    if options.part == "fdr":
        false_discoveries(options.runs, options.plot)
    elif options.part == "parabolas":
        parabolas(options.runs)
    elif options.part == "mixture":
        mixture(options.runs)
    else:
        levels(options.data, options.plot, options.seed)
