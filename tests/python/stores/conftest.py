import json
import os
import shutil
import signal
import subprocess
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from mock_store import MockStore

import servers
from proxy import Proxy

WLRUN = os.environ.get("WLRUN", Path(__file__).parents[3] / "target/debug/wlrun")


@pytest.fixture(scope="session")
def start(tmp_path_factory):
    """Gives a server by its name, and starts it on first use."""
    started = {}

    def server(name):
        if name in servers.PROGRAMS and not servers.PROGRAMS[name].exists():
            (pytest.fail if os.environ.get("WLRUN_ALL_SERVERS") else pytest.skip)(f"{name} is not installed")
        if name not in started:
            started[name] = stack.enter_context(getattr(servers, name)(tmp_path_factory.mktemp(name)))
        return started[name]

    with ExitStack() as stack:
        yield server


class Site:
    """A folder to work in, and a prefix of its own in a store."""

    def __init__(self, folder, server):
        self.folder, self.server, self.prefix = folder, server, uuid.uuid4().hex
        self.url = f"{server.url}/{self.prefix}"
        self.environment = servers.bare_environment(folder) | server.environment

    def workload(self, body):
        (self.folder / "w.wl").write_text(f"workload w {{\n{body}\n}}\n")
        return self

    def start(self, *arguments, under=()):
        command = [*under, WLRUN, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, text=True, **pipes)

    def text(self, *arguments, status=0, under=()):
        process = self.start(*arguments, under=under)
        try:
            out, errors = process.communicate(timeout=200)
        finally:
            process.kill()
        assert process.returncode == status, errors + out
        assert "panicked" not in errors
        assert servers.SECRET not in out + errors
        return out

    def run(self, command, *flags, data=None, **more):
        return json.loads(self.text(command, "w.wl", "--data", data or self.url, "--format", "json", *flags, **more))

    def error(self, command, *flags, status=3, **more):
        return self.run(command, *flags, status=status, **more)["errors"][0]

    def ops(self, *flags):
        return list(map(json.loads, self.text("plan", "w.wl", "--data", self.url, "--ops", *flags).splitlines()))

    def objects(self):
        pages = self.server.s3().get_paginator("list_objects_v2").paginate(Bucket=servers.BUCKET, Prefix=self.prefix)
        return [item["Key"].removeprefix(f"{self.prefix}/") for page in pages for item in page.get("Contents", [])]

    def get(self, key):
        return self.server.s3().get_object(Bucket=servers.BUCKET, Key=f"{self.prefix}/{key}")["Body"].read()

    def put(self, key, body):
        self.server.s3().put_object(Bucket=servers.BUCKET, Key=f"{self.prefix}/{key}", Body=body)

    def take_leases_from(self, process, proxy):
        """Waits for the process's first upload, and removes all leases while the process is stopped."""
        while not proxy.data("PUT"):
            time.sleep(0.01)
        process.send_signal(signal.SIGSTOP)
        for key in [key for key in self.objects() if ".wlrun-leases" in key]:
            self.server.s3().delete_object(Bucket=servers.BUCKET, Key=f"{self.prefix}/{key}")
        process.send_signal(signal.SIGCONT)

    def open_uploads(self):
        uploads = self.server.s3().list_multipart_uploads(Bucket=servers.BUCKET).get("Uploads", [])
        return [upload["Key"] for upload in uploads if upload["Key"].startswith(self.prefix)]

    def holds_as_generated(self):
        """Checks that the store's objects are the files that `gen` writes to a folder, byte for byte."""
        shutil.rmtree(self.folder / "local", ignore_errors=True)
        for key in [key for key in self.objects() if key.endswith(".wlrun-dataset.json")]:
            # The marker has the salt of the bytes.
            marker = self.folder / "local" / key
            marker.parent.mkdir(parents=True)
            marker.write_text(json.dumps(json.loads(self.get(key)) | {"files": 0, "complete_files": 0}))
        self.run("gen", data="local")
        local = files_in(self.folder / "local")
        assert local
        assert {key: self.get(key) for key in self.objects() if ".wlrun" not in key} == local


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".wlrun"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def codes(entries):
    return [entry["code"] for entry in entries]


@pytest.fixture
def site_on(start, tmp_path):
    return lambda name: Site(tmp_path, start(name))


@pytest.fixture(params=["moto", "minio", "azurite", "hdfs"])
def store(request, site_on):
    return site_on(request.param)


@pytest.fixture(params=["moto", "minio"])
def s3(request, site_on):
    return site_on(request.param)


@pytest.fixture
def proxy(s3):
    """wlrun reaches `s3` through it."""
    with Proxy(s3.server.port) as running:
        s3.environment["AWS_ENDPOINT_URL"] = running.url
        yield running


@pytest.fixture
def mock():
    store = MockStore()
    yield store
    store.close()


@pytest.fixture
def site(mock, tmp_path):
    """A site on the `mock` store."""
    return Site(tmp_path, mock.server)
