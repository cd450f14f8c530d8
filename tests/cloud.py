"""A cloud on loopback: moto for S3, and processes that share no folder. A benchmark uses it too."""

import logging
import os
import random
import shutil
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import boto3
import pandas as pd
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

SECRET = "dummy-secret-key"
#: Mounts an empty disk over a folder, for one command and its children alone.
_APART = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && cd "$0" && exec "$@"']
_FAILURES = {"500 Internal Server Error": "InternalError", "503 Slow Down": "SlowDown"}


@cache
def can_mount():
    trial = [*_APART, str(Path(__file__).parent), "true"]
    return (
        bool(shutil.which("unshare")) and not subprocess.run(trial, capture_output=True).returncode
    )


class Cloud(ExitStack):
    """Has the bucket `lab`. Each process has its own key, and where it can, its own disk."""

    def __init__(self, directory, boto_attempts=5):
        super().__init__()
        self.boto_attempts = boto_attempts
        self.directory, self.failing_share, self.n_failed = directory, 0, 0
        #: By key, method and path.
        self.requests = Counter()
        self.watch = lambda _key, _method, _path: None
        self._moto, self._dice = create_backend_app("s3"), random.Random(0)
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.callback(server.shutdown)
        self.endpoint = f"http://127.0.0.1:{server.server_port}"
        self.s3 = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.endpoint,
            aws_access_key_id="owner",
            aws_secret_access_key=SECRET,
        )
        self.s3.create_bucket(Bucket="lab")

    def start(self, name, *arguments, **options):
        """Python as if on a machine of its own."""
        home = self.directory / "machines" / ("own" if can_mount() else name)
        home.mkdir(parents=True, exist_ok=True)
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "FSSPEC_"))}
        environment |= {
            "AWS_ACCESS_KEY_ID": name,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_MAX_ATTEMPTS": str(self.boto_attempts),
            "AWS_EC2_METADATA_DISABLED": "true",
            **dict.fromkeys(["HOME", "TMPDIR"], str(home)),
        }
        command = [*([*_APART, home] if can_mount() else []), sys.executable, *arguments]
        process = self.enter_context(
            subprocess.Popen(command, cwd=home, env=environment, text=True, **options)
        )
        self.callback(process.kill)
        return process

    def start_scheduler(self):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        self.scheduler = f"tcp://127.0.0.1:{port}"
        return self._start_dask("scheduler", "scheduler", f"--port={port}")

    def start_worker(self, name):
        return self._start_dask(name, "worker", self.scheduler, "--nthreads=1", "--no-nanny")

    @contextmanager
    def running(self, table, out, *options):
        """Yield the process of `hsicscreen run` on the scheduler, and kill it afterwards."""
        command = [
            "run",
            f"s3://lab/{table}",
            "-o",
            f"s3://lab/{out}",
            "--scheduler",
            self.scheduler,
        ]
        driver = self.start(
            "driver", "-m", "hsicscreen", *command, *options, stderr=subprocess.PIPE
        )
        try:
            yield driver
        finally:
            driver.kill()
            driver.wait()

    def download(self, prefix):
        """A new folder with all that lies under the prefix."""
        folder = self.directory / "downloads" / prefix
        for page in self.s3.get_paginator("list_objects_v2").paginate(Bucket="lab", Prefix=prefix):
            for key in (each["Key"] for each in page.get("Contents", [])):
                (file := folder.parent / key).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(self.s3.get_object(Bucket="lab", Key=key)["Body"].read())
        return folder

    def fetches(self, word):
        """How often each process fetched each file with this word in its name."""
        return [
            n for (_, method, path), n in self.requests.items() if method == "GET" and word in path
        ]

    def _start_dask(self, name, kind, *options):
        private = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        module = f"distributed.cli.dask_{kind}"
        return self.start(name, "-m", module, *options, *private, stderr=subprocess.DEVNULL)

    def _serve(self, request, respond):
        key = request.get("HTTP_AUTHORIZATION", "").partition("Credential=")[2].partition("/")[0]
        if key != "owner" and self._dice.random() < self.failing_share:
            self.n_failed += 1
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            status, code = self._dice.choice([*_FAILURES.items()])
            respond(status, [("Content-Type", "application/xml")])
            return [f"<Error><Code>{code}</Code></Error>".encode()]
        self.requests[seen := (key, request["REQUEST_METHOD"], request["PATH_INFO"])] += 1
        self.watch(*seen)
        return self._moto(request, respond)


def assert_same_rows(folder, expected):
    """As another program would read them, and with nothing left over."""
    names, expected_names = (sorted(p.name for p in each.iterdir()) for each in (folder, expected))
    assert names == expected_names
    for name in ("pairs", "variables.parquet", "pvalue_counts.parquet"):
        found, wanted = pd.read_parquet(folder / name), pd.read_parquet(expected / name)
        pd.testing.assert_frame_equal(found, wanted, check_exact=True)
