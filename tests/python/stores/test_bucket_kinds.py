"""Virtual-hosted endpoints, S3 Express, requester pays, encryption and odd keys, against a mock."""

import base64
import hashlib

import pytest

from servers import KEY_ID, SECRET

READ = "dataset data { format = raw; files = 3; file_size = 1 kB }\nphase p { read = data }"
EXISTING = 'dataset data { existing = "%s"; format = raw; samples_per_file = 1 }\nphase p { read = data }'


@pytest.mark.parametrize("chosen_by", ["field", "profile"])
def test_a_virtual_hosted_endpoint_has_the_bucket_in_its_name(site, mock, chosen_by):
    site.workload(READ).environment |= {
        "AWS_ENDPOINT_URL": f"http://localhost:{mock.port}",
        "AWS_CONFIG_FILE": "config",
    }
    flags = ("--set", "data.storage.virtual_hosted=true" if chosen_by == "field" else "data.storage.retries=1")
    style = "path" if chosen_by == "field" else "virtual"
    (site.folder / "config").write_text(f"[default]\ns3 =\n  addressing_style = {style}\n")
    mock.hook = lambda request: not request.is_signed(SECRET) and request.refuse(403, "SignatureDoesNotMatch")
    assert site.run("exec", *flags)["phases"][0]["bytes"] == 3000
    assert {seen["headers"]["host"] for seen in mock.seen} == {f"bucket.localhost:{mock.port}"}


def test_a_directory_bucket_is_used_through_sessions(site, mock):
    sessions = []

    def express(request):
        if "session" in request.query:
            assert (request.key_id, request.is_signed(SECRET, "s3express")) == (KEY_ID, True)
            sessions.append(f"session{len(sessions)}")
            keys = f"<AccessKeyId>id</AccessKeyId><SecretAccessKey>{sessions[-1]}-key</SecretAccessKey>"
            return request.answer(200, f"<Credentials><SessionToken>{sessions[-1]}</SessionToken>{keys}</Credentials>")
        token = request.headers["x-amz-s3session-token"]
        if not request.is_signed(f"{token}-key", "s3express"):
            return request.refuse(403, "SignatureDoesNotMatch")
        return (
            token == "session0" and request.is_data and request.command == "GET" and request.refuse(400, "ExpiredToken")
        )

    mock.hook = express
    phase = site.workload(READ).run("exec", data="s3://data--use1-az4--x-s3/a")["phases"][0]
    assert (phase["bytes"], len(sessions)) == (3000, 2)


def test_requester_pays_and_encryption_send_their_headers(site, mock):
    mock.hook = lambda request: not request.is_signed(SECRET) and request.refuse(403, "SignatureDoesNotMatch")
    settings = ("requester_pays=true", "encryption=sse_kms", 'kms_key="alias/mine"')
    site.workload(READ).run("exec", *(f"--set=data.storage.{setting}" for setting in settings))
    assert {seen["headers"]["x-amz-request-payer"] for seen in mock.seen} == {"requester"}
    sse = "x-amz-server-side-encryption"
    sent = {(seen["headers"][sse], seen["headers"][f"{sse}-aws-kms-key-id"]) for seen in mock.data("PUT")}
    assert sent == {("aws:kms", "alias/mine")}

    assert site.error("exec", "--set=data.storage.encryption=sse_c", status=2)["code"] == "store_settings"
    key = bytes(range(32))
    site.environment["AWS_SSE_CUSTOMER_KEY_BASE64"] = base64.b64encode(key).decode()
    mock.seen.clear()
    site.run("exec", "--set=data.storage.encryption=sse_c")
    digest = base64.b64encode(hashlib.md5(key).digest()).decode()
    assert {seen["headers"][f"{sse}-customer-key-md5"] for seen in mock.data("GET")} == {digest}


def test_odd_keys_are_read_or_named_and_never_dropped(site, mock):
    readable = ["a/1.bin", "a//2.bin", "/3.bin", "a/tab\t\x01&.bin", "a/␛09.bin"]
    for name in [*readable, "a/../4.dat", "./5.dat", "a///"]:
        mock.put(f"{site.prefix}/{name}", b"abc")
    mock.hook = lambda request: not request.is_signed(SECRET) and request.refuse(403, "SignatureDoesNotMatch")
    assert site.workload(EXISTING % "**/*.bin").run("exec")["phases"][0]["bytes"] == 3 * len(readable)
    assert {seen["key"] for seen in mock.data("GET")} == {f"{site.prefix}/{name}" for name in readable}
    assert "5 files" in site.text("inspect", site.url)
    assert "its key has a part `.` or `..`" in site.workload(EXISTING % "**/*.dat").error("exec")["message"]
