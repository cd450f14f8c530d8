"""What a screen against a target says of it: its best features, and those too good to be true."""

import numpy as np
import pandas as pd

from hsicscreen.results.stored import StoredScreen

#: A feature that explains this much of a target is more often its consequence than its cause.
LEAK_R2 = 0.9
_LEAK_COLUMNS = ["x", "y", "through", "r2"]


def targets_of(stored: StoredScreen) -> list[str]:
    """Those of --target, or the only variable of a second table."""
    manifest = stored.manifest
    if manifest.n_left is None:
        return []
    is_lone = manifest.n_variables == manifest.n_left + 1
    is_named = bool(manifest.settings.get("target"))
    return stored.kept["name"][manifest.n_left :].tolist() if is_named or is_lone else []


def leaks_of(stored: StoredScreen) -> pd.DataFrame:
    """See `Queries.leaks`."""
    manifest = stored.manifest
    rows = [(leak.variable, leak.target, "gaps", leak.r2) for leak in manifest.gap_leaks]
    named = {(f"{x}:missing", y) for x, y, *_ in rows}
    if manifest.ranks_by_r2:
        for batch in stored.rows(["x", "y", "r2_y"], max_q=manifest.settings["alpha"]):
            near = batch.filter(np.asarray(batch["r2_y"]) >= LEAK_R2).to_pandas().to_numpy()
            rows += [(x, y, "values", r2) for x, y, r2 in near if (x, y) not in named]
    leaks = pd.DataFrame(rows, columns=_LEAK_COLUMNS).astype({"r2": float})
    return leaks.sort_values("r2", ascending=False, kind="stable", ignore_index=True)
