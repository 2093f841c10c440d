"""The cases of slow storage and of very large datasets. scale.py does their work."""

import json
import os

from report import case


def rows_of(b, job, size):
    return json.loads(b.script("scale", job, b.folder, b.scaled(size), b.rounds).output)


@case
def mount(b):
    yield from rows_of(b, "mount", 2000)


@case
def bucket(b):
    """This needs an S3 server on loopback, which scripts/with-s3 provides."""
    if "NPY2TFREC_TEST_S3_ENDPOINT" in os.environ:
        yield from rows_of(b, "bucket", 3000)


@case
def terabyte(b):
    yield from rows_of(b, "terabyte", 10_000)
