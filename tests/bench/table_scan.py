"""A read of every tenth column of a warehouse table. This module does not need PyArrow."""

import json

from kit import Kit

PROJECTED = """import "std/warehouse/rm1"
workload generated extends rm1 {
  table.samples_per_chunk = STRIPE
  table.compression = CODEC
  table.path = "table"
  train = none
  phase scan { read = table | select(NAMES); workers = 4; decode = full; cache = keep }
}
workload existing {
  dataset table { existing = "table/**/*.parquet" }
  phase scan { read = table | select(NAMES); workers = 4; decode = full; cache = keep }
}"""
# Every tenth of the 2,000 columns.
NAMES = ["label", *(f"dense_{n:04}" for n in range(0, 1600, 10))]
NAMES += [f"{kind}_{n:03}" for kind, count in (("short", 240), ("long", 150)) for n in range(0, count, 10)]


def write_scan(kit: Kit, stripe: int, codec: str) -> None:
    """Writes `p.wl`, for a table with `stripe` rows in each row group."""
    source = PROJECTED.replace("STRIPE", str(stripe)).replace("CODEC", codec)
    (kit.folder / "p.wl").write_text(source.replace("NAMES", json.dumps(NAMES)[1:-1]))


def scan_rate(kit: Kit, workload: str) -> float:
    """Returns thousands of rows a second. `workload` is `generated` or `existing`."""
    return float(kit.wlrun("exec", "p.wl", "--workload", workload)["phases"][0]["samples_per_second"]) / 1e3
