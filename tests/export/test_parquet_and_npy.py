"""Exports to Parquet and NPY give back what was converted."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import convert, run, same_bits

from npy2tfrec import UsageError, export, rows


def every_type():
    moment = datetime.datetime(2020, 1, 2, 3, 4, 5)
    columns = {name: pa.array(np.array([0, 1, 100]).astype(name)) for name in "?bhiqBHIQefd"}
    columns |= {
        "largest": pa.array([2**64 - 1, 0, 5], pa.uint64()),
        "text": pa.array(["é", "", "a\0"]),
        "bytes": pa.array([b"\xff", b"", b"\0"]),
        "date": pa.array([moment.date()] * 3),
        "zoned": pa.array([moment] * 3, pa.timestamp("us", "Europe/Paris")),
        "naive": pa.array([moment] * 3, pa.timestamp("ns")),
        "time": pa.array([moment.time()] * 3, pa.time32("ms")),
        "span": pa.array([1, 2, 3], pa.duration("s")),
        "ragged": pa.array([[1], [], [2, 3]], pa.list_(pa.int16())),
        "nested": pa.array([[["a"], []], [], [["b", "c"]]]),
        "flags": pa.array([[True], [], [False, True]]),
        "dates": pa.array([[moment.date()], [], []]),
        "points": pa.array([[[1.0, 2.0]], [], [[3.0, 4.0], [5.0, 6.0]]], pa.list_(pa.list_(pa.float32(), 2))),
        "vector": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2)),
        "pair": pa.array([["a", "b"]] * 3, pa.list_(pa.string(), 2)),
    }
    return pa.table(columns)


def test_parquet_comes_back_as_the_same_table():
    pq.write_table(table := every_type(), "in.parquet")
    done = run("export", convert("in.parquet").path, "--to", "parquet", "-o", "back")
    assert done.returncode == 0 and pq.read_table("back/train.parquet").equals(table)


def test_gaps_come_back_as_nulls():
    table = every_type().take([0, None, 1, 2, None])
    manifest = convert(table)
    back = pq.read_table(f"{export(manifest, 'parquet', 'back')}/train.parquet")
    assert back.to_pylist() == table.to_pylist() == rows(manifest).to_arrow().to_pylist()
    fixed = ["points", "vector", "pair"]
    assert back.drop_columns(fixed).equals(table.drop_columns(fixed))
    frame = rows(manifest).to_pandas()
    assert frame.isna().sum().tolist() == [2] * len(table.columns)
    assert (frame["largest"][0], frame["text"][0], frame["date"][0]) == (2**64 - 1, "é", datetime.date(2020, 1, 2))
    assert frame["zoned"][0] == pd.Timestamp("2020-01-02 03:04:05", tz="UTC")
    with pytest.raises(UsageError, match=r"to_arrow\(\)"):
        rows(manifest)[0]
    assert np.isnan(rows(manifest, features="b")[1]["b"])


def test_npy_comes_back_as_the_same_array():
    rng = np.random.default_rng(0)
    given = {name: (rng.random((50, 2, 3)) * 100).astype(name) for name in "?bhiqefdFD"}
    given |= {f"u{name.lower()}": np.arange(50).astype(name) for name in "BHIQ"}
    given = {f"{values.dtype}{values.ndim}": values for values in given.values()} | {
        "a/b:c": np.array(["é", "", "abc", "a\0b", "z"] * 10).reshape(50, 1),
        "..": np.array([b"\xff", b"ab"] * 25),
        "month": np.arange(50).astype("M8[M]"),
        "spans": np.array([[1, "NaT"]] * 50, "m8[h]"),
        "hot": np.eye(5, dtype="uint8")[np.arange(50) % 5],
        "empty": np.zeros((50, 0)),
    }
    manifest = convert(given, one_hot="hot", split={"train": 0.8, "val": 0.2}, ordered=True)
    export(manifest, "npy", "back")
    for name, values in given.items():
        file = {"a/b:c": "a%2Fb%3Ac", "..": "%2E."}.get(name, name)
        assert same_bits(np.concatenate([np.load(f"back/{split}/{file}.npy") for split in ("train", "val")]), values)
    table = rows(manifest, "all").to_arrow()
    assert table["hot"].to_pylist() == given["hot"].tolist() and table["month"][1].as_py() == datetime.date(1970, 2, 1)
    assert table["spans"][0].as_py() == [datetime.timedelta(hours=1), None]
    assert table["complex643"][0].as_py()[0][0] == {"real": given["complex643"][0, 0, 0].real, "imag": 0}


def test_npy_fills_gaps_and_refuses_what_it_cannot_hold():
    export(convert(pa.table({"n": [1, None], "t": ["a", None]})), "npy", "back")
    np.testing.assert_equal([np.load(f"back/train/{name}.npy").tolist() for name in "nt"], [[1.0, np.nan], ["a", ""]])
    for column in ([[1], [1, 2]], [b"a\0", b"b"], [2**60 + 1, None]):
        with pytest.raises(UsageError, match='to="parquet"'):
            export(convert(pa.table({"fine": [1, 2], "odd": column})), "npy", "refused")
        assert not Path("refused").exists()
