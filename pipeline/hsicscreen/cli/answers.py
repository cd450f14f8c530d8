"""Answers as JSON, for the programs that run the commands."""

import json
import math
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import pandas as pd

    from hsicscreen.store.manifest import Manifest

JSON_FLAG = "--json"
json_option = click.option(
    JSON_FLAG, "as_json", is_flag=True, help="Write the answer, or the error, as JSON."
)


def echo_json(**answer: Any) -> None:
    """One object on one line, in ASCII."""
    click.echo(json.dumps(_finite(answer), allow_nan=False, default=str))


def records(frame: "pd.DataFrame") -> list[dict[str, Any]]:
    """An object for each row. A float32 keeps only the digits that it has."""
    short = dict.fromkeys(frame.select_dtypes("float32"), str)
    plain = frame.astype(short).astype(dict.fromkeys(short, float)).astype(object)
    return plain.where(frame.notna(), None).to_dict("records")


def outcome(manifest: "Manifest") -> dict[str, Any]:
    """A screen's record, without what only a resumed run needs."""
    return manifest.model_dump(mode="json", exclude={"format", "layout", "overwrites", "error"})


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    value = value.item() if hasattr(value, "item") else value  # NumPy's scalars.
    return None if isinstance(value, float) and not math.isfinite(value) else value
