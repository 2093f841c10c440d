"""Every set of vector instructions that this machine has gives the same bytes as the portable code."""

import numpy as np
import pytest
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
    crc32 = pytest.importorskip("fastcrc").crc32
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


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("shape", [(1, 5), (3001, 3), (777, 192), (40, 33)])
def test_the_statistics_of_bytes_are_numpys(instructions, dtype, shape):
    values = np.random.default_rng(0).integers(0, 256, shape, np.uint8).view(dtype)
    values[:, 0] = 127
    values[1:, 1] = np.iinfo(dtype).min
    statistics = convert(values).splits["train"].statistics["x"]
    assert statistics["min"] == values.min(axis=0).tolist()
    assert statistics["max"] == values.max(axis=0).tolist()
    np.testing.assert_allclose(statistics["mean"], values.mean(axis=0), rtol=1e-13)
    np.testing.assert_allclose(statistics["std"], values.std(axis=0), rtol=1e-10)
