"""Time whole screens, beside the GEMM limit and the peers.

    python benchmarks/speed.py [SUITE ...] [--data FOLDER] [--plot FILE]

With no suite named, all run, which takes about ten minutes on two cores. FOLDER holds the public
tables named in docs/calibration.md. Peers that are not installed are passed over.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from measure import CORES, command_line, multiply_adds_per_second, normal_table

import hsicscreen

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import scenarios

HITS_ONLY = ("--max-q", "0.05")


class Bench:
    """Writes tables into one scratch folder, and prints each run."""

    def __init__(self, directory, data):
        self.directory, self.data = directory, data
        self.rates = {}

    def saved(self, table, name="table.npy"):
        path = self.directory / name
        if path.suffix == ".npy":
            np.save(path, table)
        else:
            frame = pd.DataFrame(table).add_prefix("v")
            write = (
                frame.to_csv if ".csv" in path.suffixes else getattr(frame, f"to_{path.suffix[1:]}")
            )
            write(path, **({"index": False} if ".csv" in path.suffixes else {}))
        return path

    def run(self, name, table, *options, against=None, **keywords):
        path = table if isinstance(table, Path) else self.saved(table)
        run = command_line(path, *options, **keywords)
        ratio = f" [{run.seconds / against.seconds:.2f} × plain]" if against else ""
        print(f"{name}: {run}{ratio}", flush=True)
        return run


def seconds_of(action, repeats=1):
    """The median time of an action."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def command_seconds(*arguments, repeats=3):
    command = [sys.executable, *arguments]
    return seconds_of(lambda: subprocess.run(command, check=True, capture_output=True), repeats)


def headline(bench):
    table = bench.saved(normal_table(1000, 20_000))
    run = bench.run("Headline", table, *HITS_ONLY)
    bench.rates["hsicscreen, with p-values"] = run.pairs_per_second
    for name, rate, pairs in peers.rates(1000):
        bench.rates[name] = rate
        ratio = run.pairs_per_second / rate
        print(f"{name}: {rate:,.1f} pairs/s on {pairs:,} pairs; we do {ratio:,.1f} times as many")
    alone = bench.run("One worker", table, *HITS_ONLY, "--workers", "1")
    print(f"{CORES} workers are {alone.seconds / run.seconds:.2f} times as fast as one")


def tiny(bench):
    table = normal_table(200, 50)
    path = bench.saved(table, "tiny.csv")
    with tempfile.TemporaryDirectory() as cache:
        bench.run("First run, compiling", path, environment=os.environ | {"NUMBA_CACHE_DIR": cache})
    print(f"Command line: {np.median([command_line(path).seconds for _ in range(5)]):.2f} s")
    warm = seconds_of(lambda: hsicscreen.screen(table, progress=False), repeats=11)
    print(f"Python, warm: {warm:.2f} s")
    for words in (["--help"], ["run", "--help"]):
        print(f"{' '.join(words)}: {command_seconds('-m', 'hsicscreen', *words, repeats=5):.2f} s")


def shapes(bench):
    rng = np.random.default_rng(77)
    bench.run("Wide", normal_table(100, 40_000), *HITS_ONLY)
    bench.run("Mixed", scenarios.planted(rng, "mixed", 500, 12_000, groups=30)[0], *HITS_ONLY)
    samples = bench.directory / "samples.csv"
    pd.DataFrame({"age": rng.normal(size=500)}).to_csv(samples, index=False)
    adjusted = "--samples", samples, "--covariates", "age"
    bench.run("One covariate", normal_table(500, 12_000), *adjusted, *HITS_ONLY)
    for share, variables in ((0.05, 8000), (0.4, 4000)):
        table = normal_table(500, variables)
        table[rng.random(table.shape) < share] = np.nan
        bench.run(f"{share:.0%} missing", table, *HITS_ONLY)


def tall(bench):
    for n in (50_000, 500_000, 5_000_000):
        bench.run("Tall", normal_table(n, 10), "--memory", "4GB")
    if bench.data:
        flights = bench.data / "flights/flights.parquet"
        bench.run("Flights, one target", flights, "--target", "cancelled")
        bench.run("Flights, all pairs", flights)


def workers(bench):
    table = bench.saved(normal_table(100, 30_000))
    one, two = (bench.run(f"{k} at once", table, *HITS_ONLY, "--workers", k) for k in "12")
    print(f"Two workers are {one.seconds / two.seconds:.2f} times as fast as one")


def serial(bench):
    """The driver's thread does all that no worker shares. CPU time, so other jobs matter little."""
    table = bench.saved(normal_table(1000, 20_000))
    hsicscreen.screen(
        bench.saved(normal_table(1000, 50), "warm.parquet"), max_q=0.05, progress=False
    )
    driver, everything = -time.thread_time(), -sum(os.times()[:4])
    hsicscreen.screen(table, max_q=0.05, progress=False)
    driver, everything = driver + time.thread_time(), everything + sum(os.times()[:4])
    print(f"Serial: {driver:.2f} of {everything:.1f} CPU seconds, or {driver / everything:.1%}")


def leukemia(bench):
    def explore(out):
        row = hsicscreen.load(out).pairs("41214_at").query("x == '38446_at'")
        print(row.to_string(index=False))
        for words in (["top"], ["top", "--nonlinear"], ["report"]):
            seconds = command_seconds("-m", "hsicscreen", *words, out, repeats=1)
            print(f"{' '.join(words)}: {seconds:.2f} s")
        partners = f"import hsicscreen; hsicscreen.load({str(out)!r}).partners('41214_at')"
        print(f"partners, from a new process: {command_seconds('-c', partners):.2f} s")

    if bench.data:
        bench.run("Leukemia, all rows", bench.data / "leukemia/expression.parquet", inspect=explore)


def features(bench, n=1000, variables=3000):
    rng, table = np.random.default_rng(1), normal_table(n, variables)
    samples = bench.directory / "samples.csv"
    columns = {"batch": rng.integers(8, size=n), "age": rng.normal(size=n)}
    pd.DataFrame(columns).to_csv(samples, index=False)
    plain = bench.run("Plain", table, *HITS_ONLY)
    seconds = seconds_of(lambda: hsicscreen.screen(table, max_q=0.05, progress=False))
    print(f"Plain, from Python: {seconds:.2f} s")
    tables = {
        "5% missing": np.where(rng.random(table.shape) < 0.05, np.nan, table),
        "Genotypes": rng.binomial(2, rng.uniform(0.02, 0.5, variables), table.shape),
        "Sparse counts": rng.poisson(np.geomspace(0.01, 0.5, variables), table.shape),
        "Heavy tails": rng.standard_t(2, table.shape),
    }
    for name, other in tables.items():
        bench.run(name, other, *HITS_ONLY, against=plain)
    options = {
        "Strata": ("--samples", samples, "--strata", "batch"),
        "Covariate": ("--samples", samples, "--covariates", "age"),
        **{k: ("--kernel", k) for k in ("gaussian", "laplace", "distance", "linear", "polynomial")},
    }
    for name, flags in options.items():
        bench.run(name, table, *flags, *HITS_ONLY, against=plain)
    bench.run("All rows", table, against=plain)
    bench.run("Top 10", table, "--top-k", "10", against=plain)
    second = bench.saved(table[:, variables // 2 :], "second.npy")
    bench.run("Two tables", table[:, : variables // 2], "--against", second, *HITS_ONLY)


def readers(bench):
    table = normal_table(500, 2500)
    for name in ("table.npy", "table.parquet", "table.feather", "table.csv", "table.csv.gz"):
        bench.run(name, bench.saved(table, name), "--target", "0" if "npy" in name else "v0")


def nulls(bench):
    table = normal_table(1000, 200)
    for null in ("permutation", "bootstrap"):
        run = bench.run(null, table, "--null", null, "--resamples", "1000", "--no-early-stop")
        print(f"{null}: {run.pairs_per_second / CORES:,.0f} pairs a second a core")
    bench.run("Exact", normal_table(1000, 500), "--exact")


def plans(bench):
    cases = [(normal_table(50_000, 120), {})]
    if bench.data:
        cases += [(bench.data / "mouse/genotypes.bed", {"top_k": 20})]
        cases += [(bench.data / "pbmc68k/counts.parquet", {})]
    for table, options in cases:
        plan = hsicscreen.plan(table, **options)
        flags = [word for k, v in options.items() for word in (f"--{k.replace('_', '-')}", str(v))]
        run = bench.run("Planned", table, *flags)
        print(
            f"Plan over run: time {plan.seconds / run.seconds:.2f}, memory"
            f" {plan.memory_bytes / run.peak_bytes:.2f},"
            f" disk {plan.disk_bytes / run.disk_bytes:.2f}"
        )


SUITES = {
    suite.__name__: suite
    for suite in (
        tiny,
        headline,
        serial,
        leukemia,
        features,
        readers,
        nulls,
        shapes,
        tall,
        workers,
        plans,
    )
}


def chart(rates, path):
    import matplotlib.pyplot as plt

    names = sorted(rates, key=rates.get)
    _, axes = plt.subplots(figsize=(8, 3.2), layout="constrained")
    colours = ["#2a6fb0" if name.startswith("hsicscreen") else "#a0a0a0" for name in names]
    bars = axes.barh(names, [rates[name] for name in names], color=colours, log=True)
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set(xlabel=f"Pairs a second at n = 1,000, on {CORES} cores")
    axes.set_xlim(1, 10 * max(rates.values()))
    axes.spines[["top", "right"]].set_visible(False)
    plt.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    print(f"Bare products: {2e-9 * multiply_adds_per_second():.0f} GFLOP/s on {CORES} cores")
    with tempfile.TemporaryDirectory() as directory:
        bench = Bench(Path(directory), arguments.data)
        warm_up = normal_table(2000, 20).round(1)
        warm_up[:500, 3] = np.nan
        for options in ({}, {"exact": True, "null": "bootstrap", "resamples": 9}):
            for table in (warm_up, warm_up[:, :3].round()):
                hsicscreen.screen(table, progress=False, **options)
        for name in arguments.suites or SUITES:
            SUITES[name](bench)
    if arguments.plot:
        chart(bench.rates, arguments.plot)


if __name__ == "__main__":
    main()
