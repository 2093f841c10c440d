"""A lease: a lock that expires unless it is renewed, for buckets and mounts that have no file locks.

Each writer posts a claim, which is a small file in the folder, and then looks for the claims of others. Listings are
strongly consistent on S3 and GCS, so of two writers at least one sees the other.
"""

import hashlib
import os
import re
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from .._errors import StorageError, wording_of
from .location import Entry, Location
from .retries import briefly
from .system import is_running

_RENEW_S = 15
_EXPIRY_S = 60
# A claim's name has its writer's `_host_id`, its process id, and a random part.
_CLAIM_NAME = re.compile(r"\.npy2tfrec-lock-(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{8}")
_CLAIM_CONTENT = b"held"


@contextmanager
def lease(folder: Location) -> Iterator[Callable[[], None]]:
    """Keep other writers out of a folder. Yield a function that raises StorageError if one has come in anyway."""
    claim = folder / f".npy2tfrec-lock-{_host_id()}-{os.getpid()}-{os.urandom(4).hex()}"
    check = partial(_claim_folder, folder, claim)
    released = threading.Event()
    renewer = threading.Thread(target=_keep_renewing, args=(claim, released), name="npy2tfrec-lease", daemon=True)
    renewer.start()
    try:
        check()
        yield check
    finally:
        released.set()
        renewer.join()
        with suppress(StorageError), briefly():
            claim.remove()


def _claim_folder(folder: Location, claim: Location) -> None:
    """Post our claim, and remove those of dead writers. Raise StorageError if a live writer has one."""
    try:
        claim.write_bytes(_CLAIM_CONTENT)
    except StorageError as error:
        hint = wording_of(error).hint
        raise StorageError(f"Cannot write to {folder}: {error._cause}.", hint) from error

    claims = {entry.location.name: entry for entry in folder.entries() if _CLAIM_NAME.fullmatch(entry.location.name)}
    # Ages are taken by the store's clock, not ours. Our own claim has just been written, so it tells the time.
    now_ns = max((entry.modified_ns for entry in claims.values()), default=0)
    claims.pop(claim.name, None)
    for other_claim in claims.values():
        if _is_alive(other_claim, now_ns):
            raise folder.busy(f" (a dead one's lock expires after {_EXPIRY_S} seconds)")
        other_claim.location.remove()


def _keep_renewing(claim: Location, released: threading.Event) -> None:
    """Rewrite a claim at intervals until `released` is set, since its age counts from when it was last written."""
    while not released.wait(_RENEW_S):
        with suppress(StorageError), briefly():
            claim.write_bytes(_CLAIM_CONTENT)


def _is_alive(claim: Entry, now_ns: int) -> bool:
    """Return whether the writer that posted a claim may still be running."""
    writer = _CLAIM_NAME.fullmatch(claim.location.name)
    assert writer
    if writer["host"] == _host_id() and not is_running(int(writer["process"])):
        return False
    age_ns = now_ns - claim.modified_ns
    return age_ns < _EXPIRY_S * 10**9


def _host_id() -> str:
    """Return a name for this machine or container. Only where it is the same can a writer's process id be looked up."""
    identity = socket.gethostname()
    with suppress(OSError):  # Containers can share a host name but not their process ids.
        identity += os.readlink("/proc/self/ns/pid")
    return hashlib.sha256(identity.encode()).hexdigest()[:8]
