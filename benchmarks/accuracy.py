"""How far nhsic, and single pooled p-values on tied and sparse data, lie from the truth.

    python benchmarks/accuracy.py [--data FOLDER] [--seed N]

Binary pairs have an exact hypergeometric p-value. For counts, the truth is a long run on the pair
alone: multilevel splitting with ten times the particles. FOLDER holds the public tables named in
docs/calibration.md.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import hsicscreen
from hsicscreen.nulls.calibration import observed_bin
from hsicscreen.nulls.overlap import Pair
from hsicscreen.nulls.scores import winner_of
from hsicscreen.nulls.splitting import Reach, follow_tail
from hsicscreen.statistic.design import make_design
from hsicscreen.statistic.features import make_block
from hsicscreen.statistic.recipe import Recipe

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import naive
import scenarios

SMALLEST, LARGEST = 1e-8, 1e-3


def candidates(table):
    """Pairs whose true p-value may be in range, with x and y as column numbers."""
    pairs = hsicscreen.screen(pd.DataFrame(table), progress=False).pairs()
    return pairs[pairs.pvalue.between(SMALLEST / 1000, LARGEST * 50)].astype({"x": int, "y": int})


def binary(rng):
    table = scenarios.dependent_binary(rng, 600, 400)
    pairs = candidates(table)
    return scenarios.hypergeometric(table, pairs.x, pairs.y), pairs.pvalue.to_numpy()


def counts(table, rng, most):
    table = table[:, table.std(axis=0) > 0]
    pairs = candidates(table).query("pvalue < 3e-3")
    pairs = pairs.sample(min(most, len(pairs)), random_state=rng)
    design = make_design(len(table))
    recipe = Recipe(multiscale=True)
    features = make_block(table.T.copy(), [False] * table.shape[1], recipe, design).features
    true = []
    for x, y in zip(pairs.x, pairs.y, strict=True):
        pair = Pair.of(features, x, features, y, design.strata, recipe.views)
        at = observed_bin(winner_of(pair.moments(), recipe.views).score[0])
        seed = rng.integers(2**63, dtype=np.uint64)
        survival = follow_tail(pair, Reach(0, SMALLEST / 10, int(at)), seed, particles=501)
        true.append(survival[at] if at < len(survival) else 0)
    return np.array(true), pairs.pvalue.to_numpy()


def largest_error(name, table):
    """nhsic against the textbook's, over all pairs."""
    grams = np.array([naive.centred(naive.gram(column)).ravel() for column in table.T])
    grams /= np.linalg.norm(grams, axis=1)[:, None]
    pairs = hsicscreen.screen(table, progress=False).pairs().astype({"x": int, "y": int})
    error = np.abs(pairs.nhsic - (grams @ grams.T)[pairs.x, pairs.y]).max()
    print(f"{name}: nhsic is within {error:.1e} on {len(pairs):,} pairs", flush=True)


def report(name, true, reported):
    ratios = (true / reported)[(true >= SMALLEST) & (true <= LARGEST)]
    figures = " | ".join(f"{q:.2f}" for q in np.quantile(ratios, [0.1, 0.5, 0.9, 1]))
    print(f"| {name} | {len(ratios):,} | {figures} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    for marginal in ("skewed", "heavy tails", "mixed"):
        largest_error(marginal, scenarios.planted(np.random.default_rng(0), marginal, 300, 300)[0])
    if arguments.data:
        expression = pd.read_parquet(arguments.data / "leukemia/expression.parquet")
        largest_error("leukemia", expression.select_dtypes("number").to_numpy(float)[:, ::8])
    print("| True / reported p | Pairs | 10th percentile | Median | 90th | Largest |")
    print("|---|--:|--:|--:|--:|--:|")
    report("Binary, 0.5% to 50%, n = 600", *binary(rng))
    if arguments.data:
        tables = {
            name: pd.read_parquet(arguments.data / name / "counts.parquet").select_dtypes("number")
            for name in ("pbmc10x", "pbmc68k")
        }
        tables["Seurat pbmc"] = pd.read_csv(arguments.data / "small/pbmc_raw.txt", sep="\t").T
        for name, table in tables.items():
            report(f"{name}, n = {len(table):,}", *counts(table.to_numpy(float), rng, 200))
        for name in ("pbmc68k", "Seurat pbmc"):
            few = tables[name].sample(25, random_state=rng).to_numpy(float)
            report(f"{name}, n = 25", *counts(few, rng, 1000))


if __name__ == "__main__":
    main()
