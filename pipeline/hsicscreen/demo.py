"""A made-up table with known answers, and a screen of it."""

import numpy as np
import pandas as pd

from hsicscreen.api import screen

_SAMPLES, _NOISE_COLUMNS = 400, 490


def demo_table(seed: int = 0) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """Five dependent pairs among independent columns of many shapes, and those pairs' names."""
    rng = np.random.default_rng(seed)
    normal, noise = rng.normal(size=(2, 5, _SAMPLES))
    uniform, angle = rng.uniform(-1, 1, _SAMPLES), rng.uniform(0, 2 * np.pi, _SAMPLES)
    shapes = {
        "line": (normal[0], 0.7 * normal[0] + noise[0]),
        "parabola": (normal[1], normal[1] ** 2 + 0.7 * noise[1]),
        "wave": (uniform, np.cos(4 * uniform) + 0.3 * noise[2]),
        "ring": (np.cos(angle) + 0.1 * normal[3], np.sin(angle) + 0.1 * noise[3]),
        "fan": (normal[4], np.exp(normal[4]) * noise[4]),
    }
    columns = {
        f"{name}_{side}": values
        for name, pair in shapes.items()
        for side, values in zip("xy", pair, strict=True)
    }
    marginals = (rng.normal, rng.uniform, rng.exponential, rng.poisson, rng.laplace)
    for k in range(_NOISE_COLUMNS):
        columns[f"noise_{k:03}"] = marginals[k % len(marginals)](size=_SAMPLES)
    return pd.DataFrame(columns), [(f"{name}_x", f"{name}_y") for name in shapes]


def run_demo(out: str) -> str:
    """Screen the demo table into `out`, and say what was found."""
    table, planted = demo_table()
    result = screen(table, out)
    found = result.pairs(max_q=0.05).sort_values("nhsic", ascending=False)
    is_planted = [pair in planted for pair in zip(found["x"], found["y"], strict=True)]
    shown = found[["x", "y", "nhsic", "qvalue", "pearson", "spearman"]].assign(planted=is_planted)
    return "\n\n".join(
        [
            result.summary(),
            shown.to_string(index=False, float_format="{:.2g}".format),
            f"Found {sum(is_planted)} of the {len(planted)} planted pairs, and"
            f" {len(found) - sum(is_planted)} others. Correlation sees only the line.",
        ]
    )
