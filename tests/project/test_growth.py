"""No cost grows faster than its job. The tests count calls and bytes, so they need no clock."""

import gc
import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import arrays, same_bits

import npy2tfrec
from npy2tfrec import SourceError

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


@pytest.mark.parametrize("shuffle", [False, True, "rows"])
def test_many_horizons_stay_within_the_memory_budget(shuffle):
    series = np.arange(50_000, dtype=np.float32)
    npy2tfrec.convert({"x": series, "y": series}, "data", label="y")
    batches = npy2tfrec.batches("data", window=96, horizon=range(1, 721), memory_mb=32, shuffle=shuffle)
    tracemalloc.start()
    windows = sum(len(labels) for _, labels in batches)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert windows == 50_000 - 95 - 720
    assert peak_bytes < 64 << 20


def test_a_conversion_that_starts_again_lets_go_of_the_first_attempt():
    lengths = np.append(np.ones(200_000, int), np.full(300, 20_000))
    offsets = np.append(0, np.cumsum(lengths))
    pq.write_table(pa.table({"items": pa.ListArray.from_arrays(offsets, np.ones(offsets[-1], np.int8))}), "t.parquet")
    gc.collect()
    gc.disable()
    try:
        before_bytes = pa.total_allocated_bytes()
        manifest = npy2tfrec.convert("t.parquet", "data")
        kept_bytes = pa.total_allocated_bytes() - before_bytes
    finally:
        gc.enable()
    assert manifest.splits["train"].rows == len(lengths)
    assert kept_bytes < 1 << 20


def write_lines(rows):
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


ARROW_PEAK = """
import json, sys, pyarrow, npy2tfrec
npy2tfrec.convert("rows.jsonl", "data", **json.loads(sys.argv[1]))
print(pyarrow.default_memory_pool().max_memory())
"""


@pytest.mark.parametrize(
    ("keys_of", "options"),
    [
        (lambda row: {"m": {f"k{row}": 1}}, {"drop": "m"}),
        (lambda row: {"m": {f"k{row}": 1, "kept": 2}}, {"select": "id,m.kept"}),
        (lambda row: {"m": [{f"k{row}": 1}]}, {"drop": "m"}),
        (lambda row: {f"k{row}": 1}, {"select": "id"}),
    ],
)
def test_keys_that_are_left_out_cost_no_cell_in_each_row(keys_of, options):
    write_lines({"id": row} | keys_of(row) for row in range(8000))
    peak_bytes = int(subprocess.check_output([sys.executable, "-c", ARROW_PEAK, json.dumps(options)]))
    assert peak_bytes < 200 << 20  # A cell for each key in each row takes over 800 MiB.
    assert arrays("data")["id"].tolist() == list(range(8000))


@pytest.mark.parametrize(
    ("keys_of", "advice", "options"),
    [
        (lambda row: {"m": {f"k{row}": 1}}, 'drop="m"', {"drop": "m"}),
        (lambda row: {f"k{row}": 1}, "select=", {"select": "id,k5"}),
    ],
)
def test_keeping_keys_that_are_data_is_refused_with_advice_that_works(keys_of, advice, options):
    write_lines({"id": row} | keys_of(row) for row in range(8000))
    with pytest.raises(SourceError, match=f"(?s)different keys.*{advice}.*memory_mb=977"):
        npy2tfrec.convert("rows.jsonl", "data")
    assert npy2tfrec.convert("rows.jsonl", "data", **options).splits["train"].rows == 8000


def test_late_lines_of_a_block_widen_its_types():
    early = {"number": 1, "text": None, "items": [], "nested": {"a": 1}}
    late = {"number": 0.5, "text": "2020-01-01", "items": [2], "nested": {"b": True}}
    write_lines([early] * 9000 + [late])
    manifest = npy2tfrec.convert("rows.jsonl", "data")
    assert [feature.name for feature in manifest.features] == ["number", "text", "items", "nested.a", "nested.b"]
    assert manifest.feature("text").is_text
    assert arrays("data", features=["number"])["number"].tolist() == [1] * 9000 + [0.5]

    write_lines([{"a": 1, "b": 2}] * 9000 + [{"b": 2}, {"a": True}])
    with pytest.raises(SourceError, match="line 9,002"):
        npy2tfrec.convert("rows.jsonl", "clash")


def with_a_shard_for_each_row(name, rows):
    values = np.random.default_rng(rows).random((rows, 300), np.float32)
    npy2tfrec.convert({"x": values}, name, shard_mb=0.002)
    return values


def cached_bytes():
    return sum(file.stat().st_size for file in Path("cache").glob("*-shard"))


def test_the_cache_is_seldom_surveyed_while_it_fills_or_evicts():
    for name, rows in (("first", 150), ("second", 149)):
        values = with_a_shard_for_each_row(name, rows)
        with mock.patch("os.scandir", wraps=os.scandir) as scandir:
            assert same_bits(arrays(name, cache_dir="cache", cache_mb=0.2)["x"], values)
        assert 0 < scandir.call_count < 25
        assert cached_bytes() <= 0.2 * 2**20
    for file in Path("second").glob("*.tfrecord*"):
        file.unlink()
    assert same_bits(arrays("second", cache_dir="cache", cache_mb=0.2)["x"], values)


def test_loaders_that_take_turns_keep_to_one_limit():
    values = {name: with_a_shard_for_each_row(name, rows) for name, rows in (("a", 60), ("b", 61), ("c", 62))}
    loaders = {name: npy2tfrec.rows(name, cache_dir="cache", cache_mb=0.1) for name in values}
    for row in range(60):
        for name, rows in loaders.items():
            assert same_bits(rows[row]["x"], values[name][row])
            assert cached_bytes() <= 0.1 * 2**20
    assert cached_bytes() > 0.09 * 2**20


def test_copies_that_were_deleted_leave_room(caplog):
    values = with_a_shard_for_each_row("data", 70)
    rows = npy2tfrec.rows("data", cache_dir="cache", cache_mb=0.05)
    assert same_bits(rows[:35]["x"], values[:35])
    for file in Path("cache").glob("*-shard"):
        file.unlink()
    assert same_bits(rows[35:]["x"], values[35:])
    assert len(list(Path("cache").glob("*-shard"))) == 35 and "it is full" not in caplog.text


def test_each_fold_is_scaled_by_the_others_in_wide_and_sparse_features():
    random = np.random.default_rng(0)
    columns = {
        "wide": random.random((120, 300), np.float32),
        "far": 1e9 + random.random(120),
        "count": random.integers(0, 1000, 120),
        "rare": pa.array([1.5, 2.5, 7.0] + [None] * 117),
    }
    manifest = npy2tfrec.convert(columns, "data", folds=12)
    for fold in (0, 5, 11):
        trained_on = arrays("data", split="train", fold=fold, missing="nan")
        for name in columns:
            values = trained_on[name].astype(np.float64)
            scaling = manifest.training[name]["folds"][fold]
            np.testing.assert_allclose(scaling["mean"], np.nanmean(values, axis=0), rtol=1e-6)
            np.testing.assert_allclose(scaling["std"], np.nanstd(values, axis=0), rtol=1e-4)


def count_python_calls(work):
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(None)
    return calls


def test_the_work_for_folds_is_in_proportion_to_their_number():
    columns = {f"x{number}": np.random.default_rng(number).random(200) for number in range(10)}
    npy2tfrec.convert(columns, "imports", folds=2)
    few = count_python_calls(lambda: npy2tfrec.convert(columns, "few", folds=5))
    many = count_python_calls(lambda: npy2tfrec.convert(columns, "many", folds=50))
    assert many < 10 * few


def test_an_append_asks_about_each_earlier_file_once():
    def append():
        npy2tfrec.convert({"x": np.arange(10)}, "data", append=True)

    npy2tfrec.convert({"x": np.arange(10)}, "data")
    append()
    earlier_files = {file.name for file in Path("data").glob("*.tfrecord*")}
    with mock.patch("os.stat", wraps=os.stat) as stat:
        append()
    asked = [os.path.basename(str(call.args[0])) for call in stat.call_args_list]
    assert sorted(name for name in asked if name in earlier_files) == sorted(earlier_files)
