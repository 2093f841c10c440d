"""Files named .json, and JSON whose values have no one type."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pictures
import pytest
from support import by_split, convert, lists, notes, part_size, refusal, write

import npy2tfrec

TEXTS = ['a "b", [c]', "back\\", '\\"},{', "é\n]"]
ROWS = [{"text": text, "n": n, "more": {"ids": [n] * n}} for n, text in enumerate(TEXTS)]
COLUMNS = {"text": TEXTS, "n": [0, 1, 2, 3], "more.ids": [[], [1], [2, 2], [3, 3, 3]]}
SIZES = [2, 64, 1 << 20]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


FORMS = {
    "lines.json": lines(ROWS).encode(),
    "array.json": json.dumps(ROWS).encode(),
    "array.jsonl": json.dumps(ROWS).encode(),
    "pretty.JSON": ("\n " + json.dumps(ROWS, indent=2) + "\n\n").replace("\n", "\r\n").encode(),
    "mark.json": json.dumps(ROWS, indent=1, ensure_ascii=False).encode("utf-8-sig"),
    "wide.json": json.dumps(ROWS).encode("utf-16"),
    "array.json.gz": gzip.compress(json.dumps(ROWS).encode()),
}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", FORMS)
def test_lines_and_arrays_are_rows(name, size):
    Path(name).write_bytes(FORMS[name])
    with part_size(size):
        assert lists(convert(name)) == COLUMNS


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"n": 1}, {"n": 2}', "does not end"),
        ('[{"n": 1}, {"n": 2},', "does not end"),
        ('[{"n": 1}, {"n": [2]', "does not end|not JSON"),
        ('[{"n": 1}]\n[{"n": 2}]', "not JSON"),
        ('[\n{"n":\n 1},\n\n 7]', "line 5: it is JSON, but not an object"),
        ("[ ]", "has no rows"),
    ],
)
def test_a_bad_array_is_refused(text, cause, size):
    write({"t.json": text})
    with part_size(size):
        assert re.search(cause, refusal("t.json"))


FRAME = pd.DataFrame({"a": [1, 2, 3], "b": ["007", "x", "y"]})
DOCUMENTS = {
    "wrapped": {"version": 1, "authors": [{"name": "x"}], "data": FRAME.to_dict("records")},
    "wrapped twice": {"result": {"rows": FRAME.to_dict("records")}},
    "lists": FRAME.to_dict("list"),
    **{orient: json.loads(FRAME.to_json(orient=orient)) for orient in ("columns", "index", "split")},
}


@pytest.mark.parametrize(("name", "indent"), [("t.json", None), ("t.json.gz", 2)])
@pytest.mark.parametrize("document", DOCUMENTS.values(), ids=DOCUMENTS)
def test_other_json_is_refused_with_a_line_that_converts_it(document, name, indent):
    content = json.dumps(document, indent=indent).encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    line = re.search(r'npy2tfrec.convert\(.*"out"\)', refusal(name))[0]
    converted = lists(eval(line, {"npy2tfrec": npy2tfrec, "json": json, "gzip": gzip, "pandas": pd}))
    assert {name: converted[name] for name in "ab"} == FRAME.to_dict("list")


def test_one_object_is_a_row_if_it_is_flat_or_on_request():
    write({"flat.json": '{"n": 1}', "nested.json": '{"n": [1, 2]}', "values.json": "[[1, 2], [3, 4]]"})
    assert lists(convert("flat.json")) == {"n": [1]}
    assert 'format="jsonl"' in refusal("nested.json")
    assert lists(convert("nested.json", format="jsonl")) == {"n": [[1, 2]]}
    assert "pandas.DataFrame(" in refusal("values.json")


DESCRIPTIONS = {
    "d/dataset_info.json": '{"n": "int64"}',
    "d/meta.json": '{\n"n": 2\n}',
    "d/manifest.json": '[{"file": "train"}]',
    "d/settings.json": '{"n": 5}',
}


def test_a_folder_of_json_keeps_its_splits_and_passes_over_descriptions():
    write({"d/train.json": '[{"n": 1}, {"n": 2}]', "d/test.json": '{"n": 3}', "d/README.txt": "a\nb\n", **DESCRIPTIONS})
    manifest = convert("d")
    assert by_split(manifest) == {"train": {"n": [1, 2]}, "test": {"n": [3]}}
    assert "settings.json" in notes(manifest)


@pytest.mark.parametrize(("name", "content"), [("t.csv", "n\n1\n2\n"), ("t.jsonl", '{"n": 1}\n{"n": 2}\n')])
def test_json_beside_other_tables_is_passed_over_unless_it_has_their_rows(name, content):
    write({f"d/{name}": content, **DESCRIPTIONS})
    assert lists(convert("d")) == {"n": [1, 2]}
    write({"d/more.json": '[{"n": 3}]'})
    assert "more.json has the columns" in refusal("d")
    assert lists(convert([f"d/*{Path(name).suffix}", "d/more.json"])) == {"n": [1, 2, 3]}


def test_json_beside_images_is_a_table_on_request():
    for name in ("cat/0.png", "dog/1.png"):
        pictures.save(f"d/{name}", pictures.noise(4, 4, 0))
    write({"d/list.json": '[{"file": "dog/1.png", "age": 3}]', **{"d/meta.json": "{}"}})
    assert lists(convert("d"))["label"] == ["cat", "dog"]
    assert lists(convert("d", image="file"))["age"] == [3]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([1, "x7", None, True], ["1", "x7", None, "true"]),
        ([[[0, 3, "PER"]], []], ['[[0, 3, "PER"]]', "[]"]),
        (["a", ["b"]], ["a", '["b"]']),
        ([2**70, 1], [str(2**70), "1"]),
    ],
    ids=str,
)
def test_mixed_values_are_kept_as_text_on_request(values, texts, size):
    write({"t.jsonl": lines({"n": 0, "v": value} for value in values)})
    with part_size(size):
        assert 'dtype={"v": "string"}' in refusal("t.jsonl", label="v")
        assert lists(convert("t.jsonl", label="v", dtype={"v": "string"}))["v"] == texts


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("value", ["one", ["a", "b"], True])
def test_nan_among_other_values_is_missing(value, size):
    write({"t.jsonl": lines({"n": 0, "v": item} for item in (value, float("nan"), value))})
    with part_size(size):
        assert lists(convert("t.jsonl"))["v"] == [value, None, value]


CHATS = [
    {"messages": [{"role": "user", "content": "2+2?"}, {"role": "bot", "content": "4"}]},
    {
        "messages": [
            {"role": "bot", "content": None, "calls": ["rain"]},
            {"role": "tool", "name": "w", "content": "dry"},
        ]
    },
    {"messages": [{"role": "bot", "content": None}]},
]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", ["t.jsonl", "t.parquet"])
def test_a_key_that_an_object_in_a_list_lacks_is_empty(name, size):
    write({"t.jsonl": lines(CHATS), "t.parquet": {"messages": [chat["messages"] for chat in CHATS]}})
    with part_size(size):
        assert lists(convert(name)) == {
            "messages.role": [["user", "bot"], ["bot", "tool"], ["bot"]],
            "messages.content": [["2+2?", "4"], ["", "dry"], [""]],
            "messages.name": [["", ""], ["", "w"], [""]],
            "messages.calls": [[[], []], [["rain"], []], [[]]],
        }


def test_a_list_of_objects_is_a_label_for_each_key():
    write({"t.jsonl": lines([{"n": 1, "y": [{"at": 1, "tag": "a"}, {"at": 2}]}, {"n": 2, "y": []}])})
    manifest = convert("t.jsonl", label="y")
    assert list(manifest.labels) == ["y.at", "y.tag"] and lists(manifest)["y.tag"] == [["a", ""], []]


def test_a_label_of_pickled_objects_is_not_to_be_dropped_but_loaded():
    write({"x.npy": [1, 2], "y.npy": np.array(["a", "b"], object)})
    message = refusal(["x.npy", "y.npy"], label="y")
    assert "np.load(path, allow_pickle=True)" in message and "drop" not in message
    assert lists(convert({"x": "x.npy", "y": np.load("y.npy", allow_pickle=True)}, label="y"))["y"] == ["a", "b"]


@pytest.mark.parametrize("cells", [["Comedy|Action", "Drama"], ["Drama", "Comedy|Action"]])
def test_names_in_a_cell_are_no_array_of_numbers(cells):
    frame = pd.DataFrame({"n": [1, 2], "genres": cells})
    frame.to_csv("t.csv", index=False)
    message = refusal("t.csv", array="genres")
    assert "null" not in message and lists(convert("t.csv"))["genres"] == cells
    exec(re.search(r"frame\[.*\)", message)[0], {"frame": frame})
    assert lists(convert(frame))["genres"] == [cell.split("|") for cell in cells]


def test_rows_with_the_keys_of_coco_are_rows():
    write({"t.json": json.dumps([{"images": 1, "file_name": "a", "categories": 2}])})
    assert lists(convert("t.json")) == {"images": [1], "file_name": ["a"], "categories": [2]}
