#!/usr/bin/env python3
"""Runs each fio job file of a folder with fio and, imported, with wlrun, and compares their requests.

Each job is first shrunk, and moved to files in a temporary folder. fio runs only the jobs that wlrun imports without
`--approximate`, and never a job with a device, a network engine or a path outside that folder.
The exit status is 1 if any import differs from fio without saying so.
"""

import argparse
import itertools
import json
import operator
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kit import ROOT, header, row

DATA_ENGINES = {"sync", "psync", "vsync", "pvsync", "pvsync2", "mmap", "libaio", "io_uring", "posixaio"}
METADATA_ENGINES = {"filecreate", "filestat", "filedelete", "dircreate", "dirstat", "dirdelete"}
# These options name a path, or depend on the machine.
DROPPED = re.compile(r"directory|write_\w*log|(io)?mem|cpus_allowed.*|cpumask|gtod_cpu|numa_.*|allow_.*|verify_dump")
# These options would run a command, or reach files that the job does not name.
UNSAFE = re.compile(r"exec_.*|include\b.*|opendir|read_iolog|replay_redirect|merge_blktrace_file|cgroup.*|ioscheduler")
TIMING = {"time_based", "runtime", "timeout", "ramp_time"}
MAX_BYTES = 16 << 20
MAXIMA = {"size": MAX_BYTES, "filesize": MAX_BYTES, "offset": MAX_BYTES, "offset_increment": MAX_BYTES}
MAXIMA |= {"io_size": 3 * MAX_BYTES, "io_limit": 3 * MAX_BYTES, "numjobs": 4, "nrfiles": 20, "loops": 2}
MINIMA = {"rate": 4 << 20, "rate_iops": 1000}
SECTOR = 512
MAX_SECONDS = 30
# Figures that chance decides may differ by this share.
TOLERANCE = 0.12


class Request(NamedTuple):
    op: str
    path: str
    offset: int
    length: int


# The requests of each of fio's jobs or of each rank, in the order of the job file.
Log = list[list[Request]]


class Skipped(Exception):
    """The job file is not safe to run."""


def number(text: str) -> int | None:
    found = re.fullmatch(r"(\d+)([kmgtp]?)i?b?", text.lower())
    return int(found[1]) << (10 * " kmgtp".index(found[2] or " ")) if found else None


def plain_name(text: str) -> str:
    """A name that stays in the working folder, whatever the variables are."""
    return re.sub(r"\$(?!jobname|jobnum|filenum)|^\W|[^\w.$]", "_", text)


def shrunk(text: str, is_timed: bool) -> str:
    """The job on small files in the working folder. With `is_timed`, it keeps short time limits."""
    lines = ["[global]", "thread"]
    if not re.search(r"^\s*(file)?size\s*=", text, re.MULTILINE):
        lines.append(f"size={MAX_BYTES}")
    for line in text.splitlines():
        key, equals, value = (part.strip() for part in re.split("[#;]", line)[0].partition("="))
        if key.startswith("["):
            lines.append(f"[{plain_name(key.strip('[]'))}]")
            continue
        if UNSAFE.fullmatch(key) or (key == "ioengine" and value not in DATA_ENGINES | METADATA_ENGINES):
            raise Skipped(f"`{key}{equals}{value}`")
        if not key or DROPPED.fullmatch(key) or (key in TIMING and not is_timed):
            continue
        if key in ("filename", "filename_format", "name"):
            value = ":".join(plain_name(name) for name in value.split(":"))
        elif key in TIMING - {"time_based"}:
            value = "300ms" if key == "ramp_time" else "1"
        elif key in MAXIMA and (number(value) or 0) > MAXIMA[key]:
            value = str(MAXIMA[key])
        elif key in MINIMA and 0 < (number(value) or 0) < MINIMA[key]:
            value = str(MINIMA[key])
        elif key in MAXIMA and "$" in value:
            raise Skipped(f"`{key}={value}`")
        lines.append(f"{key}{equals}{value}")
    return "\n".join(lines) + "\n"


def run(folder: Path, *command: str | Path) -> str:
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=MAX_SECONDS, check=False)
    if ran.returncode:
        raise RuntimeError(f"{command[0]} failed: {ran.stderr.strip()[:400]}")
    return ran.stdout


def imported(wlrun: Path, job: Path) -> tuple[str | None, list[str]]:
    """The workload's text, or the errors."""
    ran = subprocess.run([wlrun, "import", job, "--format", "json"], capture_output=True, text=True, check=False)
    answer = json.loads(ran.stdout)
    return answer.get("text"), [error["message"] for error in answer.get("errors") or []]


def log_of_fio(folder: Path, is_metadata: bool) -> Log:
    """fio's debug output is the only log that names the job, the file and the range of each request."""
    pattern = r"^io +(\d+) +prep: io_u \w+: off=(\w+),len=(\w+),ddir=([01]),file=(.*)$"
    jobs = defaultdict(list)
    printed = run(folder, "fio", "--debug=io", "--eta=never", "job.fio")
    for thread, offset, length, direction, path in re.findall(pattern, printed, re.MULTILINE):
        jobs[int(thread)].append(Request(["read", "write"][int(direction)], path, int(offset, 16), int(length, 16)))
    log = [jobs[thread] for thread in sorted(jobs)]
    if is_metadata:
        # These engines act once on each file, and only pretend to make the requests.
        return [[Request("file", path, 0, 0) for path in dict.fromkeys(each.path for each in job)] for job in log]
    return log


def log_of_wlrun(folder: Path, wlrun: Path, is_metadata: bool) -> Log:
    jobs: dict[tuple[str, int], list[Request]] = defaultdict(list)
    sections = re.findall(r"^\[(.*)\]$", (folder / "job.fio").read_text(), re.MULTILINE)
    names = {re.sub(r"\W", "_", section) for section in sections}
    for line in run(folder, wlrun, "plan", "job.wl", "--ops").splitlines():
        op = json.loads(line)
        job = re.sub("_(reads|writes|verify)$", "", op["phase"])
        # A job's own name may end in such a word.
        job = op["phase"] if op["phase"] in names else job
        if is_metadata:
            jobs[job, op["rank"]].append(Request("file", op["path"], 0, 0))
        else:
            jobs[job, op["rank"]].append(Request(op["op"], op["path"], op["offset"], op["length"]))
    return list(jobs.values())


def phases_of_wlrun(folder: Path, wlrun: Path) -> list[Any]:
    result = json.loads(run(folder, wlrun, "exec", "job.wl", "--data", "data", "--format", "json"))
    return [phase for phase in result["phases"] if phase["turns"] is None]


def sectors(requests: list[Request], op: str | None = None) -> set[tuple[str, int]]:
    return {
        (request.path, sector)
        for request in requests
        if op in (None, request.op)
        for sector in range(request.offset // SECTOR, (request.offset + max(request.length, 1) - 1) // SECTOR + 1)
    }


def overlap(first: set[tuple[str, int]], second: set[tuple[str, int]]) -> float:
    return len(first & second) / max(len(first | second), 1)


def shares(log: Log) -> Iterator[tuple[str, float]]:
    """Figures from 0 to 1 that describe the jobs' patterns, each with its name."""
    covered = [sectors(job) for job in log]
    for index, job in enumerate(log):
        moved = sum(max(request.length, SECTOR) for request in job)
        yield f"job {index}: reads", sum(request.op == "read" for request in job) / len(job)
        yield f"job {index}: distinct bytes", len(covered[index]) * SECTOR / moved
        yield f"job {index}: overlap of reads and writes", overlap(sectors(job, "read"), sectors(job, "write"))
        ends: dict[tuple[str, str], int] = {}
        following = 0
        for op, path, offset, length in job:
            following += ends.get((op, path), offset) == offset
            ends[op, path] = offset + length
        yield f"job {index}: sequential requests", following / len(job)
        changes = sum(a.path != b.path for a, b in itertools.pairwise(job))
        yield f"job {index}: changes of file", changes / len(job)
    # fio numbers the clones of a job backwards, so pairs of jobs are compared in the order of their figures.
    overlaps = [overlap(*pair) for pair in itertools.combinations(covered, 2)]
    yield from ((f"overlap of pair {index}", share) for index, share in enumerate(sorted(overlaps)))
    starts = [[request[1:3] for request in job[:200]] for job in log if len({request.op for request in job}) == 1]
    lockstep = [sum(map(operator.eq, a, b)) / min(len(a), len(b)) for a, b in itertools.combinations(starts, 2)]
    yield from ((f"lockstep of pair {index}", share) for index, share in enumerate(sorted(lockstep)))


def differences(theirs: Log, ours: Log, verifies_mix: bool) -> Iterator[str]:
    if len(theirs) != len(ours):
        yield f"{len(theirs)} jobs in fio, {len(ours)} in wlrun"
        return
    # Chance weighs more in a short job.
    tolerance = max(TOLERANCE, 3 / min(map(len, theirs)) ** 0.5)
    for index, pair in enumerate(zip(theirs, ours, strict=True)):
        counts = [len(job) for job in pair]
        moved = [sum(request.length for request in job) for job in pair]
        # Chance decides the totals only where the requests have several sizes, or where a mix reads its writes back.
        slack = tolerance if verifies_mix or len({request.length for request in pair[0]}) > 1 else 0
        for name, (of_fio, of_wlrun) in (("requests", counts), ("bytes", moved)):
            if abs(of_fio - of_wlrun) > slack * of_fio:
                yield f"job {index}: {of_fio} {name} in fio, {of_wlrun} in wlrun"
    our_shares = dict(shares(ours))
    for name, share in shares(theirs):
        if abs(share - our_shares.get(name, share)) > tolerance:
            yield f"{name}: {share:.2f} in fio, {our_shares[name]:.2f} in wlrun"


def compare_pass(folder: Path, wlrun: Path, text: str) -> Iterator[str]:
    is_metadata = any(f"ioengine={engine}" in text for engine in METADATA_ENGINES)
    ours = log_of_wlrun(folder, wlrun, is_metadata)
    verifies_mix = "verify=" in text and bool(re.search(r"=(rw|randrw|readwrite)$", text, re.MULTILINE))
    yield from differences(log_of_fio(folder, is_metadata), ours, verifies_mix)
    made = sum(phase["requests"] for phase in phases_of_wlrun(folder, wlrun))
    if made != sum(map(len, ours)):
        yield f"wlrun planned {sum(map(len, ours))} requests and made {made}"


def compare_timed(folder: Path, wlrun: Path, text: str) -> Iterator[str]:
    """The speed of the storage decides the counts, so this compares the mix, and the rate if the job sets one."""
    printed = run(folder, "fio", "--output-format=json", "job.fio")
    jobs = json.loads(printed[printed.index("{") :])["jobs"]
    phases = [phase for phase in phases_of_wlrun(folder, wlrun) if not re.search("_ramp(_|$)", phase["name"])]
    ops = ("read", "write")
    theirs = [sum(job[op]["iops"] for job in jobs) for op in ops]
    ours = [sum(phase["requests_per_second"] for phase in phases if phase["verb"] == op) for op in ops]
    if re.search(r"^rate(_iops)?=", text, re.MULTILINE):
        for op, of_fio, of_wlrun in zip(ops, theirs, ours, strict=True):
            if abs(of_fio - of_wlrun) > TOLERANCE * of_fio:
                yield f"{of_fio:.0f} {op}s a second in fio, {of_wlrun:.0f} in wlrun"
    elif len(re.findall(r"^\[(?!global)", text, re.MULTILINE)) == 1:
        of_fio, of_wlrun = (rates[0] / sum(rates) for rates in (theirs, ours))
        if abs(of_fio - of_wlrun) > TOLERANCE:
            yield f"timed: reads: {of_fio:.2f} in fio, {of_wlrun:.2f} in wlrun"


def judge(job: Path, wlrun: Path, data: Path) -> tuple[str, str]:
    """The outcome for one job file, and its reason."""
    original = job.read_text(errors="replace")
    found: list[str] = []
    # The time-limited form goes first, because only it is the whole job.
    for is_timed in (True, False):
        try:
            text = shrunk(original, is_timed)
        except Skipped as reason:
            workload, errors = imported(wlrun, job)
            return ("not run", str(reason)) if workload else ("refused", errors[0])
        with tempfile.TemporaryDirectory(prefix="fio-imports-", dir=data) as name:
            folder = Path(name)
            (folder / "job.fio").write_text(text)
            workload, errors = imported(wlrun, folder / "job.fio")
            if workload is None:
                return "refused", errors[0]
            (folder / "job.wl").write_text(workload)
            try:
                if not is_timed:
                    found += compare_pass(folder, wlrun, text)
                elif "time_based" in text:
                    found += compare_timed(folder, wlrun, text)
            except subprocess.TimeoutExpired as error:
                return "not run" if error.cmd[0] == "fio" else "differs", f"{error.cmd[0]} did not end"
            except RuntimeError as error:
                if "failed to load engine" in str(error):
                    return "not run", "this fio lacks the engine"
                found.append(str(error))
    return ("differs", "; ".join(found[:4])) if found else ("same", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", type=Path, help="a folder of job files, such as `examples` in fio's repository")
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    parser.add_argument("--data", type=Path, default=ROOT / "target", help="a folder on storage that has direct I/O")
    options = parser.parse_args()
    tally: Counter[str] = Counter()
    header("Job file", "Outcome", "Reason")
    for job in sorted(options.jobs.glob("*.fio")):
        outcome, reason = judge(job.resolve(), options.wlrun.resolve(), options.data.resolve())
        tally[outcome] += 1
        row(job.name, outcome, " ".join(reason.split()))
    header("Outcome", "Job files")
    for outcome in ("same", "refused", "not run", "differs"):
        row(outcome, tally[outcome])
    raise SystemExit(int(tally["differs"] > 0))


if __name__ == "__main__":
    main()
