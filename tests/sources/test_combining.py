"""Several files as one table: end to end, side by side, and paired by id."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import by_split, convert, folder_of, lists, notes, part_size, refusal, write

import npy2tfrec
from npy2tfrec import Npy2TfrecError

PARTS = {"d/p10.npy": [3], "d/p2.npy": [1, 2]}
CASES = {
    "folder": (PARTS | {"d/README.txt": "Hi", "d/.hidden.npy": [9]}, "d", {"d": [1, 2, 3]}),
    "glob": (PARTS, "x=d/p*.npy", {"x": [1, 2, 3]}),
    "deep glob": (PARTS | {"d/q/r.npy": [4]}, "x=d/**/*.npy", {"x": [1, 2, 3, 4]}),
    "repeated name": (PARTS, ["x=d/p2.npy", "x=d/p10.npy"], {"x": [1, 2, 3]}),
    "brackets in a name": ({"a[1].npy": [1], "a1.npy": [2]}, "x=a[1].npy", {"x": [1]}),
    "empty part": (PARTS | {"d/p0.npy": np.zeros(0, int)}, "d", {"d": [1, 2, 3]}),
    "wider part": ({"d/1.npy": np.int8([1]), "d/2.npy": np.float32([0.5])}, "d", {"d": [1, 0.5]}),
    "tables by column name": (
        {"a.csv": "p,q\n1,x\n", "b.csv": "q;p\ny;2,5\n", "c.parquet": {"q": ["z"], "p": [3]}},
        ["a.csv", "b.csv", "c.parquet"],
        {"p": [1, 2.5, 3], "q": ["x", "y", "z"]},
    ),
    "text in a later file": ({"d/1.csv": "p\n1.0\n", "d/2.csv": "p\nx\n"}, "d", {"p": ["1.0", "x"]}),
    "a part with only a header": ({"d/1.csv": "p,q\n", "d/2.csv": "p,q\n1,2\n"}, "d", {"p": [1], "q": [2]}),
    "hive": (
        {
            "d/year=2024/city=A%2FB/0.parquet": {"a": pa.array([1], pa.int8()), "b": pa.nulls(1)},
            "d/year=2025/city=__HIVE_DEFAULT_PARTITION__/0.parquet": {"b": ["x"], "a": [300]},
            "d/_SUCCESS": "",
        },
        "d",
        {"a": [1, 300], "b": [None, "x"], "year": [2024, 2025], "city": ["A/B", None]},
    ),
    "hive in a glob": ({"y=1/a.csv": "p\n5\n", "y=2/a.csv": "p\n6\n"}, "./y=*/*.csv", {"p": [5, 6], "y": [1, 2]}),
    "lists that differ between files": (
        {"d/1.parquet": {"v": [[]]}, "d/2.parquet": {"v": [["a"]]}, "d/3.parquet": {"v": [["b", "c"]]}},
        "d",
        {"v": [[], ["a"], ["b", "c"]]},
    ),
    "npz parts": ({"d/1.npz": {"x": [1], "y": [2]}, "d/2.npz": {"y": [4], "x": [3]}}, "d", {"x": [1, 3], "y": [2, 4]}),
    "side by side": ({"x.npy": [[1], [2]], "y.csv": "l\na\nb\n"}, ["x.npy", "y.csv"], {"x": [[1], [2]], "l": [*"ab"]}),
    "a named column": ({"x.npy": [1, 2], "y.csv": "5\n6\n"}, ["x.npy", "y=y.csv"], {"x": [1, 2], "y": [5, 6]}),
    "named tables that clash": (
        {"a.csv": "p,q\n1,2\n", "b.csv": "p,r\n3,4\n"},
        ["a=a.csv", "b=b.csv"],
        {"a.p": [1], "a.q": [2], "b.p": [3], "b.r": [4]},
    ),
    "ids": (
        {"v/10.npy": [[1, 2]], "v/2.npy": [[3, 4], [5, 6]], "v/10_m.npy": 1, "v/2_m.npy": 0.5},
        ["x=v/{id}.npy", "y=v/{id}_m.npy"],
        {"x": [[[3, 4], [5, 6]], [[1, 2]]], "y": [0.5, 1], "id": ["2", "10"]},
    ),
    "ids as folders": ({"a/a.npy": [1], "b/b.npy": [2]}, "x={id}/{id}.npy", {"x": [[1], [2]], "id": ["a", "b"]}),
}


@pytest.mark.parametrize("size", [1, 1 << 20])
@pytest.mark.parametrize("case", CASES)
def test_sources_combine(case, size):
    files, sources, expected = CASES[case]
    write(files)
    with part_size(size):
        assert lists(convert(sources)) == expected


@pytest.mark.parametrize(
    ("files", "sources", "message"),
    [
        (PARTS, ["d/p2.npy", "d/p10.npy"], r'end to end: {"p": \["d/p2.npy", "d/p10.npy"]}. Side by side: {"a"'),
        ({"x.npy": [1, 2], "y.csv": "l\n1\n"}, ["x.npy", "y.csv"], "x.npy has 2 rows, but y.csv has 1"),
        ({"d/1.npy": [[1]], "d/2.npy": [[1, 2]]}, "d", r"shape \(1\).*\(2\).*2.npy"),
        ({"d/1.npy": [2**53 + 1], "d/2.npy": [0.5]}, "d", "cannot hold 9007199254740993"),
        ({"d/1.npy": np.int64([1]), "d/2.npy": ["a"]}, "d", "int64 in one file and string"),
        ({"d/1.csv": "p,q\n1,2\n", "d/2.csv": "p,r\n1,2\n"}, "d", '2.csv lacks "q"'),
        ({"a.csv": "p,q\n1,2\n", "b.csv": "p,r\n1,2\n"}, ["a.csv", "b.csv"], 'both have "p"'),
        ({"v/1.npy": 1, "v/2.npy": 2, "m/1.npy": 1}, ["v/{id}.npy", "m/{id}.npy"], "v/2.npy has no partner"),
        ({"v/1.npy": [1], "v/2.npy": [[2]]}, "v/{id}.npy", "shape"),
        ({"v/1.npy": 1, "y.npy": [1]}, ["v/{id}.npy", "y.npy"], "paired by id"),
        ({"data.npy": [1]}, "dta.npy", 'Did you mean "data.npy"'),
        ({}, "*.npy", "matches no files"),
        ({"t.xlsx": "x"}, "t.xlsx", "not supported"),
    ],
)
def test_refusals(files, sources, message):
    write(files)
    with pytest.raises(Npy2TfrecError, match=message):
        convert(sources)


@pytest.mark.parametrize("size", [1, 400, 1500])
@pytest.mark.parametrize("options", [{}, {"split": "a=0.5,b=0.5", "ordered": True}])
def test_csv_beside_arrays_stays_in_step_while_it_widens(size, options):
    numbers = [*range(39), 0.5]
    write({"x.npy": np.arange(40)[:, None] * np.ones(9, int), "p.parquet": {"p": range(40)}})
    write({"t.csv": "n,t\n" + "".join(f'{n},"a\nb"\n' + "\n" * (n % 7 == 0) for n in numbers)})
    with part_size(size):
        manifest = convert(["x.npy", "t.csv", "p.parquet"], **options)
    found = [row for split in manifest.splits for row in zip(*lists(manifest, split).values(), strict=True)]
    assert found == [([row] * 9, n, "a\nb", row) for row, n in enumerate(numbers)]


def test_files_of_differing_shapes_can_be_padded():
    write({"v/a.npy": np.ones((1, 2), "u1"), "v/b.npy": np.full((2, 1), 2, "u1")})
    manifest = convert("v/{id}.npy")
    assert (manifest.features[0].shape, manifest.ids) == ((None, None), ("id",))
    assert next(iter(npy2tfrec.batches(manifest, pad=True))).tolist() == [[[1, 1], [0, 0]], [[2, 0], [2, 0]]]


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.lists(st.tuples(*[st.sampled_from(["good"] * 4 + ["empty", "bad"])] * 2), min_size=1, max_size=12),
    st.sampled_from([1, 200, 1 << 20]),
    st.sampled_from([{}, {"split": "a=0.5,b=0.5", "stratify": "z"}]),
)
def test_rows_side_by_side_keep_their_partners(kinds, size, options):
    kinds = [("good", "good"), *kinds, ("good", "good")]
    for side, (name, header) in enumerate((("x.csv", "a,b"), ("y.csv", "p,q"))):
        lines = [{"good": f"{n},{n}", "empty": ",", "bad": f"{n},{n},{n}"}[kind[side]] for n, kind in enumerate(kinds)]
        write({name: "\n".join([header, *lines]) + "\n\n"})
    write({"n.npy": np.arange(len(kinds)), "z.npy": np.zeros(len(kinds), int)})
    with part_size(size):
        manifest = convert(["x.csv", "y.csv", "n.npy", "z.npy"], on_error="skip", skip_footer=0, **options)
    rows = sorted(row for own in by_split(manifest).values() for row in zip(own["n"], own["a"], own["p"], strict=True))
    kept = [(n, *(n if side == "good" else None for side in kind)) for n, kind in enumerate(kinds) if "bad" not in kind]
    assert rows == kept and manifest.runs[0]["rejected_rows"] == sum(kind.count("bad") for kind in kinds)


def test_a_row_that_is_empty_in_every_source_is_left_out():
    write({"x.csv": "a,b\n1,1\n,\n,\n4,4\n", "y.csv": "p,q\n1,1\n,\n3,3\n4,4\n,\n"})
    manifest = convert(["x.csv", "y.csv"], pack="v=a,b")
    assert lists(manifest) == {"v": [[1, 1], [None, None], [4, 4]], "p": [1, 3, 4], "q": [1, 3, 4]}
    assert "Left out 1 empty row" in notes(manifest)


def test_empty_rows_without_partners_are_litter_unless_that_is_ambiguous():
    write({"x.csv": "a,b\n,\n1,1\n\n2,2\n,\n", "n.npy": [1, 2], "y.csv": "p,q\n1,1\n2,2\n,\n"})
    assert lists(convert(["x.csv", "n.npy"])) == {"a": [1, 2], "b": [1, 2], "n": [1, 2]}
    assert "x.csv, line 2 and y.csv, line 4" in refusal(["x.csv", "y.csv"])


@pytest.mark.parametrize("size", [300, 900, 2000])
def test_a_list_that_grows_late_beside_an_array(size):
    tokens = [[1, 2]] * 30 + [[1, 2, 3]] * 10
    pq.write_table(pa.table({"tokens": tokens}), "t.parquet", row_group_size=20)
    write({"x.npy": np.ones((40, 20))})
    with part_size(size):
        assert lists(convert(["x.npy", "t.parquet"]))["tokens"] == tokens


def test_rejects_name_the_file_that_had_them():
    write({"x.csv": "a,b\n1,1\n2\n3,3\n", "n.npy": [1, 2, 3]})
    manifest = convert(["x.csv", "n.npy"], on_error="skip")
    assert json.loads((folder_of(manifest) / "rejects.jsonl").read_text())["line"] == 3
    assert lists(manifest)["n"] == [1, 3]


def test_a_late_fraction_beside_an_array_is_found_with_null_tokens():
    write({"t.csv": "a,b\n" + "1,u\n" * 3999 + "2.5,u\n", "x.npy": np.zeros((4000, 8), np.float32)})
    with part_size(20_000):
        assert lists(convert(["t.csv", "x.npy"], null="-999"))["a"][-2:] == [1, 2.5]


def test_an_archive_may_have_more_members_than_files_can_be_open():
    resource = pytest.importorskip("resource")
    write({"a.npz": {f"c{number}": np.arange(3) for number in range(300)}})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        manifest = convert("a.npz")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(manifest.features) == 300
