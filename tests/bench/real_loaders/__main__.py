"""Runs one library's jobs: `python -m real_loaders LOADER`.

Each line of the input is a JSON object with a `folder` and a `job`, and the answer is a line with the job's figures.
Without a `job`, the dataset is written. The library is loaded once, and
each request runs in a child that starts with no state.
"""

import importlib
import json
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from .common import Job, compute, figures


def serve(loader: ModuleType, request: dict[str, Any]) -> dict[str, float] | None:
    folder = Path(request["folder"])
    if "job" not in request:
        loader.write(folder)
        return None
    job = Job(**request["job"])
    if hasattr(loader, "batches"):
        return figures([[compute(job) for _ in loader.batches(folder, job)]])
    return figures(loader.steps(folder, job))


def main() -> None:
    # What the libraries print must not mix with the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    loader = importlib.import_module(f"real_loaders.{sys.argv[1]}")
    for line in sys.stdin:
        if os.fork() == 0:
            try:
                print(json.dumps(serve(loader, json.loads(line))), file=answers, flush=True)
            except Exception:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        if os.wait()[1] != 0:
            sys.exit(1)


if __name__ == "__main__":
    main()
