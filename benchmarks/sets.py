"""Sets: their level, their power, the accuracy of their estimates, and their cost.

python benchmarks/sets.py level|designs|power|accuracy|tall|embedding
python benchmarks/sets.py genes path/to/leukemia/expression.parquet [options of run]
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from measure import command_line
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel

import hsicscreen

KINDS = ("independent", "correlated", "heavy tails", "sparse")


def members(kind, rng, n, width):
    """One set, of (samples, members). All but the first kind share three factors."""
    values = rng.standard_normal((n, width), np.float32)
    if kind != "independent":
        values += rng.normal(size=(n, 3)) @ (rng.normal(size=(3, width)) * [[1], [0.6], [0.3]])
    if kind == "heavy tails":
        return values / np.abs(rng.normal(size=(n, width)))
    if kind == "sparse":  # Counts, of which nine in ten are zero.
        return rng.poisson(np.exp(0.7 * values - 2.8)).astype(np.float32)
    return values


def screened(sets, columns, **options):
    """The pairs of some sets and of single columns, with how many of the two are sets."""
    widths = [each.shape[1] for each in sets]
    names = np.repeat([f"set{k}" for k in range(len(sets))], widths)
    listed = [(name, str(k)) for k, name in enumerate(names)]
    table = np.hstack([*sets, columns], dtype=np.float32)
    pairs = hsicscreen.screen(table, sets=listed, progress=False, **options).pairs()
    return pairs.assign(sets=sum(pairs[side].str.startswith("set").astype(int) for side in "xy"))


def rates(pairs, levels):
    """False positives over those expected, set against set and then against a column."""
    found = (pairs.pvalue[pairs.sets == count].dropna() for count in (2, 1))
    return [(p <= level).mean() / level for p in found for level in levels]


def show(label, numbers, form="6.2f"):
    print(f"{label:<32}", *(f"{number:{form}}" for number in numbers), flush=True)


def level(*kinds):
    """About 245,000 pairs of each sort in each row, so 245 and 24 are expected."""
    print("n = 128: set-set at 1e-3 and 1e-4, set-column at 1e-3 and 1e-4")
    for kind in kinds or KINDS:
        for width in (2, 5, 20, 100, 500):
            rng = np.random.default_rng([KINDS.index(kind), width])
            sets = [members(kind, rng, 128, width) for _ in range(700)]
            columns = np.hstack([members(kind, rng, 128, 1) for _ in range(350)])
            show(f"{kind}, {width} members", rates(screened(sets, columns), (1e-3, 1e-4)))


def _designs(rng, n):
    """By name: what mixes independent values into related samples, and the design's options."""
    own, order, covariate = np.eye(n), np.arange(n), rng.normal(size=n)
    sizes = np.tile([1, 2, 3, 6, 8], n // 20)
    group = np.arange(len(sizes)).repeat(sizes)
    grouped = np.c_[own, group[:, None] == np.arange(len(sizes))]
    sheet = {"samples": pd.DataFrame({"group": group, "batch": order % 7, "z": covariate})}
    lags = np.tril(0.8 ** np.abs(order[:, None] - order))
    return {
        "strata": (np.c_[own, 2 * np.eye(7)[order % 7]], sheet | {"strata": "batch"}),
        "covariates": (np.c_[own, covariate, np.sin(covariate)], sheet | {"covariates": "z"}),
        "time": (lags, {"time": "rows"}),
        "subject": (grouped, sheet | {"subject": "group"}),
        "kinship": (grouped, {"kinship": grouped @ grouped.T / 2}),
    }


def designs(*chosen):
    """Every member and column follows the design, and nothing else links them."""
    print("n = 200: set-set at 1e-2 and 1e-3, set-column at 1e-2 and 1e-3")
    rng = np.random.default_rng(0)
    for name, (mixing, options) in _designs(rng, 200).items():
        for width in (3, 30, 300) if name in (chosen or [name]) else ():
            sets = [mixing @ rng.normal(size=(mixing.shape[1], width)) for _ in range(250)]
            pairs = screened(sets, mixing @ rng.normal(size=(mixing.shape[1], 125)), **options)
            show(f"{name}, {width} members", rates(pairs, (1e-2, 1e-3)))


def power(repeats=40):
    """The share of planted pairs with p < 1e-4."""

    def found(make, **options):
        xs, ys = zip(*(make(np.random.default_rng(k)) for k in range(repeats)), strict=True)
        is_set = ys[0].ndim == 2
        columns = np.empty((len(xs[0]), 0)) if is_set else np.array(ys).T
        pairs = screened([*xs, *ys] if is_set else xs, columns, **options)
        first = sum(x.shape[1] for x in xs)
        planted = {(f"set{k}", f"set{repeats + k}") for k in range(repeats)}
        planted |= {(str(first + k), f"set{k}") for k in range(repeats)}
        return (
            pairs.pvalue[[p in planted for p in zip(pairs.x, pairs.y, strict=True)]] < 1e-4
        ).mean()

    def parity(n, width, order):
        def make(rng):
            x = rng.normal(size=(n, width))
            return x, np.sign(x[:, :order].prod(axis=1))

        return make

    def shared(width, only_factors=False):
        def make(rng):
            factors = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 128).T[:, :, None]
            sets = factors + rng.normal(size=(2, 128, width))
            return sets.mean(axis=2, keepdims=True) if only_factors else sets

        return make

    cases = {f"shared component, {width} members": shared(width) for width in (10, 100)}
    cases |= {f"  the same by their means, {width}": shared(width, True) for width in (10, 100)}
    for order, n, width in (
        (2, 100, 2),
        (2, 200, 5),
        (3, 200, 3),
        (3, 400, 5),
        (3, 2000, 10),
        (3, 2000, 20),
    ):
        cases[f"{order}-way of {width}, n = {n}"] = parity(n, width, order)
    print("multiscale, gaussian")
    for name, make in cases.items():
        show(name, [found(make), found(make, kernel="gaussian")])


def accuracy(*kernels):
    """The largest error of nhsic against `hsic`, over a set, a noisy copy of it, and a column."""
    print("Kinds of members:", ", ".join(KINDS))
    for kernel in kernels or ["gaussian"]:
        shapes = product((500, 2500), (2, 10, 50, 500))
        for n, width in shapes if kernel == "gaussian" else [(2500, 5), (2500, 100)]:
            errors = []
            for kind in KINDS:
                x = members(kind, rng := np.random.default_rng(width), n, width)
                y = x + members(kind, rng, n, width) / 2
                column = np.tanh(x[:, :2]).sum(axis=1, keepdims=True)
                values = {"set0": x, "set1": y, str(2 * width): column}
                pairs = screened([x, y], column, kernel=kernel)
                errors.append(
                    max(
                        abs(
                            hsicscreen.hsic(values[a], values[b], kernel=kernel, normalised=True)
                            - r
                        )
                        for a, b, r in pairs[["x", "y", "nhsic"]].to_numpy()
                    )
                )
            show(f"{kernel}, n = {n}, {width} members", errors, "7.4f")


def tall(n=12_000, width=384):
    """The same for wide embeddings. For speed, `hsic` gets its kernel as matrix products."""

    def gaussian(values):
        scale = np.median(pdist(values[:2000])) ** 2
        return lambda a, b: rbf_kernel(a, b, gamma=1 / scale)

    for decay in (0, 0.5):
        rng, spreads = np.random.default_rng(0), np.arange(1.0, width + 1) ** -decay
        x = rng.normal(size=(n, width)) * spreads
        y = np.tanh(x + rng.normal(size=(n, width)) * spreads / 2)
        found = screened([x, y], np.empty((n, 0))).nhsic[0]
        exact = hsicscreen.hsic(x, y, kernel=(gaussian(x), gaussian(y)), normalised=True)
        show(f"spreads fall as k^-{decay}", [found, exact], "7.4f")


def genes(table, *options):
    """5,000 random sets of 15 to 500 genes, half of them under 50."""
    rng, names = np.random.default_rng(0), pq.read_schema(table).names[1:]
    sizes = rng.lognormal(np.log(50), 0.9, 5000).clip(15, 500).astype(int)
    chosen = ([names[k] for k in rng.choice(len(names), size, replace=False)] for size in sizes)
    with tempfile.TemporaryDirectory() as folder:
        lines = ("\t".join([f"set{k}", "", *each]) for k, each in enumerate(chosen))
        (gmt := Path(folder, "sets.gmt")).write_text("\n".join(lines))
        print(command_line(table, "--sets", gmt, *options))


def embedding():
    """100,000 rows: a 384-wide embedding and 20 columns, against a target."""
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((100_000, 384), np.float32) * np.arange(1, 385) ** -0.3
    columns = {f"x{k}": rng.normal(size=len(vectors)) for k in range(20)}
    columns["text"] = pa.FixedSizeListArray.from_arrays(vectors.astype(np.float32).ravel(), 384)
    columns["y"] = vectors[:, :20].sum(axis=1) + columns["x0"] > 0
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(pa.table(columns), path := Path(folder, "table.parquet"))
        print(
            command_line(
                path,
                "--target",
                "y",
                inspect=lambda out: print(hsicscreen.load(out).top(2, check=False)),
            )
        )


if __name__ == "__main__":
    parts = (level, designs, power, accuracy, tall, genes, embedding)
    {part.__name__: part for part in parts}[sys.argv[1]](*sys.argv[2:])
