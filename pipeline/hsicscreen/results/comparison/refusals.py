"""Screens that cannot be compared."""

import json
from typing import Any

from hsicscreen.errors import InputError
from hsicscreen.results.stored import StoredScreen

#: These change what a pair's estimates mean, or which pairs a cut screen would have held.
_SETTINGS = ("kernel", "bandwidth", "ranks", "estimator", "cis")
#: Under the others, one far value can move an estimate by any amount.
_BOUNDED_KERNELS = ("multiscale", "gaussian", "laplace")


def check_comparable(old: StoredScreen, new: StoredScreen) -> None:
    before, after = _meaning(old), _meaning(new)
    if differences := [
        f"{name} was {json.dumps(before[name])} and is {json.dumps(after[name])}"
        for name in before
        if before[name] != after[name]
    ]:
        raise InputError(
            f"These screens measure different things: {'; '.join(differences)}. Screen both tables"
            " with the same settings."
        )
    if before["kernel"] not in _BOUNDED_KERNELS:
        raise InputError(
            f"Screens with --kernel {before['kernel']} cannot be compared: nothing in them bounds"
            " how far sampling moves their estimates. Use the default kernel, gaussian or laplace."
        )
    for screen in (screen for screen in (old, new) if screen.manifest.has_three_kernels):
        raise InputError(
            f"The screen in {screen.path} is of format 1, whose multiscale kernel differs from pair"
            " to pair. Screen its table again."
        )


def _meaning(screen: StoredScreen) -> dict[str, Any]:
    settings, sampling = screen.manifest.settings, screen.manifest.sampling
    return {
        **{name: settings.get(name) for name in _SETTINGS},
        "strata": sorted(settings["strata"]),
        "covariates": sorted(screen.manifest.covariates or settings["covariates"]),
        **{name: getattr(sampling, name) for name in ("time", "subject", "kinship", "sex")},
    }
