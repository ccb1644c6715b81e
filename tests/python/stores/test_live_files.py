"""Tables and caches in an object store have the same live files as in a folder."""

import json

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq


def samples_in(site, folder):
    return json.loads(site.text("inspect", f"{site.url}/{folder}", "--format", "json"))["samples"]


def test_only_current_files_count(s3):
    local = s3.folder / "local"
    for count in (90, 60, 30):
        table = pa.table({"id": range(count), "day": [index % 3 for index in range(count)]})
        deltalake.write_deltalake(local / "delta", table, mode="overwrite", partition_by="day")
        if count == 60:
            deltalake.DeltaTable(local / "delta").create_checkpoint()
        for name in (f"hub/blobs/{count}", f"hub/snapshots/{count}/a.parquet", f"hub/_old/{count}.parquet"):
            (local / name).parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(table, local / name)
    for path in local.rglob("*"):
        if path.is_file():
            s3.put(str(path.relative_to(local)), path.read_bytes())
    s3.put("hub/refs/main", b"60")
    s3.put("hub/README", b"About this data.")
    assert [samples_in(s3, folder) for folder in ("delta", "delta/day=1", "hub")] == [30, 10, 60]
    s3.workload('dataset data { existing = "delta/day=1/*.parquet" }\nphase p { read = data }')
    assert s3.run("exec")["phases"][0]["samples"] == 10
    s3.put("delta/.hoodie/hoodie.properties", b"hoodie.table.name=t")
    assert "Hudi" in s3.error("exec", status=2)["message"]
