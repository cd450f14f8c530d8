"""An output folder in a store, where a file appears whole but nothing can be renamed.

The manifest alone says which screen the folder holds. While it is marked "publishing", readers
take that screen's files from scratch, and copies of them are put in place.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

from hsicscreen.errors import RunError
from hsicscreen.files import Url
from hsicscreen.files.urls import concurrently
from hsicscreen.store import tenure
from hsicscreen.store.atomic import TEMPORARY_GLOB
from hsicscreen.store.contents import FILES, LOG, MANIFEST, SCRATCH, STAGED
from hsicscreen.store.manifest import Manifest
from hsicscreen.store.tenure import Tenure

#: The log and the position are sent with every so many signs of life.
_BEATS_BETWEEN_NOTES = 3


class StoreHold:
    """See `folder.Hold`."""

    def __init__(self, claim: Tenure) -> None:
        self.path, self._claim = claim.folder, claim
        #: The log and the position, which no request holds up. `_unsent` have changed.
        self._notes: dict[Url, str] = {}
        self._unsent: set[Url] = set()
        self._sending = threading.RLock()
        self._is_lost = False

    @classmethod
    @contextmanager
    def take(cls, path: Url) -> Iterator["StoreHold"]:
        hold, ending = cls(Tenure.take(path)), threading.Event()
        keeper = threading.Thread(target=hold._keep, args=[ending], daemon=True)
        keeper.start()
        try:
            yield hold
        finally:
            ending.set()
            keeper.join()
            with suppress(OSError, RunError):
                hold._send_notes()
            hold._claim.give_up()

    def settle(self) -> bool:
        if not (self.path / MANIFEST).exists():
            return False
        manifest = Manifest.read(self.path)
        if was_publishing := manifest.is_publishing:
            self._install(manifest)
        elif manifest.state == "complete":
            self.discard(self.path / SCRATCH / manifest.id)
        return was_publishing

    def prepare(self, scratch: Url) -> None:
        self._claim.remove(scratch.rglob(TEMPORARY_GLOB))

    def record(self, manifest: Manifest, home: Url) -> None:
        self._claim.write(home / MANIFEST, manifest.as_json().encode())

    def jot(self, file: Url, text: str) -> None:
        if self._is_lost:
            self._claim.check()
        self._notes[file] = text
        self._unsent.add(file)

    def append(self, file: Url, text: str) -> None:
        self._notes[file] = self._text_of(file) + text
        self._unsent.add(file)

    def move_in(self, manifest: Manifest, scratch: Url) -> None:
        self.record(manifest, self.path)
        with self._sending:
            self.jot(self.path / LOG, self._text_of(scratch / LOG))
            self._unsent.discard(scratch / LOG)
        self._claim.remove([scratch / MANIFEST])

    def discard(self, scratch: Url) -> None:
        with self._sending:
            self._unsent -= {file for file in self._notes if file.parent == scratch}
        # Without its manifest, what a kill leaves of it is not taken for a screen.
        files = scratch.files()
        self._claim.remove([file for file in files if file.name == MANIFEST])
        self._claim.remove([file for file in files if file.name != MANIFEST])

    def publish(self, manifest: Manifest, staged: Url, log: Url) -> None:
        with self._sending:
            self._unsent.clear()
        self._claim.write(staged / LOG, self._text_of(log).encode())
        manifest.state = "publishing"  # Even a request that fails may have been carried out.
        self.record(manifest, self.path)  # From here on, readers get the new screen.
        self._install(manifest)

    def _install(self, manifest: Manifest) -> None:
        """Copy the staged screen into place, or go on doing so."""
        staged = self.path / SCRATCH / manifest.id / STAGED
        sources = {self.path / file.relative_to(staged): file for file in staged.files()}
        present = [entry for entry in self.path.iterdir() if entry.name in FILES]
        files = [f for entry in present for f in (entry.files() if entry.is_dir() else [entry])]
        self._claim.check()
        self._claim.remove([file for file in files if file not in sources])
        concurrently(lambda file: self._claim.copy(sources[file], file), sources)
        self.record(manifest.model_copy(update={"state": "complete"}), self.path)
        manifest.state = "complete"
        # The sources go before any other screen is begun, so no late copy has one.
        for scratch in (self.path / SCRATCH).iterdir():
            self.discard(scratch)

    def _text_of(self, file: Url) -> str:
        if file not in self._notes:
            with suppress(FileNotFoundError):
                return file.read_bytes().decode(errors="replace")
        return self._notes.get(file, "")

    def _keep(self, ending: threading.Event) -> None:
        """Give signs of life, and send the notes, until the hold ends or is lost."""
        for beat in count():
            if ending.wait(tenure.BEAT_SECONDS):
                return
            try:
                self._claim.check()
                self._claim.beat()
                if beat % _BEATS_BETWEEN_NOTES == 0:
                    self._send_notes()
            except OSError:  # The store may be back for the next one.
                continue
            except RunError:
                self._is_lost = True
                return

    def _send_notes(self) -> None:
        with self._sending:
            for file in list(self._unsent):
                self._unsent.discard(file)
                try:
                    self._claim.write(file, self._notes[file].encode())
                except OSError:
                    self._unsent.add(file)
                    raise
