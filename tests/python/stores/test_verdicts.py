"""What a run says of a store that stalls, throttles, or never gets the bytes."""

import time

from conftest import codes

from proxy import Proxy

TRAIN = """dataset data { format = raw; files = 60; file_size = 4 kB }
    phase p { read = data; batch = 1; workers = 2; compute = 50 ms; min_au = 90% }"""


def behind_proxy(site):
    proxy = Proxy(site.server.port)
    site.environment["AWS_ENDPOINT_URL"] = proxy.url
    return proxy


def test_an_outage_misses_the_floor_and_is_named_with_its_length(site_on):
    site = site_on("minio").workload(TRAIN)
    site.run("gen")
    with behind_proxy(site) as proxy:
        proxy.spoil = lambda seen: time.sleep(3) if "00000030" in seen.key else None
        result = site.run("exec", status=1)
    assert result["diagnosis"]["cause"] == "stalls"
    assert 3 <= result["phases"][0]["longest_stall_seconds"] < 4


def test_a_store_that_throttles_is_not_sent_more_workers(site_on):
    site = site_on("minio").workload(TRAIN.replace("50 ms", "1 ms"))
    site.run("gen")
    with behind_proxy(site) as proxy:
        proxy.spoil = lambda seen: 503 if seen.is_data and len(proxy.seen) % 4 == 0 else None
        diagnosis = site.run("exec", status=1)["diagnosis"]
    assert diagnosis["cause"] == "throttling"
    assert not any("workers" in setting for setting in diagnosis["try_next"])


def test_bytes_that_were_never_sent_do_not_count(site_on):
    site = site_on("minio").workload("""dataset data { format = raw; files = 8; file_size = 1 MB }
        phase p { write = data; workers = 3; request = 100 kB; rate = 4 MB/s; duration = 1 s }""")
    site.run("exec", "--set", "p.duration=none", "--set", "p.rate=none")
    with behind_proxy(site) as proxy:
        result = site.run("exec")
    assert result["phases"][0]["bytes"] == sum(seen.length for seen in proxy.data("PUT"))
    assert "writes_unsent" in codes(result["warnings"])


def test_a_sweep_reuses_nothing_from_another_endpoint(site_on):
    site = site_on("minio").workload(TRAIN.replace("50 ms; min_au = 90%", "1 ms"))
    flags = ("--vary", "p.workers=1,2", "--out", "sweep")
    site.run("sweep", *flags)
    with behind_proxy(site):
        assert site.error("sweep", *flags, status=2)
