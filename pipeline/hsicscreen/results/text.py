"""Users' text and our numbers, as they are shown."""

import pandas as pd

from hsicscreen.results.stored import StoredScreen

FRAGILE_MARK = "*"
EXTRAPOLATED_MARK = "~"
#: A longer label is a description, and would push the numbers out of sight.
LABEL_WIDTH = 40

_FORMATS = {
    "excess": ".3f",
    "r2_y": ".3f",
    "r2_x": ".3f",
    "nhsic": ".3f",
    "pearson": "z.2f",
    "spearman": "z.2f",
    "qvalue": ".2g",
    "n": ",",
}
_SCAN_FORMATS = {
    "frequency": ".2f",
    "slope": "z.3g",
    "spearman": "z.2f",
    "nhsic": ".3f",
    "pvalue": ".2g",
    "qvalue": ".2g",
}
#: Of an allele, a chromosome or a position.
_PART_WIDTH = 12


def printable(name: object, width: int | None = None) -> str:
    """A name with its control characters spelled out, cut in the middle to at most `width`.

    Examples
    --------
    >>> printable("a\\tb"), printable("interleukin_6_receptor", 12)
    ('a\\\\tb', 'interl…eptor')
    """
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(name))
    if width is None or len(text) <= width:
        return text
    return f"{text[: width // 2]}…{text[-((width - 1) // 2) :]}"


def display(hits: pd.DataFrame) -> pd.DataFrame:
    """The rows of `Result.top` as text, for the terminal and the report."""
    shown = hits[["x", "y"]].map(printable)
    for side in "xy":
        for row, label in hits.get(f"{side}_label", pd.Series()).dropna().items():
            if label != hits.at[row, side]:
                shown.at[row, side] = f"{printable(label, LABEL_WIDTH)} ({shown.at[row, side]})"
    if is_placed := "base" in hits:
        shown["position"] = _joined(hits["chromosome"], ":", hits["base"])
        if hits["effect_allele"].notna().any():
            shown["alleles"] = _joined(hits["other_allele"], ">", hits["effect_allele"])
    for column, spec in (_SCAN_FORMATS if is_placed else _FORMATS).items():
        if column in hits:
            cells = ["–" if pd.isna(cell) else format(cell, spec) for cell in hits[column]]
            shown[column] = pd.Series(cells, hits.index, object)
    if is_placed and hits["frequency"].isna().all():
        del shown["frequency"]
    if "slope" in hits:
        del shown["spearman"]
    shown.loc[_are_extrapolated(hits), "qvalue"] = EXTRAPOLATED_MARK + shown["qvalue"]
    if hits["fragile"].any():
        shown[""] = [FRAGILE_MARK if fragile else "" for fragile in hits["fragile"].fillna(False)]
    return shown


def remarks(hits: pd.DataFrame, stored: StoredScreen) -> list[str]:
    """What a reader needs to know beside the rows of `Result.top`."""
    manifest, nonlinear = stored.manifest, "excess" in hits
    lines = []
    is_of_leads = "n_tests" in hits
    if not hits.empty and "base" in hits:
        lines += _about_variants(hits)
    elif not hits.empty:
        less = "excess is nhsic less the larger squared correlation. " if nonlinear else ""
        kernel = " and the Gaussian kernel" if manifest.has_views else ""
        lines.append(f"{less}nhsic is from the {manifest.estimator} estimator{kernel}.")
        if "r2_y" in hits:
            lines.append("r2_y is the share of y that x explains, and r2_x the other way.")
    elif not manifest.n_tests:
        lines.append("No pair could be tested. Pairs must share --min-samples samples.")
    elif is_of_leads and not manifest.n_lead_discoveries:
        lines.append("No lead is a discovery. With --max-q 1, top lists the best all the same.")
    elif not manifest.n_discoveries:
        hint = " With --max-q 1, top lists the strongest all the same."
        lines.append("No pair is a discovery." + (hint if manifest.n_rows else ""))
    elif nonlinear:
        lines.append("No discovery has more dependence than a monotone trend explains.")
    else:
        lines.append("No discovery meets those conditions.")
    if nonlinear and stored.unordered.any():
        which = "Three or more categories" if manifest.format_version > 1 else "Categories"
        which = f"Sets and {which.lower()}" if stored.sets else which
        lines.append(f"{which} have no order, so their pairs are not ranked here.")
    if nonlinear and manifest.settings["top_k"] and not is_of_leads:
        by = "r2_y" if manifest.ranks_by_r2 else "nhsic"
        lines.append(f"The screen's --top-k went by {by}, so it may have dropped nonlinear hits.")
    if _are_extrapolated(hits).any():
        lines.append(f"{EXTRAPOLATED_MARK} is extrapolated beyond the measured tail of the null.")
    if hits["fragile"].any():
        lines.append(f"{FRAGILE_MARK} rests on a handful of samples.")
    if reason := hits.attrs.get("unchecked"):
        lines.append(f"Hits that rest on a handful of samples could not be marked. {reason}")
    return lines


def _about_variants(hits: pd.DataFrame) -> list[str]:
    lines = ["Each row is the peak of a locus."]
    if "n_tests" in hits:
        lines = ["Each row is a trait's lead, with the p and q of its whole window."]
    if hits["effect_allele"].notna().any():
        effect = "slope" if "slope" in hits else "sign of spearman"
        lines.append(f"The frequency and the {effect} are those of the allele after the >.")
    return [" ".join(lines)]


def _joined(first: pd.Series, between: str, second: pd.Series) -> pd.Series:
    cells = [
        "–" if pd.isna(a) or pd.isna(b) else between.join(printable(c, _PART_WIDTH) for c in (a, b))
        for a, b in zip(first, second, strict=True)
    ]
    return pd.Series(cells, first.index, object)


def _are_extrapolated(hits: pd.DataFrame) -> pd.Series:
    return hits.reindex(columns=["method"])["method"] == "extrapolated"
