"""Credentials and leases that expire during a run. All sources of credentials are mocks."""

import json
import sys
import time
from urllib.parse import parse_qsl

import pytest

from servers import BUCKET, SECRET

READ = "dataset data { format = raw; files = 4; file_size = 1 kB }\nphase p { read = data; workers = 1 }"
FAR = "2100-01-01T00:00:00Z"


def without_keys(site):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        del site.environment[name]
    site.environment |= {"AWS_SHARED_CREDENTIALS_FILE": "credentials", "AWS_EC2_METADATA_DISABLED": "true"}
    return site.workload(READ)


@pytest.mark.parametrize("source", ["file", "process"])
@pytest.mark.parametrize("refusal", [(400, "ExpiredToken"), (403, "InvalidAccessKeyId")])
def test_credentials_that_expire_during_a_phase_are_fetched_again(site, mock, source, refusal):
    def issue(key_id):
        (site.folder / "keys").write_text(json.dumps({"Version": 1, "AccessKeyId": key_id, "SecretAccessKey": SECRET}))
        keys = f"aws_access_key_id = {key_id}\naws_secret_access_key = {SECRET}"
        (site.folder / "credentials").write_text(
            f"[default]\n{keys if source == 'file' else 'credential_process = cat keys'}"
        )

    def expire(request):
        if len(mock.data("GET")) > 2 and request.key_id == "old":
            issue("new")
            return request.refuse(*refusal)

    issue("old")
    mock.hook = expire
    phase = without_keys(site).run("exec")["phases"][0]
    assert (phase["bytes"], phase["store"]["errors"]) == (4000, {"expired_credentials": 1})


def test_a_process_is_run_again_before_its_credentials_expire(site, mock):
    (site.folder / "issue.py").write_text(f"""
import json, time
end = int(time.time()) + 3
expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(end))
print(json.dumps(dict(Version=1, AccessKeyId=str(end), SecretAccessKey="{SECRET}", Expiration=expiry)))""")
    (site.folder / "credentials").write_text(f"[default]\ncredential_process = {sys.executable} -S issue.py")
    key_ids = set()

    def check(request):
        key_ids.add(request.key_id)
        return time.time() > int(request.key_id) and request.refuse(400, "ExpiredToken")

    mock.hook = check
    assert without_keys(site).run("exec", "--set", "p.think=700ms")["retries"] == 0
    assert len(key_ids) > 1


def test_a_failing_process_is_named_and_not_quoted(site):
    (site.folder / "credentials").write_text(f"[default]\ncredential_process = echo {SECRET}; echo {SECRET} >&2")
    assert "`credential_process` gave no credentials" in without_keys(site).error("exec")["message"]


def test_a_container_gets_its_own_credentials_and_never_the_machines(site, mock):
    def agent(request):
        if request.path == "/agent" and request.headers["authorization"] == "pod":
            return request.answer(
                200, {"AccessKeyId": "pods", "SecretAccessKey": SECRET, "Token": "t", "Expiration": FAR}
            )
        return not request.path.startswith(f"/{BUCKET}") and request.refuse(403, "AccessDenied")

    mock.hook = agent
    del without_keys(site).environment["AWS_EC2_METADATA_DISABLED"]
    site.environment["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = mock.url
    site.environment["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{mock.url}/agent"
    flags = ("--set", "data.storage.credentials=instance")
    assert "403" in site.error("exec", *flags)["message"]
    assert len(mock.seen) == 1
    site.environment["AWS_CONTAINER_AUTHORIZATION_TOKEN"] = "pod"
    site.run("exec", *flags)
    assert "Credential=pods/" in mock.seen[-1]["headers"]["authorization"]


@pytest.mark.parametrize("source", ["external", "impersonating", "instance"])
def test_gcs_gets_a_token_and_a_new_one_after_a_401(site, mock, source):
    issued = []

    def google(request):
        if request.path == "/sts":
            form = dict(parse_qsl(request.body.decode()))
            assert (form["subject_token"], form["audience"]) == ("identity", "pool")
            assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:token-exchange"
        elif request.path == "/impersonate":
            assert request.headers["authorization"] == f"Bearer {issued[-1]}"
        elif not request.path.startswith("/computeMetadata/"):
            is_revoked = len(mock.data("GET")) == 2 and request.command == "GET" and request.is_data
            is_latest = request.headers["authorization"] == f"Bearer {issued[-1]}"
            return (is_revoked or not is_latest) and request.refuse(401, "AuthenticationRequired")
        request.is_data = mock.seen[-1]["is_data"] = False
        issued.append(f"{request.path.split('/')[1]}{len(issued)}")
        token = {"access_token": issued[-1], "expires_in": 3600, "accessToken": issued[-1], "expireTime": FAR}
        return request.answer(200, token)

    mock.hook = google
    tokens = f"127.0.0.1:{mock.listen()}"
    account = {"type": "external_account", "audience": "pool", "subject_token_type": "jwt"}
    account |= {"token_url": f"http://{tokens}/sts", "credential_source": {"file": "identity"}}
    if source == "impersonating":
        account["service_account_impersonation_url"] = f"http://{tokens}/impersonate"
    (site.folder / "identity").write_text("identity\n")
    (site.folder / ".config/gcloud").mkdir(parents=True)
    (site.folder / ".config/gcloud/application_default_credentials.json").write_text(json.dumps(account))
    site.environment |= {"STORAGE_EMULATOR_HOST": mock.url, "GCE_METADATA_HOST": tokens}
    flags = ("--set", "data.storage.credentials=instance") if source == "instance" else ()
    phase = site.workload(READ).run("exec", *flags, data=f"gs://{BUCKET}/a")["phases"][0]
    assert (phase["bytes"], phase["store"]["errors"]) == (4000, {"expired_credentials": 1})
    assert issued[-1] == {"external": "sts1", "impersonating": "impersonate3", "instance": "computeMetadata1"}[source]


def test_an_expired_lease_is_removed_only_by_a_process_that_conflicts_with_it(site, mock):
    site.workload(READ).run("gen")
    leases = f"{site.prefix}/w/data/.wlrun-leases"
    reader, writer = f"{leases}/reader-elsewhere-1-0", f"{leases}/writer-elsewhere-2-0"
    for lease in (reader, writer):
        mock.put(lease, b"\n", age=120)
    site.run("exec")
    assert (reader in mock.objects, writer in mock.objects) == (True, False)
    site.run("gen", "--set", "data.files=5")
    assert reader not in mock.objects
