"""The life of an output folder: claimed, begun, resumed and published.

A kill at any moment leaves a folder that the next `claim` understands. A finished screen stays in
place until its successor is whole: that one keeps even its manifest and log in scratch.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from hsicscreen.errors import InputError, RunError
from hsicscreen.store.atomic import TEMPORARY_GLOB, discard, is_disk_full, sweep, sync
from hsicscreen.store.lock import LOCK_GLOB, locked
from hsicscreen.store.manifest import FORMAT_VERSION, INCOMING, MANIFEST, Manifest

SCRATCH, STAGED = ".hsicscreen.scratch", "staged"
LOG = "hsicscreen.log"
PAIRS = "pairs"

#: A screen's files, in the order in which they arrive: once `pairs/` is there, all results are.
_FILES = (LOG, "report.html", "variables.parquet", "pvalue_counts.parquet", "matrix", PAIRS)
#: A folder that holds only these counts as empty.
_IGNORED = (LOCK_GLOB, SCRATCH, TEMPORARY_GLOB, ".DS_Store", "lost+found")


class Folder:
    """An output folder that this process has claimed."""

    def __init__(self, path: Path, manifest: Manifest, home: Path | None = None) -> None:
        self.path = path
        self.manifest = manifest
        self.scratch = path / SCRATCH / manifest.id
        self.staged = self.scratch / STAGED
        #: Where the manifest and the log lie: in the folder itself, or in scratch.
        self.home = home or self.scratch
        #: A screen that ends before it is begun leaves no trace.
        self._is_begun = home is not None

    @property
    def is_complete(self) -> bool:
        return self.manifest.state == "complete"

    @property
    def log_path(self) -> Path:
        return self.home / LOG

    def begin(self) -> None:
        """Take the place of any unfinished screen."""
        self._is_begun = True
        self.manifest.write(self.home)
        if self.home != self.path and not holds_whole_screen(self.path):
            _clear(self.path)
            (self.home / MANIFEST).replace(self.path / MANIFEST)
            log, self.home = self.log_path, self.path
            with suppress(FileNotFoundError):
                log.rename(self.log_path)
        for other in set(self.scratch.parent.iterdir()) - {self.scratch}:
            discard(other)

    def publish(self) -> None:
        """Force the staged results to disk, and put them in place of the folder's."""
        sweep(self.staged, deep=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(self.log_path, self.staged / LOG)
        self.manifest.model_copy(update={"state": "complete"}).write(self.staged)
        for path in (*self.staged.rglob("*"), self.staged):
            sync(path)
        self.staged.rename(self.path / INCOMING)  # From here on, readers get the new screen.
        self.manifest.state = "complete"
        _install(self.path)

    def _open(self) -> None:
        if not self.is_complete:
            sweep(self.scratch, deep=True)
            self.staged.mkdir(parents=True, exist_ok=True)
            self.manifest.state, self.manifest.error = "running", None
            self.manifest.write(self.home)

    def _close(self, error: BaseException | None) -> None:
        with suppress(OSError):  # On a full disk, the first error is the one to show.
            if not self._is_begun:
                discard(self.scratch)
                _remove_if_empty(self.scratch.parent)
            elif not self.is_complete:
                has_failed = isinstance(error, Exception)
                self.manifest.state = "failed" if has_failed else "stopped"
                self.manifest.error = str(error) if has_failed else None
                self.manifest.write(self.home)


@contextmanager
def claim(directory: Path, fresh: Manifest, *, overwrite: bool) -> Iterator[Folder]:
    """Hold `directory` for the screen that `fresh` describes, resuming it if it is there."""
    path = directory.expanduser().resolve()
    with _explaining_full_disk(path), _held(path):
        folder = _choose_screen(path, fresh, overwrite)
        try:
            with _explaining_full_disk(path):
                folder._open()
                yield folder
        except BaseException as error:
            folder._close(error)
            raise
        folder._close(None)


def holds_whole_screen(path: Path) -> bool:
    return (path / PAIRS).is_dir() and Manifest.read(path).state == "complete"


def successors(path: Path) -> list[Folder]:
    """The screens that wait in scratch to take the folder, the latest first."""
    found = {}
    for file in (path / SCRATCH).glob(f"*/{MANIFEST}"):
        with suppress(InputError, OSError):  # It is damaged, or its run has just moved it.
            found[file.stat().st_mtime_ns] = Folder(path, Manifest.read(file.parent), file.parent)
    return [found[time] for time in sorted(found, reverse=True)]


@contextmanager
def _held(path: Path) -> Iterator[None]:
    """Make and lock the folder. What was made goes again if nothing is left in it."""
    with ExitStack() as stack:
        try:
            for made in reversed(list(takewhile(lambda p: not p.exists(), (path, *path.parents)))):
                made.mkdir(exist_ok=True)
                stack.callback(_remove_if_empty, made)
            _refuse_foreign_files(path)
            stack.enter_context(locked(path))
        except TimeoutError:
            raise InputError(
                f"Another run is using {path}. Wait for it, stop it, or choose another folder."
            ) from None
        except OSError as error:
            if is_disk_full(error):
                raise
            raise InputError(f"Cannot use {path} as the output folder: {error.strerror}.") from None
        yield


def _refuse_foreign_files(path: Path) -> None:
    names = sorted(entry.name for entry in path.iterdir() if not any(map(entry.match, _IGNORED)))
    if names and MANIFEST not in names and INCOMING not in names:
        raise InputError(
            f"{path} holds files that are not a screen, such as {names[0]!r}."
            " Choose a new or empty folder."
        )


def _choose_screen(path: Path, fresh: Manifest, overwrite: bool) -> Folder:
    """The screen that was asked for if the folder has it, whole or in part, or else a new one."""
    if was_publishing := (path / INCOMING).exists():
        _install(path)
    stored = [Folder(path, Manifest.read(path), path)] if (path / MANIFEST).exists() else []
    sweep(path, deep=False)
    if stored and not overwrite and (differences := stored[0].manifest.differences(fresh)):
        is_gaussian = stored[0].manifest.settings.get("kernel") == "gaussian"
        keeps = is_gaussian and fresh.has_views and len(differences) == 1
        raise InputError(
            "\n  ".join([f"{path} holds a different screen:", *differences])
            + ("\nAdd --kernel gaussian to keep it, choose" if keeps else "\nChoose")
            + " another folder, or replace that screen with --overwrite."
        )
    for folder in (*stored, *successors(path)):
        manifest = folder.manifest
        if folder.is_complete:
            can_serve = holds_whole_screen(path) and (was_publishing or not overwrite)
        else:  # The same command resumes, --overwrite and all: a requeued batch job repeats it.
            is_readable = folder.scratch.is_dir() and manifest.format_version == FORMAT_VERSION
            can_serve = is_readable and (manifest.overwrites or not overwrite)
        if can_serve and not manifest.differences(fresh):
            manifest.inputs = fresh.inputs  # The same contents may have moved.
            return folder
    fresh.overwrites = overwrite
    return Folder(path, fresh)


def _install(path: Path) -> None:
    """Move the incoming screen into place, or go on doing so. A manifest leaves and comes last."""
    incoming = path / INCOMING
    if (incoming / MANIFEST).exists():
        sync(path)
        if (path / MANIFEST).exists():
            _clear(path)
            (path / MANIFEST).unlink()
            sync(path)
        for name in (*_FILES, MANIFEST):
            if (incoming / name).exists():
                (incoming / name).rename(path / name)
        sync(path)
    discard(path / SCRATCH)
    shutil.rmtree(incoming)


def _clear(path: Path) -> None:
    for name in reversed(_FILES):
        discard(path / name)


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


@contextmanager
def _explaining_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise disk_full_error(path) from error
        raise


def disk_full_error(path: Path) -> RunError:
    return RunError(
        f"The disk or quota that holds {path} is full. Free some space and run the same command"
        " to resume, or keep fewer rows with --max-q or --top-k."
    )
