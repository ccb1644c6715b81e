"""Under `on_error = count`, a run on a store counts each failure by its kind, and none of the failed bytes."""

import time

import pytest

DATA = "dataset data { format = raw; files = 8; file_size = 40 kB; storage = s }\nstorage s { retries = 0 }\n"


def fails_two_files(method):
    return lambda seen: 500 if seen.method == method and seen.key.endswith(("2.bin", "5.bin")) else None


def test_failed_reads_are_counted_and_their_bytes_are_not(s3, proxy):
    s3.workload(DATA + "phase p { read = data; workers = 2; on_error = count }").run("gen")
    proxy.spoil = fails_two_files("GET")
    phase = s3.run("exec")["phases"][0]
    assert (phase["errors"]["by_kind"], phase["bytes"]) == ({"server_error": 2}, 6 * 40_000)


def test_only_the_objects_that_were_stored_count(s3, proxy):
    proxy.spoil = fails_two_files("PUT")
    phase = s3.workload(DATA + "phase p { write = data; on_error = count }").run("exec")["phases"][0]
    stored = [key for key in s3.objects() if key.endswith(".bin")]
    assert (phase["errors"]["by_kind"], phase["bytes"], len(stored)) == ({"server_error": 2}, 6 * 40_000, 6)


@pytest.mark.parametrize("s3", ["moto"], indirect=True)
def test_a_lost_lease_still_ends_the_run(s3, proxy):
    s3.workload(DATA + "phase p { write = data | repeat(1000); on_error = count }")
    proxy.spoil = lambda seen: time.sleep(0.1) if seen.is_data and seen.method == "PUT" else None
    process = s3.start("exec", "w.wl", "--data", s3.url)
    try:
        s3.take_leases_from(process, proxy)
        assert "lost its" in process.communicate(timeout=60)[1]
        assert process.returncode == 3
    finally:
        process.kill()


@pytest.mark.parametrize("s3", ["minio"], indirect=True)
def test_a_store_that_freezes_for_good_misses_the_latency_target(s3, proxy):
    s3.workload(DATA + "phase p { read = data | draw(1e9); duration = 2 s; max_p99 = 1 s }").run("gen")
    proxy.spoil = lambda seen: "stall" if seen.is_data and len(proxy.data("GET")) >= 20 else None
    phase = s3.run("exec", status=1)["phases"][0]
    assert phase["p99_met"] is False
    assert [incident["recovery_seconds"] for incident in phase["history"]["incidents"]] == [None]


@pytest.mark.parametrize("s3", ["minio"], indirect=True)
def test_an_outage_between_epochs_counts_as_time_of_the_phase(s3, proxy):
    s3.workload(DATA + "phase p { write = data; epochs = unlimited; duration = 6 s; on_error = count }")
    hangs = []

    def hang_once(seen):
        if not hangs and seen.method == "PUT" and seen.key.endswith("dataset.json") and len(proxy.data("PUT")) >= 24:
            hangs.append(seen)
            time.sleep(5)

    proxy.spoil = hang_once
    phase = s3.run("exec")["phases"][0]
    assert hangs
    assert phase["longest_stall_seconds"] >= 5
    assert phase["bytes_per_second"] < phase["bytes"] / 5
