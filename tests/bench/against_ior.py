#!/usr/bin/env python3
"""Runs the lines of IOR and mdtest that wlrun imports beside the real tools, and compares their requests.

The lines are those of IOR's manual and tests, and the list below. Each is shrunk, and runs on this machine in a
temporary folder. Needs strace, and a checkout of https://github.com/hpc/ior in which `make` has run.
"""

import argparse
import itertools
import json
import re
import shlex
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import mdtest_trees
from kit import ROOT, header, row

MAX_RANKS = 3
# One line for each option that the import carries over and IOR's own lines leave out.
MORE_LINES = [
    "ior -t 4k -b 16k -s 3 -e -i 2",
    "ior -t 4k -b 16k -s 2 -F -u -w -W -R -i 2 -k",
    "ior -t 4k -b 16k -s 2 -F -z -e",
    "mpirun -np 1 ior -t 4k -b 32k -s 2 -z -e",
    "ior -t 4k -b 8k -w -k -E -i 3 -e --posix.odirect",
    "ior -t 4k -b 8k -F -Y",
    "ior -t 4k -b 8k -s 2 -N 2 -g -O interIODelay=100,fsync=1",
    "ior -t 4k -b 8k -s 2 -a MPIIO -e",
    "ior -t 4k -b 8k -s 2 -a MPIIO -F -c",
    "mdtest -F -n 5 -w 3901 -e 3901 -N 1 -X",
    "mdtest -F -I 4 -u -w 4k -e 1000 -y -i 2",
    "mdtest -F -n 6 -w 10 -e 10 -R -N 1",
    "mdtest -F -n 3 -w 1 -C -T -i 2 -f 2 -l 2",
    "mdtest -n 4 -u -N 1",
    "mdtest -D -n 5 -R -N 2 -i 2",
    "mdtest -n 1 -C -T -U -E -y",
    "mdtest -n 3 -w 100 -e 100",
    "mdtest -z 2 -b 3 -I 2",
    "mdtest -z 3 -b 2 -n 35 -u",
    "mdtest -z 2 -b 2 -I 2 -N 1",
    "mdtest -F -z 2 -b 3 -n 20 -L -R -i 2",
    "mdtest -D -z 4 -I 3 -u -C -T",
]
LINE = re.compile(
    r"(?:mpirun(?: -np? (\d+))?[^`]*? )?(?<![\w-])(?:\S*/)?(ior|mdtest)(?: (\d+))? +(-[^`#\\]*)", re.IGNORECASE
)
CALL = re.compile(r"(\w+)\((.*)\) += (\d+)")
CALLS = "lseek,read,write,pread64,pwrite64,fsync,fdatasync,stat,newfstatat,statx,unlink,unlinkat"
CALLS += ",openat,mkdir,mkdirat,rmdir,rename,renameat,renameat2"
# The operation of each call that has this word in its name.
OPS = {"sync": "sync", "unlink": "delete", "rmdir": "delete", "mkdir": "mkdir", "rename": "rename", "stat": "stat"}


class Request(NamedTuple):
    op: str
    file: int
    offset: int = 0
    length: int = 0
    is_directory: bool = False


@dataclass(frozen=True)
class Line:
    tool: str
    ranks: int
    flags: tuple[str, ...]

    def __str__(self) -> str:
        return f"-np {self.ranks} {self.tool} {shlex.join(self.flags)}"

    def value(self, flag: str) -> str | None:
        return dict(itertools.pairwise(self.flags)).get(flag)

    def has_empty_files(self) -> bool:
        return self.tool == "mdtest" and self.value("-w") is None

    def shrunk(self, folder: Path) -> list[str]:
        """A later flag replaces an earlier one, so the files lie in `folder` wherever the line puts them."""
        if self.tool == "mdtest":
            return [*self.flags, "-d", str(folder)]
        smaller = ["-t", "64k", "-b", "256k", "-s", "3"] if self.value("-b") == "16m" else []
        return [*self.flags, *smaller, "-G", "7", "-o", str(folder / "testFile")]


def parse(text: str, checkout: Path) -> Line | None:
    found = LINE.search(text)
    # A synopsis has brackets, and a sentence that quotes flags has a quotation mark.
    if not found or "[" in found[4] or "'" in found[4] or found[4].strip() == "-h":
        return None
    flags = [word.strip('"').replace("$ROOT", str(checkout / "testing")) for word in found[4].split()]
    # The manual's name for any script.
    if "script" in flags:
        return None
    return Line(found[2].lower(), min(int(found[1] or found[3] or MAX_RANKS), MAX_RANKS), tuple(flags))


def documented(checkout: Path) -> list[Line]:
    patterns = ["README*", "doc/USER_GUIDE", "doc/mdtest.1", "doc/sphinx/**/*.rst", "testing/*.sh"]
    paths = sorted(path for pattern in patterns for path in checkout.glob(pattern))
    lines = (parse(text, checkout) for path in paths for text in path.read_text(errors="replace").splitlines())
    return list(dict.fromkeys(line for line in lines if line))


def file_number(path: str, ranks: int) -> int | None:
    """The index that wlrun gives the file, from the name that either tool gives it."""
    name = Path(path).name
    if found := re.fullmatch(r"(?:file|dir)\.mdtest\.(\d+)\.(\d+)(?:-XX)?", name):
        return int(found[2]) * ranks + int(found[1])
    if found := re.fullmatch(r"testFile(?:\.(\d{8}))?(?:\.\d+)?|(\d{8})(?:\.bin)?", name):
        return int(found[1] or found[2] or 0)
    return None


def on_name(op: str, path: str, file: int, ranks: int) -> Request:
    """A request that moves no bytes. The tools choose different new names, so a rename keeps only its entry's rank."""
    is_directory = bool(re.fullmatch(r"dir\..*|\d{8}", Path(path).name))
    return Request(op, file % ranks if op == "rename" else file, is_directory=is_directory)


def traced(log: Path, ranks: int, has_empty_files: bool) -> list[Request]:
    """The requests on the test's files, from the log of one thread. The open of an empty file is its read or write."""
    requests = []
    position = 0
    for found in filter(None, map(CALL.match, log.read_text().splitlines())):
        call, arguments, result = found[1], found[2], int(found[3])
        paths = re.findall(r'[<"]([^<>"]+)[>"]', arguments)
        if call.startswith("rename"):
            # The name that is given up. wlrun's untimed renames back start from names that are no test's.
            paths = re.findall(r'"([^"]+)"', arguments)[:1]
        file = file_number(paths[-1], ranks) if paths else None
        if file is None or "AT_EMPTY_PATH" in arguments:
            continue
        if call == "lseek":
            position = result
        elif call in ("read", "write", "pread64", "pwrite64"):
            offset = int(arguments.rsplit(", ", 1)[1]) if call.startswith("p") else position
            requests.append(Request("read" if "read" in call else "write", file, offset, result))
        elif call == "openat":
            if has_empty_files:
                requests.append(on_name("write" if "O_CREAT" in arguments else "read", paths[-1], file, ranks))
        else:
            op = next(op for word, op in OPS.items() if word in call)
            requests.append(on_name(op, paths[-1], file, ranks))
    # IOR syncs twice in a row with `-Y`, and the second call has nothing to do.
    return [request for request, same in itertools.groupby(requests) for _ in ([0] if request.op == "sync" else same)]


@dataclass
class Tools:
    wlrun: Path
    checkout: Path
    mpirun: str
    folder: Path

    def run(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False, timeout=120)

    def real(self, line: Line, flags: list[str], needs_files: bool) -> list[list[Request]] | None:
        """Each rank's requests, or `None` if the tool refuses the line."""
        launch = [self.mpirun, "-np", str(line.ranks)]
        program = self.checkout / "src" / line.tool
        if needs_files:
            self.run(*launch, program, *flags, "-O", "writeFile=1,readFile=0,checkRead=0,checkWrite=0,keepFile=1")
        trace = f'exec strace -y -s 0 -e trace={CALLS} -o real."${{PMI_RANK:-$OMPI_COMM_WORLD_RANK}}" "$@"'
        if self.run(*launch, "sh", "-c", trace, "-", program, *flags).returncode:
            return None
        return [traced(self.folder / f"real.{rank}", line.ranks, line.has_empty_files()) for rank in range(line.ranks)]

    def planned(self, ranks: int) -> list[list[Request]]:
        requests: list[list[Request]] = [[] for _ in range(ranks)]
        for op in map(json.loads, self.run(self.wlrun, "plan", "w.wl", "--ops").stdout.splitlines()):
            request = on_name(op["op"], op["path"], int(Path(op["path"]).stem), ranks)
            requests[op["rank"]].append(request._replace(offset=op["offset"], length=op["length"]))
        return requests

    def executed(self, ranks: int, needs_files: bool, has_empty_files: bool) -> list[Request]:
        if needs_files:
            self.run(self.wlrun, "gen", "w.wl")
        trace = ["strace", "-ff", "-y", "-s", "0", "-e", f"trace={CALLS}", "-o", "ours"]
        ran = self.run(*trace, self.wlrun, "exec", "w.wl", "--engine", "threads")
        if ran.returncode:
            raise SystemExit(ran.stderr)
        return [request for log in self.folder.glob("ours.*") for request in traced(log, ranks, has_empty_files)]

    def compare_trees(self, line: Line, flags: list[str]) -> str:
        if self.real(line, flags, needs_files=False) is None:
            return "not compared: IOR refuses the line"
        ops = [json.loads(text) for text in self.run(self.wlrun, "plan", "w.wl", "--ops").stdout.splitlines()]
        for rank in range(line.ranks):
            theirs = list(mdtest_trees.of_mdtest(self.folder / f"real.{rank}", int(line.value("-b") or 1)))
            ours = list(mdtest_trees.of_plan((op for op in ops if op["rank"] == rank), line.ranks))
            if not mdtest_trees.are_the_same(theirs, ours):
                return "DIFFERS in requests"
        return "DIFFERS: the run fails" if self.run(self.wlrun, "exec", "w.wl").returncode else "the same"

    def compare(self, line: Line) -> str:
        flags = line.shrunk(self.folder)
        launch = ["mpirun", "-np", str(line.ranks), "-H", f"localhost:{line.ranks}"]
        imported = self.run(self.wlrun, "import", "--", *launch, line.tool, *flags)
        if imported.returncode:
            return (
                "refused, with the difference named"
                if "not_carried" in imported.stderr
                else "refused for another cause"
            )
        if "io = mmap" in imported.stdout:
            return "not compared: `mmap` makes no calls"
        (self.folder / "w.wl").write_text(imported.stdout)
        if "tree_depth" in imported.stdout:
            return self.compare_trees(line, flags)
        planned = self.planned(line.ranks)
        writes = any(request.op in ("write", "mkdir") for request in planned[0])
        real = self.real(line, flags, not writes)
        if real is None:
            return "not compared: IOR refuses the line"
        ranks = sum(1 for requests in planned if requests)
        if line.tool == "mdtest" and ranks < line.ranks:
            real = [traced(self.folder / f"real.{rank}", ranks, line.has_empty_files()) for rank in range(line.ranks)]
        # IOR looks at its file's size outside its timers. A note says that wlrun keeps a file that it only reads.
        ops = {"read", "write", "mkdir", "rename"} | ({"delete"} if writes else set())
        ops |= {"stat"} if line.tool == "mdtest" else set()
        theirs = [[request for request in requests if request.op in ops] for requests in real]
        if "shuffle | shard" in imported.stdout or re.search(r"shuffle\(.*\) \| shard", imported.stdout):
            is_same = sorted(itertools.chain(*theirs)) == sorted(itertools.chain(*planned))
        else:
            is_random = "shuffle" in imported.stdout
            is_same = all(passes(a, is_random) == passes(b, is_random) for a, b in zip(theirs, planned, strict=True))
        # wlrun reads a little of each file to see that the file is its own, so only changes are counted.
        made = [self.executed(ranks, not writes, line.has_empty_files()), list(itertools.chain(*real))]
        changes = {"write", "sync", "mkdir", "rename"} | ({"delete"} if line.tool == "mdtest" else set())
        ours, others = (Counter(request for request in side if request.op in changes) for side in made)
        if ours != others:
            return f"DIFFERS in changes or syncs: {ours - others}, {others - ours}"
        return "the same" if is_same else "DIFFERS in requests"


def passes(requests: list[Request], is_random: bool) -> list[list[Request]]:
    """A rank's requests as runs of one operation. The two tools draw different random orders."""
    runs = itertools.groupby(requests, key=lambda request: request.op)
    return [sorted(run) if is_random else list(run) for _, run in runs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    parser.add_argument("--mpirun", default="mpirun", help="the launcher of the MPI that IOR was built with")
    options = parser.parse_args()
    checkout = options.checkout.resolve()
    more = [line for line in (parse(text, checkout) for text in MORE_LINES) if line]
    tally: Counter[tuple[str, str]] = Counter()
    header("Line", "Outcome")
    for source, lines in [("IOR's lines", documented(checkout)), ("more lines", more)]:
        for line in lines:
            with tempfile.TemporaryDirectory() as folder:
                outcome = Tools(options.wlrun.resolve(), checkout, options.mpirun, Path(folder)).compare(line)
            row(f"`{line}`", outcome)
            tally[f"{source}, {line.tool}", outcome] += 1
    header("Lines", "Outcome", "Count")
    for (source, outcome), count in sorted(tally.items()):
        row(source, outcome, count)
    if any(outcome.startswith("DIFFERS") for _, outcome in tally):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
