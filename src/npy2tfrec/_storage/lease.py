"""A lock for stores that have none: each writer posts a claim, then looks for the claims of others.

Listings are strongly consistent on S3 and GCS, so of two writers at least one sees the other.
"""

import hashlib
import os
import re
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .._errors import StorageError
from .location import Entry, Location
from .retries import briefly
from .system import is_running

_RENEW_S = 15
_EXPIRY_S = 60
_CLAIM = re.compile(r"\.npy2tfrec-lock-([0-9a-f]{8})-(\d{1,9})-[0-9a-f]{8}")


def _host() -> str:
    identity = socket.gethostname()
    with suppress(OSError):  # Containers can share a host name but not their process ids.
        identity += os.readlink("/proc/self/ns/pid")
    return hashlib.sha256(identity.encode()).hexdigest()[:8]


def _is_alive(claim: Entry, now_ns: int) -> bool:
    host, process = claim.location.name.split("-")[2:4]
    if host == _host() and not is_running(int(process)):
        return False
    return now_ns - claim.modified_ns < _EXPIRY_S * 10**9


@contextmanager
def lease(folder: Location) -> Iterator[Callable[[], None]]:
    own = folder / f".npy2tfrec-lock-{_host()}-{os.getpid()}-{os.urandom(4).hex()}"
    released = threading.Event()

    def check() -> None:
        try:
            own.write_bytes(b"held")
        except StorageError as error:
            raise StorageError(f"Cannot write to {folder}: {error._cause}.", error._message[1]) from error
        claims = {e.location.name: e for e in folder.entries() if _CLAIM.fullmatch(e.location.name)}
        # Ages are taken by the store's clock, not ours.
        now_ns = max((claim.modified_ns for claim in claims.values()), default=0)
        claims.pop(own.name, None)
        for claim in claims.values():
            if _is_alive(claim, now_ns):
                raise folder.busy(f" (a dead one's lock expires after {_EXPIRY_S} seconds)")
            claim.location.remove()

    def renew() -> None:
        while not released.wait(_RENEW_S):
            with suppress(StorageError), briefly():
                own.write_bytes(b"held")

    renewer = threading.Thread(target=renew, name="npy2tfrec-lease", daemon=True)
    renewer.start()
    try:
        check()
        yield check
    finally:
        released.set()
        renewer.join()
        with suppress(StorageError), briefly():
            own.remove()
