"""`where=` in a conversion gives the dataset that the matching rows alone would give."""

import json

import numpy as np
import pandas as pd
import pytest
from support import by_split, convert, lists, notes, part_size, refusal, run, write

import npy2tfrec
from npy2tfrec import UsageError

N = np.arange(600)
FRAME = pd.DataFrame({"n": N, "age": N * 7 % 40, "city": np.array(["Oslo", "Bergen", "Molde"])[N % 3], "y": N % 5 % 2})
CONDITION = "age >= 18 and city != 'Oslo' and n > 150"
SHARES = {"train": 0.8, "val": 0.2}


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl", "frame", "dataset"])
@pytest.mark.parametrize(
    "options",
    [
        {"drop": ["age", "city"]},
        {"split": SHARES},
        {"split": SHARES, "stratify": "y", "pack": {"x": ["n", "age"]}},
        {"split": SHARES, "ordered": True, "time": "n"},
        {"folds": 3, "group": "age", "drop_duplicates": True},
    ],
)
def test_it_applies_before_splits_and_statistics(form, options):
    FRAME.to_csv("t.csv", index=False)
    FRAME.to_parquet("t.parquet")
    FRAME.to_json("t.jsonl", orient="records", lines=True)
    source = {"frame": FRAME, "dataset": convert(FRAME)}.get(form, f"t.{form}")
    with part_size(4000):
        filtered = convert(source, where=CONDITION, label="y", **options)
    expected = convert(FRAME.query(CONDITION), label="y", **options)
    assert by_split(filtered) == by_split(expected)
    assert filtered.training["y"]["mean"] == pytest.approx(expected.training["y"]["mean"])
    assert f"--where left out {600 - len(FRAME.query(CONDITION))} rows" in notes(filtered)


def test_rows_that_would_not_fit_their_type_can_be_left_out():
    write({"t.csv": "age\n1\n300\n2\n"})
    assert lists(convert("t.csv", where="age < 128", dtype={"age": "int8"})) == {"age": [1, 2]}


def test_a_column_is_text_if_a_late_cell_says_so():
    write({"t.csv": "code\n" + "1\n2\n" * 3000 + "A1\n"})
    with part_size(4000):
        assert lists(convert("t.csv", where="code == 'A1'")) == {"code": ["A1"]}


def test_no_window_spans_a_row_that_was_left_out():
    steps = np.arange(24)
    table = {"store": steps % 2, "step": steps // 2}
    one_store = convert(table, series="store", id="store", where="store == 1")
    assert len(next(iter(npy2tfrec.batches(one_store, window=3)))) == 10
    with_hole = convert({"step": steps}, where="step != 12")
    assert (np.diff(next(iter(npy2tfrec.batches(with_hole, window=3)))) == 1).all()


def test_the_command_line_tries_and_applies_it():
    FRAME.to_csv("t.csv", index=False)
    tried = json.loads(run("inspect", "t.csv", "--where", "n >= 597", "--json").stdout)
    assert (tried["rows"], tried["head"][0]["n"]) == (3, 597)
    assert '--where "n >= 597"' in tried["command"]
    assert run("convert", "t.csv", "--where", "n >= 597", "-o", "data").returncode == 0
    assert lists("data")["n"] == [597, 598, 599]


def test_a_bad_condition_writes_nothing():
    FRAME.to_csv("t.csv", index=False)
    assert "leaves none of the 600 rows" in refusal("t.csv", where="age > 99", split=SHARES)
    assert 'Did you mean "age"' in refusal("t.csv", where="agee > 1")
    with pytest.raises(UsageError, match='"age" is a number'):
        convert("t.csv", where="age == 'old'")
    failed = run("convert", "t.csv", "--where", "age >", "-o", "data")
    assert failed.returncode == 2
    assert "--where" in failed.stderr
    assert "Traceback" not in failed.stderr
