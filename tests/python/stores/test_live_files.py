"""Tables and caches in an object store have the same live files as in a folder."""

import json

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog


def samples_in(site, folder):
    return json.loads(site.text("inspect", f"{site.url}/{folder}", "--format", "json"))["samples"]


def upload(site, local):
    for path in local.rglob("*"):
        if path.is_file():
            site.put(str(path.relative_to(local)), path.read_bytes())


def rows(count):
    return pa.table({"id": range(count), "day": [index % 3 for index in range(count)]})


def test_only_current_files_count(s3):
    local = s3.folder / "local"
    for count in (90, 60, 30):
        table = rows(count)
        deltalake.write_deltalake(local / "delta", table, mode="overwrite", partition_by="day")
        if count == 60:
            deltalake.DeltaTable(local / "delta").create_checkpoint()
        for name in (f"hub/blobs/{count}", f"hub/snapshots/{count}/a.parquet", f"hub/_old/{count}.parquet"):
            (local / name).parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(table, local / name)
    upload(s3, local)
    s3.put("hub/refs/main", b"60")
    s3.put("hub/README", b"About this data.")
    assert [samples_in(s3, folder) for folder in ("delta", "delta/day=1", "hub")] == [30, 10, 60]
    s3.workload('dataset data { existing = "delta/day=1/*.parquet" }\nphase p { read = data }')
    assert s3.run("exec")["phases"][0]["samples"] == 10
    s3.put("delta/.hoodie/hoodie.properties", b"hoodie.table.name=t")
    assert "Hudi" in s3.error("exec", status=2)["message"]


def test_an_iceberg_table_has_the_rows_that_pyiceberg_finds(s3):
    local = s3.folder / "local"
    catalog = SqlCatalog("test", uri=f"sqlite:///{s3.folder}/catalog.db")
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", rows(1).schema, f"file://{local}/iceberg")
    table.append(rows(90))
    table.overwrite(rows(60))
    table.append(rows(30))
    table.delete("id < 2")
    upload(s3, local)
    expected = len(table.scan().to_arrow())
    assert samples_in(s3, "iceberg") == samples_in(s3, "iceberg/data") == expected
    s3.workload('dataset data { existing = "iceberg/**/*.parquet" }\nphase p { read = data; decode = full }')
    assert s3.run("exec")["phases"][0]["samples"] == expected
    manifest_list = table.current_snapshot().manifest_list.removeprefix(f"file://{local}/")
    s3.put(manifest_list, (local / manifest_list).read_bytes()[:-20])
    assert manifest_list.removeprefix("iceberg/") in s3.error("exec")["message"]


def test_a_delta_table_that_lacks_a_file_is_refused(s3):
    local = s3.folder / "local"
    for mode in ("overwrite", "append"):
        deltalake.write_deltalake(local / "delta", rows(30), mode=mode)
    lost = next(local.glob("delta/*.parquet"))
    content = lost.read_bytes()
    lost.unlink()
    upload(s3, local)
    s3.workload('dataset data { existing = "delta/*.parquet" }\nphase p { read = data }')
    assert f"{lost.name} is missing" in s3.error("exec", status=2)["message"]
    s3.put(f"delta/{lost.name}", content)
    assert s3.run("exec")["phases"][0]["samples"] == 60
