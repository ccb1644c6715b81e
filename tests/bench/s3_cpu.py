#!/usr/bin/env python3
"""Compares the CPU time that clients take for a GET. The server is nginx, which is fast enough not to hide them.

wrk signs nothing, and so is the floor. AWS's CRT and s3dlio are installed into a virtual environment of their own.
"""

import argparse
import json
import os
import re
import resource
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kit import ROOT, Kit, header, ratio, row, spread
from peers import install_programs

IN_FLIGHT = 32
# The objects' name, count and size, and whether TLS is used.
CASES = [
    ("4 KiB", 1000, 4096, False),
    ("100 kB", 1000, 100_000, False),
    ("64 MiB", 32, 64 << 20, False),
    ("64 MiB, TLS", 32, 64 << 20, True),
]
LISTING = "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
# The server refuses writes and lists nothing, so wlrun takes no lease and reads the files that `gen` has put there.
NGINX = """daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{ worker_connections 4096; }}
http {{
  access_log off; sendfile on; tcp_nodelay on; keepalive_requests 1000000; open_file_cache max=10000;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {{
    listen 127.0.0.1:{plain}; listen 127.0.0.1:{tls} ssl; root www;
    ssl_certificate server.crt; ssl_certificate_key server.key;
    if ($request_method !~ "GET|HEAD") {{ return 403; }}
    if ($args ~ list-type) {{ return 200 "{listing}"; }}
  }}
}}"""


@dataclass
class Work:
    kit: Kit
    files: int
    size: int
    endpoint: str

    def environment(self) -> dict[str, str]:
        trusted = str(self.kit.folder / "ca.crt")
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.kit.folder),
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "bench-id",
            "AWS_SECRET_ACCESS_KEY": "bench-secret",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CA_BUNDLE": trusted,
            "SSL_CERT_FILE": trusted,
        }

    def output(self, *command: str | Path) -> str:
        run = partial(subprocess.run, cwd=self.kit.folder, env=self.environment(), stdout=subprocess.PIPE, text=True)
        return str(run(command, check=True).stdout)

    def source(self) -> str:
        dataset = f'format = raw; files = {self.files}; file_size = {self.size} B; names = "#"; path = "{self.size}"'
        phase = f"read = data; workers = {IN_FLIGHT}; request = {self.size} B; epochs = {self.epochs()}"
        return self.kit.source(f"dataset data {{ {dataset} }}; phase p {{ {phase} }}")

    def epochs(self) -> int:
        return 40 if self.size < 1 << 20 else 1

    def wlrun(self) -> float:
        """Like the other clients' methods, this returns the CPU seconds for each object."""
        result = self.output(self.kit.binary, "exec", self.source(), "--data", "s3://bucket", "--format", "json")
        phase = json.loads(result)["phases"][0]
        return float(phase["cpu_seconds"] / phase["bytes"] * self.size)

    def wrk(self) -> float:
        """wrk asks for one object again and again, since a script that picks objects would raise the floor."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        text = self.output("wrk", "-t1", f"-c{IN_FLIGHT}", "-d1s", f"{self.endpoint}/bucket/{self.size}/0.bin")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        amount, prefix = re.findall(r"([\d.]+)([KMG])B read", text)[0]
        # Few large objects finish within the time, so they are counted by their bytes.
        by_bytes = float(amount) * 1024 ** "_KMG".index(prefix) / self.size
        objects = int(re.findall(r"(\d+) requests in", text)[0]) if self.size < 1 << 20 else by_bytes
        return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / objects

    def library(self, python: Path, name: str) -> float:
        epochs = min(self.epochs(), 5)
        words = map(str, (name, self.files, self.size, epochs, IN_FLIGHT))
        return float(self.output(python, Path(__file__).with_name("s3_libraries.py"), *words).split()[-1])


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def make_certificates(kit: Kit) -> None:
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    server = "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for name, flags in [("ca", ""), ("server", server)]:
        command = f"{new} -subj /CN={name} -keyout {name}.key -out {name}.crt {flags}"
        subprocess.run(command.split(), cwd=kit.folder, check=True, capture_output=True)


@contextmanager
def nginx(kit: Kit) -> Iterator[dict[bool, str]]:
    """Gives the endpoints without and with TLS."""
    plain, tls = free_port(), free_port()
    make_certificates(kit)
    (kit.folder / "www/bucket").mkdir(parents=True)
    (kit.folder / "nginx.conf").write_text(NGINX.format(plain=plain, tls=tls, listing=LISTING))
    with subprocess.Popen(["nginx", "-p", kit.folder, "-c", "nginx.conf", "-e", "error.log"]) as server:
        try:
            while server.poll() is None and not (kit.folder / "nginx.pid").exists():
                time.sleep(0.05)
            yield {False: f"http://127.0.0.1:{plain}", True: f"https://127.0.0.1:{tls}"}
        finally:
            server.terminate()


def compare(name: str, work: Work, python: Path) -> None:
    work.kit.wlrun("gen", work.source(), data=Path("www/bucket"))
    contenders: dict[str, Callable[[], float]] = {"wlrun": work.wlrun, "wrk": work.wrk}
    contenders |= {library: partial(work.library, python, library) for library in ("crt", "s3dlio")}
    is_small = work.size < 1 << 20
    scale, digits, unit = (1e6, 1, "µs a GET") if is_small else (1e9 / work.size, 2, "s a GB")
    ours, *peers = ([scale * figure for figure in runs] for runs in work.kit.in_turn(contenders).values())
    cells = [cell for peer in peers for cell in (spread(peer, digits), ratio(ours, peer))]
    row(name, unit, spread(ours, digits), *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/dev/shm"), help="a folder for the server; needs 3 GB")
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    parser.add_argument("--peers", type=Path, default=ROOT / "target/s3-peers", help="installed there if missing")
    parser.add_argument("--only", default="", metavar="TEXT", help="run only the rows whose name has this text")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    install_programs({"nginx": "nginx-light", "wrk": "wrk", "openssl": "openssl"})
    python = options.peers.absolute() / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", options.peers], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "awscrt", "s3dlio"], check=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.data) as folder:
        kit = Kit(Path(folder), options.wlrun.resolve(), Path(), 1, options.rounds, options.only)
        with nginx(kit) as endpoints:
            header("Objects", "CPU", "wlrun", "wrk", "Ratio", "AWS CRT", "Ratio", "s3dlio", "Ratio")
            for name, files, size, uses_tls in CASES:
                if options.only in name:
                    compare(name, Work(kit, files, size, endpoints[uses_tls]), python)


if __name__ == "__main__":
    main()
