"""Fixtures that the tests of preprocessing share."""

import pyarrow as pa
import pytest
from numpy import nan
from support import convert

TABLE = {
    "n": [1, None, 5, 3, 100],
    "f": [2.0, 4.0, None, nan, None],
    "t": ["b", "é", None, "a", "new"],
    "same": [7, 7, 7, 7, 8],
    "y": ["dog", "cat", "dog", "dog", "cat"],
    "part": ["train"] * 4 + ["val"],
}


@pytest.fixture
def table():
    return convert(pa.table(TABLE), label="y", split_column="part")
