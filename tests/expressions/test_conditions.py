"""What the conditions of `where=` mean, against pandas's `query`."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import convert

import npy2tfrec
from npy2tfrec import UsageError

ROWS = 200


def make_frame():
    rng = np.random.default_rng(0)

    def with_gaps(values):
        return pd.Series(values).mask(rng.random(ROWS) < 0.15)

    return pd.DataFrame(
        {
            "n": np.arange(ROWS),
            "age": rng.integers(-5, 12, ROWS),
            "kg": with_gaps(rng.integers(-20, 20, ROWS) / 4),
            "unit price": with_gaps(rng.integers(0, 9, ROWS).astype(np.float32) / np.float32(10)),
            "city": with_gaps(rng.choice(["Oslo", "Bergen", "Ås", "it's"], ROWS)),
            "member": rng.random(ROWS) < 0.5,
            "seen": with_gaps(np.datetime64("2024-03-01", "s") + rng.integers(0, 10, ROWS) * 43_200),
        }
    )


FRAME = make_frame()


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    return npy2tfrec.convert(FRAME, tmp_path_factory.mktemp("where") / "people", shard_mb=0.01)


def matching(dataset, condition):
    try:
        return npy2tfrec.rows(dataset, features="n", where=condition)[:]["n"].tolist()
    except UsageError as error:
        if "leaves none" not in str(error):
            raise
        return []


def joined(template, *parts):
    return st.builds(template.format, *parts)


ORDER = st.sampled_from(["<", "<=", ">", ">=", "==", "!="])
NUMBER = st.integers(-4, 9).map(str) | st.sampled_from(["0.25", "-1.5", "1e1"])
COLUMN = st.sampled_from(["age", "kg"])
AMOUNT = st.recursive(
    COLUMN,
    lambda inner: (
        joined("({} {} {})", inner, st.sampled_from(["+", "-", "*", "/"]), inner | NUMBER)
        | joined("({} {} {})", inner, st.sampled_from(["//", "%"]), st.sampled_from(["2", "-3", "0.5"]))
        | joined("(-{})", inner)
        | joined("({} ** 2)", inner)
    ),
    max_leaves=3,
)
CITY = st.sampled_from(["'Oslo'", "'Ås'", '"it\'s"', "'Paris'"])
DATE = st.sampled_from(["'2024-03-02'", "'2024-03-03 12:00'", "'2024-03-04T00:00:00.5'"])
IN = st.sampled_from(["in", "not in"])
TEST = st.one_of(
    joined("{} {} {}", AMOUNT, ORDER, AMOUNT | NUMBER),
    joined("{} {} {} {} {}", NUMBER, ORDER, COLUMN, ORDER, NUMBER),
    joined("`unit price` {} {}", ORDER, st.sampled_from(["0.1", "0.3", "0"])),
    joined("city {} {}", st.sampled_from(["==", "!="]), CITY),
    joined("city {} [{}, {}]", IN, CITY, CITY),
    joined("{} {} [{}, {}]", COLUMN, IN, NUMBER, NUMBER),
    joined("seen {} {}", st.sampled_from(["<", "<=", ">", ">="]), DATE),
    joined("{} is {}None", st.sampled_from(["kg", "city", "seen", "age"]), st.sampled_from(["", "not "])),
    st.sampled_from(["member", "member == False"]),
)
CONDITION = st.recursive(
    TEST,
    lambda inner: joined("({} {} {})", inner, st.sampled_from(["and", "or"]), inner) | joined("not ({})", inner),
    max_leaves=4,
)


@settings(max_examples=250)
@given(CONDITION)
def test_a_condition_keeps_the_rows_that_pandas_keeps(people, condition):
    for_pandas = condition.replace(" is not None", ".notna()").replace(" is None", ".isna()")
    assert matching(people, condition) == FRAME.query(for_pandas, engine="python")["n"].tolist()


@pytest.mark.parametrize(
    ("values", "condition", "expected"),
    [
        (np.int8([100, 1, -128]), "v + v > 150 or -v > 0", [0, 2]),
        (np.uint64([2**64 - 1, 2**64 - 2, 0]), "v == 18446744073709551615 or v < -1", [0]),
        (np.int64([2**62 + 1, 2**62, 0]), "v in [4611686018427387905, 0]", [0, 2]),
        (np.float16([0.1, 0.2, 0.3]), "v in (0.1, 0.3)", [0, 2]),
        ([3, None, 0], "6 // v != 2", [1, 2]),
        ([True, None, False], "not v", [1, 2]),
        (["a", None, ""], "v in ['', None]", [1, 2]),
        (["a and b", "`n`", "c"], "v == 'a and b' or\n v == '`n`'", [0, 1]),
        ([b"\xff", b"a", b"b"], "v == b'\\xff' or v == 'b'", [0, 2]),
        (np.array([[1], [2], [3]]), "v > 1", [1, 2]),
        (np.array([[1, 2], [np.nan, 0], [3, 4]]), "v is not None", [0, 2]),
        ([[1.0], None, [np.nan, 2.0]], "v is None", [1, 2]),
        (
            np.array(["2024-03-08", "2024-03-09", "2024-03-10"], "M8[D]"),
            "v == '2024-03-09' or v > '2024-03-09 12:00'",
            [1, 2],
        ),
        ([dt.time(8), dt.time(12, 30), dt.time(23)], "'09:00' < v <= '12:30:00'", [1]),
        (pd.date_range("2024-03-08 23:00", periods=3, freq="h", tz="UTC"), "v >= '2024-03-09T02:00+01:00'", [2]),
        (["2024-03-08", "2024-03-09", None], "v >= '2024-03-09'", [1]),
    ],
)
def test_each_type_is_compared_exactly(values, condition, expected):
    if isinstance(values, list):
        values = pd.Series(values, dtype=object)
    assert matching(convert({"n": np.arange(3), "v": values}), condition) == expected


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York", "-03:30", "UTC"])
@pytest.mark.parametrize(("eve", "day"), [("2024-03-08", "2024-03-09"), ("2024-07-08", "2024-07-09")])
def test_a_time_without_a_zone_is_in_that_of_its_column(zone, eve, day):
    times = pd.date_range(f"{eve} 23:00", periods=3, freq="h", tz=zone)
    dataset = convert({"n": np.arange(3), "v": times})
    assert matching(dataset, f"v >= '{day}'") == [1, 2]
    assert matching(dataset, f"v >= '{day} 00:00:00.000000001'") == [2]


def test_a_zoned_time_may_be_compared_with_any_year():
    times = pd.date_range("2024-03-08", periods=2, tz="Asia/Tokyo").as_unit("s")
    assert matching(convert({"n": np.arange(2), "v": times}), "'0000-01-01' < v < '9999-12-31'") == [0, 1]


@pytest.mark.parametrize(("clock", "later_rows"), [("2024-03-31 02:30", [0, 1, 2]), ("2024-10-27 02:30", [2])])
def test_a_time_at_which_the_clocks_change_needs_an_offset(clock, later_rows):
    times = pd.date_range("2024-10-27 00:00", periods=3, freq="h", tz="UTC").tz_convert("Europe/Oslo")
    dataset = convert({"n": np.arange(3), "v": times})
    with pytest.raises(UsageError, match="when the clocks change in Europe/Oslo"):
        matching(dataset, f"v > '{clock}'")
    assert matching(dataset, f"v > '{clock}+01:00'") == later_rows


def test_any_name_can_be_used():
    frame = pd.DataFrame({"n": [0, 1, 2], "class": [1, 2, 3], "µ": [0, 1, 1], "a": [{"b": 1}, {"b": 1}, {"b": 2}]})
    assert matching(convert(frame), "class > 1 and µ == 1 and a.b == 1") == [1]
    assert matching(convert(frame[["n", "class", "µ"]], pack="x", id="n"), "class + µ == 3") == [1]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("Age > 3", 'no column "Age".\n  Did you mean "age"'),
        ("city == Oslo", "Text goes in quotes"),
        ("age = 3", "is not an expression"),
        ("", "is not an expression"),
        ("import os", "is not an expression"),
        ("age > 3; age < 5", "is not an expression"),
        ("__import__('pathlib').Path('made').touch()", "is not an expression|calls a function"),
        ("open('made', 'w')", "calls a function"),
        ("kg.isna()", "is None"),
        ("f'{age}' == city", "has more than"),
        ("[age][0] > 1", "has more than"),
        ("(age > 1) & member", "Write them as and, or and not"),
        ("'O' in city", 'no list after "in"'),
        ("1 < 2", "names no column"),
        ("age", "where true or false is needed"),
        ("age == '3'", '"age" is a number, and "3" is text'),
        ("city != 3", '"city" is text, and 3 is a number'),
        ("city + 1 > 0", "arithmetic needs numbers"),
        ("age < None", "is None"),
        ("seen > '09/03/2024'", "is not a date"),
        ("seen > 5", "cannot be compared"),
        ("city > '2024-03-09'", "is text, and not dates"),
        ("age * 9223372036854775807 > 0", "overflow"),
        ("age > 10**400 * 99999999999999999999999", "does not fit 64 bits"),
        ("age" + " + 1" * 500 + " > 0", "nested"),
        ("(" * 5000 + "member" + ")" * 5000, "is not an expression"),
        (lambda row: True, "give a condition as text"),
        ("age > 99", "leaves none of the 200 rows"),
    ],
    ids=lambda value: str(value)[:30] if isinstance(value, str) else "function",
)
def test_a_bad_condition_gets_a_clear_error(people, condition, message):
    with pytest.raises(UsageError, match=message):
        npy2tfrec.rows(people, where=condition)
    assert not Path("made").exists()


def test_text_that_may_mark_a_missing_value_is_not_silently_kept():
    Path("t.csv").write_text("sex,n\nmale,0\nNA,1\n,2\n")
    with pytest.raises(UsageError, match='(?s)holds the text "NA".*null="NA"'):
        convert("t.csv", where="sex is not None")
    assert npy2tfrec.rows(convert("t.csv", where="sex is not None", null="NA"))[:]["n"].tolist() == [0]
    assert npy2tfrec.rows(convert("t.csv"), where="sex is not None or sex == 'NA'")[:]["n"].tolist() == [0, 1]
