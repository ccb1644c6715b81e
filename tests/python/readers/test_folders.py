"""Folders as other tools leave them: tables, Hugging Face's caches, and files that are no data."""

import json
import shutil
import uuid
from pathlib import Path

import deltalake
import lmdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import Workload, wlrun
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

DAYS = ["a b", "50%", "x/y"]
VECTOR = {"storageType": "u", "pathOrInlineDv": "a" * 20, "offset": 1, "sizeInBytes": 40, "cardinality": 6}


def rows(count, start=0):
    ids = range(start, start + count)
    return pa.table({"id": pa.array(ids, pa.int64()), "day": [DAYS[index % 3] for index in ids]})


def files_read(existing, glob="**/*", fields="", root=None):
    Workload(existing.work, f'existing = "{glob}"; {fields}', "read = data")
    root = root or existing.folder
    ops = wlrun(existing.work, "plan", "w.wl", "--data", root, "--ops").splitlines()
    return {str((root / json.loads(op)["path"]).relative_to(existing.folder)) for op in ops}


def refusal(existing, status=2):
    """The message with which both `inspect` and `exec` refuse the folder."""
    (error,) = existing.inspect(status=status)["errors"]
    assert existing.run("read = data", status=status)["errors"][0]["message"] == error["message"]
    return error["message"]


def changed_delta_table(folder):
    deltalake.write_deltalake(
        folder, rows(90), partition_by="day", configuration={"delta.enableChangeDataFeed": "true"}
    )
    deltalake.write_deltalake(folder, rows(60), mode="overwrite")
    deltalake.write_deltalake(folder, rows(30, 60), mode="append")
    deltalake.DeltaTable(folder).delete("id < 2")


def agrees_with_delta(existing):
    table = deltalake.DeltaTable(existing.folder)
    count = table.to_pyarrow_dataset().count_rows()
    found = existing.inspect()
    assert (found["files"], found["samples"]) == (len(table.file_uris()), count)
    assert existing.read(decode="none")["samples"] == count


def checkpointed(existing):
    """Leaves a checkpoint as the only record of the versions up to 3, with one commit after it."""
    changed_delta_table(existing.folder)
    deltalake.DeltaTable(existing.folder).create_checkpoint()
    deltalake.DeltaTable(existing.folder).delete("id = 70")
    for version in range(3):
        (existing / f"_delta_log/{version:020}.json").unlink()
    return existing / f"_delta_log/{3:020}.checkpoint.parquet"


def test_a_delta_table_has_only_its_live_files(existing):
    changed_delta_table(existing.folder)
    agrees_with_delta(existing)
    assert "Delta table" in existing.inspect()["block"]


def test_a_partition_of_a_delta_table_has_only_its_live_files(existing):
    changed_delta_table(existing.folder)
    (partition,) = existing.folder.glob("day=a*")
    live = {file for file in files_read(existing) if file.startswith(partition.name)}
    assert 0 < len(live) < len(list(partition.iterdir()))
    assert files_read(existing, f"{partition.name}/*.parquet") == live
    assert files_read(existing, "*.parquet", root=partition) == live
    assert files_read(existing, "their data/day=a*/*", "format = raw", root=existing.work) == live


def test_a_delta_checkpoint(existing):
    checkpointed(existing)
    agrees_with_delta(existing)


def test_a_delta_checkpoint_in_parts(existing):
    checkpoint = checkpointed(existing)
    actions = pq.read_table(checkpoint)
    for path in (checkpoint, existing / "_delta_log/_last_checkpoint"):
        path.unlink()
    for part, half in enumerate([actions[: len(actions) // 2], actions[len(actions) // 2 :]], 1):
        pq.write_table(half, existing / f"_delta_log/{3:020}.checkpoint.{part:010}.{2:010}.parquet")
    # The writer of a later checkpoint died after one part.
    pq.write_table(actions[:1], existing / f"_delta_log/{4:020}.checkpoint.{1:010}.{2:010}.parquet")
    agrees_with_delta(existing)


def test_a_delta_checkpoint_with_a_sidecar(existing):
    checkpoint = checkpointed(existing)
    live = files_read(existing)
    pq.write_table(pq.read_table(checkpoint, columns=["add", "remove"]), existing / "_delta_log/_sidecars/a.parquet")
    checkpoint.unlink()
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["v2Checkpoint"]}
    actions = [{"checkpointMetadata": {"version": 3}}, {"protocol": protocol}, {"sidecar": {"path": "a.parquet"}}]
    (existing / f"_delta_log/{3:020}.checkpoint.{uuid.uuid4()}.json").write_text("\n".join(map(json.dumps, actions)))
    assert files_read(existing) == live


@pytest.mark.parametrize("fault", ["vector", "gap", "cut", "feature", "outside", "lost"])
def test_a_delta_table_that_would_be_misread_is_refused(existing, fault):
    deltalake.write_deltalake(existing.folder, rows(9))
    (data,) = existing.folder.glob("*.parquet")
    shutil.copy(data, existing / "orphan.parquet")
    actions, cause = {
        "vector": (
            [{"add": {"path": data.name, "deletionVector": VECTOR}}, {"remove": {"path": data.name}}],
            "vectors",
        ),
        "gap": ([{"commitInfo": {}}], f"{1:020}.json is missing"),
        "cut": ([{"remove": {"path": data.name}}], f"{1:020}.json cannot be read"),
        "feature": ([{"protocol": {"minReaderVersion": 3, "readerFeatures": ["catalogManaged"]}}], "catalogManaged"),
        "outside": ([{"add": {"path": "file:///elsewhere/a.parquet"}}], "outside its folder"),
        "lost": ([{"add": {"path": "lost.parquet"}}], "lost.parquet is missing"),
    }[fault]
    text = "\n".join(map(json.dumps, actions))
    (existing / f"_delta_log/{2 if fault == 'gap' else 1:020}.json").write_text(text[:-5] if fault == "cut" else text)
    message = refusal(existing, 3 if fault == "cut" else 2)
    assert "Delta table" in message
    assert cause in message
    assert data.name in files_read(existing, fields="format = raw")


def test_a_deletion_vector_in_a_checkpoint_is_refused(existing):
    deltalake.write_deltalake(existing.folder, rows(9), configuration={"delta.enableDeletionVectors": "true"})
    assert existing.inspect()["samples"] == 9
    lines = (existing / f"_delta_log/{0:020}.json").read_text().splitlines()
    (added,) = (action["add"] for action in map(json.loads, lines) if "add" in action)
    actions = [{"remove": {"path": added["path"], "dataChange": True}}, {"add": added | {"deletionVector": VECTOR}}]
    (existing / f"_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    deltalake.DeltaTable(existing.folder).create_checkpoint()
    assert "deletion vectors" in refusal(existing)


def iceberg_table(existing, version):
    catalog = SqlCatalog("test", uri=f"sqlite:///{existing.work}/catalog.db")
    catalog.create_namespace("n")
    place = existing.work / "table"
    table = catalog.create_table("n.t", rows(1).schema, f"file://{place}", properties={"format-version": version})
    table.append(rows(90))
    table.overwrite(rows(60))
    table.append(rows(30, 60))
    table.delete("id < 2")
    # The metadata has absolute paths, and a copy of the table must still be read.
    shutil.copytree(place, existing.folder, dirs_exist_ok=True)
    return table


@pytest.mark.parametrize("version", ["1", "2"])
def test_an_iceberg_table_has_only_its_live_files(existing, version):
    table = iceberg_table(existing, version)
    live = {f"data/{Path(task.file.file_path).name}" for task in table.scan().plan_files()}
    assert len(live) < len(list(existing.folder.glob("data/*")))
    assert files_read(existing) == files_read(existing, "data/*.parquet") == live
    assert files_read(existing, root=existing / "data") == live
    assert existing.inspect()["samples"] == len(table.scan().to_arrow())


def test_an_iceberg_table_with_a_damaged_manifest_list_is_refused(existing):
    name = Path(iceberg_table(existing, "2").current_snapshot().manifest_list).name
    manifest_list = existing / f"metadata/{name}"
    manifest_list.write_bytes(manifest_list.read_bytes()[:-20])
    message = refusal(existing, 3)
    assert "Iceberg table" in message
    assert name in message


@pytest.mark.parametrize("version", ["2", 2.0, None])
def test_an_iceberg_table_with_a_damaged_version_is_no_plain_folder(existing, version):
    path = existing / f"metadata/{Path(iceberg_table(existing, '2').metadata_location).name}"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format-version": version}))
    (error,) = existing.run("read = data", glob="data/*.parquet", status=3)["errors"]
    assert "`format-version`" in error["message"]


def test_an_iceberg_table_with_a_delete_file_is_refused(existing):
    table = iceberg_table(existing, "2")
    deletes = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=f"{table.location()}/data/deletes.parquet",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=1,
        file_size_in_bytes=99,
    )
    deletes.spec_id = 0
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(deletes)
    shutil.copytree(existing.work / "table", existing.folder, dirs_exist_ok=True)
    assert "delete files such as data/deletes.parquet" in refusal(existing)


def test_a_hudi_table_is_refused(existing):
    (existing / ".hoodie/hoodie.properties").write_text("hoodie.table.name=t\n")
    pq.write_table(rows(9), existing / "day=1/a.parquet")
    assert "Hudi table" in refusal(existing)
    assert existing.inspect("--as", "raw")["files"] == 1


def test_the_hub_cache_counts_the_current_snapshot(existing):
    repository = "datasets--owner--name"
    for blob, count in [("1a", 5), ("2b", 70), ("3c", 900)]:
        pq.write_table(rows(count), existing / f"{repository}/blobs/{blob}")
    for revision, blobs in [("0ff1ce", ["1a", "2b"]), ("c0ffee", ["1a", "3c"])]:
        for number, blob in enumerate(blobs):
            link = existing / f"{repository}/snapshots/{revision}/data/train-{number}.parquet"
            link.symlink_to(f"../../../blobs/{blob}")
    assert "`refs/main` names none of its 2 snapshots" in refusal(existing)
    (existing / f"{repository}/refs/main").write_text("0ff1ce")
    assert existing.inspect()["samples"] == existing.read(decode="none")["samples"] == 75
    assert existing.read(decode="none", glob="*/snapshots/c0ffee/**/*.parquet")["samples"] == 905


def test_the_datasets_cache_and_saved_datasets(existing):
    cached = "cache/name/default/0.0.0/0ff1ce"
    data = {f"{cached}/name-train.arrow", "saved/train/data-00000-of-00001.arrow"}
    others = [
        "cache/_name_default_0.0.0_0ff1ce.lock",
        "cache/downloads/1a",
        "cache/downloads/extracted/2b/train.csv",
        f"{cached}_builder.lock",
        f"{cached}.incomplete/name-train.arrow",
        f"{cached}/cache-3c.arrow",
        f"{cached}/dataset_info.json",
        f"{cached}/tmpq1w2e3",
        "saved/dataset_dict.json",
        "saved/train/data-00000-of-00002.arrow",
        "saved/train/dataset_info.json",
    ]
    for name in [*data, *others]:
        (existing / name).write_text("{}")
    (existing / "saved/train/state.json").write_text('{"_data_files": [{"filename": "data-00000-of-00001.arrow"}]}')
    assert files_read(existing, fields="format = raw") == data
    assert files_read(existing, "**/cache-*.arrow", "format = raw") == {f"{cached}/cache-3c.arrow"}


def test_documents_and_private_folders_are_passed_over(existing):
    for name in ["000000_0", "_day=1/000001_0", "_staging/000002_0"]:
        pq.write_table(rows(10), existing / name)
    for name in ["README", "readme.md", "LICENSE-MIT", "CITATION.cff", "_SUCCESS", "_metadata"]:
        (existing / name).write_text("About this data.\n" * 999)
    assert existing.read(decode="none")["samples"] == 20
    assert existing.read(decode="none", glob="_stag*/*")["samples"] == 10
    for name in ["Makefile", "notes.txt"]:
        (existing / name).write_text("About this data.\n" * 999)
    found = existing.inspect()
    assert (found["format"], found["samples"]) == ("parquet", 20)
    assert "_staging" in found["block"]
    assert existing.read(decode="none", glob=found["glob"])["samples"] == 20


def test_data_whose_name_looks_like_clutter_is_kept(existing):
    data = {"__0_0.distcp", "_DSC0001.NEF", "license_plate_1.txt", "authors.json"}
    for name in [*data, ".metadata"]:
        (existing / name).write_bytes(b"data")
    assert files_read(existing, fields="format = raw") == data


@pytest.mark.parametrize("fields", ["", "format = lmdb; samples_per_file = 100"])
def test_only_the_used_pages_of_an_lmdb_are_read(existing, fields):
    with lmdb.open(str(existing.folder), map_size=64 << 20, writemap=True) as env:
        with env.begin(write=True) as writing:
            for index in range(100):
                writing.put(b"%d" % index, bytes(1000))
        used = (env.info()["last_pgno"] + 1) * env.stat()["psize"]
    assert (existing / "data.mdb").stat().st_size == 64 << 20
    phase = existing.read(decode="none", fields=fields)
    assert phase["bytes"] + phase["overhead_bytes"] == existing.inspect()["stored_bytes"] == used


def test_a_table_file_that_starts_with_an_underscore_is_passed_over(existing):
    for name in ["a.parquet", "_tmp.parquet"]:
        pq.write_table(pa.table({"x": range(20)}), existing / name)
    assert existing.read()["samples"] == pq.read_table(existing.folder).num_rows


def test_a_damaged_list_of_saved_files_is_refused(existing):
    for name in ("data-00000-of-00001.arrow", "data-00000-of-00002.arrow"):
        with pa.ipc.new_stream(str(existing / name), rows(1).schema) as stream:
            stream.write(rows(10))
    (existing / "dataset_info.json").write_text("{}")
    state = '{"_data_files": [{"filename": "data-00000-of-00001.arrow"}]}'
    (existing / "state.json").write_text(state)
    assert existing.inspect()["samples"] == 10
    (existing / "state.json").write_text(state[:-1])
    assert "state.json" in existing.error("corrupt_file")["message"]


@pytest.mark.parametrize(
    ("folder", "left", "lost"),
    [("a.bp", "data.0", "md.idx"), ("a.zarr", "c/0", "zarr.json"), ("a.lmdb", "lock.mdb", "data.mdb")],
)
def test_a_folder_that_has_lost_its_metadata_is_refused(existing, folder, left, lost):
    (existing / f"{folder}/{left}").write_bytes(bytes(100))
    pq.write_table(rows(9), existing / "b.parquet")
    for glob in ["*", "**/*", folder]:
        (error,) = existing.run("read = data", glob, status=2)["errors"]
        assert f"{folder} is named like" in error["message"]
        assert f"has no `{lost}`" in error["message"]
    assert lost in wlrun(existing.work, "inspect", existing / folder, "--format", "json", status=2)
    assert existing.read(decode="none", glob="**/*.parquet")["samples"] == 9


@pytest.mark.parametrize("lines", ['{"x": 1}\n' * 5000, "{}\n" * 101], ids=["largest", "smallest"])
def test_the_short_scan_refuses_a_file_with_too_many_samples(existing, lines):
    (existing / "a.jsonl").write_text('{"x": 1}\n' * 100)
    (existing / "b.jsonl").write_text(lines)
    (error,) = existing.run("read = data", fields="format = jsonl; samples_per_file = 100", status=2)["errors"]
    assert f"b.jsonl has {len(lines.splitlines()):,} samples, but `samples_per_file` is 100" in error["message"]


def test_the_short_scan_counts_a_smaller_file(existing):
    for name, count in [("a.jsonl", 100), ("b.jsonl", 40)]:
        (existing / name).write_text('{"x": 1}\n' * count)
    result = existing.run("read = data", fields="format = jsonl; samples_per_file = 100")
    assert result["phases"][0]["samples"] == 140
    assert "b.jsonl lacks 60 of the 200 samples" in json.dumps(result)
