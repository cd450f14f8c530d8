"""From a user's tables to a study."""

from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.files import Location
from hsicscreen.settings import Settings
from hsicscreen.tables.annotations import joined
from hsicscreen.tables.filters import Sieve
from hsicscreen.tables.indicators import indicated
from hsicscreen.tables.inputs import open_inputs
from hsicscreen.tables.leaks import searched_targets
from hsicscreen.tables.names import listed
from hsicscreen.tables.serial import refuse_serial
from hsicscreen.tables.sets.gathering import gathered
from hsicscreen.tables.sharing import Readers
from hsicscreen.tables.sides import Roster
from hsicscreen.tables.study import Study


def ingest(
    table: Any, settings: Settings, directory: Location, readers: Readers | None = None
) -> Study:
    """Read, match and filter the tables, and write the kept variables into `directory`."""
    beside = directory if isinstance(directory, Path) else None
    with TemporaryDirectory(dir=beside, ignore_cleanup_errors=True) as scratch:
        inputs = open_inputs(table, settings, Path(scratch))
        sides, design = inputs.sides, inputs.design
        n_samples = int(design.is_kept.sum())
        relations = design.relations(inputs.kinship_matrix())
        targets, pieces = searched_targets(sides), list[Any]()
        sieves = [
            Sieve(side, design.used, readers or Readers(), targets * side.is_first)
            for side in sides
        ]
        by_side = []
        for sieve, indicators in zip_longest(sieves, inputs.indicators):
            pieces += sieve.save(directory, len(pieces))
            by_side.append([sieve.listing()])
            if indicators is not None:
                gappy = indicators if indicators.is_target else sieve.worth_indicating(indicators)
                pieces += (own := Sieve(gappy, {}, Readers())).save(directory, len(pieces))
                by_side[-1].append(_without_empty(own.listing(), settings))
        listings = [joined(parts) if parts[1:] else parts[0] for parts in by_side]
        listings, values, sets, notes = gathered(sides, listings, pieces, directory)
    for side, listing in zip(sides, listings, strict=True):
        _check_enough_kept(side, listing, needed=2 if len(sides) == 1 else 1)
    lost, members = listings[-1].dropna(subset="left_out"), sides[-1].names[sides[-1].are_replaced]
    lost = lost[sides[-1].is_target & ~lost["name"].isin(members)].itertuples()
    notes += tuple(f"The target {target.name!r} is left out: {target.left_out}." for target in lost)
    study = Study(
        variables=joined(listings),
        values=values,
        sets=sets,
        n_samples=n_samples,
        n_left=int(listings[0].left_out.isna().sum()) if len(sides) == 2 else None,
        strata=design.strata,
        covariates=design.covariates,
        covariate_is_categorical=design.covariate_is_categorical,
        covariate_names=tuple(design.used["used as a covariate"]),
        relations=relations,
        sampling=design.sampling,
        leaks=tuple(sorted(sieves[0].leaks, key=lambda leak: -leak[2])),
        read_as=inputs.read_as,
        notes=(*inputs.notes, *notes),
        warnings=inputs.warnings,
    )
    if not settings.independent_samples:
        refuse_serial(study, design.dates)
    return study


def _without_empty(listing: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Of indicators: one that is the same for all samples is listed only if it is a target."""
    listing = listing.assign(gaps_of=pd.array(indicated(listing["name"].to_numpy()), "string"))
    return listing[(listing["left_out"] != "constant") | listing["name"].isin(settings.target)]


def _check_enough_kept(side: Roster, listing: pd.DataFrame, needed: int) -> None:
    if (n_kept := listing.left_out.isna().sum()) >= needed:
        return
    found = f"{'only one' if n_kept else 'no'} {'target' if side.is_target else 'variable'}"
    reasons = "; ".join(
        f"{listed(names.to_numpy())} ({reason})"
        for reason, names in listing.groupby("left_out").name
    )
    raise InputError(
        f"There is no pair to test: {side.view.table.title} has {found} that can be used."
        + (f" Left out: {reasons}." if reasons else "")
    )
