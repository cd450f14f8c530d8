"""Screens from Python: settings in, result out."""

from typing import TYPE_CHECKING, Any

from hsicscreen.errors import InputError
from hsicscreen.files import Location, PathOrUrl, cache, is_path, locations
from hsicscreen.files.temporary import TemporaryFolder
from hsicscreen.result import Result
from hsicscreen.run.cluster import is_remote
from hsicscreen.run.lazy import computed
from hsicscreen.run.planning import Plan, plan_screen
from hsicscreen.run.screen import run_screen
from hsicscreen.settings import Settings, resolve

if TYPE_CHECKING:
    from distributed import Client


def screen(
    table: Any,
    out: PathOrUrl | None = None,
    client: "Client | None" = None,
    *,
    config: PathOrUrl | None = None,
    **options: Any,
) -> Result:
    """Test every pair of a table's variables for dependence.

    Parameters
    ----------
    table : path, URL, DataFrame, array, sparse matrix, AnnData or Zarr group
        Samples in rows and variables in columns, unless ``variables_in="rows"``. A collection of
        Dask's or a lazy frame of Polars's is computed once, into a temporary folder.
    out : path or URL, optional
        The output folder. Calling again with the same one resumes the screen, or opens it if it is
        complete. By default, a temporary folder that lives as long as the result.
    client : distributed.Client, optional
        A cluster to run on, which stays open. By default, Dask's default client if there is one
        whose workers can see `out`, and otherwise this machine.
    config : path, optional
        A TOML file of options.
    **options
        Any option of ``hsicscreen run``, such as ``max_q=0.05``. These win over `config`.

    Returns
    -------
    Result

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> x, noise, other = np.random.default_rng(0).normal(size=(3, 200))
    >>> table = pd.DataFrame({"x": x, "y": x**2 + noise / 2, "other": other})
    >>> screen(table, max_q=0.01, progress=False).pairs()[["x", "y"]].to_numpy().tolist()
    [['x', 'y']]
    """
    tables, settings, directory = _inputs(table, options, config, out, client)
    if directory is not None:
        run_screen(tables, settings, directory, client)
        return Result(directory, tables, settings.storage_options)
    if is_remote(settings, client):
        raise InputError(
            "A remote cluster needs `out`, a bucket or a folder that every worker can see."
        )
    folder = TemporaryFolder()
    try:
        run_screen(tables, settings, folder.path, client)
        return Result(folder, tables, settings.storage_options)
    except BaseException:
        folder.remove()
        raise


def plan(table: Any, *, config: PathOrUrl | None = None, **options: Any) -> Plan:
    """Estimate a screen's pairs, ranks, memory, disk and time, without running it.

    It takes the table and options of `screen`, reads the table into a temporary folder, and times
    a small part of the work on this machine.

    Returns
    -------
    Plan
    """
    tables, settings, _ = _inputs(table, options, config)
    folder = TemporaryFolder()
    try:
        with cache.limited(settings.cache):
            return plan_screen(tables["table"], settings, folder.path)
    finally:
        folder.remove()


def _inputs(
    table: Any,
    options: dict[str, Any],
    config: PathOrUrl | None,
    out: PathOrUrl | None = None,
    client: "Client | None" = None,
) -> tuple[dict[str, Any], Settings, Location | None]:
    """The tables by role, the settings and the output folder."""
    settings = resolve(options, config)
    tables = {"table": table} | settings.tables
    named = {role: given for role, given in (tables | {"out": out}).items() if is_path(given)}
    found = locations(named, settings.storage_options)
    tables = computed({role: found.get(role, t) for role, t in tables.items()}, settings, client)
    settings = settings.model_copy(update={role: tables[role] for role in settings.tables})
    return tables, settings, found.get("out")
