"""Screens from Python: settings in, result out."""

from os import PathLike
from typing import TYPE_CHECKING, Any

from hsicscreen.errors import InputError
from hsicscreen.result import Result
from hsicscreen.run.cluster import is_remote
from hsicscreen.run.lazy import computed
from hsicscreen.run.planning import Plan, plan_screen
from hsicscreen.run.screen import run_screen
from hsicscreen.settings import Settings, resolve
from hsicscreen.store.paths import local_path
from hsicscreen.store.temporary import TemporaryFolder

if TYPE_CHECKING:
    from distributed import Client


def screen(
    table: Any,
    out: str | PathLike[str] | None = None,
    client: "Client | None" = None,
    *,
    config: str | PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Test every pair of a table's variables for dependence.

    Parameters
    ----------
    table : path, DataFrame, array, sparse matrix, AnnData or Zarr group
        Samples in rows and variables in columns, unless ``variables_in="rows"``. A collection of
        Dask's or a lazy frame of Polars's is computed once, into a temporary folder.
    out : path, optional
        The output folder. Calling again with the same one resumes the screen, or opens it if it is
        complete. By default, a temporary folder that lives as long as the result.
    client : distributed.Client, optional
        A cluster to run on, which stays open. By default, threads of this process.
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
    tables, settings = _inputs(table, options, config, client)
    if out is not None:
        run_screen(tables, settings, local_path(out), client)
        return Result(out, tables)
    if is_remote(settings, client):
        raise InputError("A remote cluster needs `out`, a folder that every worker can see.")
    folder = TemporaryFolder()
    try:
        run_screen(tables, settings, folder.path, client)
        return Result(folder, tables)
    except BaseException:
        folder.remove()
        raise


def plan(table: Any, *, config: str | PathLike[str] | None = None, **options: Any) -> Plan:
    """Estimate a screen's pairs, ranks, memory, disk and time, without running it.

    It takes the table and options of `screen`, reads the table into a temporary folder, and times
    a small part of the work on this machine.

    Returns
    -------
    Plan
    """
    tables, settings = _inputs(table, options, config)
    folder = TemporaryFolder()
    try:
        return plan_screen(tables["table"], settings, folder.path)
    finally:
        folder.remove()


def _inputs(
    table: Any,
    options: dict[str, Any],
    config: str | PathLike[str] | None,
    client: "Client | None" = None,
) -> tuple[dict[str, Any], Settings]:
    """The tables by role, and the settings. Paths are made absolute, for the workers' sake."""
    settings = resolve(options, None if config is None else local_path(config))
    given = {"table": table} | settings.tables
    tables = {
        role: local_path(value).absolute() if isinstance(value, str | PathLike) else value
        for role, value in given.items()
    }
    tables = computed(tables, settings, client)
    return tables, settings.model_copy(update={role: tables[role] for role in settings.tables})
