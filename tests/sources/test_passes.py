"""How often a conversion reads a CSV file."""

from pathlib import Path

import numpy as np
import pytest
from support import convert, lists, part_size, refusal

from npy2tfrec._sources.streams import Stream

ROWS = 40_000
SHARES = {"train": 0.8, "val": 0.2}
# The file's head is read a few times more, to detect its layout and its first types.
HEAD_SHARE = 0.6


@pytest.fixture
def bytes_read(monkeypatch):
    sizes = []
    read_into = Stream.read_into

    def counting(stream, out):
        sizes.append(read_into(stream, out))
        return sizes[-1]

    monkeypatch.setattr(Stream, "read_into", counting)
    return sizes


def write_table(lines):
    Path("t.csv").write_text("\n".join(["n,y,text", *lines]) + "\n")


def table_lines():
    return [f"{n},{n % 3},{'word ' * 20}" for n in range(ROWS)]


@pytest.mark.parametrize("sources", [["t.csv"], ["x.npy", "t.csv"]])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"split": SHARES},
        {"split": SHARES, "stratify": "y"},
        {"split": SHARES, "ordered": True, "time": "n", "drop_duplicates": True},
    ],
)
def test_a_csv_is_read_at_most_twice(sources, options, bytes_read):
    write_table(table_lines())
    np.save("x", np.arange(ROWS))
    with part_size(64 << 10):
        convert(sources, label="y", **options)
    assert 1 <= sum(bytes_read) / Path("t.csv").stat().st_size <= 2 + HEAD_SHARE


@pytest.mark.parametrize("empty_row", [0, ROWS // 2, ROWS])
def test_rows_keep_their_partners_when_a_survey_meets_an_empty_row(empty_row):
    lines = table_lines()
    lines.insert(empty_row, ",,")
    write_table(lines)
    np.save("x", np.arange(ROWS))
    with part_size(64 << 10):
        manifest = convert(["x.npy", "t.csv"], drop="text", split=SHARES, stratify="y")
    columns = lists(manifest, "train+val")
    assert columns["x"] == columns["n"] and sorted(columns["x"]) == list(range(ROWS))
    assert manifest.splits["val"].rows == ROWS // 5


@pytest.mark.parametrize("array_rows", [ROWS // 2, ROWS + 1])
def test_a_survey_finds_that_sources_do_not_line_up(array_rows):
    write_table(table_lines())
    np.save("x", np.arange(array_rows))
    with part_size(64 << 10):
        assert "must line up" in refusal(["x.npy", "t.csv"], split=SHARES, stratify="y")
