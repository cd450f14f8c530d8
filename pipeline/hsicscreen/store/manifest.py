"""manifest.json: what a screen is, and how far it has come."""

import json
import uuid
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError, field_validator

from hsicscreen.errors import InputError
from hsicscreen.files import Location
from hsicscreen.settings import resolve
from hsicscreen.settings.reading import names_a_file
from hsicscreen.settings.sampling import Sampling
from hsicscreen.store.atomic import atomic, sync
from hsicscreen.store.contents import INCOMING, MANIFEST

#: Format 1 lacks `read_as`, `covariates` and `freedom`, and its multiscale test is another one.
#: Formats 1 and 2 lack every later field, and know only numbers and categories.
FORMAT_VERSION = 3


def locate(directory: Location, name: str) -> Location:
    """Where a file of the folder's screen lies, even if its run died while renaming it."""
    incoming = directory / INCOMING / name
    return incoming if isinstance(incoming, Path) and incoming.exists() else directory / name


class Input(BaseModel):
    """One table that was read. A table passed from memory has no path, nor a URL its secrets."""

    path: str | None
    fingerprint: str


class GapLeak(BaseModel):
    """A variable whose gaps nearly determine a target. It may have been left out."""

    variable: str
    target: str
    #: The share of the variance of "is missing" that lies between the target's classes.
    r2: float


class UntestedPair(BaseModel):
    x: str
    y: str
    #: The samples that they share.
    n: int


class Manifest(BaseModel):
    """The record of one screen."""

    format: Literal["hsicscreen"]
    format_version: int = FORMAT_VERSION
    #: "publishing" is for stores, and for format 1.
    state: Literal["running", "stopped", "failed", "publishing", "complete"] = "running"
    error: str | None = None
    #: Names the scratch directory, so that no two screens in one folder ever share a path.
    id: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern="^[0-9a-f]{32}$")
    #: Whether the command that began it had --overwrite.
    overwrites: bool = False
    #: `Settings.recorded()`.
    settings: dict[str, Any]
    estimator: str
    seed: int
    #: By role: table, against, samples.
    inputs: dict[str, Input]
    versions: dict[str, str]
    n_samples: int = 0
    #: Variables kept, on both sides together, and those of the first side if there are two.
    n_variables: int = 0
    n_left: int | None = None
    n_pairs: int = 0
    n_tests: int = 0
    n_discoveries: int = 0
    n_rows: int = 0
    #: Under --cis with two sides: the traits that were tested, and those that are discoveries.
    n_leads: int | None = None
    n_lead_discoveries: int | None = None
    #: Whether pairs have `r2_y` and `r2_x`. Formats 1 and 2 have neither.
    has_r2: bool = False
    #: Strongest first.
    gap_leaks: list[GapLeak] = []
    #: The first few of the pairs that could not be tested.
    untested: list[UntestedPair] = []
    #: What was taken for IDs, samples and annotations: a line for each table.
    read_as: list[str] = []
    #: The covariates by name, where `settings` may hold patterns.
    covariates: list[str] = []
    #: Times, subjects, kinship and sex, whether `settings` names them or the tables showed them.
    sampling: Sampling = Sampling()
    #: Degrees of freedom that strata and covariates leave the samples. None without either.
    freedom: int | None = None
    notes: list[str] = []
    #: Block sizes and shards, which depend only on the data and `settings`.
    layout: dict[str, Any] = {}
    #: Seconds by stage.
    timings: dict[str, float] = {}

    @field_validator("settings")
    @classmethod
    def _list_the_strata(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """Formats 1 and 2 have one name, or null."""
        strata = settings.get("strata") or []
        return settings | {"strata": [strata] if isinstance(strata, str) else strata}

    @field_validator("settings")
    @classmethod
    def _name_no_file(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """Others may write a manifest, and its settings are used to read the input again."""
        if names_a_file(settings):
            raise ValueError("a screen records its files among its inputs")
        return settings

    @property
    def is_publishing(self) -> bool:
        """Whether the screen lies whole in scratch, and is being copied into place."""
        return self.state == "publishing" and self.format_version > 1

    @property
    def is_whole(self) -> bool:
        return self.state == "complete" or self.is_publishing

    @property
    def ranks_by_r2(self) -> bool:
        """See `Settings.ranks_by_r2`."""
        return self.has_r2 and bool(self.settings.get("target"))

    @property
    def has_views(self) -> bool:
        """Whether its test is the seven views of rank polynomials."""
        return self.settings.get("kernel") == "multiscale" and self.format_version > 1

    @property
    def has_three_kernels(self) -> bool:
        """Whether its test, and each pair's estimates, are the best of three kernels."""
        return self.settings.get("kernel") == "multiscale" and not self.has_views

    def differences(self, other: "Manifest") -> list[str]:
        """Why `other` would not give this screen's rows, a line for each reason."""
        defaults = resolve({}).recorded()  # For the settings that are newer than a manifest.
        lines = [
            f"{name}: was {json.dumps(was)}, now {json.dumps(now)}"
            for name, was, now in _changes(defaults | self.settings, defaults | other.settings)
        ]
        if self.has_three_kernels and other.has_views:
            lines.append("kernel: multiscale was the best of three kernels, and is now seven views")
        for role, was, now in _changes(self._fingerprints(), other._fingerprints()):
            change = "other contents than before" if was and now else "removed" if was else "added"
            lines.append(f"{role}: {change}")
        was, now = self.versions.get("hsicscreen"), other.versions.get("hsicscreen")
        if self.state != "complete" and was != now:
            lines.append(f"hsicscreen: begun by version {was}, and this is {now}")
        return lines

    def _fingerprints(self) -> dict[str, str]:
        return {role: table.fingerprint for role, table in self.inputs.items()}

    def as_json(self) -> str:
        return self.model_dump_json(indent=2)

    def write(self, directory: Path) -> None:
        with atomic(directory / MANIFEST) as temporary:
            temporary.write_text(self.as_json(), encoding="utf-8")
            sync(temporary)

    @classmethod
    def read(cls, directory: Location) -> "Manifest":
        try:
            manifest = cls.model_validate_json(locate(directory, MANIFEST).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            raise InputError(f"{directory} does not hold a screen.") from None
        if manifest.format_version > FORMAT_VERSION:
            raise InputError(f"{directory} was written by a newer hsicscreen. Upgrade to open it.")
        return manifest


def _changes(before: dict[str, Any], after: dict[str, Any]) -> list[tuple[str, Any, Any]]:
    entries = ((name, before.get(name), after.get(name)) for name in before | after)
    return [(name, was, now) for name, was, now in entries if was != now]
