"""What a screen against a target says of it: its best features, and those too good to be true."""

import numpy as np
import pandas as pd

from hsicscreen.results.stored import StoredScreen

#: A feature's r2 is of the samples that it has. Under this share of the target's, that is said.
_PARTLY_OBSERVED = 0.5
#: A feature that explains this much of a target is more often its consequence than its cause.
_LEAK_R2 = 0.9
_LEAK_COLUMNS = ["x", "y", "through", "r2"]


def targets_of(stored: StoredScreen) -> list[str]:
    """Those of --target, or the only variable of a second table."""
    manifest = stored.manifest
    if manifest.n_left is None:
        return []
    is_lone = manifest.n_variables == manifest.n_left + 1
    is_named = bool(manifest.settings.get("target"))
    return stored.kept["name"][manifest.n_left :].tolist() if is_named or is_lone else []


def coverage_notes(stored: StoredScreen, hits: pd.DataFrame) -> list[str]:
    """For each pair, some words if its feature has few of the target's samples."""
    observed = stored.kept[stored.manifest.n_left :].set_index("name")["n"]
    return [
        f" on {n:,} samples" * bool(n < _PARTLY_OBSERVED * observed[y])
        for y, n in zip(hits["y"], hits["n"], strict=True)
    ]


def are_leaks(stored: StoredScreen, hits: pd.DataFrame, leaks: pd.DataFrame) -> np.ndarray:
    """Which pairs are of a leak's values, or of the indicator of its gaps."""
    indicator = dict(stored.kept.reindex(columns=["gaps_of", "name"]).dropna().to_numpy())
    known = {
        (indicator.get(x) if through == "gaps" else x, y)
        for x, y, through in leaks[["x", "y", "through"]].to_numpy()
    }
    return np.array([pair in known for pair in zip(hits["x"], hits["y"], strict=True)], bool)


def leaks_of(stored: StoredScreen) -> pd.DataFrame:
    """See `Queries.leaks`."""
    manifest = stored.manifest
    rows = [(leak.variable, leak.target, "gaps", leak.r2) for leak in manifest.gap_leaks]
    by_gaps = pd.DataFrame(rows, columns=_LEAK_COLUMNS)
    if manifest.ranks_by_r2:
        for batch in stored.rows(["x", "y", "r2_y"], max_q=manifest.settings["alpha"]):
            near = batch.filter(np.asarray(batch["r2_y"]) >= _LEAK_R2).to_pandas()
            near = near[~are_leaks(stored, near, by_gaps)]
            rows += [(x, y, "values", r2) for x, y, r2 in near.to_numpy()]
    leaks = pd.DataFrame(rows, columns=_LEAK_COLUMNS).astype({"r2": float})
    return leaks.sort_values("r2", ascending=False, kind="stable", ignore_index=True)
