"""What a screen did, in a few labelled lines."""

import pandas as pd

from hsicscreen.results.queries import Queries
from hsicscreen.results.targets import are_leaks, coverage_notes
from hsicscreen.results.text import printable
from hsicscreen.store.manifest import Manifest

#: The most left-out variables that are named. Beyond that, this many reasons are counted.
NAMES_SHOWN = 3
#: The most leaks that are named, and the most features of a target.
_LEAKS_SHOWN, _FEATURES_SHOWN = 10, 5
_TAKEN_AS_INDEPENDENT = (
    "The version that made this screen took all samples as independent. If they are a series, or"
    " share subjects or relatives, run it again with --overwrite."
)


def facts(result: Queries) -> list[tuple[str, str]]:
    """The lines that the terminal, the notebook and the report all show."""
    manifest, variables, leaks = result.manifest, result.variables, result.leaks()
    settings, sampling = manifest.settings, manifest.sampling
    shape = f"{manifest.n_samples:,} samples × {manifest.n_variables:,} variables"
    if manifest.n_left is not None:
        shape += f" ({manifest.n_left:,} against {manifest.n_variables - manifest.n_left:,})"
    tests = f"{manifest.n_tests:,} pair{'' if manifest.n_tests == 1 else 's'}"
    if settings.get("cis") is not None:
        tests += f" at most {settings['cis']:,} bases apart"
    if untested := manifest.n_pairs - manifest.n_tests:
        tests += f"; {untested:,} more could not be tested"
    lines = {
        "Data": shape,
        **({"Samples": printable(sampling.description)} if sampling.relates else {}),
        **({"Leaks": _leaks(leaks)} if len(leaks) else {}),
        **_best_features(result, leaks),
        "Tests": tests,
        **({"Untested": _untested(manifest)} if manifest.untested else {}),
        "Discoveries": (
            f"{manifest.n_discoveries:,} at q <= {settings['alpha']:g}"
            f" ({settings['adjust'].upper()}, {settings['null']} null)"
        ),
        **_of_scan(result),
        "Statistic": _statistic(manifest),
    }
    if manifest.n_rows < manifest.n_pairs:
        lines["Rows kept"] = f"{manifest.n_rows:,}"
    if variables["left_out"].notna().any():
        lines["Left out"] = _left_out(variables)
    read_as = (("Read", printable(line)) for line in manifest.read_as)
    notes = (
        manifest.notes if manifest.format_version > 2 else [*manifest.notes, _TAKEN_AS_INDEPENDENT]
    )
    return [*read_as, *lines.items(), *(("Note", note) for note in notes)]


def _leaks(leaks: pd.DataFrame) -> str:
    clauses = []
    for (y, through), some in leaks.head(_LEAKS_SHOWN).groupby(["y", "through"], sort=False):
        names = ", ".join(f"{row.x} (r² {row.r2:.2f})" for row in some.itertuples())
        clauses.append(f"{through} give away {y}: {names}")
    if (more := len(leaks) - _LEAKS_SHOWN) > 0:
        clauses.append(f"and {more:,} more")
    return printable("; ".join(clauses))


def _best_features(result: Queries, leaks: pd.DataFrame) -> dict[str, str]:
    """Those that are no leaks."""
    if not result.manifest.ranks_by_r2 or result.genome_scan:
        return {}
    hits = result.stored.edges(len(leaks) + _FEATURES_SHOWN).read_pandas()
    hits = hits[~are_leaks(result.stored, hits, leaks)].head(_FEATURES_SHOWN)
    shown = result.stored.labels.shown(hits["x"])
    named = [
        shown[row.x]
        + f" for {row.y}" * (len(result.targets) > 1)
        + (f" (r² {row.r2_y:.2g}{note})" if pd.notna(row.r2_y) else f" (nhsic {row.nhsic:.2g})")
        for row, note in zip(hits.itertuples(), coverage_notes(result.stored, hits), strict=True)
    ]
    return {"Best": printable(", ".join(named))} if named else {}


def _untested(manifest: Manifest) -> str:
    least = manifest.settings["min_samples"]
    by_reason: dict[str, list[str]] = {}
    for pair in manifest.untested:
        reason = "one does not vary on the samples that they share"
        if pair.n < least:
            reason = f"they share under {least} samples; see --min-samples"
        else:
            reason += ", once adjusted" * (manifest.freedom is not None)
            reason += ", or both are the same in every series" * (manifest.sampling.n_series > 1)
        by_reason.setdefault(reason, []).append(f"{pair.x} × {pair.y}")
    clauses = [f"{', '.join(pairs)} ({reason})" for reason, pairs in by_reason.items()]
    if more := manifest.n_pairs - manifest.n_tests - len(manifest.untested):
        clauses.append(f"and {more:,} more")
    return printable("; ".join(clauses))


def _of_scan(result: Queries) -> dict[str, str]:
    manifest, lines = result.manifest, {}
    if manifest.n_leads is not None:
        lines["Leads"] = (
            f"{manifest.n_lead_discoveries:,} of {manifest.n_leads:,} traits at"
            f" q <= {manifest.settings['alpha']:g}, each over its window; see leads.parquet"
        )
    if result.genome_scan and manifest.n_tests:
        caveat = ", which true effects in the windows raise too" * (manifest.n_leads is not None)
        lines["Inflation"] = f"λ = {result.genomic_lambda:.2f}{caveat}"
    return lines


def _statistic(manifest: Manifest) -> str:
    estimator, kernel = manifest.estimator, manifest.settings["kernel"]
    if manifest.has_views:
        return f"multiscale test of ranks; nhsic from the gaussian kernel, {estimator} estimator"
    kernels = "best of three kernels" if manifest.has_three_kernels else f"{kernel} kernel"
    return f"{estimator} estimator, {kernels}"


def _left_out(variables: pd.DataFrame) -> str:
    rows = variables.dropna(subset="left_out")
    if len(rows) > NAMES_SHOWN:
        reasons = rows["left_out"].value_counts()
        counts = [f"{count:,} ({reason})" for reason, count in reasons[:NAMES_SHOWN].items()]
        others = [f"{reasons[NAMES_SHOWN:].sum():,} others"] * (len(reasons) > NAMES_SHOWN)
        return printable(", ".join(counts + others) + "; see variables.parquet")
    return printable(", ".join(f"{row.name} ({row.left_out})" for row in rows.itertuples()))
