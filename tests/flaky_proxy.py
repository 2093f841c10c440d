"""A loopback proxy that makes an S3 server slow or faulty, and the settings that keep tests on loopback."""

import itertools
import os
import random
import re
import select
import socket
import socketserver
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

from pyarrow import fs

# The accounts that scripts/with-s3 sets up.
WRITER_KEY, READER_KEY, SECRET = "test-writer-key", "test-reader-key", "test-secret"

LOOPBACK_CLUSTER = {
    "n_workers": 2,
    "threads_per_worker": 1,
    "processes": True,
    "host": "127.0.0.1",
    "dashboard_address": None,
    # Their health servers listen even without a dashboard.
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    "worker_dashboard_address": "127.0.0.1:0",
}

_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_REFUSAL = b"HTTP/1.1 %b Refused\r\nx-amz-bucket-region: %b\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
_REASON = b"<Error><Code>AccessDenied</Code><Message>%b</Message></Error>" % (b"No policy allows it. " * 200)
_DENIAL = b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b" % (len(_REASON), _REASON)


def loopback_address(endpoint):
    url = urlsplit(endpoint)
    if url.scheme != "http" or url.hostname not in ("127.0.0.1", "localhost") or not url.port:
        raise ValueError(f"The test server must be on loopback, as in http://127.0.0.1:8333, not {endpoint}")
    return url.hostname, url.port


def settings(endpoint):
    """With all of these set, the client asks the network for neither credentials nor a region."""
    loopback_address(endpoint)
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": WRITER_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def own_environment(endpoint):
    """This process's environment, with `settings` in place of any real account's."""
    return {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | settings(endpoint)


def administrator(endpoint):
    loopback_address(endpoint)
    return fs.S3FileSystem(
        access_key=WRITER_KEY,
        secret_key=SECRET,
        region="us-east-1",
        endpoint_override=endpoint,
        allow_bucket_creation=True,
        allow_bucket_deletion=True,
    )


class Storm:
    """A `fault` that refuses 30% of requests and cuts 5%, and after so many hangs up on all for a while."""

    def __init__(self, outage_s, after_requests):
        self.outage_s, self.outages, self._end_s, self._random = outage_s, 0, 0, random.Random(0)
        self.again(after_requests)

    def again(self, after_requests):
        self._countdown = itertools.count(after_requests, -1)

    def __call__(self, method, target):
        if next(self._countdown) == 0:
            self._end_s, self.outages = time.monotonic() + self.outage_s, self.outages + 1
        if time.monotonic() < self._end_s:
            return "drop"
        return self._random.choices(["503", "cut", None], [30, 5, 65])[0]


class Proxy(socketserver.ThreadingTCPServer):
    """`fault(method, target)` chooses each request's fate.

    None passes it on, a status such as "503" refuses it, and "deny" does so with a long reason, as AWS does. "drop"
    hangs up at once. "cut" passes it on and hangs up in the middle of the answer's body, or before an answer that
    has none.

    With a `region`, a request that is signed for another is refused as AWS refuses it.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, endpoint, fault=lambda method, target: None, delay_s=0.0, region=None):
        self.region = region
        self.upstream, self.fault, self.delay_s = loopback_address(endpoint), fault, delay_s
        #: The method, target and fate of each request, and the size of each piece of an answer.
        self.requests, self.answered_bytes = [], []
        super().__init__(("127.0.0.1", 0), _Relay)
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    """Bytes pass unchanged, so signatures hold. The client does not pipeline, so a request starts a read."""

    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            for end in (self.request, upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.relay(self.request, upstream, self.server)

    @staticmethod
    def relay(client, upstream, proxy):
        buffer, fate, allowed_bytes = memoryview(bytearray(1 << 20)), None, None
        while ready := select.select([client, upstream], [], [], 60)[0]:
            if not (data := buffer[: ready[0].recv_into(buffer)]):
                return
            if ready[0] is client:
                if request := _REQUEST.match(data):
                    method, target = request[1].decode(), request[2].decode()
                    fate = proxy.fault(method, target)
                    if proxy.region and f"/{proxy.region}/s3/".encode() not in bytes(data):
                        fate = "301"
                    proxy.requests.append((method, target, fate))
                    if proxy.delay_s:
                        time.sleep(proxy.delay_s)
                    if fate and (fate.isdigit() or fate == "deny"):
                        region = (proxy.region or "us-east-1").encode()
                        client.sendall(_DENIAL if fate == "deny" else _REFUSAL % (fate.encode(), region))
                        while client.recv_into(buffer):  # Closing on unread bytes would reset the connection.
                            pass
                    if fate not in (None, "cut"):
                        return
                upstream.sendall(data)
                continue
            if fate == "cut" and allowed_bytes is None and data[:12] != b"HTTP/1.1 100":
                head = bytes(data).partition(b"\r\n\r\n")[0]
                body_bytes = int(length[1]) if method != "HEAD" and (length := _LENGTH.search(head)) else 0
                allowed_bytes = body_bytes and len(head) + 4 + body_bytes // 2
            proxy.answered_bytes.append(len(data))
            client.sendall(data[:allowed_bytes])
            if allowed_bytes is not None and (allowed_bytes := allowed_bytes - len(data)) <= 0:
                return
