"""How the files of a folder are paired or joined, and which folders are refused."""

import json
import re

import pytest
from support import by_split, convert, lists, refusal, write


@pytest.mark.parametrize(
    ("marker", "name"),
    [("_delta_log/0.json", "Delta Lake"), ("metadata/v2.metadata.json", "Iceberg"), (".hoodie/x.commit", "Hudi")],
)
@pytest.mark.parametrize("source", ["table", "table/data", "table/**/*.parquet"])
def test_a_table_format_is_refused_by_name(marker, name, source):
    write({f"table/{marker}": "{}", "table/data/k=1/old.parquet": {"v": [1]}, "table/data/k=1/new.parquet": {"v": [2]}})
    assert name in refusal(source)
    assert name in refusal(["table/data/k=1/old.parquet", "table/data/k=1/new.parquet"])


@pytest.mark.parametrize(
    "names", [[f"{f}_{s}" for f in "xy" for s in ("train", "test")], [f"{p}/{f}" for f in "xy" for p in ("ann", "bo")]]
)
def test_the_advice_for_features_takes_all_their_files(names):
    write({f"d/{name}.npy": [n % 2] for n, name in enumerate(names)})
    found = by_split(convert(json.loads(re.search(r"Side by side: (.*)\. End", refusal("d"))[1])))
    assert sorted(row for own in found.values() for row in zip(own["x"], own["y"], strict=True)) == [(0, 0), (1, 1)]


@pytest.mark.parametrize(
    "names", [("images", "masks"), ("x", "y"), ("clean", "noisy"), ("decoder", "marks"), ("img/0", "seg/0")]
)
def test_arrays_in_a_folder_that_may_be_features_are_asked_about(names):
    write({f"my d/{name}.npy": [n, n] for n, name in enumerate(names)})
    side_by_side, end_to_end = re.search(r"Side by side: (.*)\. End to end: (.*})\.", refusal("my d")).groups()
    assert list(lists(convert(json.loads(side_by_side))).values()) == [[0, 0], [1, 1]]
    assert list(lists(convert(json.loads(end_to_end))).values()) == [[0, 0, 1, 1]]


@pytest.mark.parametrize("names", [("a", "b"), ("part_a", "part_b"), ("feb", "jan"), ("x1", "x2"), ("1/x", "2/x")])
def test_arrays_that_are_named_as_a_series_go_end_to_end(names):
    write({f"d/{name}.npy": [n, n] for n, name in enumerate(names)})
    assert lists(convert("d")) == {"d": [0, 0, 1, 1]}


def test_an_id_pattern_may_have_wildcards():
    write({"d/cat/a.npy": 1, "d/cat/b.npy": 2, "d/dog/c.npy": 3})
    assert lists(convert("x=d/*/{id}.npy")) == lists(convert("x=**/{id}.npy")) == {"x": [1, 2, 3], "id": [*"abc"]}
    write({"d/dog/a.npy": 4})
    assert lists(convert("x=d/*/{id}.npy"))["id"] == ["cat/a", "cat/b", "dog/a", "dog/c"]
