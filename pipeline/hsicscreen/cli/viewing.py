"""The commands that read a finished screen."""

from collections.abc import Callable
from typing import Any

import click

import hsicscreen
from hsicscreen.cli.answers import echo_json, json_option, records
from hsicscreen.cli.options import storage_options
from hsicscreen.errors import InputError

_SELECTION = ("n", "nonlinear", "involving", "max_q", "min_nhsic", "distinct_labels")

#: What can be exported, with the suffix that it gets by default and the options that it takes.
_EXPORTS = {
    "edges": (".csv", _SELECTION),
    "nodes": (".csv", _SELECTION),
    "graphml": (".graphml", _SELECTION),
    "matrix": (".csv", ("column", "involving")),
    "groups": (".csv", ("min_nhsic", "min_r2")),
    "leads": (".csv", ("max_q",)),
}

_directory = click.argument("directory", metavar="DIR")
_data = click.option("--data", metavar="TABLE", help="The input, if it has moved.")
_overwrite = click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")


def _selection(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--distinct-labels", is_flag=True, help="Skip pairs that share a label."),
        click.option("--min-nhsic", type=float, help="Only pairs at least this strong."),
        click.option("--max-q", type=float, help="The largest q; by default the screen's alpha."),
        click.option(
            "--variable",
            "involving",
            metavar="NAME",
            multiple=True,
            help="Only pairs with this variable. Repeat it for several.",
        ),
        click.option(
            "--nonlinear",
            is_flag=True,
            help="Go by the dependence that no monotone trend explains.",
        ),
    ):
        command = option(command)
    return command


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in options.items() if v is not None and v is not False and v != ()}


@click.command()
@_directory
@click.option("-n", type=int, default=20, show_default=True, help="How many to show.")
@_selection
@_data
@click.option("--every-pair", is_flag=True, help="In a genome scan, not only leads or peaks.")
@click.option("--no-check", is_flag=True, help="Do not reread the input to mark fragile hits.")
@storage_options
@json_option
def top(directory: str, storage: dict, no_check: bool, as_json: bool, **options: Any) -> None:
    """Show the strongest discoveries. In a genome scan, one for each trait or locus."""
    from hsicscreen.results.text import display, remarks

    result = hsicscreen.load(directory, storage)
    hits = result.top(check=not no_check, **_given(options))
    lines = remarks(hits, result.stored)
    kept = result.manifest.settings["max_q"] or 1
    if (options["max_q"] or 0) > kept and "n_tests" not in hits:
        lines.append(f"The screen itself kept only the pairs with q <= {kept:g}.")
    if as_json:
        echo_json(pairs=records(hits), remarks=lines)
    elif not hits.empty:
        click.echo(display(hits).to_string(index=False))
    for line in lines:
        click.echo(line, err=True)


@click.command()
@click.argument("old")
@click.argument("new")
@click.option("--fail-on-change", is_flag=True, help="Exit with 1 if anything changed.")
@click.option(
    "--alpha", type=float, default=0.05, show_default=True, help="The chance of any false report."
)
@click.option("-n", type=int, help="How many to show; by default 20, or 10,000 with --json.")
@storage_options
@json_option
def compare(
    old: str, new: str, fail_on_change: bool, storage: dict, as_json: bool, **options: Any
) -> None:
    """Show what changed between two screens, by more than sampling explains."""
    screens = (hsicscreen.load(each, storage) for each in (old, new))
    found = hsicscreen.compare(*screens, **_given(options))
    if as_json:
        frames = {"variables": records(found.variables), "pairs": records(found.pairs)}
        echo_json(changed=found.changed, **vars(found) | frames)
    else:
        click.echo(found.summary(**_given({"n": options["n"]})))
    if fail_on_change and found.changed:
        raise SystemExit(1)


@click.command()
@_directory
@click.option("-o", "--out", metavar="FILE", help="By default DIR/report.html.")
@_data
@_overwrite
@storage_options
def report(
    directory: str, storage: dict, out: str | None, data: str | None, overwrite: bool
) -> None:
    """Write one self-contained HTML page of the findings."""
    path = hsicscreen.load(directory, storage).report(out, data=data, overwrite=overwrite)
    click.echo(f"Wrote {path}", err=True)


@click.command()
@_directory
@click.argument("what", type=click.Choice(list(_EXPORTS)), default="edges")
@click.option("-o", "--out", metavar="FILE", help="By default edges.csv and so on.")
@click.option("-n", type=int, help="Only the n strongest pairs.")
@_selection
@click.option("--min-r2", type=float, help="Group variables that another explains this much of.")
@click.option("--column", help="What the matrix holds; by default nhsic.")
@_overwrite
@storage_options
def export(
    directory: str, storage: dict, what: str, out: str | None, overwrite: bool, **options: Any
) -> None:
    """Write the discoveries for other programs.

    \b
    edges, nodes  tables for Cytoscape
    graphml       the same network in one file
    matrix        one column of all pairs, or of those among each --variable
    groups        redundant variables, alike to --min-nhsic (by default 0.8) or --min-r2
    leads         under --cis, each trait's best variant: all, or up to --max-q

    Tables are CSV, TSV or Parquet, as FILE's suffix says.
    """
    suffix, accepted = _EXPORTS[what]
    options = _given(options)
    for option in export.params:
        if option.name in options and option.name not in accepted:
            raise InputError(f"{option.opts[0]} does not apply to {what}.")
    if what == "matrix":
        options["variables"] = options.pop("involving", None)
    result = hsicscreen.load(directory, storage)
    file = result.stored.location(out or ("network" if what == "graphml" else what) + suffix)
    count = getattr(result.export, what)(file, overwrite=overwrite, **options)
    click.echo(f"Wrote {count:,} {'edges' if what == 'graphml' else 'rows'} to {file}", err=True)
