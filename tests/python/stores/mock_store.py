"""A small S3 server in memory, for what MinIO and moto do not do: odd keys, quotas, sessions and tokens."""

import json
import re
import ssl
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from servers import BUCKET, KEY_ID, SECRET, Server


def xml_text(text):
    return "".join(f"&#x{ord(char):x};" if char < " " or char in "&<>" else char for char in text)


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=None, sent=None):
        body = json.dumps(body) if isinstance(body, dict) else body
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        usual = {"content-length": len(body), "etag": '"tag"', "last-modified": formatdate(usegmt=True)}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:sent])
        self.close_connection = sent is not None
        return True

    def refuse(self, status, code, headers=None):
        return self.answer(status, f"<Error><Code>{code}</Code></Error>", headers)

    def hang_up(self):
        self.close_connection = True
        return True

    @property
    def key_id(self):
        return re.search("Credential=([^/]*)", self.headers["authorization"])[1]

    def is_signed(self, secret, service="s3"):
        """Whether botocore arrives at the same signature."""
        names, signature = re.search("SignedHeaders=(.*), Signature=(.*)", self.headers["authorization"]).groups()
        headers = {name: self.headers[name] for name in names.split(";")}
        request = AWSRequest(self.command, f"http://{self.headers['host']}{self.path}", headers)
        request.context["timestamp"] = self.headers["x-amz-date"]
        signer = S3SigV4Auth(Credentials(self.key_id, secret), service, "us-east-1")
        return signature == signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)

    def serve(self):
        store, url = self.server.store, urlsplit(self.path)
        self.query = dict(parse_qsl(url.query, keep_blank_values=True))
        is_virtual = self.headers["host"].startswith(f"{store.bucket}.")
        self.key = unquote(url.path[1:] if is_virtual else url.path[1:].partition("/")[2])
        self.is_data = bool(self.key) and ".wlrun" not in self.key
        self.address = self.connection.getsockname()[0]
        self.body = store.receive(self, int(self.headers.get("content-length", 0)))
        store.seen.append(self.summary())
        if not store.hook(self):
            self.as_s3(store)

    def summary(self):
        keys = ("command", "key", "query", "headers", "is_data", "address")
        return {key: getattr(self, key) for key in keys} | {"length": len(self.body)}

    def as_s3(self, store):
        if "list-type" in self.query:
            return self.answer(200, store.listing(self.query))
        if "uploads" in self.query:
            store.uploads[self.key] = {}
            return self.answer(200, "<Result><UploadId>id</UploadId></Result>")
        if "partNumber" in self.query:
            store.uploads[self.key][int(self.query["partNumber"])] = self.body
        elif "uploadId" in self.query:
            parts = store.uploads.pop(self.key)
            if self.command == "POST":
                store.put(self.key, b"".join(parts[number] for number in sorted(parts)))
            return self.answer(200, "<Result><ETag>tag</ETag></Result>")
        elif self.command == "PUT":
            store.put(self.key, self.body)
        elif self.command == "DELETE":
            store.objects.pop(self.key, None)
        else:
            return self.send_object()
        return self.answer(200)

    def send_object(self, sent=None):
        content = self.server.store.objects.get(self.key)
        if content is None:
            return self.refuse(404, "NoSuchKey")
        if "range" not in self.headers:
            return self.answer(200, content)
        first, last = map(int, self.headers["range"].removeprefix("bytes=").split("-"))
        last = min(last, len(content) - 1)
        if first > last:
            return self.refuse(416, "InvalidRange")
        return self.answer(
            206, content[first : last + 1], {"content-range": f"bytes {first}-{last}/{len(content)}"}, sent
        )

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve


class Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """A client may hang up at any time."""


class MockStore:
    """`hook` sees each request first, and returns True if it has answered. Listings come in reverse order."""

    def __init__(self):
        self.bucket = BUCKET
        self.objects, self.times, self.uploads, self.seen, self.listeners = {}, {}, {}, [], []
        self.hook = lambda _: False
        self.receive = lambda request, length: request.rfile.read(length)
        self.port = self.listen()
        self.url = f"http://127.0.0.1:{self.port}"
        keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
        self.server = Server(f"s3://{BUCKET}", self.port, keys | {"AWS_ENDPOINT_URL": self.url})

    def listen(self, address="127.0.0.1", port=0, certificate=None):
        """Serves the same objects on another socket, and returns its port. `certificate` is a PEM file with its key."""
        listener = Listener((address, port), Request)
        listener.store = self
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            listener.socket = context.wrap_socket(listener.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        self.listeners.append(listener)
        return listener.server_port

    def close(self):
        for listener in self.listeners:
            listener.shutdown()
            listener.server_close()

    def put(self, key, content, age=0):
        self.times[key] = time.time() - age
        self.objects[key] = content

    def data(self, command):
        return [seen for seen in self.seen if seen["is_data"] and seen["command"] == command]

    def listing(self, query):
        prefix, entries = query.get("prefix", ""), {}
        for key, content in self.objects.copy().items():
            if not key.startswith(prefix):
                continue
            first, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and "delimiter" in query:
                folder = f"{prefix}{first}/"
                entries[folder] = f"<CommonPrefixes><Prefix>{xml_text(folder)}</Prefix></CommonPrefixes>"
            else:
                modified = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.times[key]))
                details = f"<Size>{len(content)}</Size><LastModified>{modified}</LastModified>"
                entries[key] = f"<Contents><Key>{xml_text(key)}</Key>{details}</Contents>"
        # S3 gives all objects, and then all prefixes.
        return f"<ListBucketResult>{''.join(sorted(entries.values(), reverse=True))}</ListBucketResult>"
