"""Object stores and HDFS, each started on loopback with its data in a folder of its own."""

import base64
import hashlib
import hmac
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from email.utils import formatdate
from pathlib import Path
from typing import Any

import boto3  # type: ignore[import-untyped]
from botocore.config import Config  # type: ignore[import-untyped]

# Where `tests/run` installs them.
INSTALLED = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).resolve().parents[3] / "target")).resolve()
PROGRAMS = {
    "minio": INSTALLED / "servers/bin/minio",
    "hdfs": INSTALLED / "servers/pyspark/jars",
    "azurite": INSTALLED / "azurite/node_modules/.bin/azurite-blob",
}
KEY_ID, SECRET = "wlrun-test-id", "wlrun-test-secret"
BUCKET = "bucket"


@dataclass(frozen=True)
class Server:
    url: str
    port: int
    environment: dict[str, str]

    def s3(self) -> Any:
        return boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            aws_access_key_id=KEY_ID,
            aws_secret_access_key=SECRET,
            region_name="us-east-1",
            config=Config(proxies={}),
        )


def bare_environment(home: Path) -> dict[str, str]:
    """An environment that has none of the user's credentials, endpoints or proxies."""
    return {"PATH": os.environ["PATH"], "HOME": str(home)}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def until_it_works(attempt: Callable[[], object], log: Path) -> None:
    deadline = time.monotonic() + 120
    while True:
        try:
            attempt()
            return
        except Exception as error:
            if time.monotonic() > deadline:
                raise RuntimeError(f"the server did not start:\n{log.read_text()[-4000:]}") from error
            time.sleep(0.2)


@contextmanager
def running(folder: Path, *command: str | Path, **environment: str) -> Iterator[Path]:
    """Gives its log."""
    with (folder / "log").open("a") as log:
        variables = bare_environment(folder) | environment
        process = subprocess.Popen(command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield folder / "log"
    finally:
        process.kill()
        process.wait()


def with_bucket(port: int, log: Path) -> Server:
    keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
    server = Server(f"s3://{BUCKET}", port, keys | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"})
    until_it_works(lambda: socket.create_connection(("127.0.0.1", port)).close(), log)
    until_it_works(lambda: server.s3().create_bucket(Bucket=BUCKET), log)
    return server


@contextmanager
def moto(folder: Path) -> Iterator[Server]:
    port = free_port()
    command = (sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port))
    with running(folder, *command, AWS_EC2_METADATA_DISABLED="true") as log:
        yield with_bucket(port, log)


@contextmanager
def minio(folder: Path) -> Iterator[Server]:
    port = free_port()
    settings = {f"MINIO_{name}": "off" for name in ("UPDATE", "BROWSER", "CALLHOME_ENABLE")}
    command = ("server", "--quiet", "--address", f"127.0.0.1:{port}", "data")
    with running(
        folder, PROGRAMS["minio"], *command, MINIO_ROOT_USER=KEY_ID, MINIO_ROOT_PASSWORD=SECRET, **settings
    ) as log:
        yield with_bucket(port, log)


@contextmanager
def azurite(folder: Path) -> Iterator[Server]:
    port, account, key = free_port(), "wlrun", base64.b64encode(SECRET.encode()).decode()
    endpoint = f"http://127.0.0.1:{port}/{account}"

    def create_container() -> None:
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        signed = "PUT" + "\n" * 12 + "".join(f"{name}:{value}\n" for name, value in headers.items())
        signed += f"/{account}/{account}/{BUCKET}\nrestype:container"
        signature = base64.b64encode(hmac.digest(SECRET.encode(), signed.encode(), hashlib.sha256)).decode()
        headers["Authorization"] = f"SharedKey {account}:{signature}"
        request = urllib.request.Request(f"{endpoint}/{BUCKET}?restype=container", None, headers, method="PUT")
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()

    flags = f"--blobHost 127.0.0.1 --blobPort {port} --disableTelemetry --skipApiVersionCheck --inMemoryPersistence"
    with running(folder, PROGRAMS["azurite"], "--silent", *flags.split(), AZURITE_ACCOUNTS=f"{account}:{key}") as log:
        until_it_works(create_container, log)
        text = f"AccountName={account};AccountKey={key};BlobEndpoint={endpoint}"
        yield Server(f"az://{BUCKET}", port, {"AZURE_STORAGE_CONNECTION_STRING": text})


def hadoop(configuration: Path, name: str) -> list[str]:
    path = f"{configuration}:{PROGRAMS['hdfs']}/*"
    return [str(INSTALLED / "servers/bin/java"), "-Xmx512m", "-cp", path, f"org.apache.hadoop.{name}"]


@contextmanager
def hdfs(folder: Path) -> Iterator[Server]:
    """One name node and one data node. Blocks are small, so that files have several."""
    port, configuration = free_port(), folder / "conf"
    for name in ("hdfs", "datanode", "static"):
        (configuration / "webapps" / name).mkdir(parents=True)
    addresses = ("namenode.http-address", "datanode.address", "datanode.http.address", "datanode.ipc.address")
    settings = {f"dfs.{name}": "127.0.0.1:0" for name in addresses} | {
        "fs.defaultFS": f"hdfs://127.0.0.1:{port}",
        "hadoop.tmp.dir": str(folder / "data"),
        "dfs.datanode.hostname": "127.0.0.1",
        "dfs.namenode.datanode.registration.ip-hostname-check": "false",
        "dfs.webhdfs.enabled": "false",
        "dfs.replication": "1",
        "dfs.blocksize": str(4 << 20),
    }
    properties = "".join(
        f"<property><name>{key}</name><value>{value}</value></property>" for key, value in settings.items()
    )
    for name in ("core-site.xml", "hdfs-site.xml"):
        (configuration / name).write_text(f"<configuration>{properties}</configuration>")

    def run(name: str, *arguments: str) -> None:
        subprocess.run([*hadoop(configuration, name), *arguments], input=b"x", capture_output=True, check=True)

    run("hdfs.server.namenode.NameNode", "-format")
    with ExitStack() as stack:
        for node in ("namenode.NameNode", "datanode.DataNode"):
            log = stack.enter_context(running(folder, *hadoop(configuration, f"hdfs.server.{node}")))
        until_it_works(lambda: run("fs.FsShell", "-put", "-f", "-", "/ready"), log)
        yield Server(f"hdfs://127.0.0.1:{port}", port, {"HADOOP_CONF_DIR": str(configuration)})
