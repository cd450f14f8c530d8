"""Flags made from the settings model, so that each is declared once."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

import click
from click.core import ParameterSource

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

#: A table of settings, which only a config file can hold.
_FILE_ONLY = ("cluster",)
#: By the name of a setting, or else of its type.
_METAVARS = {
    "against": "TABLE",
    "samples": "TABLE",
    "annotations": "TABLE",
    "where": "NAME=A,B",
    "kinship": "FILE",
    "sets": "FILE",
    "cis": "DISTANCE",
    "scheduler": "ADDRESS",
    "wait": "SECONDS",
    "int": "N",
    "float": "NUMBER",
    "ByteSize": "SIZE",
    "Path": "FILE",
    "tuple": "A,B",
    "dict": "KEY=VALUE",
    "str": "NAME",
}


def _storage_options(_ctx: click.Context, _param: click.Parameter, pairs: tuple[str, ...]) -> Any:
    from hsicscreen.settings.resources import as_storage_options

    return as_storage_options(pairs)


#: For the commands that read a screen. The others have it among the settings.
storage_options = click.option(
    "--storage-options",
    "storage",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_storage_options,
    help="An option of fsspec for URLs, such as anon=true. Repeatable.",
)


class SettingsCommand(click.Command):
    """A command with a flag for every setting. It passes on only those that were given."""

    @cached_property
    def _sections(self) -> dict[str, list[click.Parameter]]:
        from hsicscreen.settings.model import GROUPS

        return {
            str(group.__doc__): [
                _flag(name, field)
                for name, field in group.model_fields.items()
                if name not in _FILE_ONLY
            ]
            for group in GROUPS
        }

    @property
    def _flags(self) -> list[click.Parameter]:
        return [flag for flags in self._sections.values() for flag in flags]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), *self._flags]

    def invoke(self, ctx: click.Context) -> Any:
        for name in (str(flag.name) for flag in self._flags):
            if ctx.get_parameter_source(name) is not ParameterSource.COMMANDLINE:
                del ctx.params[name]
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own: list[click.Parameter] = [
            param for param in super().get_params(ctx) if isinstance(param, click.Option)
        ]
        for title, params in ({"Options": own} | self._sections).items():
            with formatter.section(title):
                formatter.write_dl([row for p in params if (row := p.get_help_record(ctx))])


def _flag(name: str, field: "FieldInfo") -> click.Option:
    """Values stay text: the model parses them, with the same messages as for a config file."""
    flag = name.replace("_", "-")
    if field.annotation in (bool, bool | None):
        return click.Option([f"--{flag}/--no-{flag}"], help=_help(field), default=None)
    return click.Option(
        [f"--{flag}"],
        metavar=_metavar(name, field.annotation),
        help=_help(field),
        multiple=get_origin(field.annotation) is dict,
    )


def _help(field: "FieldInfo") -> str:
    if field.default is None or field.default is False or field.default in ((), {}):
        return str(field.description)
    return f"{field.description} [default: {'on' if field.default is True else field.default}]"


def _metavar(name: str, annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return "|".join(get_args(annotation))
    kinds = [getattr(kind, "__name__", "") for kind in (annotation, *get_args(annotation))]
    return next((_METAVARS[key] for key in (name, *kinds) if key in _METAVARS), "TEXT")
