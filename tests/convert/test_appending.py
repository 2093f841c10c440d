"""Appends go on from the runs before them: in splits, groups, windows and classes."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import convert, lists, part_size, refusal, write

import npy2tfrec
from npy2tfrec import SourceError, UsageError, batches

SHARES = {"train": 0.8, "val": 0.2}


def grow(tables, **options):
    for number, table in enumerate(tables):
        manifest = npy2tfrec.convert(table, "data", append=number > 0, **options)
    return manifest


@pytest.mark.slow
@pytest.mark.parametrize("rule", [{}, {"stratify": "half"}])
def test_each_append_draws_anew(rule):
    day = {"hour": np.arange(24), "half": np.arange(24) // 12}
    manifest = grow([day] * 30, split=SHARES, allow="duplicates", **rule)
    train, val = (Counter(lists(manifest, split)["hour"]) for split in SHARES)
    assert min(train[hour] for hour in range(24)) >= 16 and len(val) >= 22 and val.total() == 144


def test_an_append_with_a_seed_of_its_own_splits_as_a_conversion_would():
    npy2tfrec.convert({"n": np.arange(50)}, "data", split=SHARES)
    later = {"n": np.arange(50, 100)}
    appended = npy2tfrec.convert(later, "data", split=SHARES, append=True, seed=1)
    assert lists(appended, "val")["n"][10:] == lists(convert(later, split=SHARES, seed=1), "val")["n"]


@pytest.mark.slow
@pytest.mark.parametrize("rule", [{}, {"ordered": True}])
def test_rounding_carries_over(rule):
    manifest = grow([{"n": np.arange(10)}] + [{"n": np.arange(2)}] * 49, split=SHARES, **rule)
    assert [split.rows for split in manifest.splits.values()] == [86, 22]


@pytest.mark.slow
@pytest.mark.parametrize(("options", "slack"), [({}, 1), ({"drop": "kind"}, 5)])
def test_a_rare_class_is_not_rounded_the_same_way_every_time(options, slack):
    table = {"kind": np.array(list("aaaab")), "is_rare": np.arange(5) == 4}
    val = lists(grow([table] * 30, split=SHARES, stratify="kind", **options), "val")["is_rare"]
    assert abs(sum(val) - 6) <= slack and abs(len(val) - 30) <= 1


def windows_of(manifest, split, **options):
    loader = batches(manifest, split, **({"window": 3, "features": "n", "label": "n", "batch_size": 7} | options))
    found = [(*x, y) for xs, ys in loader for x, y in zip(xs.tolist(), ys.tolist(), strict=True)]
    assert len(loader) == -(-len(found) // 7)
    return found


def adjacent(rows, horizon=1, stride=1):
    stretches = np.split(np.array(rows), np.flatnonzero(np.diff(rows) != 1) + 1)
    return [(n, n + 1, n + 2, n + 2 + horizon) for own in stretches for n in own[: -2 - horizon : stride].tolist()]


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(25, 60), st.sampled_from(["train", "val", "ordered", "column"])), max_size=4),
    st.integers(1, 4),
    st.integers(1, 5),
    st.booleans(),
)
def test_windows_span_only_rows_that_were_adjacent(runs, horizon, stride, shuffle):
    start = 0
    with part_size(700):
        for rows, how in [(100, "ordered"), *runs]:
            table, options = {"n": np.arange(start, start + rows)}, {"split": how}
            if how == "ordered":
                options = {"split": SHARES, "ordered": True}
            elif how == "column":
                table["set"], options = np.where(table["n"] % 23 < 9, "val", "train"), {"split_column": "set"}
            manifest = npy2tfrec.convert(
                table, "data", append=start > 0, overwrite=not start, shard_mb=0.004, **options
            )
            start += rows
    for split in SHARES:
        found = windows_of(manifest, split, horizon=horizon, stride=stride, shuffle=shuffle, memory_mb=0.01)
        assert (sorted(found) if shuffle else found) == adjacent(lists(manifest, split)["n"], horizon, stride)


def test_a_window_that_fits_no_stretch_is_refused():
    manifest = grow([{"n": np.arange(10)}] * 3, split=SHARES, ordered=True)
    with pytest.raises(UsageError, match="takes 3 without a break"):
        batches(manifest, "val", window=3)


def test_a_far_label_is_found_without_the_rows_before_it():
    manifest = convert({"n": np.arange(5000)}, shard_mb=0.01)
    for shard in manifest.shard_paths()[3:-3]:
        Path(shard).unlink()
    assert sorted(windows_of(manifest, None, horizon=4900, shuffle=True)) == adjacent(range(5000), 4900)


def splits_of_groups(first, second, **options):
    tables = [{"g": keys, "n": np.arange(len(keys))} if not isinstance(keys, str) else keys for keys in (first, second)]
    manifest = grow(tables, split=SHARES, group="g", drop="g", **options)
    train, val = (set(lists(manifest, split)["n"]) for split in SHARES)
    assert not train & val
    return len(val) / len(train | val)


SECONDS = (1_700_000_000 + 3600 * np.arange(200)).astype("M8[s]")
DAYS = np.arange(19_000, 19_200).astype("M8[D]")
LONG_IDS = 2**62 + np.arange(200)
TENTHS = np.arange(200) / 10


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (SECONDS, SECONDS.astype("M8[ms]")),
        (SECONDS.astype("M8[ns]"), SECONDS),
        (DAYS, DAYS.astype("M8[us]")),
        (LONG_IDS, LONG_IDS.astype(str)),
        (LONG_IDS.astype(str), LONG_IDS),
        (np.arange(200), np.arange(200.0).astype(str)),
        (TENTHS, TENTHS.astype(str)),
        (TENTHS.astype("float32"), TENTHS),
        (1.7e9 + TENTHS, (1.7e9 + TENTHS).astype(str)),
    ],
)
def test_a_dropped_group_key_may_come_back_in_another_type(first, second):
    assert 0.1 < splits_of_groups(first, second) < 0.3


def test_a_key_that_was_text_is_read_as_text():
    rows = "".join(f"{n / 4:.2f},{n}\n" for n in range(200))
    Path("a.csv").write_text(f"g,n\n{rows}other,200\n")
    Path("b.csv").write_text(f"g,n\n{rows}")
    assert 0.1 < splits_of_groups("a.csv", "b.csv") < 0.3


@pytest.mark.parametrize(
    ("first", "second"), [(SECONDS, SECONDS.astype(str)), (SECONDS, SECONDS.view(int)), (TENTHS.astype(str), TENTHS)]
)
def test_a_key_that_cannot_be_matched_is_refused(first, second):
    with pytest.raises(SourceError, match="groups cannot be matched"):
        splits_of_groups(first, second)


@pytest.mark.parametrize("options", [{}, {"float32": True}, {"drop": "g"}])
def test_fractional_keys_that_float32_cannot_tell_apart_are_groups_of_their_own(options):
    manifest = convert({"g": 1.7e9 + 0.37 * np.arange(1000), "n": np.arange(1000)}, split=SHARES, group="g", **options)
    assert 160 < manifest.splits["val"].rows < 240
    assert np.count_nonzero(np.diff(lists(manifest, "val")["n"]) > 1) > 100


def test_a_class_that_train_lacks_is_refused_when_it_is_encoded():
    def table(*classes):
        return pa.table({"x": np.ones(len(classes)), "y": classes})

    npy2tfrec.convert(table("a", "b"), "data", label="y")
    like = convert(table("a", "c"), like="data")
    appended = npy2tfrec.convert(table("a", "b."), "data", append=True, split="test")
    for manifest, name in ((like, "c"), (appended, "b.")):
        with pytest.raises(npy2tfrec.DatasetError, match=f'the class "{name}", which has no id'):
            npy2tfrec.batches(manifest, "test", encode="labels")


def test_an_appended_integer_class_has_a_weight():
    manifest = grow([{"x": np.ones(4), "y": np.array(y)} for y in ([0, 0, 1, 1], [2, 2, 2, 2])], label="y")
    assert manifest.class_weights() == pytest.approx({0: 4 / 3, 1: 4 / 3, 2: 2 / 3})


def test_overwrite_with_resume_drops_appended_rows():
    first = {"n": np.arange(3)}
    grow([first, {"n": np.arange(2)}])
    assert npy2tfrec.convert(first, "data", resume=True).splits["train"].rows == 5
    assert lists(npy2tfrec.convert(first, "data", overwrite=True, resume=True)) == {"n": [0, 1, 2]}


@pytest.mark.parametrize(("first_date", "month"), [("25/03/2024", 4), ("03/25/2024", 3)])
@pytest.mark.parametrize("form", ["csv", "frame", "jsonl"])
def test_later_rows_have_the_order_of_day_and_month_of_the_first(first_date, month, form):
    write({"first.csv": f"day,n\n{first_date},1\n", "later.csv": "day,n\n03/04/2024,2\n,3\n"})
    write({"later.jsonl": '{"day": "03/04/2024", "n": 2}\n{"day": null, "n": 3}\n'})
    later = pd.DataFrame({"day": ["03/04/2024", None], "n": [2, 3]}) if form == "frame" else f"later.{form}"
    first = npy2tfrec.convert("first.csv", "data")
    expected = [np.datetime64(f"2024-0{month}-0{7 - month}").astype(int), None]
    like = convert(later, like=first)
    assert lists(like)["day"] == expected
    assert lists(convert(later, like=like))["day"] == expected
    assert lists(convert(later, like=convert(first)))["day"] == expected
    assert lists(npy2tfrec.convert(later, "data", append=True))["day"][1:] == expected


def test_date_strings_in_a_frame_are_read_for_a_dataset_of_dates():
    write({"first.csv": "day,at\n2024-03-09,2024-03-09 10:00:00\n"})
    first = convert("first.csv")
    assert lists(convert(pd.DataFrame({"day": ["2024-03-09"], "at": ["2024-03-09T10:00"]}), like=first)) == lists(first)
    ambiguous = pd.DataFrame({"day": ["03/09/2024"], "at": ["2024-03-09"]})
    assert "date_format" in refusal(ambiguous, like=first)
    assert lists(convert(ambiguous, like=first, date_format="%m/%d/%Y"))["day"] == lists(first)["day"]


def test_dates_with_the_other_order_of_day_and_month_must_be_declared():
    write({"first.csv": "day,n\n25/03/2024,1\n", "later.csv": "day,n\n02/03/2024,2\n04/25/2024,3\n"})
    first = convert("first.csv")
    with pytest.raises(npy2tfrec.SourceError, match='(?s)day first in the dataset.*date_format="%m/%d/%Y"'):
        convert("later.csv", like=first)
    days = npy2tfrec.rows(convert("later.csv", like=first, date_format="%m/%d/%Y")).to_arrow()["day"]
    assert [str(day) for day in days.to_pylist()] == ["2024-02-03", "2024-04-25"]
