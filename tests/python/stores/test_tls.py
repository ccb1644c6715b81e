"""Which certificates are trusted. curl is the reference."""

import subprocess
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from conftest import codes
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

READ = "dataset data { format = raw; files = 2; file_size = 100 kB }\nphase p { read = data }"
LOOPBACK = "IP:127.0.0.1"
NO_AUTHORITY = "basicConstraints=critical,CA:FALSE"


def certify(path, common_name="appliance", names=LOOPBACK, *more):
    """Writes a key and a certificate. By default, the certificate is self-signed and marked as an authority's."""
    extensions = ["-addext", f"subjectAltName={names}"] if names else []
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={common_name}", *extensions, *more, "-keyout", "-", "-out", "-"]
    path.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    return path


def let_expire(path):
    text = path.read_bytes()
    old, key = x509.load_pem_x509_certificate(text), serialization.load_pem_private_key(text, None)
    end = datetime(2020, 2, 3, tzinfo=UTC)
    builder = x509.CertificateBuilder(old.issuer, old.subject, key.public_key(), 1, end - timedelta(1), end)
    for extension in old.extensions:
        builder = builder.add_extension(extension.value, extension.critical)
    new = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    path.write_bytes(text.partition(b"-----BEGIN CERTIFICATE")[0] + new)


@pytest.mark.parametrize(
    ("variable", "host", "made", "problem"),
    [
        ("AWS_CA_BUNDLE", "127.0.0.1", {}, None),
        ("SSL_CERT_FILE", "localhost", {"names": "DNS:localhost"}, None),
        ("SSL_CERT_FILE", "localhost", {"common_name": "localhost", "names": None}, None),
        ("AWS_CA_BUNDLE", "localhost", {"names": None}, "is not for localhost"),
        ("AWS_CA_BUNDLE", "localhost", {"common_name": "localhost", "names": "DNS:other"}, "is for other, and not for"),
        ("AWS_CA_BUNDLE", "127.0.0.1", {}, "expired at 2020-02-03"),
        ("AWS_CA_BUNDLE", "127.0.0.1", {}, "is self-signed"),
    ],
)
def test_a_named_certificate_is_trusted_as_curl_trusts_it(site, mock, variable, host, made, problem):
    served = trusted = certify(site.folder / "served.pem", **made)
    if problem == "is self-signed":
        trusted = certify(site.folder / "another.pem", **made)
    elif problem and problem.startswith("expired"):
        let_expire(served)
    endpoint = f"https://{host}:{mock.listen(certificate=served)}"
    curl = subprocess.run(["curl", "-s", "--cacert", trusted, endpoint], env=site.environment, capture_output=True)
    assert curl.returncode == (60 if problem else 0)
    site.workload(READ).environment |= {"AWS_ENDPOINT_URL": endpoint, variable: str(trusted)}
    if problem:
        assert f"the server's certificate {problem}" in site.error("exec")["message"]
    else:
        assert site.run("exec")["phases"][0]["store"]["tls_verified"] is True


def test_a_certificate_from_a_named_authority_is_trusted(site, mock):
    authority = certify(site.folder / "authority.pem", "authority", None)
    served = certify(site.folder / "served.pem", "server", LOOPBACK, "-CA", authority, "-addext", NO_AUTHORITY)
    site.workload(READ).environment["AWS_ENDPOINT_URL"] = f"https://127.0.0.1:{mock.listen(certificate=served)}"
    assert "an authority that is not trusted" in site.error("exec")["message"]
    site.environment["SSL_CERT_FILE"] = str(authority)
    assert site.run("exec")["phases"][0]["bytes"] == 200_000


def test_skipping_the_check_is_explicit_and_recorded(site, mock):
    port = mock.listen(certificate=certify(site.folder / "served.pem", names="DNS:other"))
    site.workload(READ).environment["AWS_ENDPOINT_URL"] = f"https://127.0.0.1:{port}"
    # A storage block that does not name the field must not turn the check off.
    for flags in ((), ("--set", "data.storage.retries=1"), ("--set", "data.storage.verify_tls=true")):
        assert "`verify_tls = false`" in site.error("exec", *flags)["message"]
    result = site.run("exec", "--set", "data.storage.verify_tls=false")
    assert result["phases"][0]["store"]["tls_verified"] is False
    assert "tls_unverified" in codes(result["warnings"])


def test_each_address_of_a_name_gets_requests_and_has_its_own_latency(site, mock):
    certificate = certify(site.folder / "served.pem", names="DNS:store.test")
    port = mock.listen(certificate=certificate)
    for address in ("127.0.0.2", "127.0.0.3"):
        mock.listen(address, port, certificate)
    # Nothing listens on the last two.
    addresses = ["127.0.0.1", "127.0.0.2", "127.0.0.3", "127.0.0.4", "::1"]
    (site.folder / "hosts").write_text("".join(f"{address} store.test\n" for address in addresses))
    (site.folder / "host.conf").write_text("multi on\n")
    site.environment |= {"RESOLV_HOST_CONF": "host.conf", "AWS_CA_BUNDLE": str(certificate)}
    site.environment["AWS_ENDPOINT_URL"] = endpoint = f"https://store.test:{port}"
    with_hosts = ("unshare", "--map-root-user", "--mount", "sh", "-ec", 'mount --bind hosts /etc/hosts; exec "$@"', "-")
    mock.hook = lambda seen: time.sleep(0.1) if seen.command == "GET" and seen.address == "127.0.0.3" else None
    result = site.workload(READ).run("exec", "--set", "data.files=24", "--set", "p.workers=3", under=with_hosts)
    store = result["phases"][0]["store"]
    served = Counter(seen["address"] for seen in mock.data("GET"))
    assert {address["address"]: address["requests"] for address in store["endpoints"][0]["addresses"]} == served
    assert sorted(served) == addresses[:3]
    assert min(served.values()) >= 7
    assert (store["retries"], "127.0.0.4" in store["endpoints"][0]["unreachable_addresses"]) == (0, True)
    assert store["endpoints"][0]["addresses"][2]["latency"]["p50"] >= 0.1
    assert store["slow_endpoints"][0]["address"] == "127.0.0.3"
    assert {"slow_endpoint", "unreachable_address"} <= set(codes(result["warnings"]))
    assert result["diagnosis"]["cause"] == "slow_endpoint"
    assert f"{endpoint} (127.0.0.3)" in result["diagnosis"]["message"]
