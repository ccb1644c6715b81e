"""The language server's part of bench.py."""

import json
import subprocess
import time
from pathlib import Path
from typing import Any

PAIR = """  dataset data{0} {{
    format = npz
    files = {1}
    sample_size = normal(115 kB, stdev: 10 kB)
  }}
  phase train{0} {{
    read = data{0} | shuffle | shard
    batch = 32
    compute = match accelerator {{ h100 => 5 ms, _ => 9 ms }}
  }}
"""
IMPORT = 'import "std/accelerators"\n'
HEAD = "workload w{0} {{\n  accelerator = h100\n  ranks = 8\n"


def editor_files() -> dict[str, str]:
    pairs = [PAIR.format(nth, 100_000 + nth) for nth in range(100)]
    whole = IMPORT + HEAD.format(0) + "".join(pairs) + "}\n"
    many = "".join(HEAD.format(nth) + pair + "}\n" for nth, pair in enumerate(pairs[:72]))
    judged = 'import "std/mlperf/v2.0/unet3d"\nworkload mine extends unet3d { ranks = 8 }\n'
    lets = "".join(f"let size{nth} = {nth} KiB + size{nth // 2}\n" for nth in range(1, 998))
    return {
        "one workload with 100 datasets and 100 phases": whole,
        "the same with 100 mistakes": whole.replace("batch", "btach"),
        "72 workloads": IMPORT + many,
        "998 `let`s, and MLPerf's rules with a file count to find": "let size0 = 1 B\n" + lets + judged,
    }


def keystroke_times(wlrun: Path, path: Path, text: str, keystrokes: int) -> list[float]:
    """Returns each keystroke's response time in milliseconds, as the editor sees it."""
    with subprocess.Popen([wlrun, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def exchange(**message: Any) -> float:
            assert server.stdin and server.stdout
            body = json.dumps({"jsonrpc": "2.0", **message}).encode()
            start = time.perf_counter()
            server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            server.stdin.flush()
            length = int(server.stdout.readline().split()[1])
            reply = server.stdout.read(length + 2)
            elapsed = 1000 * (time.perf_counter() - start)
            assert "id" in message or "diagnostics" in json.loads(reply)["params"]
            return elapsed

        document = {"uri": path.as_uri(), "version": 0, "text": text}
        exchange(id=1, method="initialize", params={"capabilities": {}})
        exchange(method="textDocument/didOpen", params={"textDocument": document})
        changes = [{"textDocument": document, "contentChanges": [{"text": f"{text}#{n}"}]} for n in range(keystrokes)]
        return [exchange(method="textDocument/didChange", params=change) for change in changes]
