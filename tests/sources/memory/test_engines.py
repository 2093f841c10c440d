"""Polars, DuckDB and Arrow readers as sources."""

import datetime as dt

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from support import arrays, convert, lists, part_size, same_bits

import npy2tfrec
from npy2tfrec import SourceError

X = np.random.default_rng(0).random((200, 3), np.float32)
ROWS = {
    "n": list(range(200)),
    "text": [f"é{n} is longer than twelve bytes" if n % 7 else None for n in range(200)],
    "kind": ["cat", "dog"] * 100,
    "items": [["a"] * (n % 3) for n in range(200)],
}


def frame():
    day = pl.lit(dt.date(1970, 1, 3))
    columns = {"kind": pl.col("kind").cast(pl.Enum(["dog", "cat"])), "x": pl.Series(X), "at": pl.struct(day=day)}
    return pl.DataFrame(ROWS).with_columns(**columns)


def written(batch, **options):
    with npy2tfrec.Writer("written", overwrite=True, **options) as writer:
        writer.write_batch(batch)
    return writer.manifest


@pytest.mark.parametrize(
    "way",
    [
        convert,
        written,
        lambda frame: convert(frame.lazy()),
        lambda frame: written(frame.lazy()),
        lambda frame: convert(frame.iter_slices(33)),
        lambda frame: convert(pl.concat([frame[:9], frame[9:]], rechunk=False)),
        lambda frame: written(frame.to_dict()),
    ],
)
def test_polars(way):
    with part_size(3000):
        manifest = way(frame()[5:])
    expected = {name: values[5:] for name, values in ROWS.items()}
    assert lists(manifest) == expected | {"x": X[5:].tolist(), "at.day": [2] * 195}
    assert same_bits(arrays(manifest)["x"], X[5:])


def test_polars_series():
    assert lists(convert({"a": frame()["x"], "b": frame()["text"]})) == {"a": X.tolist(), "b": ROWS["text"]}


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([object()], dtype=pl.Object),
        pl.Series([1], dtype=pl.Int128),
        pl.Series([[1]], dtype=pl.List(pl.Int128)),
    ],
)
def test_polars_types_that_arrow_lacks_are_refused(column):
    """An Object would be stored as its address."""
    table = pl.DataFrame({"n": [1], "odd": column})
    for way, source in ((convert, table), (convert, table.lazy()), (written, table)):
        with pytest.raises(SourceError, match='"odd".*Polars.*\n.*drop="odd"'):
            way(source)
        assert lists(way(source, drop="odd")) == {"n": [1]}
    for way in (convert, written):
        with pytest.raises(SourceError, match='"odd".*Polars'):
            way({"odd": column})


@pytest.mark.parametrize("way", [convert, written])
def test_duckdb(way):
    query = """select range::int n, [range, 0.5]::float[2] v, nullif(range % 3, 0)::varchar gap,
        'b'::enum('a', 'b') e, {'k': range} s from range(20000) order by n desc"""
    with duckdb.connect() as database:
        manifest = way(database.sql(query))
    n, found = np.arange(20000)[::-1], lists(manifest)
    assert same_bits(arrays(manifest)["v"], np.stack([n, n * 0 + 0.5], 1).astype("float32"))
    assert found["n"] == found["s.k"] == n.tolist() and set(found["e"]) == {"b"}
    assert found["gap"] == [str(k % 3) if k % 3 else None for k in n]


@pytest.mark.parametrize(
    "value", [f"{2**128 - 1}::uhugeint", "[{'a': 1::uhugeint}]", "timetz '10:00:00+02'", "'101'::bit"]
)
def test_duckdb_types_that_would_come_as_other_values_are_refused(value):
    with duckdb.connect() as database:
        query = database.sql(f"select 1 n, {value} odd")
        with pytest.raises(SourceError, match='"odd".*VARCHAR'):
            convert(query)
        assert lists(convert(query, drop="odd")) == {"n": [1]}


def test_a_reader_is_not_held_whole():
    held = []

    def batches():
        for number in range(60):
            held.append(pa.total_allocated_bytes())
            yield pa.record_batch({"n": pa.repeat(number, 5000)})

    with part_size(100_000):
        manifest = convert(pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches()))
    assert same_bits(arrays(manifest)["n"], np.arange(60).repeat(5000))
    assert max(held) - held[0] < 10 * 5000 * 8


def test_anything_with_an_arrow_stream():
    class Query:
        def __arrow_c_stream__(self, requested_schema=None):
            return pa.table(ROWS).to_reader(17).__arrow_c_stream__(requested_schema)

    assert lists(convert(Query())) == ROWS


def test_the_error_of_a_query_reaches_the_caller():
    with pytest.raises(pl.exceptions.InvalidOperationError):
        convert(frame().lazy().select(pl.col("text").cast(int)))
    with pytest.raises(SourceError, match="no rows"):
        convert(frame().lazy().head(0))
