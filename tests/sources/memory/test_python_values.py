"""Python objects, DataFrame columns and arrays in memory as sources."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import convert, lists, refusal

from npy2tfrec import UsageError


def objects(*values):
    return pd.DataFrame({"v": pd.Series(list(values), dtype=object)})


MICROS = 1_704_067_200_000_000
IN_MEMORY = {
    "masked cells": (objects(*np.ma.masked_equal([[1.0, -9], [3, 4]], -9)), [[1, np.nan], [3, 4]]),
    "masked matrices": (objects(np.ma.masked_equal([[1.0, -9]], -9)), [[[1, np.nan]]]),
    "a date, then a time": (objects(dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 0, 0, 1)), [MICROS, MICROS + 10**6]),
    "the same in lists": ({"v": [[dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 0, 0, 1)]]}, [[MICROS, MICROS + 10**6]]),
    "nanoseconds": (
        objects(dt.datetime(2024, 1, 1), pd.Timestamp(MICROS * 1000 + 1)),
        [MICROS * 1000, MICROS * 1000 + 1],
    ),
    "matrices": (objects(np.eye(2), np.ones((2, 2))), [[[1, 0], [0, 1]], [[1, 1], [1, 1]]]),
    "sparse columns": (pd.get_dummies(pd.Series(["v", "w"]), sparse=True), [True, False]),
    "an extension array": ({"v": pd.array(["cat", None], "string[pyarrow]")}, ["cat", None]),
    "categories": ({"v": pd.Categorical(["cat", "dog"])}, ["cat", "dog"]),
    "a Polars column": ({"v": pl.Series([0, 1])}, [0, 1]),
    "a Polars table": (pl.DataFrame({"v": ["a", None], "w": [1, 2]}), ["a", None]),
}


@pytest.mark.parametrize("case", IN_MEMORY)
def test_values_in_memory(case):
    source, expected = IN_MEMORY[case]
    np.testing.assert_equal(lists(convert(source))["v"], expected)


def test_times_with_and_without_a_zone_do_not_mix():
    assert "zone" in refusal(objects(dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, tzinfo=dt.timezone.utc)))


def test_a_list_of_text_says_how_to_pass_values():
    with pytest.raises(UsageError, match=r"taken for paths.*\n.*np.array"):
        convert({"y": ["A cat.", "dog"]})
    assert lists(convert({"y": np.array(["cat", "dog"])})) == {"y": ["cat", "dog"]}


@pytest.mark.parametrize("options", [{"drop": "odd"}, {"drop": "o*"}, {"select": "n"}])
def test_a_column_that_cannot_be_converted_can_be_left_out(options):
    frame = pd.DataFrame({"n": [1, 2], "odd": [object(), 1]})
    assert 'drop="odd"' in refusal(frame)
    assert lists(convert(frame, **options)) == {"n": [1, 2]}


def test_arrays_reach_the_encoder_without_a_copy(monkeypatch):
    from npy2tfrec._codec.encoding import Encoder

    x, shared, encode = np.ones((10, 3, 2), "float32"), [], Encoder.encode

    def spy(self, columns, rows):
        shared.append(np.shares_memory(columns["x"].values, x))
        return encode(self, columns, rows)

    monkeypatch.setattr(Encoder, "encode", spy)
    convert(x)
    assert shared == [True]
