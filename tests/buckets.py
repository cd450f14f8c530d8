"""A store in memory that counts its requests, cannot rename, and fails when it is told to."""

import threading
import uuid
from collections import Counter
from pathlib import Path

import fsspec
from fsspec.implementations.memory import MemoryFileSystem

_REQUESTS = ("info", "ls", "find", "modified", "cat_file", "get_file")
WRITES = ("pipe_file", "put_file", "cp_file", "rm_file", "rm")


class Bucket(MemoryFileSystem):
    protocol = "bucket"
    store, pseudo_dirs = {}, [""]
    requests = Counter()  # noqa: RUF012
    _lock, _inside = threading.RLock(), threading.local()

    @staticmethod
    def before(request, path, options):
        """Tests put their faults here."""

    @classmethod
    def _strip_protocol(cls, path):
        return "/" + str(path).removeprefix("bucket://").rpartition("@")[2].split("?")[0].strip("/")

    def mv(self, *_, **__):
        raise NotImplementedError

    def mkdir(self, *_, **__):
        """A bucket has no folders."""


def _as_request(name):
    def request(self, path, *arguments, **options):
        call = getattr(MemoryFileSystem, name)
        if getattr(self._inside, "is_set", False):
            return call(self, path, *arguments, **options)
        target = arguments[0] if name in ("put_file", "cp_file") else path
        Bucket.before(name, str(target), self.storage_options)
        with self._lock:
            Bucket.requests[name, str(target)] += 1
            self._inside.is_set = True
            try:
                return call(self, path, *arguments, **options)
            finally:
                self._inside.is_set = False

    return request


for _name in (*_REQUESTS, *WRITES):
    setattr(Bucket, _name, _as_request(_name))
fsspec.register_implementation("bucket", Bucket, clobber=True)


def new_url():
    return f"bucket://{uuid.uuid4().hex}"


def upload(path: Path, url=None):
    """The URL of a copy of a file or a folder, with all that lies beside it."""
    url = url or new_url()
    for file in filter(Path.is_file, path.parent.rglob("*")):
        Bucket().pipe_file(
            Bucket._strip_protocol(f"{url}/{file.relative_to(path.parent)}"), file.read_bytes()
        )
    return f"{url}/{path.name}"


def contents(url):
    """Bytes by name, of all below a URL."""
    root = Bucket._strip_protocol(url) + "/"
    with Bucket._lock:
        files = {name: file for name, file in Bucket.store.items() if name.startswith(root)}
        return {name.removeprefix(root): file.getvalue() for name, file in files.items()}
