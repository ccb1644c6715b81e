"""What holds on S3, Azure and HDFS alike."""

import json
import subprocess

import pytest
from conftest import codes, files_in

import servers

ARRAY = "samples_per_file = 10; shape = [30, 25]; type = float32"
SIZED = "samples_per_file = 10; sample_size = 3000 B"
DRAWN = "samples_per_file = 10; sample_size = uniform(1 kB, 5 kB)"
DATASETS = [
    f"raw; {SIZED}; folders = 2",
    f"npy; {ARRAY}",
    f"npz; {ARRAY}",
    f"parquet; {SIZED}; samples_per_chunk = 4; compression = zstd",
    f"orc; {SIZED}",
    f"arrow; {DRAWN}; samples_per_chunk = 4",
    f"tfrecord; {DRAWN}",
    f"tfrecord; {SIZED}; compression = gzip",
    f"webdataset; {DRAWN}",
    f"hdf5; {ARRAY}",
    f"hdf5; {SIZED}; samples_per_chunk = 4; compression = gzip",
    f"zarr; {ARRAY}; samples_per_chunk = 4",
    f"zarr; {SIZED}; samples_per_chunk = 2; samples_per_shard = 4; compression = zstd",
    f"adios2; {ARRAY}; steps = 5; writers = 2; aggregators = 2",
    f"lmdb; {DRAWN}",
    "jpeg; sample_size = 30 kB",
    "png; sample_size = 30 kB",
    f"csv; {SIZED}",
    f"jsonl; {DRAWN}",
    f"mds; {SIZED}; compression = zstd",
    f"indexed_binary; {DRAWN}",
    f"safetensors; {DRAWN}",
]
COUNTS = ("samples", "bytes", "overhead_bytes", "requests")
MODEL = """ranks = 2
model m { size = 42 MB; zero = 3; keep = 2 }
phase save { save = m; epochs = 3; depth = 2 }
phase load { load = m; decode = verify; depth = 2 }"""


def counts(result):
    return [[phase[key] for key in COUNTS] for phase in result["phases"]]


@pytest.mark.parametrize("dataset", DATASETS, ids=lambda dataset: dataset.split(";")[0])
def test_a_format_behaves_as_in_a_folder(store, dataset):
    store.workload(f"dataset data {{ files = 3; format = {dataset} }}\nphase p {{ read = data; decode = verify }}")
    if store.url.startswith("hdfs") and dataset.startswith("hdf5") and "chunk" in dataset:
        assert "only appends" in store.error("gen", status=2)["message"]
        return
    assert store.run("gen")["datasets"][0]["files"] == 3
    assert store.run("gen")["datasets"][0]["files"] == 0
    for flags in ((), ("--set", "p.read=data | samples | shuffle")):
        assert counts(store.run("exec", *flags)) == counts(store.run("exec", *flags, data="local"))
    if store.url.startswith("s3"):
        store.holds_as_generated()

    there, here = (json.loads(store.text("inspect", f"{at}/w/data", "--format=json")) for at in (store.url, "local"))
    assert there["storage"] == f"{store.url}/w/data"
    assert there | {"storage": "", "block": ""} == here | {"storage": "", "block": ""}
    cleaned = store.run("clean")["datasets"][0]
    assert (cleaned["files"], cleaned["exists"]) == (3, False)


@pytest.mark.parametrize("engine", ["auto", "threads"])
@pytest.mark.parametrize(
    "dataset",
    [
        "raw; file_size = 21 MB",
        "parquet; samples_per_file = 190; sample_size = 100 kB; samples_per_chunk = 30",
        "hdf5; samples_per_file = 190; sample_size = 100 kB; samples_per_chunk = 30",
    ],
)
def test_large_files_are_written_in_parts(store, dataset, engine):
    store.workload(f"""dataset data {{ files = 2; format = {dataset} }}
        phase put {{ write = data; depth = 3 }}
        phase get {{ read = data; decode = verify; depth = 3; request = 3 MB }}""")
    if store.url.startswith("hdfs") and dataset.startswith("hdf5"):
        assert "only appends" in store.error("exec", status=2)["message"]
        return
    put, get = store.run("exec", "--engine", engine)["phases"]
    assert put["bytes"] == get["bytes"] == (42e6 if dataset.startswith("raw") else 38e6)
    # Parts have 8 MiB, and on HDFS 1 MiB.
    assert put["store"]["uploads"] == 2 * (-(-put["bytes"] // 2 // 2**20) if store.url.startswith("hdfs") else 3)
    assert put["engine"] == ("async" if engine == "auto" else "threads")


def test_checkpoints_are_saved_kept_and_loaded(store):
    save, load = store.workload(MODEL).run("exec")["phases"]
    assert (save["bytes"], load["bytes"], load["epochs"][0]["checkpoint"]) == (3 * 42e6, 42e6, 2)
    assert store.run("exec", "--phase", "load")["phases"][1]["bytes"] == 42e6
    cleaned = store.run("clean")["datasets"][0]
    assert (cleaned["files"], cleaned["exists"]) == (2 * 2, False)


@pytest.mark.parametrize("layout", ["torch_save", "distributed"])
def test_checkpoints_made_of_tensors_load_on_every_replica(store, layout):
    store.workload(f"""ranks = 2
        model m {{ layers = 1; hidden = 64; ffn = 128; heads = 4; kv_heads = 4; vocab = 100; layout = {layout} }}
        phase save {{ save = m }}
        phase load {{ load = m; decode = verify }}""")
    save, load = store.run("exec")["phases"]
    parameters = 2 * 100 * 64 + 4 * 64 * 64 + 3 * 64 * 128 + 3 * 64
    assert (save["bytes"], load["bytes"]) == (14 * parameters, 2 * 14 * parameters)
    assert not store.run("clean")["datasets"][0]["exists"]


def test_an_object_cache_evicts_and_ends_empty(store):
    store.workload("""dataset entries { format = raw; files = 12; file_size = 1 kB }
        phase serve {
          each = [put, get, evict]
          phase put { write = entries }
          phase get { read = entries; times = 2; decode = verify }
          phase evict { delete = entries; capacity = 5 kB }
        }""")
    members = store.run("exec")["phases"][1:]
    assert [member["requests"] for member in members] == [12, 24, 7]
    assert store.run("clean")["datasets"][0]["files"] == 0


def test_each_empty_file_takes_one_request(store):
    store.workload("""dataset data { format = raw; files = 5; file_size = 0 }
        phase make { write = data }
        phase get { read = data }
        phase drop { delete = data }""")
    for engine in ("auto", "threads"):
        phases = store.run("exec", "--engine", engine)["phases"]
        made = [(phase["requests"], phase["store"]["requests"] - phase["store"]["retries"]) for phase in phases]
        assert made == [(5, 5)] * 3
    store.workload("dataset data { format = raw; files = 5; file_size = 0 }\nphase get { read = data }")
    assert [store.run(command)["datasets"][0]["files"] for command in ("gen", "gen", "clean")] == [5, 0, 5]
    store.workload("dataset data { directories = 5 }\nphase make { mkdir = data }")
    assert "`directories` does not apply" in store.error("exec", status=2)["message"]


def test_small_files_are_created_looked_at_and_deleted(store):
    result = store.workload("""ranks = 2
        dataset data { format = raw; files = 20; file_size = 3 kB; folders = 3 }
        phase make { write = data | shard; workers = 4; io = direct }
        phase look { stat = data | shard; workers = 4 }
        phase drop { delete = data | shard; workers = 4 }""").run("exec")
    phases = result["phases"]
    assert [(phase["requests"], phase["store"]["requests"] - phase["store"]["retries"]) for phase in phases] == [
        (20, 20)
    ] * 3
    assert set(codes(result["warnings"])) <= {"client_bound", "retried"}
    assert store.run("clean")["datasets"][0]["files"] == 0


def test_data_is_staged_and_cached_on_a_file_system(store):
    result = store.workload("""
        dataset far { format = npz; files = 3; samples_per_file = 4; sample_size = 3 MB }
        dataset near extends far { storage.url = "near"; path = "near" }
        dataset back extends far { path = "back" }
        phase stage { copy = far; to = near; depth = 2 }
        phase return { copy = near; to = back; depth = 2 }
        phase here { read = near; decode = verify }
        phase there { read = back; decode = verify }""").run("exec")
    assert [phase["bytes"] for phase in result["phases"]] == [36e6] * 4
    assert [phase["store"] is not None for phase in result["phases"]] == [True, True, False, True]

    phase = store.workload(f"""
        dataset far {{
          format = npz; files = 3; samples_per_file = 4; sample_size = 3 MB
          storage.url = "ssd"; storage.capacity = 1 GB; storage.backing.url = "{store.url}"
        }}
        phase p {{ read = far; decode = verify; epochs = 2; io = direct }}""").run("exec")["phases"][0]
    assert [epoch["hit_ratio"] for epoch in phase["epochs"]] == [0, 1]
    assert phase["store"]["first_byte"]["max"] > 0


def test_a_deadline_keeps_what_was_written_and_shortens_nothing(store):
    store.workload("""dataset data { format = raw; file_size = 48 MiB }
        phase put { write = data; request = 6 MiB }
        phase get { read = data; decode = verify }""")
    capped = ("--set", "put.rate=2/s", "--set", "put.duration=750 ms")
    put, get = store.run("exec", *capped)["phases"]
    assert put["status"] == "capped"
    assert 0 < put["bytes"] == get["bytes"] < 48 << 20
    store.run("exec")
    store.run("exec", "--phase", "put", *capped)
    assert store.run("exec", "--phase", "get")["phases"][1]["bytes"] == 48 << 20


def test_hadoop_reads_what_wlrun_wrote_and_the_other_way_round(site_on):
    site = site_on("hdfs").workload("dataset data { format = npy; files = 2; sample_size = 9 MB }")
    shell = servers.hadoop(site.environment["HADOOP_CONF_DIR"], "fs.FsShell")
    site.run("gen")
    site.run("gen", data="local")
    subprocess.run([*shell, "-get", site.url, "fetched"], cwd=site.folder, check=True)
    assert files_in(site.folder / "fetched") == files_in(site.folder / "local")

    subprocess.run([*shell, "-put", "local/w/data", f"{site.url}/theirs"], cwd=site.folder, check=True)
    site.workload('dataset data { existing = "*/*.npy" }\nphase p { read = data; decode = verify }')
    there, here = site.run("exec"), site.run("exec", data="local/w")
    assert there["phases"][0]["checksum"] == here["phases"][0]["checksum"]


def test_gs_speaks_the_xml_api_that_s3_shares(site_on):
    """No emulator of GCS has multipart uploads, so an S3 server that checks no signature stands in."""
    site = site_on("moto").workload("""dataset data { format = raw; files = 2; file_size = 9 MB }
        phase p { read = data; decode = verify }""")
    site.environment |= {"STORAGE_EMULATOR_HOST": f"127.0.0.1:{site.server.port}"}
    site.environment["CLOUDSDK_AUTH_ACCESS_TOKEN"] = servers.SECRET
    site.url = site.url.replace("s3://", "gs://")
    assert site.run("exec")["phases"][0]["bytes"] == 18e6
    site.holds_as_generated()
    site.run("clean")
    assert site.objects() == []
