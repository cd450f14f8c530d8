"""Level, power and cost for variables of many categories.

python benchmarks/categories.py level|power|cost
"""

import resource
import sys
import time

import numpy as np
import pandas as pd

import hsicscreen


def labels(codes):
    """With codes in order of first appearance, as a screen gives them."""
    return pd.Categorical(pd.factorize(codes)[0])


def pairs(table, **options):
    return hsicscreen.screen(table, progress=False, categorical="c*", **options).pairs()


def level(rng):
    """The share of independent pairs below 0.05, 0.01 and 0.001, as a multiple of each."""
    for n, levels, skew in (600, 300, 1), (3000, 1500, 1), (3000, 1500, 4):
        table = {f"c{k}": labels((levels * rng.random(n) ** skew).astype(int)) for k in range(50)}
        table |= {f"x{k}": rng.normal(size=n) for k in range(100)}
        table |= {f"rare{k}": rng.random(n) < 0.02 for k in range(100)}
        found = pairs(pd.DataFrame(table))
        found = found[found.x.str.startswith("c")]
        for partner, own in found.groupby(found.y.str.rstrip("0123456789")):
            ratios = [f"{(own.pvalue < alpha).mean() / alpha:.2f}" for alpha in (0.05, 0.01, 1e-3)]
            print(f"n={n} levels={levels} skew={skew} against {partner}: {len(own)} pairs", *ratios)


def power(rng):
    """P-values where every level has its own mean, which explains some share of a number."""
    shares = 0.02, 0.1, 0.3, 0.6
    for n, levels in (10_000, 5000), (50_000, 5000):
        codes = rng.integers(0, levels, n)
        means = rng.normal(size=levels)[codes]
        table = {f"{s}": s**0.5 * means + (1 - s) ** 0.5 * rng.normal(size=n) for s in shares}
        table["copy"] = labels(np.where(rng.random(n) < 0.5, codes, rng.integers(0, levels, n)))
        found = pairs(pd.DataFrame(table).assign(c=labels(codes)), target="c")
        print(f"n={n} levels={levels}:", *(f"{r.x}: {r.pvalue:.1g};" for r in found.itertuples()))


def cost(rng):
    """Two variables of 100,000 levels and two numbers, with gaps."""
    n = 400_000
    table = pd.DataFrame({f"c{k}": rng.integers(0, 100_000, n) for k in range(2)})
    table = table.assign(x=rng.normal(size=n), y=rng.normal(size=n)).mask(rng.random((n, 4)) < 0.05)
    for options in {}, {"covariates": "z"}:
        start = time.process_time()
        pairs(table.assign(z=rng.normal(size=n)), **options)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(options, f"{time.process_time() - start:.1f} CPU s, peak so far {peak:.1f} GB")


if __name__ == "__main__":
    {"level": level, "power": power, "cost": cost}[sys.argv[1]](np.random.default_rng(0))
