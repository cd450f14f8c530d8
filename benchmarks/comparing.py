"""How often `compare` reports a change where there is none, and how often it finds one.

    python benchmarks/comparing.py --data FOLDER [--runs 10] [--only NAME ...] [--keep FOLDER]

FOLDER holds the public tables named in docs/calibration.md. Each run splits a table at random.
"""

import argparse
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

import hsicscreen

CUTS = {"--max-q": {"max_q": 0.05}, "--top-k": {"top_k": 3}, "both": {"max_q": 0.05, "top_k": 3}}


def heavy_tails(rng, n=1000):
    """Groups with a common factor, a common scale or an X, and columns that are Cauchy."""
    factor, scale = rng.normal(size=(n, 1)), 1 / np.abs(rng.normal(size=(n, 1)))
    noise = rng.normal(size=(5, n, 12))
    cross = np.sign(noise[3]) * factor + noise[4] / 20
    return pd.DataFrame(
        np.hstack([scale * noise[0], scale * (factor + noise[1]), (factor + noise[2]) ** 5, cross])
    )


def rare_events(rng, n=4000):
    """Flags and amounts, with from 3 to 400 carriers, that mostly come together."""
    groups = []
    for share in np.geomspace(3 / n, 0.1, 8):
        flags = (rng.random((n, 1)) < share) & (rng.random((n, 8)) < np.linspace(0.3, 1, 8))
        groups.append(flags * np.where(np.arange(8) % 2, rng.lognormal(size=(n, 8)), 1))
    return pd.DataFrame(np.hstack(groups))


def awkward(rng, n=6000):
    """Bandwidths on a knife's edge, many categories, and gaps that follow the values."""
    x, side = rng.normal(size=n), rng.random(n) < 0.5
    columns = {"x": x, "wave": np.sin(4 * x), "flag": x > 0}
    for k in range(5):
        noisy = x + rng.normal(size=n) * (k + 1) / 4
        columns[f"count {k}"] = np.round(noisy / noisy.std() * (1.02 + k / 100))
        columns[f"clusters {k}"] = 40 * (side if k % 2 else rng.random(n) < 0.5) + noisy
        columns[f"levels {k}"] = pd.qcut(noisy, 3 ** (k + 1), labels=False).astype(str)
        columns[f"gappy {k}"] = np.where(noisy > k / 2 - 1, noisy**2, np.nan)
    table = pd.DataFrame(columns)
    return table.astype({name: "category" for name in table if name.startswith("levels")})


def subjects(rng, count=60):
    """The dependence differs between subjects, who are of unequal sizes."""
    subject = np.repeat(np.arange(count), rng.lognormal(3, 0.8, count).astype(int) + 2)
    loadings, levels = rng.normal(size=(2, count, 12))[:, subject]
    values = levels + loadings * rng.normal(size=(len(subject), 1))
    return pd.DataFrame(values + rng.normal(size=values.shape) / 2).assign(subject=subject)


def series(rng, n=2000):
    """Slow series with a common factor, whose variance comes in long spells."""
    spells = np.exp(signal.lfilter([0.15], [1, -0.98], rng.normal(size=(n, 1)), axis=0))
    shocks = spells * rng.normal(size=(n, 1)) + rng.normal(size=(n, 12))
    return pd.DataFrame(signal.lfilter([1], [1, -0.9], shocks, axis=0))


def unchanged(data):
    """By name: what makes a table from a generator, and the options of its screens."""

    def some(name, columns=None, rows=None):
        def table(rng):
            whole = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(data / name)
            if columns:
                whole = whole.select_dtypes("number").sample(columns, axis=1, random_state=rng)
            return whole.sample(rows or len(whole), random_state=rng)

        return table

    credit = some("small/credit.csv")
    return {
        "leukemia": (some("leukemia/expression.parquet", 600), {}),
        "credit": (credit, {}),
        "flights": (some("flights/flights.parquet", rows=12_000), {}),
        "pbmc68k": (some("pbmc68k/counts.parquet", 200), {}),
        "pbmc10x": (some("pbmc10x/counts.parquet", 500), {}),
        "heavy tails": (heavy_tails, {}),
        "rare events": (rare_events, {}),
        "awkward": (awkward, {}),
        "credit, adjusted": (credit, {"strata": "Job", "covariates": "Age,Income"}),
        "credit, laplace": (credit, {"kernel": "laplace", "estimator": "unbiased"}),
        "subjects": (subjects, {"subject": "subject"}),
        "series": (series, {"time": "rows"}),
    }


def split(table, options, share, rng):
    """Subjects stay whole, and a series is cut in two."""
    if "time" in options:
        is_first = np.arange(len(table)) < share * len(table)
    else:
        units = table["subject"].to_numpy() if "subject" in options else np.arange(len(table))
        is_first = (rng.permutation(units.max() + 1) < share * (units.max() + 1))[units]
    return table[is_first].reset_index(drop=True), table[~is_first].reset_index(drop=True)


def comparisons(old, new, options, folder, cuts=CUTS):
    """Of two whole screens, and then with each cut of the second."""
    options = options | {
        "progress": False,
        "independent_samples": not {"time", "subject"} & {*options},
    }
    first = hsicscreen.screen(old, folder / "old", **options)
    for name in ("whole", *cuts):
        cut = CUTS.get(name, {})
        yield hsicscreen.compare(first, hsicscreen.screen(new, folder / name, **options, **cut))


def false_reports(name, make, options, runs, folder):
    """Every other run splits the table 1 : 4, and every fourth 4 : 1. Cuts take turns."""
    counts = np.zeros(2, int)
    for run in range(runs):
        rng = np.random.default_rng([zlib.crc32(name.encode()), run])
        old, new = split(make(rng), options, (0.5, 0.2, 0.5, 0.8)[run % 4], rng)
        found = comparisons(old, new, options, folder / f"{name} {run}", [[*CUTS][run % 3]])
        counts += [comparison.changed for comparison in found]
    print(f"| {name} | {runs} | {' | '.join(map(str, counts))} |", flush=True)


def planted(rng, n, copies):
    """Two tables, in which each of some changes has happened to several pairs of its own."""
    tables = {}, {}
    for k in range(copies):
        for is_new, columns in enumerate(tables):
            x, noise = rng.normal(size=(2, 6, n))
            rare = rng.random((2, n)) < 0.05
            line = 0.75 * x + 0.66 * noise
            changes = {
                "A line of r = 0.75 is removed": (x[0], noise[0] if is_new else line[0]),
                "It is added": (x[1], line[1] if is_new else noise[1]),
                "One of r = 0.45 is reversed": (x[2], (-1) ** is_new * x[2] + 2 * noise[2]),
                "A parabola is removed": (x[3], x[3 + is_new] ** 2 + noise[3] / 2),
                "Flags of 5% no longer coincide": (rare[0], rare[is_new]),
            }
            for name, pair in changes.items():
                columns |= {f"{name}|{k}|{side}": v for side, v in zip("xy", pair, strict=True)}
    return tables


def power(n, folder, copies=10):
    found = comparisons(*planted(np.random.default_rng(n), n, copies), {}, folder / f"planted {n}")
    counts = []
    for pairs in (comparison.pairs for comparison in found):
        is_planted = pairs.x.str[:-1] == pairs.y.str[:-1]
        counts.append(pairs.x[is_planted].str.split("|").str[0].value_counts())
    for name in dict.fromkeys(c.split("|")[0] for c in planted(np.random.default_rng(0), 1, 1)[0]):
        shares = " | ".join(f"{count.get(name, 0) / copies:.2f}" for count in counts)
        print(f"| {name} | {n:,} | {shares} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--only", nargs="+", help="some tables by name, or `power`")
    parser.add_argument("--keep", type=Path, help="keep the screens here, for the next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        print("| Table | Runs | With a report | With one, if NEW is cut |")
        tables = unchanged(arguments.data)
        for name in (name for name in arguments.only or tables if name != "power"):
            false_reports(name, *tables[name], arguments.runs, folder)
        print(f"\n| Change | n | whole | {' | '.join(CUTS)} |")
        for n in (200, 500, 1000) if "power" in (arguments.only or ["power"]) else ():
            power(n, folder)


if __name__ == "__main__":
    main()
