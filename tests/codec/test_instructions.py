"""Every set of vector instructions that this machine has gives the same bytes as the portable code."""

import numpy as np
import pytest
from fastcrc import crc32
from support import arrays, convert, folder_of

from npy2tfrec import _native


@pytest.fixture(params=_native.INSTRUCTIONS)
def instructions(request):
    wanted = _native.INSTRUCTIONS.index(request.param)
    try:
        if _native.choose_instructions(wanted) != wanted:
            pytest.skip(f"This processor lacks {request.param}.")
        yield
    finally:
        _native.choose_instructions(len(_native.INSTRUCTIONS))


@pytest.mark.parametrize("row_bytes", [1, 383, 7_900, 12_288, 40_001])
def test_checksums_are_those_of_an_independent_library(instructions, row_bytes):
    values = np.random.default_rng(row_bytes).integers(0, 256, (9, row_bytes), np.uint8)
    manifest = convert(values)
    shard = manifest.splits["train"].shards[0]
    assert shard.crc32c == crc32.iscsi((folder_of(manifest) / shard.path).read_bytes())
    np.testing.assert_array_equal(arrays(manifest)["x"], values)


@pytest.mark.parametrize("channels", [1, 3])
def test_resized_pixels_are_the_portable_ones(instructions, channels):
    pytest.importorskip("PIL")
    from pictures import encoded, noise

    manifest = convert({"image": [encoded(noise(150, 211), "JPEG")]}, image="image")
    options = {"image_size": (64, 47), "channels": channels}
    chosen = arrays(manifest, **options)["image"]
    _native.choose_instructions(0)
    assert chosen.std() > 5
    np.testing.assert_array_equal(chosen, arrays(manifest, **options)["image"])
