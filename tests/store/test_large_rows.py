"""Rows that are a block each are read straight into their batches, with the same values, order and checks."""

import random
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support import arrays, convert, same_bits

import npy2tfrec
from npy2tfrec import DatasetError

ROWS = 45


@pytest.fixture(params=["by the C library", "by Python, as on Windows"], autouse=True)
def reading(request, monkeypatch):
    if "Python" in request.param:
        monkeypatch.setattr("npy2tfrec._storage.spans._system", lambda: None)


def columns(*names):
    rng = np.random.default_rng(0)
    everything = {
        "n": np.arange(ROWS) - 7,
        "x": rng.random((ROWS, 70, 300), np.float32),
        "small": rng.random((ROWS, 3)),
        "mask": rng.random((ROWS, 70, 100)) < 0.5,
        "wide": rng.integers(-(2**40), 2**40, (ROWS, 999)),
        "text": pa.array(["w" * (row * 9) for row in range(ROWS)]),
        "optional": pa.array([None if row % 4 else float(row) for row in range(ROWS)]),
    }
    return {name: everything[name] for name in names}


def as_expected(found, source, rows):
    for name, values in found.items():
        if name == "text":
            assert values.tolist() == [b"w" * (row * 9) for row in rows]
        elif name == "optional":
            np.testing.assert_array_equal(values, source[name].to_numpy(zero_copy_only=False)[rows])
        else:
            assert same_bits(values, source[name][rows])
    return True


@pytest.mark.parametrize(
    "names", [("x", "n"), ("n", "small", "x", "mask", "wide"), ("text", "n", "x", "optional"), ("optional", "x", "n")]
)
@pytest.mark.parametrize("shuffle", [False, True, "rows"])
def test_every_feature_comes_back_beside_the_large_ones(names, shuffle):
    source = columns(*names)
    manifest = convert(source, shard_mb=1)
    options = {"shuffle": shuffle, "seed": 3 if shuffle else None, "batch_size": 4, "memory_mb": 6}
    found = arrays(manifest, **options)
    rows = found["n"] + 7
    assert sorted(rows) == list(range(ROWS))
    assert as_expected(found, source, rows)
    # Without a large feature, rows go through a shuffle buffer. The order must be the same either way.
    assert np.array_equal(arrays(manifest, features=["n"], **options)["n"], found["n"])
    assert as_expected(arrays(manifest, features=["x"], **options), source, rows)


def test_slices_filters_caches_and_single_rows_give_the_right_rows():
    source = columns("n", "x")
    manifest = convert(source, shard_mb=1)
    assert as_expected(arrays(manifest, "train[10:30]"), source, np.arange(10, 30))
    assert as_expected(arrays(manifest, where="n > 20"), source, np.arange(28, ROWS))
    assert as_expected(arrays(manifest, cache_dir="cache"), source, np.arange(ROWS))
    assert as_expected(npy2tfrec.rows(manifest)[[40, 2, 40]], source, [40, 2, 40])


def test_batches_that_are_kept_are_not_overwritten_by_later_ones():
    source = columns("x")
    data = npy2tfrec.batches(convert(source), batch_size=2, memory_mb=2)
    epochs = [list(data) for _ in range(3)]
    assert all(same_bits(np.concatenate(batches), source["x"]) for batches in epochs)


def test_a_flipped_bit_in_any_part_of_a_record_is_noticed():
    manifest = convert(columns("n", "x", "mask", "text"), shard_mb=1)
    path = Path(manifest.shard_paths()[0])
    whole = path.read_bytes()
    record_bytes = int.from_bytes(whole[:8], "little") + 16
    rng = random.Random(0)
    for at in [*range(0, 80, 7), *rng.sample(range(len(whole)), 10), *range(record_bytes - 20, record_bytes, 3)]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        with pytest.raises(DatasetError, match=f"{path.name} does not match the checksum"):
            arrays(manifest, shuffle=True)


def test_sound_records_in_the_wrong_place_are_noticed():
    manifest = convert(columns("n", "x"), shard_mb=1)
    first, second = manifest.shard_paths()[:2]
    whole = Path(first).read_bytes()
    size = int.from_bytes(whole[:8], "little") + 16
    Path(first).write_bytes(whole[:size] + whole[2 * size : 3 * size] + whole[size : 2 * size] + whole[3 * size :])
    with pytest.raises(DatasetError, match="rows 1 to 1 of train cannot be read"):
        arrays(manifest)
    shutil.copy(second, first)
    with pytest.raises(DatasetError, match="rows 0 to 0 of train cannot be read"):
        arrays(manifest)


def test_a_manifest_that_names_another_shape_is_refused():
    manifest = convert(columns("n", "x"), stats=False)
    path = Path(manifest.path)
    path.write_text(path.read_text().replace("300", "299", 1))
    with pytest.raises(DatasetError, match="manifest"):
        arrays(path)
