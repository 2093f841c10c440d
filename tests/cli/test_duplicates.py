"""`inspect --duplicates` and `--drop-duplicates`, against pandas."""

import json
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pictures
import pyarrow as pa
import pytest
from support import convert, folder_of, lists, part_size, run

import npy2tfrec
from npy2tfrec import SourceError
from npy2tfrec._statistics.equal_rows import EqualRows

ROWS = 400
SPLITS = ["train", "val", "test"]


def choose(rng, values):
    return [values[number] for number in rng.integers(len(values), size=ROWS)]


def table_inputs(rng):
    columns = {
        "number": pa.array(choose(rng, [0.0, -0.0, 1.5, float("nan"), -float("nan"), None])),
        "count": pa.array(choose(rng, [0, 1, None])),
        "text": pa.array(choose(rng, ["", "a", "a\0", "a long text of over sixteen bytes", None])),
        "words": pa.array(choose(rng, [["ab", "c"], ["a", "bc"], [], None])),
    }
    comparable = pa.table(columns).to_pandas().assign(words=list(map(repr, columns["words"].to_pylist())))
    return pa.table(columns), comparable, {}


def array_inputs(rng):
    x = np.zeros((ROWS, 5, 7), "float32")
    x.reshape(ROWS, -1)[np.arange(ROWS), rng.integers(35, size=ROWS)] = choose(rng, [1, 2, -0.0, np.nan])
    return {"x": x}, pd.DataFrame(x.reshape(ROWS, -1)), {}


def ragged_inputs(rng):
    tokens = [[[int(n)] * rng.integers(3) for n in rng.integers(2, size=rng.integers(4))] for _ in range(ROWS)]
    return pa.table({"tokens": tokens}), pd.DataFrame({"tokens": list(map(repr, tokens))}), {}


def image_inputs(rng):
    images = choose(rng, [pictures.encoded(pictures.noise(4, 4, n), "PNG") for n in range(200)])
    return pa.table({"image": images}), pd.DataFrame({"image": images}), {"image": "image"}


def make(inputs, **options):
    """Return a dataset, and a table with the same rows in which `key` numbers the distinct inputs."""
    rng = np.random.default_rng(0)
    source, comparable, own_options = inputs(rng)
    others = {"n": np.arange(ROWS), "y": rng.integers(2, size=ROWS), "set": np.array(choose(rng, SPLITS))}
    keys = comparable.astype(object).where(comparable.notna(), "missing").apply(tuple, axis=1)
    assert (keys.duplicated() == comparable.duplicated()).all()
    with part_size(3000):
        manifest = convert([source, others], label="y", id="n", split_column="set", **own_options, **options)
    return manifest, pd.DataFrame(others).assign(key=pd.factorize(keys)[0])


KINDS = [table_inputs, array_inputs, ragged_inputs, image_inputs]


@pytest.mark.parametrize("inputs", KINDS)
def test_the_counts_are_those_of_pandas(inputs):
    manifest, table = make(inputs)
    found = json.loads(run("inspect", folder_of(manifest), "--duplicates", "--json").stdout)["duplicates"]
    by_pair = {(pair["also_in"], pair["split"]): pair for pair in found}
    in_order = sorted(manifest.splits, key=lambda split: split != "train")
    assert len(found) == 6
    for earlier, later in combinations_with_replacement(in_order, 2):
        first, second = (
            table[table["set"] == split].reset_index(drop=True).reset_index() for split in (earlier, later)
        )
        copies = second[second.duplicated("key")] if earlier == later else second
        matches = copies.merge(first.drop_duplicates("key"), on="key").sort_values("index_x")
        differ = matches["y_x"] != matches["y_y"]
        pair = by_pair[earlier, later]
        assert (pair["rows"], pair["different_labels"]) == (len(matches), differ.sum()) and len(matches) > 3
        examples = [tuple(example.values()) for example in pair["examples"]]
        assert examples == list(zip(matches["index_x"], matches["index_y"], differ, strict=True))[:3]


@pytest.mark.parametrize("inputs", KINDS)
def test_one_row_of_each_input_is_kept_and_a_held_out_one_wins(inputs):
    manifest, table = make(inputs, drop_duplicates=True)
    ranked = table.sort_values("set", key=lambda splits: splits.map(SPLITS[::-1].index), kind="stable")
    expected = ranked.drop_duplicates("key").groupby("set")["n"].apply(list).to_dict()
    assert {split: npy2tfrec.rows(manifest, split, "n")[:]["n"].tolist() for split in manifest.splits} == expected
    assert "No duplicates" in run("inspect", folder_of(manifest), "--duplicates").stdout


def test_the_report_shows_counts_and_examples_as_text():
    table = {"text": np.array(["[b]\x1b", "b", "[b]\x1b"]), "y": np.arange(3), "set": np.array(["train", "val", "val"])}
    shown = run("inspect", folder_of(convert(table, label="y", split_column="set")), "--duplicates").stdout
    lines = [line.split() for line in shown.splitlines()]
    assert ["val", "train", "1", "50.0%", "1"] in lines and "\x1b" not in shown
    assert ["val[1]", "2", '"[b]\\u001b"'] in lines and ["=", "train[0]", "0", '"[b]\\u001b"'] in lines


def test_shares_are_of_the_rows_that_are_kept():
    n = np.arange(300) % 100
    options = {"split": {"train": 0.8, "val": 0.2}, "stratify": "y", "label": "y"}
    deduplicated = convert({"n": n, "y": n % 2}, drop_duplicates=True, **options)
    assert lists(deduplicated, "val") == lists(convert({"n": n[:100], "y": n[:100] % 2}, **options), "val")


def test_an_append_adds_only_the_new_rows():
    shares = {"train": 0.8, "val": 0.2}
    options = {"append": True, "drop_duplicates": True}
    npy2tfrec.convert({"n": np.arange(100)}, "data", split=shares)
    grown = npy2tfrec.convert({"n": np.arange(150)}, "data", split=shares, **options)
    assert sorted(lists(grown, "all")["n"]) == list(range(150)) and grown.splits["val"].rows == 30
    with pytest.raises(SourceError, match="already has all 9 rows"):
        npy2tfrec.convert({"n": np.arange(9)}, "data", split=shares, **options)
    with pytest.raises(SourceError, match="which an append cannot remove"):
        npy2tfrec.convert({"n": np.arange(9)}, "data", split="test", **options)
    npy2tfrec.convert({"n": np.arange(9)}, "data", split="test", append=True, allow="duplicates")
    cleaned = convert("data", drop_duplicates=True)
    assert lists(cleaned, "test")["n"] == list(range(9)) and len(npy2tfrec.rows(cleaned, "all")) == 150


def test_fingerprints_that_share_only_their_first_half_are_told_apart():
    second_halves = np.array([5, 7, 5, 9, 7, 5], np.uint64) << np.uint64(30)
    equal_rows = EqualRows(6)
    equal_rows.add(np.arange(6), np.stack([np.full(6, 2**40, np.uint64), second_halves], axis=1))
    [sets] = equal_rows.sets()
    assert [own.tolist() for own in np.split(sets.rows, sets.starts[1:])] == [[0, 2, 5], [1, 4]]
