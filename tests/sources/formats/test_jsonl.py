"""JSON Lines. Folders, globs, compression and `inspect` come from the contract of a source, with no code of its own."""

import gzip
import json
from pathlib import Path

import pytest
from support import convert, lists, part_size, run, write

from npy2tfrec import SourceError

ROWS = [
    {"n": 1, "day": "2024-01-31", "user": None, "tokens": []},
    {"n": 2, "day": "2024-02-01", "user": {"name": "é\n"}, "tokens": [1]},
    {"tokens": [2, 3], "n": 2.5, "user": {"name": "b", "age": 7}, "late": True},
]
COLUMNS = {
    "n": [1, 2, 2.5],
    "day": ["2024-01-31", "2024-02-01", None],
    "user.name": [None, "é\n", "b"],
    "user.age": [None, None, 7],
    "tokens": [[], [1], [2, 3]],
    "late": [None, None, True],
}


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


FORMS = {
    "t.jsonl": lines(ROWS).encode(),
    "t.ndjson": b"\n" + lines(ROWS).replace("}\n", "}\r\n \r\n").encode().rstrip(),
    "mark.jsonl": lines(ROWS).encode("utf-8-sig"),
    "wide.jsonl": lines(ROWS).encode("utf-16"),
    "t.jsonl.gz": gzip.compress(lines(ROWS).encode()),
}


@pytest.mark.parametrize("size", [2, 1 << 20])
@pytest.mark.parametrize("name", FORMS)
def test_keys_may_vary_by_row(name, size):
    Path(name).write_bytes(FORMS[name])
    with part_size(size):
        assert lists(convert(name)) == COLUMNS


@pytest.mark.parametrize("source", ["d", "d/*.jsonl"])
def test_keys_may_vary_by_file(source):
    write({f"d/{n}.jsonl": lines([row]) for n, row in enumerate(ROWS)})
    assert lists(convert(source)) == COLUMNS


def test_it_splits_and_lines_up_as_any_source_does():
    write(
        {"d/train.jsonl": lines(ROWS[:2]), "d/test.jsonl": lines(ROWS[2:]), "t.json": lines(ROWS), "y.npy": [4, 5, 6]}
    )
    assert lists(convert("d"), "test")["n"] == [2.5]
    assert lists(convert(["d/train.jsonl", "d/test.jsonl"], split="train"))["n"] == COLUMNS["n"]
    assert lists(convert("t.json", format="jsonl")) == COLUMNS
    write({"t.jsonl": lines(ROWS)})
    assert lists(convert(["t.jsonl", "y.npy"], select="n,y")) == {"n": COLUMNS["n"], "y": [4, 5, 6]}


def test_inspect_shows_it():
    write({"t.jsonl": lines(ROWS)})
    found = json.loads(run("inspect", "t.jsonl", "--json").stdout)
    assert (found["rows"], found["head"][2]["user.age"]) == (3, 7)


@pytest.mark.parametrize("size", [2, 1 << 20])
@pytest.mark.parametrize(
    "values",
    [(1, "a"), ([1], 2), (2**53 + 1, 0.5), (2**64, 1), (["a", None], ["b"])],
    ids=str,
)
def test_what_cannot_be_stored_is_named_and_can_be_dropped(values, size):
    write({"t.jsonl": lines({"n": n, "odd": value} for n, value in enumerate(values))})
    with part_size(size):
        with pytest.raises(SourceError, match='olumn "odd'):
            convert("t.jsonl")
        assert lists(convert("t.jsonl", drop="odd")) == {"n": [0, 1]}


@pytest.mark.parametrize("line", [b'{"n": 1', b"[1]", b"3", b"null", b'{"n": "\xff"}', b'{"n": 1, "n": 2}'])
def test_a_bad_line_is_refused_with_its_number(line):
    Path("t.jsonl").write_bytes(b'{"n": 0}\n\n' + line + b'\n{"n": 0}\n')
    with pytest.raises(SourceError, match="t.jsonl, line 3"):
        convert("t.jsonl")


def test_a_value_that_does_not_fit_is_located():
    write({"t.jsonl": '{"n": 1}\n\n{"n": 300}\n'})
    with pytest.raises(SourceError, match='line 3, column "n": 300 does not fit'):
        convert("t.jsonl", dtype="n=int8")


def test_public_files(samples):
    for path in (samples / "jsonl").glob("*.jsonl"):
        rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
        odd = ["pattern"] * ("pattern" in rows[0])
        for name, values in lists(convert(path, drop=odd)).items():
            key, _, child = name.partition(".")
            assert values == [[item[child] for item in row[key]] if child else row.get(key) for row in rows]


@pytest.mark.parametrize("size", [2, 1 << 20])
def test_empty_lists_of_objects_stay_empty(size):
    write({"t.jsonl": lines([{"tags": [], "a": None}, {"tags": [{"name": "x"}], "a": {"k": {"j": 1}}}])})
    with part_size(size):
        assert lists(convert("t.jsonl")) == {"tags.name": [[], ["x"]], "a.k.j": [None, 1]}


def test_what_python_writes_for_nan_is_read_and_a_mixed_child_is_located():
    write({"t.jsonl": lines([{"v": float("inf"), "m": {"k": 1, "j": 1}}] * 3 + [{"v": 1, "m": {"k": "x", "j": 2}}])})
    with pytest.raises(SourceError, match=r'line 4 .*\n.*drop="m.k"'):
        convert("t.jsonl")
    assert lists(convert("t.jsonl", drop="m.k")) == {"v": [float("inf")] * 3 + [1], "m.j": [1, 1, 1, 2]}


def test_files_with_mostly_other_keys_are_not_stacked_in_silence():
    write({"d/f.jsonl": lines([{"id": 1, "x": 5}]), "d/l.jsonl": lines([{"id": 1, "y": 0}])})
    with pytest.raises(ValueError, match='both have "id"'):
        convert(["d/f.jsonl", "d/l.jsonl"])
    assert "not joined" in convert("d").runs[0]["notes"][0]


def test_a_later_file_may_lack_an_optional_key():
    write({"a.jsonl": lines([{"n": 1, "b": 2}, {"n": 2}]), "b.jsonl": lines([{"n": 3}])})
    assert lists(convert("b.jsonl", like=convert("a.jsonl"))) == {"n": [3], "b": [None]}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["1.5", "1e400", '"a"'], "line 2 (a number is too large for float64)"),
        (['[{"a": 1.5}]', "null", '[{"a": -1e400}]'], "line 3 (a number is too large for float64)"),
        (["1.5", "true", "1e400"], "line 2 (it has true or false among its numbers)"),
        (["1.5", '"_TooLarge"'], "line 2 (Could not convert"),
    ],
)
def test_a_refusal_gives_the_cause_of_the_line_that_it_names(values, cause):
    Path("t.jsonl").write_text("".join(f'{{"v": {value}}}\n' for value in values))
    with pytest.raises(SourceError) as raised:
        convert("t.jsonl")
    assert cause in str(raised.value)
