"""One run at a time in a folder, on file systems with and without `flock`."""

import errno
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout

#: Matches every file that locking leaves.
LOCK_GLOB = ".hsicscreen.lock*"
_LOCK, _HEARTBEAT = ".hsicscreen.lock", ".hsicscreen.lock.heartbeat"

#: What a file system without locks answers, such as Lustre or NFS mounted so.
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
#: `status` takes the lock for an instant, which must not turn a run away.
_PATIENCE_SECONDS = 0.5
#: Without locks, a run touches a file this often, and counts as dead after this long a silence.
_BEAT_SECONDS, _SILENCE_SECONDS = 1.0, 20.0


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Hold the folder, or raise `Timeout` if a live run does."""
    with ExitStack() as stack:
        try:
            stack.enter_context(_system_lock(directory, _PATIENCE_SECONDS))
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            heartbeat = SoftFileLease(
                directory / _HEARTBEAT,
                lease_duration=_SILENCE_SECONDS,
                heartbeat_interval=_BEAT_SECONDS,
                timeout=_SILENCE_SECONDS + 2 * _BEAT_SECONDS,
            )
            stack.enter_context(heartbeat)
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it only on release.
                (directory / _LOCK).unlink()


def is_locked(directory: Path) -> bool:
    """Whether a live run holds the folder."""
    with suppress(OSError):
        return time.time() - (directory / _HEARTBEAT).stat().st_mtime < _SILENCE_SECONDS
    if not (directory / _LOCK).exists():
        return False
    try:
        with _system_lock(directory, 0):
            return False
    except Timeout:
        return True
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        return False


def _system_lock(directory: Path, patience: float) -> FileLock:
    """The system frees it when its holder dies. A soft lock would outlive one on another node."""
    return FileLock(directory / _LOCK, timeout=patience, fallback_to_soft=False)
