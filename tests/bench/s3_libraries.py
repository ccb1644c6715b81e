"""Reads objects with AWS's CRT or with s3dlio, for `s3_cpu.py`, and prints the CPU seconds for each object."""

import importlib
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit


def crt(keys: list[str], size: int, in_flight: int) -> Callable[[], int]:
    auth, http, io, s3 = (importlib.import_module(f"awscrt.{name}") for name in ("auth", "http", "io", "s3"))
    endpoint = urlsplit(os.environ["AWS_ENDPOINT_URL"])
    tls = io.TlsContextOptions()
    tls.override_default_trust_store_from_path(ca_filepath=os.environ["AWS_CA_BUNDLE"])
    uses_tls = endpoint.scheme == "https"
    secrets = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    client = s3.S3Client(
        region=os.environ["AWS_REGION"],
        credential_provider=auth.AwsCredentialsProvider.new_static(*secrets),
        tls_mode=s3.S3RequestTlsMode.ENABLED if uses_tls else s3.S3RequestTlsMode.DISABLED,
        tls_connection_options=io.ClientTlsContext(tls).new_connection_options() if uses_tls else None,
    )

    def start(key: str) -> Any:
        request = http.HttpRequest("GET", f"/bucket/{key}", http.HttpHeaders([("Host", endpoint.netloc)]))
        # The bytes go to the null device, so that they are not copied into Python.
        return client.make_request(type=s3.S3RequestType.GET_OBJECT, request=request, recv_filepath=os.devnull)

    def read_all() -> int:
        started: deque[Any] = deque()
        for key in keys:
            if len(started) == in_flight:
                started.popleft().finished_future.result()
            started.append(start(key))
        for request in started:
            request.finished_future.result()
        return size * len(keys)

    return read_all


def s3dlio(keys: list[str], _size: int, in_flight: int) -> Callable[[], int]:
    library = importlib.import_module("s3dlio")
    urls = [f"s3://bucket/{key}" for key in keys]
    return lambda: sum(len(body) for _, body in library.get_many(urls, in_flight))


def main() -> None:
    files, size, epochs, in_flight = map(int, sys.argv[2:])
    client = {"crt": crt, "s3dlio": s3dlio}[sys.argv[1]]
    read_all = client([f"{size}/{index}.bin" for index in range(files)], size, in_flight)
    # The first pass opens the connections and fills the memory pools.
    read_all()
    start = time.process_time()
    moved = sum(read_all() for _ in range(epochs))
    print((time.process_time() - start) / moved * size)


if __name__ == "__main__":
    main()
