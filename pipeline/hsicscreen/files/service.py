"""Requests to a store. They are repeated while they fail, and no error shows a credential."""

import json
import math
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeVar
from urllib.parse import unquote

from hsicscreen.errors import InputError, StoreError, require

T = TypeVar("T")

#: With one request in twenty failing, eight in a row do once in 2.6e10. Pauses double in between.
_ATTEMPTS, _FIRST_PAUSE_SECONDS = 8, 0.05
#: Some clients retry by themselves, and a store that is down would take them many minutes.
_PATIENCE_SECONDS = 30
#: No repetition mends these.
_LASTING = (PermissionError, IsADirectoryError, ValueError, TypeError, NotImplementedError)
_TOO_MANY_REQUESTS, _SERVER_ERRORS = 429, 500
#: The package that a protocol needs, and the extra that brings it.
_EXTRAS = {"s3": ("s3fs", "s3"), "s3a": ("s3fs", "s3")}

_CREDENTIALS_IN_A_URL = re.compile(r"(?<=://)[^\s/]*@|\?[^\s'\"=]*=[^\s'\"]*")
_SECRET_VARIABLE = re.compile("KEY|SECRET|TOKEN|PASSW|CREDENTIAL|_SAS|CONNECTION_STRING|^FSSPEC_")
#: Options that a message had better show.
_OPEN_OPTIONS = ("endpoint_url", "region_name")
#: Hiding a shorter value would garble a message, and protect nothing.
_SHORTEST_SECRET = 4

_filesystems: dict[tuple[int, str], Any] = {}
_connecting = threading.Lock()


@dataclass(frozen=True)
class Service:
    """A store, with all of a URL and of its options that may be secret."""

    protocol: str
    #: What stands before the @, and from the ? on.
    login: str = field(default="", repr=False, compare=False)
    query: str = field(default="", repr=False, compare=False)
    options: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def filesystem(self, host: str) -> Any:
        """This process's own, which remembers no listing: others write to the store."""
        settings = [self.protocol, self.login, host, self.query, self.options]
        key = os.getpid(), json.dumps(settings, default=id)
        with _connecting:
            if key not in _filesystems:
                _filesystems[key] = self._connect(host)
            return _filesystems[key]

    def address(self, path: str) -> str:
        """The whole URL, for fsspec alone."""
        login = f"{self.login}@" if self.login and not self._logs_in_by_options else ""
        return f"{self.protocol}://{login}{path}{self.query}"

    def request(self, shown: object, send: Callable[[], T]) -> T:
        """Errors name `shown`. They are raised outside their handler, so as to carry no other."""
        deadline = math.inf
        for attempt in count(1):
            try:
                return send()
            except InputError:
                raise
            except Exception as error:
                is_missing, cause = isinstance(error, FileNotFoundError), _cause_of(error)
                reason = self._hide(f"{type(cause).__name__}: {cause}")
                is_absent = is_missing and cause is error
                is_lasting = is_absent or _is_lasting(cause)
            deadline = min(deadline, time.monotonic() + _PATIENCE_SECONDS)
            if is_lasting or attempt == _ATTEMPTS or time.monotonic() > deadline:
                break
            time.sleep(_FIRST_PAUSE_SECONDS * 2 ** (attempt - 1) * random.uniform(0.5, 1))
        if is_absent:
            raise FileNotFoundError(f"No such file: {shown}")
        raise StoreError(f"A request for {shown} failed. {reason}")

    @property
    def _logs_in_by_options(self) -> bool:
        """s3fs would take KEY:SECRET@ for a part of the bucket's name."""
        return self.protocol in _EXTRAS

    def _connect(self, host: str) -> Any:
        import fsspec

        options = dict(self.options)
        if self.protocol in _EXTRAS:
            require(*_EXTRAS[self.protocol])
        if self.login and self._logs_in_by_options:
            options["key"], _, options["secret"] = map(unquote, self.login.partition(":"))
        try:
            fsspec.get_filesystem_class(self.protocol)
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot use {self.protocol}:// URLs. {error}") from None
        found, _ = fsspec.url_to_fs(self.address(host), skip_instance_cache=True, **options)
        found.dircache.use_listings_cache = False
        return found

    def _hide(self, text: str) -> str:
        import fsspec

        values = [
            *self.login.split(":"),
            *(pair.partition("=")[2] for pair in self.query.split("&")),
            *_texts_in(self.options),
            *_texts_in(fsspec.config.conf),
            *(value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)),
        ]
        secrets = {spelt for value in values for spelt in (value, unquote(value))}
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***") if len(secret) >= _SHORTEST_SECRET else text
        return _CREDENTIALS_IN_A_URL.sub("", text)


def _cause_of(error: Exception) -> BaseException:
    """Over HTTP, fsspec reports any failure as a missing file."""
    cause = error.__cause__ if isinstance(error, FileNotFoundError) else None
    has_failed = isinstance(cause, OSError) or getattr(cause, "status", 404) != 404
    return cause if cause and has_failed and not isinstance(cause, FileNotFoundError) else error


def _is_lasting(error: BaseException) -> bool:
    if isinstance(status := getattr(error, "status", None), int):
        return status < _SERVER_ERRORS and status != _TOO_MANY_REQUESTS
    return isinstance(error, _LASTING)


def _texts_in(options: object) -> Iterator[str]:
    if isinstance(options, Mapping):
        options = [value for name, value in options.items() if name not in _OPEN_OPTIONS]
    if isinstance(options, list | tuple):
        yield from (text for value in options for text in _texts_in(value))
    elif isinstance(options, str):
        yield options


def _forget_other_threads() -> None:
    """In a forked child, none of them would release the lock."""
    global _connecting
    _connecting = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
