#!/usr/bin/env python3
"""Times `wlrun plan` of many small files on the slow file system, without and with a cached index.

    tests/bench/scan_index.py FOLDER [--files 200000] [--folders 200 1] [--delay-ms 3]

FOLDER gets the files, the mount point and wlrun's cache.
"""

import argparse
import os
import shutil
import subprocess
import time
from pathlib import Path

from kit import ROOT, header, row, spread
from slow_fs import Mount, slow_fs

# A JPEG image starts and ends with these markers, and a plan looks no further.
IMAGE = b"\xff\xd8\xff\xd9"


def make_files(data: Path, files: int, folders: int) -> None:
    data.mkdir(parents=True)
    for folder in range(folders):
        (data / f"{folder:04}").mkdir()
    for number in range(files):
        (data / f"{number % folders:04}/{number:08}.jpg").write_bytes(IMAGE)


def plan(binary: Path, folder: Path, mount: Mount) -> tuple[float, int]:
    """Returns the seconds, and the requests that reached the server."""
    before = mount.counts()
    start = time.perf_counter()
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    command = [str(binary), "plan", "w.wl", "--data", str(mount.path)]
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    after = mount.counts()
    return seconds, sum(after) - after.bytes - (sum(before) - before.bytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--wlrun", type=Path, default=os.environ.get("WLRUN", ROOT / "target/release/wlrun"))
    parser.add_argument("--files", type=int, default=200_000)
    parser.add_argument("--folders", type=int, nargs="+", default=[200, 1])
    parser.add_argument("--delay-ms", type=float, default=3)
    parser.add_argument("--first-delay-ms", type=float, help="another delay for the first plan, to save time")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    folder = options.folder.resolve()
    binary = options.wlrun.resolve()
    first_delay_ms = options.delay_ms if options.first_delay_ms is None else options.first_delay_ms
    header("Folders", "Plan", "Seconds", "Requests")
    for folders in options.folders:
        data = folder / f"{options.files}-in-{folders}"
        if not data.exists():
            make_files(data, options.files, folders)
        shutil.rmtree(folder / "cache/wlrun", ignore_errors=True)
        source = 'workload w { dataset data { existing = "**/*.jpg" }; phase train { read = data | shuffle | shard } }'
        (folder / "w.wl").write_text(source)
        runs: dict[str, list[tuple[float, int]]] = {}
        with slow_fs(data, folder / "mount", first_delay_ms / 1000) as mount:
            runs["first"] = [plan(binary, folder, mount)]
            runs["second, on the same mount"] = [plan(binary, folder, mount) for _ in range(options.rounds)]
        for _ in range(options.rounds):
            with slow_fs(data, folder / "mount", options.delay_ms / 1000) as mount:
                runs.setdefault("second, on a new mount", []).append(plan(binary, folder, mount))
        for name, figures in runs.items():
            row(folders, name, spread([seconds for seconds, _ in figures], 2), f"{figures[-1][1]:,}")


if __name__ == "__main__":
    main()
