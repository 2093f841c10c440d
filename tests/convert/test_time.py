"""Time runs forwards: in sorting, in ordered splits, and in windows, which span no hole and no other row."""

from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import convert, files, folder_of, lists, part_size, run

import npy2tfrec
from npy2tfrec import SourceError, UsageError, batches

pytestmark = pytest.mark.filterwarnings("ignore:.*windows, not", "ignore:.*give no window")

SHARES = {"train": 0.8, "val": 0.2}
ROLES = {"label": "n", "id": "time"}


def hours(numbers, **columns):
    n = np.asarray(numbers)
    return pd.DataFrame({"time": np.datetime64("2024-01-01", "s") + n * 3600, "n": n, **columns})


def windows_of(dataset, split=None, **options):
    """Each window's values of n, and then its target."""
    loader = batches(dataset, split, **{"window": 3, "features": "n", "label": "n", "batch_size": 7} | options)
    found = [(*x, y) for xs, ys in loader for x, y in zip(xs.tolist(), ys.tolist(), strict=True)]
    assert len(loader) == -(-len(found) // 7)
    return found


def consecutive(numbers):
    present = set(numbers)
    return [tuple(range(n, n + 4)) for n in sorted(present) if present.issuperset(range(n, n + 4))]


OUT_OF_ORDER = {
    "newest first": np.arange(100)[::-1],
    "blocks": np.r_[50:100, 0:50],
    "one pair": np.r_[0:37, 38, 37, 39:100],
}


@pytest.mark.parametrize("numbers", OUT_OF_ORDER.values(), ids=OUT_OF_ORDER)
def test_rows_that_go_back_in_time_are_refused_until_they_are_sorted(numbers):
    hours(numbers).to_csv("t.csv", index=False)
    with part_size(300):
        with pytest.raises(SourceError, match='(?s)"time" goes back.*time="time"'):
            convert("t.csv", split=SHARES, ordered=True, **ROLES)
        with pytest.raises(UsageError, match='(?s)"time" goes back.*time="time"'):
            windows_of(convert("t.csv", **ROLES))
        cut = convert("t.csv", split=SHARES, ordered=True, time="time", **ROLES)
    assert windows_of(cut, "train") == consecutive(range(80)) and windows_of(cut, "val") == consecutive(range(80, 100))
    assert windows_of(cut, "train+val") == consecutive(range(100))
    as_given = convert("t.csv", split=SHARES, ordered=True, allow="time-order", **ROLES)
    assert windows_of(as_given, allow="time-order")[0] == tuple(numbers[:4])


def test_one_step_back_among_many_rows_is_found():
    numbers = np.arange(600_000)
    numbers[[262_143, 262_144]] = [262_144, 262_143]
    table = {"time": numbers.astype("M8[m]"), "n": numbers}
    with pytest.raises(UsageError, match="goes back"):
        windows_of(convert(table))
    with pytest.raises(SourceError, match="At row 262,144"):
        convert(table, split=SHARES, ordered=True)


def test_repeated_blocks_of_times_are_series_or_copies():
    table = hours([*range(20)] * 2, store=np.repeat(["a", "b"], 20))
    with pytest.raises(UsageError, match="series="):
        windows_of(convert(table))
    with pytest.raises(UsageError, match='(?s)have the same "time".*series=.*repeated-times'):
        windows_of(convert(table, time="time"))
    assert windows_of(convert(table, time="time", series="store")) == consecutive(range(20)) * 2
    assert windows_of(convert(table, time="time", drop="store", drop_duplicates=True)) == consecutive(range(20))
    assert windows_of(convert(table, time="time"), allow="repeated-times")[0] == (0, 0, 1, 1)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from(["M8[ns]", "M8[D]", "int16", "float32", "float64"]), st.booleans())
def test_sorting_is_stable_and_no_cut_parts_equal_times(seed, dtype, has_series):
    rng = np.random.default_rng(seed)
    times = rng.integers(-40, 40, 400)
    table = {"t": (times / 4 if "float" in dtype else times).astype(dtype), "n": np.arange(400), "s": times * 0}
    options = {"time": "t", "split": {"train": 0.6, "val": 0.2, "test": 0.2}, "ordered": True}
    if has_series:
        table["s"], options["series"] = rng.integers(0, 3, 400), "s"
    with part_size(2000):
        manifest = convert(table, **options)
        assert files(folder_of(convert(table, workers=3, memory_mb=0.001, **options))) == files(folder_of(manifest))
    found = {split: np.array(lists(manifest, split)["n"]) for split in manifest.splits}
    for series in np.unique(table["s"]):
        rows = np.flatnonzero(table["s"] == series)
        parts = [own[table["s"][own] == series] for own in found.values()]
        assert np.concatenate(parts).tolist() == rows[np.argsort(times[rows], kind="stable")].tolist()
        assert times[parts[0][-1]] < times[parts[1][0]] and times[parts[1][-1]] < times[parts[2][0]]
        assert abs(len(parts[0]) - 0.6 * len(rows)) < 10


def test_many_rows_of_one_time_are_sorted_in_little_memory():
    table = {"t": np.r_[np.ones(3000, int), 0], "n": np.arange(3001)}
    with part_size(5000):
        assert lists(convert(table, time="t", memory_mb=0.01))["n"] == [3000, *range(3000)]


def test_the_time_carries_over_to_appends_and_like():
    npy2tfrec.convert(hours(range(19, 9, -1)), "data", time="time", **ROLES)
    npy2tfrec.convert(hours(range(29, 19, -1)), "data", append=True)
    npy2tfrec.convert(hours(range(9, -1, -1)), "data", append=True)
    assert windows_of("data") == consecutive(range(10, 30)) + consecutive(range(10))
    assert windows_of(convert("data", compression="gzip")) == consecutive(range(30))
    assert lists(convert(hours([2, 0, 1]), like="data"))["n"] == [0, 1, 2]


@pytest.mark.parametrize(
    ("text", "options", "error", "message"),
    [
        ("t,n\n2,1\n,2\n", {}, SourceError, 't.csv, line 3: "t" is missing'),
        ("t,n\nsoon,1\n", {}, UsageError, "date_format="),
        ("t,n\n1,1\n", {"drop": "t"}, UsageError, "id="),
        ("time,n\n1,1\n", {}, UsageError, '"time", "n"'),
    ],
)
def test_a_column_that_cannot_order_the_rows_is_refused(text, options, error, message):
    Path("t.csv").write_text(text)
    with pytest.raises(error, match=message):
        convert("t.csv", time="t", **options)


def test_a_numeric_time_is_neither_packed_nor_rounded():
    table = {"t": 1.7e9 + np.arange(9.0)[::-1], "a": np.ones(9), "b": np.ones(9)}
    manifest = convert(table, time="t", pack="x", float32=True)
    assert manifest.feature("x").members == ("a", "b") and lists(manifest)["t"] == sorted(table["t"])


def test_no_window_spans_a_hole_in_time():
    numbers = [*range(10), *range(19, 25), *range(35, 40), *range(4000, 4010)]
    manifest = convert(hours(numbers), **ROLES)
    steps_of_ten = [(7, 8, 9, 19), (8, 9, 19, 20), (9, 19, 20, 21)]
    assert windows_of(manifest) == sorted(consecutive(numbers) + steps_of_ten)
    for max_gap in (timedelta(hours=1), np.timedelta64(1, "h"), pd.Timedelta("9h")):
        assert windows_of(manifest, max_gap=max_gap) == consecutive(numbers)
    assert len(windows_of(manifest, max_gap=timedelta.max)) == len(numbers) - 3
    assert windows_of(convert({"n": np.array(numbers)}, time="n"), max_gap=1) == consecutive(numbers)


def test_max_gap_must_fit_the_time_column():
    with_dates, with_numbers = convert(hours(range(9))), convert({"n": np.arange(9)}, time="n")
    for dataset, max_gap, message in [
        (with_dates, 5, "Give a timedelta"),
        (with_numbers, timedelta(1), "Give a number"),
        (with_numbers, 0, "above 0"),
        (convert({"n": np.arange(9)}), 1, "needs a time column"),
    ]:
        with pytest.raises(UsageError, match=message):
            windows_of(dataset, max_gap=max_gap)
    with pytest.raises(UsageError, match="Pass window="):
        batches(with_numbers, max_gap=1)


def test_a_state_is_refused_for_other_windows():
    manifest = convert(hours([*range(10), *range(12, 20)]), **ROLES)
    state = batches(manifest, window=2).state_dict()
    with pytest.raises(UsageError, match="max_gap"):
        batches(manifest, window=2, max_gap=timedelta(hours=1)).load_state_dict(state)


@pytest.mark.parametrize("dropped", [",", "1,2,3"], ids=["empty", "rejected"])
@pytest.mark.parametrize(("step", "options"), [(1, {"drop": "time"}), (1, {"time": "time"}), (-1, {"time": "time"})])
def test_no_window_spans_a_dropped_row(dropped, step, options):
    header, *lines = hours(range(40)).to_csv(index=False).splitlines()
    lines[11] = lines[25] = lines[26] = dropped
    Path("t.csv").write_text("\n".join([header, *lines[::step], ",", ""]))
    with part_size(300):
        manifest = convert("t.csv", on_error="skip", **options)
    expected = consecutive(set(range(40)) - {11, 25, 26})
    assert windows_of(manifest) == windows_of(convert(manifest, compression="gzip")) == expected
    assert len(windows_of(manifest, allow="window-breaks")) == 37 - 3


def test_blank_lines_and_empty_rows_at_the_ends_break_nothing():
    for start in (0, 10):
        Path("t.csv").write_text("n,m\n,\n" + "".join(f"{n},0\n\n" for n in range(start, start + 10)) + ",\n,\n")
        npy2tfrec.convert("t.csv", "data", append=start > 0)
    assert windows_of("data") == consecutive(range(20))


@pytest.mark.parametrize("options", [{}, {"split": {"train": 0.9, "val": 0.1}, "ordered": True}])
def test_no_window_of_a_series_spans_a_dropped_row(options):
    lines = [f"{store},{100 * store + n}" for store in (0, 1) for n in range(20)]
    lines[27] = ","
    Path("t.csv").write_text("\n".join(["store,n", *lines]))
    manifest = convert("t.csv", series="store", **options)
    assert windows_of(manifest, "train") == consecutive(lists(manifest, "train")["n"])


@pytest.mark.parametrize("rows", [8, 30_000])
def test_no_window_spans_the_rows_of_a_split_that_alternates(rows):
    manifest = convert({"n": np.arange(rows), "set": np.array(["train", "val"] * (rows // 2))}, split_column="set")
    with pytest.raises(UsageError, match='allow="window-breaks"'):
        windows_of(manifest)
    assert windows_of(manifest, allow="window-breaks")[0] == (0, 2, 4, 6)


@pytest.mark.parametrize("way", ["column", "sorted column", "files"])
def test_times_tell_where_another_splits_rows_lay(way):
    table = hours(range(60_000), set=np.where(np.arange(60_000) % 7 == 6, "val", "train"))
    if way == "files":
        for split, rows in table.groupby("set"):
            rows.to_parquet(f"{split}.parquet", index=False)
        manifest = convert(["train.parquet", "val.parquet"])
    else:
        manifest = (
            convert(table[::-1], split_column="set", time="time")
            if way != "column"
            else convert(table, split_column="set")
        )
    assert windows_of(manifest) == consecutive(table["n"][table["set"] == "train"])


@pytest.mark.parametrize("options", [{}, {"drop": "time"}])
def test_another_series_in_another_split_breaks_nothing(options):
    table = hours(np.repeat(range(20), 2), store=[0, 1] * 20, set=["train", "val"] * 20)
    assert windows_of(convert(table, series="store", split_column="set", **options)) == consecutive(range(20))


def test_a_series_is_broken_where_its_own_rows_went_to_another_split():
    table = hours(np.repeat(range(20), 2), store=[0, 1] * 20, set=["train", "val"] * 20)
    table.loc[[18, 20], "set"] = "val"
    assert windows_of(convert(table, series="store", split_column="set")) == consecutive(set(range(20)) - {9, 10})


def test_splits_that_take_turns_within_a_series_break_it_without_a_time():
    n = np.r_[0:20, 100:120]
    table = {"store": n // 100, "n": n, "set": np.where(n % 10 == 6, "val", "train")}
    assert windows_of(convert(table, series="store", split_column="set")) == consecutive(n[n % 10 != 6])


@pytest.mark.filterwarnings("error:Missing values", "error:The label")
@pytest.mark.parametrize("missing", [None, np.nan])
@pytest.mark.parametrize("order", [{}, {"shuffle": True}, {"shuffle": "rows"}, {"stride": 2}])
def test_a_missing_target_costs_only_the_windows_that_need_it(missing, order):
    lacking = {5, 17, 18, 39}
    rows = ({"n": n, "y": missing if n in lacking else float(n)} for n in range(40))
    manifest = convert(rows, label="y", shard_mb=0.0005)
    everything = consecutive(range(40))[:: order.get("stride", 1)]
    with_target = [window for window in everything if window[-1] not in lacking]
    assert sorted(windows_of(manifest, label="y", **order)) == with_target
    assert sorted(windows_of(manifest, label="y", features="y", **order)) == [
        window for window in everything if lacking.isdisjoint(window)
    ]
    filled = windows_of(manifest, label="y", features="y", missing={"y": -1}, **order)
    assert sorted(window[-1] for window in filled) == [window[-1] for window in with_target]


def test_the_command_line_names_the_flag_that_then_works():
    hours(range(99, -1, -1)).to_csv("t.csv", index=False)
    command = ["convert", "t.csv", "-o", "data", "--label", "n", "--split", "train=0.8,val=0.2", "--ordered"]
    refused = run(*command)
    assert refused.returncode == 1 and "Add --time time" in refused.stderr and not Path("data").exists()
    assert "in the order of time" in run(*command, "--time", "time").stdout
    assert lists("data", "val")["n"] == list(range(80, 100))


def test_a_date_that_never_changes_does_not_vouch_for_the_order():
    table = hours(range(99, -1, -1), exported=np.datetime64("2025-01-01", "s"))
    with pytest.raises(SourceError, match='"time" goes back'):
        convert(table, split=SHARES, ordered=True, **ROLES)
    with pytest.raises(UsageError, match='"time" goes back'):
        windows_of(convert(table, **ROLES))


def test_a_clock_that_goes_back_within_a_date_is_refused_until_both_are_sorted():
    rows = [f"2024-01-0{1 + n // 10},{10 + n % 10}:00,{n}\n" for n in range(30)]
    Path("t.csv").write_text("date,clock,n\n" + "".join(rows[9::-1] + rows[10:]))
    with pytest.raises(UsageError, match='(?s)"clock" goes back.*time="clock".*time="date"'):
        windows_of(convert("t.csv", label="n"))
    by_clock = convert("t.csv", label="n", time="clock")
    assert windows_of(convert(by_clock, time="date")) == consecutive(range(30))


def as_text(table):
    return table.assign(time=table["time"].astype(str))


NOT_STORED_AS_DATES = {
    "dropped from CSV": lambda table: (table.to_csv("t.csv", index=False) or "t.csv", {"drop": "time"}),
    "dropped from pandas": lambda table: (table, {"drop": "time"}),
    "text in pandas": lambda table: (as_text(table), {"id": "time"}),
    "JSON Lines": lambda table: (as_text(table).to_json("t.jsonl", orient="records", lines=True) or "t.jsonl", {}),
}


@pytest.mark.parametrize("saved", NOT_STORED_AS_DATES.values(), ids=NOT_STORED_AS_DATES)
def test_newest_first_is_noticed_in_dates_that_are_dropped_or_text(saved):
    source, options = saved(hours(range(99, -1, -1)))
    with pytest.raises(SourceError, match='(?s)run backwards.*time="time"'):
        convert(source, split=SHARES, ordered=True, label="n", **options)
    with pytest.raises(UsageError, match='(?s)ran backwards.*time="time"'):
        windows_of(convert(source, label="n", **options))
    cut = convert(source, split=SHARES, ordered=True, time="time", **ROLES)
    assert windows_of(cut, "val") == consecutive(range(80, 100))
    source, options = saved(hours(range(100)))
    assert windows_of(convert(source, label="n", **options)) == consecutive(range(100))


def written_as(date_format, frequency):
    """A hundred consecutive times as the text that a website exports."""
    return pd.period_range("2001-01-25", periods=100, freq=frequency).strftime(date_format)


OTHER_DATES = {
    "2001-01": written_as("%Y-%m", "M"),
    "01/2001": written_as("%m/%Y", "M"),
    "Jan 2001": written_as("%b %Y", "M"),
    "2001M01": written_as("%YM%m", "M"),
    "2001Q1": written_as("%YQ%q", "Q"),
    "Q1 2001": written_as("Q%q %Y", "Q"),
    "2001": written_as("%Y", "Y"),
    "200101": written_as("%Y%m", "M"),
    "20010125": written_as("%Y%m%d", "D"),
    "2001012500": written_as("%Y%m%d%H", "h"),
    "200101250000": written_as("%Y%m%d%H%M", "min"),
    "seconds since 1970": [str(1_700_000_000 + 60 * n) for n in range(100)],
}


@pytest.mark.parametrize("in_memory", [False, True], ids=["csv", "pandas"])
@pytest.mark.parametrize("times", OTHER_DATES.values(), ids=OTHER_DATES)
def test_months_quarters_and_dates_as_numbers_are_sorted_and_leave_no_holes(times, in_memory):
    pd.DataFrame({"Date": times, "n": range(100)})[::-1].to_csv("t.csv", index=False)
    table = pd.read_csv("t.csv")
    source = table if in_memory else "t.csv"
    with pytest.raises(SourceError, match='(?s)run backwards.*time="Date"'):
        convert(source, split=SHARES, ordered=True, label="n", id="Date")
    with pytest.raises(UsageError, match='(?s)ran backwards.*time="Date"'):
        windows_of(convert(source, label="n"))
    cut = convert(source, split=SHARES, ordered=True, time="Date", label="n", id="Date")
    assert windows_of(cut, "train") == consecutive(range(80))
    assert windows_of(cut, "val") == consecutive(range(80, 100))
    latest = npy2tfrec.Preprocessor(cut, window=50, features="n")(table)
    assert latest.tolist() == [list(range(50, 100))]


def test_months_stay_text_unless_they_are_the_time():
    months = {"month": OTHER_DATES["2001Q1"], "n": range(100)}
    pd.DataFrame(months).to_csv("t.csv", index=False)
    assert convert("t.csv").feature("month").is_text
    dates = npy2tfrec.rows(convert("t.csv", time="month")).to_pandas()["month"]
    assert [str(date)[:10] for date in dates[:3]] == ["2001-01-01", "2001-04-01", "2001-07-01"]


def test_dates_as_numbers_have_real_holes_and_a_max_gap_in_days():
    present = [n for n in range(100) if n not in (40, *range(60, 80))]
    table = pd.DataFrame({"jour": OTHER_DATES["20010125"].astype(int), "n": range(100)}).iloc[present]
    dataset = convert(table, time="jour", id="jour", label="n")
    assert windows_of(dataset, max_gap=1) == consecutive(present)
    assert {(38, 39, 41, 42), (58, 59, 80, 81)} & set(windows_of(dataset)) == {(38, 39, 41, 42)}
    with pytest.raises(SourceError, match='"jour" run backwards'):
        convert(table[::-1], split=SHARES, ordered=True, id="jour", label="n")


@pytest.mark.parametrize("name", ["time_left", "time", "ts", "date_diff", "days_to_expiry_date", "id"])
def test_falling_numbers_that_are_no_moments_are_left_in_their_order(name):
    table = pd.DataFrame({name: range(5000, 4900, -1), "n": range(100)})
    dataset = convert(table, split=SHARES, ordered=True, id=name, label="n")
    assert windows_of(dataset, "val") == consecutive(range(80, 100))


@pytest.mark.parametrize(
    "rising", [range(100), OTHER_DATES["2001-01"], OTHER_DATES["2001"]], ids=["n", "month", "year"]
)
def test_another_column_that_rises_does_not_hide_dates_that_fall(rising):
    as_text(hours(range(99, -1, -1))).assign(date_id=rising).to_csv("t.csv", index=False)
    with pytest.raises(SourceError, match='"time" run backwards'):
        convert("t.csv", split=SHARES, ordered=True, label="n", drop="time")


@pytest.mark.parametrize(
    "times", [written_as("%Y-%m-%d", "D"), OTHER_DATES["2001-01"], OTHER_DATES["200101"].astype(int)]
)
def test_arrays_in_memory_that_run_backwards_are_refused_too(times):
    table = pd.DataFrame({"month": times, "n": range(100)})
    cut = npy2tfrec.from_arrays(table, split=SHARES, ordered=True, label="n")
    assert windows_of(cut, "val") == consecutive(range(80, 100))
    with pytest.raises(SourceError, match='"month" goes back'):
        npy2tfrec.from_arrays(table[::-1], split=SHARES, ordered=True, label="n")
    with pytest.raises(UsageError, match='"month" ran backwards'):
        windows_of(npy2tfrec.from_arrays(table[::-1], label="n"))


@pytest.mark.parametrize("date_format", ["%m/%d/%y", "%d.%m.%y", "%d-%b-%y"])
def test_years_of_two_digits_are_refused_with_the_format_that_reads_them(date_format):
    pd.DataFrame({"when": written_as(date_format, "D"), "n": range(100)})[::-1].to_csv("t.csv", index=False)
    options = {"split": SHARES, "ordered": True, "label": "n", "id": "when"}
    with pytest.raises(SourceError, match='"when" run backwards'):
        convert("t.csv", **options)
    with pytest.raises(SourceError, match=f'(?s)years of two digits.*date_format="{date_format}"'):
        convert("t.csv", time="when", **options)
    with pytest.raises(SourceError, match='Not all fit "%y/%m/%d"'):
        convert("t.csv", time="when", date_format="%y/%m/%d", **options)
    cut = convert("t.csv", time="when", date_format=date_format, **options)
    assert windows_of(cut, "val") == consecutive(range(80, 100))


def test_no_windows_are_suggested_for_rows_that_were_split_at_random():
    hours(range(100)).to_csv("t.csv", index=False)
    command = ["convert", "t.csv", "--label", "n", "--id", "time", "--time", "time", "--split", "train=0.8,val=0.2"]
    assert "window=" in run(*command, "--ordered", "-o", "ordered").stdout
    assert "window=" not in run(*command, "-o", "random").stdout
