"""A store that has a quota, or that is slow, makes a run longer and does not end it."""

import threading
import time

import pytest

SMALL = "dataset data { format = raw; files = 6; file_size = 1 kB }\nphase p { read = data; workers = 6 }"


def test_a_quota_slows_gen_and_a_phase_down(site, mock):
    lock, last = threading.Lock(), [0.0]

    def admit_one_in_20_ms(request):
        with lock:
            is_refused = request.is_data and time.monotonic() < last[0] + 0.02
            last[0] = last[0] if is_refused else time.monotonic()
        return is_refused and request.refuse(503, "SlowDown")

    mock.hook = admit_one_in_20_ms
    site.workload(SMALL.replace("6", "10"))
    flags = ("--set", "data.storage.retries=1")
    assert site.run("gen", *flags)["throttled"] == len(mock.data("PUT")) - 10 > 0
    phase = site.run("exec", *flags)["phases"][0]
    assert (phase["bytes"], phase["store"]["errors"]) == (10_000, {"throttled": len(mock.data("GET")) - 10})


def test_retry_after_is_honoured(site, mock):
    site.workload(SMALL).run("gen")
    times = []

    def refuse_once(request):
        if request.command == "GET" and request.key.endswith("3.bin"):
            times.append(time.monotonic())
            return len(times) == 1 and request.refuse(429, "TooManyRequests", {"retry-after": 1})

    mock.hook = refuse_once
    assert site.run("exec")["phases"][0]["store"]["backoff_seconds"] >= 1
    assert 1 <= times[1] - times[0] < 2


def test_throttling_without_end_fails_and_names_retries(site, mock):
    mock.hook = lambda request: request.is_data and request.refuse(503, "SlowDown", {"retry-after": 5})
    message = site.workload(SMALL).error("gen", "--set", "data.storage.retries=1")["message"]
    assert message.endswith("throttled every request for 5 s; to wait longer, raise `retries` (now 1)")


def test_errors_are_counted_by_kind(site, mock):
    site.workload(SMALL).run("gen")
    faults = [
        lambda request: request.refuse(400, "Throttling"),
        lambda request: request.refuse(502, "BadGateway"),
        lambda request: request.refuse(500, "InternalError"),
        lambda request: request.hang_up(),
        lambda request: request.send_object(sent=10),
        lambda request: time.sleep(1.2) or request.hang_up(),
    ]
    faults = dict(zip(sorted(key for key in mock.objects if ".wlrun" not in key), faults, strict=True))
    mock.hook = lambda request: request.command == "GET" and faults.pop(request.key, lambda _: False)(request)
    store = site.run("exec", "--set", "data.storage.timeout=1s")["phases"][0]["store"]
    assert store["errors"] == {"throttled": 1, "server_error": 2, "reset": 1, "truncated": 1, "timeout": 1}
    assert store["endpoints"][0]["errors"] == store["errors"]


def test_progress_resets_the_count_of_retries(site, mock):
    site.workload("dataset data { format = npy; files = 1; sample_size = 50 kB }\nphase p { read = data }").run("gen")
    mock.hook = lambda request: request.is_data and request.command == "GET" and request.send_object(sent=10_000)
    phase = site.run("exec", "--set", "data.storage.retries=1", "--set", "p.decode=verify")["phases"][0]
    assert (phase["bytes"], phase["store"]["errors"]["truncated"] >= 4) == (50_000, True)


def test_an_upload_that_progresses_does_not_time_out(site, mock):
    def slowly(request, length):
        """Takes 4 s for the upload, which the sockets' buffers may hold whole."""
        pieces = [min(25_000, length - start) for start in range(0, length, 25_000)]
        return b"".join(time.sleep(0.1 * request.is_data) or request.rfile.read(piece) for piece in pieces)

    mock.receive = slowly
    site.workload("dataset data { format = raw; file_size = 1 MB; storage.timeout = 500 ms }")
    assert site.run("gen")["retries"] == 0


@pytest.mark.parametrize("concurrency", [1, 3])
def test_gen_takes_its_part_size_and_concurrency(site, mock, concurrency):
    in_flight, most = [], []

    def count(request):
        if "partNumber" in request.query:
            in_flight.append(request)
            most.append(len(in_flight))
            time.sleep(0.3 if concurrency > 1 else 0.05)
            in_flight.pop()

    mock.hook = count
    settings = f"storage.part_size = 6 MiB; storage.upload_concurrency = {concurrency}"
    site.workload(f"dataset data {{ format = raw; file_size = 25 MiB; {settings} }}").run("gen")
    assert sorted(seen["length"] >> 20 for seen in mock.data("PUT")) == [1, 6, 6, 6, 6]
    assert max(most) == concurrency
    assert site.error("gen", "--set", "data.storage.part_size=4MiB", status=2)["code"] == "out_of_range"
