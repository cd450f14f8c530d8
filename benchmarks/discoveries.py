"""Discoveries on real tables, beside those of Spearman's test with the same adjustment.

    python benchmarks/discoveries.py --data FOLDER [--probes N] [--kernels multiscale gaussian]

FOLDER holds the public tables named in docs/calibration.md.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import hsicscreen

ALPHA = 0.05


def tables(data, probes):
    leukemia = pd.read_parquet(data / "leukemia/expression.parquet").select_dtypes("number")
    chosen = np.sort(np.random.default_rng(0).permutation(leukemia.shape[1])[:probes])
    leukemia = leukemia.to_numpy(float)[:, chosen]
    is_t_cell = pd.read_csv(data / "leukemia/samples.csv")["BT"].str.startswith("T")
    yield "Leukemia", leukemia
    yield "Leukemia, the T-cell samples", leukemia[is_t_cell]
    yield "Leukemia, random samples", np.random.default_rng(1).permutation(leukemia)[:33]
    for name in ("pbmc68k", "pbmc10x"):
        counts = pd.read_parquet(data / name / "counts.parquet").select_dtypes("number")
        yield name, counts.to_numpy(float)
    yield "Seurat pbmc", pd.read_csv(data / "small/pbmc_raw.txt", sep="\t").T.to_numpy(float)


def spearman_discoveries(table):
    """A matrix that is true above the diagonal where BH rejects SciPy's p-value."""
    n, ranks = len(table), stats.zscore(stats.rankdata(table, axis=0)).astype(np.float32)
    strengths = np.abs(np.triu(ranks.T @ ranks / n, 1))
    falling = np.sort(strengths[np.triu_indices(len(strengths), 1)])[::-1]
    t = stats.t.isf(ALPHA / 2 * np.geomspace(1 / len(falling), 1, 200_000), n - 2)
    needed = np.geomspace(1, len(falling), len(t))
    cuts = t / np.sqrt(n - 2 + t**2)
    passing = cuts[np.searchsorted(-falling, -cuts, side="right") >= needed]
    return strengths >= passing.min(initial=np.inf)


def our_discoveries(table, kernel):
    found = np.zeros((table.shape[1],) * 2, bool)
    result = hsicscreen.screen(table, kernel=kernel, max_q=ALPHA, progress=False)
    for rows in result.batches(columns=["x", "y"]):
        found[rows.x.astype(int), rows.y.astype(int)] = True
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--probes", type=int, help="use only so many of leukemia's, at random")
    parser.add_argument("--kernels", nargs="+", default=["multiscale", "gaussian"])
    arguments = parser.parse_args()
    print("| Table | Samples × variables | Spearman | Test | Discoveries | Ratio | Of Spearman's |")
    print("|---|--:|--:|---|--:|--:|--:|")
    for name, table in tables(arguments.data, arguments.probes):
        table = table[:, table.std(axis=0) > 0]
        theirs = spearman_discoveries(table)
        for kernel in arguments.kernels:
            ours, count = our_discoveries(table, kernel), theirs.sum()
            shares = f"{ours.sum() / count:.3f} | {(ours & theirs).sum() / count:.3f}"
            sizes = f"{len(table):,} × {table.shape[1]:,} | {count:,}"
            print(f"| {name} | {sizes} | {kernel} | {ours.sum():,} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
