import pickle
import threading
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from buckets import Bucket, new_url
from hsicscreen import InputError, RunError
from hsicscreen.files import location, locations, service
from hsicscreen.settings import resolve


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(service, "_FIRST_PAUSE_SECONDS", 0)


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("s3://bucket/a b/run/", "s3://bucket/a b/run"),
        ("S3://KEY:se/cr+et@bucket/x.csv", "s3://bucket/x.csv"),
        ("sftp://me:p@ss@host:22/x.csv", "sftp://host:22/x.csv"),
        ("https://token@host/x.csv?X-Amz-Signature=a/b&c=d", "https://host/x.csv"),
        ("http://host:8000/me@lab/x.csv", "http://host:8000/me@lab/x.csv"),
        ("abfs://container@account/x.csv?sig=a", "abfs://container@account/x.csv"),
        ("simplecache::s3://bucket/why?.csv", "s3://bucket/why?.csv"),
    ],
)
def test_a_url_prints_without_its_credentials(given, shown):
    url = pickle.loads(pickle.dumps(location(given, {"secret": "hidden"})))
    assert (str(url), repr(url)) == (shown, f"Url({shown!r})")
    assert repr(url.service) == f"Service(protocol={shown.partition(':')[0]!r})"


@pytest.mark.parametrize(
    ("given", "path"), [("file:///a/b", "/a/b"), ("C:/a", "C:/a"), ("a:b.csv", "a:b.csv")]
)
def test_a_path_stays_a_path(given, path):
    assert location(given) == Path(path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (Path("s3://me:secret@bucket/x"), "Pass it as text"),
        ("zip://x.csv::s3://me:secret@bucket/x.zip", "chained"),
        ("nowhere://me:secret@bucket/x", "Cannot use nowhere://"),
    ],
)
def test_a_url_that_cannot_be_used_is_explained(given, message):
    with pytest.raises(InputError, match=message) as caught:
        location(given).exists()
    assert "secret" not in str(caught.value)


def test_no_store_is_sent_the_options_of_another():
    given = {"table": "https://host/x.csv", "out": "s3://bucket/out"}
    with pytest.raises(InputError, match="under its protocol"):
        locations(given, {"key": "k"})
    found = locations(given, resolve({"storage_options": ["s3.key=k"]}).storage_options)
    assert [url.service.options for url in found.values()] == [{}, {"key": "k"}]


@pytest.mark.parametrize("options", ["secret", ["a=secret", "a.b=secret"], {1: "secret"}])
def test_bad_storage_options_are_not_repeated(options):
    with pytest.raises(InputError) as caught:
        resolve({"storage_options": options})
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(("failure", "attempts"), [(TimeoutError, 8), (PermissionError, 1)])
def test_a_failure_is_no_missing_file_and_carries_no_secret(monkeypatch, failure, attempts):
    def fail(_request, _path, options):
        tried.append(1)
        raise failure(options["token"])

    tried, url = [], location(new_url(), {"token": "-".join(["very", "secret"])})
    monkeypatch.setattr(Bucket, "before", fail)
    with pytest.raises(RunError, match=failure.__name__) as caught:
        url.exists()
    assert len(tried) == attempts and caught.value.__context__ is None
    assert "very-secret" not in "".join(traceback.format_exception(caught.value))


def test_a_busy_web_server_is_asked_again_with_the_signature(tmp_path):
    pytest.importorskip("aiohttp")
    busy = iter([503] * 3)

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            status = next(busy, 0) if self.path.endswith("?signature=secret") else 403
            return self.send_error(status) if status else super().send_head()

    (tmp_path / "x.csv").write_text("a,b")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        file = f"http://127.0.0.1:{server.server_port}/x.csv"
        with (url := location(f"{file}?signature=secret")).open() as copy:
            assert copy.read() == b"a,b"
        assert not url.with_name("y.csv").exists()
        with pytest.raises(RunError, match="403") as caught:
            location(f"{file}?signature=outdated").exists()
        server.shutdown()
    assert "outdated" not in str(caught.value)
