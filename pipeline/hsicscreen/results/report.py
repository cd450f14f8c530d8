"""One HTML page that holds all its own pictures and styles, and runs no script."""

import base64
import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.figure import Figure

from hsicscreen.errors import InputError
from hsicscreen.files import PathOrUrl
from hsicscreen.results.exports import destination
from hsicscreen.results.methods import methods_paragraph
from hsicscreen.results.plots import Plots
from hsicscreen.results.plots.canvas import grid, row_above_strips
from hsicscreen.results.plots.scans import LINKED
from hsicscreen.results.plots.significance import draw_histogram
from hsicscreen.results.plots.targets import bars_height
from hsicscreen.results.queries import Queries
from hsicscreen.results.summary import facts
from hsicscreen.results.text import display, printable, remarks
from hsicscreen.statistic.recipe import MOST_TESTED_RANK

#: Hits listed and hits plotted in each ranking, and left-out variables named for each reason.
LISTED = 20
PLOTTED = 12
NAMED = 30
#: Variables of the strongest pairs that are drawn over time.
OVER_TIME = 4
#: Loci of a genome scan that are drawn.
LOCI = 4
#: Targets that get a part of their own.
TARGETS = 4
#: A feature is redundant if another explains this much of it.
REDUNDANT_R2 = 0.8

#: Past this share of dependent pairs, a common cause is likelier than so many direct links.
#: A few discoveries can be a large share of a small table, and need no warning.
WIDESPREAD_SHARE = 0.2
WIDESPREAD_DISCOVERIES = 10

#: Text stays text in the pictures, so the browser's fonts draw names in any script.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "hsicscreen", "savefig.dpi": 160}


def write_report(result: Queries, path: PathOrUrl, data: Any, overwrite: bool) -> None:
    """Draw everything, whatever matplotlib style is in force, and fill in the template."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("hsicscreen.results", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with (
        destination(result, path, [".html"], overwrite) as temporary,
        style.context(["default", _STYLE]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        template, findings = "pairs.html", _findings
        if result.genome_scan:
            template, findings = "scan.html", _scan_findings
        elif result.targets:
            template, findings = "target.html", _target_findings
        page = templates.get_template(template).render(_words(result) | findings(result, data))
        result.stored.check()
        temporary.write_text(page, encoding="utf-8")


def _words(result: Queries) -> dict[str, Any]:
    manifest, variables = result.manifest, result.variables
    files = {role: Path(i.path).name for role, i in manifest.inputs.items() if i.path}
    share = manifest.n_discoveries / max(manifest.n_tests, 1)
    covariates = manifest.covariates or manifest.settings["covariates"]
    left_out = variables.groupby("left_out", sort=False, observed=True)["name"]
    return {
        "title": files.get("table", "a table"),
        "manifest": manifest,
        "facts": facts(result),
        "adjusts": result.stored.adjusts,
        "changes_values": result.stored.changes_values,
        "share": share,
        "widespread": share >= WIDESPREAD_SHARE
        and manifest.n_discoveries >= WIDESPREAD_DISCOVERIES,
        "left_out": [
            (reason, len(names), list(map(printable, names.head(NAMED))))
            for reason, names in left_out
        ],
        "settings": _spelled(files | manifest.settings | {"covariates": covariates}),
        "methods": methods_paragraph(manifest, result.stored.kept),
    }


def _findings(result: Queries, data: Any) -> dict[str, Any]:
    plot, sampling = Plots(result), result.manifest.sampling
    nonlinear, strongest = (result.top(LISTED, nonlinear=flag, data=data) for flag in (True, False))
    example = strongest if nonlinear.empty else nonlinear
    has_values = not example.empty and "unchecked" not in example.attrs
    edges = pd.concat([strongest, nonlinear]).drop_duplicates(["x", "y"])
    # These two pictures shrink to suit a small screen.
    heatmap_inches = np.interp(result.manifest.n_variables, [5, 40], [3.8, 7.4])
    network_inches = np.interp(len(edges), [3, 30], [2.8, 6.0])
    return {
        "nonlinear": _hits(result, nonlinear, data),
        "strongest": _hits(result, strongest, data),
        "missing": example.attrs.get("unchecked"),
        "versus_spearman": _picture(partial(plot.versus_spearman, hits=nonlinear), 8.0, 4.8),
        "heatmap": result.manifest.n_rows > 1
        and _picture(plot.heatmap, heatmap_inches + 1.2, heatmap_inches),
        "network": not edges.empty
        and _picture(partial(plot.network, hits=edges), 1.7 * network_inches, network_inches),
        "pvalues": _picture(plot.pvalues, 3.5, 3.1),
        "qq": _picture(plot.qq, 3.5, 3.1),
        "series": has_values and sampling.time and _series(plot, strongest, data),
        # Shuffles of samples that are not independent would show a null that is far too narrow.
        "null": has_values
        and not sampling.relates
        and _has_own_test(result, example.loc[0, ["x", "y"]])
        and _picture(partial(plot.null, example["x"][0], example["y"][0], data=data), 3.5, 3.1),
    }


def _has_own_test(result: Queries, names: pd.Series) -> bool:
    """Whether `hsic_test` repeats a pair's test. It cannot for sets, or for many categories."""
    pair = result.stored.kept[result.stored.kept["name"].isin(names)]
    is_mixed = (pair["kind"] == "categorical") & (pair["rank"] >= MOST_TESTED_RANK)
    return not (is_mixed | (pair["kind"] == "set")).any()


def _scan_findings(result: Queries, data: Any) -> dict[str, Any]:
    plot, scan = Plots(result), result.genome_scan
    assert scan is not None
    best, beyond = (result.top(LISTED, nonlinear=flag, check=False) for flag in (False, True))
    loci = best[[scan.variant, scan.trait]].head(LOCI).to_numpy()
    names = pd.concat([best, beyond])[["x", "y"]].to_numpy().ravel().tolist()
    for found in filter(None, (plot.locus_rows(*locus) for locus in loci)):
        names += [*found[0].index[:LINKED]]
    if names and data is None:  # Genotypes are slow to read, so one pass fetches all.
        with suppress(InputError):
            result.tested(names, None, None)
    strongest, nonlinear = (result.top(LISTED, nonlinear=flag, data=data) for flag in (False, True))
    leads = None if result.manifest.n_leads is None else result.leads().dropna(subset="pvalue")
    return {
        "strongest": _hits(result, strongest, data),
        "nonlinear": _hits(result, nonlinear, data),
        "missing": strongest.attrs.get("unchecked"),
        "manhattan": _picture(plot.manhattan, 10, 3.8),
        "loci": [_picture(partial(plot.locus, *locus, data=data), 5, 3.2) for locus in loci],
        "pvalues": _picture(plot.pvalues, 3.5, 3.1),
        "qq": _picture(plot.qq, 3.5, 3.1),
        "lead_pvalues": leads is not None
        and _picture(partial(draw_histogram, counts=leads.assign(count=1)), 3.5, 3.1),
    }


def _target_findings(result: Queries, data: Any) -> dict[str, Any]:
    plot, leaks = Plots(result), result.leaks()
    best = result.top(LISTED * TARGETS, check=False)
    names = pd.unique(np.array([*leaks["y"], *best["y"], *result.targets], object))[:TARGETS]
    groups, missing = None, None
    try:
        groups = result.groups(min_r2=REDUNDANT_R2, data=data) if len(best) > 1 else None
    except InputError as error:
        if data is not None:
            raise
        missing = str(error)
    rankings = {name: result.top(LISTED, involving=[name], data=data) for name in names}
    nonlinear = result.top(LISTED, nonlinear=True, data=data)
    return {
        "leaks": _leak_table(leaks.head(NAMED)),
        "n_leaks": len(leaks),
        "targets": [_target(result, name, hits, data) for name, hits in rankings.items()],
        "n_more": len(result.targets) - len(names),
        "groups": None if groups is None else _group_table(groups, result),
        "redundant_r2": REDUNDANT_R2,
        "nonlinear": _hits(result, nonlinear, data),
        "missing": missing or rankings[names[0]].attrs.get("unchecked"),
        "pvalues": _picture(plot.pvalues, 3.5, 3.1),
        "qq": _picture(plot.qq, 3.5, 3.1),
    }


def _target(result: Queries, name: str, hits: pd.DataFrame, data: Any) -> dict[str, Any]:
    plot, profiles, has_classes = Plots(result), None, False
    if not hits.empty and "unchecked" not in hits.attrs:
        figure, shown = Figure(layout="constrained"), hits.head(PLOTTED)
        axes = plot.profiles(shown, axes=grid(len(shown), figure).ravel(), data=data)
        profiles, has_classes = _embed(figure), bool(axes[0].patches)
    return {
        "name": printable(result.stored.labels.shown([name])[name]),
        "bars": _picture(partial(plot.ranking, name, LISTED), 9, bars_height(len(hits))),
        "profiles": profiles,
        "has_classes": has_classes,
        "table": display(hits),
        "remarks": remarks(hits, result.stored),
        "picture": None,
    }


def _leak_table(leaks: pd.DataFrame) -> pd.DataFrame:
    names = leaks[["x", "y"]].map(printable).set_axis(["feature", "target"], axis=1)
    return names.assign(**{"r²": leaks["r2"].map("{:.3f}".format), "through": leaks["through"]})


def _group_table(groups: pd.DataFrame, result: Queries) -> pd.DataFrame:
    shown = result.stored.labels.shown(groups["name"])
    members = groups[groups["name"] != groups["representative"]]
    rows = [
        (shown[name], ", ".join(f"{shown[row.name]} ({row.r2:.2f})" for row in some.itertuples()))
        for name, some in members.groupby("representative", sort=False)
    ]
    return pd.DataFrame(rows, columns=["feature", "explains (r²)"]).map(printable)


def _hits(result: Queries, hits: pd.DataFrame, data: Any) -> dict[str, Any]:
    picture = None
    if not hits.empty and "unchecked" not in hits.attrs:
        figure, plot = Figure(layout="constrained"), Plots(result)
        shows = ["raw", None] if plot.has_two_panels else [None]
        shown = hits.head(PLOTTED // len(shows))
        axes = grid(len(shown) * len(shows), figure).ravel()
        for k, show in enumerate(shows):
            plot.pairs(shown, show=show, axes=axes[k :: len(shows)], data=data)
        picture = _embed(figure)
    return {"table": display(hits), "remarks": remarks(hits, result.stored), "picture": picture}


def _series(plot: Plots, hits: pd.DataFrame, data: Any) -> str:
    names = pd.unique(hits[["x", "y"]].to_numpy().ravel())[:OVER_TIME]
    figure = Figure(layout="constrained")
    for ax in plot.series(*names, axes=row_above_strips(0, len(names), figure)[1], data=data):
        ax.label_outer()
    return _embed(figure)


def _picture(draw: Callable[..., object], width: float, height: float) -> str | None:
    """None for a plot that has only a message to show, or a heatmap of one row or column."""
    figure = Figure((width, height), layout="constrained")
    draw(ax=(ax := figure.add_subplot()))
    is_thin = any(min(image.get_size()) < 2 for image in ax.images)
    return _embed(figure) if ax.has_data() and not is_thin else None


def _embed(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _spelled(settings: dict[str, Any]) -> dict[str, str]:
    """Those that are set, as the command line takes them."""

    def spelled(value: Any) -> str:
        if isinstance(value, dict):
            return "; ".join(f"{key}={spelled(each)}" for key, each in value.items())
        return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    texts = {name: spelled(value) for name, value in settings.items() if value is not None}
    return {name: text for name, text in texts.items() if text}
