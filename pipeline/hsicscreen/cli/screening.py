"""The commands that plan, run and watch a screen."""

from dataclasses import asdict
from typing import Any

import click

import hsicscreen
from hsicscreen.cli.answers import echo_json, json_option, outcome
from hsicscreen.cli.options import SettingsCommand, storage_options

_config = click.option(
    "--config", metavar="FILE", help="A TOML file of settings. Flags win over it."
)


@click.command()
@click.option("-o", "--out", metavar="DIR", default="hsicscreen-demo", help="The output folder.")
def demo(out: str) -> None:
    """Screen a made-up table with known answers."""
    from hsicscreen.demo import run_demo

    click.echo(run_demo(out))


@click.command(cls=SettingsCommand)
@click.argument("table")
@_config
@json_option
def plan(table: str, as_json: bool, **options: Any) -> None:
    """Estimate the pairs, memory, disk and time of a screen."""
    estimate = hsicscreen.plan(table, **options)
    if as_json:
        echo_json(**asdict(estimate))
    else:
        click.echo(estimate)


@click.command(cls=SettingsCommand)
@click.argument("table")
@_config
@click.option("-o", "--out", metavar="DIR", required=True, help="The output folder.")
@json_option
def run(table: str, out: str, as_json: bool, **options: Any) -> None:
    """Test the pairs of TABLE's variables. The same command again resumes."""
    result = hsicscreen.screen(table, out=out, **options)
    click.echo(result.summary(), err=True)
    if as_json:
        left_out = result.variables["left_out"].value_counts().to_dict()
        echo_json(**outcome(result.manifest), directory=result.directory, left_out=left_out)


@click.command()
@click.argument("directory", metavar="DIR")
@storage_options
@json_option
def status(directory: str, storage: dict[str, Any], as_json: bool) -> None:
    """Show the progress of a running, stopped or finished screen.

    Exits with 1 if its run was stopped or killed, or failed.
    """
    from hsicscreen.files import location
    from hsicscreen.store.status import read_status

    found = read_status(location(directory, storage))
    if as_json:
        echo_json(
            state=found.state,
            position=found.position and found.position.model_dump(),
            message=str(found),
            screen=found.manifest and outcome(found.manifest),
        )
    else:
        click.echo(found)
    if found.state not in ("running", "complete"):
        raise SystemExit(1)
