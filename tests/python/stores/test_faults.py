"""A store that throttles, resets, breaks off and falls silent."""

import itertools
import json
import signal
import time

import pytest
from conftest import codes

READ = """dataset data { format = npy; files = 12; sample_size = 200 kB }
phase p { read = data; workers = 4; request = 64 KiB; decode = verify }"""
LARGE = "dataset data { format = raw; files = 2; file_size = 30 MB }\n"
WRITERS = {
    "gen": ("gen", LARGE),
    "write": ("exec", LARGE + "phase p { write = data; workers = 2; depth = 2 }"),
    "save": ("exec", "ranks = 2\nmodel m { size = 60 MB; zero = 3 }\nphase p { save = m; depth = 2 }"),
}


def in_turn(faults, wanted):
    """Spoils every other request that is `wanted`, but none twice running."""
    faults, spoilt = itertools.cycle(step for fault in faults for step in (fault, None)), set()

    def spoil(seen):
        identity = (seen.method, seen.key, seen.query, seen.headers.get("range", "").partition("-")[2])
        fault = next(faults) if wanted(seen) and identity not in spoilt else None
        (spoilt.add if fault else spoilt.discard)(identity)
        return fault

    return spoil


def test_reads_survive_and_every_fault_is_counted(s3, proxy):
    s3.workload(READ).run("gen")
    proxy.seen.clear()
    proxy.spoil = in_turn([503, "reset", "short", 500], lambda seen: seen.is_data)
    result = s3.run("exec")
    phase, faults = result["phases"][0], [seen.fault for seen in proxy.seen if seen.fault]
    assert len(faults) == 24
    assert (phase["bytes"], phase["requests"], phase["overhead_requests"]) == (12 * 200_000, 12 * 4, len(faults))
    assert (phase["store"]["retries"], phase["store"]["throttled"]) == (len(faults), faults.count(503))
    assert phase["store"]["requests"] == len(proxy.data("GET"))
    assert phase["latency"]["max"] > 0.025, "the latency includes the wait between attempts"
    assert result["retries"] == len(faults)
    assert "retried" in codes(result["warnings"])


def test_generation_survives_faults_on_any_request(s3, proxy):
    proxy.spoil = in_turn([503, "reset", "lost"], lambda seen: not seen.query.startswith("uploads"))
    outcome = s3.workload(LARGE).run("gen")
    assert outcome["retries"] > 10
    assert sum(seen.fault is not None for seen in proxy.seen) == outcome["retries"]
    s3.holds_as_generated()


def test_the_lost_answer_to_a_completion_is_no_failure(s3, proxy):
    proxy.spoil = in_turn(["lost"], lambda seen: seen.method == "POST" and "uploadId" in seen.query)
    assert s3.workload(LARGE).run("gen")["retries"] == 1
    s3.holds_as_generated()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [(500, "500 Internal Server Error (InternalError)"), ("reset", ""), ("stall", "no answer for 3 s")],
)
def test_a_fault_that_lasts_fails_the_run(s3, proxy, fault, reason):
    s3.workload(READ).run("gen")
    proxy.spoil = lambda seen: fault if seen.is_data else None
    timeout = "3 s" if fault == "stall" else "30 s"
    result = s3.run("exec", "--set", "data.storage.retries=1", "--set", f"data.storage.timeout={timeout}", status=3)
    assert (result["status"], result["phases"][0]["bytes_per_second"]) == ("failed", None)
    assert result["errors"][0]["message"].endswith(
        f"{reason}, after 2 attempts; to wait longer, raise `retries` (now 1)"
    )
    assert s3.url in result["errors"][0]["message"]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("ending", ["refusal", "signal"])
def test_a_failed_upload_is_aborted(s3, proxy, writer, ending):
    command, body = WRITERS[writer]
    proxy.spoil = lambda seen: (403 if ending == "refusal" else "stall") if "partNumber=3" in seen.query else None
    process = s3.workload(body).start(command, "w.wl", "--data", s3.url, "--format", "json")
    if ending == "signal":
        while not any(seen.fault for seen in proxy.seen):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    out, errors = process.communicate(timeout=120)
    assert process.returncode == (3 if ending == "refusal" else 130), errors
    assert codes(json.loads(out)["errors"]) == ["permission_denied" if ending == "refusal" else "interrupted"]
    begun = [seen.key for seen in proxy.data("POST") if seen.query.startswith("uploads")]
    assert begun
    # A server may fail an abort that meets a part on its way, and is then asked again.
    assert {seen.key for seen in proxy.data("DELETE")} == set(begun)
    assert s3.open_uploads() == []
    assert [key for key in s3.objects() if ".wlrun" not in key] == []


def test_an_upload_that_cannot_be_aborted_is_reported(s3, proxy):
    proxy.spoil = lambda seen: 403 if "uploadId" in seen.query else None
    error = s3.workload(LARGE).error("gen", "--set", "data.files=1")
    assert "1 upload could not be aborted" in error["help"]


def test_ctrl_c_ends_the_wait_for_a_silent_store(s3, proxy):
    proxy.spoil = lambda _: "stall"
    process = s3.workload(READ).start("exec", "w.wl", "--data", s3.url)
    while not proxy.seen:
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=20)
    assert process.returncode == 130
