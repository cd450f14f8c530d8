"""Variables that came or went between two screens."""

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from hsicscreen.results.comparison.estimates import independent_share
from hsicscreen.results.comparison.joining import kinds_of
from hsicscreen.results.stored import StoredScreen

#: A left-out variable's reason, if that is its count of values or of uncommon ones.
_FEW_VALUES = r"no values|fewer than \d+ values|over [\d.]+% missing"
_CONSTANT, _FEW_NONZERO, _RARE_ALLELE = "constant", r"fewer than \d+ non-zero values", "minor .*"
#: The screens do not say how far a variable was from making this cut.
_OUTRANKED = r"not among the [\d,]+ most variable"


def turnover(old: StoredScreen, new: StoredScreen, *, alpha: float) -> pd.DataFrame:
    """A row for each that one screen lacks, leaves out or takes for another kind."""
    before, after = (screen.variables().set_index("name") for screen in (old, new))
    before, after = _with_indicators(old, before, after), _with_indicators(new, after, before)
    both = before.index.intersection(after.index, sort=False)
    was, now = before.loc[both], after.loc[both]
    was_kept, is_kept = was["left_out"].isna(), now["left_out"].isna()
    kind = kinds_of(now)
    found = [
        _rows("added", after["left_out"].drop(both)),
        _rows("lost", before["left_out"].drop(both)),
        _rows("of another kind", kind[was_kept & is_kept & (kinds_of(was) != kind)]),
    ]
    for change, kept, left_out, screens in (
        ("newly left out", was[was_kept & ~is_kept], now, (old, new)),
        ("newly kept", now[is_kept & ~was_kept], was, (new, old)),
    ):
        left_out = left_out.loc[kept.index]
        by_chance = _chance(kept, left_out, *screens) > alpha / (2 * max(1, len(both)))
        found.append(_rows(change, left_out["left_out"], by_chance))
    return pd.concat(found, ignore_index=True)


def _with_indicators(screen: StoredScreen, own: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """A screen lists no indicator of a variable without gaps. Here it counts as constant."""
    if not screen.manifest.settings.get("missingness") or "gaps_of" not in other:
        return own
    whole = own.index[own["n"] == screen.manifest.n_samples]
    unlisted = other[other["gaps_of"].isin(whole) & ~other.index.isin(own.index)]
    constant = unlisted[["kind"]].assign(n=screen.manifest.n_samples, left_out=_CONSTANT)
    return pd.concat([own, constant]) if len(constant) else own


def _rows(change: str, reasons: pd.Series, by_chance: np.ndarray | bool = False) -> pd.DataFrame:
    columns = {"name": reasons.index, "change": change, "reason": reasons.to_numpy()}
    return pd.DataFrame(columns, dtype="string").assign(by_chance=np.bool_(by_chance))


def _chance(
    kept: pd.DataFrame, left_out: pd.DataFrame, keeping: StoredScreen, leaving: StoredScreen
) -> np.ndarray:
    """Fisher's p-value for so few values, or so few uncommon ones, in the screen that left it out.

    Related samples come and go together, so they are counted in independent ones.
    """
    settings, screens = leaving.manifest.settings, (keeping, leaving)

    def because(pattern: str) -> np.ndarray:
        return left_out["left_out"].str.fullmatch(pattern).to_numpy(bool)

    observed = np.array([kept["n"], left_out["n"]], float)
    uncommon = kept.get("n_uncommon", kept["n"]).to_numpy(float)
    most_uncommon = np.select(
        [because(_CONSTANT), because(_FEW_NONZERO), because(_RARE_ALLELE)],
        [0, (settings["min_nonzero"] or 1) - 1, 2 * (settings["min_maf"] or 0) * observed[1]],
        np.nan,
    )
    is_gappy, n_samples = because(_FEW_VALUES), [[s.manifest.n_samples] for s in screens]
    share = min(map(independent_share, screens))
    counts = np.round(share * np.where(is_gappy, observed, [uncommon, most_uncommon]))
    sizes = np.ceil(share * np.where(is_gappy, n_samples, observed))
    pvalues = hypergeom.cdf(counts[1], sizes.sum(axis=0), counts.sum(axis=0), sizes[1])
    return np.where(because(_OUTRANKED), 1, np.nan_to_num(pvalues))
