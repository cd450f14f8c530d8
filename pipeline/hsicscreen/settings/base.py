"""What every group of settings shares."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Group(BaseModel):
    """Settings on one subject. A field's description is its help text."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def _as_names(value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    if isinstance(value, str):
        return tuple(name.strip() for name in value.split(",") if name.strip())
    return tuple(map(str, value if hasattr(value, "__iter__") else [value]))


#: A list of names, or one string of them with commas between.
Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]
