"""Settings that say where a screen runs. None of them changes its rows."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ByteSize, Field, model_validator

from hsicscreen.errors import InputError
from hsicscreen.settings.base import Group

#: These go into the header of a job script, where a space or a new line would start something else.
Word = Annotated[str, Field(pattern=r"^[\w.,:@/+=-]+$")]
OneLine = Annotated[str, Field(pattern=r"^[^\r\n]*$")]


def as_storage_options(given: Any) -> dict[str, Any]:
    """Dots nest a key, and true, false and what is in braces are read as JSON.

    Examples
    --------
    >>> as_storage_options(["s3.anon=true", "s3.profile=007"])
    {'s3': {'anon': True, 'profile': '007'}}
    """
    if given is None or isinstance(given, Mapping):
        return dict(given or {})
    options: dict[str, Any] = {}
    for pair in given if isinstance(given, list | tuple) else [given]:
        name, equals, value = str(pair).partition("=")
        *above, last = name.split(".")
        table = options
        for key in above:
            table = table.setdefault(key, {}) if isinstance(table, dict) else table
        if not (last and equals and isinstance(table, dict)):
            raise InputError("Give each storage option once, as KEY=VALUE.")
        if value.lower() in ("true", "false") or value.startswith("{"):
            with suppress(ValueError):
                value = json.loads(value if value.startswith("{") else value.lower())
        table[last] = value
    return options


StorageOptions = Annotated[dict[str, Any], BeforeValidator(as_storage_options)]


class BatchCluster(Group):
    """The `[cluster]` table of a config file: workers that a batch queue starts."""

    kind: Literal["slurm", "pbs", "sge", "lsf"]
    jobs: int = Field(ge=1, description="Jobs to keep in the queue; each is one worker.")
    cores: int = Field(ge=1, description="Cores of each job.")
    memory: ByteSize = Field(gt=0, description="Memory of each job.")
    walltime: Word | None = Field(None, description="Each job's time limit, or the queue's own.")
    queue: Word | None = Field(None, description="The queue or partition.")
    account: Word | None = Field(None, description="The account or project to charge.")
    directives: tuple[OneLine, ...] = Field((), description="More options for the script's header.")
    prologue: tuple[str, ...] = Field((), description="Shell commands to run before the worker.")
    interface: Word | None = Field(None, description="The network interface to use, such as ib0.")
    host: Word | None = Field(None, description="The address that the scheduler listens on.")
    log_directory: Word | None = Field(None, description="Where the jobs' own output goes.")

    @property
    def time_limit(self) -> str | None:
        """`walltime` as the queue takes it. LSF has no seconds, and reads [hours:]minutes."""
        clock = re.fullmatch(r"(\d+):(\d+):(\d+)", self.walltime or "")
        if self.kind != "lsf" or not clock:
            return self.walltime
        hours, minutes, seconds = map(int, clock.groups())
        minutes += 60 * hours + math.ceil(seconds / 60)
        return f"{minutes // 60}:{minutes % 60:02}"


class Resources(Group):
    """Resources"""

    workers: int | None = Field(None, ge=1, description="Tasks at once; by default one per core.")
    memory: ByteSize | None = Field(None, gt=0, description="Most memory to use, such as 4GB.")
    processes: bool = Field(False, description="Run local workers as processes, not threads.")
    dashboard: bool = Field(False, description="Serve Dask's dashboard on 127.0.0.1.")
    scheduler: str | None = Field(None, description="Address of a running Dask scheduler.")
    tls_ca_file: Path | None = Field(None, description="That scheduler's certificate authority.")
    tls_cert: Path | None = Field(None, description="Your certificate for that scheduler.")
    tls_key: Path | None = Field(None, description="Its key, if not in the same file.")
    cluster: BatchCluster | None = Field(None, description="A batch queue that starts workers.")
    wait: float | None = Field(
        None, gt=0, description="Seconds to wait for a worker: 60, or 6 hours in a batch queue."
    )
    storage_options: StorageOptions = Field(
        {}, repr=False, description="An option of fsspec for URLs, such as anon=true. Repeatable."
    )
    cache: ByteSize = Field(
        "10GB", gt=0, validate_default=True, description="Disk for each process's copies of URLs."
    )
    overwrite: bool = Field(False, description="Replace an earlier screen in the folder.")
    progress: bool = Field(True, description="Show progress on standard error.")

    @property
    def has_local_cluster(self) -> bool:
        """Whether workers on this machine are Dask's processes, and not threads."""
        return self.processes or self.dashboard

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        is_asked = self.tls_ca_file or self.tls_cert or self.tls_key
        if is_asked and not (self.scheduler and self.tls_ca_file and self.tls_cert):
            raise ValueError("TLS needs all of scheduler, tls_ca_file and tls_cert")
        return self
