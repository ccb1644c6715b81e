"""What S3 is asked, as a proxy and boto3 see it."""

import json
import shutil
import time

import pytest
from conftest import codes

import servers
from proxy import Proxy

TRAIN = """ranks = 2
dataset data { format = npz; files = 6; samples_per_file = 5; sample_size = normal(40 kB, stdev: 9 kB) }
phase p { read = data | samples | shuffle | shard; batch = 2; compute = 1 ms; workers = 3; request = 32 KiB }"""
LAUNCHER = "mpirun.mpich -launcher fork -localhost 127.0.0.1 -genv UCX_TLS self,posix -genv FI_PROVIDER shm -np 2"


def planned(site):
    return sorted((op["path"], f"bytes={op['offset']}-{op['offset'] + op['length'] - 1}") for op in site.ops())


def asked(*proxies):
    return sorted((seen.key, seen.headers["range"]) for proxy in proxies for seen in proxy.data("GET"))


def test_a_run_asks_for_the_planned_ranges_and_lists_no_data(s3, proxy):
    s3.workload(TRAIN).run("gen")
    proxy.seen.clear()
    phase = s3.run("exec")["phases"][0]
    assert asked(proxy) == planned(s3)
    assert phase["requests"] == phase["store"]["requests"] == sum(seen.is_data for seen in proxy.seen)
    [endpoint] = phase["store"]["endpoints"]
    assert (endpoint["url"], endpoint["requests"], endpoint["failed"]) == (proxy.url, phase["requests"], 0)
    assert (endpoint["errors"], endpoint["addresses"], endpoint["unreachable_addresses"]) == ({}, [], [])
    assert 0 < phase["store"]["first_byte"]["p50"] <= phase["latency"]["max"]
    assert (phase["cache"]["outcome"], phase["device_bytes"]) == ("remote", None)
    assert all(".wlrun-leases" in seen.query for seen in proxy.seen if "list-type" in seen.query)


def test_endpoints_take_turns(s3, proxy):
    s3.workload(TRAIN).run("gen")
    with Proxy(s3.server.port) as first, Proxy(s3.server.port) as second:
        flags = ("--set", f'data.storage.endpoints=["{first.url}", "{second.url}"]')
        store = s3.run("exec", *flags)["phases"][0]["store"]
        assert asked(first, second) == planned(s3)
        counts = {proxy.url: len(proxy.data("GET")) for proxy in (first, second)}
        assert {endpoint["url"]: endpoint["requests"] for endpoint in store["endpoints"]} == counts
        assert max(counts.values()) - min(counts.values()) <= 1

        second.spoil = lambda _: "reset"
        assert second.url in s3.error("exec", *flags, "--set", "data.storage.retries=1")["message"]


def test_each_write_is_one_part_unless_it_is_too_small(s3, proxy):
    s3.workload("dataset data { format = raw; file_size = 20 MiB }\nphase p { write = data; depth = 3 }")
    assert "writes_gathered" not in codes(s3.run("exec")["warnings"])
    assert sorted(seen.length for seen in proxy.data("PUT")) == [4 << 20, 8 << 20, 8 << 20]
    assert sorted(op["length"] for op in s3.ops()) == [4 << 20, 8 << 20, 8 << 20]

    proxy.seen.clear()
    assert "writes_gathered" in codes(s3.run("exec", "--set", "p.request=2 MiB")["warnings"])
    assert [seen.length for seen in proxy.data("PUT")] == [5 << 20] * 4


def test_listings_are_paged_and_names_stay_as_they_are(s3, proxy):
    names = [f"many/{index:04}.bin" for index in range(1005)] + ["many/ü +%20&#?.bin"]
    client = s3.server.s3()
    for name in [*names, "many/_SUCCESS", "many/deeper/skipped.bin", "many/"]:
        client.put_object(Bucket=servers.BUCKET, Key=f"{s3.prefix}/{name}", Body=b"" if name[-1] == "/" else b"abc")
    s3.workload('dataset data { existing = "many/*"; format = raw }\nphase p { read = data | skip(1004) }')
    assert s3.run("exec")["plan"]["datasets"][0]["files"] == len(names)
    assert sum("continuation-token" in seen.query for seen in proxy.seen) == 1
    assert [seen.key for seen in proxy.data("GET")] == names[-2:]
    found = json.loads(s3.text("inspect", f"{s3.url}/{names[0]}", "--format", "json"))
    assert (found["files"], found["bytes"]) == (1, 3)


def test_only_what_wlrun_made_is_written_or_removed(s3):
    s3.workload(TRAIN).put("w/data/theirs.txt", b"theirs")
    assert s3.error("gen", status=2)["code"] == "foreign_folder"
    s3.run("clean")
    assert s3.objects() == ["w/data/theirs.txt"]

    elsewhere = ("--set", "data.path=mine")
    s3.run("gen", *elsewhere)
    assert s3.error("gen", *elsewhere, "--set", "data.samples_per_file=6", status=2)["code"] == "different_dataset"
    s3.put("mine/notes.txt", b"theirs")
    assert s3.run("clean", *elsewhere)["datasets"][0]["exists"]
    assert s3.objects() == ["mine/notes.txt", "w/data/theirs.txt"]


def test_a_lost_or_short_object_fails_the_run_and_gen_repairs_it(s3):
    s3.workload(TRAIN).run("gen")
    name = s3.ops()[0]["path"]
    s3.put(name, b"short")
    assert s3.error("exec")["code"] == "short_file"
    s3.server.s3().delete_object(Bucket=servers.BUCKET, Key=f"{s3.prefix}/{name}")
    assert s3.error("exec")["code"] == "missing_file"
    assert s3.run("gen", "--set", "data.files=6")["datasets"][0]["files"] == 1
    s3.holds_as_generated()


def test_readers_share_a_dataset_and_keep_writers_out(s3):
    s3.workload(TRAIN).run("gen")
    reader = s3.start("exec", "w.wl", "--data", s3.url, "--set", "p.compute=60 s")
    try:
        while not any("leases/reader" in key for key in s3.objects()):
            assert reader.poll() is None
            time.sleep(0.05)
        s3.run("exec")
        assert s3.error("clean")["code"] == "dataset_busy"
    finally:
        reader.kill()
        reader.communicate()
    s3.run("clean")
    assert s3.objects() == []


def test_another_machines_lease_holds(s3):
    s3.workload(TRAIN).run("gen")
    s3.put("w/data/.wlrun-leases/writer-elsewhere-1-0", b"\n")
    assert s3.error("exec")["code"] == "dataset_busy"


@pytest.mark.skipif(not shutil.which("mpirun.mpich"), reason="MPICH is not installed")
def test_hosts_share_a_store(s3, proxy):
    s3.workload(TRAIN + "\nmodel m { size = 1 MB; zero = 3 }\nphase save { save = m }\nphase load { load = m }")
    assert s3.run("gen", under=LAUNCHER.split())["datasets"][0]["files"] == 6
    s3.holds_as_generated()
    proxy.seen.clear()
    result = s3.run("exec", under=LAUNCHER.split())
    assert result["hosts"] == 2
    assert sum(phase["store"]["requests"] for phase in result["phases"]) == len(proxy.data("GET") + proxy.data("PUT"))
    assert not any("leases" in key for key in s3.objects())


def test_a_dlio_config_runs_on_its_own_endpoint(s3):
    options = f"endpoint_url: {s3.environment.pop('AWS_ENDPOINT_URL')}\n    secret_access_key: {servers.SECRET}"
    (s3.folder / "c.yaml").write_text(f"""
workflow: {{generate_data: true, train: true}}
storage:
  storage_type: s3
  storage_root: {servers.BUCKET}
  storage_options:
    {options}
dataset: {{data_folder: {s3.prefix}, format: npz, num_files_train: 8, num_subfolders_train: 2, record_length: 4096}}
reader: {{batch_size: 2}}
""")
    for _ in range(2):
        assert json.loads(s3.text("exec", "c.yaml", "--format", "json"))["phases"][0]["samples"] == 8
    assert sum(key.endswith(".npz") for key in s3.objects()) == 8
    s3.text("clean", "c.yaml")
    assert s3.objects() == []


@pytest.mark.parametrize(("way", "footers"), [("per_sample", 12), ("keep", 3), ("at_start", 3)])
def test_a_worker_that_keeps_objects_asks_for_each_footer_once(s3, proxy, way, footers):
    s3.workload(
        "dataset data { format = parquet; files = 3; samples_per_file = 4; samples_per_chunk = 1\n"
        "sample_size = 99 kB }\n"
        f"phase p {{ read = data | samples | interleave(3); open = {way} }}"
    ).run("gen")
    proxy.seen.clear()
    phase = s3.run("exec")["phases"][0]
    assert len(proxy.data("GET")) - phase["requests"] == phase["opens"] == footers
