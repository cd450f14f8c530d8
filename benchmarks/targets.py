"""Rankings of a target's features, beside cross-validated trees, ppscore and phik.

    python benchmarks/targets.py DATA [--peers PYTHON] [--costs]

DATA holds flights/flights.parquet and small/credit.csv. PYTHON is an interpreter that has ppscore,
phik and pyarrow, and need not have hsicscreen.
"""

import argparse
import json
import subprocess
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

#: The trees and the peers are slow, so all methods get this many of the flights.
FLIGHTS = 20_000
LEAF_SIZES = (5, 20, 80, 320)
TOP = 5


def real_tables(data):
    from sklearn import datasets
    from statsmodels.datasets import fair

    flights = pd.read_parquet(data / "flights/flights.parquet").dropna(subset="arr_delay")
    flights = flights.sample(FLIGHTS, random_state=0)
    tables = {
        "flights": (flights.reset_index(drop=True), "arr_delay"),
        "credit": (pd.read_csv(data / "small/credit.csv"), "Status"),
        "affairs": (fair.load_pandas().data, "affairs"),
    }
    for name in "breast_cancer", "diabetes", "wine":
        frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
        if name != "diabetes":
            frame["target"] = "class " + frame["target"].astype(str)
        tables[name] = frame, "target"
    return tables


def planted_tables():
    """In each, x is the one feature that is judged."""
    rng, n = np.random.default_rng(0), 2000
    x, level, effects = rng.normal(size=n), rng.integers(200, size=n), rng.normal(size=200)
    labels, is_rare = [f"level {k}" for k in level], np.where(x > np.quantile(x, 0.99), "yes", "no")
    columns = {
        "200 levels fix y": (labels, effects[level]),
        "200 levels, independent": (labels, x),
        "a score fixes a 1% class": (x, is_rare),
        "y is x squared": (x, x * x),
        "x is y squared": (x * x, x),
        "a line, half of the variance": (x, x + rng.normal(size=n)),
        "a line, a tenth of the variance": (x, x + 3 * rng.normal(size=n)),
    }
    return {name: (pd.DataFrame({"x": x, "y": y}), "y") for name, (x, y) in columns.items()}


def ours(table, target):
    import hsicscreen

    pairs = hsicscreen.screen(table, target=target, independent_samples=True, progress=False)
    return pairs.partners(target).set_index("partner")["r2_y"]


def trees(table, target):
    """Five-fold R² of a tree on one feature at its best leaf size, or of shrunken level means."""
    from sklearn.model_selection import KFold
    from sklearn.tree import DecisionTreeRegressor

    def score(name):
        pair = table[[name, target]].dropna()
        x, y = pair[name], pd.get_dummies(pair[[target]]).to_numpy(float)
        errors = np.zeros(len(LEAF_SIZES))
        for train, test in KFold(5, shuffle=True, random_state=0).split(y):
            for k, size in enumerate(LEAF_SIZES):
                if pd.api.types.is_numeric_dtype(x):
                    tree = DecisionTreeRegressor(min_samples_leaf=size)
                    fit = tree.fit(pair[[name]].iloc[train], y[train]).predict(
                        pair[[name]].iloc[test]
                    )
                else:
                    mean, labels = y[train].mean(axis=0), x.to_numpy(object)
                    levels = pd.DataFrame(y[train] - mean).groupby(labels[train])
                    means = levels.sum().div(levels.size() + size - LEAF_SIZES[0], axis=0)
                    fit = mean + means.reindex(labels[test], fill_value=0).to_numpy()
                errors[k] += np.square(y[test] - fit.reshape(len(test), -1)).sum()
        return 1 - errors.min() / np.square(y - y.mean(axis=0)).sum()

    return pd.Series({name: score(name) for name in table.columns.drop(target)})


def by_ppscore(table, target):
    import ppscore

    return ppscore.predictors(table, target).set_index("x")["ppscore"]


def by_phik(table, target):
    from phik.phik import phik_from_array

    def score(name):
        numbers = [
            k for k, c in zip("xy", (name, target), strict=True) if table[c].dtype.kind in "fi"
        ]
        return phik_from_array(table[name].to_numpy(), table[target].to_numpy(), numbers)

    varied = [name for name in table.columns.drop(target) if table[name].nunique() > 1]
    return pd.Series({name: score(name) for name in varied})


def timed(method, table, target):
    start = time.process_time()
    scores = method(table, target).astype(float).dropna()
    return {"scores": scores.to_dict(), "seconds": time.process_time() - start}


def of_peers(python, table, target):
    with TemporaryDirectory() as folder:
        table.to_parquet(path := f"{folder}/table.parquet")
        command = [python, __file__, path, "--as-peer", target]
        return json.loads(subprocess.check_output(command).splitlines()[-1])


def agreement(found):
    """With the trees: the top features in common, and the largest difference in any score."""
    reference = pd.Series(found["trees"]["scores"])
    for method, result in found.items():
        scores = pd.Series(result["scores"])
        top = scores.sort_values(ascending=False, kind="stable").index[:TOP]
        shared = len(top.intersection(reference.nlargest(TOP).index))
        difference = (scores - reference.clip(0)).abs().max()
        print(
            f"  {method:8} {shared} of {TOP}, largest difference {difference:.3f},"
            f" {result['seconds']:.2f} CPU s: {', '.join(f'{x} {scores[x]:.3f}' for x in top)}"
        )


def chance():
    """r2 among independent columns of many kinds."""
    import hsicscreen

    rng, n = np.random.default_rng(0), 2000
    kinds = {
        "normal": lambda: rng.normal(size=n),
        "lognormal": lambda: np.exp(2 * rng.normal(size=n)),
        "Cauchy": lambda: rng.standard_cauchy(n),
        "1% class": lambda: rng.permutation(n) < n / 100,
        "counts": lambda: rng.poisson(0.2, n),
        "gaps": lambda: np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
        "200 levels": lambda: pd.Categorical(rng.integers(200, size=n)),
        "Zipf levels": lambda: pd.Categorical(rng.zipf(1.4, n)),
    }
    table = pd.DataFrame({f"{kind} {k}": draw() for kind, draw in kinds.items() for k in range(20)})
    r2 = hsicscreen.screen(table, r2=True, progress=False).pairs()[["r2_y", "r2_x"]].to_numpy()
    print(
        f"independent: {np.sum(r2 >= 0.02)} of {r2.size:,} reach 0.02; largest {np.nanmax(r2):.3f}"
    )


def costs(data):
    """CPU seconds with r2 and without it."""
    import hsicscreen

    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(300, 10_001))).rename(columns=str)
    genotypes, trait = rng.binomial(2, 0.3, (1000, 10_000)), rng.normal(size=(1000, 1))
    sheet, adjusted = pd.DataFrame({"age": rng.normal(size=1000)}), {"covariates": "age"}
    flights = {"target": "cancelled", "missingness": True}
    for name, table, options in [
        ("flights against a target", data / "flights/flights.parquet", flights),
        ("300 x 10,000 against a target", wide, {"target": "0"}),
        ("a scan of 1,000 x 10,000", genotypes, {"against": trait, "samples": sheet} | adjusted),
        ("all pairs of 300 x 1,000", wide.iloc[:, :1000], {}),
    ]:
        seconds = {}
        for r2 in True, False, True:  # The first loads the compiled code.
            start = time.process_time()
            hsicscreen.screen(table, r2=r2, progress=False, **options)
            seconds[r2] = time.process_time() - start
        print(f"{name}: {seconds[True]:.1f} CPU s, and {seconds[False]:.1f} without r2")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--costs", action="store_true", help="time r2 in place of judging it")
    parser.add_argument("--as-peer", metavar="TARGET", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if target := arguments.as_peer:
        import phik  # noqa: F401 - imports are not timed.
        import ppscore  # noqa: F401

        warnings.simplefilter("ignore")
        table, methods = pd.read_parquet(arguments.data), {"ppscore": by_ppscore, "phik": by_phik}
        print(json.dumps({name: timed(method, table, target) for name, method in methods.items()}))
        return
    if arguments.costs:
        costs(arguments.data)
        return
    chance()
    planted = planted_tables()
    for name, (table, target) in (planted | real_tables(arguments.data)).items():
        ours(table, target)  # Loads the compiled code.
        found = {"r2_y": timed(ours, table, target), "trees": timed(trees, table, target)}
        found |= of_peers(arguments.peers, table, target) if arguments.peers else {}
        if name in planted:
            print(name, {method: round(each["scores"]["x"], 3) for method, each in found.items()})
        else:
            print(name, table.shape)
            agreement(found)


if __name__ == "__main__":
    main()
