"""`Writer` and iterators give the dataset that `convert` gives for the same rows, or nothing."""

import datetime as dt
import gc
import itertools
import multiprocessing
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import arrays, contents, convert, files, folder_of, lists, part_size, same_bits

import npy2tfrec
from npy2tfrec import SourceError, UsageError, Writer

_names = (f"written{number}" for number in itertools.count())


def written(*steps, **options):
    """A list is written by rows, and anything else as one batch."""
    with Writer(next(_names), **options) as writer:
        for step in steps:
            for row in step if isinstance(step, list) else ():
                writer.write(row)
            if not isinstance(step, list):
                writer.write_batch(step)
    return writer.manifest


def assert_same_dataset(found, expected):
    assert (found.features, found.labels, found.ids) == (expected.features, expected.labels, expected.ids)
    assert list(found.splits) == list(expected.splits)
    for split in expected.splits:
        assert contents(found, split) == contents(expected, split)
        for name, facts in expected.splits[split].statistics.items():
            for key, value in facts.items():
                own = found.splits[split].statistics[name][key]
                assert own == (pytest.approx(value, abs=1e-6) if key in ("mean", "std") else value), (name, key)


def surprising_rows(rng, count, late):
    """From the row `late` on, each column does something that it had not done before."""
    rows = []
    for n in range(count):
        is_late = n >= late and rng.random() < 0.5
        row = {
            "widens": n + 0.5 if is_late else n,
            "gap": None if is_late else f"text{n % 3}",
            "ragged": rng.integers(0, 9, (rng.integers(0, 4) if is_late else 2, 3), np.int16),
            "vector": rng.random(4, np.float32),
            "words": ["a", "bc"][: 2 if is_late else 0],
            "nested": {"day": dt.date(2024, 1, 1 + n % 28)},
            "y": n % 2,
        }
        rows.append(row | ({"new": bool(n % 2)} if is_late else {}))
    return rows


def as_table(rows):
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = {key: [row.get(key) for row in rows] for key in keys}
    columns["ragged"] = pa.array([cell.tolist() for cell in columns["ragged"]], pa.list_(pa.list_(pa.int16(), 3)))
    return pa.table(columns)


OPTIONS = [
    {},
    {"split": {"train": 0.7, "val": 0.3}, "seed": 3, "compression": "gzip"},
    {"split": {"train": 0.7, "val": 0.3}, "stratify": "y", "shuffle": True},
    {
        "split": {"train": 0.5, "val": 0.5},
        "ordered": True,
        "allow": "time-order",
        "pack": {"p": ["widens"]},
        "float32": True,
    },
]


@pytest.mark.slow
@settings(max_examples=25, phases=[Phase.generate])
@given(st.integers(0, 2**32), st.integers(8, 120), st.sampled_from(OPTIONS), st.sampled_from([700, 5000, 8 << 20]))
def test_rows_and_uneven_batches_give_what_convert_gives(seed, count, options, part_bytes):
    rng, options = np.random.default_rng(seed), options | {"label": "y"}
    rows = surprising_rows(rng, count, rng.integers(1, count))
    groups = [rows[a:b] for a, b in itertools.pairwise([0, *sorted(rng.integers(0, count, 5)), count]) if b > a]
    as_dicts = [{key: [row.get(key) for row in group] for key in as_table(group).column_names} for group in groups]
    with part_size(part_bytes):
        expected = convert(as_table(rows), **options)
        assert_same_dataset(written(rows, **options), expected)
        assert_same_dataset(written(*as_dicts, **options), expected)
        assert_same_dataset(written(*(g if n % 2 else as_table(g) for n, g in enumerate(groups)), **options), expected)
        assert_same_dataset(convert(iter(rows), **options), expected)


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "uint64", "float16", ">f8", "complex64", "M8[h]", "m8[s]", "U3", "S2"]
)
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_every_dtype_is_kept_by_rows_and_by_batches(dtype, shape):
    x = (np.arange(10 * int(np.prod(shape))) % 5 + 1).astype(dtype).reshape(10, *shape)
    expected = convert({"x": x})
    assert_same_dataset(written([{"x": row} for row in x]), expected)
    assert_same_dataset(written({"x": x[:3]}, {"x": x[3:]}), expected)


@pytest.mark.parametrize("dtype", ["bool", "complex64", "M8[s]"])
def test_rows_of_any_dtype_may_be_ragged(dtype):
    rows = [np.arange(n).astype(dtype) for n in (2, 0, 3)]
    found = arrays(written([{"x": row} for row in rows]))["x"]
    assert [row.tobytes() for row in found] == [row.tobytes() for row in rows]


def test_batches_whose_rows_have_one_size_but_not_one_type_are_told_apart():
    manifest = written({"t": np.array([1], "M8[h]")}, {"t": np.array([1], "M8[m]")})
    assert (manifest.feature("t").unit, lists(manifest)["t"]) == ("m", [60, 1])


def test_stock_tensorflow_reads_what_was_written(tf):
    manifest = written([{"n": 7, "text": "é"}, {"n": -1}])
    first, second = map(
        tf.train.Example.FromString, tf.data.TFRecordDataset(manifest.shard_paths()).as_numpy_iterator()
    )
    assert first.features.feature["text"].bytes_list.value == ["é".encode()]
    assert dict(second.features.feature) == {"n": tf.train.Feature(int64_list=tf.train.Int64List(value=[-1]))}


def test_buffers_may_be_reused():
    vector, items, matrix, row = np.zeros(2), [0], np.zeros((3, 2)), {}
    with Writer("data") as writer:
        for n in range(3):
            vector[:], items[0], matrix[:] = n, n, 10 + n
            row.update(x=vector, items=items)
            writer.write(row)
        for n in range(2):
            matrix[:] = 10 + n
            writer.write_batch({"x": matrix, "items": np.zeros((3, 1), int)})
    assert arrays("data")["x"][:, 0].tolist() == [0, 1, 2, 10, 10, 10, 11, 11, 11]
    assert arrays("data")["items"][:3, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([True, 2], "int64", [1, 2]),
        ([np.float32(0.5), 16_777_217], "float64", [0.5, 16_777_217]),
        ([np.uint8(200), np.int8(-1)], "int16", [200, -1]),
        ([np.array([1, 2], "int32"), np.array([])], "int32", [[1, 2], []]),
        ([np.array([1, 2], "int32"), [3, 4]], "int64", [[1, 2], [3, 4]]),
        (["a", b"\xff\0"], "binary", [b"a", b"\xff\0"]),
        ([pd.NA, "a", pd.NaT], "string", [None, "a", None]),
        ([{"b": 1}, None, {}], "int64", [1, None, None]),
    ],
)
@pytest.mark.parametrize("part_bytes", [1, 8 << 20])
def test_values_of_several_types_join_alike_wherever_the_rows_are_cut(values, dtype, expected, part_bytes):
    with part_size(part_bytes):
        manifest = written([{"k": value} for value in values])
    assert [feature.dtype for feature in manifest.features] == [dtype]
    assert list(lists(manifest).values()) == [expected]


@pytest.mark.parametrize(
    ("usual", "stray"),
    [
        (1, "one"),
        ("one", 1.5),
        (dt.timedelta(1), 5),
        (dt.datetime(2024, 1, 1), 5),
        (1, [1]),
        (np.zeros(3), np.zeros((3, 1))),
        ([1], ["a"]),
        (1, object()),
        (1, 2**70),
        (0.5, 2**53 + 1),
        ({"a": 1}, 1),
        (1, {"a": 1}),
    ],
)
def test_a_value_that_cannot_join_its_column_is_named_and_commits_nothing(usual, stray):
    with pytest.raises(SourceError, match=r"(?i)row 1,234\b") as caught, Writer("data") as writer:
        for number in range(2000):
            writer.write({"fine": number, "key": stray if number == 1234 else usual})
    assert '"key"' in str(caught.value)
    assert not os.path.exists("data")


def test_the_advice_for_a_column_of_several_types_works():
    rows = [{"k": 1, "n": 0}, {"k": "a", "n": 1}]
    with pytest.raises(SourceError, match='dtype={"k": "string"}.*drop="k"'):
        written(rows)
    assert lists(written(rows, dtype={"k": "string"}))["k"] == ["1", "a"]
    for choice in ({"drop": "k"}, {"select": "n"}):
        assert lists(written([*rows, {"k": object(), "n": 2}], **choice)) == {"n": [0, 1, 2]}


def test_a_writer_that_has_failed_commits_nothing_even_if_the_error_was_caught():
    with pytest.raises(UsageError, match="has failed"), Writer("data") as writer:
        writer.write({"x": 1})
        with pytest.raises(SourceError, match='"x" has 2 rows, but "y" has 1'):
            writer.write_batch({"x": [1, 2], "y": [1]})
    assert not os.path.exists("data")


def test_closing():
    writer = Writer("data")
    writer.write({"x": 1})
    with pytest.raises(UsageError, match="has not committed"):
        writer.manifest  # noqa: B018
    assert repr(writer) == "<Writer 'data': 1 row, open>"
    assert writer.close() is writer.close() is writer.manifest
    with pytest.raises(UsageError, match="is closed"):
        writer.write({"x": 2})
    with pytest.raises(SourceError, match="no rows"):
        Writer("empty").close()
    with pytest.raises(SourceError, match="no rows"):
        convert(iter([]))
    with pytest.warns(UserWarning, match="never closed"):
        Writer("forgotten").write({"x": 1})
        gc.collect()
    assert os.listdir() == ["data"]


class Unlucky(Exception):
    pass


@pytest.mark.parametrize("error", [Unlucky(), OSError("theirs"), ValueError("theirs"), KeyboardInterrupt()])
@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_the_users_exception_reaches_them_and_the_old_dataset_stays(error, mode):
    def rows():
        yield from ({"x": n} for n in range(500))
        raise error

    def batches():
        yield pa.record_batch({"x": [1]})
        raise error

    npy2tfrec.convert({"x": np.arange(3)}, "data")
    before = files("data")
    for source in (rows(), batches(), pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), batches())):
        with part_size(1000), pytest.raises(type(error)) as caught:
            npy2tfrec.convert(source, "data", **{mode: True})
        assert caught.value is error
    with pytest.raises(type(error)), Writer("data", **{mode: True}) as writer:
        for row in rows():
            writer.write(row)
    assert files("data") == before


def test_mistakes_are_found_before_the_rows_are_made():
    npy2tfrec.convert({"x": np.arange(3)}, "data")
    with pytest.raises(UsageError, match="overwrite=True"):
        Writer("data")
    with pytest.raises(UsageError, match='Did you mean "shard_mb"'):
        Writer("other", shard_md=1)
    with pytest.raises(UsageError, match="overwrite=True"):
        npy2tfrec.convert(({"x": 1} for _ in itertools.count()), "data")
    with part_size(1000), pytest.raises(UsageError, match='Did you mean "label"'):
        convert(({"label": 1} for _ in itertools.count()), label="lable")
    with part_size(1000), pytest.warns(UserWarning, match='no column "late"'):
        assert lists(written([{"x": 1}] * 500 + [{"late": 2}], drop="late")) == {"x": [1] * 500 + [None]}
    with pytest.raises(UsageError, match="write_batch"):
        convert(iter([np.zeros(3)]))


def test_appending_and_like():
    first = written([{"x": 1.5, "y": "a", "z": None}, {"x": 2.5, "y": "b", "z": 1}], label="y")
    with Writer(folder_of(first), append=True) as writer:
        writer.write({"x": 3, "y": "a"})
    assert lists(writer.manifest) == {"x": [1.5, 2.5, 3], "y": ["a", "b", "a"], "z": [None, 1, None]}
    assert written([{"x": 9}], like=first).training == {name: first.training[name] for name in ("x", "z")}
    with pytest.raises(SourceError, match='Row 0, column "x"'), Writer(folder_of(first), append=True) as writer:
        writer.write({"x": "text", "y": "a"})


def test_a_stream_has_the_shards_of_its_table_whatever_its_batches():
    """So the order for a seed is the one that a reader had when it was read whole."""
    table = pa.table({"n": np.arange(5000), "x": np.arange(5000) / 7})
    with part_size(20_000):
        expected, *found = (convert(s) for s in (table, table.to_reader(17), table.to_reader(3000)))
    for manifest in found:
        assert manifest.splits["train"].shards[0].crc32c == expected.splits["train"].shards[0].crc32c
        assert manifest.splits["train"].shards[0].blocks == expected.splits["train"].shards[0].blocks


def test_chunks_of_a_csv_in_which_pandas_changes_its_mind():
    frame = pd.DataFrame({"text": [None, None, "a", "b"], "n": [1, 2, None, 4]})
    frame.to_csv("table.csv", index=False)
    with pd.read_csv("table.csv", chunksize=2) as chunks:
        assert lists(convert(chunks)) == {"text": [None, None, "a", "b"], "n": [1, 2, None, 4]}


def test_a_stream_beside_an_array():
    y = np.arange(5, dtype="int8")
    manifest = convert({"x": ({"v": n * 2} for n in range(5)), "y": y}, label="y")
    assert lists(manifest)["x"] == [0, 2, 4, 6, 8] and same_bits(arrays(manifest)["y"], y)


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot fork")
def test_a_worker_forked_meanwhile_does_not_keep_the_folder_locked():
    with Writer("data") as writer:
        writer.write({"x": 1})
        (worker := multiprocessing.get_context("fork").Process(target=time.sleep, args=(30,), daemon=True)).start()
    try:
        assert npy2tfrec.convert({"x": np.arange(2)}, "data", append=True).splits["train"].rows == 3
    finally:
        worker.kill()


def test_progress_is_shown_only_on_request(capsys):
    manifest = written([{"x": 1}])
    npy2tfrec.verify(manifest), npy2tfrec.export(manifest, "dali"), convert(manifest)
    assert capsys.readouterr() == ("", "")
    written([{"x": 1}], progress=True)
    npy2tfrec.verify(manifest, progress=True), npy2tfrec.export(manifest, "dali", progress=True)
    shown = capsys.readouterr().err
    assert all(phase in shown for phase in ("Reading", "Converting", "Verifying", "Exporting"))
    with pytest.raises(UsageError, match="progress="):
        convert(manifest, progress="yes")


SHARES = {"train": 0.8, "val": 0.2}


FORKING = """
import multiprocessing, npy2tfrec

def child(how):
    try:
        with writer:
            getattr(writer, how)(*[{"n": [2]}][: how != "close"])
    except npy2tfrec.UsageError as error:
        print(how, "belongs to the process" in str(error), flush=True)

with npy2tfrec.Writer("data") as writer:
    writer.write({"n": 0})
    for how in ("write", "write_batch", "close"):
        process = multiprocessing.get_context("fork").Process(target=child, args=(how,))
        process.start()
        process.join()
    writer.write({"n": 1})
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_cannot_write_and_does_no_harm():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, timeout=60)
    assert done.stdout.splitlines() == ["write True", "write_batch True", "close True"], done.stderr
    assert lists("data") == {"n": [0, 1]}


def test_a_writer_cannot_be_sent_to_another_process():
    with Writer("data") as writer:
        with pytest.raises(UsageError, match="belongs to the process"):
            pickle.dumps(writer)
        writer.write({"n": 0})


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"id": "nmae"}, UsageError, 'Did you mean "name"'),
        ({"label": "lable"}, UsageError, 'Did you mean "label"'),
        ({"series": "nmae"}, UsageError, 'Did you mean "name"'),
        ({"time": "nmae"}, UsageError, 'Did you mean "name"'),
        ({"split": SHARES, "group": "nmae"}, UsageError, 'Did you mean "name"'),
        ({"dtype": {"x": "int8"}}, SourceError, "300 does not fit int8"),
        ({"pack": {"p": ["x"]}, "dtype": {"p": "int8"}}, SourceError, "300 does not fit int8"),
    ],
)
def test_a_mistake_fails_at_the_first_rows(options, error, message):
    row = {"name": "a", "x": 300, "label": 1}
    writer = Writer("data", **options)
    with pytest.raises(error, match=message):
        for _ in range(50):
            writer.write(row)
    with pytest.raises(error, match=message):
        Writer("data", **options).write_batch({key: [value] for key, value in row.items()})
    assert not Path("data").exists()


def test_a_late_overflow_fails_long_before_the_end():
    npy2tfrec.convert({"n": np.zeros(1, "int16")}, "data")
    writer = Writer("data", append=True)
    with pytest.raises(SourceError, match="Row 32,768.*does not fit int16"):
        for n in range(70_000):
            writer.write({"n": n})
