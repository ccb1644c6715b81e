"""Compares the calls of mdtest on a tree with wlrun's, by the place in the tree that each call touches.

The two tools name and number the directories differently, so a place is the list of branches that leads to it.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

CALL = re.compile(r'(mkdir|rmdir|unlink|rename|stat|newfstatat|statx|openat)\w*\([^"]*"([^"]+)"(.*)\) += \d+')
OPS = {"rmdir": "delete", "unlink": "delete", "newfstatat": "stat", "statx": "stat"}


class Call(NamedTuple):
    op: str
    branches: tuple[int, ...]
    # "tree" for a directory of the tree, and otherwise "dir" or "file" with the rank that created the entry.
    target: str


def of_mdtest(log: Path, branching: int) -> Iterator[Call]:
    for found in filter(None, map(CALL.match, log.read_text().splitlines())):
        op = OPS.get(found[1], found[1])
        if op == "openat":
            op = "write" if "O_CREAT" in found[3] else "read"
        # mdtest numbers a tree level by level, from 0 at its root.
        numbers = [int(number) for number in re.findall(r"mdtest_tree(?:\.\d+)?\.(\d+)(?=/|$)", found[2])]
        entry = re.search(r"(dir|file)\.mdtest\.(\d+)\.", found[2])
        if numbers:
            branches = tuple((number - 1) % branching for number in numbers[1:])
            yield Call(op, branches, f"{entry[1]} {entry[2]}" if entry else "tree")


def of_plan(ops: Iterable[dict[str, Any]], ranks: int) -> Iterator[Call]:
    for op in ops:
        branches = tuple(map(int, re.findall(r"/d(\d+)", op["path"])))
        entry = re.search(r"/(\d{8})(\.bin)?$", op["path"])
        target = f"{'file' if entry[2] else 'dir'} {int(entry[1]) % ranks}" if entry else "tree"
        yield Call(op["op"], branches, target)


def phases(calls: list[Call]) -> list[list[Call]]:
    """The calls on entries, phase by phase. Only creations and removals have the same order in both tools."""
    # mdtest's last rename starts from the name that its first one made, so only the number of renames is comparable.
    entries = [call._replace(branches=()) if call.op == "rename" else call for call in calls if call.target != "tree"]
    runs = itertools.groupby(entries, key=lambda call: call.op)
    return [list(run) if op in ("mkdir", "write", "delete") else sorted(run) for op, run in runs]


def are_the_same(theirs: list[Call], ours: list[Call]) -> bool:
    """Compares one rank's calls. wlrun builds one tree for the directories and one for the files."""
    trees = len({call.target.split()[0] for call in ours} - {"tree"})
    their_trees, our_trees = (
        Counter(call for call in calls if call.target == "tree") for calls in (theirs * trees, ours)
    )
    return bool(theirs) and their_trees == our_trees and phases(theirs) == phases(ours)
