"""The settings of a screen, and how a config file and options combine into them."""

import difflib
import tomllib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import ValidationError, model_validator

from hsicscreen.errors import InputError
from hsicscreen.files import Location, PathOrUrl, location
from hsicscreen.settings.reading import GENOTYPES, TABLE_SETTINGS, Reading
from hsicscreen.settings.resources import Resources
from hsicscreen.settings.testing import Testing

GROUPS = (Reading, Testing, Resources)


class Settings(Resources, Testing, Reading):
    """Everything that a user can set."""

    @model_validator(mode="before")
    @classmethod
    def _spell_as_flags(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Every flag is also a keyword, and so is --no-early-stop."""
        if isinstance(options.get("no_early_stop"), bool):
            options = dict(options)
            options.setdefault("early_stop", not options.pop("no_early_stop"))
        return options

    @model_validator(mode="before")
    @classmethod
    def _let_a_bandwidth_name_its_kernel(cls, options: dict[str, Any]) -> dict[str, Any]:
        return options if options.get("bandwidth") is None else {"kernel": "gaussian", **options}

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.bandwidth is not None and self.kernel not in ("gaussian", "laplace"):
            raise ValueError(f"the {self.kernel} kernel takes no bandwidth")
        if self.relating and self.independent_samples:
            raise ValueError(f"--independent-samples contradicts --{self.relating[0]}")
        if "kinship" in self.relating[1:]:
            raise ValueError(f"--kinship cannot be combined with --{self.relating[0]}")
        if self.sets is not None and self.cis is not None:
            raise ValueError("--sets cannot be combined with --cis, since a set has no position")
        adjusted = ["strata or covariates"] * bool(self.strata or self.covariates)
        adjusted += [f"--{name}" for name in self.relating]
        if adjusted and (conflict := self.conflict_with(adjusted[0])):
            raise ValueError(conflict)
        return self

    @property
    def has_r2(self) -> bool:
        return bool(self.target) if self.r2 is None else self.r2

    @property
    def ranks_by_r2(self) -> bool:
        """Whether a pair's strength is how far x determines y, and not its nhsic."""
        return self.has_r2 and bool(self.target)

    def conflict_with(self, adjustment: str) -> str | None:
        """Why the estimator or the null cannot serve for samples that are adjusted, if so."""
        if self.estimator == "unbiased":
            return (
                f"no estimator is unbiased with {adjustment};"
                " use the biased estimator, which gives the same p-values"
            )
        if self.null == "bootstrap":
            return (
                f"the bootstrap does not hold its level with {adjustment}; use --null permutation"
            )
        return None

    def recorded(self) -> dict[str, Any]:
        """The settings that decide the rows, as JSON values. Tables go by their fingerprints."""
        plain = self.model_dump(mode="json", exclude={*Resources.model_fields, *TABLE_SETTINGS})
        return plain | {"kinship": GENOTYPES if self.computes_kinship else None}


def resolve(options: Mapping[str, Any], config: PathOrUrl | None = None) -> Settings:
    """Validate options, which win over those of the TOML file `config`.

    Examples
    --------
    >>> resolve({"covariates": "age,sex"}).covariates
    ('age', 'sex')
    """
    from_file = {} if config is None else _read_config(location(config))
    try:
        return Settings(**{**from_file, **options})
    except ValidationError as error:
        raise InputError(" ".join(map(_explain, error.errors()))) from None


def _read_config(path: Location) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the config file {path}: {error}") from None
    return {key.replace("-", "_"): value for key, value in document.items()}


def _explain(problem: Mapping[str, Any]) -> str:
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(name, Settings.model_fields, n=1)
        return f"Unknown setting {name!r}." + (f" Did you mean {close[0]!r}?" if close else "")
    reason = problem["msg"].removeprefix("Value error, ")
    if not name:
        return f"Bad settings: {reason}."
    if name.startswith("storage_options") or "://" in repr(problem["input"]):  # It may be secret.
        return f"Bad setting {name}: {reason.rstrip('.')}."
    return f"Bad setting {name} = {problem['input']!r}: {reason}."
