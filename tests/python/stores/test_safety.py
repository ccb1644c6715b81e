"""On a store too, wlrun harms no object, stops without its lease, and ends in time."""

import time

from conftest import codes

SMALL = "dataset data { format = npy; files = 3; sample_size = 40 kB }\nphase p { read = data }"


def test_an_object_that_is_not_wlruns_stays(s3):
    s3.workload(SMALL).run("gen")
    s3.put("w/data/00000001.npy", b"my only copy")
    assert s3.error("gen", status=2)["code"] == "foreign_folder"
    assert s3.error("exec", "--set", "p.read=none", "--set", "p.write=data", status=2)["code"] == "foreign_folder"
    assert s3.run("clean")["datasets"][0]["files"] == 2
    assert s3.objects() == ["w/data/00000001.npy"]
    assert s3.get("w/data/00000001.npy") == b"my only copy"


def test_a_process_without_its_lease_marks_nothing_complete(s3, proxy):
    proxy.spoil = lambda seen: time.sleep(0.3) if seen.is_data and seen.method == "PUT" else None
    process = s3.workload(SMALL).start("gen", "w.wl", "--data", s3.url)
    s3.take_leases_from(process, proxy)
    assert "lost its" in process.communicate(timeout=60)[1]
    assert process.returncode == 3
    assert b'"state": "partial"' in s3.get("w/data/.wlrun-dataset.json")


def test_a_body_that_trickles_ends_by_the_duration_or_the_timeout(s3, proxy):
    s3.workload(SMALL).run("gen")
    proxy.spoil = lambda seen: "drip" if "00000002" in seen.key and seen.method == "GET" else None
    steps = ("--set", "p.batch=1", "--set", "p.compute=10ms", "--set", "p.decode=verify")
    for flags in ((), steps, (*steps, "--set", "p.barrier=false", "--set", "ranks=2")):
        phase = s3.run("exec", "--set", "p.duration=1s", *flags)["phases"][0]
        assert phase["status"] == "capped"
        assert phase["bytes"] == 80_000 * len(phase["ranks"])
    limits = ("--set", "data.storage.timeout=1s", "--set", "data.storage.retries=0")
    assert codes(s3.run("exec", *limits, status=3)["errors"]) == ["io"]
