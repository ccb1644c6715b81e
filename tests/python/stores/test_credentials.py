"""Where credentials come from, and where they never go."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from servers import BUCKET, KEY_ID, SECRET

READ = "dataset data { format = raw; files = 2; file_size = 1 kB }\nphase p { read = data }"
TOKEN = f"token-of-{SECRET}"


def without_keys(site):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        del site.environment[name]
    return site.workload(READ)


@pytest.mark.parametrize(
    ("scheme", "environment"),
    [
        ("s3", {}),
        ("s3", {"AWS_REGION": "eu-west-1"}),
        ("s3", {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "/role"}),
        ("s3", {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}),
        ("gs", {}),
        ("az", {"AZURE_STORAGE_ACCOUNT": "account", "AZURE_CLIENT_ID": "client"}),
    ],
)
def test_what_is_unset_stops_it_before_any_socket(site_on, scheme, environment):
    site = site_on("moto").workload(READ)
    site.environment = {name: site.environment[name] for name in ("PATH", "HOME")} | environment
    # No socket can be made, so a mistake here reaches nobody either.
    traced = ("strace", "-f", "-o", "calls", "-e", "trace=socket", "-e", "inject=socket:error=EPERM")
    assert site.error("exec", data=f"{scheme}://{BUCKET}", status=2, under=traced)["code"] == "store_settings"
    assert "socket(" not in (site.folder / "calls").read_text()


def test_a_profile_gives_keys_region_and_endpoint(s3, proxy):
    del without_keys(s3).environment["AWS_ENDPOINT_URL"]
    (s3.folder / ".aws").mkdir()
    (s3.folder / ".aws/config").write_text(
        "\ufeff[default]\r\nregion = elsewhere\r\n\r\n[profile  lab]\r\n# a remark\r\nregion=us-east-1\r\n"
        f"services = own\r\n[services own]\r\ns3 =\r\n  endpoint_url = {proxy.url}\r\n"
    )
    (s3.folder / ".aws/credentials").write_text(
        f"[lab]\naws_access_key_id = {KEY_ID}\nAWS_SECRET_ACCESS_KEY = {SECRET}"
    )
    s3.environment["AWS_PROFILE"] = "lab"
    s3.run("exec")
    assert f"Credential={KEY_ID}/" in proxy.seen[0].headers["authorization"]
    assert "/us-east-1/s3/" in proxy.seen[0].headers["authorization"]


def test_no_secret_reaches_a_result(s3, proxy):
    s3.workload(READ).run("exec")
    s3.environment["AWS_SESSION_TOKEN"] = TOKEN
    proxy.spoil = lambda _: 403
    assert "403 Forbidden (AccessDenied)" in s3.error("exec")["message"]
    assert proxy.seen[-1].headers["x-amz-security-token"] == TOKEN
    saved = [path.read_text() for path in (s3.folder / "wl-results").rglob("*.*")]
    assert len(saved) > 2
    assert not any(SECRET in text or KEY_ID in text for text in saved)


def test_a_wrong_key_and_a_missing_bucket_are_named(site_on):
    site = site_on("minio").workload(READ)
    assert "NoSuchBucket" in site.error("gen", data="s3://nowhere")["message"]
    site.environment["AWS_SECRET_ACCESS_KEY"] += "x"
    error = site.error("gen")
    assert (error["code"], "SignatureDoesNotMatch" in error["message"]) == ("permission_denied", True)


def test_a_public_dataset_is_read_without_credentials(site_on):
    site = site_on("minio").workload(READ)
    site.run("gen")
    grant = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    grant["Resource"] = f"arn:aws:s3:::{BUCKET}/{site.prefix}/*"
    site.server.s3().put_bucket_policy(
        Bucket=BUCKET, Policy=json.dumps({"Version": "2012-10-17", "Statement": [grant]})
    )
    assert without_keys(site).run("exec", "--set", "data.storage.credentials=anonymous")["phases"][0]["bytes"] == 2000


def test_the_metadata_service_is_asked_only_on_request(s3):
    asked = []

    class Metadata(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            keys = {"AccessKeyId": KEY_ID, "SecretAccessKey": SECRET, "Token": "", "Expiration": "2100-01-01T00:00:00Z"}
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(json.dumps(keys).encode() if self.path.endswith("/role") else b"role")

        do_PUT = do_GET

    with HTTPServer(("127.0.0.1", 0), Metadata) as mock:
        threading.Thread(target=mock.serve_forever, args=(0.02,), daemon=True).start()
        without_keys(s3).environment["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = f"http://127.0.0.1:{mock.server_port}"
        assert (s3.error("exec", status=2)["code"], asked) == ("store_settings", [])
        assert s3.run("exec", "--set", "data.storage.credentials=instance")["phases"][0]["bytes"] == 2000
        assert asked[-1] == "/latest/meta-data/iam/security-credentials/role"
        mock.shutdown()
