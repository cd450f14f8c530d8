"""The command line. Commands import what they need when they run, to keep `--help` quick."""

import atexit
import gc
import os
import signal
import sys
from typing import Any

import click

from hsicscreen import __version__
from hsicscreen.cli.answers import JSON_FLAG, echo_json
from hsicscreen.cli.screening import demo, plan, run, status
from hsicscreen.cli.viewing import compare, export, report, top
from hsicscreen.errors import InputError, RunError

_EXIT_FAILED = 1
_EXIT_BAD_INPUT = 2
_STOPPED = "Stopped. Run the same command to continue."
_OBJECTS_BETWEEN_COLLECTIONS = 30_000


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of use, not of the alphabet."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """End in one message and an exit code, never a traceback, unless it is a bug."""
        wants_json = JSON_FLAG in ctx.args

        def answer(kind: str, message: object) -> None:
            if wants_json:
                echo_json(error={"kind": kind, "message": str(message)})

        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, click.exceptions.Exit):
            raise  # click ends quietly when a reader such as `head` has had enough.
        except click.UsageError as error:
            answer("input", error.format_message())
            raise
        except (InputError, RunError, OSError) as error:
            answer("input" if isinstance(error, InputError) else "failed", error)
            click.echo(f"Error: {error}", err=True)
            ctx.exit(_EXIT_BAD_INPUT if isinstance(error, InputError) else _EXIT_FAILED)
        except Exception as error:
            answer("bug", repr(error))
            raise
        except KeyboardInterrupt:
            answer("stopped", _STOPPED)
            click.echo(_STOPPED, err=True)
            sys.stdout.flush()
            # A normal exit would wait for the running tasks, which can no longer write.
            os._exit(_EXIT_FAILED)
        finally:
            signal.signal(signal.SIGTERM, previous)


@click.group(
    "hsicscreen",
    cls=_Commands,
    commands=[demo, plan, run, status, top, compare, report, export],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="hsicscreen")
def main() -> None:
    """Find which variables of a wide table depend on each other, linearly or not."""
    # Imports and compiling make a million lasting objects. Searching those for cycles again and
    # again, and once more at exit, is a quarter of a small run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
