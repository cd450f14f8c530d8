"""The commands that plan, run and watch a screen."""

from typing import Any

import click

import hsicscreen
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
def plan(table: str, **options: Any) -> None:
    """Estimate the pairs, memory, disk and time of a screen."""
    click.echo(hsicscreen.plan(table, **options))


@click.command(cls=SettingsCommand)
@click.argument("table")
@_config
@click.option("-o", "--out", metavar="DIR", required=True, help="The output folder.")
def run(table: str, out: str, **options: Any) -> None:
    """Test the pairs of TABLE's variables. The same command again resumes."""
    click.echo(hsicscreen.screen(table, out=out, **options).summary(), err=True)


@click.command()
@click.argument("directory", metavar="DIR")
@storage_options
def status(directory: str, storage: dict[str, Any]) -> None:
    """Show the progress of a running, stopped or finished screen.

    Exits with 1 if its run was stopped or killed, or failed.
    """
    from hsicscreen.files import location
    from hsicscreen.store.status import describe_status

    click.echo(text := describe_status(location(directory, storage)))
    if not text.startswith(("running", "complete")):
        raise SystemExit(1)
