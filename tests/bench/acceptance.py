#!/usr/bin/env python3
"""Runs `std/acceptance` and a soak on real servers, and kills the server in the middle of the soak.

It needs root. It saves each result and page in `--out`, and exits with 1 if a check fails.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from ceph import cephfs
from kit import ROOT, header, row
from machines import BRIDGE_ADDRESS, Machines, isolate
from servers import KEY_ID, PROGRAMS, SECRET, running, until_it_works

SOAK_SECONDS, KILL_AT, DOWN_SECONDS = 70, 20, 15
SOAK = f"""workload soak {{
  ranks = 2
  dataset data {{ format = raw; files = 2000; file_size = 128 KiB }}
  phase train {{
    read = data | shuffle | shard; batch = 8; workers = 4; compute = 100 ms; min_au = 90%
    epochs = unlimited; duration = {SOAK_SECONDS} s; on_error = count
  }}
}}
workload writing {{
  ranks = 2
  dataset data {{ format = raw; files = 400; file_size = 128 KiB }}
  phase put {{
    write = data | shard; workers = 2; rate = 100/s
    epochs = unlimited; duration = {SOAK_SECONDS} s; on_error = count
  }}
}}
# An epoch takes about a millisecond, so ten minutes have as many epochs and requests as days of a usual soak.
workload hurried {{
  ranks = 2
  dataset data {{ format = raw; files = 256; file_size = 4 KiB }}
  phase train {{
    read = data | shuffle | shard; batch = 8; compute = 10 us; cache = keep
    epochs = unlimited; duration = 10 min; on_error = count
  }}
}}
"""
failures = 0


def check(name: str, holds: bool, detail: object = "") -> None:
    global failures
    failures += not holds
    row(name, "yes" if holds else "NO", detail)


def ran(machines: Machines, arguments: str, variables: dict[str, str]) -> Any:
    done = machines.run(f"wlrun exec {arguments} --format json", **variables)
    if done.returncode > 1:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def run_suite(machines: Machines, name: str, flags: str, variables: dict[str, str]) -> None:
    sets = "--set ranks=2 --set scale=0.5"
    result = ran(machines, f"std/acceptance {sets} {flags} --label {name} --out out/{name}/suite", variables)
    statuses = {phase["status"] for phase in result["phases"]}
    check(f"{name}: every phase of the suite ends", statuses == {"complete"}, result["headline"])
    machines.run(f"wlrun clean std/acceptance {sets} {flags}", **variables)


def records_of(path: Path) -> list[Any]:
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def run_soak(
    machines: Machines, name: str, workload: str, flags: str, variables: dict[str, str], kill: Callable[[float], None]
) -> None:
    live = machines.folder / f"{name}-{workload}.jsonl"
    arguments = f"w.wl --workload {workload} {flags} --live {live} --label {name} --out out/{name}/{workload}"
    with ThreadPoolExecutor() as pool:
        soak = pool.submit(ran, machines, arguments, variables)
        while len(records_of(live)) < KILL_AT and not soak.done():
            time.sleep(0.1)
        killed_at = time.time()
        kill(DOWN_SECONDS)
        result = soak.result()
    phase = result["phases"][0]
    title = f"{name}, {workload}"
    check(f"{title}: the run goes on to its end", phase["status"] == "capped", phase["errors"]["by_kind"])
    check(f"{title}: it passes no floor", not phase["au_met"], result["headline"])
    recorded = sum(record["bytes"] for record in records_of(live))
    check(f"{title}: the live records add up", recorded == phase["bytes"], f"{recorded:,} of {phase['bytes']:,} B")
    timed = f"{phase['seconds']:.1f} s timed, with a longest stall of {phase['longest_stall_seconds']:.1f} s"
    is_counted = phase["seconds"] > SOAK_SECONDS - 5 and phase["longest_stall_seconds"] > DOWN_SECONDS - 5
    check(f"{title}: the figures include the outage", is_counted, timed)
    history = phase["history"]
    worst = max(history["incidents"], key=lambda incident: incident["seconds"])
    late = datetime.fromisoformat(history["started_at"]).timestamp() + worst["start"] - killed_at
    story = f"begins {late:+.1f} s from the kill and lasts {worst['seconds']:.1f} s"
    check(f"{title}: the incident is the outage", abs(late) < 5 and worst["seconds"] > DOWN_SECONDS - 5, story)
    recovery = worst["recovery_seconds"]
    check(f"{title}: it has recovered", recovery is not None, f"after {recovery or 0:.1f} s")


@contextmanager
def minio_with_tls(machines: Machines) -> Iterator[tuple[dict[str, str], Callable[[float], None]]]:
    """Gives the variables for wlrun, and a function that kills MinIO and starts it again after some seconds."""
    home = machines.folder / "minio"
    (home / "certs").mkdir(parents=True)
    (home / "data/bucket").mkdir(parents=True)
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=minio -keyout private.key -out public.crt -addext"
    subprocess.run(
        [*make.split(), f"subjectAltName=IP:{BRIDGE_ADDRESS}"], cwd=home / "certs", check=True, capture_output=True
    )
    settings = {f"MINIO_{name}": "off" for name in ("UPDATE", "BROWSER", "CALLHOME_ENABLE")}
    settings |= {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET}
    command = ("server", "--quiet", "--certs-dir", "certs", "--address", f"{BRIDGE_ADDRESS}:9000", "data")
    url, certificate = f"https://{BRIDGE_ADDRESS}:9000", str(home / "certs/public.crt")
    with ExitStack() as server:

        def restart(seconds: float) -> None:
            server.close()
            time.sleep(seconds)
            log = server.enter_context(running(home, PROGRAMS["minio"], *command, **settings))
            probe = [
                "curl",
                "--silent",
                "--fail",
                "--noproxy",
                "*",
                "--cacert",
                certificate,
                f"{url}/minio/health/cluster",
            ]
            until_it_works(lambda: subprocess.run(probe, check=True), log)

        restart(0)
        keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
        yield keys | {"AWS_ENDPOINT_URL": url, "AWS_CA_BUNDLE": certificate}, restart


def on_minio(machines: Machines) -> None:
    with minio_with_tls(machines) as (variables, restart):
        flags = "--data s3://bucket/test"
        run_suite(machines, "minio", f"{flags} --hosts node0,node1", variables)
        run_soak(machines, "minio", "soak", f"{flags} --hosts node0,node1", variables, restart)
        run_soak(machines, "minio", "writing", flags, variables, restart)


def on_cephfs(machines: Machines) -> None:
    with cephfs(machines) as restart:
        flags = "--data data --hosts node0,node1"
        run_suite(machines, "cephfs", flags, {})
        run_soak(machines, "cephfs", "soak", flags, {}, restart)


def query(expression: str) -> float:
    url = f"http://127.0.0.1:9090/api/v1/query?query={urllib.parse.quote(expression)}"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return float(json.load(answer)["data"]["result"][0]["value"][1])


def with_prometheus(folder: Path, wlrun: Path) -> None:
    job = {"job_name": "wlrun", "scrape_interval": "1s", "static_configs": [{"targets": ["127.0.0.1:9464"]}]}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    with (
        running(folder, "prometheus", "--web.listen-address=127.0.0.1:9090", "--config.file=prometheus.yml") as log,
        running(folder, wlrun, "exec", "w.wl", "--workload", "soak", "--prometheus", "127.0.0.1:9464"),
    ):
        until_it_works(lambda: query("wlrun_au"), log)
        time.sleep(25)
        # Two ranks take 8 files of 128 KiB every 100 ms.
        demand = 2 * 8 * 131_072 / 0.1
        for expression in ("rate(wlrun_bytes_total[20s])", "avg_over_time(wlrun_bytes_per_second[20s])"):
            share = query(expression) / demand
            check(f"Prometheus: `{expression}` is the demand", 0.9 < share < 1.1, f"{share:.3f} of it")
        lint = "curl --silent --noproxy '*' http://127.0.0.1:9464/metrics | promtool check metrics"
        linted = subprocess.run(lint, shell=True, capture_output=True, text=True, check=False)
        check("Prometheus: `promtool check metrics` finds nothing", linted.returncode == 0, linted.stderr)


def watch_memory(folder: Path, wlrun: Path, minutes: float) -> None:
    command = [str(wlrun), "exec", "w.wl", "--workload", "hurried", "--set", f"train.duration={minutes}min"]
    command += ["--live", "hurried.csv", "--format", "json"]
    sizes = []
    with (folder / "hurried.json").open("w") as out:
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=subprocess.DEVNULL)
        for _ in range(9):
            time.sleep(6 * minutes)
            status = Path(f"/proc/{process.pid}/status").read_text()
            sizes.append(int(status.split("RssAnon:")[1].split()[0]) * 1024 / 1e6)
        process.wait()
    phase = json.loads((folder / "hurried.json").read_text())["phases"][0]
    work = f"{phase['epochs_run']:,} epochs and {phase['requests']:,} requests"
    check(f"memory stays flat over {work}", sizes[-1] < sizes[2] + 1, " ".join(f"{size:.1f}" for size in sizes) + " MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minio", action="store_true", help="MinIO with a self-signed certificate")
    parser.add_argument("--cephfs", action="store_true", help="CephFS, whose metadata server is killed")
    parser.add_argument("--prometheus", action="store_true", help="scrape a soak with Prometheus")
    parser.add_argument("--memory", type=float, metavar="MINUTES", help="watch the memory of a hurried soak")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the results")
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    options = parser.parse_args()
    isolate()
    with tempfile.TemporaryDirectory() as name:
        folder, wlrun = Path(name), options.wlrun.resolve()
        machines = Machines(2, folder, wlrun)
        (folder / "w.wl").write_text(SOAK)
        (folder / "out").mkdir()
        header("Check", "Holds", "Detail")
        try:
            if options.minio:
                on_minio(machines)
            if options.cephfs:
                on_cephfs(machines)
            if options.prometheus:
                with_prometheus(folder, wlrun)
            if options.memory:
                watch_memory(folder, wlrun, options.memory)
        finally:
            shutil.copytree(folder / "out", options.out)
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
