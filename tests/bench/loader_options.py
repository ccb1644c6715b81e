"""The command line and the set-up that the benchmarks with real data loaders share."""

import argparse
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from kit import ROOT
from loader_jobs import Loader
from peers import install_programs


@dataclass(frozen=True)
class Options:
    loaders: list[Loader]
    binary: Path
    python: Path
    delay_seconds: float
    rounds: int


def parse_options(description: str | None, loaders: list[Loader], rounds: int = 3) -> Options:
    """Builds wlrun and installs the libraries, unless the command line says where they are."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", action="append", choices=[loader.name for loader in loaders], help="may be repeated")
    parser.add_argument("--wlrun", type=Path, help="by default, a release build is made")
    parser.add_argument("--python", type=Path, help="a Python with the libraries; by default, they are installed")
    parser.add_argument("--delay", type=float, default=0.003, help="the seconds that each request takes")
    parser.add_argument("--rounds", type=int, default=rounds)
    options = parser.parse_args()
    install_programs({"pkg-config": "pkg-config", "fusermount3": "fuse3"})
    if subprocess.run(["pkg-config", "--exists", "fuse3"], check=False).returncode != 0:
        sys.exit("please install the headers of libfuse 3, which Debian has in libfuse3-dev")
    if not options.wlrun:
        subprocess.run(["cargo", "build", "--release", "--locked", "--target-dir", "target"], cwd=ROOT, check=True)
    if not options.python:
        subprocess.run([ROOT / "tests/bench/real_loaders/install", ROOT / "target/loaders", "all"], check=True)
    return Options(
        loaders=[loader for loader in loaders if not options.only or loader.name in options.only],
        binary=(options.wlrun or ROOT / "target/release/wlrun").resolve(),
        python=(options.python or ROOT / "target/loaders/bin/python").absolute(),
        delay_seconds=options.delay,
        rounds=options.rounds,
    )
