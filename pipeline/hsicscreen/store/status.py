"""How far the screen in a folder has come, as seen from outside its run."""

from pathlib import Path

from pydantic import BaseModel

from hsicscreen.store.atomic import atomic
from hsicscreen.store.folder import SCRATCH, Folder, holds_whole_screen, successors
from hsicscreen.store.lock import is_locked
from hsicscreen.store.manifest import INCOMING, MANIFEST, Manifest

_POSITION = "position.json"
_EARLIER = "The folder holds the earlier screen, whole, until the new one is."


class Position(BaseModel):
    """Where a run last said that it was."""

    stage: str
    fraction: float
    #: In this stage; None before there is a pace to go by.
    seconds_left: float | None = None

    def __str__(self) -> str:
        left = "" if self.seconds_left is None else f", {format_duration(self.seconds_left)} left"
        return f"{self.stage}: {int(100 * self.fraction)}%{left}"

    def write(self, scratch: Path) -> None:
        with atomic(scratch / _POSITION) as temporary:
            temporary.write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def read(cls, directory: Path) -> "Position | None":
        """The latest position in an output folder."""
        try:
            files = (directory / SCRATCH).glob(f"*/{_POSITION}")
            latest = max(files, key=lambda file: file.stat().st_mtime)
            return cls.model_validate_json(latest.read_bytes())
        except (ValueError, OSError):  # There is none, or the run has just removed it.
            return None


def describe_status(directory: Path) -> str:
    """Lines for a person, led by one word: running, stopped, killed, failed or complete."""
    position = Position.read(directory)
    earlier = _EARLIER if holds_whole_screen(directory) else None
    if is_locked(directory):
        return _lines("running", position or "Starting", earlier)
    if (directory / INCOMING / MANIFEST).exists():
        return "killed\nThe screen is whole. Run the same command to put its files in place."
    waiting = [] if (directory / INCOMING).exists() else successors(directory)
    latest = waiting[0] if waiting else Folder(directory, Manifest.read(directory), directory)
    manifest = latest.manifest
    if manifest.state == "complete":
        return (
            f"complete\n{manifest.n_samples:,} samples × {manifest.n_variables:,} variables:"
            f" {manifest.n_tests:,} tests, {manifest.n_discoveries:,} discoveries and"
            f" {manifest.n_rows:,} rows in {format_duration(sum(manifest.timings.values()))}"
        )
    state = manifest.state if manifest.state in ("stopped", "failed") else "killed"
    advice = f"Run the same command to resume. The log is {latest.log_path}"
    return _lines(state, position, manifest.error, earlier, advice)


def _lines(*lines: object) -> str:
    return "\n".join(str(line) for line in lines if line)


def format_duration(seconds: float) -> str:
    """A span of time in its two largest units.

    Examples
    --------
    >>> format_duration(4.2), format_duration(200), format_duration(7500)
    ('4 s', '3 min 20 s', '2 h 5 min')
    """
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
