"""What a CSV column becomes, wherever in the file its telling cell is."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import convert, lists, part_size

from npy2tfrec import SourceError


def column(cells, **options):
    Path("t.csv").write_text("v;k\n" + "".join(f"{cell};1\n" for cell in cells), encoding="utf-8")
    manifest = convert("t.csv", **options)
    return manifest.features[0].type_name, lists(manifest)["v"]


def moment(text, unit="us"):
    return int(np.datetime64(text, unit).astype(np.int64))


DAY = moment("2024-01-31", "D")
CASES = [
    (["1", "-2", "+5", " 7 ", "0"], "int64", [1, -2, 5, 7, 0]),
    (["1", "3504.", ".5", "1e3", "-2.5E-01"], "float64", [1, 3504, 0.5, 1000, -0.25]),
    (["1", "1.0"], "float64", [1, 1]),
    (["1", "inf", "-Infinity"], "float64", [1, math.inf, -math.inf]),
    (["1.5", "nan", "-nan(ind)"], "float64", [1.5, math.nan, math.nan]),
    (["1", "\u22122.5"], "float64", [1, -2.5]),
    (["1.5", "1e39", "1e300"], "float64", [1.5, 1e39, 1e300]),
    (["1", -(2**63), 2**63 - 1], "int64", [1, -(2**63), 2**63 - 1]),
    (["1", 2**63, 2**64 - 1], "uint64", [1, 2**63, 2**64 - 1]),
    (["1", "", "NA", "n/a", "NULL", "None", "?", "nUll"], "int64", [1, *[None] * 7]),
    (["", "NA", "2.5"], "float64", [None, None, 2.5]),
    (["NA", "", "x"], "string", ["NA", None, "x"]),
    (["true", "FALSE", "True", ""], "bool", [True, False, True, None]),
    (["1", "1,5", "-0,25"], "float64", [1, 1.5, -0.25]),
    (["1", "1,234", "1,234,567"], "int64", [1, 1234, 1234567]),
    (["1,234", "1,234.5"], "float64", [1234, 1234.5]),
    (["1.234", "1.234,5"], "float64", [1234, 1234.5]),
    (["1,234", "1,5"], "float64", [1.234, 1.5]),
    (["1.234", "2.500"], "float64", [1.234, 2.5]),
    (["12", "1 234", "1'234"], "int64", [12, 1234, 1234]),
    (["2024-01-31", "2024/1/31", ""], "date[D]", [DAY, DAY, None]),
    (["01/02/2024", "31/01/2024"], "date[D]", [DAY + 1, DAY]),
    (["02/01/2024", "01/31/2024"], "date[D]", [DAY + 1, DAY]),
    (["31.01.2024"], "date[D]", [DAY]),
    (["31 Jan 2024", "31-JANUARY-2024"], "date[D]", [DAY, DAY]),
    (["Jan 31, 2024"], "date[D]", [DAY]),
    (["2024-01-31", "2024-01-31 10:30"], "datetime[us]", [moment("2024-01-31"), moment("2024-01-31T10:30")]),
    (["1/31/2024 12:05 AM"], "datetime[us]", [moment("2024-01-31T00:05")]),
    (["1970-01-01T00:00:01", "1970-01-01T00:00:00.000000001"], "datetime[ns]", [10**9, 1]),
    (["1970-01-01T01:00:00Z", "1970-01-01T01:00:00+01:00"], "datetime[us, UTC]", [3600 * 10**6, 0]),
    (["00:01", "1:00:00.5 pm"], "time[us]", [60 * 10**6, 46_800_500_000]),
]
STAY_TEXT = [
    ["1", "007"],
    ["1.5", "-01"],
    ["1", "0x1F"],
    ["1.5", "0xFF"],
    ["1.5", "12E345"],
    ["1", str(2**64)],
    ["-1", str(2**63)],
    ["0.5", str(2**53 + 1)],
    [str(2**53 + 1), "0.5"],
    ["1.50", "abc"],
    ["1.5", "1,5"],
    ["1", "true"],
    ["2024-01-31", "2024-02-30"],
    ["01/02/2024", "03/04/2024"],
    ["2024-01-31T00:00:00", "2024-01-31T00:00:00Z"],
]


@pytest.mark.parametrize("size", [1, 1 << 20], ids=["a row in each part", "one part"])
@pytest.mark.parametrize(("cells", "type_name", "values"), CASES + [(c, "string", c) for c in STAY_TEXT], ids=str)
def test_a_column_is_judged_over_the_whole_file(cells, type_name, values, size):
    with part_size(size):
        np.testing.assert_equal(column(cells), (type_name, values))


@pytest.mark.parametrize(
    ("cells", "options", "type_name", "values"),
    [
        (["1,234"], {"decimal": ","}, "float64", [1.234]),
        (["1,234"], {"decimal": "."}, "int64", [1234]),
        (["1.234"], {"decimal": ","}, "int64", [1234]),
        (["1", "-999", "-"], {"null": ["-999", "-"]}, "int64", [1, None, None]),
        (["a", "NA"], {"null": "NA"}, "string", ["a", None]),
        (["01/02/2024"], {"date_format": "%d/%m/%Y"}, "date[D]", [DAY + 1]),
        (["20240131"], {"date_format": "%Y%m%d"}, "date[D]", [DAY]),
        (["007", "1.0", "+5"], {"dtype": "v=int8"}, "int8", [7, 1, 5]),
        (["1", "2.50"], {"dtype": "v=string"}, "string", ["1", "2.50"]),
        (["true", "false"], {"dtype": "v=int8"}, "int8", [1, 0]),
    ],
)
def test_overrides(cells, options, type_name, values):
    assert column(cells, **options) == (type_name, values)


@pytest.mark.parametrize(
    ("cell", "dtype"), [("0xFF", "int8"), ("200", "int8"), ("1.5", "int64"), ("1e39", "float32"), ("x", "float64")]
)
def test_a_cast_never_changes_a_value(cell, dtype):
    with pytest.raises(SourceError, match='line 3, column "v"'):
        column(["1", cell], dtype={"v": dtype})


@pytest.mark.parametrize(
    ("cells", "words"),
    [([*"123456789", "oops"], "--null oops"), (["01/02/2024"], "--date-format"), (["007", "8"], "leading zeros")],
)
def test_a_note_says_why_a_column_is_text(cells, words):
    Path("t.csv").write_text("v\n" + "\n".join(cells))
    assert words in " ".join(convert("t.csv").runs[0]["notes"])


@pytest.mark.parametrize(("last", "row"), [("1,", [1, math.nan]), ("1,0.5", [1, 0.5])])
def test_a_pack_widens_in_the_last_row(last, row):
    Path("t.csv").write_text("a,b\n" + "1,2\n" * 20 + last)
    with part_size(200):
        manifest = convert("t.csv", pack="x")
    assert manifest.features[0].dtype == "float64"
    assert lists(manifest)["x"] == [[1, 2]] * 20 + [[None if math.isnan(value) else value for value in row]]


def test_converting_does_not_import_pandas():
    Path("t.csv").write_text("a;b;c;d;e\n1,5;x;2024-01-31 10:00;true;007\n;;;;1\n")
    code = "import sys, npy2tfrec; npy2tfrec.convert('t.csv', 'out'); assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_array_picks_the_columns_below_a_name():
    Path("t.csv").write_text('v.a,v.b,k\n"[1, 2]","[3, 4]",5\n')
    assert lists(convert("t.csv", array="v")) == {"v.a": [[1, 2]], "v.b": [[3, 4]], "k": [5]}
