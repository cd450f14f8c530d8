"""The commands that plan, run and watch a screen."""

from pathlib import Path
from typing import Any

import click

import hsicscreen
from hsicscreen.cli.options import SettingsCommand
from hsicscreen.store.paths import local_path

_config = click.option(
    "--config", metavar="FILE", help="A TOML file of settings. Flags win over it."
)


@click.command()
@click.option(
    "-o", "--out", type=Path, metavar="DIR", default="hsicscreen-demo", help="The output folder."
)
def demo(out: Path) -> None:
    """Screen a made-up table with known answers."""
    from hsicscreen.demo import run_demo

    click.echo(run_demo(out))


@click.command(cls=SettingsCommand)
@click.argument("table", type=Path)
@_config
def plan(table: Path, **options: Any) -> None:
    """Estimate the pairs, memory, disk and time of a screen."""
    click.echo(hsicscreen.plan(table, **options))


@click.command(cls=SettingsCommand)
@click.argument("table", type=Path)
@_config
@click.option("-o", "--out", type=Path, metavar="DIR", required=True, help="The output folder.")
def run(table: Path, out: Path, **options: Any) -> None:
    """Test the pairs of TABLE's variables. The same command again resumes."""
    click.echo(hsicscreen.screen(table, out=out, **options).summary(), err=True)


@click.command()
@click.argument("directory", type=Path, metavar="DIR")
def status(directory: Path) -> None:
    """Show the progress of a running, stopped or finished screen.

    Exits with 1 if its run was stopped or killed, or failed.
    """
    from hsicscreen.store.status import describe_status

    click.echo(text := describe_status(local_path(directory)))
    if not text.startswith(("running", "complete")):
        raise SystemExit(1)
